"""Reader for records that annotate raw text with character spans, which it converts to BIO-tagged sentences."""

import re
import reprlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.data.readers.conll import LocatedSentence, Sentence
from lm_eval_structured.data.readers.conll_columns import Column
from lm_eval_structured.data.readers.records import get_tag_name
from lm_eval_structured.data.segmentation import CharRange, count_cut_words, segment_text
from lm_eval_structured.utils.errors import UserError, format_names
from lm_eval_structured.utils.log import logger

type Record = Mapping[str, Any]

_TEXT_COLUMN = "text"
_SPAN_COLUMNS = ("spans", "entities", "label", "labels")
_SPAN_KEYS = ("start", "start_char", "start_offset"), ("end", "end_char", "end_offset"), ("label", "type")
_DISCARDED_ANSWERS = ("reject", "ignore")  # Prodigy's values of `answer` for an annotation that was not accepted
_ASCII_LETTER_PAIR = re.compile("[A-Za-z]{2}")
_MIN_SPANS_TO_INFER_SHIFT = 4
_OFFSET_RULE = "Offsets count characters (code points) from 0, and `end` is the offset after the last character."


class _LabeledSpan(NamedTuple):
    start: int
    end: int
    label: str


def is_span_record(record: Record, column: Column | None, word_column: Column | None) -> bool:
    """Return whether `record` has a raw text or spans. Lists of words and tags take precedence over those."""
    has_spans = isinstance(spans := record.get("spans"), list) and not _is_flat_list(spans)
    if not has_spans and not isinstance(record.get(str(word_column or _TEXT_COLUMN)), str):
        return False
    if column is not None:
        values = record.get(str(column))
        return not values or not _is_flat_list(values)
    return sum(_is_flat_list(value) for name, value in record.items() if value or name not in _SPAN_COLUMNS) < 2


def _is_flat_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(element, str | int) for element in value)


def read_span_records(
    records: Iterator[tuple[int, Record]],
    location_prefix: str,
    column: Column | None = None,
    text_column: Column | None = None,
    label_names: Sequence[str] = (),
) -> Iterator[LocatedSentence]:
    """Yield the sentences of each numbered record, and one empty sentence for a record without words.

    A word is split where a span starts or ends inside it. `location_prefix` precedes a record's number in messages.
    """
    num_spans = num_cut_words = 0
    first_cut_location = ""
    misaligned_spans: list[str] = []  # the locations and texts of spans that start or end between two ASCII letters
    locations_by_label: dict[str, str] = {}
    discarded_locations = []
    for row_number, record in records:
        location = f"{location_prefix} {row_number}"
        if record.get("answer") in _DISCARDED_ANSWERS:
            discarded_locations.append(location)
            continue
        text = record.get(text_name := str(text_column or _TEXT_COLUMN))
        if not isinstance(text, str):
            raise UserError(f"{location}: there is no string `{text_name}`. The row has: {format_names(record)}.")
        spans = _parse_spans(_get_span_list(record, column, location), text, label_names, location)
        for span in spans:
            locations_by_label.setdefault(span.label, location)
        ranges = [CharRange(span.start, span.end) for span in spans]
        for sentence in _tag_sentences(text, segment_text(text, ranges), spans, location) or [Sentence((), ())]:
            yield LocatedSentence(sentence, [row_number] * len(sentence.words))
        num_spans += len(spans)
        num_cut_words += count_cut_words(text, ranges)
        if num_cut_words and not first_cut_location:
            first_cut_location = location
        misaligned_spans += [f"{location}: {text[slice(*span)]!r}" for span in ranges if _is_misaligned(text, span)]

    _reject_bio_labels(locations_by_label)
    if discarded_locations:
        message = "%s: `answer` is `reject` or `ignore`, so the row is skipped (%d row(s) in all)."
        logger.warning(message, discarded_locations[0], len(discarded_locations))
    if num_spans >= _MIN_SPANS_TO_INFER_SHIFT and 2 * len(misaligned_spans) > num_spans:
        raise UserError(f"{misaligned_spans[0]} starts or ends inside a word, as most spans do. {_OFFSET_RULE}")
    if num_cut_words:
        message = "%s: a span starts or ends inside a word, so the word is split there (%d word(s) in all)."
        logger.warning(message, first_cut_location, num_cut_words)


