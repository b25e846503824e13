"""The CUDA backend: Triton kernels where they support a shape, and otherwise the reference ops."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from lm_eval_structured.engine.backends.base import AttentionKernel, AttentionSpec, Op
from lm_eval_structured.engine.backends.cuda import fused_ops
from lm_eval_structured.engine.backends.cuda.attention import TritonAttention, is_spec_supported
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.layer_specs import Activation, LinearSpec
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.log import log_compilation


class CUDABackend(ReferenceBackend):
    name = "cuda"

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        self._parent_slots: dict[torch.device, Tensor] = {}  # each device's copy of `TokenTree.parents`

    @contextmanager
    def report_compilation(self) -> Iterator[None]:
        def log_cache_miss(cache_hit: bool, **_: Any) -> None:
            if not cache_hit:
                log_compilation("Triton")

        with triton.knobs.compilation.scope():
            triton.knobs.compilation.listener = log_cache_miss
            yield

    def build_attention(self, spec: AttentionSpec, tree: TokenTree, nodes: np.ndarray) -> AttentionKernel:
        if spec.device.type != self.device.type or not is_spec_supported(spec):
            return super().build_attention(spec, tree, nodes)
        if len(self._parent_slots.get(spec.device, ())) < tree.num_slots:
            [self._parent_slots[spec.device]] = self.upload(spec.device, tree.parents)
        return TritonAttention(spec, tree, nodes, self._parent_slots[spec.device], self.upload)

    def build_lm_head(self, spec: LinearSpec) -> Op:
        weight, bias = spec
        if not weight.is_cuda or weight.dtype == torch.float32:
            return super().build_lm_head(spec)

        def compute_logits(hidden_states: Tensor) -> Tensor:
            rows = hidden_states.flatten(0, -2).to(weight.dtype)
            with torch.autocast("cuda", enabled=False):
                logits = torch.mm(rows, weight.T, out_dtype=torch.float32).unflatten(0, hidden_states.shape[:-1])
            return logits if bias is None else logits.add_(bias)

        return compute_logits

    def compute_argmax_logprobs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        if logits.device.type != self.device.type or logits.dtype != torch.float32:
            return super().compute_argmax_logprobs(logits)
        return fused_ops.compute_argmax_logprobs(logits)

    def apply_activation(self, gate: Tensor, activation: Activation, up: Tensor | None) -> Tensor:
        if activation is not Activation.SILU or up is None:  # only SwiGLU has a fused kernel
            return super().apply_activation(gate, activation, up)
        return fused_ops.apply_swiglu(gate, up)

    def apply_rotary(self, heads: Tensor, num_rotary_heads: int, cos: Tensor, sin: Tensor) -> None:
        fused_ops.apply_rotary(heads, num_rotary_heads, cos, sin)
