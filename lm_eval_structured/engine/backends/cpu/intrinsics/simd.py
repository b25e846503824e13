"""Float32 vector types for numba, whose auto-vectorized loops do not keep a block of accumulators in registers.

A *SIMD vector* is one register of `SIMD_WIDTH` lanes, and a *tile vector* is `TILE_WIDTH` lanes in three registers.
A scalar operand is broadcast to all lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model
from numpy.polynomial import Chebyshev, Polynomial

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline

CPU_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_HAS_AVX512 = "+avx512f" in CPU_FEATURES
SIMD_WIDTH = 16 if _HAS_AVX512 else 8
TILE_WIDTH = 3 * SIMD_WIDTH
NUM_ACCUMULATORS = 8 if _HAS_AVX512 else 4  # tile vectors, which together fill three quarters of the registers

FLOAT_REGISTER = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
INT_REGISTER = ir.VectorType(ir.IntType(32), SIMD_WIDTH)
_LOG2_E = np.log2(np.e)
# Adding this to a float32 rounds it to an integer, and leaves that integer plus the exponent bias in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**23 + 127


class Vector(types.Type):
    """The numba type of `width` float32 lanes."""

    def __init__(self, width: int) -> None:
        super().__init__(f"Vector{width}")
        self.num_registers = width // SIMD_WIDTH

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _build_struct_type(vector.num_registers))


def _build_struct_type(num_registers: int) -> Any:
    return ir.LiteralStructType([FLOAT_REGISTER] * num_registers, packed=True)  # packed, so it needs no alignment


def pack_registers(builder: Any, registers: list[Any]) -> Any:
    """Emit the LLVM value of the `Vector` that consists of `registers`."""
    return cgutils.make_anonymous_struct(builder, registers, _build_struct_type(len(registers)))


def emit_splat(builder: Any, value: Any) -> Any:
    """Emit a register with the LLVM scalar `value` in every lane."""
    register = builder.insert_element(ir.VectorType(value.type, SIMD_WIDTH)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(register, register, INT_REGISTER(None))


@lower_cast(types.Number, Vector)
def _broadcast_scalar(context: Any, builder: Any, scalar_type: Any, vector: Vector, value: Any) -> Any:
    register = emit_splat(builder, context.cast(builder, value, scalar_type, types.float32))
    return pack_registers(builder, [register] * vector.num_registers)


def _define_vector_op(function: Callable[..., Any], arity: int, emit_op: Callable[..., Any]) -> None:
    """Let compiled code call `function` on `arity` vectors. `emit_op` emits the IR for one register of each."""

    class Typing(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, operands: Any, _: Any) -> Any:
            vector = next((operand for operand in operands if isinstance(operand, Vector)), None)
            return vector and vector(*[vector] * arity)

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, *[Vector] * arity)
    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [cgutils.unpack_tuple(builder, value) for value in values]
        return pack_registers(builder, [emit_op(builder, *registers) for registers in zip(*operands, strict=True)])


def define_register_op(emit_op: Callable[..., Any]) -> Any:
    """Turn `emit_op(builder, *registers)` into a function that compiled code calls on vectors, without `builder`."""
    _define_vector_op(emit_op, emit_op.__code__.co_argcount - 1, emit_op)
    return emit_op


def _build_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    # The flag lets LLVM contract a * b + c into a fused multiply-add.
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_vector_op(getattr(operator, _name), 2, _build_arithmetic_emitter(_instruction))
    _define_vector_op(getattr(operator, f"i{_name}"), 2, _build_arithmetic_emitter(_instruction))


@define_register_op
def maximum(builder: Any, left: Any, right: Any) -> Any:
    """Return the larger value of each lane. A NaN propagates only from `right`."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@define_register_op
def minimum(builder: Any, left: Any, right: Any) -> Any:
    """Return the smaller value of each lane. A NaN propagates only from `right`."""
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@define_register_op
def select_even_lanes(builder: Any, left: Any, right: Any) -> Any:
    """Return the even lanes of the SIMD vector `left`, followed by those of `right`."""
    return builder.shuffle_vector(left, right, INT_REGISTER(list(range(0, 2 * SIMD_WIDTH, 2))))


@define_register_op
def select_odd_lanes(builder: Any, left: Any, right: Any) -> Any:
    """Return the odd lanes of the SIMD vector `left`, followed by those of `right`."""
    return builder.shuffle_vector(left, right, INT_REGISTER(list(range(1, 2 * SIMD_WIDTH, 2))))


@define_register_op
def _zero_where_less(builder: Any, left: Any, right: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), FLOAT_REGISTER(None), value)


@define_register_op
def _shift_into_exponent(builder: Any, value: Any) -> Any:
    """Return the float32 whose exponent field is the low bits of `value`."""
    shifted = builder.shl(builder.bitcast(value, INT_REGISTER), INT_REGISTER([23] * SIMD_WIDTH))
    return builder.bitcast(shifted, FLOAT_REGISTER)


def _build_exp(degree: int) -> Any:
    """Build a vector exp from a polynomial of `degree`, valid for inputs up to 88.

    Results below 2**-64 are flushed to 0, since subnormal numbers would slow the multiplications that follow.
    """
    coefficients = tuple(Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5]).convert(kind=Polynomial))[::-1]

    @compile_inline
    def compute_exp(value: Any) -> Any:
        exponent = value * _LOG2_E
        rounded = exponent + _ROUNDING_OFFSET
        fraction = exponent - (rounded - _ROUNDING_OFFSET)
        result = fraction * coefficients[0] + coefficients[1]
        for coefficient in coefficients[2:]:
            result = result * fraction + coefficient
        return _zero_where_less(exponent, -64, result * _shift_into_exponent(rounded))

    return compute_exp


exp = _build_exp(6)
approximate_exp = _build_exp(3)  # its relative error of 1e-4 is a thirtieth of bfloat16's rounding error


@intrinsic
def apply_mask(_: Any, value: Any, mask: Any) -> Any:
    """Return the vector `value` with minus infinity in each lane whose bit in the integer `mask` is clear."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = cgutils.unpack_tuple(builder, values[0])
        for index, register in enumerate(registers):
            bits = builder.trunc(builder.lshr(values[1], values[1].type(index * SIMD_WIDTH)), ir.IntType(SIMD_WIDTH))
            flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), SIMD_WIDTH))
            registers[index] = builder.select(flags, register, FLOAT_REGISTER([-np.inf] * SIMD_WIDTH))
        return pack_registers(builder, registers)

    return value(value, mask), generate_ir


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Return the number of set bits in the integer `bits`."""
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])
