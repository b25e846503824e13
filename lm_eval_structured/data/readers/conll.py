"""Readers for CoNLL and CoNLL-U files, which have one word per line."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from more_itertools import peekable

from lm_eval_structured.data.readers.conll_columns import (
    Column,
    ColumnSelector,
    find_sentence_columns,
    is_header,
    parse_headings,
    resolve_column,
)
from lm_eval_structured.data.readers.conll_lines import (
    COMMENT_ADVICE,
    CONLLU_COLUMNS,
    Block,
    align_fields,
    count_columns,
    has_conllu_layout,
    parse_comments,
    split_column_blocks,
    split_conllu_blocks,
    split_conllu_line,
    split_paragraphs,
)
from lm_eval_structured.data.readers.table import Table, build_table, select_cells
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING, read_numbered_lines
from lm_eval_structured.data.tag_schemes import normalize_span_tag
from lm_eval_structured.utils.errors import UserError

_CSV_QUOTED_FIELD = re.compile(r'"[^",;]*+(?:[,;]|"")(?:[^"]|"")*+"')  # a field that a spreadsheet has to quote
_DIGIT = re.compile("[0-9]")


class Sentence(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]


class LocatedSentence(NamedTuple):
    """A sentence with its location in the source file, for error messages."""

    sentence: Sentence
    line_numbers: Sequence[int]  # the 1-based line or row number of each word


def read_conll(
    file: Path,
    tag_column: Column | None,
    word_column: Column | None = None,
    is_conllu: bool | None = None,
    comments: bool | None = None,
) -> list[LocatedSentence]:
    """Read a CoNLL or CoNLL-U file. An argument that is None is inferred by the rules in docs/own-data.md.

    `comments` is whether a line that starts with `#` is a comment rather than a word. CoNLL-U ignores it.
    """
    lines = [line for _, line in read_numbered_lines(file)]
    if is_conllu is None:
        is_conllu = ".conllu" in map(str.lower, file.suffixes) or has_conllu_layout(lines)
    if is_conllu:
        return _read_conllu_lines(file, lines, tag_column, word_column)
    return _read_column_lines(file, lines, tag_column, word_column, comments)


def _read_conllu_lines(
    file: Path, lines: Sequence[str], tag_column: Column | None, word_column: Column | None
) -> list[LocatedSentence]:
    blocks = peekable(split_conllu_blocks(file, lines))  # streamed, since only two of the ten fields are kept
    if not blocks:
        return []
    location = f"{file}, line {blocks.peek()[0][0]}"
    word_index, tag_index = (
        resolve_column(default if column is None else column, len(CONLLU_COLUMNS), CONLLU_COLUMNS, location)
        for column, default in [(word_column, "FORM"), (tag_column, "UPOS")]
    )
    if word_index == tag_index:
        raise UserError(f"{location}: column {word_index} holds the words. Select another with the option `column`.")
    return _build_sentences(blocks, word_index, tag_index)


def _read_column_lines(
    file: Path, lines: Sequence[str], tag_column: Column | None, word_column: Column | None, comments: bool | None
) -> list[LocatedSentence]:
    blocks = split_column_blocks(lines, comments)
    names: list[str] = []
    if blocks and is_header(header := blocks[0][0][1], tag_column, word_column):
        names = parse_headings(header)
        blocks = [rows for block in blocks if (rows := [row for row in block if row[1] != header])]
    if not blocks:
        return []
    align_fields(file, lines, blocks, len(names) or count_columns(blocks))
    columns = list(zip(*(fields for block in blocks for _, fields in block), strict=True))
    selector = ColumnSelector(columns, names, f"{file}, line {blocks[0][0][0]}")
    word_index, tag_index = selector.select_indices(word_column, tag_column)
    if comments is None:
        _reject_ambiguous_comments(file, blocks, tag_index)
    if id_indices := find_sentence_columns(names):
        blocks = _split_by_ids(file, blocks, id_indices)
    elif len(blocks) == 1 and 0 not in (word_index, tag_index):
        _reject_unseparated_sentences(file, blocks[0])
    return _build_sentences(blocks, word_index, tag_index)


def _reject_ambiguous_comments(file: Path, blocks: Sequence[Block], tag_index: int) -> None:
    """Reject a `#` line above a sentence that could be either a comment or a word with an unknown tag."""
    hash_rows = [row for block in blocks for row in takewhile(lambda row: row[1][0].startswith("#"), block)]
    hash_line_numbers = {line_number for line_number, _ in hash_rows}
    rows = (row for block in blocks for row in block)
    known_tags = {fields[tag_index] for line_number, fields in rows if line_number not in hash_line_numbers}
    known_tags.add("#")  # the Penn Treebank's tag for the word `#`
    hash_tag_counts = Counter(fields[tag_index] for _, fields in hash_rows)
    for line_number, fields in hash_rows:
        tag = fields[tag_index]
        is_rare_label = hash_tag_counts[tag] == 1 and tag.isalpha() and tag.isupper()  # as in `# SYM`
        if not (tag in known_tags or is_rare_label or normalize_span_tag(tag) == tag):
            raise UserError(
                f"{file}, line {line_number}: this line is a comment, or a word with the tag `{tag}`. {COMMENT_ADVICE}"
            )


def _split_by_ids(file: Path, blocks: Sequence[Block], id_indices: Sequence[int]) -> list[Block]:
    """Split `blocks` wherever the sentence or document ID in the columns `id_indices` changes.

    If any block is split, an ID that continues after an empty line raises `UserError`.
    """
    sentences = [sentence for block in blocks for sentence in _split_at_id_changes(block, id_indices)]
    if len(sentences) > len(blocks):
        for previous, sentence in pairwise(sentences):
            line_number, fields = sentence[0]
            if not _has_new_id(fields, previous, id_indices):
                raise UserError(
                    f"{file}, line {line_number}: the sentence ID continues after an empty line. "
                    "Remove the empty line, or change the ID."
                )
    return sentences


def _has_new_id(fields: Sequence[str], sentence: Block, id_indices: Sequence[int]) -> bool:
    """Return whether `fields` has another ID than `sentence`. An empty field repeats the ID above it."""
    _, first_fields = sentence[0]
    return any(fields[index] not in ("", first_fields[index]) for index in id_indices)


def _split_at_id_changes(block: Block, id_indices: Sequence[int]) -> Iterator[Block]:
    sentence: Block = []
    for line_number, fields in block:
        if sentence and _has_new_id(fields, sentence, id_indices):
            yield sentence
            sentence = []
        sentence.append((line_number, fields))
    yield sentence


def _reject_unseparated_sentences(file: Path, block: Block) -> None:
    """Reject a file without empty lines whose first column has the IDs of several sentences, or restarts its count."""
    ids = [fields[0] for _, fields in block]
    if 1 < len(set(ids)) < len(ids) and all(map(_DIGIT.search, ids)):
        raise UserError(
            f"{file}, line {block[0][0]}: column 0 has the IDs of several sentences, but no empty line separates them. "
            "Put an empty line after each sentence, or name a column of sentence IDs `sentence_id` in a header."
        )


def _build_sentences(blocks: Iterable[Block], word_index: int, tag_index: int) -> list[LocatedSentence]:
    sentences = []
    for block in blocks:
        line_numbers, rows = zip(*block, strict=True)
        words = tuple([_parse_word(fields[word_index]) for fields in rows])
        tags = tuple([_remove_csv_quotes(fields[tag_index].strip()) for fields in rows])
        sentences.append(LocatedSentence(Sentence(words, tags), line_numbers))
    return sentences


def _parse_word(field: str) -> str:
    """Strip spaces from `field`, unless it has nothing else, and remove a spreadsheet's quoting."""
    return _remove_csv_quotes(field.strip(" ") or field)


