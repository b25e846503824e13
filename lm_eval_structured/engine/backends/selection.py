"""Chooses a model's backend."""

import os
from importlib.util import find_spec

import torch

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.backends.cpu.capabilities import has_onednn
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.utils.errors import UserError

BACKEND_VARIABLE = "LM_EVAL_STRUCTURED_BACKEND"


def create_backend(device: torch.device, dtype: torch.dtype) -> Backend:
    """Return the fastest backend that can run on `device`, or the one that LM_EVAL_STRUCTURED_BACKEND names."""
    available = _list_available_backends(device)
    name = os.environ.get(BACKEND_VARIABLE, "").lower() or available[0]
    if name not in available:
        raise UserError(f"{BACKEND_VARIABLE}={name} cannot run on device {device}. Use {' or '.join(available)}.")
    # Each is imported on demand, because numba and Triton are slow to import and may be absent.
    if name == "cpu":
        from lm_eval_structured.engine.backends.cpu.backend import CPUBackend

        return CPUBackend(device, dtype)
    if name == "cuda":
        from lm_eval_structured.engine.backends.cuda.backend import CUDABackend

        return CUDABackend(device, dtype)
    return ReferenceBackend(device, dtype)


def _list_available_backends(device: torch.device) -> list[str]:
    """Return names in descending order of speed."""
    if device.type == "cuda" and find_spec("triton"):
        return ["cuda", "reference"]
    if device.type != "cpu":
        return ["reference"]
    names = ["cpu", "reference"] if has_onednn() else ["reference"]
    if os.environ.get("TRITON_INTERPRET") == "1":  # Triton's interpreter runs the kernels on the CPU, for tests
        names.append("cuda")
    return names
