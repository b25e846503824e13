"""Classification results of different model families and modes in one report, and their cost."""

import json
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
from reporting import make_family_outputs, read_report_table, run_analysis, run_compare
from sklearn import metrics as sklearn
from synthetic_logs import build_classification_output, generate_label_scores, write_results

from lm_eval_structured.utils.errors import UserError

METRIC_COLUMNS = {"auc": "AUC", "acc": "accuracy", "macro_f1": "macro-F1"}
# (model, family, mode): separation
METHODS = {("gpt", "lm", "score"): 0.1, ("gpt", "lm", "choice"): 3, ("bart", "nli", "score"): 1.5}


def write_report(directory):
    _, notes = run_analysis("report", directory, "--output", directory, "--figures", 0)
    assert not notes


def read_predictions(directory):
    """Return the gold label and the highest-scoring label of each text in the sample log in `directory`."""
    rows = list(map(json.loads, next(directory.glob("samples_*")).read_text().splitlines()))
    best = [max(map(json.loads, row["filtered_resps"]), key=lambda response: response["score"]) for row in rows]
    return [row["doc"]["labels"][0] for row in rows], [response["label"] for response in best]


@pytest.fixture(scope="module")
def family_report(tmp_path_factory):
    """The directory of the results of `METHODS` and of their report, and the metrics by method."""
    directory, metrics = tmp_path_factory.mktemp("families"), {}
    for seed, ((model, family, mode), separation) in enumerate(METHODS.items()):
        outputs = make_family_outputs(family, mode, separation, seed)
        metrics[model, family, mode] = outputs["zsc_trec"].metrics
        write_results(
            directory / model / mode, model, outputs, True, {"compute_dtype": "float32"}, model_num_parameters=7
        )
    write_report(directory)
    return directory, metrics


def test_leaderboard_ranks_families_and_modes_by_each_metric(family_report):
    directory, metrics = family_report
    rows = read_report_table(directory, "leaderboard-zsc_trec")
    assert len(rows) == len(METHODS)
    for rank, row in enumerate(rows, 1):
        expected = metrics[row["system"], row["family"], row["mode"]]
        assert [row[column] for column in METRIC_COLUMNS.values()] == [expected[name] for name in METRIC_COLUMNS]
        assert row["rank"] == row["AUC rank"] == row["macro-F1 rank"] == rank
    overview = {tuple(row.values())[:3]: list(row.values())[3:] for row in read_report_table(directory, "overview")}
    assert overview == {method: [7, "float32", values["acc"]] for method, values in metrics.items()}


def test_modes_are_ranked_by_accuracy(tmp_path):
    """A constant for each text changes no prediction, and lowers the AUC only in the mode `score`."""
    labels, gold = ["negative", "positive"], np.arange(200) % 2
    text_offsets = np.random.default_rng(0).normal(scale=20, size=(len(gold), 1))
    metrics = {}
    for model, family, mode, separation in [("embedder", "embedding", "score", 4), ("gpt", "lm", "choice", 1)]:
        outputs = {}
        for seed, task in enumerate(["zsc_sst2", "zsc_imdb"]):
            scores = generate_label_scores(gold, len(labels), separation, seed) + text_offsets
            outputs[task] = build_classification_output(task, labels, gold, scores, family, mode)
        write_results(tmp_path / model, model, outputs)
        metrics[model] = {name: fmean(output.metrics[name] for output in outputs.values()) for name in ("acc", "auc")}
    assert metrics["embedder"]["auc"] < metrics["gpt"]["auc"]
    write_report(tmp_path)
    for name in ("zsc", "zsc_sst2"):
        rows = read_report_table(tmp_path, f"leaderboard-{name}")
        assert [(row["rank"], row["system"]) for row in rows] == [(1, "embedder"), (2, "gpt")]
    assert read_report_table(tmp_path, "leaderboard-zsc")[0]["tasks"] == "2 of 42"
    overview_score = read_report_table(tmp_path, "overview")[0]["zsc: accuracy on 2 of 42 tasks"]
    assert overview_score == pytest.approx(metrics["embedder"]["acc"])
    [group] = run_compare(tmp_path / "gpt", tmp_path / "embedder")["groups"]
    assert (group["group"], group["metric"], group["significant"]) == ("zsc", "acc", True)
    assert group["difference"] == pytest.approx(metrics["embedder"]["acc"] - metrics["gpt"]["acc"])


def test_compare_names_modes_of_a_in_summaries(family_report):
    directory, _ = family_report
    summaries = run_compare(directory / "gpt", directory / "bart", "--metric", "auc")["zsc"]
    assert len({summary["settings"] for summary in summaries}) == 2


@pytest.mark.parametrize("metric", METRIC_COLUMNS)
def test_compare_pairs_families_and_modes(family_report, metric):
    directory, metrics = family_report
    records = run_compare(directory / "gpt", directory / "bart", "--metric", metric)["tasks"]
    assert {record["settings"]: record["a"] for record in records} == {
        f"lm {mode} against nli score": metrics["gpt", "lm", mode][metric] for mode in ("score", "choice")
    }
    assert all(record["paired"] and record["significant"] for record in records)
    # Each mode has a partner of the same mode here, so the modes are not paired with each other.
    assert [record["difference"] for record in run_compare(directory / "gpt", directory / "gpt")["tasks"]] == [0, 0]