def _remove_csv_quotes(field: str) -> str:
    if field.startswith('"') and _CSV_QUOTED_FIELD.fullmatch(field):
        return field[1:-1].replace('""', '"')
    return field


def read_conllu_comments(file: Path, required_keys: Collection[str], encoding: str = DEFAULT_ENCODING) -> Table:
    """Return a table with one row per sentence, which has the values of its `# key = value` comments."""
    rows = []
    for is_comment, block in groupby(read_numbered_lines(file, encoding), key=lambda line: line[1].startswith("#")):
        if is_comment:
            (line_number, *_), lines = zip(*block, strict=True)
            rows.append(
                (line_number, select_cells(parse_comments(lines), required_keys, f"{file}, line {line_number}"))
            )
    return build_table(file, required_keys, rows)


def read_conllu_texts(file: Path) -> dict[tuple[str, ...], str]:
    """Map the words of each sentence that has a `# text` comment to that untokenized text."""
    texts = {}
    for paragraph in split_paragraphs([line for _, line in read_numbered_lines(file)]):
        lines = [line for _, line in paragraph]
        if text := parse_comments(lines).get("text"):
            rows = map(split_conllu_line, lines)
            texts[tuple(fields[1] for fields in rows if len(fields) > 1 and fields[0].isdigit())] = text
    return texts
