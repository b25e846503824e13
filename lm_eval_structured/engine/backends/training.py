"""What meta-tuning needs to know about its device."""

import torch

from lm_eval_structured.utils.memory import retain_freed_memory

_CPU_OVERHEAD_TOKENS = 150
_GPU_OVERHEAD_TOKENS = 4096


def configure_allocator(device: torch.device) -> None:
    """Make the allocator of `device` keep freed memory for the next training step, as a GPU's already does."""
    if device.type == "cpu":
        retain_freed_memory()


def get_overhead_tokens(device: torch.device) -> int:
    """Return the fixed cost of one micro-batch on `device`, as the number of tokens that take the same time."""
    return _CPU_OVERHEAD_TOKENS if device.type == "cpu" else _GPU_OVERHEAD_TOKENS
