"""Selection of a CoNLL file's word column and tag column, from the options, the header or the content."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from lm_eval_structured.data.tag_schemes import has_frequent_outside_tag, has_span_tags
from lm_eval_structured.utils.errors import UserError, format_names

Column = int | str  # a 0-based index or a name

WORD_ID = re.compile(r"[0-9]+([-.][0-9]+)?")

_WORD_HEADING = re.compile(r"(WORD|TOKEN|FORM)S?|TEXT")
_TAG_HEADING = re.compile(
    r"((GOLD|TRUE)[_ -])?"
    r"((TAG|LABEL)S?|CLASS|GOLD|([UX]?POS|CHUNK|NER?|ENTITY|BIO|IOB2?|SLOT)([_ -]?(TAG|LABEL)S?)?)"
)
_SENTENCE_HEADING = re.compile(r"(SENT|SENTENCE|DOC|DOCUMENT)[_ -]?(ID|IDX|INDEX|NO|NUM|NUMBER|#)?")
_NOUN_CHUNK_TAGS = {"B-NP", "I-NP", "B-NC", "I-NC"}  # the noun chunk tags of CoNLL-2003 in English and German
_MIN_SWAPPED_TAGS = 8  # a tag column with fewer distinct values is not suspected of holding words
_MIN_SWAPPED_RATIO = 1.5  # the minimum ratio of distinct tags to distinct words that indicates swapped columns


def parse_headings(fields: Sequence[str]) -> list[str]:
    return [field.strip().strip('"').upper() for field in fields]


def is_header(fields: Sequence[str], tag_column: Column | None, word_column: Column | None) -> bool:
    """Return whether `fields` has a word heading and a tag heading, or the names that the options give."""
    names = parse_headings(fields)
    has_words = any(map(_WORD_HEADING.fullmatch, names)) or _is_name_in(word_column, names)
    has_tags = any(map(_TAG_HEADING.fullmatch, names)) or _is_name_in(tag_column, names)
    return has_words and has_tags


def _is_name_in(column: Column | None, names: Sequence[str]) -> bool:
    return isinstance(column, str) and not column.lstrip("-").isdigit() and column.upper() in names


def find_sentence_columns(names: Sequence[str]) -> list[int]:
    """Return the indices of the headings that name a sentence ID or a document ID."""
    return _find_headings(_SENTENCE_HEADING, names)


def _find_headings(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def resolve_column(column: Column, num_columns: int, names: Sequence[str], location: str) -> int:
    """Return the index of `column`, which is one of `names` or a possibly negative index."""
    if isinstance(column, str) and column.upper() in names:
        return names.index(column.upper())
    if str(column) in map(str, range(-num_columns, num_columns)):
        return int(column) % num_columns
    by_name = f", or one of {', '.join(names)}" if names else ""
    raise UserError(f"{location}: there is no column `{column}`. Give an index from 0 to {num_columns - 1}{by_name}.")


class ColumnSelector:
    """Infers the word column and the tag column where no option selects them.

    `columns` holds each column's values, and `names` the upper-case headings, if the file has a header.
    """

    def __init__(self, columns: Sequence[Sequence[str]], names: Sequence[str], location: str) -> None:
        self._columns = columns
        self._names = names
        self._location = location
        self._counts = [Counter(values) for values in columns]

    def select_indices(self, word_column: Column | None, tag_column: Column | None) -> tuple[int, int]:
        """Return the indices of the word column and the tag column. Raise `UserError` if either is ambiguous."""
        tag_index = self._resolve_option(tag_column)
        word_index = self._resolve_option(word_column)
        if word_index is None:
            word_index = self._select_word_index(tag_index)
        if tag_index is None:
            tag_index = self._select_tag_index(word_index)
        if word_index == tag_index:
            raise UserError(
                f"{self._location}: column {word_index} holds the words, and the tags need another of its "
                f"{len(self._columns)}. Separate the columns with tabs or spaces, or set the option `column`."
            )
        if word_column is None and not self._names:
            self._check_word_column(word_index, tag_index)
        return word_index, tag_index

    def _resolve_option(self, column: Column | None) -> int | None:
        if column is None:
            return None
        return resolve_column(column, len(self._columns), self._names, self._location)

    def _select_word_index(self, tag_index: int | None) -> int:
        if named_indices := _find_headings(_WORD_HEADING, self._names):
            # Beside `word`, a `text` column may hold the whole sentence.
            return min(named_indices, key=lambda index: self._names[index] == "TEXT")
        if len(self._columns) > 2 and self._has_only_ids(0):
            return 1
        if len(self._columns) == 2 and tag_index == 0:
            return 1
        return 0

    def _select_tag_index(self, word_index: int) -> int:
        """Infer the tag column from the headings and values. Return `word_index` if there is no other column."""
        last_index = len(self._columns) - 1
        other_indices = [index for index in range(len(self._columns)) if index != word_index]
        if len(other_indices) <= 1:
            return other_indices[0] if other_indices else word_index
        span_indices = [index for index in other_indices if self._can_have_spans(index)]
        named_indices = _find_headings(_TAG_HEADING, self._names)
        if last_index in named_indices:
            return last_index
        if len(named_indices) == 1 and named_indices[0] in span_indices:
            return named_indices[0]
        candidates = sorted({*named_indices, *span_indices})
        if candidates[-1:] == [last_index] and self._has_chunks(candidates[0]) and not self._has_chunks(last_index):
            del candidates[0]  # in CoNLL-2003, a chunk column precedes the entity tags
        if not candidates and not self._is_upper_case(last_index):  # the last column may hold lemmas or notes
            candidates = [*filter(self._is_upper_case, other_indices), last_index]
        if len(candidates) > 1:
            raise UserError(
                f"{self._location}: the tags may be in {' or '.join(map(self._describe_column, candidates))}. "
                "Select one with the option `column`."
            )
        return candidates[0] if candidates else last_index

    def _check_word_column(self, word_index: int, tag_index: int) -> None:
        if self._is_swapped(word_index, tag_index):
            raise UserError(
                f"{self._location}: {self._describe_column(word_index)} seems to hold tags, not words. "
                "Set the options `word_column` and `column`."
            )
        words = self._columns[word_index]
        num_repeats = sum(word == next_word for word, next_word in pairwise(words))
        is_repetitive = len(words) > 2 and 2 * num_repeats >= len(words)
        if len(self._columns) > 2 and (is_repetitive or self._has_only_ids(word_index)):
            raise UserError(
                f"{self._location}: {self._describe_column(word_index)} seems to hold IDs, not words. "
                "Set the option `word_column`."
            )

    def _is_swapped(self, word_index: int, tag_index: int) -> bool:
        """Return whether the word column seems to hold the tags, judging by notation, case and distinct values."""
        word_counts, tag_counts = self._counts[word_index], self._counts[tag_index]
        if has_span_tags(tag_counts):
            return False
        if has_span_tags(word_counts):
            return True
        if self._is_upper_case(word_index) and not self._is_upper_case(tag_index):
            return len(tag_counts) > len(word_counts)
        min_num_tags = max(_MIN_SWAPPED_TAGS, _MIN_SWAPPED_RATIO * len(word_counts))
        return len(word_counts) > 1 and len(tag_counts) >= min_num_tags

    def _has_only_ids(self, index: int) -> bool:
        return all(map(WORD_ID.fullmatch, self._counts[index]))

    def _can_have_spans(self, index: int) -> bool:
        return has_span_tags(self._counts[index]) or has_frequent_outside_tag(self._counts[index])

    def _has_chunks(self, index: int) -> bool:
        return not _NOUN_CHUNK_TAGS.isdisjoint(self._counts[index])

    def _is_upper_case(self, index: int) -> bool:
        """Return whether most values are in upper case, as part-of-speech tags usually are."""
        counts = self._counts[index]
        return 2 * sum(count for value, count in counts.items() if value.isupper()) > counts.total()

    def _describe_column(self, index: int) -> str:
        return f"column {index} ({format_names(value for value, _ in self._counts[index].most_common(3))})"
