"""The lm_eval group of a suite, whose score is a mean over languages."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval.api.group import Group

from lm_eval_structured.config.suites import SuiteMember, compute_language_weights
from lm_eval_structured.utils.log import logger

_MAX_LOGGED_MEMBERS = 5


class SuiteGroup(Group):
    def aggregate(self, task_metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """Return the mean of the members' main metrics over languages, and how many members lacked demonstrations.

        The mean is named `score`, unless the main metric is a loss, whose name it then keeps.
        """
        tasks = self.get_all_tasks()
        if not all(getattr(task, "suite_member", None) for task in tasks):  # a user's task overrides a member
            return super().aggregate(task_metrics)
        results = [task_metrics[task.task_name] for task in tasks]
        metrics = {
            "alias": self.alias or self.name,
            "name": self.name,
            "sample_len": sum(result["sample_len"] for result in results),
        }
        metric_names = [task.get_main_metric().name for task in tasks]
        values: list[Any] = [result.get(f"{name},none") for result, name in zip(results, metric_names, strict=True)]
        if not all(isinstance(value, float) for value in values):  # --predict_only, or a sample with only one class
            return metrics
        stderrs = [result.get(f"{name}_stderr,none") for result, name in zip(results, metric_names, strict=True)]
        members = [task.suite_member for task in tasks]
        name = "score" if tasks[0].higher_is_better().get(metric_names[0]) else metric_names[0]
        weights = compute_language_weights([member.language for member in members])
        metrics[f"{name},none"] = math.sumprod(weights, values)
        metrics[f"{name}_stderr,none"] = compute_group_stderr(members, stderrs)
        if num_truncated_tasks := self._report_dropped_shots(tasks):
            metrics["tasks_with_fewer_shots,none"] = num_truncated_tasks
        return metrics

    def _report_dropped_shots(self, tasks: Sequence[Any]) -> int:
        """Log a warning about the `tasks` that showed fewer demonstrations than `num_fewshot`. Return their count."""
        truncated_tasks = [task for task in tasks if task.diagnostics.get("shots", math.inf) < task.num_fewshot]
        truncated_tasks.sort(key=lambda task: task.diagnostics["shots"])
        if truncated_tasks:
            logger.warning(
                "%s: %d of %d tasks showed fewer demonstrations than num_fewshot, because of max_length, which can "
                "lower their scores. Fewest: %s. See `diagnostics` in each task's metadata.",
                self.name,
                len(truncated_tasks),
                len(tasks),
                ", ".join(
                    f"{task.task_name} ({task.diagnostics['shots']:.2f} of {task.num_fewshot})"
                    for task in truncated_tasks[:_MAX_LOGGED_MEMBERS]
                ),
            )
        return len(truncated_tasks)


def compute_group_stderr(members: Sequence[SuiteMember], stderrs: Sequence[Any]) -> float | str:
    """Return the standard error of the mean over languages, or "N/A" if any of `stderrs` is not a number.

    Members of one parallel corpus share their sentences, so they are treated as perfectly correlated, which gives an
    upper bound. All other members are independent.
    """
    if not all(isinstance(stderr, float) for stderr in stderrs):
        return "N/A"
    stderr_by_corpus: dict[str | int, float] = defaultdict(float)
    weights = compute_language_weights([member.language for member in members])
    for index, member in enumerate(members):
        stderr_by_corpus[member.parallel_corpus or index] += weights[index] * stderrs[index]
    return math.hypot(*stderr_by_corpus.values())
