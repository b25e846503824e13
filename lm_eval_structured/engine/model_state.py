"""A fingerprint of everything about a model that a scorer's copies and cached keys depend on."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
import xxhash
from torch import Tensor, nn

# The attributes by which PEFT's layers switch, disable, merge and rescale adapters.
_ADAPTER_ATTRIBUTES = ("active_adapter", "_active_adapter", "_disable_adapters", "merged_adapters", "scaling")

_private_models: WeakSet[Any] = WeakSet()


class ModelState(NamedTuple):
    structure: object  # changes with the modules, adapters, hooks, attention implementation, and the weights' types
    weights: object  # changes with the weights' values


def mark_model_private(model: Any) -> None:
    """Declare that only this package refers to `model`, so that nothing can change it."""
    _private_models.add(model)


def compute_model_state(model: Any) -> ModelState:
    if model in _private_models:
        return ModelState(None, None)
    modules = []
    weights: dict[int, Tensor] = {}
    for module in model.modules():
        attributes = vars(module)
        hooks = tuple(module._forward_hooks), tuple(module._forward_pre_hooks), id(attributes.get("forward"))
        adapter = [copy.copy(attributes[name]) for name in _ADAPTER_ATTRIBUTES if name in attributes]
        modules.append((id(module), hooks, adapter))
        for name, parameter in module._parameters.items():
            weight = attributes.get(name, parameter)  # a patch shadows the parameter
            if weight is not None:
                weights[id(weight)] = weight
    types = [(key, weight.dtype, weight.shape, weight.device) for key, weight in weights.items()]
    versions = [weight.is_inference() or weight._version for weight in weights.values()]
    checksums = compute_checksums(weights.values())
    return ModelState((modules, types, model.config._attn_implementation), (versions, checksums))


def compute_checksums(weights: Iterable[Tensor]) -> object:
    """Hash each weight, because an edit through `.data` changes no version counter."""
    addresses, host_hash = [], xxhash.xxh3_64()
    device_checksums: dict[torch.device, list[Tensor]] = defaultdict(list)
    for weight in weights:
        if type(weight) is not nn.Parameter or weight.is_meta:  # quantized, sharded or offloaded
            continue
        addresses.append(weight.data_ptr())
        if weight.is_cpu:
            host_hash.update(weight.detach().reshape(-1).view(torch.uint8).numpy().data)
        else:
            device_checksums[weight.device] += sum_rows_and_columns(weight.detach())
    for checksums in device_checksums.values():
        host_hash.update(torch.cat(checksums).cpu().numpy().data)
    return addresses, host_hash.digest()


def sum_rows_and_columns(weight: Tensor) -> list[Tensor]:
    """Return the sums of the bits of each row and of each column, which change if rows or columns are swapped."""
    bits = torch.atleast_2d(weight).flatten(0, -2).contiguous().view(torch.uint8)
    if bits.shape[1] % 8 == 0 and bits.storage_offset() % 8 == 0:
        bits = bits.view(torch.int64)
    return [bits.sum(0), bits.sum(1)]
