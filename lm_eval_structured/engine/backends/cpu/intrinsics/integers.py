"""Integer helpers for compiled code: ceiling division, and numba's unsigned cast and bit scans."""

from numba import uint64
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline

__all__ = ["cdiv", "leading_zeros", "trailing_zeros", "uint64"]


@compile_inline
def cdiv(numerator: int, denominator: int) -> int:
    """Divide by a positive `denominator`, rounding up."""
    return (numerator + denominator - 1) // denominator
