"""A linear layer for a few hundred rows, which prefetches the next weights while it multiplies the current ones.

A model's weights do not fit in the CPU caches, so every step reads them from memory, and a BLAS stalls on those reads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import (
    fma,
    get_elements_per_dword,
    load,
    store,
    view_as_numpy,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.integers import cdiv
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline, compile_kernel, compile_parallel
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import (
    CACHE_LINE_DWORDS,
    get_float_pointer,
    get_tile_pointer,
    prefetch,
    prefetch_for_write,
    stack_alloc_tile,
)
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import NUM_ACCUMULATORS, TILE_WIDTH, exp, minimum
from lm_eval_structured.engine.layer_specs import Activation
from lm_eval_structured.utils import arrays

STORE_REPLACE, STORE_ADD, STORE_MULTIPLY = range(3)  # how the epilogue combines a result with the existing output
_MAX_ROWS = 384  # input rows for one traversal of the weights
_MAX_DEPTH = 192  # the block size along the K dimension, in dwords; such a slice of a panel is about the size of L1
_GELU_SATURATION = 5.5  # above this input, the sigmoid of a GELU rounds to 1


def _fit_gelu_coefficients() -> np.ndarray:
    """Fit the polynomial p for which sigmoid(x * p(x * x)) is within 1e-7 of the normal distribution function."""
    x = np.linspace(0.01, _GELU_SATURATION, 200)
    tail = np.array([math.erfc(point / math.sqrt(2)) / 2 for point in x])
    return np.polyfit(x * x, np.log(1 / tail - 1) / x, 6, w=x * tail * (1 - tail))


# Every activation has the form x * sigmoid(x * p(x * x)). These are the coefficients of p, highest degree first.
NO_ACTIVATION = np.empty(0, np.float32)
ACTIVATION_COEFFICIENTS = {
    Activation.SILU: np.ones(1, np.float32),
    Activation.GELU_TANH: (math.sqrt(8 / math.pi) * np.array([0.044715, 1])).astype(np.float32),
    Activation.GELU: _fit_gelu_coefficients().astype(np.float32),
}


@compile_inline
def _apply_activation(value: Any, coefficients: Any) -> Any:
    if len(coefficients) == 0:
        return value
    square = minimum(_GELU_SATURATION**2, value * value)
    polynomial = square * 0 + coefficients[0]
    for coefficient in coefficients[1:]:
        polynomial = polynomial * square + coefficient
    return value / (1 + exp(minimum(80, 0 - value * polynomial)))


class _Epilogue(NamedTuple):
    """The steps after the matrix product: add `bias`, apply `activation`, and store to `outputs` with `store_mode`."""

    bias: np.ndarray
    activation: np.ndarray
    store_mode: int
    outputs: np.ndarray


class PanelLinear:
    """A linear layer with a copy of its weight, packed into panels of dwords [depth, TILE_WIDTH].

    A panel holds the weights of `TILE_WIDTH` outputs, and the last panel is padded with zeros. Its depth is the GEMM's
    K dimension: `in_features`, counted in 4-byte dwords.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype = torch.float32) -> None:
        """Pack `weight` [out_features, in_features] in the operand `dtype`. Bfloat16 needs an even `in_features`."""
        self.out_features, self.in_features = weight.shape
        self.dtype = dtype
        dwords = weight.to(dtype).contiguous().flatten().view(torch.float32).view(len(weight), -1)
        # Torch's allocations are aligned for SIMD loads, and numpy's are not.
        self._panels = dwords.new_empty(arrays.cdiv(len(dwords), TILE_WIDTH), dwords.shape[1], TILE_WIDTH).numpy()
        _pack_weight(dwords.numpy(), self._panels)
        self._bias = np.zeros(len(self._panels) * TILE_WIDTH, np.float32)
        self._bias[: len(weight)] = 0 if bias is None else bias.float().numpy()

    def __call__(
        self, inputs: Tensor, activation: np.ndarray = NO_ACTIVATION, output_dtype: torch.dtype | None = None
    ) -> Tensor:
        """Apply the layer. The outputs have the dtype of `inputs`, unless `output_dtype` is given."""
        rows = view_as_numpy(inputs.to(self.dtype).contiguous()).reshape(inputs.shape[:-1].numel(), self.in_features)
        outputs = inputs.new_empty(*inputs.shape[:-1], self.out_features, dtype=output_dtype or self.dtype)
        self.compute_into(view_as_numpy(outputs).reshape(-1, self.out_features), rows, activation=activation)
        return outputs.to(output_dtype or inputs.dtype)

    def compute_into(
        self,
        outputs: np.ndarray,
        inputs: np.ndarray,
        store_mode: int = STORE_REPLACE,
        activation: np.ndarray = NO_ACTIVATION,
    ) -> None:
        """Apply the layer to `inputs` [num_rows, in_features], and store to `outputs` [num_rows, out_features].

        Both are contiguous views from `view_as_numpy`, and `inputs` has the operand dtype.
        """
        input_shape, output_shape = (len(inputs), self.in_features), (len(inputs), self.out_features)
        if (inputs.shape, inputs.itemsize, outputs.shape) != (input_shape, self.dtype.itemsize, output_shape):
            raise ValueError(
                f"Expected {self.dtype} inputs of shape {input_shape} and outputs of shape {output_shape}, "
                f"got {inputs.dtype} inputs of shape {inputs.shape} and outputs of shape {outputs.shape}."
            )
        _run_gemm(torch.get_num_threads(), inputs, self._panels, self._bias, activation, store_mode, outputs)


