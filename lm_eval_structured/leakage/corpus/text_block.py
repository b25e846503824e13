"""Blocks of a few megabytes of a corpus, with arrays of line and field offsets. They are the matchers' input."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type Offsets = NDArray[np.intp]
type Flags = NDArray[np.bool_]

PADDING = b"\n" * 4  # surrounds every block, so that reading a few adjacent bytes needs no bounds check
RECORD_SEPARATOR = b"\n\xff\n"  # invalid in UTF-8, so no match can span two records


class BlockError(NamedTuple):
    unit_offset: int  # lines or rows after the start of the block
    message: str
    num_occurrences: int = 1


@dataclass
class CorpusBlock(ABC):
    """Text to search. A match counts only if it starts in `search_range`; the margins belong to adjacent blocks."""

    data: bytes
    search_range: range
    num_text_bytes: int  # excludes margins, padding and record separators
    errors: Sequence[BlockError] = field(default=(), kw_only=True)

    @abstractmethod
    def count_units_before(self, offset: int) -> int:
        """Count the source's lines or rows between the start of `search_range` and `offset`."""

    @abstractmethod
    def compute_position_ids(self, offsets: Offsets) -> Offsets:
        """Return an ID for each of `offsets` that is independent of block boundaries."""

    def extract_context(self, start: int, stop: int, margin: int) -> str:
        """Decode `data[start:stop]` with up to `margin` bytes of the same record on either side."""
        before = self.data[max(start - margin, 0) : start].rpartition(RECORD_SEPARATOR[1:2])[2]
        after = self.data[stop : stop + margin].partition(RECORD_SEPARATOR[1:2])[0]
        return (before + self.data[start:stop] + after).decode(errors="ignore").strip()

    @cached_property
    def array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def newlines(self) -> Offsets:
        return np.flatnonzero(self.array == ord("\n"))

    @cached_property
    def field_starts(self) -> Offsets:
        """The offset of each field, which is a run of non-whitespace bytes."""
        is_whitespace = self.array <= ord(" ")
        is_start = np.zeros_like(is_whitespace)
        np.greater(is_whitespace[:-1], is_whitespace[1:], out=is_start[1:])
        return np.flatnonzero(is_start)

    @cached_property
    def first_field_indices(self) -> Offsets:
        """The index in `field_starts` of each non-empty line's first field, followed by the number of fields."""
        if b"\r" in self.data:
            breaks = np.flatnonzero((self.array == ord("\n")) | (self.array == ord("\r")))
        else:
            breaks = self.newlines
        following = self.field_starts.searchsorted(breaks)
        return following[np.diff(following, prepend=-1) > 0]

    @cached_property
    def line_starts(self) -> Offsets:
        """The offset of each non-empty line's first field."""
        return self.field_starts[self.first_field_indices[:-1]]


@dataclass
class TextBlock(CorpusBlock):
    position: int  # the file offset of `search_range`

    def count_units_before(self, offset: int) -> int:
        return int(self.newlines.searchsorted(offset) - self.newlines.searchsorted(self.search_range.start))

    def compute_position_ids(self, offsets: Offsets) -> Offsets:
        return offsets + (self.position - self.search_range.start)


@dataclass
class RecordBlock(CorpusBlock):
    """A block of complete records, which needs no margins."""

    starts: Offsets  # the offset of each record in `data`
    keys: Offsets  # an ID for each record that is independent of block boundaries

    @classmethod
    def from_texts(cls, texts: Sequence[bytes], keys: Sequence[int], errors: Sequence[BlockError]) -> Self:
        data = PADDING + RECORD_SEPARATOR.join(texts) + PADDING
        starts = np.cumsum([len(PADDING), *(len(text) + len(RECORD_SEPARATOR) for text in texts[:-1])])
        return cls(data, range(len(data)), sum(map(len, texts)), starts, np.array(keys), errors=errors)

    def count_units_before(self, offset: int) -> int:
        return int(self.starts.searchsorted(offset, "right")) - 1

    def compute_position_ids(self, offsets: Offsets) -> Offsets:
        records = self.starts.searchsorted(offsets, "right") - 1
        return self.keys[records] * 1_000_000_007 + (offsets - self.starts[records])
