"""Classification metrics.

Every metric is a function of the texts' weights, so the same code computes the estimate and its bootstrap resamples.
A *description* is a question, statement or name that stands for a label. `answer_mass` is the mean of P(Yes) + P(No).
`*_left_out` counts the descriptions whose metric is undefined. `acc_calibrated` is the accuracy after subtracting each
description's mean score.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.methods.classification.decision_rules import (
    append_none_class,
    compute_ensemble_log_odds,
    group_columns_by_label,
    normalize_choice_scores,
    select_best_label,
    select_labels_above_threshold,
)
from lm_eval_structured.methods.classification.descriptions import select_descriptions
from lm_eval_structured.methods.classification.schema import Family, Mode
from lm_eval_structured.metrics.bootstrap import resample_weights

# Maps weights [resamples, texts] to values [resamples], which are NaN where the metric is undefined.
type Statistic = Callable[[np.ndarray], np.ndarray]

MIN_ANSWER_MASS = 0.01  # a lower `answer_mass` causes a warning, and a note in reports
_MIN_ROW_LENGTH_FOR_LOOP = 128


class DocumentResult(NamedTuple):
    """The inputs of the metrics for one text. Sample logs store it as a list, so the field order is fixed."""

    text_index: int  # the text's index in its split
    labels: Sequence[str]  # the gold labels
    scores: Sequence[float]  # for each description; a generated answer is 1, -1 or 0
    answer_mass: float | None  # None unless a language model scores Yes and No
    truncated: bool
    shots: int  # the number of few-shot examples after truncation


class MetricSummary(NamedTuple):
    metrics: dict[str, float | str]
    by_description: list[float | None]  # each description's AUC or balanced accuracy; None where it is undefined


def build_auc(is_positive: np.ndarray, scores: np.ndarray) -> Statistic:
    """Build the ROC AUC: the fraction of (positive, negative) pairs that `scores` orders correctly. Ties count half."""
    thresholds = np.unique(scores[is_positive])
    num_negative_bins = len(thresholds) + 1
    # A sparse matrix sums the weights into bins: first those of the negatives, then one for the positives at each
    # threshold. A negative gives half its weight to the first threshold >= its score, and half to the first one above.
    left, right = np.searchsorted(thresholds, scores, "left"), np.searchsorted(thresholds, scores, "right")
    bins = np.where(is_positive, num_negative_bins + left, [left, right]).T.flatten()
    entries = np.full(len(bins), 0.5), bins, np.arange(0, len(bins) + 1, 2)
    bin_matrix = csc_array(entries, shape=(num_negative_bins + len(thresholds), len(scores)))
    bin_matrix.sum_duplicates()

    def compute_auc(weights: np.ndarray) -> np.ndarray:
        negatives, positives = np.split(bin_matrix @ weights.T, [num_negative_bins])
        negatives_below = _accumulate_rows(negatives)
        num_ordered_pairs = np.einsum("lr,lr->r", positives, negatives_below[:-1])
        return _divide_or_nan(num_ordered_pairs, positives.sum(axis=0) * negatives_below[-1])

    return compute_auc


def _accumulate_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows.cumsum(axis=0)`. For long rows, use an in-place loop, which is several times as fast."""
    if rows.shape[1] < _MIN_ROW_LENGTH_FOR_LOOP:
        return rows.cumsum(axis=0)
    for previous_row, row in pairwise(rows):
        row += previous_row
    return rows


def build_balanced_accuracy(is_positive: np.ndarray, scores: np.ndarray) -> Statistic:
    """Build the mean recall of Yes and No. A score of 0, for a completion that says neither, is incorrect."""
    is_true_positive, is_true_negative = is_positive & (scores > 0), ~is_positive & (scores < 0)

    def compute_balanced_accuracy(weights: np.ndarray) -> np.ndarray:
        yes_recall = _divide_or_nan(weights @ is_true_positive, weights @ is_positive)
        no_recall = _divide_or_nan(weights @ is_true_negative, weights @ ~is_positive)
        return (yes_recall + no_recall) / 2

    return compute_balanced_accuracy


def build_mean(statistics: Iterable[Statistic]) -> Statistic:
    """Build the mean of those `statistics` that are defined."""
    terms = list(statistics)
    return lambda weights: _compute_nanmean(np.stack([statistic(weights) for statistic in terms], axis=1))


def build_accuracy(gold: np.ndarray, predicted: np.ndarray) -> Statistic:
    """Build the accuracy on the texts that have a gold label. `gold` and `predicted` are [texts, labels] masks."""
    is_correct, has_label = (gold & predicted).any(axis=1), gold.any(axis=1)
    return lambda weights: _divide_or_nan(weights @ is_correct, weights @ has_label)


