"""Detects the CPU's instruction sets and math libraries, and selects dtypes from them."""

from functools import cache
from typing import Any

import torch

from lm_eval_structured.utils.log import logger


def has_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() in {"AVX2", "AVX512"}


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and has_avx2()


def has_fast_blas() -> bool:
    """Return whether torch uses MKL on an Intel CPU, where oneDNN is no faster."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.backends.mkl.is_available() and "Intel" in capabilities.get("cpu_name", "")


def get_operand_dtype(model_dtype: torch.dtype) -> torch.dtype:
    """Return the dtype in which the compiled kernels multiply, for a model in `model_dtype`.

    On Intel CPUs with AMX, the AVX512-BF16 instructions are no faster than float32.
    """
    has_fast_bfloat16 = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if model_dtype == torch.bfloat16 and has_fast_bfloat16 else torch.float32


def get_compute_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the GEMM dtype for weights of `dtype`: float32, except for bfloat16 weights on a CPU that supports them.

    Half-precision products accumulate in float32 in any case, and without native instructions they are many times
    slower than float32 products.
    """
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return dtype if dtype == torch.bfloat16 and has_bfloat16 else torch.float32


def warn_about_slow_dtype(model: Any) -> None:
    """Log a warning if `model` runs on a CPU that has no instructions for its half-precision dtype."""
    is_half = model.dtype in (torch.bfloat16, torch.float16)
    if is_half and model.device.type == "cpu" and has_onednn() and get_compute_dtype(model.dtype) != model.dtype:
        _log_slow_dtype_warning(str(model.dtype).removeprefix("torch."))


@cache
def _log_slow_dtype_warning(dtype: str) -> None:
    logger.warning(
        "This CPU has no fast %s, which can make the model many times slower, and less exact too. "
        "Pass --model_args dtype=float32.",
        dtype,
    )
