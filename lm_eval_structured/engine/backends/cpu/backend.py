"""The CPU backend, for x86: compiled kernels where they support a shape, then oneDNN, then the reference ops."""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lm_eval_structured.engine.backends.base import AttentionKernel, AttentionSpec, Op
from lm_eval_structured.engine.backends.cpu.capabilities import get_operand_dtype
from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import view_as_numpy
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels, report_numba_compilation
from lm_eval_structured.engine.backends.cpu.kernels.attention import TiledAttention, select_cache_dtype
from lm_eval_structured.engine.backends.cpu.kernels.gemm import (
    ACTIVATION_COEFFICIENTS,
    STORE_ADD,
    STORE_MULTIPLY,
    PanelLinear,
)
from lm_eval_structured.engine.backends.cpu.kernels.log_softmax import (
    can_compute_argmax_logprobs,
    compute_argmax_logprobs,
)
from lm_eval_structured.engine.backends.cpu.kernels.norm_rope import (
    apply_norm,
    apply_rotary,
    convert_norm,
    normalize_rows,
)
from lm_eval_structured.engine.backends.cpu.layer_patches import build_layer_patches, can_copy_weights, can_use_panels
from lm_eval_structured.engine.backends.cpu.onednn import apply_onednn_linear, limit_primitive_caches
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.layer_specs import (
    Activation,
    DecoderSpec,
    LinearSpec,
    NormSpec,
    describe_linear,
    is_standard_linear,
)
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.memory import trim_heap
from lm_eval_structured.utils.patching import Patch

_MIN_TRIM_INTERVAL_SECONDS = 5  # the minimum interval between `trim_heap` calls, which cause page faults later


class CPUBackend(ReferenceBackend):
    name = "cpu"

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        limit_primitive_caches()
        self.residual_dtype = torch.float32
        self._operand_dtype = get_operand_dtype(dtype)  # the dtype of the inputs and weights of a matrix product
        self._last_trim_time = time.monotonic()

    def trim_memory(self) -> None:
        if time.monotonic() - self._last_trim_time > _MIN_TRIM_INTERVAL_SECONDS:
            trim_heap()
            self._last_trim_time = time.monotonic()

    def report_compilation(self) -> AbstractContextManager[object]:
        return report_numba_compilation()

    def build_attention(self, spec: AttentionSpec, tree: TokenTree, nodes: np.ndarray) -> AttentionKernel:
        is_supported = spec.softcap is None and spec.head_dim == spec.value_dim and spec.dtype != torch.float64
        cache_dtype = select_cache_dtype(spec.head_dim, self.dtype)
        if spec.device.type != "cpu" or not is_supported or cache_dtype is None:
            return super().build_attention(spec, tree, nodes)
        return TiledAttention(nodes, tree.parents, spec.num_queries_per_kv, spec.sliding_window, cache_dtype)

    def build_lm_head(self, spec: LinearSpec) -> Op:
        weight, bias = spec
        if weight.is_cpu and can_run_kernels() and can_copy_weights([weight]):
            dtype = get_operand_dtype(weight.dtype) if weight.shape[1] % 2 == 0 else torch.float32
            return partial(PanelLinear(weight, bias, dtype), output_dtype=torch.float32)
        if weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous():
            return lambda inputs: apply_onednn_linear(inputs.float(), weight, bias)
        return super().build_lm_head(spec)

    def compute_argmax_logprobs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        if logits.is_cpu and can_compute_argmax_logprobs(logits):
            return compute_argmax_logprobs(logits)
        return super().compute_argmax_logprobs(logits)

    def build_layer_patches(
        self, model: Any, excluded: Collection[nn.Module], autocast_dtype: torch.dtype | None = None
    ) -> list[Patch]:
        return build_layer_patches(model, excluded, autocast_dtype)

    def can_fuse(self, spec: DecoderSpec) -> bool:
        roots = [root for layer in spec.layers for root in (*layer.qkv_projs, layer.o_proj, layer.mlp)]
        linears = [module for root in roots for module in root.modules() if is_standard_linear(module)]
        weights = [describe_linear(module).weight for module in linears]
        return can_copy_weights(weights) and all(map(can_use_panels, weights))

    def build_norm(self, spec: NormSpec) -> Op:
        return partial(apply_norm, norm=convert_norm(spec), dtype=self._operand_dtype)

    def build_head_norm(self, spec: NormSpec) -> Callable[[Tensor], None]:
        norm = convert_norm(spec)

        def normalize_heads(heads: Tensor) -> None:
            rows = heads.flatten(1).numpy()
            normalize_rows(rows, norm, rows)

        return normalize_heads

    def build_linear(self, spec: LinearSpec) -> Op:
        return partial(PanelLinear(*spec, self._operand_dtype), output_dtype=torch.float32)

    def build_residual_linear(self, spec: LinearSpec) -> Callable[[Tensor, Tensor], None]:
        linear = PanelLinear(*spec, self._operand_dtype)

        def add_outputs(residual: Tensor, inputs: Tensor) -> None:
            linear.compute_into(residual.numpy(), view_as_numpy(inputs.to(linear.dtype).contiguous()), STORE_ADD)

        return add_outputs

    def build_gated_linear(self, gate: LinearSpec, activation: Activation, up: LinearSpec | None) -> Op:
        gate_linear = PanelLinear(*gate, self._operand_dtype)
        up_linear = None if up is None else PanelLinear(*up, self._operand_dtype)

        def project(inputs: Tensor) -> Tensor:
            outputs = gate_linear(inputs, ACTIVATION_COEFFICIENTS[activation])
            if up_linear is not None:
                up_linear.compute_into(view_as_numpy(outputs), view_as_numpy(inputs), STORE_MULTIPLY)
            return outputs

        return project

    def apply_rotary(self, heads: Tensor, num_rotary_heads: int, cos: Tensor, sin: Tensor) -> None:
        apply_rotary(heads.numpy(), num_rotary_heads, cos.numpy(), sin.numpy())
