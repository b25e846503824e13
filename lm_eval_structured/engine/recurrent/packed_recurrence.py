"""The recurrence of one forward batch, and the patches that route a model's mixers to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.recurrent.checkpoints import CheckpointTable
from lm_eval_structured.engine.recurrent.mixer import Mixer
from lm_eval_structured.engine.recurrent.state_cache import StateCache
from lm_eval_structured.engine.recurrent.wave_planner import plan_waves, split_into_chains
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.patching import Patch


class _DevicePlan(NamedTuple):
    token_order: Tensor  # the token indices of all waves, concatenated
    inverse_token_order: Tensor
    source_slots: Tensor
    checkpoint_rows: Tensor
    checkpoint_slots: Tensor
    waves: list[tuple[slice, Tensor, Tensor]]  # a range of `token_order`, the input rows and the output rows


class PackedRecurrence:
    """Runs mixers on the tokens `nodes`, each of which continues its parent's state."""

    def __init__(
        self,
        backend: Backend,
        cache: StateCache,
        table: CheckpointTable,
        tree: TokenTree,
        nodes: np.ndarray,
        checkpoints: np.ndarray,
    ) -> None:
        """Plan the batch, and update `table` to `checkpoints`, which are in `table` already or in `nodes`."""
        self._backend = backend
        self._cache = cache
        computed = np.intersect1d(checkpoints, nodes)
        self._chains = split_into_chains(tree, nodes, computed)
        # A layer reads all sources before it writes a checkpoint, so that an evicted source's slot is free at once.
        self._source_slots = table.get_slots(self._chains.source_nodes)
        table.assign_slots(checkpoints)
        self._checkpoint_slots = table.get_slots(computed)
        self._num_slots = table.num_slots
        self._plans: dict[tuple[torch.device, int], _DevicePlan] = {}

    def run_mixer(self, mixer: Mixer, hidden_states: Tensor) -> Tensor:
        """Apply `mixer` to `hidden_states` [num_tokens, hidden_size], and cache the states of the checkpoints."""
        projections = mixer.project_inputs(hidden_states)
        if not mixer.zero_states:
            mixer.probe_states(hidden_states, projections)
        plan = self._get_plan(mixer)
        projections = {name: outputs[plan.token_order] for name, outputs in projections.items()}
        cached_states = self._cache.get_layer_states(mixer, self._num_slots)
        num_chains, workspaces = len(self._chains.starts), []
        for states in cached_states:
            workspaces.append(states.new_empty(num_chains + len(plan.source_slots), *states.shape[1:]))
            torch.index_select(states, 0, plan.source_slots, out=workspaces[-1][num_chains:])

        wave_outputs = []
        for tokens, input_rows, output_rows in plan.waves:
            inputs = {name: values[tokens].unflatten(0, (len(input_rows), -1)) for name, values in projections.items()}
            input_states = [workspace.index_select(0, input_rows) for workspace in workspaces]
            outputs, output_states = mixer.advance_states(hidden_states, inputs, input_states)
            wave_outputs.append(outputs.flatten(0, 1))
            for workspace, states in zip(workspaces, output_states, strict=True):
                workspace.index_copy_(0, output_rows, states)

        for states, workspace in zip(cached_states, workspaces, strict=True):
            states.index_copy_(0, plan.checkpoint_slots, workspace.index_select(0, plan.checkpoint_rows))
        return mixer.module.out_proj(torch.cat(wave_outputs)[plan.inverse_token_order])

    def _get_plan(self, mixer: Mixer) -> _DevicePlan:
        """Return the plan that all mixers with the device and state size of `mixer` share."""
        device, state_size = mixer.zero_states[0].device, sum(state.numel() for state in mixer.zero_states)
        if (device, state_size) not in self._plans:
            self._plans[device, state_size] = self._build_plan(device, state_size)
        return self._plans[device, state_size]

    def _build_plan(self, device: torch.device, state_size: int) -> _DevicePlan:
        waves = list(plan_waves(self._chains, max(1, self._backend.get_block_elements(device) // state_size)))
        order, input_rows, output_rows = map(np.concatenate, zip(*waves, strict=True))
        arrays = order, order.argsort(), self._source_slots, self._chains.checkpoint_rows, self._checkpoint_slots
        input_tensor, output_tensor, *tensors = self._backend.upload(device, input_rows, output_rows, *arrays)
        device_waves, first_token, first_row = [], 0, 0
        for wave in waves:
            tokens = slice(first_token, first_token + len(wave.token_indices))
            rows = slice(first_row, first_row + len(wave.input_rows))
            device_waves.append((tokens, input_tensor[rows], output_tensor[rows]))
            first_token, first_row = tokens.stop, rows.stop
        return _DevicePlan._make([*tensors, device_waves])


_current_recurrence: ContextVar[PackedRecurrence] = ContextVar("packed_recurrence")


@contextmanager
def route_recurrence(recurrence: PackedRecurrence) -> Iterator[None]:
    """Send the mixer calls of a model under `build_mixer_patches` to `recurrence`."""
    token = _current_recurrence.set(recurrence)
    try:
        yield
    finally:
        _current_recurrence.reset(token)


def build_mixer_patches(mixers: Sequence[Mixer]) -> list[Patch]:
    return [Patch(mixer.module, "forward", partial(_run_mixer, mixer)) for mixer in mixers]


def _run_mixer(mixer: Mixer, hidden_states: Tensor, **_: Any) -> Tensor:
    """Replace a mixer's `forward`. Its other arguments are a cache and a padding mask, and a packed batch has none."""
    return _current_recurrence.get().run_mixer(mixer, hidden_states[0])[None]
