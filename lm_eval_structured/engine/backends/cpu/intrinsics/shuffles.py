"""Cross-lane operations on SIMD vectors: horizontal reductions and transposition."""

from typing import Any

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import get_simd_pointer, stack_alloc_simd
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import (
    SIMD_WIDTH,
    maximum,
    select_even_lanes,
    select_odd_lanes,
)

_LOG2_SIMD_WIDTH = SIMD_WIDTH.bit_length() - 1


@compile_inline
def reduce_max(vector: Any) -> Any:
    """Return the maximum of the lanes of `vector`, broadcast to all lanes."""
    for _ in range(_LOG2_SIMD_WIDTH):
        vector = maximum(select_even_lanes(vector, vector), select_odd_lanes(vector, vector))
    return vector


@compile_inline
def reduce_sum(vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, broadcast to all lanes."""
    for _ in range(_LOG2_SIMD_WIDTH):
        vector = select_even_lanes(vector, vector) + select_odd_lanes(vector, vector)
    return vector


@compile_inline
def reduce_row_sums(rows: Any) -> Any:
    """Return the vector whose lane i is the sum of `rows[i]`. The `SIMD_WIDTH` vectors of `rows` are overwritten."""
    for level in range(1, _LOG2_SIMD_WIDTH + 1):
        for i in range(SIMD_WIDTH // 2):
            if i < SIMD_WIDTH >> level:
                left, right = rows[2 * i], rows[2 * i + 1]
                rows[i] = select_even_lanes(left, right) + select_odd_lanes(left, right)
    return rows[0]


@compile_inline
def transpose_matrix(
    source: Any, source_stride: int, target: Any, target_stride: int, num_rows: int, num_columns: int
) -> None:
    """Write the transpose of `source` [num_rows, num_columns] to `target`.

    The strides are those of a row, in dwords. `num_rows` and `num_columns` must be multiples of `SIMD_WIDTH`.
    """
    block, shuffled = stack_alloc_simd(SIMD_WIDTH), stack_alloc_simd(SIMD_WIDTH)
    for row in range(0, num_rows, SIMD_WIDTH):
        for column in range(0, num_columns, SIMD_WIDTH):
            for i in range(SIMD_WIDTH):
                block[i] = get_simd_pointer(source, (row + i) * source_stride + column)[0]
            for _ in range(_LOG2_SIMD_WIDTH):
                for i in range(SIMD_WIDTH // 2):
                    shuffled[i] = select_even_lanes(block[2 * i], block[2 * i + 1])
                    shuffled[SIMD_WIDTH // 2 + i] = select_odd_lanes(block[2 * i], block[2 * i + 1])
                for i in range(SIMD_WIDTH):
                    block[i] = shuffled[i]
            for i in range(SIMD_WIDTH):
                get_simd_pointer(target, (column + i) * target_stride + row)[0] = block[i]
