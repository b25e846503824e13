"""Helpers that inspect transformers models and build their inputs."""

import inspect
from collections.abc import Sequence
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from lm_eval_structured.engine.model_wrappers import unwrap_compiled_model

YES_NO_CLASS_NAMES = ("No", "Yes")  # the labels of an encoder classification head, by class index

_locks: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


def has_classification_head(config: Any) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in config.architectures or ())


def is_yes_no_encoder(config: Any) -> bool:
    """Return whether `config` is that of a sequence classifier whose two labels are `YES_NO_CLASS_NAMES`."""
    return has_classification_head(config) and config.id2label == dict(enumerate(YES_NO_CLASS_NAMES))


def is_hooked(module: nn.Module) -> bool:
    """Return whether calling `module` may do more than its class's `forward` does."""
    return has_replaced_forward(module) or bool(module._forward_hooks or module._forward_pre_hooks)


def has_replaced_forward(module: nn.Module) -> bool:
    """Return whether `forward` is replaced, as by accelerate's hooks.

    A kernel from the Hugging Face Hub does not count, because it computes the same function.
    """
    forward = vars(module).get("forward")
    if forward is None:
        return False
    function = getattr(forward, "__func__", None)
    is_hub_kernel = function is not None and ("_kernel_repo" in vars(module) or function is type(module).forward)
    return not is_hub_kernel


def get_model_lock(model: Any) -> RLock:
    """Return the lock that a thread must hold while it patches `model`."""
    return _locks.setdefault(unwrap_peft_model(unwrap_compiled_model(model)), RLock())


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether `error` reports a failed allocation. Only some devices raise `torch.OutOfMemoryError`."""
    phrases = "can't allocate memory", "out of memory"
    return isinstance(error, torch.OutOfMemoryError) or any(phrase in str(error) for phrase in phrases)


def pad_sequences(sequences: Sequence[Sequence[int]], device: torch.device, padding_value: int = 0) -> torch.Tensor:
    """Return `sequences` as a tensor [num_sequences, max_length] on `device`, padded on the right."""
    max_length = max(map(len, sequences))
    rows = [[*sequence, *[padding_value] * (max_length - len(sequence))] for sequence in sequences]
    return torch.tensor(rows).to(device, non_blocking=True)


def unwrap_peft_model(model: Any) -> Any:
    """Return the transformers model inside a PEFT wrapper, or `model` itself if it is not wrapped."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def get_forward_parameter_names(model: Any) -> set[str]:
    return set(inspect.signature(unwrap_peft_model(model).forward).parameters)


def get_cache_parameter_name(model: Any) -> str:
    """Return the name of the `forward` parameter that takes `model`'s cache.

    It depends on the architecture and on the transformers release: Llama's is `past_key_values` in 5.19, and `cache`
    in 5.27.
    """
    parameter_names = get_forward_parameter_names(model)
    return next((name for name in ("cache", "cache_params") if name in parameter_names), "past_key_values")
