"""Attention on a token tree in one kernel, which reads the paged KV cache in place. See `key_tiles.py` for terms."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.cpu.capabilities import get_operand_dtype
from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import (
    cast_pointer,
    get_elements_per_dword,
    store,
    view_as_numpy,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.integers import cdiv
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import (
    can_run_kernels,
    compile_inline,
    compile_kernel,
    compile_parallel,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import (
    get_float_pointer,
    get_int64_pointer,
    get_simd_pointer,
    stack_alloc_simd,
    stack_alloc_tile,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.shuffles import reduce_sum, transpose_matrix
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import SIMD_WIDTH, TILE_WIDTH, exp, maximum
from lm_eval_structured.engine.backends.cpu.kernels.key_tiles import KEYS_PER_BLOCK, TilePlan, plan_tiles
from lm_eval_structured.engine.backends.cpu.kernels.online_softmax import (
    MAX_HEAD_DIM,
    KeyBlock,
    PrefetchRange,
    SoftmaxState,
    attend_dense_block,
    attend_sparse_block,
)

_MIN_SCORE = -3e38  # the initial running maximum: subtracting minus infinity from itself would give NaN
_MAX_TILE_VECTORS = TILE_WIDTH * MAX_HEAD_DIM // SIMD_WIDTH  # SIMD vectors in a tile's queries or outputs


class _StridedHeads(NamedTuple):
    """A float32 tensor [num_tokens, num_heads, head_dim] with strides in elements.

    The strides are integers, because numba would recompile the kernel for each memory layout of an array.
    """

    first_head: np.ndarray  # provides the base address, and keeps the memory alive
    num_tokens: int
    num_heads: int
    token_stride: int
    head_stride: int


def _view_as_heads(tensor: Tensor) -> _StridedHeads:
    """Wrap `tensor` [num_tokens, num_heads, head_dim]. It is copied only if its last dimension is not contiguous."""
    array = (tensor if tensor.stride(2) == 1 else tensor.contiguous()).numpy()
    return _StridedHeads(array[0, 0], len(array), array.shape[1], array.strides[0] // 4, array.strides[1] // 4)


@compile_inline
def _get_head(heads: _StridedHeads, token: int, head: int) -> Any:
    return get_float_pointer(heads.first_head, token * heads.token_stride + head * heads.head_stride)


class _KernelArguments(NamedTuple):
    plan: TilePlan
    key_vectors: tuple[int, ...]  # as in `KeyBlock`
    scale: np.float32
    query: _StridedHeads
    cache: np.ndarray  # [num_kv_heads, num_slots, 2, head_dim]
    sinks: np.ndarray  # [num_heads], `_MIN_SCORE` if the model has none
    output: np.ndarray  # [num_tokens, num_heads, head_dim]


def select_cache_dtype(head_dim: int, model_dtype: torch.dtype) -> torch.dtype | None:
    """Return the KV cache dtype for `TiledAttention`, or None if the kernel does not support `head_dim`."""
    if head_dim > MAX_HEAD_DIM or not can_run_kernels():
        return None
    dtypes = get_operand_dtype(model_dtype), torch.float32
    return next((dtype for dtype in dtypes if head_dim * dtype.itemsize % (4 * SIMD_WIDTH) == 0), None)


class TiledAttention:
    """The CPU's `AttentionKernel`, for the input tokens `nodes` of the tree that `parents` describes."""

    def __init__(
        self,
        nodes: np.ndarray,
        parents: np.ndarray,
        num_queries_per_kv: int,
        sliding_window: int | None,
        cache_dtype: torch.dtype,
    ) -> None:
        self.cache_dtype = cache_dtype
        self._nodes = nodes
        self._num_queries_per_kv = num_queries_per_kv
        self._plan = plan_tiles(nodes, parents, num_queries_per_kv, sliding_window or len(parents))

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Tensor, scale: float, sinks: Tensor | None
    ) -> Tensor:
        query, key, value, cache = query.float(), key.float(), value.float(), cache.unflatten(2, (2, -1))
        num_tokens, num_kv_heads, head_dim = kv_shape = len(self._nodes), len(cache), cache.shape[3]
        if not kv_shape == key.shape == value.shape:
            raise ValueError(f"Expected keys and values of shape {kv_shape}, got {key.shape} and {value.shape}.")
        if query.shape != (query_shape := (num_tokens, num_kv_heads * self._num_queries_per_kv, head_dim)):
            raise ValueError(f"Expected queries of shape {query_shape}, got {query.shape}.")
        output = cache.new_empty(query.shape)
        if sinks is None:
            sink_scores = np.full(query.shape[1], _MIN_SCORE, np.float32)
        else:
            sink_scores = sinks.detach().float().numpy()
        _write_cache(_view_as_heads(key), _view_as_heads(value), self._nodes, view_as_numpy(cache))
        arrays = _view_as_heads(query), view_as_numpy(cache), sink_scores, view_as_numpy(output)
        key_vectors = (0,) * (head_dim * cache.itemsize // (4 * SIMD_WIDTH))
        _run_attention(torch.get_num_threads(), _KernelArguments(self._plan, key_vectors, np.float32(scale), *arrays))
        return output


@compile_kernel
def _write_cache(key: _StridedHeads, value: _StridedHeads, slots: Any, cache: Any) -> None:
    _write_cache_head(len(cache), (key, value, slots, cache))


@compile_parallel
def _write_cache_head(head: int, key: _StridedHeads, value: _StridedHeads, slots: Any, cache: Any) -> None:
    for token in range(len(slots)):
        for d in range(0, cache.shape[3], SIMD_WIDTH):
            store(cache[head, slots[token], 0], d, get_simd_pointer(_get_head(key, token, head), d)[0])
            store(cache[head, slots[token], 1], d, get_simd_pointer(_get_head(value, token, head), d)[0])


@compile_kernel
def _run_attention(num_partitions: int, args: _KernelArguments) -> None:
    _attend_partition(num_partitions, (num_partitions, args))


@compile_parallel
def _attend_partition(partition: int, num_partitions: int, args: _KernelArguments) -> None:
    """Compute one thread's range of all (KV head, tile) pairs. It is contiguous, so a shared prefix stays in L2."""
    # The dense state is [head_dim, query row], and the sparse state is [query row, head_dim].
    dense = SoftmaxState(
        stack_alloc_tile(MAX_HEAD_DIM), stack_alloc_tile(MAX_HEAD_DIM), stack_alloc_tile(1), stack_alloc_tile(1)
    )
    sparse = SoftmaxState(
        stack_alloc_simd(_MAX_TILE_VECTORS),
        stack_alloc_simd(_MAX_TILE_VECTORS),
        stack_alloc_simd(TILE_WIDTH),
        stack_alloc_simd(TILE_WIDTH),
    )
    num_tiles = len(args.plan.block_offsets) // 2
    num_pairs = len(args.cache) * num_tiles
    for pair in range(partition * num_pairs // num_partitions, (partition + 1) * num_pairs // num_partitions):
        kv_head, tile = divmod(pair, num_tiles)
        _initialize_states(args, kv_head, tile, dense, sparse)
        _attend_blocks(args, kv_head, tile, dense, sparse)
        _merge_states(args, kv_head, tile, dense, sparse)


@compile_inline
def _initialize_states(
    args: _KernelArguments, kv_head: int, tile: int, dense: SoftmaxState, sparse: SoftmaxState
) -> None:
    """Load the tile's scaled queries into both states, and reset their outputs."""
    head_dim, num_queries_per_kv = _get_head_dim(args), args.query.num_heads // len(args.cache)
    queries, key_dwords = cast_pointer(sparse.queries, args.cache), len(args.key_vectors) * SIMD_WIDTH
    last_row = args.query.num_tokens * num_queries_per_kv - 1
    for row in range(TILE_WIDTH):  # the last tile is padded by repeating the last query row
        token, head_offset = divmod(min(tile * TILE_WIDTH + row, last_row), num_queries_per_kv)
        head = kv_head * num_queries_per_kv + head_offset
        # The dense softmax starts with the attention sink, which has a weight but no value.
        get_float_pointer(dense.running_max, row)[0] = args.sinks[head]
        sparse.running_max[row], sparse.running_sum[row] = _MIN_SCORE, 0
        for d in range(0, head_dim, SIMD_WIDTH):
            store(queries, row * head_dim + d, get_simd_pointer(_get_head(args.query, token, head), d)[0] * args.scale)
            get_simd_pointer(sparse.outputs, row * head_dim + d)[0] = 0
    transpose_matrix(sparse.queries, key_dwords, dense.queries, TILE_WIDTH, TILE_WIDTH, key_dwords)
    dense.running_sum[0] = 1
    for d in range(head_dim):
        dense.outputs[d] = 0


@compile_inline
def _attend_blocks(args: _KernelArguments, kv_head: int, tile: int, dense: SoftmaxState, sparse: SoftmaxState) -> None:
    """Attend to all blocks of the tile, interleaving the dense and the sparse ones.

    Dense blocks are compute-bound, and sparse blocks are memory-bound. So the sparse blocks are prefetched at a
    constant rate throughout, and each one is processed as soon as all of it has been prefetched.
    """
    offsets = args.plan.block_offsets
    dense_index, dense_end, sparse_end = offsets[2 * tile], offsets[2 * tile + 1], offsets[2 * tile + 2]
    block_dwords = KEYS_PER_BLOCK * 2 * len(args.key_vectors) * SIMD_WIDTH
    first_sparse_block, sparse_index = _get_block(args, kv_head, dense_end), dense_end
    prefetched_dwords, sparse_dwords = 0, (sparse_end - dense_end) * block_dwords
    while dense_index < dense_end or sparse_index < sparse_end:
        remaining_dwords = sparse_dwords - prefetched_dwords
        missing_dwords = (sparse_index + 1 - dense_end) * block_dwords - prefetched_dwords  # of the next sparse block
        if dense_index < dense_end and (missing_dwords > 0 or sparse_index == sparse_end):
            num_dwords = min(cdiv(remaining_dwords, dense_end - dense_index), 2 * block_dwords)
            prefetch_range = PrefetchRange(first_sparse_block, prefetched_dwords, num_dwords)
            attend_dense_block(dense, _get_block(args, kv_head, dense_index), prefetch_range)
            dense_index += 1
        else:
            # With no dense block left to overlap with, stay one block ahead.
            lookahead_dwords = missing_dwords + block_dwords if dense_index == dense_end else 0
            num_dwords = min(max(block_dwords // 3, lookahead_dwords), remaining_dwords)
            prefetch_range = PrefetchRange(first_sparse_block, prefetched_dwords, num_dwords)
            attend_sparse_block(sparse, _get_block(args, kv_head, sparse_index), prefetch_range)
            sparse_index += 1
        prefetched_dwords += num_dwords


@compile_inline
def _get_block(args: _KernelArguments, kv_head: int, block_index: int) -> KeyBlock:
    slots = get_int64_pointer(args.plan.slots, block_index * KEYS_PER_BLOCK)
    query_masks = get_int64_pointer(args.plan.query_masks, block_index * KEYS_PER_BLOCK)
    return KeyBlock(cast_pointer(args.cache[kv_head], args.cache), args.key_vectors, slots, query_masks)


@compile_inline
def _merge_states(args: _KernelArguments, kv_head: int, tile: int, dense: SoftmaxState, sparse: SoftmaxState) -> None:
    """Combine the dense and the sparse softmax, and write the tile's normalized outputs."""
    head_dim, num_queries_per_kv = _get_head_dim(args), args.query.num_heads // len(args.cache)
    dense_outputs = sparse.queries  # reused as a workspace, since the queries are no longer needed
    transpose_matrix(dense.outputs, TILE_WIDTH, dense_outputs, head_dim, head_dim, TILE_WIDTH)
    for row in range(min(TILE_WIDTH, args.query.num_tokens * num_queries_per_kv - tile * TILE_WIDTH)):
        dense_max = get_float_pointer(dense.running_max, row)[0]
        dense_sum = get_float_pointer(dense.running_sum, row)[0]
        merged_max = maximum(dense_max, sparse.running_max[row])
        dense_weight, sparse_weight = exp(dense_max - merged_max), exp(sparse.running_max[row] - merged_max)
        merged_sum = dense_sum * dense_weight + reduce_sum(sparse.running_sum[row]) * sparse_weight
        dense_weight, sparse_weight = dense_weight / merged_sum, sparse_weight / merged_sum
        token, head_offset = divmod(tile * TILE_WIDTH + row, num_queries_per_kv)
        output = args.output[token, kv_head * num_queries_per_kv + head_offset]
        dense_output = get_simd_pointer(dense_outputs, row * head_dim)
        sparse_output = get_simd_pointer(sparse.outputs, row * head_dim)
        for v in range(head_dim // SIMD_WIDTH):
            store(output, v * SIMD_WIDTH, dense_output[v] * dense_weight + sparse_output[v] * sparse_weight)


@compile_inline
def _get_head_dim(args: _KernelArguments) -> int:
    """Return the head dimension as a compile-time constant."""
    return len(args.key_vectors) * SIMD_WIDTH * get_elements_per_dword(args.cache)