def test_compare_rejects_metric_that_a_result_lacks(family_report):
    with pytest.raises(UserError, match="A has no `log_loss`"):
        run_compare(family_report[0] / "gpt", family_report[0] / "bart", "--metric", "log_loss")


def test_leaderboard_joins_released_result_and_separates_other_labels(tmp_path):
    released = make_family_outputs("lm", "score", 1, 0)
    for key in ("sample_fingerprint", "family", "main_metric"):
        del released["zsc_trec"].metadata[key]
    write_results(tmp_path, "released", released)
    write_results(tmp_path, "current", make_family_outputs("lm", "score", 1, 1))
    write_results(tmp_path, "embedder", make_family_outputs("embedding", "score", 1, 2))
    write_results(tmp_path, "more labels", make_family_outputs("embedding", "score", 1, 3, num_labels=5))
    write_report(tmp_path)
    rankings = [sorted(row["names"].split(", ")) for row in read_report_table(tmp_path, "separate-rankings")]
    assert rankings == [["current", "embedder", "released"], ["more labels"]]


def test_leaderboard_uses_shared_metric_where_main_metrics_differ(tmp_path):
    outputs = make_family_outputs("lm", "score", 1, 0, main_metric="weighted_f1")
    outputs["zsc_trec"].metrics["weighted_f1"] = 0.123
    files = [
        write_results(tmp_path, "gpt", outputs, has_logs=False),
        write_results(tmp_path, "embedder", make_family_outputs("embedding", "score", 1, 1), has_logs=False),
    ]
    write_report(tmp_path)
    assert read_report_table(tmp_path, "overview")[1]["zsc_trec: AUC"] == outputs["zsc_trec"].metrics["auc"]
    assert {row["weighted F1"] for row in read_report_table(tmp_path, "leaderboard-zsc_trec")} == {0.123, None}
    assert run_compare(*files)["tasks"][0]["metric"] == "auc"


@pytest.mark.parametrize("num_labels", [4, 150])
def test_confusion_tables_match_scikit_learn(tmp_path, num_labels):
    write_results(tmp_path, "model", make_family_outputs("lm", "choice", 2, 0, num_labels, size=300))
    write_report(tmp_path)
    gold, predicted = read_predictions(tmp_path)
    matrix = read_report_table(tmp_path, "confusions-zsc_trec-model-choice")
    labels = list(matrix[0])[1:]
    expected = sklearn.confusion_matrix(gold, predicted, labels=labels)
    assert [[row[label] for label in labels] for row in matrix] == expected.tolist()
    errors = expected - np.diag(expected.diagonal())
    rows = read_report_table(tmp_path, "labels-zsc_trec-model-choice")
    assert [row["F1"] for row in rows] == pytest.approx(sklearn.f1_score(gold, predicted, labels=labels, average=None))
    assert [row["its count"] or 0 for row in rows] == errors.max(axis=1).tolist()
    if num_labels == 150:
        excerpt = read_report_table(tmp_path, "most-frequent-confusions-zsc_trec-model-choice")
        assert [sum(list(row.values())[1:]) for row in excerpt] == [2] * 20  # Each label has two texts.
        assert list(excerpt[0].values())[2] == errors.max()
        assert (tmp_path / "index.html").read_text().count("<td") < num_labels**2 / 4


def test_cost_figures_separate_devices(tmp_path):
    devices = ["cpu", "NVIDIA H100", "cpu", "NVIDIA H100", None]  # The last result came from the cache.
    for index, device in enumerate(devices):
        outputs = {}
        for task in ("zsc_trec", "zsc_sst2"):
            outputs |= make_family_outputs("lm", "score", 3 - 0.7 * index, index, task=task)
        cost = {"seconds": index + 0.5, "input_tokens": 1000 * (index + 1), "device": device}
        write_results(tmp_path, f"model {index}", outputs, False, {"cost": cost} if device else {})
    write_report(tmp_path)
    rows = [(row["system"], row["seconds"], row["input tokens"]) for row in read_report_table(tmp_path, "cost-zsc")]
    assert rows == [(f"model {index}", 2 * index + 1, 2000 * (index + 1)) for index in range(4)]

    def read_marker_numbers(name):
        elements = ElementTree.parse(tmp_path / "figures" / f"score-by-{name}-zsc.svg").iter()
        return [element.text for element in elements if "7.5px" in element.get("style", "")]

    assert read_marker_numbers("seconds-on-cpu") == ["1", "3"]
    assert read_marker_numbers("seconds-on-nvidia-h100") == ["2", "4"]
    assert read_marker_numbers("input-tokens") == ["1", "2", "3", "4"]


def test_report_ignores_invalid_metadata_values(tmp_path):
    metadata = {"cost": "high", "step": "final", "suite": 3, "diagnostics": None}
    write_results(tmp_path, "model", make_family_outputs("lm", "score", 1, 0), metadata=metadata)
    write_report(tmp_path)
    assert [row["system"] for row in read_report_table(tmp_path, "overview")] == ["model"]
