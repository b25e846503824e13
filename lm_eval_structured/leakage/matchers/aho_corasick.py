"""Multi-pattern search in bytes: Aho-Corasick with a hash prefilter."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation
from numpy.typing import NDArray

_GRAM_BYTES = 8  # a *gram* is a byte n-gram of this length, read as one uint64
_ANCHOR_BYTES = 2 * _GRAM_BYTES - 1  # at any offset, an anchor contains a gram that is aligned to 8 bytes
_PREFILTER_BITS = 19
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio


class PatternMatcher:
    """Finds all occurrences of a set of byte strings.

    An automaton takes one step per byte, so a hash prefilter, which takes one step per 8-byte gram, first discards most
    of the data. Both use only each pattern's anchor: the substring of `_ANCHOR_BYTES` bytes that is least probable
    under the byte frequencies of all patterns. Shorter patterns need a second automaton, which reads all the data.
    """

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._patterns = patterns
        self._short_indices = [index for index, pattern in enumerate(patterns) if len(pattern) < _ANCHOR_BYTES]
        self._short_automaton = BytesAhoCorasick([patterns[index] for index in self._short_indices])
        counts = Counter(b"".join(patterns))
        surprisals = -np.log([counts[byte] + 1 for byte in range(256)])
        # The pattern index of each anchor, and the anchor's offset in that pattern.
        self._anchors = [
            (index, int(np.convolve(surprisals[list(pattern)], np.ones(_ANCHOR_BYTES), "valid").argmax()))
            for index, pattern in enumerate(patterns)
            if len(pattern) >= _ANCHOR_BYTES
        ]
        anchors = [patterns[index][start : start + _ANCHOR_BYTES] for index, start in self._anchors]
        self._automaton = BytesAhoCorasick(anchors, implementation=Implementation.DFA)
        grams = b"".join(anchor[start : start + _GRAM_BYTES] for anchor in anchors for start in range(_GRAM_BYTES))
        self._prefilter = np.zeros(1 << _PREFILTER_BITS, bool)
        self._prefilter[_hash_grams(np.frombuffer(grams, np.uint64))] = True

    def find_matches(self, data: bytes) -> Iterator[tuple[int, int, int]]:
        """Yield the pattern index, start offset and stop offset of every occurrence in `data`."""
        if self._short_indices:
            for automaton_index, start, stop in self._short_automaton.find_matches_as_indexes(data, overlapping=True):
                yield self._short_indices[automaton_index], start, stop
        grams = np.frombuffer(data + bytes(-len(data) % _GRAM_BYTES), np.uint64)
        is_known = np.pad(self._prefilter.take(_hash_grams(grams)), 1)
        # Keep each gram that passes the prefilter, and both its neighbors, into which an anchor can extend.
        kept = np.flatnonzero(is_known[:-2] | is_known[1:-1] | is_known[2:])
        for automaton_index, offset, _ in self._automaton.find_matches_as_indexes(
            grams[kept].tobytes(), overlapping=True
        ):
            index, anchor_start = self._anchors[automaton_index]
            start = int(kept[offset // _GRAM_BYTES]) * _GRAM_BYTES + offset % _GRAM_BYTES - anchor_start
            if start >= 0 and data.startswith(self._patterns[index], start):
                yield index, start, start + len(self._patterns[index])


def _hash_grams(grams: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (grams * _HASH_MULTIPLIER >> np.uint64(64 - _PREFILTER_BITS)).view(np.int64)
