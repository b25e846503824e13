"""Decides whether a model that was loaded with `dtype=auto` computes in float32."""

from collections.abc import Mapping

import torch

from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend

HALF_DTYPES = torch.bfloat16, torch.float16

_MAX_ACCELERATOR_PARAMETERS = 1_000_000_000
_MAX_MEMORY_FRACTION = 0.8  # the fraction of a device's free memory; the rest is for the KV cache and activations


def should_use_float32(parameter_counts: Mapping[torch.device, int], bytes_per_parameter: int = 4) -> bool:
    """Return whether a model with `parameter_counts` on its devices is small enough to be copied to float32."""
    is_on_cpu = all(device.type == "cpu" for device in parameter_counts)
    if not is_on_cpu and sum(parameter_counts.values()) >= _MAX_ACCELERATOR_PARAMETERS:
        return False
    for device, count in parameter_counts.items():
        free_bytes = ReferenceBackend(device, torch.float32).get_free_bytes(device)
        if count * bytes_per_parameter > _MAX_MEMORY_FRACTION * free_bytes:
            return False
    return True
