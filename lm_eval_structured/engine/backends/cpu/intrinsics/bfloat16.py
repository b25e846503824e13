"""Loads, stores and multiply-adds that are generic over float32 and bfloat16 operands.

A *dword* is 4 bytes, and holds one float32 or two bfloat16 (bf16x2). A `buffer` is an array or a pointer, whose element
type selects the operand dtype at compile time: float32, or uint16 for bfloat16. Accumulation is always in float32.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import emit_base_address
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import (
    CPU_FEATURES,
    FLOAT_REGISTER,
    INT_REGISTER,
    SIMD_WIDTH,
    Vector,
    define_register_op,
    pack_registers,
)

_ROUNDING_BIAS = 1 << 15  # half a bfloat16 ULP, in the bits of a float32


def view_as_numpy(tensor: Tensor) -> np.ndarray:
    """Return a numpy view of `tensor`. Numpy has no bfloat16, so that dtype is viewed as uint16."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@intrinsic
def get_elements_per_dword(_: Any, buffer: Any) -> Any:
    """Return 1 if `buffer` holds float32, or 2 if it holds bfloat16. The result is a compile-time constant."""
    return types.intp(buffer), lambda *_: cgutils.intp_t(32 // buffer.dtype.bitwidth)


@intrinsic
def cast_pointer(_: Any, buffer: Any, prototype: Any) -> Any:
    """Return a pointer to the start of `buffer`, with the element type of the buffer `prototype`."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        base = emit_base_address(context, builder, buffer, values[0])
        return builder.bitcast(base, context.get_value_type(signature.return_type))

    return types.CPointer(prototype.dtype)(buffer, prototype), generate_ir


@intrinsic
def load(_: Any, buffer: Any, index: Any, prototype: Any) -> Any:
    """Load from `buffer[index]` as float32. The result has the type of `prototype`: a scalar or a vector."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = [builder.load(address, align=2) for address in _emit_addresses(context, builder, signature, values)]
        if buffer.dtype != types.float32:
            dwords = [builder.zext(bits, _replace_element_type(bits.type, cgutils.int32_t)) for bits in registers]
            registers = [_widen_to_float32(builder, bits) for bits in dwords]
        return pack_registers(builder, registers) if isinstance(prototype, Vector) else registers[0]

    return prototype(buffer, types.intp, prototype), generate_ir


@intrinsic
def store(_: Any, buffer: Any, index: Any, value: Any) -> Any:
    """Store the scalar or vector `value` at `buffer[index]`, rounding to bfloat16 if that is `buffer`'s dtype."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = cgutils.unpack_tuple(builder, values[2]) if isinstance(value, Vector) else [values[2]]
        for register, address in zip(registers, _emit_addresses(context, builder, signature, values), strict=True):
            if buffer.dtype != types.float32:
                stored_type = _replace_element_type(register.type, ir.IntType(16))
                register = builder.trunc(_round_to_bfloat16(builder, register), stored_type)
            builder.store(register, address, align=2)

    return types.void(buffer, types.intp, value if isinstance(value, Vector) else types.float32), generate_ir


def _emit_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Emit the address of each register of a `load` or `store`."""
    buffer_type, _, value_type = signature.args
    address = builder.gep(emit_base_address(context, builder, buffer_type, values[0]), [values[1]])
    if not isinstance(value_type, Vector):
        return [address]
    base = builder.bitcast(address, ir.VectorType(context.get_value_type(buffer_type.dtype), SIMD_WIDTH).as_pointer())
    return [builder.gep(base, [cgutils.intp_t(index)]) for index in range(value_type.num_registers)]


def _replace_element_type(llvm_type: Any, element_type: Any) -> Any:
    """Return the LLVM scalar or vector type with the shape of `llvm_type` and elements of `element_type`."""
    return ir.VectorType(element_type, SIMD_WIDTH) if isinstance(llvm_type, ir.VectorType) else element_type


def _round_to_bfloat16(builder: Any, floats: Any) -> Any:
    """Emit the nearest bfloat16 to each of `floats`, in the low half of its dword."""
    bits = builder.bitcast(floats, _replace_element_type(floats.type, cgutils.int32_t))
    return builder.lshr(builder.add(bits, bits.type(_ROUNDING_BIAS)), bits.type(16))


def _widen_to_float32(builder: Any, dwords: Any) -> Any:
    """Emit the float32 value of the bfloat16 in the low half of each of `dwords`."""
    return builder.bitcast(builder.shl(dwords, dwords.type(16)), _replace_element_type(dwords.type, ir.FloatType()))


@define_register_op
def pack_bf16x2(builder: Any, low: Any, high: Any) -> Any:
    """Round the vectors `low` and `high` to bfloat16, and pack each lane's two values into one dword."""
    low_bits = _round_to_bfloat16(builder, low)
    high_bits = builder.shl(_round_to_bfloat16(builder, high), INT_REGISTER(16))
    return builder.bitcast(builder.or_(low_bits, high_bits), FLOAT_REGISTER)


@define_register_op
def _accumulate_bf16x2(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """Add the dot product of each lane's two bfloat16 in `left` and `right` to `accumulator`."""
    operands = [builder.bitcast(operand, INT_REGISTER) for operand in (left, right)]
    if "+avx512bf16" in CPU_FEATURES:
        signature = ir.FunctionType(FLOAT_REGISTER, [FLOAT_REGISTER, INT_REGISTER, INT_REGISTER])
        instruction = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512bf16.dpbf16ps.512")
        return builder.call(instruction, [accumulator, *operands])
    for shift in (16, 0):  # a slow emulation, so that any CPU can compile and test the bfloat16 kernels
        halves = [_widen_to_float32(builder, builder.lshr(operand, INT_REGISTER(shift))) for operand in operands]
        accumulator = builder.fadd(accumulator, builder.fmul(*halves))
    return accumulator


@compile_inline
def fma(accumulator: Any, left: Any, right: Any, buffer: Any) -> Any:
    """Return `accumulator + left * right`. If `buffer` holds bfloat16, `*` is a dot product of bf16x2 operands."""
    if get_elements_per_dword(buffer) == 2:
        return _accumulate_bf16x2(accumulator, left, right)
    return accumulator + left * right
