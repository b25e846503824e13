"""Attention of one tile of query rows to one block of keys, dense or sparse, with an online softmax.

`key_tiles.py` defines the terms. Dense and sparse blocks keep separate softmax states, in different memory layouts.
"""

from typing import Any, NamedTuple

from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import (
    cast_pointer,
    fma,
    get_elements_per_dword,
    load,
    pack_bf16x2,
    store,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.integers import cdiv, leading_zeros, trailing_zeros, uint64
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import (
    CACHE_LINE_DWORDS,
    gather_bits,
    get_float_pointer,
    get_int64_pointer,
    get_simd_pointer,
    prefetch,
    stack_alloc_simd,
    stack_alloc_tile,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.shuffles import reduce_max, reduce_row_sums
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import (
    NUM_ACCUMULATORS,
    SIMD_WIDTH,
    TILE_WIDTH,
    apply_mask,
    approximate_exp,
    exp,
    maximum,
)
from lm_eval_structured.engine.backends.cpu.kernels.key_tiles import KEYS_PER_BLOCK

MAX_HEAD_DIM = 256
# Sizes of stack allocations, in SIMD vectors.
_MAX_HEAD_VECTORS = MAX_HEAD_DIM // SIMD_WIDTH
_ROW_SCORE_VECTORS = KEYS_PER_BLOCK // SIMD_WIDTH
_TILE_SCORE_VECTORS = TILE_WIDTH * _ROW_SCORE_VECTORS
_PACKED_VALUE_VECTORS = KEYS_PER_BLOCK // 2 * _MAX_HEAD_VECTORS


class KeyBlock(NamedTuple):
    cache: Any  # a pointer to the KV cache of one KV head
    key_vectors: Any  # a tuple with one item for each SIMD vector of a key, so its length is a compile-time constant
    slots: Any  # a pointer into `TilePlan.slots`, through which the following blocks can be read too
    query_masks: Any


class PrefetchRange(NamedTuple):
    """The keys and values to prefetch during a block's computation. `start` counts dwords from `first_block`."""

    first_block: KeyBlock
    start: int
    num_dwords: int


class SoftmaxState(NamedTuple):
    """Pointers to a tile's vectors. `outputs` and `running_sum` are scaled by exp(-running_max)."""

    queries: Any  # in the dtype of the KV cache
    outputs: Any
    running_max: Any
    running_sum: Any


@compile_inline
def attend_dense_block(state: SoftmaxState, block: KeyBlock, prefetch_range: PrefetchRange) -> None:
    """Attend with all query rows at once: each lane is a query row, and each dword of a key or value is broadcast."""
    key_dwords, elements_per_dword = len(block.key_vectors) * SIMD_WIDTH, get_elements_per_dword(block.cache)
    prefetch_offset = prefetch_range.start
    prefetch_stride = cdiv(prefetch_range.num_dwords, 2 * KEYS_PER_BLOCK * key_dwords // NUM_ACCUMULATORS)
    scores, accumulators = stack_alloc_tile(KEYS_PER_BLOCK), stack_alloc_tile(NUM_ACCUMULATORS)
    new_max = state.running_max[0]
    for j in range(0, KEYS_PER_BLOCK, NUM_ACCUMULATORS):
        for i in range(NUM_ACCUMULATORS):
            accumulators[i] = 0
        for d in range(key_dwords):
            prefetch_offset = _prefetch_next(prefetch_range, prefetch_offset, prefetch_stride)
            for i in range(NUM_ACCUMULATORS):
                accumulators[i] = fma(accumulators[i], _get_key(block, j + i)[d], state.queries[d], block.cache)
        for i in range(NUM_ACCUMULATORS):
            scores[j + i] = apply_mask(accumulators[i], block.query_masks[j + i])
            new_max = maximum(new_max, scores[j + i])

    rescale = _update_online_softmax(state, 0, new_max, scores, KEYS_PER_BLOCK, block.cache)
    packed_values = stack_alloc_simd(_PACKED_VALUE_VECTORS)
    _pack_values(block, packed_values)
    if elements_per_dword == 2:
        for j in range(0, KEYS_PER_BLOCK, 2):
            scores[j] = pack_bf16x2(scores[j], scores[j + 1])
    for d in range(0, key_dwords * elements_per_dword, NUM_ACCUMULATORS):
        for i in range(NUM_ACCUMULATORS):
            accumulators[i] = state.outputs[d + i] * rescale
        for j in range(0, KEYS_PER_BLOCK, elements_per_dword):
            prefetch_offset = _prefetch_next(prefetch_range, prefetch_offset, prefetch_stride)
            next_block_key = _get_key(block, KEYS_PER_BLOCK + j + d // NUM_ACCUMULATORS % elements_per_dword)
            line_index = d // (NUM_ACCUMULATORS * elements_per_dword)
            prefetch(get_float_pointer(next_block_key, line_index * CACHE_LINE_DWORDS))
            for i in range(NUM_ACCUMULATORS):
                value = _get_value(block, packed_values, j)[d + i]
                accumulators[i] = fma(accumulators[i], value, scores[j], block.cache)
        for i in range(NUM_ACCUMULATORS):
            state.outputs[d + i] = accumulators[i]


@compile_inline
def attend_sparse_block(state: SoftmaxState, block: KeyBlock, prefetch_range: PrefetchRange) -> None:
    """Attend with one query row at a time, vectorized over the head dimension.

    Each stage loops over all query rows before the next stage starts, so that their latencies overlap.
    """
    block_mask = 0
    for j in range(KEYS_PER_BLOCK):
        block_mask |= block.query_masks[j]
    rows = range(trailing_zeros(block_mask), 64 - leading_zeros(block_mask))
    prefetch_offset = prefetch_range.start
    num_prefetch_lines = cdiv(prefetch_range.num_dwords, 2 * CACHE_LINE_DWORDS * len(rows))
    scores, rescales = stack_alloc_simd(_TILE_SCORE_VECTORS), stack_alloc_simd(TILE_WIDTH)
    for row in rows:
        for _ in range(num_prefetch_lines):
            prefetch_offset = _prefetch_next(prefetch_range, prefetch_offset, CACHE_LINE_DWORDS)
        _compute_row_scores(state, row, block, get_simd_pointer(scores, row * KEYS_PER_BLOCK))
    for row in rows:
        row_scores, new_max = get_simd_pointer(scores, row * KEYS_PER_BLOCK), state.running_max[row]
        for i in range(_ROW_SCORE_VECTORS):
            new_max = maximum(new_max, row_scores[i])
        rescales[row] = _update_online_softmax(
            state, row, reduce_max(new_max), row_scores, _ROW_SCORE_VECTORS, block.cache
        )
        for i in range(_ROW_SCORE_VECTORS):  # convert the weights to the dtype of the KV cache, in place
            store(cast_pointer(row_scores, block.cache), i * SIMD_WIDTH, row_scores[i])
    packed_values = stack_alloc_simd(_PACKED_VALUE_VECTORS)
    _pack_values(block, packed_values)
    for row in rows:
        for _ in range(num_prefetch_lines):
            prefetch_offset = _prefetch_next(prefetch_range, prefetch_offset, CACHE_LINE_DWORDS)
        weights = get_float_pointer(scores, row * KEYS_PER_BLOCK)
        _accumulate_row_values(state, row, block, packed_values, weights, rescales[row])


@compile_inline
def _compute_row_scores(state: SoftmaxState, row: int, block: KeyBlock, scores: Any) -> None:
    """Write the masked dot products of query `row` with the keys of `block` to `scores`."""
    query = get_simd_pointer(state.queries, row * len(block.key_vectors) * SIMD_WIDTH)
    products = stack_alloc_simd(SIMD_WIDTH)
    for score_index in range(_ROW_SCORE_VECTORS):
        for i in range(SIMD_WIDTH):
            key = get_simd_pointer(_get_key(block, score_index * SIMD_WIDTH + i), 0)
            products[i] = -0.0  # the additive identity, so the compiler removes the first addition
            for v in range(len(block.key_vectors)):
                products[i] = fma(products[i], key[v], query[v], block.cache)
        key_mask = gather_bits(get_int64_pointer(block.query_masks, score_index * SIMD_WIDTH), row)
        scores[score_index] = apply_mask(reduce_row_sums(products), key_mask)


@compile_inline
def _update_online_softmax(
    state: SoftmaxState, index: int, new_max: Any, scores: Any, num_vectors: int, cache: Any
) -> Any:
    """Replace `scores` by the weights exp(score - new_max), and update the running maximum and sum at `index`.

    Return the factor by which the earlier outputs must be rescaled.
    """
    rescale = exp(state.running_max[index] - new_max)
    new_sum = state.running_sum[index] * rescale
    for j in range(num_vectors):
        shifted = scores[j] - new_max
        scores[j] = approximate_exp(shifted) if get_elements_per_dword(cache) == 2 else exp(shifted)
        new_sum += scores[j]
    state.running_max[index], state.running_sum[index] = new_max, new_sum
    return rescale


@compile_inline
def _accumulate_row_values(
    state: SoftmaxState, row: int, block: KeyBlock, packed_values: Any, weights: Any, rescale: Any
) -> None:
    """Rescale the output of query `row`, and add the weighted values. `weights` points to dwords."""
    elements_per_dword = get_elements_per_dword(block.cache)
    num_vectors = len(block.key_vectors) * elements_per_dword
    output = get_simd_pointer(state.outputs, row * num_vectors * SIMD_WIDTH)
    even_sums, odd_sums = stack_alloc_simd(_MAX_HEAD_VECTORS), stack_alloc_simd(_MAX_HEAD_VECTORS)
    for v in range(num_vectors):
        even_sums[v], odd_sums[v] = output[v] * rescale, 0
    for j in range(0, KEYS_PER_BLOCK // elements_per_dword, 2):
        even_value = get_simd_pointer(_get_value(block, packed_values, j * elements_per_dword), 0)
        odd_value = get_simd_pointer(_get_value(block, packed_values, (j + 1) * elements_per_dword), 0)
        for v in range(num_vectors):
            even_sums[v] = fma(even_sums[v], weights[j], even_value[v], block.cache)
            odd_sums[v] = fma(odd_sums[v], weights[j + 1], odd_value[v], block.cache)
    for v in range(num_vectors):
        output[v] = even_sums[v] + odd_sums[v]


@compile_inline
def _pack_values(block: KeyBlock, packed_values: Any) -> None:
    """In bfloat16, interleave the values of each two consecutive keys into `packed_values`.

    `fma` sums over the two elements of a dword, so they must be the same dimension of two values.
    """
    if get_elements_per_dword(block.cache) == 2:
        head_dim = 2 * len(block.key_vectors) * SIMD_WIDTH
        for j in range(0, KEYS_PER_BLOCK, 2):
            even_entry = cast_pointer(_get_key(block, j), block.cache)
            odd_entry = cast_pointer(_get_key(block, j + 1), block.cache)
            for d in range(0, head_dim, SIMD_WIDTH):
                target = get_simd_pointer(_get_value(block, packed_values, j), d)
                target[0] = pack_bf16x2(
                    load(even_entry, head_dim + d, target[0]), load(odd_entry, head_dim + d, target[0])
                )


@compile_inline
def _get_value(block: KeyBlock, packed_values: Any, index: int) -> Any:
    """Return a pointer to value `index`, with one dword for each dimension.

    In bfloat16, `index` must be even, and each dword also holds that dimension of value `index + 1`.
    """
    key_dwords = len(block.key_vectors) * SIMD_WIDTH
    if get_elements_per_dword(block.cache) == 2:
        return get_float_pointer(packed_values, index * key_dwords)
    return get_float_pointer(_get_key(block, index), key_dwords)


@compile_inline
def _get_key(block: KeyBlock, index: int) -> Any:
    """Return a pointer to the dwords of key `index` in the KV cache. Its value follows it."""
    return get_float_pointer(block.cache, block.slots[index] * 2 * len(block.key_vectors) * SIMD_WIDTH)


@compile_inline
def _prefetch_next(prefetch_range: PrefetchRange, offset: int, stride: int) -> int:
    """Prefetch the cache line `offset` dwords after the start of the range's first block. Return the next offset."""
    block = prefetch_range.first_block
    slot_dwords = uint64(2 * len(block.key_vectors) * SIMD_WIDTH)  # unsigned division is faster
    key_index, offset_in_slot = divmod(uint64(offset), slot_dwords)
    prefetch(get_float_pointer(_get_key(block, key_index), offset_in_slot))
    return offset + stride
