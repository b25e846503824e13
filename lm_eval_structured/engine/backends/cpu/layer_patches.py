"""Patches that run a model's modules on the CPU kernels or oneDNN, for models that the fused decoder cannot run."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lm_eval_structured.engine.backends.cpu.capabilities import get_compute_dtype, get_operand_dtype
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels
from lm_eval_structured.engine.backends.cpu.kernels.gemm import ACTIVATION_COEFFICIENTS, PanelLinear
from lm_eval_structured.engine.backends.cpu.kernels.norm_rope import apply_norm, convert_norm
from lm_eval_structured.engine.backends.cpu.onednn import POST_OPS, apply_onednn_linear, prepack_weight
from lm_eval_structured.engine.layer_specs import (
    RMS_NORMS,
    Activation,
    LinearSpec,
    describe_linear,
    describe_mlp,
    describe_norm,
    get_activation,
    get_upstream_name,
    is_standard_linear,
)
from lm_eval_structured.engine.model_utils import has_replaced_forward
from lm_eval_structured.utils.memory import get_free_host_bytes
from lm_eval_structured.utils.patching import Patch

type _Forward = Callable[..., Tensor]


def build_layer_patches(
    model: Any, excluded: Collection[nn.Module], autocast_dtype: torch.dtype | None = None
) -> list[Patch]:
    """Return patches for the linear layers, RMS norms and activations of `model`, except the modules `excluded`."""
    if not all(parameter.is_cpu for parameter in model.parameters()):
        return []
    modules = [module for module in model.modules() if module not in excluded and not has_replaced_forward(module)]
    specs = {module: describe_linear(module) for module in modules if is_standard_linear(module)}
    can_copy = can_copy_weights(spec.weight for spec in specs.values())
    if autocast_dtype is not None:
        return _build_autocast_patches(specs, autocast_dtype) if can_copy else []
    linears = {module: linear for module, spec in specs.items() if (linear := _build_linear(spec, can_copy))}
    can_compile_norms = can_run_kernels() and all(parameter.dtype == torch.float32 for parameter in model.parameters())

    forwards: dict[nn.Module, _Forward] = dict(linears)
    for module in modules:
        if get_activation(module) is Activation.GELU_TANH:  # transformers computes it in eight ops
            forwards[module] = partial(nn.functional.gelu, approximate="tanh")
        elif can_compile_norms and get_upstream_name(module) in RMS_NORMS:
            forwards[module] = partial(apply_norm, norm=convert_norm(describe_norm(module)))
    for module in modules:
        forwards |= _fuse_activation(module, linears)
    return [Patch(module, "forward", forward) for module, forward in forwards.items()]


def can_copy_weights(weights: Iterable[Tensor]) -> bool:
    """Return whether repacked copies of `weights` take less than a quarter of the free memory."""
    num_bytes = sum(weight.numel() * get_compute_dtype(weight.dtype).itemsize for weight in weights)
    return num_bytes < get_free_host_bytes() / 4


def can_use_panels(weight: Tensor) -> bool:
    """Return whether `PanelLinear`, the packed-panel GEMM, is the fastest kernel for `weight`.

    It has no AMX code, so oneDNN is preferred for a dtype that the CPU computes with AMX.
    """
    dtype = get_operand_dtype(weight.dtype)
    return can_run_kernels() and dtype == get_compute_dtype(weight.dtype) and weight.shape[1] * dtype.itemsize % 4 == 0


def _build_linear(spec: LinearSpec, can_copy: bool) -> _Forward | None:
    """Return the fastest linear op for `spec`, or None to keep torch's. `can_copy` allows repacking the weight."""
    weight, dtype = spec.weight, get_compute_dtype(spec.weight.dtype)
    bias = None if spec.bias is None else spec.bias.to(dtype)
    if can_copy and can_use_panels(weight):
        return PanelLinear(weight, bias, dtype)
    if can_copy:
        return partial(apply_onednn_linear, weight=prepack_weight(weight.to(dtype)), bias=bias)
    if dtype == weight.dtype and weight.is_contiguous():
        return partial(apply_onednn_linear, weight=weight, bias=bias)
    return None


def _build_autocast_patches(specs: Mapping[nn.Module, LinearSpec], dtype: torch.dtype) -> list[Patch]:
    """Convert each weight to `dtype` and repack it once. Autocast would convert it in every forward pass."""
    patches = []
    for module, spec in specs.items():
        if linear := _build_linear(spec._replace(weight=spec.weight.to(dtype)), can_copy=True):
            patches.append(Patch(module, "forward", lambda inputs, linear=linear: linear(inputs.to(dtype))))
    return patches


def _fuse_activation(module: nn.Module, linears: Mapping[nn.Module, _Forward]) -> dict[nn.Module, _Forward]:
    """If `module` is an MLP, move its activation into the epilogue of its `gate_proj`."""
    mlp = describe_mlp(module)
    if mlp is None or mlp.gate_proj not in linears or (activation := get_activation(mlp.activation)) is None:
        return {}
    linear = linears[mlp.gate_proj]
    epilogue = ACTIVATION_COEFFICIENTS[activation] if isinstance(linear, PanelLinear) else POST_OPS[activation]
    return {mlp.gate_proj: partial(linear, activation=epilogue), mlp.activation: lambda inputs: inputs}
