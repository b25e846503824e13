"""Report sections on the errors of tagging results: by label, by number of shots, and across runs."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from lm_eval_structured.analysis.confusion import TaggingErrorAnalysis
from lm_eval_structured.analysis.leaderboard import Leaderboard
from lm_eval_structured.analysis.rendering.figures import Point, build_confusion_heatmap, build_dot_plots
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable
from lm_eval_structured.analysis.report.scaling_sections import collect_fewshot_curves
from lm_eval_structured.analysis.report.section import (
    PanelItem,
    ReportPanel,
    ReportSection,
    drop_suite_members,
    iterate_tagging_logs,
    select_top_results,
)
from lm_eval_structured.analysis.results.sample_log import NO_TAG, TaggingLog

_MAX_LABELS = 50  # Per confusion matrix or figure.
_SCORE_COLUMNS = ("precision", "recall", "F1")
_PARTIAL_MATCH_NOTE = (
    "A partial match has the correct span type and an incorrect BIO prefix. It counts as an error, and is also "
    "listed separately."
)


def build_label_error_section(leaderboards: Sequence[Leaderboard], num_plotted: int) -> ReportSection:
    logs = list(iterate_tagging_logs(leaderboards))
    # A suite has too many members to draw figures for each.
    plottable_logs = iterate_tagging_logs(drop_suite_members(leaderboards))
    plotted_results = select_top_results((result for _, result, _ in plottable_logs), num_plotted)
    panels = [
        ReportPanel(title, list(_build_error_items(title, log, result in plotted_results)))
        for title, result, log in logs
    ]
    introduction = (
        f"Counts are summed over runs. A ratio whose denominator is zero is left empty. {_PARTIAL_MATCH_NOTE}"
    )
    return ReportSection("Errors by label", introduction, [], panels)


def build_error_correlation_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    summary_rows: list[list[Cell]] = []
    pair_rows: list[list[Cell]] = []
    for title, result, log in iterate_tagging_logs(leaderboards):
        if result.num_fewshot and (correlations := TaggingErrorAnalysis(log).compute_run_correlations()):
            runs, values = result.signature["runs"].split(","), correlations.values()
            summary_rows.append([title, fmean(values), min(values), max(values)])
            pair_rows += [[title, int(runs[i]), int(runs[j]), value] for (i, j), value in correlations.items()]
    pair_columns = ["result", "run", "other run", "Spearman"]
    tables = [
        ReportTable("Correlation of errors", ["result", "mean", "lowest", "highest"], summary_rows),
        ReportTable("Correlation of errors, by pair of runs", pair_columns, pair_rows, is_collapsed=True),
    ]
    introduction = (
        "The Spearman correlation between the confusion matrices of two runs, excluding their diagonals, measures "
        "whether different demonstrations lead to the same errors."
    )
    return ReportSection("Errors across runs", introduction, [ReportPanel("", tables)] if summary_rows else [])


def build_zero_shot_section(leaderboards: Sequence[Leaderboard], num_plotted: int) -> ReportSection:
    """Return the section that compares each zero-shot result with the same system's result with the most shots."""
    task_leaderboards = [leaderboard for leaderboard in leaderboards if not leaderboard.is_group]
    comparisons = [
        (f"{curves.title}: {name}", entries[0].results[0], entries[-1].results[0])
        for curves in collect_fewshot_curves(task_leaderboards)
        for name, entries in curves.entries_by_series.items()
        if entries[0].num_fewshot == 0
    ]
    plotted_results = select_top_results((result for _, _, result in comparisons if not result.suite), num_plotted)
    panels = []
    for title, zero_shot, few_shot in comparisons:
        if isinstance(zero_shot.sample_log, TaggingLog) and isinstance(few_shot.sample_log, TaggingLog):
            logs = {"0-shot": zero_shot.sample_log, f"{few_shot.num_fewshot}-shot": few_shot.sample_log}
            panels.append(ReportPanel(title, list(_build_recall_items(title, logs, few_shot in plotted_results))))
    introduction = f"Recall is the fraction of a gold tag's words that are tagged correctly. {_PARTIAL_MATCH_NOTE}"
    return ReportSection("Zero-shot against few-shot", introduction, [], panels)


