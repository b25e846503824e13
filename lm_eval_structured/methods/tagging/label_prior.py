"""Predicts which labels a model will select, so that a scorer with one request per label scores those first."""

from collections import defaultdict

import numpy as np


class LabelPrior:
    """Counts the labels selected so far: for each word, after each label, and overall."""

    def __init__(self, num_labels: int) -> None:
        self._word_counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(num_labels, np.int64))
        self._transition_counts = np.zeros((num_labels + 1, num_labels), np.int64)  # last row: start of a sentence

    def record_label(self, word: str, previous_label: int, label: int) -> None:
        """Count one occurrence of `label`. `previous_label` is -1 at the start of a sentence."""
        self._word_counts[word.lower()][label] += 1
        self._transition_counts[previous_label, label] += 1

    def rank_labels(self, word: str, previous_label: int) -> np.ndarray:
        """Return each label's rank (0 is rarest) by count for `word`, then after `previous_label`, then overall."""
        transitions = self._transition_counts
        counts = transitions.sum(0), transitions[previous_label], self._word_counts[word.lower()]
        return np.lexsort((-np.arange(transitions.shape[1]), *counts)).argsort()
