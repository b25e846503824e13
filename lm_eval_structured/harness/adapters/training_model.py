"""Access to a model that is being trained, without side effects on the training run."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from accelerate.utils import extract_model_from_parallel
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import DTensor

from lm_eval_structured.engine.factory import release_scorer
from lm_eval_structured.engine.model_utils import get_model_lock
from lm_eval_structured.harness.adapters.session import build_eval_patches
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.patching import apply_patches


def unwrap_training_model(model: Any) -> Any:
    """Return the transformers or PEFT model inside the wrappers of `torch.compile` and DDP, in either order."""
    if not isinstance(model, torch.nn.Module):
        raise UserError(f"`model` must be a loaded transformers model, but is a {type(model).__name__}.")
    _reject_sharded_model(model)
    while (inner_model := extract_model_from_parallel(model, keep_torch_compile=False)) is not model:
        model = inner_model
    if not hasattr(model, "config"):
        raise UserError(f"`model` must be a transformers model, but this {type(model).__name__} has no `config`.")
    return model


@contextmanager
def suspend_training(model: Any) -> Iterator[None]:
    """In the block, run the unwrapped `model` in eval mode.

    On exit, restore its modules' modes and the random state, and free its scorer's KV cache and weight copies.
    """
    _reject_sharded_model(model)  # `fully_shard` works in place, so it can follow `unwrap_training_model`
    with get_model_lock(model), preserve_random_state(model), apply_patches(build_eval_patches(model)):
        try:
            yield
        finally:
            release_scorer(model)


@contextmanager
def preserve_random_state(model: Any) -> Iterator[None]:
    """Restore the global generators of Python, numpy, torch and the devices of `model` on exit."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = {parameter.device for parameter in model.parameters() if parameter.device.index is not None}
    try:
        with torch.random.fork_rng(list(devices), device_type=model.device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _reject_sharded_model(model: torch.nn.Module) -> None:
    has_fsdp_wrapper = any(isinstance(module, FullyShardedDataParallel) for module in model.modules())
    # DeepSpeed's ZeRO stage 3 sets `ds_id`.
    has_shards = any(isinstance(weight, DTensor) or hasattr(weight, "ds_id") for weight in model.parameters())
    if has_fsdp_wrapper or has_shards:
        raise UserError(
            "The weights of `model` are sharded across processes. Load its full state dict into an unsharded copy, "
            "and evaluate that copy."
        )