def build_f1(gold: np.ndarray, predicted: np.ndarray, is_weighted: bool) -> Statistic:
    """Build the mean F1 of the labels in `gold` or `predicted`. If `is_weighted`, weight each by its gold count."""
    indicators = np.hstack([gold, predicted, gold & predicted], dtype=float)

    def compute_f1(weights: np.ndarray) -> np.ndarray:
        support, num_predicted, num_correct = np.hsplit(weights @ indicators, 3)
        f1_by_label = _divide_or_nan(2 * num_correct, support + num_predicted)
        if is_weighted:
            return _divide_or_nan(np.nansum(f1_by_label * support, 1), support.sum(1))
        return _compute_nanmean(f1_by_label)

    return compute_f1


def build_log_loss(gold: np.ndarray, scores: np.ndarray, columns_by_label: Sequence[Sequence[int]]) -> Statistic:
    """Build the cross-entropy of the log-odds `scores` in nats, averaged within each label and then over labels."""
    signs = np.where(gold, -1, 1)
    losses_by_label = [
        np.logaddexp(0, signs[:, [label_id]] * scores[:, columns]).mean(axis=1)
        for label_id, columns in enumerate(columns_by_label)
    ]
    losses = np.mean(losses_by_label, axis=0)
    return lambda weights: weights @ losses / weights.sum(axis=1)


def build_statistic(
    metric: str,
    gold: np.ndarray,
    scores: np.ndarray,
    columns_by_label: Sequence[Sequence[int]],
    is_multi_label: bool = False,
) -> Statistic:
    """Build the `metric` `auc`, `balanced_acc`, `acc`, `macro_f1`, `log_loss` or `weighted_f1`.

    `gold` is a [texts, labels] mask, and `scores` is [texts, descriptions], after `normalize_choice_scores` in choice
    mode. Only `weighted_f1` reads `is_multi_label`.
    """
    if metric == "log_loss":
        return build_log_loss(gold, scores, columns_by_label)
    if metric == "acc":
        return build_accuracy(gold, select_best_label(compute_ensemble_log_odds(scores, columns_by_label)))
    if metric == "macro_f1":
        predicted = select_best_label(compute_ensemble_log_odds(scores, columns_by_label))
        has_label = gold.any(axis=1, keepdims=True)  # no label is correct for a text of the none class
        return build_f1(gold, predicted & has_label, is_weighted=False)
    if metric == "weighted_f1":
        predicted = select_labels_above_threshold(compute_ensemble_log_odds(scores, columns_by_label), is_multi_label)
        return build_f1(append_none_class(gold), append_none_class(predicted), is_weighted=True)
    return _build_macro_average(_build_description_statistics(metric, gold, scores, columns_by_label))


def _build_description_statistics(
    metric: str, gold: np.ndarray, scores: np.ndarray, columns_by_label: Sequence[Sequence[int]]
) -> list[list[Statistic]]:
    """Return, for each label, the `metric` (`auc` or `balanced_acc`) of each of its descriptions."""
    build_metric = build_auc if metric == "auc" else build_balanced_accuracy
    return [
        [build_metric(gold[:, label_id], scores[:, column]) for column in columns]
        for label_id, columns in enumerate(columns_by_label)
    ]


def _build_macro_average(description_statistics: list[list[Statistic]]) -> Statistic:
    """Build the mean over labels of the mean over each label's descriptions."""
    return build_mean(map(build_mean, description_statistics))


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _compute_nanmean(values: np.ndarray) -> np.ndarray:
    """Return `np.nanmean(values, axis=1)`, without its warning for a row that is all NaN."""
    return _divide_or_nan(np.nansum(values, axis=1), np.isfinite(values).sum(axis=1))


