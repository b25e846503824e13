"""Decorators that compile kernels with numba, and run them on torch's OpenMP threads."""

import ctypes
import hashlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

from lm_eval_structured.engine.backends.cpu.capabilities import has_avx2
from lm_eval_structured.utils.log import log_compilation

_OPENMP_ENTRY_POINT = "GOMP_parallel"  # starts a parallel region in the OpenMP libraries of GCC, Intel and LLVM
_JIT_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}
_SOURCE_FILES = sorted(Path(__file__).parents[1].rglob("*.py"))  # every file that a kernel can inline
_SOURCES_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCE_FILES))).hexdigest()


@cache
def can_run_kernels() -> bool:
    """Return whether the CPU has AVX2, an OpenMP library is loaded, and numba's compiler is enabled."""
    has_openmp = os.name == "posix" and hasattr(ctypes.CDLL(None), _OPENMP_ENTRY_POINT)
    return has_avx2() and has_openmp and not numba.config.DISABLE_JIT


def report_numba_compilation() -> AbstractContextManager[object]:
    """Return a context that logs one line if numba compiles in it, instead of loading machine code from disk."""
    return event.install_listener("numba:compile", _CompilationListener())


class _CompilationListener(event.Listener):
    def on_start(self, _: Any) -> None:
        log_compilation("CPU")

    def on_end(self, _: Any) -> None:
        pass


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache its machine code on disk."""
    # Numba invalidates its cache only when the kernel's own file changes. The name is part of the cache key, so a
    # digest in the name invalidates it when an inlined function changes.
    function.__qualname__ += f"_{_SOURCES_DIGEST[:12]}"
    compiled = numba.njit(function, nogil=True, **_JIT_OPTIONS)
    with suppress(AttributeError, RuntimeError):  # numba is disabled, or has no writable cache directory
        compiled.enable_caching()
    return compiled


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that is inlined into kernels.

    It cannot allocate arrays: reference counting is disabled, so that threads do not contend for shared arrays' counts.
    """
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **_JIT_OPTIONS)


def compile_parallel(function: Callable[..., None]) -> Any:
    """Compile `function` as the body of a parallel loop.

    A kernel calls the result with `(count, arguments)`, which runs `function(index, *arguments)` for each index below
    `count`. Numba's `prange` would start a second thread pool, which competes with torch's spinning threads for cores.
    """
    body = compile_inline(function)

    @intrinsic
    def run_parallel_loop(_: Any, count: Any, arguments: Any) -> Any:
        body.compile(argument_types := (numba.intp, *arguments))

        def generate_ir(context: Any, builder: Any, _: Any, values: Any) -> None:
            loop_state = cgutils.alloca_once_value(
                builder, cgutils.make_anonymous_struct(builder, [cgutils.intp_t(0), *values])
            )
            worker = _emit_worker(context, builder.module, loop_state.type, body.overloads[argument_types])
            num_threads = flags = cgutils.int32_t(0)  # 0 threads selects the number that torch has set
            region_arguments = worker, loop_state, num_threads, flags
            region_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in region_arguments])
            start_region = cgutils.get_or_insert_function(builder.module, region_type, _OPENMP_ENTRY_POINT)
            builder.call(start_region, region_arguments)

        return numba.void(numba.intp, arguments), generate_ir

    return run_parallel_loop


def _emit_worker(context: Any, module: Any, loop_state_type: Any, body: Any) -> Any:
    """Emit the LLVM function that each thread runs: it takes the next index atomically until none is left.

    Its argument points to the struct (next index, count, arguments).
    """
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [loop_state_type]), module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    next_index, count, arguments = (cgutils.gep_inbounds(builder, worker.args[0], 0, field) for field in range(3))
    builder.branch(loop_header := builder.append_basic_block())
    builder.position_at_end(loop_header)
    index = builder.atomic_rmw("add", next_index, cgutils.intp_t(1), "monotonic")
    with builder.if_then(builder.icmp_signed("<", index, builder.load(count))):
        values = index, *cgutils.unpack_tuple(builder, builder.load(arguments))
        context.add_linking_libs([body.library])
        context.call_internal_no_propagate(builder, body.fndesc, body.signature, values)
        builder.branch(loop_header)
    builder.ret_void()
    return worker
