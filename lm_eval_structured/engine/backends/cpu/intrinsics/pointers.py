"""Typed pointers, stack allocation and prefetching for compiled code. Indexing a pointer checks no bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lm_eval_structured.engine.backends.cpu.intrinsics.jit import compile_inline
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import SIMD_WIDTH, TILE_WIDTH, Vector, emit_splat

CACHE_LINE_DWORDS = 16  # a dword is 4 bytes: one float32, or two bfloat16


def emit_base_address(context: Any, builder: Any, buffer_type: Any, buffer: Any) -> Any:
    """Emit the address of the first element of `buffer`, which is an array or a pointer."""
    if isinstance(buffer_type, types.Array):
        return context.make_array(buffer_type)(context, builder, buffer).data
    return buffer


def _build_pointer_intrinsic(pointee_type: Any, offset_type: Any = types.float32) -> Any:
    @intrinsic
    def get_pointer(_: Any, buffer: Any, offset: Any) -> Any:
        """Return a pointer `offset` elements of `offset_type` past the start of `buffer`, an array or a pointer."""

        def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            base = emit_base_address(context, builder, buffer, values[0])
            address = builder.gep(builder.bitcast(base, context.get_value_type(offset_type).as_pointer()), [values[1]])
            return builder.bitcast(address, context.get_value_type(signature.return_type))

        return types.CPointer(pointee_type)(buffer, types.intp), generate_ir

    return get_pointer


# Each takes (buffer, offset). The offset is in dwords, except for `get_int64_pointer`, where it is in int64.
get_float_pointer = _build_pointer_intrinsic(types.float32)
get_simd_pointer = _build_pointer_intrinsic(Vector(SIMD_WIDTH))
get_tile_pointer = _build_pointer_intrinsic(Vector(TILE_WIDTH))
get_int64_pointer = _build_pointer_intrinsic(types.int64, types.int64)


def _build_stack_allocator(vector_type: Any) -> Any:
    @intrinsic(prefer_literal=True)
    def stack_alloc(_: Any, count: Any) -> Any:
        """Return a pointer to `count` uninitialized vectors on the stack. `count` must be a compile-time constant.

        LLVM keeps a small allocation in registers if all its indices are constants.
        """

        def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer_type = context.get_value_type(signature.return_type)
            with builder.goto_entry_block():
                allocation = builder.alloca(ir.ArrayType(pointer_type.pointee, count.literal_value))
            allocation.align = 4 * CACHE_LINE_DWORDS
            return builder.bitcast(allocation, pointer_type)

        return types.CPointer(vector_type)(count), generate_ir

    return stack_alloc


stack_alloc_simd = _build_stack_allocator(Vector(SIMD_WIDTH))
stack_alloc_tile = _build_stack_allocator(Vector(TILE_WIDTH))


@intrinsic
def gather_bits(_: Any, integers: Any, bit_index: Any) -> Any:
    """Return the mask whose bit i is bit `bit_index` of `integers[i]`, for i below `SIMD_WIDTH`."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = ir.VectorType(values[1].type, SIMD_WIDTH)
        vector = builder.load(builder.bitcast(values[0], vector_type.as_pointer()), align=8)
        selected = builder.and_(vector, emit_splat(builder, builder.shl(values[1].type(1), values[1])))
        flags = builder.icmp_unsigned("!=", selected, vector_type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(SIMD_WIDTH)), values[1].type)

    return types.int64(integers, types.int64), generate_ir


def _build_prefetch_intrinsic(is_for_write: bool, locality: int) -> Any:
    @intrinsic
    def prefetch_line(_: Any, pointer: Any) -> Any:
        """Start loading the cache line at `pointer`, which need not be a valid address."""

        def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
            hints = map(cgutils.int32_t, (int(is_for_write), locality, 1))
            arguments = builder.bitcast(values[0], cgutils.voidptr_t), *hints
            function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            builder.call(cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), arguments)

        return types.void(pointer), generate_ir

    return prefetch_line


prefetch = _build_prefetch_intrinsic(is_for_write=False, locality=2)  # into L2
_prefetch_line_for_write = _build_prefetch_intrinsic(is_for_write=True, locality=3)


@compile_inline
def prefetch_for_write(buffer: Any, num_dwords: int) -> None:
    """Request exclusive ownership of the cache lines of the first `num_dwords` of `buffer`.

    Another core has often read them last, and without this the stores would stall on one line after another.
    """
    for offset in range(0, num_dwords, CACHE_LINE_DWORDS):
        _prefetch_line_for_write(get_float_pointer(buffer, offset))