class ClassificationMetrics:
    """The metrics that one classification task reports. Those that are undefined for its `gold_labels` are omitted."""

    def __init__(
        self,
        dataset_config: DatasetConfig,
        gold_labels: Sequence[Sequence[str]],
        mode: Mode = "score",
        family: Family = "lm",
    ) -> None:
        self._config = dataset_config
        self._mode = mode
        self._has_log_odds = mode == "score" and family != "embedding"  # whether the sigmoid of a score is P(Yes)
        self.descriptions = select_descriptions(dataset_config.label_configs, mode, family)
        self.description_metric = "balanced_acc" if mode == "generate" else "auc"
        self.main_metric: str = dataset_config.main_metric
        if mode == "generate" or (self.main_metric == "weighted_f1" and not self._has_log_odds):
            self.main_metric = self.description_metric
        # `main_metric` is compared with another reported metric, or with a constant. `weighted_f1` has neither.
        self.baseline_metric = "majority" if self.main_metric == "acc" else None
        self.chance_level = 0.5 if self.main_metric == self.description_metric else None

        self._columns_by_label = list(group_columns_by_label(label for label, _ in self.descriptions).values())
        # Whether a metric is defined depends only on the gold labels, so any scores serve to list the metrics.
        gold = self._build_gold_mask(gold_labels)
        statistics, _ = self._build_statistics(gold, np.zeros((len(gold), len(self.descriptions))))
        self.bootstrapped_metrics = list(statistics)  # those that have a standard error
        self.names = [name + suffix for name in self.bootstrapped_metrics for suffix in ("", "_stderr")]
        if mode != "generate" and self.main_metric != dataset_config.main_metric:
            self.names.append("score")  # NaN: without it, a group's mean would silently omit this task
        self.names.append(f"{self.description_metric}_left_out")
        if mode == "generate":
            self.names.append("format_errors")
        elif mode == "score" and family == "lm":
            self.names.append("answer_mass")
        self.names += ["truncated", "shots"]
        if gold.any() and mode != "generate":
            self.names.append("majority")

    def summarize(self, results: Sequence[DocumentResult]) -> MetricSummary:
        """Compute every metric in `names`, and the metric of each description."""
        results = sorted(results, key=lambda result: result.text_index)  # processes may report in any order
        gold = self._build_gold_mask([result.labels for result in results])
        scores = np.array([result.scores for result in results])
        if self._mode == "choice":
            scores = normalize_choice_scores(scores)
        statistics, description_statistics = self._build_statistics(gold, scores)
        unit_weights = np.ones((1, len(results)))
        description_values = [statistic(unit_weights).item() for statistic in description_statistics]
        metrics: dict[str, float | str] = {
            f"{self.description_metric}_left_out": int(np.isnan(description_values).sum()),
            "score": np.nan,
            "format_errors": float(np.mean(scores == 0)),
            "majority": float(gold.sum(axis=0).max() / max(1, gold.any(axis=1).sum())),
            "answer_mass": float(np.mean([result.answer_mass or 0 for result in results])),
            "truncated": float(np.mean([result.truncated for result in results])),
            "shots": float(np.mean([result.shots for result in results])),
        }
        resamples: dict[str, list[np.ndarray]] = {name: [] for name in statistics}
        for weights in resample_weights(len(results)):
            for name, statistic in statistics.items():
                resamples[name].append(statistic(weights))
        for name, statistic in statistics.items():
            metrics[name] = statistic(unit_weights).item()
            stderr = float(np.nanstd(np.concatenate(resamples[name]), ddof=1)) if len(results) > 1 else "N/A"
            metrics[f"{name}_stderr"] = stderr
        return MetricSummary(metrics, [None if np.isnan(value) else value for value in description_values])

    def _build_statistics(self, gold: np.ndarray, scores: np.ndarray) -> tuple[dict[str, Statistic], list[Statistic]]:
        """Return the task's defined statistics by name, and the statistic of each description."""
        by_label = _build_description_statistics(self.description_metric, gold, scores, self._columns_by_label)
        statistics = {self.description_metric: _build_macro_average(by_label)}
        if self._mode != "generate":
            statistics |= self._build_ensemble_statistics(gold, scores)
        unit_weights = np.ones((1, len(gold)))
        statistics = {
            name: statistic for name, statistic in statistics.items() if np.isfinite(statistic(unit_weights).item())
        }
        return statistics, list(chain.from_iterable(by_label))

    def _build_ensemble_statistics(self, gold: np.ndarray, scores: np.ndarray) -> dict[str, Statistic]:
        """Return the statistics that combine all descriptions of a label."""
        config, columns_by_label = self._config, self._columns_by_label
        statistics = {}
        if self._mode != "choice":  # a label has only one name
            log_odds = compute_ensemble_log_odds(scores, columns_by_label)
            statistics["auc_ensemble"] = build_mean(map(build_auc, gold.T, log_odds.T, strict=True))
        statistics["acc"] = build_statistic("acc", gold, scores, columns_by_label)
        if (gold != gold[0]).any():  # these need at least two classes
            statistics["acc_calibrated"] = build_statistic("acc", gold, scores - scores.mean(axis=0), columns_by_label)
            statistics["macro_f1"] = build_statistic("macro_f1", gold, scores, columns_by_label)
        if self._has_log_odds:
            statistics["log_loss"] = build_log_loss(gold, scores, columns_by_label)
        if self._has_log_odds and (config.none_label is not None or config.main_metric == "weighted_f1"):
            statistics["weighted_f1"] = build_statistic(
                "weighted_f1", gold, scores, columns_by_label, config.is_multi_label
            )
        if config.main_metric in statistics:  # `auc` is not among them, and is not repeated
            statistics["score"] = statistics[config.main_metric]
        return statistics

    def _build_gold_mask(self, gold_labels: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the [texts, labels] mask of `gold_labels`."""
        all_labels = list(self._config.label_configs)
        return np.array([[label in labels for label in all_labels] for labels in gold_labels])
