"""Segmentation of raw text into sentences and words, by ICU's rules and a few corrections."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from icu4py.breakers import SentenceBreaker, WordBreaker
from more_itertools import split_before

from lm_eval_structured.data.readers.text_io import reject_surrogates

MAX_SENTENCE_WORDS = 100  # a longer sentence is split, so that it does not displace the demonstrations from the prompt
MAX_WORD_LENGTH = 64  # in characters; a longer word is split, so that it fits in a model's max_length
MIN_WRAPPED_LINE_LENGTH = 50  # a shorter line is a heading or a list item, so its line break ends a sentence

_LOCALE = "und"  # ICU's root rules, which use dictionaries for Chinese, Japanese, Thai, Lao, Khmer and Burmese
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\ufeff]")  # except line breaks

# Each match is exactly one word.
_SINGLE_WORD = re.compile(
    r"""
    (?<![\w.])(?:[A-Za-z]\.){2,}(?!\w)                                        # U.S., e.g.
    | \b(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Jr|Sr|Inc|Corp|Co|Ltd|Bros|vs)\.(?!\w)
    | (?<=[^\W\d_])(?i:n't|'(?:s|re|ve|ll|d|m))\b                             # do|n't, Germany|'s
    | \b(?i:[cdjlmnst]|qu|(?:a|da|de|ne|su)ll)'(?=(?![sS]\b)[^\W\d_])         # l'|Italie, dell'|Europa
    | (?<=[a-z]{2})\.(?=[A-Z][a-z])                                           # amoxicillin|.|He
    | (?<![\w.,])\d+(?:[-:/]\d+)+(?![.,]?\w)                                  # 6-4, 10:30, 1996-08-30
    """,
    re.VERBOSE,
)
# After an initial or an abbreviation, only one of these words starts a new sentence.
_SENTENCE_STARTERS = frozenset(
    {"A", "An", "But", "He", "I", "In", "It", "No", "She", "That", "The", "There", "They", "This", "We", "You"}
)
_CLAUSE_DELIMITERS = frozenset(",;:.!?،，；、।")  # noqa: RUF001


class CharRange(NamedTuple):
    """The substring `text[start:end]`. Offsets count code points."""

    start: int
    end: int


def segment_text(text: str, spans: Sequence[CharRange] = ()) -> list[list[CharRange]]:
    """Return the words of each sentence of `text`. Whitespace and control characters belong to no word.

    A word is split where one of `spans` starts or ends inside it, and no sentence ends inside one of `spans`.
    """
    text = _normalize_whitespace(text)
    boundaries = _find_word_boundaries(text).union(*spans)
    words = [word for start, end in pairwise(sorted(boundaries)) for word in _trim_word(text, start, end)]
    inner_offsets = {offset for start, end in spans for offset in range(start + 1, end)}
    sentence_starts = _find_sentence_starts(text, words) - inner_offsets
    sentences = split_before(words, lambda word: word.start in sentence_starts)
    return [part for sentence in sentences for part in _split_long_sentence(text, sentence, inner_offsets)]


def count_cut_words(text: str, spans: Sequence[CharRange]) -> int:
    """Count the words of `text` that `segment_text` splits because of `spans`."""
    span_offsets = set(chain.from_iterable(spans))
    words = chain.from_iterable(segment_text(text))
    return sum(not span_offsets.isdisjoint(range(start + 1, end)) for start, end in words)


def _normalize_whitespace(text: str) -> str:
    """Replace control characters, and line breaks that only wrap a paragraph, with spaces. Offsets are unchanged."""
    reject_surrogates(text)
    lines = _CONTROL_CHARACTER.sub(" ", text).splitlines(keepends=True)
    return "".join(
        line.rstrip().ljust(len(line)) if _is_wrapped(line.rstrip(), next_line.strip()) else line
        for line, next_line in pairwise([*lines, ""])
    )


def _is_wrapped(line: str, next_line: str) -> bool:
    return bool(line and next_line) and (len(line) >= MIN_WRAPPED_LINE_LENGTH or next_line[0].islower())


def _compute_boundaries(segments: Iterable[str]) -> set[int]:
    # ICU's own offsets count UTF-16 code units.
    return set(accumulate(map(len, segments), initial=0))


def _find_word_boundaries(text: str) -> set[int]:
    boundaries = _compute_boundaries(WordBreaker(text, _LOCALE))
    for match in _SINGLE_WORD.finditer(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")):
        boundaries.difference_update(range(*match.span()))
        boundaries.update(match.span())
    return boundaries


def _trim_word(text: str, start: int, end: int) -> Iterator[CharRange]:
    """Yield `text[start:end]` without surrounding whitespace, in parts of at most `MAX_WORD_LENGTH` characters."""
    segment = text[start:end]
    start, end = end - len(segment.lstrip()), start + len(segment.rstrip())
    for offset in range(start, end, MAX_WORD_LENGTH):
        yield CharRange(offset, min(offset + MAX_WORD_LENGTH, end))


def _find_sentence_starts(text: str, words: Sequence[CharRange]) -> set[int]:
    """Return the offset of each of `words` that starts a sentence, except the first."""
    boundaries = _compute_boundaries(SentenceBreaker(text, _LOCALE))
    starts = set()
    for index, (previous, word) in enumerate(pairwise(words)):
        if boundaries.isdisjoint(range(previous.end, word.start + 1)):
            continue
        has_line_break = len(text[previous.start : word.end].splitlines()) > 1
        is_starter = text[word.start : word.end] in _SENTENCE_STARTERS and not text.startswith(".", word.end)
        if has_line_break or is_starter or not _is_abbreviation_end(text, words, index):
            starts.add(word.start)
    return starts


def _is_abbreviation_end(text: str, words: Sequence[CharRange], index: int) -> bool:
    """Return whether `words[index]` is an abbreviation with its period, or the period after an initial."""
    start, end = words[index]
    if text[start:end] != ".":
        return text[end - 1] == "."
    return index > 0 and words[index - 1] == (start - 1, start) and text[start - 1].isupper()


def _split_long_sentence(text: str, words: list[CharRange], inner_offsets: set[int]) -> Iterator[list[CharRange]]:
    """Yield parts of `words` of at most `MAX_SENTENCE_WORDS`, which end at punctuation where possible.

    No part starts at one of `inner_offsets`, even if the preceding part then exceeds the limit.
    """
    start = 0
    while len(words) - start > MAX_SENTENCE_WORDS:
        limit = start + MAX_SENTENCE_WORDS
        candidates = range(limit, limit - MAX_SENTENCE_WORDS // 2, -1)
        stop = next((index for index in candidates if text[slice(*words[index - 1])] in _CLAUSE_DELIMITERS), limit)
        while stop < len(words) and words[stop].start in inner_offsets:
            stop += 1
        yield words[start:stop]
        start = stop
    if start < len(words):
        yield words[start:]
