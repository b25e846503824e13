"""The summary table that `lm-eval-structured run` prints last: one row for each task and group."""

from collections.abc import Iterator, Mapping
from typing import Any

from tabulate import tabulate

from lm_eval_structured.harness.base_task import MainMetric
from lm_eval_structured.utils.log import escape_control_characters

type Results = Mapping[str, Any]  # as `lm_eval.simple_evaluate` returns them

_HEADER = ("task", "metric", "value", "stderr", "baseline")
_DIAGNOSTIC_FORMATS = {"shots": ".2f", "unknown_words": ".4f"}  # further columns, for the members of suites


def select_main_metrics(results: Results, task_metrics: Mapping[str, MainMetric]) -> dict[str, MainMetric | None]:
    """Return the main metric of each task in `task_metrics`, and of each group that consists only of such tasks.

    A group's main metric is its first aggregate, or None if it has none. A group is listed after its members.
    """
    subtasks = results.get("group_subtasks", {})

    def iterate_members(name: str) -> Iterator[str]:
        for member in subtasks.get(name, ()):
            yield from iterate_members(member)
        yield name

    members = {member for names in subtasks.values() for member in names}
    roots = [name for name in results["results"] if name not in members]
    selected: dict[str, MainMetric | None] = {}
    for name in (member for root in roots for member in iterate_members(root)):
        if name in task_metrics:
            selected[name] = task_metrics[name]
        elif subtasks.get(name) and all(member in selected for member in subtasks[name]):
            aggregates = [key.removesuffix(",none") for key in results["results"][name] if key.endswith(",none")]
            selected[name] = MainMetric(aggregates[0], None, None) if aggregates else None
    return selected


def format_summary(results: Results, main_metrics: Mapping[str, MainMetric | None]) -> str:
    """Format the value, standard error and baseline of each of `main_metrics`, the result of `select_main_metrics`."""
    configs = results.get("configs", {})
    diagnostics = {name: configs.get(name, {}).get("metadata", {}).get("diagnostics", {}) for name in main_metrics}
    columns = [key for key in _DIAGNOSTIC_FORMATS if any(key in values for values in diagnostics.values())]
    rows = [
        (
            *_format_row(name, results["results"][name], metric),
            *(_format_diagnostic(diagnostics[name], key) for key in columns),
        )
        for name, metric in main_metrics.items()
        if metric
    ]
    return escape_control_characters(tabulate(rows, (*_HEADER, *columns), disable_numparse=True))


def _format_diagnostic(diagnostics: Mapping[str, float], key: str) -> str:
    return format(diagnostics[key], _DIAGNOSTIC_FORMATS[key]) if key in diagnostics else ""


def _format_row(name: str, values: Mapping[str, Any], metric: MainMetric) -> tuple[str, ...]:
    def format_value(metric_name: str) -> str:
        value = values.get(f"{metric_name},none")
        return f"{value:.4f}" if isinstance(value, int | float) else "N/A"

    baseline = ""
    if metric.baseline_metric is not None:
        baseline = f"{format_value(metric.baseline_metric)} ({metric.baseline_metric})"
    elif metric.chance_level is not None:
        baseline = f"{metric.chance_level:.4f} (chance)"
    display_name = values.get("alias") or name
    return display_name, metric.name, format_value(metric.name), format_value(f"{metric.name}_stderr"), baseline
