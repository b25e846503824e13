"""Linear layers and their gradients on oneDNN. Torch uses MKL, which is half as fast on AMD CPUs."""

import os
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lm_eval_structured.engine.backends.cpu.capabilities import has_fast_blas, has_onednn
from lm_eval_structured.engine.layer_specs import Activation
from lm_eval_structured.utils.patching import Patch

POST_OPS = {Activation.SILU: ("swish", ""), Activation.GELU: ("gelu", "none"), Activation.GELU_TANH: ("gelu", "tanh")}
_TYPICAL_ROWS = 256  # a hint for the layout of prepacked weights
_MIN_ROWS = 128  # below this, torch's BLAS is as fast


def limit_primitive_caches() -> None:
    """Reduce the number of kernels that oneDNN caches, through its environment variables.

    Shapes change with every step, so the default of 1,024 kernels only fragments the heap.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")


def prepack_weight(weight: Tensor) -> Tensor:
    """Return a copy of `weight` [out_features, in_features] in oneDNN's blocked layout."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)


def apply_onednn_linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: tuple[str, str] = ("none", "")
) -> Tensor:
    """Apply a linear layer in the dtype of `weight`, and then `activation`, a value of `POST_OPS`."""
    if inputs.numel() == 0:
        return inputs.new_empty(*inputs.shape[:-1], weight.shape[0])
    name, algorithm = activation
    outputs = torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, name, [], algorithm)
    return outputs.to(inputs.dtype)


def build_training_patches(model: Any) -> list[Patch]:
    """Return patches that run `model`'s linear layers and their gradients on oneDNN, where that is faster."""
    if has_fast_blas() or not has_onednn() or model.device.type != "cpu":
        return []
    limit_primitive_caches()
    layers = [layer for layer in model.modules() if type(layer) is nn.Linear]
    return [Patch(layer, "forward", partial(_apply_training_linear, layer)) for layer in layers]


def _apply_training_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    if inputs.numel() < _MIN_ROWS * layer.in_features or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    outputs = _LinearFunction.apply(inputs, layer.weight)
    return outputs if layer.bias is None else outputs + layer.bias


class _LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return apply_onednn_linear(inputs, weight)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor | None]:
        inputs, weight = context.saved_tensors
        needs_input_gradient, needs_weight_gradient = context.needs_input_grad
        grad_inputs: Tensor | None = None
        grad_weight: Tensor | None = None
        if needs_input_gradient:
            grad_inputs = apply_onednn_linear(grad_output, weight.T)
        if needs_weight_gradient:
            grad_weight = apply_onednn_linear(grad_output.flatten(0, -2).T, inputs.flatten(0, -2).T)
        return grad_inputs, grad_weight
