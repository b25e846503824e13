"""The report section on classification, with scores by dataset, label and description."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from more_itertools import map_reduce

from lm_eval_structured.analysis.groups import ZSC_GROUP
from lm_eval_structured.analysis.leaderboard import (
    Leaderboard,
    LeaderboardEntry,
    find_differing_compute_dtypes,
)
from lm_eval_structured.analysis.metric_names import DESCRIPTION_METRICS
from lm_eval_structured.analysis.rendering.figures import Point, ReportFigure, build_dot_plots, build_scatter_plot
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable
from lm_eval_structured.analysis.report.section import INTERVAL_CAPTION, ReportPanel, ReportSection
from lm_eval_structured.analysis.results.task_result import TaskResult

_INTRODUCTION = (
    "The descriptions of a label are its Yes/No questions, its statements or its name, depending on the model family "
    "and the mode. The score of a label is the mean score of its descriptions, and its spread is their highest score "
    "minus their lowest. A dataset on which a system was meta-tuned is marked as seen, and is excluded from means and "
    "figures."
)


def build_classification_section(leaderboards: Sequence[Leaderboard], num_plotted: int) -> ReportSection:
    datasets, panels = [], []
    for leaderboard in leaderboards:
        if leaderboard.is_group and leaderboard.name == ZSC_GROUP:
            panels.append(ReportPanel(leaderboard.title, list(_build_group_figures(leaderboard, num_plotted))))
        elif not leaderboard.is_group and leaderboard.top_results[0].description_scores:
            datasets.append(leaderboard)
    for same_metric_group in map_reduce(datasets, _get_description_metric_name).values():
        panels.append(ReportPanel("", [_build_dataset_table(same_metric_group)]))
    dataset_panels = [ReportPanel(dataset.title, _build_label_tables(dataset)) for dataset in datasets]
    return ReportSection("Classification", _INTRODUCTION, panels, dataset_panels)


def _build_group_figures(leaderboard: Leaderboard, num_plotted: int) -> Iterator[ReportFigure]:
    """Yield the scores by dataset, and the spread between descriptions for the `num_plotted` best systems."""
    metric_name = leaderboard.metric_display_name
    series = {
        entry.name: [Point(result.task, result.score, *result.estimate.interval) for result in entry.results]
        for entry in leaderboard.entries
    }
    title = f"{metric_name} by dataset: {leaderboard.title}"
    for figure in build_dot_plots(title, INTERVAL_CAPTION, series, metric_name, leaderboard.baselines):
        yield replace(figure, file_stem=_get_file_stem(figure.title))
    spread_series = {
        entry.name: points for entry in leaderboard.entries[:num_plotted] if (points := _get_score_ranges(entry))
    }
    if spread_series:
        caption = "Each point is a label. Its distance from the diagonal shows how much its score depends on wording."
        metric_name = _get_description_metric_name(leaderboard)
        axis_labels = f"{metric_name} of a label's worst description", f"{metric_name} of its best description"
        title = f"Spread between descriptions: {leaderboard.title}"
        yield build_scatter_plot(title, caption, spread_series, axis_labels)


def _get_score_ranges(entry: LeaderboardEntry) -> list[Point]:
    """Return the (lowest, highest) description score of each label that has several descriptions."""
    score_lists = (scores for result in entry.results for scores in _group_scores_by_label(result).values())
    return [Point(min(scores), max(scores)) for scores in score_lists if len(scores) > 1]


def _build_dataset_table(leaderboards: Sequence[Leaderboard]) -> ReportTable:
    rows = []
    for leaderboard in leaderboards:
        compute_dtypes = find_differing_compute_dtypes(leaderboard.entries)
        for entry in leaderboard.entries:
            result = entry.results[0]
            metric = "auc" if "auc" in result.metrics else "balanced_acc"
            if metric not in result.metrics:
                continue
            estimate = result.select_metric(metric).estimate
            spreads = [point.value - float(point.x) for point in _get_score_ranges(entry)]
            rows.append(
                [
                    leaderboard.title,
                    entry.name,
                    compute_dtypes.get(entry),
                    estimate.value,
                    *estimate.interval,
                    result.metrics.get("acc"),
                    result.metrics.get("macro_f1"),
                    fmean(spreads) if spreads else None,
                    entry.notes,
                ]
            )
    metric_name = _get_description_metric_name(leaderboards[0])
    title = f"{metric_name} by dataset"
    columns = ["dataset", "system", "compute dtype", metric_name, "low", "high", "accuracy", "macro-F1"]
    columns += ["mean spread", "notes"]
    return ReportTable(title, columns, rows, file_stem=_get_file_stem(title)).drop_empty_columns()


def _build_label_tables(leaderboard: Leaderboard) -> list[ReportTable]:
    """Return the tables of the scores by label and by description."""
    results = [entry.results[0] for entry in leaderboard.entries]
    system_names = [f"{entry.name} (seen)" if entry.results[0].is_seen else entry.name for entry in leaderboard.entries]
    label_rows: list[list[Cell]] = [
        [label, system_name, len(scores), fmean(scores), min(scores), max(scores), max(scores) - min(scores)]
        for system_name, result in zip(system_names, results, strict=True)
        for label, scores in _group_scores_by_label(result).items()
    ]
    label_rows.sort(key=lambda row: str(row[0]))
    description_rows = [
        [*description, *(result.description_scores.get(description) for result in results)]
        for description in dict.fromkeys(description for result in results for description in result.description_scores)
    ]
    metric_name = _get_description_metric_name(leaderboard)
    label_columns = ["label", "system", "descriptions", metric_name, "lowest", "highest", "spread"]
    description_columns = ["label", "description", *system_names]
    return [
        ReportTable(f"{metric_name} by label: {leaderboard.title}", label_columns, label_rows),
        ReportTable(f"{metric_name} by description: {leaderboard.title}", description_columns, description_rows),
    ]


def _group_scores_by_label(result: TaskResult) -> dict[str, list[float]]:
    scores_by_label: dict[str, list[float]] = {}
    for (label, _), score in result.description_scores.items():
        scores_by_label.setdefault(label, []).append(score)
    return scores_by_label


def _get_description_metric_name(leaderboard: Leaderboard) -> str:
    return DESCRIPTION_METRICS.get(leaderboard.main_metric, DESCRIPTION_METRICS["auc"])


def _get_file_stem(title: str) -> str:
    """Respell `title` so that output file names, such as `auc-by-data-set.csv`, stay the same across versions."""
    return title.replace("by dataset", "by-data-set", 1)
