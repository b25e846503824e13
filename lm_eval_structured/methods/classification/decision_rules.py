"""Converts the scores of label descriptions to predicted labels. Every array has one row for each text."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import log_softmax


def group_columns_by_label(column_labels: Iterable[str]) -> dict[str, list[int]]:
    """Map each label to the score columns of its descriptions. `column_labels` has the label of each description."""
    columns_by_label: dict[str, list[int]] = {}
    for column, label in enumerate(column_labels):
        columns_by_label.setdefault(label, []).append(column)
    return columns_by_label


def normalize_choice_scores(scores: np.ndarray) -> np.ndarray:
    """Convert the log-probabilities of the labels' names to those of a choice among these labels only.

    This keeps each text's best label, and makes one label's scores comparable between texts, as an AUC requires.
    """
    return log_softmax(scores, axis=1)


def compute_ensemble_log_odds(scores: np.ndarray, columns_by_label: Sequence[Sequence[int]]) -> np.ndarray:
    """Return [texts, labels]: the log-odds of the mean P(Yes) of each label's descriptions.

    `scores` ([texts, descriptions]) are log-odds too. Unlike probabilities, they do not round to a tie near 0 or 1.
    """
    log_yes, log_no = -np.logaddexp(0, -scores), -np.logaddexp(0, scores)
    logsumexp = np.logaddexp.reduce
    log_odds = [
        logsumexp(log_yes[:, columns], axis=1) - logsumexp(log_no[:, columns], axis=1) for columns in columns_by_label
    ]
    return np.stack(log_odds, axis=1)


def select_best_label(log_odds: np.ndarray) -> np.ndarray:
    """Return a [texts, labels] mask of each text's most probable label. A tie goes to the first label."""
    return np.arange(log_odds.shape[1]) == log_odds.argmax(axis=1)[:, None]


def select_labels_above_threshold(log_odds: np.ndarray, is_multi_label: bool) -> np.ndarray:
    """Return a [texts, labels] mask of the labels whose P(Yes) exceeds 0.5, as in Yin et al. (2019).

    Unless `is_multi_label` is set, only a text's most probable label can be selected.
    """
    if is_multi_label:
        return log_odds > 0
    return (log_odds > 0) & select_best_label(log_odds)


def append_none_class(label_mask: np.ndarray) -> np.ndarray:
    """Append a column to `label_mask` ([texts, labels]) that is true for the texts without any label."""
    return np.column_stack([label_mask, ~label_mask.any(axis=1)])
