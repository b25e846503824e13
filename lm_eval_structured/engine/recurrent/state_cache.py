"""The tensors that hold the recurrent states of the checkpoints."""

from collections import Counter

import torch
from torch import Tensor

from lm_eval_structured.engine.recurrent.mixer import Mixer


class StateCache:
    """One tensor [num_slots, ...] for each state of each mixer, allocated at its first use. Slot 0 holds zeros."""

    def __init__(self) -> None:
        self._tensors: dict[Mixer, list[Tensor]] = {}

    def clear(self) -> None:
        self._tensors.clear()

    def get_layer_states(self, mixer: Mixer, num_slots: int) -> list[Tensor]:
        """Return the tensors of `mixer`, grown to at least `num_slots` with their contents kept."""
        tensors = self._tensors.get(mixer, mixer.zero_states)
        if len(tensors[0]) < num_slots:
            num_slots = max(num_slots, len(tensors[0]) * 5 // 4)
            previous, tensors = tensors, [tensor.new_empty(num_slots, *tensor.shape[1:]) for tensor in tensors]
            for tensor, contents in zip(tensors, previous, strict=True):
                tensor[: len(contents)] = contents
            self._tensors[mixer] = tensors
        return tensors

    def count_allocated_bytes(self) -> Counter[torch.device]:
        return count_bytes_by_device([tensor for tensors in self._tensors.values() for tensor in tensors])


def count_bytes_by_device(tensors: list[Tensor]) -> Counter[torch.device]:
    totals: Counter[torch.device] = Counter()
    for tensor in tensors:
        totals[tensor.device] += tensor.nbytes
    return totals
