"""Helpers for ragged data that is stored as a flat array and an array of lengths."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np


def cdiv(numerator: Any, denominator: Any) -> Any:
    """Divide integers or integer arrays, rounding up."""
    return (numerator + denominator - 1) // denominator


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the index at which each row starts in the flat array."""
    return lengths.cumsum() - lengths


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for each start and length, concatenated."""
    indices = (starts - compute_offsets(lengths)).repeat(lengths)
    return indices + np.arange(len(indices))


def flatten_rows(rows: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated `rows` and their lengths."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.fromiter(chain.from_iterable(rows), np.int64, lengths.sum()), lengths


def split_rows(values: Sequence[Any], lengths: np.ndarray) -> list[Any]:
    """Slice `values` into consecutive rows of the given `lengths`."""
    ends = lengths.cumsum().tolist()
    return [values[end - length : end] for end, length in zip(ends, lengths.tolist(), strict=True)]


def grow_array(array: np.ndarray, min_shape: Sequence[int]) -> np.ndarray:
    """Pad `array` with zeros to at least `min_shape`. Return `array` itself if it is large enough."""
    shape = tuple(map(max, array.shape, min_shape, strict=True))
    if shape == array.shape:
        return array
    grown = np.zeros(shape, array.dtype)
    grown[tuple(map(slice, array.shape))] = array
    return grown