def _build_error_items(title: str, log: TaggingLog, include_figure: bool) -> Iterator[PanelItem]:
    """Yield the confusion matrix of `log`, and its scores by label and by span type."""
    analysis = TaggingErrorAnalysis(log)
    matrix = analysis.confusion_matrix
    predicted_ids = _select_most_frequent(matrix.sum(axis=0) + matrix.sum(axis=1))
    gold_ids = [label_id for label_id in predicted_ids if matrix[label_id].any()]
    counts = matrix[np.ix_(gold_ids, predicted_ids)]
    gold_labels = [log.labels[label_id] for label_id in gold_ids]
    predicted_labels = [log.labels[label_id] for label_id in predicted_ids]
    matrix_title = f"Confusions: {title}"
    caption = f"Only the {_MAX_LABELS} most frequent tags are shown." if len(log.labels) > _MAX_LABELS else ""
    if include_figure:
        fractions = counts / matrix[gold_ids].sum(axis=1, keepdims=True)
        yield build_confusion_heatmap(matrix_title, caption, gold_labels, predicted_labels, fractions)
    matrix_rows = [[label, *row] for label, row in zip(gold_labels, counts.tolist(), strict=True)]
    matrix_columns = ["gold / predicted", *predicted_labels]
    yield ReportTable(matrix_title, matrix_columns, matrix_rows, caption, is_matrix=True, is_collapsed=include_figure)

    partial_match_rates = analysis.compute_partial_match_rates()
    label_rows = [
        [label, *scores, partial_match_rates.get(label)]
        for label, scores in analysis.compute_label_scores().items()
        if label != NO_TAG
    ]
    label_columns = ["label", "gold words", *_SCORE_COLUMNS, "partial"]
    yield ReportTable(f"Labels: {title}", label_columns, label_rows).drop_empty_columns()
    if log.is_bio:
        span_rows = [[span_type, *scores] for span_type, scores in analysis.compute_span_type_scores().items()]
        yield ReportTable(f"Span types: {title}", ["type", "gold spans", *_SCORE_COLUMNS], span_rows)


def _build_recall_items(title: str, logs: Mapping[str, TaggingLog], include_figure: bool) -> Iterator[PanelItem]:
    """Yield the recall and partial match rate of each label in `logs`, which cover the same sentences."""
    columns: dict[str, dict[str, float]] = {}
    for name, log in logs.items():
        analysis = TaggingErrorAnalysis(log)
        label_scores = analysis.compute_label_scores()
        columns[name] = {label: scores.recall for label, scores in label_scores.items() if scores.recall is not None}
        if partial_match_rates := analysis.compute_partial_match_rates():
            columns[f"{name}, partial"] = partial_match_rates
    supports = {label: scores.support for label, scores in label_scores.items() if scores.support}
    title = f"Recall by label: {title}"
    if include_figure:
        labels = list(supports)
        plotted_labels = [labels[index] for index in _select_most_frequent(np.array(list(supports.values())))]
        series = {
            name: [Point(label, rates[label]) for label in plotted_labels if label in rates]
            for name, rates in columns.items()
        }
        yield from build_dot_plots(title, "", series, "fraction of the gold tag's words", {})
    rows = [[label, support, *(rates.get(label) for rates in columns.values())] for label, support in supports.items()]
    yield ReportTable(title, ["label", "gold words", *columns], rows, is_collapsed=include_figure)


def _select_most_frequent(counts: np.ndarray) -> list[int]:
    """Return the indices of the `_MAX_LABELS` largest `counts`, in ascending index order."""
    return sorted(np.argsort(-counts, kind="stable")[:_MAX_LABELS].tolist())
