"""Bootstrap resampling. It is seeded, so the same documents always give the same standard error."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

NUM_RESAMPLES = 1000
_MAX_BLOCK_ELEMENTS = 1_000_000


def resample_weights(num_items: int, seed: int = 0) -> Iterable[np.ndarray]:
    """Return how often each item is drawn in each resample, as read-only [resamples, items] blocks of bounded size."""
    if num_items * NUM_RESAMPLES <= _MAX_BLOCK_ELEMENTS:
        return _get_cached_blocks(num_items, seed)
    return _generate_blocks(num_items, seed)


@lru_cache(maxsize=2)  # most tasks have the same size
def _get_cached_blocks(num_items: int, seed: int) -> tuple[np.ndarray, ...]:
    return tuple(_generate_blocks(num_items, seed))


def _generate_blocks(num_items: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the blocks in column-major order, so that an item's weights are contiguous for sums over items."""
    generator = np.random.default_rng(seed)
    block_size = max(1, _MAX_BLOCK_ELEMENTS // num_items)
    for start in range(0, NUM_RESAMPLES, block_size):
        draws = generator.integers(num_items, size=(min(block_size, NUM_RESAMPLES - start), num_items))
        weights = np.array([np.bincount(row, minlength=num_items) for row in draws], dtype=float, order="F")
        weights.flags.writeable = False
        yield weights
