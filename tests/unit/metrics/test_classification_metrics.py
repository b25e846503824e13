"""Compares the classification metrics with worked examples and with scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import accuracy_score, f1_score, log_loss, roc_auc_score

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.methods.classification.decision_rules import append_none_class, select_labels_above_threshold
from lm_eval_structured.metrics.classification import ClassificationMetrics, DocumentResult, build_auc

LABELS = {"a": ["a?"], "b": ["b?", "B?"], "c": ["c?", "C?", "cc?"]}
COLUMNS = {"a": [0], "b": [1, 2], "c": [3, 4, 5]}


def compute_metrics(gold, scores, **fields):
    dataset_config = DatasetConfig(extends="demo/zsc_demo.yaml", labels=LABELS, **fields)
    results = [DocumentResult(index, *pair, 0.5, False, 0) for index, pair in enumerate(zip(gold, scores, strict=True))]
    task_metrics = ClassificationMetrics(dataset_config, gold)
    summary = task_metrics.summarize(results)
    assert summary == task_metrics.summarize(results[::-1])
    return {name: summary.metrics[name] for name in task_metrics.names}


def test_log_loss_equals_scikit_learn():
    generator = np.random.default_rng(0)
    gold, scores = generator.choice(list(LABELS), 30), generator.normal(scale=3, size=(30, 6))
    losses = [[log_loss(gold == label, expit(scores[:, column])) for column in COLUMNS[label]] for label in LABELS]
    metrics = compute_metrics([[label] for label in gold], scores)
    assert metrics["log_loss"] == pytest.approx(np.mean(list(map(np.mean, losses))))


def test_threshold_metrics_are_absent_without_probabilities():
    dataset_config = DatasetConfig(extends="demo/zsc_demo.yaml", labels=LABELS, main_metric="weighted_f1")
    metrics = ClassificationMetrics(dataset_config, [["a"], ["b"]], family="embedding")
    scores = np.eye(2, len(metrics.descriptions))
    results = [DocumentResult(index, [label], scores[index], None, False, 0) for index, label in enumerate("ab")]
    assert metrics.main_metric == "auc"
    assert not {"weighted_f1", "log_loss", "answer_mass"} & set(metrics.names)
    assert "score" in metrics.names
    assert np.isnan(metrics.summarize(results).metrics["score"])


def compute_mean_probabilities(scores):
    return np.stack([expit(scores[:, columns]).mean(axis=1) for columns in COLUMNS.values()], axis=1)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(4, 40))
def test_single_label_metrics_equal_scikit_learn(seed, num_texts):
    generator = np.random.default_rng(seed)
    gold = np.array(["a", "b", *generator.choice(["a", "b", "c"], num_texts - 2)])
    scores = generator.normal(size=(num_texts, 6))
    scores[:, 1] = scores[:, 1].round()  # ties
    present = [label for label in LABELS if label in gold]
    probabilities = compute_mean_probabilities(scores)
    predicted, calibrated = (
        np.array([*LABELS])[values.argmax(1)]
        for values in (probabilities, compute_mean_probabilities(scores - scores.mean(0)))
    )
    expected = {
        "auc": np.mean(
            [
                np.mean([roc_auc_score(gold == label, scores[:, column]) for column in COLUMNS[label]])
                for label in present
            ]
        ),
        "auc_ensemble": np.mean(
            [roc_auc_score(gold == label, probabilities[:, "abc".index(label)]) for label in present]
        ),
        "auc_left_out": 0 if "c" in present else 3,
        "acc": accuracy_score(gold, predicted),
        "acc_calibrated": accuracy_score(gold, calibrated),
        "macro_f1": f1_score(gold, predicted, average="macro"),
        "majority": max(np.mean(gold == label) for label in LABELS),
    }
    actual = compute_metrics([[label] for label in gold], scores.tolist())
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("log_odds", "single", "multi"),
    [
        ([2, 1, -1], [1, 0, 0, 0], [1, 1, 0, 0]),
        ([-3, -1, -2], [0, 0, 0, 1], [0, 0, 0, 1]),
        ([0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1]),  # exactly 0.5 does not exceed it
        ([-1, 3, 3], [0, 1, 0, 0], [0, 1, 1, 0]),
    ],
)
def test_threshold_rule_follows_yin_et_al(log_odds, single, multi):
    actual = [
        append_none_class(select_labels_above_threshold(np.array([log_odds]), is_multi))[0].tolist()
        for is_multi in (False, True)
    ]
    assert actual == [single, multi]


def test_weighted_f1_matches_worked_example():
    # a has recall 1/2 (F1 2/3), the none class has precision 1/2 (F1 2/3), and b is never predicted (F1 0).
    scores_for_a, scores_for_none, scores_for_c = [5] + [-5] * 5, [-5] * 6, [-5] * 3 + [5] * 3
    actual = compute_metrics(
        [["a"], ["a"], [], ["b"]], [scores_for_a, scores_for_none, scores_for_none, scores_for_c], none_label="none"
    )
    assert actual["weighted_f1"] == pytest.approx((2 * 2 / 3 + 2 / 3 + 0) / 4)
    assert actual["acc"] == pytest.approx(2 / 3)  # among the texts that have a label


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_weighted_f1_equals_scikit_learn(is_multi_label):
    generator = np.random.default_rng(1)
    gold_mask = (
        generator.random((80, 3)) < 0.3 if is_multi_label else np.eye(4, 3, dtype=bool)[generator.integers(4, size=80)]
    )
    scores = generator.normal(size=(80, 6)) - 0.3
    probabilities = compute_mean_probabilities(scores)
    predicted = (probabilities > 0.5) & (is_multi_label | (probabilities == probabilities.max(1, keepdims=True)))
    expected = f1_score(*(np.c_[mask, ~mask.any(1)] for mask in (gold_mask, predicted)), average="weighted")
    gold = [[label for label, is_gold in zip(LABELS, row, strict=True) if is_gold] for row in gold_mask]
    actual = compute_metrics(
        gold, scores.tolist(), none_label="none", is_multi_label=is_multi_label, main_metric="weighted_f1"
    )
    assert actual["weighted_f1"] == actual["score"] == pytest.approx(expected)


def test_scores_near_certainty_do_not_tie():
    actual = compute_metrics(
        [["a"], ["b"], ["c"]], [[900, 800, 800, 60, 60, 60], [890, 895, 895, 50, 50, 50], [70] * 3 + [80] * 3]
    )
    assert actual["auc"] == actual["auc_ensemble"] == actual["acc"] == 1


def test_weighted_auc_equals_auc_of_repeated_texts():
    generator = np.random.default_rng(0)
    is_positive, scores, weights = (
        generator.random(50) < 0.4,
        generator.integers(9, size=50),
        generator.integers(4, size=50),
    )
    expected = roc_auc_score(is_positive.repeat(weights), scores.repeat(weights))
    assert build_auc(is_positive, scores)(weights[None].astype(float)).item() == pytest.approx(expected)


def test_accuracy_stderr_approximates_binomial_stderr():
    generator = np.random.default_rng(0)
    actual = compute_metrics(
        [[label] for label in generator.choice([*LABELS], 300)], generator.normal(size=(300, 6)).tolist()
    )
    assert actual["acc_stderr"] == pytest.approx(np.sqrt(actual["acc"] * (1 - actual["acc"]) / 300), rel=0.08)


@pytest.mark.parametrize(
    ("main_metric", "mode", "expected"),
    [
        ("auc", "score", ("auc", None, 0.5)),
        ("acc", "score", ("acc", "majority", None)),
        ("weighted_f1", "score", ("weighted_f1", None, None)),
        ("acc", "generate", ("balanced_acc", None, 0.5)),
    ],
)
def test_main_metric_has_matching_baseline(main_metric, mode, expected):
    dataset_config = DatasetConfig(extends="demo/zsc_demo.yaml", labels=LABELS, main_metric=main_metric)
    metrics = ClassificationMetrics(dataset_config, [["a"], ["b"]], mode)
    assert (metrics.main_metric, metrics.baseline_metric, metrics.chance_level) == expected
    assert metrics.main_metric in metrics.names
