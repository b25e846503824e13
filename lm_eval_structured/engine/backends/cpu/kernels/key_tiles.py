"""Plans block-sparse attention on a token tree: the keys that each tile of queries attends to.

A *query row* is one query head of one input token, and a *tile* is `TILE_WIDTH` consecutive query rows. A tile's keys
are listed in *blocks*. At least half of the tile attends to each key of a *dense* block, such as a block of the shared
prefix. Only a few query rows attend to a *sparse* block, such as a block of one sequence's suffix.
"""

from typing import Any, NamedTuple

import numpy as np

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_kernel
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import TILE_WIDTH, count_bits

KEYS_PER_BLOCK = 32  # the keys and values of one block fit in L1
_NUM_PADDING_SLOTS = 2 * KEYS_PER_BLOCK  # prefetching may read slots beyond the last block
# A block is padded at most once for each token of a tile, among the dense and among the sparse blocks.
_MAX_NUM_PADDING_KEYS = 2 * (TILE_WIDTH + 1) * KEYS_PER_BLOCK + _NUM_PADDING_SLOTS
_MIN_DENSE_QUERY_ROWS = TILE_WIDTH // 2  # from this count on, computing the full tile is faster than row by row


class TilePlan(NamedTuple):
    """Tile t has the dense blocks `block_offsets[2t]` to `[2t + 1]`, and the sparse blocks from there to `[2t + 2]`."""

    block_offsets: np.ndarray
    slots: np.ndarray  # the KV cache slot of each key
    query_masks: np.ndarray  # for each key, one bit for each query row of the tile that attends to it


def plan_tiles(nodes: np.ndarray, parents: np.ndarray, num_queries_per_kv: int, sliding_window: int) -> TilePlan:
    """Plan attention for the input tokens `nodes`, in the tree that `parents` describes.

    A token attends to itself and to its nearest ancestors below the root, `sliding_window` keys at most.
    """
    return TilePlan(*_list_keys(nodes, parents, num_queries_per_kv, sliding_window))


@compile_kernel
def _list_keys(
    nodes: np.ndarray, parents: np.ndarray, num_queries_per_kv: int, sliding_window: int
) -> tuple[np.ndarray, ...]:
    """Return the fields of a `TilePlan`."""
    num_query_rows = len(nodes) * num_queries_per_kv
    masks_by_slot, visited_slots = np.zeros(len(parents), np.int64), np.empty(len(parents), np.int64)  # for one tile
    block_offsets, num_keys = [0], 0
    slots, query_masks = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for tile_start in range(0, num_query_rows, TILE_WIDTH):
        num_visited = _visit_paths(
            nodes, parents, num_queries_per_kv, sliding_window, tile_start, masks_by_slot, visited_slots
        )
        capacity = num_keys + num_visited + _MAX_NUM_PADDING_KEYS
        if capacity > len(slots):
            slots = np.concatenate((slots, np.zeros(capacity, np.int64)))
            query_masks = np.concatenate((query_masks, np.zeros(capacity, np.int64)))
        for is_dense in (True, False):
            num_keys = _append_blocks(
                slots, query_masks, num_keys, visited_slots[:num_visited], masks_by_slot, is_dense
            )
            block_offsets.append(num_keys // KEYS_PER_BLOCK)
        for slot in visited_slots[:num_visited]:
            masks_by_slot[slot] = 0
    return np.array(block_offsets), slots[: num_keys + _NUM_PADDING_SLOTS], query_masks[:num_keys]


@compile_kernel
def _visit_paths(
    nodes: Any,
    parents: Any,
    num_queries_per_kv: int,
    sliding_window: int,
    tile_start: int,
    masks_by_slot: Any,
    visited_slots: Any,
) -> int:
    """Set the bits of one tile's query rows in `masks_by_slot`. List the slots in `visited_slots`, and count them."""
    tile_end = min(tile_start + TILE_WIDTH, len(nodes) * num_queries_per_kv)
    has_window = sliding_window < len(parents)
    walk_starts, num_visited = [0], 0
    for token in range(tile_start // num_queries_per_kv, (tile_end - 1) // num_queries_per_kv + 1):
        first_row = max(token * num_queries_per_kv, tile_start)
        end_row = min((token + 1) * num_queries_per_kv, tile_end)
        token_mask = ((1 << (end_row - first_row)) - 1) << (first_row - tile_start)
        slot, distance = nodes[token], 0
        while slot > 0 and distance < sliding_window:
            is_visited = masks_by_slot[slot] != 0
            masks_by_slot[slot] |= token_mask
            if not is_visited:
                visited_slots[num_visited] = slot
                num_visited += 1
            elif not has_window:
                break  # the rest of the path is visited too, and gets this token's bits below
            slot, distance = parents[slot], distance + 1
        walk_starts.append(num_visited)
    if not has_window:
        for walk in range(len(walk_starts) - 2, -1, -1):  # a token's walk ends at a slot of an earlier walk
            for slot in visited_slots[walk_starts[walk] : walk_starts[walk + 1]]:
                masks_by_slot[parents[slot]] |= masks_by_slot[slot]
    return num_visited


@compile_kernel
def _append_blocks(
    slots: Any, query_masks: Any, num_keys: int, visited_slots: Any, masks_by_slot: Any, is_dense: bool
) -> int:
    """Write either the dense or the sparse `visited_slots` from index `num_keys` on. Return the new number of keys."""
    block_mask = 0  # the query rows that attend to the current block
    for slot in visited_slots[::-1]:
        query_mask = masks_by_slot[slot]
        if (count_bits(query_mask) >= _MIN_DENSE_QUERY_ROWS) == is_dense:
            if not query_mask & block_mask:  # for example, the key belongs to another sequence
                num_keys = _pad_block(slots, num_keys)
            block_mask = query_mask | (block_mask if num_keys % KEYS_PER_BLOCK else 0)
            slots[num_keys], query_masks[num_keys] = slot, query_mask
            num_keys += 1
    return _pad_block(slots, num_keys)


@compile_kernel
def _pad_block(slots: Any, num_keys: int) -> int:
    """Fill the last block with masked copies of its last key, since an unwritten slot may hold NaN."""
    while num_keys % KEYS_PER_BLOCK:
        slots[num_keys] = slots[num_keys - 1]
        num_keys += 1
    return num_keys