def _reject_bio_labels(locations_by_label: Mapping[str, str]) -> None:
    """Reject span labels that are BIO tags. A `B-` label alone is accepted, since `B-cell` is a valid type."""
    for label, location in locations_by_label.items():
        if label == OUTSIDE or (label.startswith("I-") and f"B{label[1:]}" in locations_by_label):
            raise UserError(
                f"{location}: the span label `{label}` is a word's tag. A span covers a whole entity, and its label "
                "is the entity's type, such as `PER`. Words outside entities have no span."
            )


def _is_misaligned(text: str, span: CharRange) -> bool:
    return any(offset > 0 and _ASCII_LETTER_PAIR.match(text, offset - 1) for offset in span)


def _get_span_list(record: Record, column: Column | None, location: str) -> list[Any]:
    """Return the list of `column`. By default, an empty list of `_SPAN_COLUMNS` yields to a later one with spans."""
    names = _SPAN_COLUMNS if column is None else [str(column)]
    if lists := [record[name] for name in names if isinstance(record.get(name), list)]:
        return lists[0] or next((values for values in lists if not _is_flat_list(values)), [])
    raise UserError(
        f"{location}: there is no list `{column or _SPAN_COLUMNS[0]}`. Write `[]` for a text without spans, or name "
        f"the list with the option `column`. The row has: {format_names(record)}."
    )


def _parse_spans(values: list[Any], text: str, label_names: Sequence[str], location: str) -> list[_LabeledSpan]:
    """Return the distinct spans of `values` in text order, and reject overlapping ones."""
    spans = sorted({_parse_span(value, text, label_names, location) for value in values})
    for first, second in pairwise(spans):
        if second.start < first.end:
            raise UserError(
                f"{location}: the spans {tuple(first)} and {tuple(second)} overlap. A word can have only one tag."
            )
    return spans


def _parse_span(value: object, text: str, label_names: Sequence[str], location: str) -> _LabeledSpan:
    """Parse an object or a [start, end, label] triple. The result excludes surrounding whitespace."""
    fields = value
    if isinstance(value, Mapping):
        fields = [next((value[key] for key in keys if key in value), None) for keys in _SPAN_KEYS]
    if not isinstance(fields, list | tuple) or len(fields) != 3 or None in fields:
        raise UserError(f"{location}: the span {reprlib.repr(value)} does not have `start`, `end` and `label`.")
    start, end, label = fields
    description = f"{location}: the span {reprlib.repr(tuple(fields))}"
    if not all(type(offset) in (int, float) and offset.is_integer() for offset in (start, end)):
        raise UserError(f"{description} has an offset that is not an integer.")
    start, end = int(start), int(end)  # pandas writes 5 as 5.0 in a column that has missing values
    if min(start, end) < 0 or max(start, end) > len(text):
        raise UserError(f"{description} is outside the text, which has {len(text)} characters. {_OFFSET_RULE}")
    span_text = text[start:end]
    if not span_text.strip():
        raise UserError(f"{description} is empty. {_OFFSET_RULE}")
    expected_text = value.get("text") if isinstance(value, Mapping) else None
    if isinstance(expected_text, str) and expected_text.strip() != span_text.strip():
        raise UserError(f"{description} covers {span_text!r}, but its `text` is {expected_text!r}. {_OFFSET_RULE}")
    if not (name := get_tag_name(label, label_names, location)):
        raise UserError(f"{description} has an empty label.")
    return _LabeledSpan(end - len(span_text.lstrip()), start + len(span_text.rstrip()), name)


def _tag_sentences(
    text: str, sentences: list[list[CharRange]], spans: Sequence[_LabeledSpan], location: str
) -> list[Sentence]:
    starts = [word.start for word in chain.from_iterable(sentences)]
    tags = [OUTSIDE] * len(starts)
    for span in spans:
        first, stop = bisect_left(starts, span.start), bisect_left(starts, span.end)
        if first == stop:
            raise UserError(f"{location}: the span {tuple(span)} has only control characters.")
        tags[first:stop] = [f"B-{span.label}", *[f"I-{span.label}"] * (stop - first - 1)]
    tag_iterator = iter(tags)
    return [
        Sentence(tuple(text[start:end] for start, end in words), tuple(islice(tag_iterator, len(words))))
        for words in sentences
    ]
