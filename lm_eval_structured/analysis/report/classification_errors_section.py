"""The report section on the errors of classification results: confusion matrices, and scores by label."""

from collections.abc import Iterator, Sequence

import numpy as np

from lm_eval_structured.analysis.confusion import ClassificationErrorAnalysis
from lm_eval_structured.analysis.leaderboard import Leaderboard
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable
from lm_eval_structured.analysis.report.section import ReportPanel, ReportSection
from lm_eval_structured.analysis.results.sample_log import ClassificationLog

_MAX_MATRIX_LABELS = 20
_INTRODUCTION = (
    "The prediction is the label with the highest score, without calibration. Only texts with exactly one gold label "
    "are counted. A ratio whose denominator is zero is left empty."
)


def build_classification_error_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    panels = []
    for leaderboard in leaderboards:
        if leaderboard.is_group:
            continue
        for entry in leaderboard.entries:
            log = entry.results[0].sample_log
            if not isinstance(log, ClassificationLog) or entry.mode == "generate":
                continue
            analysis, title = ClassificationErrorAnalysis(log), f"{leaderboard.title}: {entry.name}"
            if analysis.confusion_matrix.any():
                tables = [*_build_matrix_tables(title, analysis), _build_label_table(title, analysis)]
                panels.append(ReportPanel(title, tables))
    return ReportSection("Classification errors", _INTRODUCTION, [], panels)


def _build_matrix_tables(title: str, analysis: ClassificationErrorAnalysis) -> Iterator[ReportTable]:
    """Yield the confusion matrix. A large one is a download, and the page shows its most frequent confusions."""
    matrix, labels = analysis.confusion_matrix, analysis.labels
    gold_ids = np.flatnonzero(matrix.any(axis=1)).tolist()
    is_large = len(labels) > _MAX_MATRIX_LABELS
    if is_large and (shown_ids := analysis.select_most_confused_labels(_MAX_MATRIX_LABELS)):
        rows: list[list[Cell]] = []
        for label_id in shown_ids:
            if label_id in gold_ids:
                counts = matrix[label_id, shown_ids].tolist()
                rows.append([labels[label_id], *counts, int(matrix[label_id].sum()) - sum(counts)])
        columns = ["gold / predicted", *(labels[label_id] for label_id in shown_ids), "(other labels)"]
        caption = f"These {len(shown_ids)} of the {len(labels)} labels are those of the most frequent confusions."
        yield ReportTable(f"Most frequent confusions: {title}", columns, rows, caption, is_matrix=True)
    rows = [[labels[label_id], *matrix[label_id].tolist()] for label_id in gold_ids]
    yield ReportTable(
        f"Confusions: {title}", ["gold / predicted", *labels], rows, is_matrix=True, is_download_only=is_large
    )


def _build_label_table(title: str, analysis: ClassificationErrorAnalysis) -> ReportTable:
    rows: list[list[Cell]] = [
        [label, *scores, *(analysis.find_most_frequent_error(label_id) or (None, None))]
        for label_id, (label, scores) in enumerate(analysis.compute_label_scores().items())
        if scores.f1 is not None  # The label is neither gold nor predicted otherwise.
    ]
    columns = ["label", "gold texts", "precision", "recall", "F1", "most frequent error", "its count"]
    return ReportTable(f"Labels: {title}", columns, rows).drop_empty_columns()
