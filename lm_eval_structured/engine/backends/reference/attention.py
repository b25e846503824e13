"""Cascade attention in eager PyTorch: tiles of similar shape are gathered into padded batches."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.base import AttentionSpec
from lm_eval_structured.engine.backends.tile_planner import QuerySpans, plan_cascade, split_into_tiles
from lm_eval_structured.scoring.token_tree import TokenTree

_MAX_TILE_QUERIES = 256


class _PaddedTiles(NamedTuple):
    """Padding repeats a tile's last query and its last key."""

    query_indices: Tensor  # [num_tiles, num_queries]
    slots: Tensor  # [num_tiles, num_keys]
    key_positions: Tensor  # [num_tiles, num_keys]; padding has a position after every query, so it is masked


class ReferenceAttention:
    def __init__(
        self,
        spec: AttentionSpec,
        tree: TokenTree,
        nodes: np.ndarray,
        max_num_elements: int,
        upload: Callable[..., list[Tensor]],
    ) -> None:
        """Plan padded batches whose scores and gathered keys have at most `max_num_elements` elements."""
        self.cache_dtype = spec.dtype
        self._spec = spec
        plan = plan_cascade(tree, nodes)
        last_nodes = plan.chain_last_nodes
        paths = map(tree.get_subpath, tree.prefix_ends[last_nodes].tolist(), last_nodes.tolist(), strict=True)
        block_table = np.concatenate([plan.prefix_table, *paths])
        arrays = []
        for spans in (plan.chains, plan.prefixes):  # chains first, where every query sees at least one key
            tiles = split_into_tiles(spans, plan.positions, _MAX_TILE_QUERIES)
            for batch in _group_by_shape(tiles, spec, max_num_elements):
                arrays += _pad_tiles(batch, block_table, plan.positions.max() + 1)
        self._slots, self._positions, *tensors = upload(spec.device, nodes, plan.positions, *arrays)
        self._batches = [_PaddedTiles(*tensors[start : start + 3]) for start in range(0, len(tensors), 3)]

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Tensor, scale: float, sinks: Tensor | None
    ) -> Tensor:
        spec, dtype = self._spec, torch.promote_types(query.dtype, torch.float32)
        cache[:, self._slots] = torch.cat([key, value], 2).transpose(0, 1)
        # [num_kv_heads, num_tokens, num_queries_per_kv, head_dim]
        query = (query.to(dtype) * scale).unflatten(1, (spec.num_kv_heads, -1)).transpose(0, 1)

        # The online softmax starts with the attention sink, which has a weight but no value.
        running_max = query.new_full(query.shape[:3], -torch.inf)
        if sinks is not None:
            running_max[:] = sinks.view(spec.num_kv_heads, 1, -1)
        running_sum = torch.ones_like(running_max)
        output = query.new_zeros(*query.shape[:3], spec.value_dim)
        with torch.autocast(query.device.type, enabled=False):
            for batch in self._batches:
                indices = batch.query_indices
                keys, values = cache[:, batch.slots].to(dtype).split([spec.head_dim, spec.value_dim], 3)
                scores = self._compute_scores(query[:, indices], keys, batch)
                new_max = torch.maximum(running_max[:, indices], scores.amax(4))
                weights, rescale = scores.sub_(new_max[..., None]).exp_(), (running_max[:, indices] - new_max).exp_()
                weighted_values = (weights.flatten(2, 3) @ values).unflatten(2, weights.shape[2:4])
                output[:, indices] = output[:, indices] * rescale[..., None] + weighted_values
                running_sum[:, indices] = running_sum[:, indices] * rescale + weights.sum(4)
                running_max[:, indices] = new_max
        return (output / running_sum[..., None]).transpose(0, 1).flatten(1, 2).to(spec.dtype)

    def _compute_scores(self, queries: Tensor, keys: Tensor, batch: _PaddedTiles) -> Tensor:
        """Return masked scores [num_kv_heads, num_tiles, num_queries, num_queries_per_kv, num_keys]."""
        scores = (queries.flatten(2, 3) @ keys.mT).unflatten(2, queries.shape[2:4])
        if softcap := self._spec.softcap:
            scores.div_(softcap).tanh_().mul_(softcap)
        distances = self._positions[batch.query_indices][:, :, None, None] - batch.key_positions[:, None, None]
        is_masked = distances < 0
        if self._spec.sliding_window is not None:
            is_masked |= distances >= self._spec.sliding_window
        return scores.masked_fill_(is_masked, -torch.inf)


def _group_by_shape(tiles: QuerySpans, spec: AttentionSpec, max_num_elements: int) -> Iterator[QuerySpans]:
    """Yield batches of tiles whose query counts are within a factor of 4, and key counts within a factor of 2."""
    buckets = np.log2(tiles.query_counts).astype(int) // 2 * 64 + np.log2(tiles.key_counts).astype(int)
    for bucket in np.unique(buckets):
        indices = np.flatnonzero(buckets == bucket)
        elements_per_key = tiles.query_counts[indices].max() * spec.num_heads + 2 * spec.num_kv_heads * spec.head_dim
        batch_size = max(1, max_num_elements // (elements_per_key * tiles.key_counts[indices].max()))
        for start in range(0, len(indices), batch_size):
            yield tiles.select(indices[start : start + batch_size])


def _pad_tiles(tiles: QuerySpans, block_table: np.ndarray, padding_position: int) -> list[np.ndarray]:
    """Return the fields of `_PaddedTiles`."""
    query_starts, query_counts, table_starts, key_counts, first_key_positions = (column[:, None] for column in tiles)
    queries, keys = np.arange(query_counts.max()), np.arange(key_counts.max())
    return [
        query_starts + np.minimum(queries, query_counts - 1),
        block_table[table_starts + np.minimum(keys, key_counts - 1)],
        np.where(keys < key_counts, first_key_positions + keys, padding_position),
    ]
