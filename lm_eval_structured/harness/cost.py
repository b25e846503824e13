"""The cost of each task's results: the seconds and input tokens of the model's work, and its device."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.compat import is_vllm
from lm_eval_structured.methods.base import Method
from lm_eval_structured.scoring.protocol import QueryBatch, Scorer, ScoringMode
from lm_eval_structured.utils.patching import Patch, apply_patches


@dataclass
class CostMeter:
    """The work that one process does for the requests of one or more tasks."""

    requests: set[Any] = field(default_factory=set)  # the computed requests, without those from the cache
    seconds: float = 0.0
    num_tokens: int | None = None  # None if the tokens are not counted, in which case the method's estimate applies

    @contextmanager
    def measure_time(self, requests: Sequence[Any]) -> Iterator[None]:
        """Record that the block computes `requests`, and its wall time."""
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
        self.requests.update(requests)

    @contextmanager
    def count_tokens(self, scorer: Scorer) -> Iterator[None]:
        """Record the input tokens of every step that is submitted to `scorer` within the block."""
        submit, counts = scorer.submit, []

        def count_and_submit(queries: QueryBatch, new_nodes: np.ndarray) -> Any:
            counts.append(_count_step_tokens(scorer, queries, new_nodes))
            return submit(queries, new_nodes)

        with apply_patches([Patch(scorer, "submit", count_and_submit)]):
            yield
        self.num_tokens = sum(counts)


def compute_task_costs(
    adapter: LMAdapter, method: Method, meter: CostMeter, requests_by_task: Mapping[str, Sequence[Any]]
) -> dict[str, dict[str, Any]]:
    """Return the `cost` metadata of each task, summed over all processes. Every process must call this.

    A task with a cached result has no entry, and only rank 0 receives any.
    """
    costs = _apportion_cost(adapter, method, meter, requests_by_task)
    # `allow_empty_ranks` modifies a gathered dict, so each process sends a list.
    gathered = adapter.lm.gather_object([costs], dst=0) if adapter.lm.world_size > 1 else [[costs]]
    if gathered is None:
        return {}
    costs_by_rank = [rank_costs for [rank_costs] in gathered]
    device = _describe_device(adapter.lm)
    return {
        task_name: {
            "seconds": sum(rank_costs[task_name][0] for rank_costs in costs_by_rank),
            "input_tokens": round(sum(rank_costs[task_name][1] for rank_costs in costs_by_rank)),
            "device": device,
        }
        for task_name in costs
        if all(task_name in rank_costs for rank_costs in costs_by_rank)
    }


def _apportion_cost(
    adapter: LMAdapter, method: Method, meter: CostMeter, requests_by_task: Mapping[str, Sequence[Any]]
) -> dict[str, tuple[float, float]]:
    """Return each uncached task's (seconds, tokens). Tasks share steps, so their token estimates divide the totals."""
    estimates = {}
    for task_name, requests in requests_by_task.items():
        if computed_requests := list(meter.requests.intersection(requests)):
            estimates[task_name] = max(1, method.estimate_cost(computed_requests, adapter.scoring_mode).num_tokens)
    total_estimate = sum(estimates.values())
    num_tokens = total_estimate if meter.num_tokens is None else meter.num_tokens
    return {
        task_name: (meter.seconds * estimate / total_estimate, num_tokens * estimate / total_estimate)
        for task_name, estimate in estimates.items()
        if meter.requests.issuperset(requests_by_task[task_name])
    }


def _count_step_tokens(scorer: Scorer, queries: QueryBatch, new_nodes: np.ndarray) -> int:
    if scorer.mode is ScoringMode.INCREMENTAL:
        return len(new_nodes)
    if scorer.mode is ScoringMode.PER_CONTEXT:
        return int((scorer.tree.positions[np.unique(queries.context_nodes)] + 1).sum())
    return int((scorer.tree.positions[queries.context_nodes] + 1 + queries.target_lengths).sum())


def _describe_device(lm: Any) -> str:
    """Return the name of `lm`'s GPU or CPU, or else its device type, or "remote" for a model in another process."""
    device = getattr(lm, "device", None)
    if is_vllm(lm):
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if not isinstance(device, torch.device):
        return "remote"
    if device.type == "cpu":
        return torch.cpu.get_capabilities()["cpu_name"]
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
