"""The hybrid scorer: the packed scorer, for a model with recurrent layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.forward_batch import ForwardBatch, list_step_nodes
from lm_eval_structured.engine.logprobs import LogprobGatherer
from lm_eval_structured.engine.recurrent.checkpoints import CheckpointTable
from lm_eval_structured.engine.recurrent.mixer import Mixer, find_mixer_modules
from lm_eval_structured.engine.recurrent.packed_recurrence import (
    PackedRecurrence,
    build_mixer_patches,
    route_recurrence,
)
from lm_eval_structured.engine.recurrent.state_cache import StateCache, count_bytes_by_device
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch
from lm_eval_structured.utils.patching import Patch

_STATES_PER_SEQUENCE = 6  # those of a tagged sentence: its previous, current and next word, and some label tokens
_ADMITTED_TOKENS_PER_SEQUENCE = 192  # bounds the contexts of one step, each of which may need a checkpoint
_MAX_NUM_RETAINED_STATES = 64  # a larger state cache is freed when `activate` exits


class HybridScorer(PackedScorer):
    name = "hybrid"

    def __init__(self, model: Any, backend: Backend, autocast_dtype: torch.dtype | None = None) -> None:
        self._mixers = [Mixer(module) for module in find_mixer_modules(model)]
        super().__init__(model, backend, autocast_dtype)
        self.checkpoints = CheckpointTable(self.tree)
        self._state_cache = StateCache()

    @contextmanager
    def activate(self) -> Iterator[None]:
        with super().activate():
            yield
            if self.checkpoints.num_slots > _MAX_NUM_RETAINED_STATES:
                self.reset_kv_cache()

    def reset_kv_cache(self) -> None:
        super().reset_kv_cache()
        self.checkpoints.clear()
        self._state_cache.clear()

    def reduce_batch_size(self) -> bool:
        self.limits = self.limits._replace(max_num_sequences=max(1, self.limits.max_num_sequences // 2))
        return super().reduce_batch_size()

    def _build_patches(self) -> list[Patch]:
        return super()._build_patches() + build_mixer_patches(self._mixers)

    def _compute_limits(self) -> BatchLimits:
        """Give up to a quarter of the free memory to the state cache, and a sixteenth to one layer's workspace."""
        limits = super()._compute_limits()
        state_bytes = count_bytes_by_device([state for mixer in self._mixers for state in mixer.zero_states])
        if not state_bytes:
            return limits._replace(max_num_sequences=_MAX_NUM_RETAINED_STATES)  # the model has not run yet
        free_bytes, allocated_bytes = self._get_free_bytes(), self._state_cache.count_allocated_bytes()
        num_states = min(
            self.backend.limit_num_states(device, size, (free_bytes[device] + allocated_bytes[device]) // 4)
            for device, size in state_bytes.items()
        )
        num_sequences = max(1, num_states // _STATES_PER_SEQUENCE)
        layer_state_bytes = max(sum(state.nbytes for state in mixer.zero_states) for mixer in self._mixers)
        num_workspace_rows = max(1, min(free_bytes.values()) // 16 // layer_state_bytes)
        return limits._replace(
            max_num_admitted_tokens=min(limits.max_num_admitted_tokens, num_sequences * _ADMITTED_TOKENS_PER_SEQUENCE),
            max_num_batched_tokens=min(limits.max_num_batched_tokens, num_workspace_rows),
            max_num_sequences=num_sequences,
        )

    def _execute_model(self, queries: QueryBatch, new_nodes: np.ndarray, gatherer: LogprobGatherer) -> None:
        self.checkpoints.start_step(new_nodes, list_step_nodes(self.tree, queries, new_nodes), queries.is_final)
        super()._execute_model(queries, new_nodes, gatherer)

    def _compute_logits(self, batch: ForwardBatch) -> Tensor:
        table, max_num_states = self.checkpoints, self.limits.max_num_sequences * _STATES_PER_SEQUENCE
        replay_nodes = table.find_replay_nodes(batch.nodes)
        checkpoints = table.select_checkpoints(batch.nodes, replay_nodes, max_num_states)
        nodes = np.concatenate([replay_nodes, batch.nodes])
        batch = batch._replace(nodes=nodes, logits_indices=batch.logits_indices + len(replay_nodes))
        with route_recurrence(PackedRecurrence(self.backend, self._state_cache, table, self.tree, nodes, checkpoints)):
            return super()._compute_logits(batch)
