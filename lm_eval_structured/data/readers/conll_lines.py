"""Splitting of CoNLL and CoNLL-U lines into sentences, fields and comments."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, pairwise
from pathlib import Path

from lm_eval_structured.data.readers.conll_columns import WORD_ID
from lm_eval_structured.data.readers.table import Row, check_column_count
from lm_eval_structured.utils.errors import UserError

CONLLU_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
COMMENT_ADVICE = "Set the option `comments`: `true` skips every line that starts with `#`, and `false` reads a word."

_DOCUMENT_START = "-DOCSTART-"
_KEY_VALUE_COMMENT = re.compile(r"# ([\w. -]+ =|newdoc$|newpar$)")
_SPACES_AND_TABS = re.compile(r"[ \t]+")
_TABS = re.compile(r"\t[ \t]*")
_SPACE_IN_FIELD = re.compile(r"[^ \t] +[^ \t]")

type Block = list[Row]  # the lines of one sentence


def has_conllu_layout(lines: Sequence[str]) -> bool:
    """Return whether the first word line has ten fields and starts with an ID."""
    stripped_lines = (line.strip(" \t") for line in lines)
    first_line = next((line for line in stripped_lines if line and not line.startswith(("#", _DOCUMENT_START))), "")
    fields = split_conllu_line(first_line)
    return len(fields) == len(CONLLU_COLUMNS) and bool(WORD_ID.fullmatch(fields[0]))


def split_conllu_blocks(file: Path, lines: Sequence[str]) -> Iterator[Block]:
    """Yield each sentence's word lines. Multiword tokens (`1-2`) and empty nodes (`8.1`) are not words."""
    for paragraph in split_paragraphs(lines):
        block: Block = []
        for line_number, line in paragraph:
            if line.startswith(("#", _DOCUMENT_START)):
                continue
            fields = split_conllu_line(line)
            check_column_count(file, line_number, fields, len(CONLLU_COLUMNS))
            if fields[0] == str(len(block) + 1):
                block.append((line_number, fields))
            elif fields[0].isdigit() or not WORD_ID.fullmatch(fields[0]):
                raise UserError(f"{file}, line {line_number}: expected the ID {len(block) + 1}, found `{fields[0]}`.")
        if block:
            yield block


def parse_comments(lines: Iterable[str]) -> dict[str, str]:
    """Return the keys and values of the `# key = value` comments among `lines`."""
    comments = (line[1:].partition("=") for line in lines if line.startswith("#"))
    return {key.strip(): value.strip() for key, _, value in comments}


def split_column_blocks(lines: Sequence[str], comments: bool | None) -> list[Block]:
    """Return each sentence's lines, without unambiguous comments. Field counts are not checked."""
    paragraphs = [
        [(line_number, line) for line_number, line in paragraph if not _is_marked_comment(line, comments)]
        for paragraph in split_paragraphs(lines)
    ]
    split_line = _select_splitter([line for paragraph in paragraphs for _, line in paragraph])
    blocks = [[(line_number, split_line(line)) for line_number, line in paragraph] for paragraph in paragraphs]
    if comments is None:
        blocks = _drop_leading_comments(blocks)
    return [block for block in blocks if block]


def count_columns(blocks: Sequence[Block]) -> int:
    """Return the most frequent number of fields in a line."""
    return Counter(len(fields) for block in blocks for _, fields in block).most_common(1)[0][0]


def align_fields(file: Path, lines: Sequence[str], blocks: Sequence[Block], num_columns: int) -> None:
    """Give every row of `blocks` `num_columns` fields, or raise `UserError`.

    Splitting drops a field that is empty or holds only spaces, so a short line is split again at each tab.
    """
    for block in blocks:
        for line_number, fields in block:
            if len(fields) == num_columns:
                continue
            tab_fields = lines[line_number - 1].split("\t")
            if not len(fields) < len(tab_fields) == num_columns:
                advice = f" {COMMENT_ADVICE}" if fields[0].startswith("#") else ""
                raise UserError(
                    f"{file}, line {line_number}: expected {num_columns} columns, found {len(fields)}.{advice}"
                )
            fields[:] = tab_fields


def split_paragraphs(lines: Sequence[str]) -> Iterator[list[tuple[int, str]]]:
    """Yield the line numbers and stripped lines between empty lines."""
    empty_line_numbers = [line_number for line_number, line in enumerate(lines, start=1) if not line or line.isspace()]
    for start, end in pairwise([0, *empty_line_numbers, len(lines) + 1]):
        yield [(line_number, lines[line_number - 1].strip(" \t")) for line_number in range(start + 1, end)]


def _is_marked_comment(line: str, comments: bool | None) -> bool:
    """Return whether `line` is `-DOCSTART-` or a comment. If `comments` is None, only CoNLL-U-style ones count."""
    if not line.startswith("#"):
        return line.startswith(_DOCUMENT_START)
    if comments is None:
        return bool(_KEY_VALUE_COMMENT.match(line))
    return comments


def _select_splitter(lines: Sequence[str]) -> Callable[[str], list[str]]:
    """Return a function that splits at spaces and tabs, or only at tabs if a tab-separated field holds a space."""
    if any(_SPACE_IN_FIELD.search(line) for line in lines if "\t" in line):
        return _TABS.split
    return _split_at_spaces_and_tabs


def _drop_leading_comments(blocks: list[Block]) -> list[Block]:
    """Drop the `#` lines above each sentence that lack the layout of a word line."""
    word_rows = [row for block in blocks for row in block if not row[1][0].startswith("#")]
    if not word_rows:
        return blocks
    num_columns = count_columns([word_rows])
    first_fields = [fields[0] for _, fields in word_rows]
    is_numbered = num_columns > 2 and first_fields[0] in ("0", "1") and all(map(WORD_ID.fullmatch, first_fields))

    def is_comment(row: Row) -> bool:
        _, fields = row
        if not fields[0].startswith("#"):
            return False
        is_untagged_word = len(fields) == 1 and " " not in fields[0]
        return is_numbered or (len(fields) != num_columns and not is_untagged_word)

    return [list(dropwhile(is_comment, block)) for block in blocks]


def split_conllu_line(line: str) -> list[str]:
    return line.split("\t") if "\t" in line else _split_at_spaces_and_tabs(line)


def _split_at_spaces_and_tabs(line: str) -> list[str]:
    # `str.split` is faster, but also splits at U+00A0.
    return line.split() if line.isascii() else _SPACES_AND_TABS.split(line)
