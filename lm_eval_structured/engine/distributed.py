"""Data parallelism over several CPU processes, and tensor parallelism."""

import os
from typing import Any

import torch

from lm_eval_structured.scoring.protocol import BatchLimits


def enable_cpu_multiprocessing(is_cpu_requested: bool) -> None:
    """Set ACCELERATE_USE_CPU if a launcher has started several processes that will run on the CPU.

    Without it, accelerate creates no process group on the CPU, and each process runs as if it were the only one.
    """
    if (is_cpu_requested or not torch.accelerator.is_available()) and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        os.environ["ACCELERATE_USE_CPU"] = "true"


def synchronize_limits(model: Any, limits: BatchLimits) -> BatchLimits:
    """Return the minimum of `limits` over the processes of a tensor-parallel `model`, which must run equal batches."""
    if (getattr(model, "tp_size", None) or 1) == 1:
        return limits
    values = torch.tensor(limits, device=model.device)
    torch.distributed.all_reduce(values, torch.distributed.ReduceOp.MIN, model._device_mesh.get_group("tp"))
    return BatchLimits(*values.tolist())
