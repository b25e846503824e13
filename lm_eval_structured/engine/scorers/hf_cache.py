"""The cached scorer: any causal model, through its upstream forward pass and cache, which is copied at branches."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.logprobs import LogprobGatherer, LogprobTargets
from lm_eval_structured.engine.model_utils import get_cache_parameter_name, get_forward_parameter_names
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoringMode
from lm_eval_structured.scoring.token_tree import ROOT, SHARED

_MAX_NUM_CACHE_ENTRIES = 8
_MAX_NUM_STEP_TOKENS = 8192


class CachedScorer(ModelScorer):
    """A scorer with an LRU cache that maps a node to the model's `past_key_values` for the path to that node."""

    name = "cached"
    mode = ScoringMode.INCREMENTAL

    def __init__(
        self,
        model: Any,
        backend: Backend,
        autocast_dtype: torch.dtype | None = None,
        max_cacheable_length: float = math.inf,
    ) -> None:
        """Create a scorer that computes a sequence of more than `max_cacheable_length` tokens with no cache."""
        super().__init__(model, backend, autocast_dtype)
        self.max_cacheable_length = max_cacheable_length
        self._past_key_values = self.tree.create_node_cache()  # the least recently used first
        self._cache_name = get_cache_parameter_name(model)
        self._can_skip_logits = "logits_to_keep" in get_forward_parameter_names(model)

    def reduce_batch_size(self) -> bool:
        self._max_num_cache_entries //= 2
        return self._max_num_cache_entries > 0

    def _compute_limits(self) -> BatchLimits:
        self._max_num_cache_entries = _MAX_NUM_CACHE_ENTRIES
        return BatchLimits(_MAX_NUM_STEP_TOKENS, max_num_sequences=1)  # padding is not safe for every cache type

    def _execute_model(self, queries: QueryBatch, new_nodes: np.ndarray, gatherer: LogprobGatherer) -> None:
        query_indices: dict[int, list[int]] = defaultdict(list)  # by context node
        for index, node in enumerate(queries.context_nodes.tolist()):
            query_indices[node].append(index)
        nodes = list(dict.fromkeys([*new_nodes.tolist(), *query_indices]))
        for chain, branch_nodes in self._iterate_chains(nodes):
            offsets = [offset for offset, node in enumerate(chain, -len(chain)) if node in query_indices]
            if not offsets and self.tree.positions[chain[-1]] >= self.max_cacheable_length:
                continue
            logits = self._compute_logits(chain, offsets)
            self._evict_cache_entries(protected={*branch_nodes, chain[-1], int(self.tree.prefix_ends[chain[-1]])})
            indices = [query_indices[chain[offset]] for offset in offsets]
            if indices:
                rows, flat = np.arange(len(indices)).repeat(list(map(len, indices))), np.concatenate(indices)
                gatherer.gather(logits, LogprobTargets(rows, queries.target_token_ids[flat], flat))

    def _iterate_chains(self, nodes: Sequence[int]) -> Iterator[tuple[list[int], list[int]]]:
        """Split `nodes` into chains, depth first. Yield each with the nodes that later chains continue."""
        parents = dict(zip(nodes, self.tree.parents[nodes].tolist(), strict=True))
        children: Mapping[int, list[int]] = defaultdict(list)
        for node, parent in parents.items():
            children[parent].append(node)
        stack = [node for node in reversed(nodes) if parents[node] not in parents]
        sequence_ids = self.tree.sequence_ids
        while stack:
            chain = [stack.pop()]
            while len(children[chain[-1]]) == 1:
                [child] = children[chain[-1]]
                if sequence_ids[chain[-1]] == SHARED and sequence_ids[child] != SHARED:
                    break  # other sequences will continue this prefix
                chain.append(child)
            stack += reversed(children[chain[-1]])
            yield chain, [parents[node] for node in stack]

    def _compute_logits(self, chain: list[int], offsets: list[int]) -> torch.Tensor:
        """Run the model up to the end of `chain`, and return the logits at the negative `offsets` into it."""
        tree = self.tree
        is_cacheable = tree.positions[chain[-1]] < self.max_cacheable_length
        start = int(tree.parents[chain[0]]) if is_cacheable else ROOT
        while start != ROOT and start not in self._past_key_values:
            start = int(tree.parents[start])
        arguments: dict[str, Any] = {"use_cache": bool(is_cacheable)}
        if start != ROOT:
            past_key_values = self._past_key_values[start] = self._past_key_values.pop(start)
            arguments[self._cache_name] = copy.deepcopy(past_key_values)  # the model grows a cache in place
        if self._can_skip_logits:
            arguments["logits_to_keep"] = -min(offsets, default=-1)
        [token_ids] = self.backend.upload(self.backend.device, tree.token_ids[tree.get_subpath(start, chain[-1])])
        outputs = self.model(input_ids=token_ids[None], **arguments)
        if is_cacheable:
            self._past_key_values[chain[-1]] = outputs[self._cache_name]
        return outputs.logits[0, offsets]

    def _evict_cache_entries(self, protected: set[int]) -> None:
        num_excess = max(0, len(self._past_key_values) - self._max_num_cache_entries)
        for node in [node for node in self._past_key_values if node not in protected][:num_excess]:
            del self._past_key_values[node]