@compile_kernel
def _pack_weight(weight: Any, panels: Any) -> None:
    _pack_panel(len(panels), (weight, panels))


@compile_parallel
def _pack_panel(panel_index: int, weight: Any, panels: Any) -> None:
    weight_rows = weight[panel_index * TILE_WIDTH :]
    for k in range(weight.shape[1]):
        for column in range(TILE_WIDTH):
            panels[panel_index, k, column] = weight_rows[column, k] if column < len(weight_rows) else np.float32(0)


@compile_kernel
def _run_gemm(
    num_partitions: int, inputs: Any, panels: Any, bias: Any, activation: Any, store_mode: int, outputs: Any
) -> None:
    epilogue = _Epilogue(bias, activation, store_mode, outputs)
    _multiply_partition(num_partitions, (num_partitions, inputs, panels, epilogue))


@compile_parallel
def _multiply_partition(partition: int, num_partitions: int, inputs: Any, panels: Any, epilogue: _Epilogue) -> None:
    """Compute one thread's range of the output tiles. A tile is one panel by one block of `NUM_ACCUMULATORS` rows.

    Tiles are ordered by panel, so that the weights of a thread are contiguous.
    """
    for row_offset in range(0, len(inputs), _MAX_ROWS):
        num_rows = min(_MAX_ROWS, len(inputs) - row_offset)
        num_blocks = cdiv(num_rows, NUM_ACCUMULATORS)
        num_tiles = len(panels) * num_blocks
        start, stop = partition * num_tiles // num_partitions, (partition + 1) * num_tiles // num_partitions
        for panel_index in range(start // num_blocks, cdiv(stop, num_blocks)):
            first_row = row_offset + max(start - panel_index * num_blocks, 0) * NUM_ACCUMULATORS
            end_row = row_offset + min((stop - panel_index * num_blocks) * NUM_ACCUMULATORS, num_rows)
            first_column = panel_index * TILE_WIDTH
            _multiply_panel(inputs[first_row:end_row], panels[panel_index], epilogue, first_row, first_column)


@compile_inline
def _multiply_panel(inputs: Any, panel: Any, epilogue: _Epilogue, first_row: int, first_column: int) -> None:
    """Multiply `inputs` by `panel`, and store the results at `first_row` and `first_column` of the outputs.

    The last block of rows is padded by repeating the last row.
    """
    partial_sums, accumulators = stack_alloc_tile(_MAX_ROWS), stack_alloc_tile(NUM_ACCUMULATORS)
    num_rows, panel_depth = len(inputs), len(panel)
    # This stride spreads the prefetches of the next slice over all blocks of rows.
    prefetch_stride = min(CACHE_LINE_DWORDS, TILE_WIDTH * NUM_ACCUMULATORS // max(num_rows, 1) + 1)
    max_depth = _MAX_DEPTH * get_elements_per_dword(inputs)  # CPUs with fast AVX512-BF16 also have a fast L2
    for depth_start in range(0, panel_depth, max_depth):
        depth = min(max_depth, panel_depth - depth_start)
        weights, prefetch_offset = get_tile_pointer(panel, depth_start * TILE_WIDTH), (depth_start + depth) * TILE_WIDTH
        for block_start in range(0, num_rows, NUM_ACCUMULATORS):
            is_last_slice = depth_start + depth == panel_depth
            finished_end = min(block_start + NUM_ACCUMULATORS, num_rows) if is_last_slice else block_start
            for row in range(block_start, finished_end):
                num_dwords = TILE_WIDTH // get_elements_per_dword(epilogue.outputs)
                prefetch_for_write(epilogue.outputs[first_row + row, first_column:], num_dwords)
            for i in range(NUM_ACCUMULATORS):
                accumulators[i] = 0
            for k in range(depth):
                prefetch(get_float_pointer(panel, prefetch_offset))
                prefetch_offset += prefetch_stride
                for i in range(NUM_ACCUMULATORS):
                    dword = get_float_pointer(inputs, min(block_start + i, num_rows - 1) * panel_depth + depth_start)[k]
                    accumulators[i] = fma(accumulators[i], dword, weights[k], inputs)
            for i in range(NUM_ACCUMULATORS):
                partial_sums[block_start + i] = accumulators[i] + (
                    partial_sums[block_start + i] if depth_start else get_tile_pointer(epilogue.bias, first_column)[0]
                )
            for row in range(block_start, finished_end):
                _apply_epilogue(
                    get_tile_pointer(partial_sums, row * TILE_WIDTH), epilogue, first_row + row, first_column
                )


@compile_inline
def _apply_epilogue(sums: Any, epilogue: _Epilogue, row: int, column: int) -> None:
    """Apply the activation to the tile vector at the pointer `sums`, and store it without the panel's padding."""
    sums[0], outputs = _apply_activation(sums[0], epilogue.activation), epilogue.outputs[row]
    if column + TILE_WIDTH <= len(outputs):
        _store_result(outputs, column, sums[0], epilogue.store_mode)
    else:
        for lane in range(len(outputs) - column):
            _store_result(outputs, column + lane, get_float_pointer(sums, lane)[0], epilogue.store_mode)


@compile_inline
def _store_result(buffer: Any, index: int, value: Any, store_mode: int) -> None:
    if store_mode == STORE_ADD:
        value += load(buffer, index, value)
    elif store_mode == STORE_MULTIPLY:
        value *= load(buffer, index, value)
    store(buffer, index, value)
