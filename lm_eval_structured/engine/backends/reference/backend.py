"""The reference backend: eager PyTorch on any device. Other backends inherit from it and are validated against it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lm_eval_structured.engine.backends.base import AttentionKernel, AttentionSpec, Backend, Op
from lm_eval_structured.engine.backends.reference.attention import ReferenceAttention
from lm_eval_structured.engine.layer_specs import Activation, DecoderSpec, LinearSpec, NormSpec, describe_linear
from lm_eval_structured.scoring.protocol import BatchLimits
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.arrays import cdiv, compute_offsets
from lm_eval_structured.utils.memory import get_free_host_bytes
from lm_eval_structured.utils.patching import Patch

HOST_LIMITS = BatchLimits(max_num_cached_tokens=200_000, max_num_batched_tokens=1024, max_num_logits=8_000_000)
ACCELERATOR_LIMITS = BatchLimits(
    max_num_cached_tokens=400_000,
    max_num_admitted_tokens=32_768,
    max_num_batched_tokens=8192,
    max_num_logits=256_000_000,
    num_micro_batches=2,
)
# On a CPU, `_HOST_CACHED_TOKENS` cached tokens already make a step compute-bound. So the KV cache grows beyond that
# count only up to `_HOST_CACHE_BYTES`.
_HOST_CACHED_TOKENS, _HOST_CACHE_BYTES = 10_000, 256 << 20
_HOST_NUM_STATES, _HOST_STATE_BYTES = 384, 1 << 30  # the same rule for recurrent states
_ACTIVATION_BYTES_PER_FEATURE = 64  # for one token and one feature of the hidden state, at the peak of a layer
_BYTES_PER_LOGIT = 8
_HOST_BLOCK_ELEMENTS, _ACCELERATOR_BLOCK_ELEMENTS = 2_000_000, 64_000_000  # the size limits of one temporary tensor
_ACTIVATIONS: dict[Activation, Op] = {
    Activation.SILU: functional.silu,
    Activation.GELU: functional.gelu,
    Activation.GELU_TANH: partial(functional.gelu, approximate="tanh"),
}


class ReferenceBackend(Backend):
    name = "reference"

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        self.residual_dtype = dtype

    def get_free_bytes(self, device: torch.device) -> int:
        if device.type != "cuda":
            return get_free_host_bytes()
        unused_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused_by_torch

    def compute_limits(
        self, hidden_size: int, slot_bytes: Mapping[torch.device, int], free_bytes: Mapping[torch.device, int]
    ) -> BatchLimits:
        """Give half of the free memory to the KV cache, and an eighth each to activations and logits."""
        limits = HOST_LIMITS if self.device.type == "cpu" else ACCELERATOR_LIMITS
        num_cached_tokens = limits.max_num_cached_tokens
        for device, size in slot_bytes.items():
            num_cached_tokens = min(num_cached_tokens, free_bytes[device] // 2 // size)
            if device.type == "cpu":
                num_cached_tokens = min(num_cached_tokens, max(_HOST_CACHED_TOKENS, _HOST_CACHE_BYTES // size))
        budget = min(free_bytes.values()) // 8
        num_batched_tokens = budget // (hidden_size * _ACTIVATION_BYTES_PER_FEATURE)
        return limits._replace(
            max_num_cached_tokens=max(1, num_cached_tokens),
            max_num_batched_tokens=max(1, min(limits.max_num_batched_tokens, num_batched_tokens)),
            max_num_logits=max(1, min(limits.max_num_logits, budget // _BYTES_PER_LOGIT)),
        )

    def limit_num_states(self, device: torch.device, state_bytes: int, max_bytes: int) -> int:
        if device.type == "cpu":
            max_bytes = min(max_bytes, max(_HOST_NUM_STATES * state_bytes, _HOST_STATE_BYTES))
        return max_bytes // state_bytes

    def get_block_elements(self, device: torch.device) -> int:
        return _get_block_elements(device)

    def upload(self, device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
        # Each array starts 16-byte aligned, or Triton would compile a kernel for each alignment.
        sizes = 2 * cdiv(np.array([array.size for array in arrays]), 2)
        starts = compute_offsets(sizes).tolist()
        staged = torch.empty(int(sizes.sum()), dtype=torch.long, device="cpu", pin_memory=device.type == "cuda")
        buffer = staged.numpy()
        for start, array in zip(starts, arrays, strict=True):
            buffer[start : start + array.size] = array.ravel()
        packed = staged.to(device, non_blocking=device.type == "cuda")
        return [
            packed[start : start + array.size].view(array.shape) for start, array in zip(starts, arrays, strict=True)
        ]

    def download(self, tensor: Tensor) -> Callable[[], np.ndarray]:
        if not tensor.is_cuda:
            return tensor.cpu().numpy
        copy = tensor.to("cpu", non_blocking=True)
        event = torch.cuda.current_stream(tensor.device).record_event()

        def wait_for_copy() -> np.ndarray:
            event.synchronize()
            return copy.numpy()

        return wait_for_copy

    def trim_memory(self) -> None:
        pass

    def report_compilation(self) -> AbstractContextManager[object]:
        return nullcontext()

    def build_attention(self, spec: AttentionSpec, tree: TokenTree, nodes: np.ndarray) -> AttentionKernel:
        return ReferenceAttention(spec, tree, nodes, _get_block_elements(spec.device), self.upload)

    def build_lm_head(self, spec: LinearSpec) -> Op:
        return partial(compute_float32_logits, spec=spec)

    def compute_argmax_logprobs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        blocks = logits.split(cdiv(_get_block_elements(logits.device), logits.shape[1]))
        logprobs = torch.cat([block.log_softmax(-1, torch.float32).amax(-1) for block in blocks])
        return logits.max(-1).indices, logprobs

    def build_layer_patches(
        self, model: Any, excluded: Collection[nn.Module], autocast_dtype: torch.dtype | None = None
    ) -> list[Patch]:
        return []

    def can_fuse(self, spec: DecoderSpec) -> bool:
        qkv_bytes = sum(describe_linear(module).weight.nbytes for layer in spec.layers for module in layer.qkv_projs)
        return qkv_bytes < self.get_free_bytes(self.device) / 4

    def build_norm(self, spec: NormSpec) -> Op:
        weight, bias, epsilon = spec
        if bias is None:
            return lambda inputs: functional.rms_norm(inputs, weight.shape, weight, epsilon)
        return lambda inputs: functional.layer_norm(inputs, weight.shape, weight, bias, epsilon)

    def build_head_norm(self, spec: NormSpec) -> Callable[[Tensor], None]:
        def normalize_heads(heads: Tensor) -> None:
            heads = heads[:, : len(spec.weight)]
            heads.copy_(functional.rms_norm(heads, heads.shape[2:], eps=spec.epsilon) * spec.weight)

        return normalize_heads

    def build_linear(self, spec: LinearSpec) -> Op:
        return lambda inputs: functional.linear(inputs, *spec)

    def build_residual_linear(self, spec: LinearSpec) -> Callable[[Tensor, Tensor], None]:
        transposed_weight = spec.weight.T

        def add_outputs(residual: Tensor, inputs: Tensor) -> None:
            residual.addmm_(inputs, transposed_weight)
            if spec.bias is not None:
                residual += spec.bias

        return add_outputs

    def build_gated_linear(self, gate: LinearSpec, activation: Activation, up: LinearSpec | None) -> Op:
        def project(inputs: Tensor) -> Tensor:
            up_outputs = None if up is None else functional.linear(inputs, *up)
            return self.apply_activation(functional.linear(inputs, *gate), activation, up_outputs)

        return project

    def apply_activation(self, gate: Tensor, activation: Activation, up: Tensor | None) -> Tensor:
        """Return activation(gate) * up. It may overwrite `gate`."""
        activated = _ACTIVATIONS[activation](gate)
        return activated if up is None else activated.mul_(up)

    def apply_rotary(self, heads: Tensor, num_rotary_heads: int, cos: Tensor, sin: Tensor) -> None:
        rotated = heads[:, :num_rotary_heads, : cos.shape[1]]
        first, second = rotated.chunk(2, 2)
        rotated.copy_(rotated * cos[:, None] + torch.cat([-second, first], 2) * sin[:, None])


def compute_float32_logits(hidden_states: Tensor, spec: LinearSpec) -> Tensor:
    """Apply the linear layer `spec` in float32. Half-precision weights are converted one block of rows at a time."""
    weight, bias = spec
    with torch.autocast(weight.device.type, enabled=False):
        hidden_states = hidden_states.float()
        if weight.dtype == torch.float32:
            return functional.linear(hidden_states, weight, bias)
        blocks = weight.split(cdiv(_get_block_elements(weight.device), weight.shape[1]))
        logits = torch.cat([functional.linear(hidden_states, block.float()) for block in blocks], -1)
        return logits if bias is None else logits.add_(bias)


def _get_block_elements(device: torch.device) -> int:
    return _HOST_BLOCK_ELEMENTS if device.type == "cpu" else _ACCELERATOR_BLOCK_ELEMENTS
