"""The layout elements of the report page, and helpers that several sections use."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from more_itertools import map_reduce

from lm_eval_structured.analysis.groups import get_group_protocol
from lm_eval_structured.analysis.leaderboard import Leaderboard
from lm_eval_structured.analysis.rendering.figures import ReportFigure
from lm_eval_structured.analysis.rendering.tables import ReportTable
from lm_eval_structured.analysis.results.sample_log import TaggingLog
from lm_eval_structured.analysis.results.task_result import TaskResult

INTERVAL_CAPTION = "Error bars are 95% intervals."

type PanelItem = ReportTable | ReportFigure


class ReportPanel(NamedTuple):
    """Tables and figures that are displayed together under one heading."""

    title: str
    items: Sequence[PanelItem]
    caption: str = ""


class ReportSection(NamedTuple):
    title: str
    introduction: str
    panels: Sequence[ReportPanel]  # Always visible.
    selectable_panels: Sequence[ReportPanel] = ()  # Visible one at a time, through a drop-down list.


def drop_suite_members(leaderboards: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Return `leaderboards` without those of tasks whose results are all part of a suite's leaderboard.

    A suite has each member's result on the most documents, and also covers the same evaluation on fewer documents.
    """

    def get_evaluation_key(result: TaskResult) -> Hashable:
        return result.system, result.task, frozenset(get_group_protocol(result.signature).items())

    suites = [leaderboard for leaderboard in leaderboards if leaderboard.is_suite]
    covered_keys = {
        get_evaluation_key(result) for suite in suites for entry in suite.entries for result in entry.results
    }
    return [
        leaderboard
        for leaderboard in leaderboards
        if leaderboard.is_group
        or any(get_evaluation_key(entry.results[0]) not in covered_keys for entry in leaderboard.entries)
    ]


def select_top_results(results: Iterable[TaskResult], count_per_task: int) -> set[TaskResult]:
    """Return the `count_per_task` highest-scoring results of each task.

    Figures are slow to render, so per-result figures are limited to these results.
    """
    results_by_task = map_reduce(sorted(results, key=lambda result: -result.score), lambda result: result.task)
    return {result for task_results in results_by_task.values() for result in task_results[:count_per_task]}


def iterate_tagging_logs(leaderboards: Iterable[Leaderboard]) -> Iterator[tuple[str, TaskResult, TaggingLog]]:
    """Yield (title, result, sample log) for each tagging result that has a sample log."""
    for leaderboard in leaderboards:
        if leaderboard.is_group:
            continue
        for entry in leaderboard.entries:
            result = entry.results[0]
            if isinstance(result.sample_log, TaggingLog):
                yield f"{leaderboard.title}: {result.system.name}", result, result.sample_log
