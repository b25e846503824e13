"""Compares the tagging metrics with seqeval and with independently computed values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import sem
from seqeval.metrics import accuracy_score, f1_score, precision_score, recall_score

from lm_eval_structured.data.bio import build_bio_labels, convert_to_bio
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.metrics.tagging import (
    MajorityBaselines,
    TaggingMetrics,
    compute_bootstrap_stderr,
    compute_mean_over_runs,
    compute_run_scores,
    compute_run_stderr,
    count_correct_spans,
    count_correct_words,
    count_matches,
    mark_span_starts,
)


def compute_scores(gold, predicted):
    counts = [count_matches(*pair, is_bio=True) for pair in zip(gold, predicted, strict=True)]
    return {name: compute_mean_over_runs([[sentence[name]] for sentence in counts]) for name in counts[0]}


LABELS = build_bio_labels(["A", "creative-work"])
tags = st.sampled_from(LABELS)
tag_pair_sentences = st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=8), min_size=1, max_size=5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(tag_pair_sentences)
def test_span_scores_equal_seqeval(sentences):
    gold, predicted = ([[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1))
    seqeval_metrics = {"acc": accuracy_score, "f1": f1_score, "precision": precision_score, "recall": recall_score}
    assert compute_scores(gold, predicted) == pytest.approx(
        {name: score(gold, predicted) for name, score in seqeval_metrics.items()}
    )


@pytest.mark.parametrize(
    ("given_tags", "expected"),
    [
        ("I-A I-A B-A O I-B I-A", "B-A I-A B-A O B-B B-A"),
        ("S-A S-A B-A I-A E-A B-A E-A", "B-A B-A B-A I-A I-A B-A I-A"),
        ("U-A B-A L-A O", "B-A B-A I-A O"),
    ],
)
def test_convert_to_bio_accepts_other_schemes(given_tags, expected):
    assert " ".join(convert_to_bio(given_tags.split())) == expected


def test_baselines_are_case_sensitive_and_break_ties_by_first_tag():
    baselines = MajorityBaselines([Sentence(("a", "a", "B", "c", "d"), ("Y", "X", "Z", "X", "Y"))])
    assert baselines.predict_majority(["B"]) == ["Y"]
    assert baselines.predict_word_majority(["a", "B", "b", "c"]) == ["Y", "Z", "Y", "X"]


def test_run_stderr_equals_standard_error_of_run_scores():
    assert compute_run_stderr([[(1, 4), (2, 4), (4, 4)], [(0, 6), (3, 6), (5, 6)]]) == pytest.approx(
        sem([0.1, 0.5, 0.9])
    )


def test_bootstrap_resamples_sentences_and_runs():
    is_correct_values = np.random.default_rng(0).integers(2, size=400).tolist()
    assert compute_bootstrap_stderr([[(is_correct, 1)] * 5 for is_correct in is_correct_values]) == pytest.approx(
        sem(is_correct_values), rel=0.08
    )
    runs = [1, 3, 5, 7, 9]
    assert compute_bootstrap_stderr([[(run, 10) for run in runs]] * 50) == pytest.approx(
        sem(runs, ddof=0) / 10, rel=0.08
    )


def test_bootstrap_ignores_sentence_order():
    counts = [[(index % 5, 7), (index % 3, 7)] for index in range(30)]
    assert compute_bootstrap_stderr(counts) == compute_bootstrap_stderr(counts[::-1])


@given(tag_pair_sentences)
def test_array_counts_equal_per_sentence_counts(sentences):
    gold, predicted = ([[pair[side] for pair in sentence] for sentence in sentences] for side in (0, 1))
    expected = compute_scores(gold, predicted)
    label_ids = np.array([[LABELS.index(tag) for tag in pair] for sentence in sentences for pair in sentence]).T
    sentence_starts = np.cumsum([0, *map(len, sentences[:-1])])
    span_types = [label[2:] or None for label in LABELS]
    span_starts = mark_span_starts(label_ids[0], label_ids[1:], sentence_starts, LABELS, span_types)
    word_counts = count_correct_words(label_ids[0], label_ids[1:], sentence_starts)
    span_counts = count_correct_spans(span_starts, sentence_starts)
    weights = np.ones((1, len(sentences)))
    assert compute_run_scores(word_counts, weights).item() == pytest.approx(expected["acc"])
    assert compute_run_scores(span_counts, weights).item() == pytest.approx(expected["f1"])


@pytest.mark.parametrize(("is_bio", "expected"), [(False, "acc"), (True, "f1")])
def test_main_metric_and_baseline_are_reported(is_bio, expected):
    metrics = TaggingMetrics([Sentence(("a",), ("O",))], TagSet(LABELS, is_bio), num_runs=1)
    assert metrics.main_metric == expected
    assert {expected, f"{expected}_stderr", metrics.baseline_metric} <= metrics.metrics.keys()
