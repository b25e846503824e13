"""The paged KV cache, with a page size of one token. A token's slot is its node id in the token tree."""

from collections import Counter
from collections.abc import Hashable

import torch
from torch import Tensor

from lm_eval_structured.engine.backends.base import AttentionSpec


class KVCache:
    """One tensor [num_kv_heads, num_slots, head_dim + value_dim] for each layer, allocated at its first use."""

    def __init__(self) -> None:
        self.specs: dict[Hashable, AttentionSpec] = {}  # by layer, kept across `clear`
        self._slot_bytes: dict[Hashable, int] = {}
        self._tensors: dict[Hashable, Tensor] = {}

    def clear(self) -> None:
        """Free the tensors."""
        self._tensors.clear()

    def get_layer_cache(self, layer: Hashable, spec: AttentionSpec, dtype: torch.dtype, num_slots: int) -> Tensor:
        """Return the tensor of `layer`, grown to at least `num_slots` with its contents kept."""
        previous = self._tensors.get(layer)
        if previous is not None and previous.shape[1] >= num_slots:
            return previous
        shape = spec.num_kv_heads, num_slots, spec.head_dim + spec.value_dim
        cache = self._tensors[layer] = torch.empty(shape, dtype=dtype, device=spec.device)
        if previous is not None:
            cache[:, : previous.shape[1]] = previous
        self.specs[layer], self._slot_bytes[layer] = spec, cache[:, 0].nbytes
        return cache

    def count_slot_bytes(self) -> Counter[torch.device]:
        """Return the bytes that one token takes on each device, over all layers that have run."""
        totals: Counter[torch.device] = Counter()
        for layer, spec in self.specs.items():
            totals[spec.device] += self._slot_bytes[layer]
        return totals

    def count_allocated_bytes(self, device: torch.device) -> int:
        return sum(cache.nbytes for cache in self._tensors.values() if cache.device == device)
