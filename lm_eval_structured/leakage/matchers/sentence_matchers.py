"""Matchers for evaluation sentences in running text and in files with one word per line.

Running text matches regardless of whitespace, punctuation and case. For one word per line, the search runs on the
first letter of each line (one byte per line), and then verifies each match.

A *spelling* is one search pattern for a sentence: a Unicode normalization form of it, with or without its tags.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from lm_eval_structured.leakage.corpus.text_block import RECORD_SEPARATOR, CorpusBlock, Offsets
from lm_eval_structured.leakage.matchers.aho_corasick import PatternMatcher
from lm_eval_structured.leakage.matchers.label_matcher import MAX_LINE_BYTES
from lm_eval_structured.leakage.targets import (
    IGNORED_BYTES,
    SentenceMatch,
    Target,
    has_subsequence,
    list_unicode_forms,
    normalize_span_prefixes,
    normalize_text,
)

_TAG_LIST_BYTES_PER_WORD = 64  # bounds the distance from a sentence to the end of its tag list
_LETTER_OR_ZERO = b"".join(normalize_text(bytes([byte])) or b"\0" for byte in range(256))  # ignored bytes map to 0
_PENN_BRACKET = re.compile(r"-[LR][RCS]B-")
_TAG = re.compile(rb"[\w\x80-\xff-]+")

_MAX_ID_DIGITS = 3


class RunningTextMatcher:
    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._spellings = [
            (target_index, letters, is_tagged)
            for target_index, target in enumerate(targets)
            for letters, is_tagged in _list_spellings(target).items()
        ]
        self._patterns = PatternMatcher([letters for _, letters, _ in self._spellings])

    def find_matches(self, block: CorpusBlock) -> Iterator[SentenceMatch]:
        data = block.data
        normalized = np.frombuffer(data.translate(_LETTER_OR_ZERO), np.uint8)
        # `normalized[offsets]` equals `normalize_text(data)`, and `offsets` maps its indices back to `data`.
        offsets = np.flatnonzero(normalized != 0)
        for spelling, first, end in self._patterns.find_matches(normalized.take(offsets).tobytes()):
            target_index, _, is_tagged = self._spellings[spelling]
            target, start, stop = self._targets[target_index], int(offsets[first]), int(offsets[end - 1]) + 1
            is_inside_word = data[start - 1 : start].isalnum() or data[stop : stop + 1].isalnum()
            if stop - start <= target.max_span_bytes and not is_inside_word:
                yield SentenceMatch(
                    target_index, start, "running text", is_tagged or _is_followed_by_tags(target, data, stop)
                )


def _list_spellings(target: Target) -> dict[bytes, bool]:
    """Map each normalized spelling of `target` to whether it includes the tags, as `The/DET dog/NOUN` does."""
    untagged = " ".join(target.words)
    tagged = "".join(list(map(str.__add__, target.words, target.tags, strict=True))[target.first_alphanumeric_index :])
    texts = {tagged: True, untagged: False, _PENN_BRACKET.sub("", untagged): False, target.text: False}
    return {
        letters: is_tagged
        for text, is_tagged in texts.items()
        for (spelling,) in list_unicode_forms([text])
        if (letters := normalize_text(spelling.encode()))
    }


def _is_followed_by_tags(target: Target, data: bytes, stop: int) -> bool:
    """Return whether the tags of `target` follow offset `stop`, as in `{"tokens": [...], "tags": [...]}`."""
    following = data[stop : stop + _TAG_LIST_BYTES_PER_WORD * len(target.words)].partition(RECORD_SEPARATOR)[0]
    tags = _TAG.findall(normalize_span_prefixes(" ".join(target.tags).encode()))
    return bool(tags) and has_subsequence(_TAG.findall(normalize_span_prefixes(following)), tags)


class WordLineMatcher:
    """Finds targets that have one word per line, as the first field or as the field after a word ID."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._spellings = [
            (target_index, [word.encode().lower().strip() for word in words])
            for target_index, target in enumerate(targets)
            for words in list_unicode_forms(target.words)
        ]
        self._line_initials = PatternMatcher([b"".join(word[:1] for word in words) for _, words in self._spellings])

    def find_matches(self, block: CorpusBlock) -> Iterator[SentenceMatch]:
        for starts in block.line_starts, _find_fields_after_ids(block):
            for spelling_index, first, stop in self._line_initials.find_matches(block.array[starts].tobytes().lower()):
                if match := self._verify_match(spelling_index, block.data, starts[first:stop].tolist()):
                    yield match

    def _verify_match(self, spelling_index: int, data: bytes, starts: list[int]) -> SentenceMatch | None:
        """Return the match if the spelling's words occur at the offsets `starts`, or else None."""
        target_index, words = self._spellings[spelling_index]
        target = self._targets[target_index]
        limit = starts[0] + target.max_span_bytes
        stops = [start + len(word) for start, word in zip(starts, words, strict=True)]
        for word, start, stop in zip(words, starts, stops, strict=True):
            if data[start:stop].lower() != word or data[stop] > ord(" ") or stop > limit:
                return None
        has_gold_tags = all(_has_tag_in_line(data, stop, tag) for stop, tag in zip(stops, target.tags, strict=True))
        word = words[target.first_alphanumeric_index]
        start = starts[target.first_alphanumeric_index] + len(word) - len(word.lstrip(IGNORED_BYTES))
        return SentenceMatch(target_index, start, "one word a line", has_gold_tags)


def _has_tag_in_line(data: bytes, stop: int, tag: str) -> bool:
    rest_of_line = data[stop : stop + MAX_LINE_BYTES].partition(b"\n")[0].partition(b"\r")[0]
    return has_subsequence(normalize_span_prefixes(rest_of_line).split(), normalize_span_prefixes(tag.encode()).split())


def _find_fields_after_ids(block: CorpusBlock) -> Offsets:
    """Return the offset of the second field in each line that starts with an integer word ID.

    CoNLL-U multiword tokens (`1-2`) and empty nodes (`8.1`) are skipped.
    """
    is_candidate = (np.diff(block.first_field_indices) > 1) & (block.array.take(block.line_starts) <= ord("9"))
    first_field_indices = block.first_field_indices[:-1][is_candidate]
    starts = block.field_starts[first_field_indices]
    is_id, has_only_digits = np.zeros(len(starts), bool), np.ones(len(starts), bool)
    for digit_index in range(_MAX_ID_DIGITS):
        has_only_digits &= block.array[starts + digit_index] - ord("0") < 10  # a byte below "0" wraps around
        is_id |= has_only_digits & (block.array[starts + digit_index + 1] <= ord(" "))
    return block.field_starts[first_field_indices[is_id] + 1]
