"""The report section that plots the score against the cost of the evaluation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from more_itertools import map_reduce

from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry
from lm_eval_structured.analysis.rendering.figures import Point, ReportFigure, build_numbered_scatter_plot
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable
from lm_eval_structured.analysis.report.ranking_sections import select_main_leaderboards
from lm_eval_structured.analysis.report.section import INTERVAL_CAPTION, PanelItem, ReportPanel, ReportSection

_INTRODUCTION = (
    "The cost of a group is the sum over its tasks. Seconds depend on the hardware, so each device has its own figure. "
    "A result that was read from the cache has no cost, and is not shown."
)
_UNKNOWN_DEVICE = "an unknown device"


class _EntryCost(NamedTuple):
    number: int  # The label of the entry in the figures.
    entry: LeaderboardEntry
    seconds: float
    input_tokens: int | None
    devices: tuple[str, ...]


def build_cost_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    panels = []
    for leaderboard in select_main_leaderboards(leaderboards):
        if costs := list(_collect_costs(leaderboard)):
            items: list[PanelItem] = [*_build_figures(leaderboard, costs), _build_table(leaderboard, costs)]
            panels.append(ReportPanel(leaderboard.title, items))
    if len(panels) == 1:
        return ReportSection("Cost", _INTRODUCTION, panels)
    return ReportSection("Cost", _INTRODUCTION, [], panels)


def _collect_costs(leaderboard: Leaderboard) -> Iterator[_EntryCost]:
    """Yield the total cost of each entry whose results all record one."""
    entries = [entry for entry in leaderboard.entries if all(result.metadata.cost for result in entry.results)]
    for number, entry in enumerate(entries, 1):
        costs = [result.metadata.cost for result in entry.results if result.metadata.cost]
        token_counts = [cost.input_tokens for cost in costs if cost.input_tokens is not None]
        yield _EntryCost(
            number,
            entry,
            seconds=sum(cost.seconds for cost in costs),
            input_tokens=sum(token_counts) if len(token_counts) == len(costs) else None,
            devices=tuple(sorted({cost.device or _UNKNOWN_DEVICE for cost in costs})),
        )


def _build_figures(leaderboard: Leaderboard, costs: Sequence[_EntryCost]) -> Iterator[ReportFigure]:
    """Yield the figures that have at least two points. An entry that ran on several devices is in none of seconds."""
    timed_costs = [cost for cost in costs if len(cost.devices) == 1]
    values_by_axis: dict[str, list[tuple[_EntryCost, float | None]]] = {
        f"seconds on {device}": [(cost, cost.seconds) for cost in device_costs]
        for device, device_costs in map_reduce(timed_costs, lambda cost: cost.devices[0]).items()
    }
    values_by_axis["input tokens"] = [(cost, cost.input_tokens) for cost in costs]
    for axis_label, values in values_by_axis.items():
        series: dict[str, dict[int, Point]] = {}
        for cost, value in values:
            if value:  # The axis is logarithmic.
                entry = cost.entry
                points = series.setdefault(f"{entry.family}, {entry.mode}".removesuffix(", score"), {})
                points[cost.number] = Point(value, entry.estimate.value, *entry.estimate.interval)
        if sum(map(len, series.values())) > 1:
            yield build_numbered_scatter_plot(
                f"Score by {axis_label}: {leaderboard.title}",
                f"The numbers refer to the table. {INTERVAL_CAPTION}",
                dict(sorted(series.items())),
                (axis_label, leaderboard.metric_display_name),
            )


def _build_table(leaderboard: Leaderboard, costs: Sequence[_EntryCost]) -> ReportTable:
    columns = ["number", "system", "family", leaderboard.metric_display_name, "seconds", "input tokens", "device"]
    rows: list[list[Cell]] = [
        [number, entry.name, entry.family, entry.estimate.value, seconds, input_tokens, "; ".join(devices)]
        for number, entry, seconds, input_tokens, devices in costs
    ]
    return ReportTable(f"Cost: {leaderboard.title}", columns, rows).drop_empty_columns()
