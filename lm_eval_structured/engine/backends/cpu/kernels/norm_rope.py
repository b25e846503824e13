"""Norms and rotary embeddings that read their input from memory once, where torch's ops read it five times or more."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import store, view_as_numpy
from lm_eval_structured.engine.backends.cpu.intrinsics.integers import cdiv
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_kernel, compile_parallel
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import get_float_pointer
from lm_eval_structured.engine.layer_specs import NormSpec

_ROWS_PER_BLOCK = 16  # the unit of work of a thread


class NormParameters(NamedTuple):
    """A norm over the leading groups of a row, such as attention heads. Each group is normalized separately."""

    weight: np.ndarray  # [num_groups, group_size]
    bias: np.ndarray
    epsilon: float
    is_centered: bool  # true for a layer norm, false for an RMS norm


def convert_norm(spec: NormSpec) -> NormParameters:
    """Return `spec` as float32 arrays."""
    weight = np.ascontiguousarray(np.atleast_2d(spec.weight.float().numpy()))
    if spec.bias is None:
        return NormParameters(weight, np.zeros_like(weight), spec.epsilon, False)
    return NormParameters(weight, spec.bias.float().numpy().reshape(weight.shape), spec.epsilon, True)


def apply_norm(inputs: Tensor, norm: NormParameters, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normalize the float32 `inputs`, and return the outputs in `dtype`."""
    outputs, shape = inputs.new_empty(inputs.shape, dtype=dtype), (-1, norm.weight.size)
    normalize_rows(inputs.contiguous().numpy().reshape(shape), norm, view_as_numpy(outputs).reshape(shape))
    return outputs


@compile_kernel
def normalize_rows(inputs: Any, norm: NormParameters, outputs: Any) -> None:
    """Normalize the first `norm.weight.size` columns of `inputs` into `outputs`, which may be the same array."""
    _normalize_block(cdiv(len(inputs), _ROWS_PER_BLOCK), (inputs, norm, outputs))


@compile_parallel
def _normalize_block(block_index: int, inputs: Any, norm: NormParameters, outputs: Any) -> None:
    num_groups, group_size = norm.weight.shape
    for row in range(block_index * _ROWS_PER_BLOCK, min((block_index + 1) * _ROWS_PER_BLOCK, len(inputs))):
        for group in range(num_groups):
            source, target = get_float_pointer(inputs[row], group * group_size), outputs[row, group * group_size :]
            total = sum_of_squares = np.float32(0)
            for d in range(group_size if norm.is_centered else 0):
                total += source[d]
            mean = np.float32(total / group_size)
            for d in range(group_size):
                sum_of_squares += (source[d] - mean) * (source[d] - mean)
            scale = np.float32(1 / np.sqrt(sum_of_squares / group_size + norm.epsilon))
            for d in range(group_size):
                store(target, d, (source[d] - mean) * scale * norm.weight[group, d] + norm.bias[group, d])


@compile_kernel
def apply_rotary(heads: Any, num_rotary_heads: int, cos: Any, sin: Any) -> None:
    """Apply RoPE in place to `heads[:, :num_rotary_heads]`. `Backend.apply_rotary` documents the shapes."""
    _rotate_block(cdiv(len(heads), _ROWS_PER_BLOCK), (heads, num_rotary_heads, cos, sin))


@compile_parallel
def _rotate_block(block_index: int, heads: Any, num_rotary_heads: int, cos: Any, sin: Any) -> None:
    """Rotate each pair of dimensions (d, d + rotary_dim / 2). Dimensions from rotary_dim on are unchanged."""
    half_dim = cos.shape[1] // 2
    for row in range(block_index * _ROWS_PER_BLOCK, min((block_index + 1) * _ROWS_PER_BLOCK, len(heads))):
        for head in range(num_rotary_heads):
            low, high = get_float_pointer(heads[row, head], 0), get_float_pointer(heads[row, head], half_dim)
            for d in range(half_dim):
                x, y = low[d], high[d]
                low[d], high[d] = x * cos[row, d] - y * sin[row, d], y * cos[row, d] + x * sin[row, d]
