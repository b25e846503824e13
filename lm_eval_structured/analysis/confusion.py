"""Error statistics of a result: the confusion matrix, and scores per label and span type."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from lm_eval_structured.analysis.results.sample_log import ClassificationLog, TaggingLog


class LabelScores(NamedTuple):
    """The scores of one label or span type. A score is None if its denominator is zero."""

    support: int  # Gold occurrences in one run.
    precision: float | None
    recall: float | None
    f1: float | None


class TaggingErrorAnalysis:
    """Error statistics of a sample log, computed from counts that are summed over runs."""

    def __init__(self, log: TaggingLog) -> None:
        self._log = log
        num_labels = len(log.labels)
        # One flattened confusion matrix per run: [runs, gold * predicted].
        self._run_matrices = np.stack(
            [np.bincount(log.gold * num_labels + predicted, minlength=num_labels**2) for predicted in log.predicted]
        )
        self.confusion_matrix = self._run_matrices.sum(axis=0).reshape(num_labels, num_labels)  # [gold, predicted]

    def compute_label_scores(self) -> dict[str, LabelScores]:
        matrix = self.confusion_matrix
        scores = map(self._compute_scores, matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal(), strict=True)
        return dict(zip(self._log.labels, scores, strict=True))

    def compute_partial_match_rates(self) -> dict[str, float]:
        """Return, for each BIO label, the fraction of its words tagged with the correct type but the other prefix."""
        if not self._log.is_bio:
            return {}
        rates = {}
        for label_id, (label, row) in enumerate(zip(self._log.labels, self.confusion_matrix, strict=True)):
            span_type = self._log.span_types[label_id]
            if span_type is not None and row.any():
                rates[label] = float((row[self._get_label_mask(span_type)].sum() - row[label_id]) / row.sum())
        return rates

    def compute_span_type_scores(self) -> dict[str, LabelScores]:
        log = self._log
        gold_starts, predicted_starts, correct_starts = log.find_span_starts()
        gold = np.broadcast_to(log.gold, gold_starts.shape)
        # The numbers of gold, predicted and correct spans, by the label id of their first word.
        span_counts = [
            np.bincount(label_ids, minlength=len(log.labels))
            for label_ids in (gold[gold_starts], log.predicted[predicted_starts], gold[correct_starts])
        ]
        return {
            span_type: self._compute_scores(*(counts[self._get_label_mask(span_type)].sum() for counts in span_counts))
            for span_type in dict.fromkeys(filter(None, log.span_types))
        }

    def compute_run_correlations(self) -> dict[tuple[int, int], float]:
        """Return the Spearman correlation between the confusion matrices of each pair of run indices.

        Only off-diagonal entries in the rows of labels with gold occurrences are used. Runs in which these entries
        are constant are omitted, since their correlation is undefined.
        """
        matrix = self.confusion_matrix
        is_error = ~np.eye(len(matrix), dtype=bool) & matrix.any(axis=1, keepdims=True)
        error_counts = self._run_matrices[:, is_error.ravel()]
        runs = [run for run, counts in enumerate(error_counts) if len(np.unique(counts)) > 1]
        if len(runs) < 2:
            return {}
        # `spearmanr` returns a scalar instead of a matrix for two rows.
        correlations = np.broadcast_to(spearmanr(error_counts[runs], axis=1).statistic, (len(runs), len(runs)))
        return {(runs[i], runs[j]): float(correlations[i, j]) for i, j in combinations(range(len(runs)), 2)}

    def _get_label_mask(self, span_type: str) -> list[bool]:
        return [label_type == span_type for label_type in self._log.span_types]

    def _compute_scores(self, num_gold: np.integer, num_predicted: np.integer, num_correct: np.integer) -> LabelScores:
        scores = _compute_label_scores(num_gold, num_predicted, num_correct)
        return scores._replace(support=scores.support // len(self._run_matrices))


class ClassificationErrorAnalysis:
    """Error statistics of the texts that have exactly one gold label."""

    def __init__(self, log: ClassificationLog) -> None:
        self.labels = log.labels
        is_counted = log.gold.sum(axis=1) == 1
        self.confusion_matrix = np.zeros((len(self.labels), len(self.labels)), dtype=int)  # [gold, predicted]
        np.add.at(self.confusion_matrix, (log.gold[is_counted].argmax(axis=1), log.predict_label_ids()[is_counted]), 1)
        self._error_matrix = self.confusion_matrix - np.diag(self.confusion_matrix.diagonal())

    def compute_label_scores(self) -> dict[str, LabelScores]:
        matrix = self.confusion_matrix
        scores = map(_compute_label_scores, matrix.sum(axis=1), matrix.sum(axis=0), matrix.diagonal(), strict=True)
        return dict(zip(self.labels, scores, strict=True))

    def find_most_frequent_error(self, label_id: int) -> tuple[str, int] | None:
        """Return the label that is most often predicted instead of `label_id` and its count, or None without errors."""
        counts = self._error_matrix[label_id]
        return (self.labels[counts.argmax()], int(counts.max())) if counts.any() else None

    def select_most_confused_labels(self, max_count: int) -> list[int]:
        """Return at most `max_count` label ids: those of the most frequent confusions, in descending order."""
        cell_order = np.argsort(-self._error_matrix, axis=None, kind="stable")[: np.count_nonzero(self._error_matrix)]
        label_id_pairs = np.column_stack(np.unravel_index(cell_order, self._error_matrix.shape))
        return list(dict.fromkeys(label_id_pairs.ravel().tolist()))[:max_count]


def _compute_label_scores(num_gold: np.integer, num_predicted: np.integer, num_correct: np.integer) -> LabelScores:
    return LabelScores(
        support=int(num_gold),
        precision=_divide_counts(num_correct, num_predicted),
        recall=_divide_counts(num_correct, num_gold),
        f1=_divide_counts(2 * num_correct, num_gold + num_predicted),
    )


def _divide_counts(numerator: np.integer, denominator: np.integer) -> float | None:
    return float(numerator / denominator) if denominator else None
