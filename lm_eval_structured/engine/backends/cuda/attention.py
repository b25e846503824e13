"""Cascade attention in Triton, on a paged KV cache with a page size of one token. See `tile_planner.py`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import triton
from torch import Tensor

from lm_eval_structured.engine.backends.base import AttentionSpec
from lm_eval_structured.engine.backends.cuda.attention_kernels import (
    attend_kernel,
    build_block_table_kernel,
    write_cache_kernel,
)
from lm_eval_structured.engine.backends.tile_planner import plan_cascade, split_into_tiles
from lm_eval_structured.scoring.token_tree import TokenTree

_MAX_HEAD_DIM = 256
_MAX_QUERIES_PER_KV = 128
_MIN_LONG_CHAIN = 64  # a chain of at least this many input tokens uses `select_config(has_many_queries=True)`
_CHAINS_PER_PROGRAM = 32


class KernelConfig(NamedTuple):
    block_m: int  # query rows in a tile: tokens times query heads per KV head
    block_n: int  # keys in one loop iteration
    num_warps: int
    num_stages: int


def is_spec_supported(spec: AttentionSpec) -> bool:
    """Return whether the kernel's tiles fit in shared memory."""
    dtypes = torch.float32, torch.bfloat16, torch.float16
    max_head_dim = _MAX_HEAD_DIM if spec.num_queries_per_kv <= 32 else _MAX_HEAD_DIM // 4
    fits_tile = max(spec.head_dim, spec.value_dim) <= max_head_dim and spec.num_queries_per_kv <= _MAX_QUERIES_PER_KV
    return fits_tile and spec.dtype in dtypes


def select_config(spec: AttentionSpec, has_many_queries: bool) -> KernelConfig:
    """Choose block sizes that fit in 99 KiB of shared memory. A tile holds at least one token's query heads."""
    row_bytes = _pad_dim(max(spec.head_dim, spec.value_dim)) * spec.dtype.itemsize
    min_block_m = _pad_dim(spec.num_queries_per_kv)
    if row_bytes > 512:
        return KernelConfig(min_block_m, 16, 4, 1)
    if row_bytes > 256 or spec.dtype.itemsize > 2:
        return KernelConfig(max(min_block_m, 32 if has_many_queries else 16), 32, 4, 1)
    if has_many_queries:
        return KernelConfig(128, 64, 8 if row_bytes > 128 else 4, 3)
    return KernelConfig(min_block_m, 32, 2, 3)


class _Launch(NamedTuple):
    tiles: Tensor  # [num_tiles, 5]: the fields of `QuerySpans`
    config: KernelConfig
    is_prefix: bool


class TritonAttention:
    def __init__(
        self,
        spec: AttentionSpec,
        tree: TokenTree,
        nodes: np.ndarray,
        parent_slots: Tensor,
        upload: Callable[..., list[Tensor]],
    ) -> None:
        """Plan the kernel launches for `nodes`, and update `parent_slots`, the device copy of `tree.parents`."""
        self.cache_dtype = spec.dtype
        self._spec = spec
        plan = plan_cascade(tree, nodes)
        is_long = plan.chains.query_counts >= _MIN_LONG_CHAIN
        passes = [
            (plan.chains.select(~is_long), select_config(spec, has_many_queries=False), False),
            (plan.chains.select(is_long), select_config(spec, has_many_queries=True), False),
            (plan.prefixes, select_config(spec, has_many_queries=True), True),
        ]
        passes = [(spans, config, is_prefix) for spans, config, is_prefix in passes if len(spans.query_starts)]
        tile_arrays = []
        for spans, config, _ in passes:
            tiles = split_into_tiles(spans, plan.positions, config.block_m // spec.num_queries_per_kv)
            tile_arrays.append(np.stack(tiles, 1)[np.argsort(-tiles.key_counts, kind="stable")])  # the longest first
        key_counts = plan.chains.key_counts
        paths = np.stack([plan.chain_last_nodes, plan.chains.table_starts, key_counts], 1)
        self._slots, parents, self._positions, prefix_table, paths_on_device, *tile_tensors = upload(
            spec.device, nodes, tree.parents[nodes], plan.positions, plan.prefix_table, paths, *tile_arrays
        )
        self._launches = [
            _Launch(tiles, config, is_prefix)
            for tiles, (_, config, is_prefix) in zip(tile_tensors, passes, strict=True)
        ]

        parent_slots[self._slots] = parents
        self._block_table = parents.new_empty(len(prefix_table) + int(key_counts.sum()), dtype=torch.int32)
        self._block_table[: len(prefix_table)] = prefix_table
        with torch.cuda.device_of(parents):
            build_block_table_kernel[(triton.cdiv(len(paths), _CHAINS_PER_PROGRAM),)](
                parent_slots, paths_on_device, self._block_table, len(paths), _CHAINS_PER_PROGRAM, num_warps=1
            )

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Tensor, scale: float, sinks: Tensor | None
    ) -> Tensor:
        spec = self._spec
        query, key, value = map(_make_heads_contiguous, (query, key, value))
        output = query.new_empty(len(query), spec.num_heads, spec.value_dim)
        lse = query.new_empty(len(query), spec.num_heads, dtype=torch.float32)
        dims = spec.head_dim, spec.value_dim, _pad_dim(spec.head_dim), _pad_dim(spec.value_dim)
        with torch.cuda.device_of(query):
            write_cache_kernel[(len(query),)](
                *(key, value, cache, self._slots, key.stride(0), value.stride(0), cache.shape[1]),
                *(spec.num_kv_heads, triton.next_power_of_2(spec.num_kv_heads), *dims),
            )
            for tiles, config, is_prefix in self._launches:
                attend_kernel[(len(tiles) * spec.num_kv_heads,)](
                    *(query, cache, output, lse, sinks, self._positions, tiles, self._block_table),
                    *(scale, spec.sliding_window or 0, query.stride(0), cache.shape[1]),
                    *(spec.num_kv_heads, spec.num_queries_per_kv, *dims, config.block_m, config.block_n),
                    *(spec.softcap, spec.sliding_window is not None, is_prefix),
                    num_warps=config.num_warps,
                    num_stages=config.num_stages,
                )
        return output


def _pad_dim(size: int) -> int:
    """Return the smallest block size of `tl.dot` that holds `size` elements."""
    return max(16, 1 << (size - 1).bit_length())


def _make_heads_contiguous(heads: Tensor) -> Tensor:
    """Return [num_tokens, heads, dim] in which each token's elements are contiguous."""
    return heads if heads.stride()[1:] == (heads.shape[2], 1) else heads.contiguous()
