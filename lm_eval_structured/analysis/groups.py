"""The membership of task groups, and their mean scores.

A *suite* is a group whose members evaluate one task in several languages or domains. Its members name it in their
metadata, whereas other groups list their members in their YAML files.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.config.signature import SignatureFields, get_protocol_fields
from lm_eval_structured.config.suites import compute_language_weights, read_suite_configs, read_suites
from lm_eval_structured.config.task_registry import read_ranked_groups
from lm_eval_structured.metrics.significance import MetricEstimate, average_correlated_estimates, average_estimates

ZSC_GROUP = "zsc"
_FINGERPRINT_PATTERN = re.compile(r"[0-9a-f]{12}")


@cache
def read_suite_groups() -> dict[str, list[str]]:
    """Map each group of suites to the names of its suites."""
    suites = read_suites()
    groups = {name: config["task"] for name, config in read_suite_configs().items() if "group" in config}
    return {name: members for name, members in groups.items() if name not in suites}


def count_group_tasks(name: str) -> int:
    """Return the number of tasks of the built-in group or suite `name`, or 0 for an unknown name."""
    if name in read_suite_groups():
        return sum(map(count_group_tasks, read_suite_groups()[name]))
    return len(read_suites().get(name) or read_ranked_groups().get(name, ()))


def get_group_protocol(signature: SignatureFields) -> SignatureFields:
    """Return the fields of `signature` in which the members of a group must agree.

    A fingerprint, such as that of the label descriptions, differs between members, so only its presence counts.
    """
    return {key: _FINGERPRINT_PATTERN.sub("set", value) for key, value in get_protocol_fields(signature).items()}


def find_group_metric(results: Sequence[TaskResult]) -> str | None:
    """Return the name of the mean of `results`: their common metric, or `score` if they have different ones.

    Return None if the mean is not the group's score, because a classification result lacks the metric behind `score`.
    """
    metrics = {result.main_metric for result in results}
    if len(metrics) == 1:
        return metrics.pop()
    if all(result.is_tagging or result.score == result.metrics.get("score") for result in results):
        return "score"
    return None


def compute_suite_weights(results: Sequence[TaskResult]) -> np.ndarray:
    """Return the weights of the suite members `results` in their mean, which sum to 1.

    Each language has the same total weight, however many members evaluate it.
    """
    return np.array(compute_language_weights([result.suite.language for result in results if result.suite]))


def compute_mean_estimate(results: Sequence[TaskResult], is_resampled: bool) -> MetricEstimate:
    """Return the mean score of one system's `results`. `is_resampled` adds the resamples that a paired test needs."""
    if len(results) > 1 and all(result.suite for result in results):
        estimates = [result.bootstrap_estimate for result in results]
        return average_correlated_estimates(estimates, compute_suite_weights(results))
    return average_estimates([result.bootstrap_estimate if is_resampled else result.estimate for result in results])
