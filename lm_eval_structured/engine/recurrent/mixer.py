"""Calls an upstream recurrent layer, which transformers names a *mixer*, on given states.

Every mixer applies its input projections, a causal convolution, an optional recurrence, and an output projection. The
projections hold nearly all of its weights and need no state, so they run once for a complete forward batch. Only the
code between them runs for each wave.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import cache_utils

from lm_eval_structured.engine.model_utils import get_cache_parameter_name
from lm_eval_structured.utils.patching import Patch, apply_patches

_MIN_CHUNK_SIZE = 16  # the smallest tile of Mamba-2's Triton kernels
_NUM_PROBE_TOKENS = 2


class Mixer:
    """Wraps one layer. Its *states* are the convolution's and, if it has one, the recurrence's: [num_rows, ...]."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.zero_states: list[Tensor] = []  # with one row; empty until `probe_states` has run
        self._forward = module.forward
        self._cache_name = get_cache_parameter_name(module)
        self._projection_names = _list_input_projections(module)
        self._needs_sequential_scan = False

    def project_inputs(self, hidden_states: Tensor) -> dict[str, Tensor]:
        """Return the output of each input projection, by its attribute name."""
        if hasattr(self.module, "ssm_in_multiplier"):  # Falcon-H1
            hidden_states = hidden_states * self.module.ssm_in_multiplier
        return {name: getattr(self.module, name)(hidden_states) for name in self._projection_names}

    def probe_states(self, hidden_states: Tensor, projections: Mapping[str, Tensor]) -> None:
        """Find the shapes of the states, and whether a call with several tokens reads the recurrent state.

        The arguments are [num_tokens, features]. Mamba's and Jamba's parallel scan starts from zeros, whatever the
        cache holds, which a state of NaN reveals.
        """
        inputs = {name: outputs[0].repeat(1, _NUM_PROBE_TOKENS, 1) for name, outputs in projections.items()}
        _, [conv_state, *recurrent_states] = self.advance_states(hidden_states, inputs, [])
        dtypes = [torch.promote_types(state.dtype, torch.float32) for state in recurrent_states]
        nan_states = [state.to(dtype).fill_(torch.nan) for state, dtype in zip(recurrent_states, dtypes, strict=True)]
        outputs, states = self.advance_states(hidden_states, inputs, [conv_state, *nan_states])
        self._needs_sequential_scan = bool(recurrent_states) and not outputs.isnan().any()
        self.zero_states = [torch.zeros_like(state, memory_format=torch.contiguous_format) for state in states]

    def advance_states(
        self, hidden_states: Tensor, projections: Mapping[str, Tensor], states: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the output projection's inputs and the new states. `states` may be overwritten.

        `projections` are [num_rows, length, features]. Only the dtype and feature count of `hidden_states` are used.
        """
        module = self.module
        num_rows, length, _ = next(iter(projections.values())).shape
        layer = _build_cache_layer(states)
        if self._needs_sequential_scan and length > 1:
            layer.activate_past_recording(length)  # selects the scan for speculative decoding, which reads the state
        cache = cache_utils.Cache(layers=[layer] * (module.layer_idx + 1))
        patches = [Patch(module, name, lambda _, outputs=outputs: outputs) for name, outputs in projections.items()]
        patches.append(Patch(module, "out_proj", lambda inputs: inputs))
        if hasattr(module, "chunk_size"):  # Mamba-2 pads its input to a multiple of this
            chunk_size = max(_MIN_CHUNK_SIZE, 1 << (length - 1).bit_length())
            patches.append(Patch(module, "chunk_size", min(module.chunk_size, chunk_size)))
        with apply_patches(patches):
            outputs = self._forward(hidden_states[0].expand(num_rows, length, -1), **{self._cache_name: cache})
        new_states = [layer.conv_states[0][..., -layer.conv_kernel_size[0] :]]
        if layer.recurrent_states[0] is not None:
            new_states.append(layer.recurrent_states[0])
        return outputs, new_states


def find_mixer_modules(model: Any) -> list[nn.Module]:
    """Return the recurrent layers of `model`."""
    return [
        module
        for module in model.modules()
        if "layer_idx" in vars(module) and "out_proj" in module._modules and _list_input_projections(module)
    ]


def _list_input_projections(module: nn.Module) -> list[str]:
    return [name for name in module._modules if name.startswith("in_proj")]


def _build_cache_layer(states: Sequence[Tensor]) -> Any:
    """Return a layer of a transformers cache that holds `states`, without copying them."""
    layer: Any = cache_utils.LinearAttentionLayer()
    if states:
        layer.conv_states[0], layer.conv_kernel_size[0] = states[0], states[0].shape[-1]
        layer.is_conv_states_initialized[0] = layer.has_previous_state[0] = True
    if len(states) > 1:
        layer.recurrent_states[0], layer.is_recurrent_states_initialized[0] = states[1], True
    return layer
