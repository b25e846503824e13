"""Vectorized matching of labels as entire words, and detection of the matches in CoNLL-style lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lm_eval_structured.leakage.corpus.text_block import CorpusBlock, Flags, Offsets

MAX_LINE_BYTES = 1024  # the maximum length of a CoNLL-style line
MAX_FIELDS = 20  # the maximum number of fields in a CoNLL-style line

_DEAD, _ROOT = 0, 1  # trie nodes; a byte that continues no label leads to the dead state


class LabelMatches(NamedTuple):
    """Parallel arrays of shape [matches]. `starts` and `stops` are byte offsets in the block."""

    label_indices: Offsets
    starts: Offsets
    stops: Offsets
    is_in_conll_line: Flags


class LabelMatcher:
    """Traverses a trie of the labels from all candidate offsets in parallel, one byte per step."""

    def __init__(self, labels: Sequence[str]) -> None:
        encoded = [label.encode() for label in labels]
        prefixes = dict.fromkeys(label[:length] for label in encoded for length in range(1, len(label) + 1))
        nodes = {prefix: node for node, prefix in enumerate([b"", *prefixes], start=_ROOT)}
        self._children = np.full((len(nodes) + 1, 256), _DEAD, np.int32)  # [node, byte] -> child node
        for prefix in prefixes:
            self._children[nodes[prefix[:-1]], prefix[-1]] = nodes[prefix]
        self._node_labels = np.full(len(nodes) + 1, -1)  # the index of the label that ends at each node, or -1
        self._node_labels[[nodes[label] for label in encoded]] = range(len(encoded))
        self._lengths = np.array([len(label) for label in encoded])
        self._is_word_byte = np.array([byte < 128 and _is_word_character(chr(byte)) for byte in range(256)])
        self._min_first_byte, self._max_first_byte = min(encoded)[0], max(encoded)[0]
        self._has_lowercase_second_letter = any(label[1:2].islower() for label in encoded)

    def find_matches(self, block: CorpusBlock) -> LabelMatches:
        starts, labels = self._match_longest_labels(block, self._find_candidate_starts(block))
        stops = starts + self._lengths[labels]
        is_outermost = starts >= np.maximum.accumulate(np.append(0, stops))[:-1]  # excludes `PER` in `B-PER`
        labels, starts, stops = labels[is_outermost], starts[is_outermost], stops[is_outermost]
        is_in_conll_line = _is_in_conll_line(block, starts, stops)
        searched = slice(*starts.searchsorted([block.search_range.start, block.search_range.stop]))
        return LabelMatches(labels[searched], starts[searched], stops[searched], is_in_conll_line[searched])

    def _find_candidate_starts(self, block: CorpusBlock) -> Offsets:
        """Return the offsets at which a label may start. Byte comparisons prefilter the slower table lookup."""
        array = block.array
        is_not_lowercase = array - ord("a") >= 26  # a smaller uint8 wraps around
        is_candidate = array[1:-1] - self._min_first_byte <= self._max_first_byte - self._min_first_byte
        is_candidate &= is_not_lowercase[:-2]
        if not self._has_lowercase_second_letter:
            is_candidate &= is_not_lowercase[2:]
        before = np.flatnonzero(is_candidate)
        return before[~self._is_word_byte.take(array.take(before))] + 1

    def _match_longest_labels(self, block: CorpusBlock, starts: Offsets) -> tuple[Offsets, Offsets]:
        """Return those of `starts` at which a label occurs, and the index of the longest label at each."""
        labels = np.full(len(starts), -1)
        candidates, ends, nodes = np.arange(len(starts)), starts, np.full(len(starts), _ROOT)
        while len(candidates):
            nodes = self._children.take(nodes * 256 + block.array.take(ends))
            active = np.flatnonzero(nodes != _DEAD)
            candidates, ends, nodes = candidates[active], ends[active] + 1, nodes[active]
            complete = np.flatnonzero(self._node_labels.take(nodes) >= 0)
            complete = complete[~self._is_word_byte[block.array[ends[complete]]]]
            complete = complete[~_has_adjacent_non_ascii_letter(block, starts[candidates[complete]], ends[complete])]
            labels[candidates[complete]] = self._node_labels[nodes[complete]]
        return starts[labels >= 0], labels[labels >= 0]


def _is_word_character(character: str) -> bool:
    return character.isalpha() or character.isdecimal() or character == "_"


def _has_adjacent_non_ascii_letter(block: CorpusBlock, starts: Offsets, stops: Offsets) -> Flags:
    """Return whether each match adjoins a non-ASCII word character: `X` does in `Xã`, but not in `“X”`."""
    is_adjacent = (block.array[starts - 1] | block.array[stops]) >= 128
    for index in np.flatnonzero(is_adjacent):
        before = block.data[starts[index] - 4 : starts[index]].decode(errors="replace")[-1]
        after = block.data[stops[index] : stops[index] + 4].decode(errors="replace")[0]
        is_adjacent[index] = _is_word_character(before) or _is_word_character(after)
    return is_adjacent


def _is_in_conll_line(block: CorpusBlock, starts: Offsets, stops: Offsets) -> Flags:
    """Return whether each match is in a CoNLL-style line.

    Such a line is short and has a label in a field other than the first, as does the same field of an adjacent line.
    """
    fields = block.field_starts.searchsorted(starts, "right") - 1
    lines = block.first_field_indices.searchsorted(fields, "right") - 1
    fields_before, fields_after = (
        fields - block.first_field_indices[lines],
        block.first_field_indices[lines + 1] - fields - 1,
    )
    is_short = np.diff(block.line_starts, append=len(block.data))[lines] <= MAX_LINE_BYTES
    is_field = (block.field_starts[fields] == starts) & (block.array[stops] <= ord(" "))
    is_tag_field = is_field & is_short & (fields_before > 0) & (fields_before + fields_after < MAX_FIELDS)
    is_conll = np.zeros(len(block.line_starts), bool)
    for columns in (
        fields_before[is_tag_field],
        fields_after[is_tag_field],
    ):  # columns are also counted from the right, because a word may contain a space
        column_masks = np.zeros(len(block.line_starts) + 2, np.int64)  # a bit for each column with a label
        np.bitwise_or.at(column_masks, lines[is_tag_field] + 1, 1 << columns)
        is_conll |= column_masks[1:-1] & (column_masks[:-2] | column_masks[2:]) != 0
    return is_conll[lines]
