"""The `compare` command: its statistics, the pairing of results, and its output."""

import json

import numpy as np
import pytest
from reporting import (
    CHUNK,
    NER,
    POS,
    make_classification_outputs,
    make_generation_outputs,
    make_structured_outputs,
    make_tagging_outputs,
    read_logged_tags,
    read_report_table,
    run_analysis,
    run_compare,
)
from scipy import stats
from sklearn.metrics import roc_auc_score
from synthetic_logs import write_results

from lm_eval_structured.metrics.bootstrap import resample_weights
from lm_eval_structured.metrics.significance import MetricEstimate, compute_difference
from lm_eval_structured.utils.errors import UserError


def write_two_systems(directory, outputs_a, outputs_b, **options):
    """Write the results of the systems "a" and "b", and return their directories."""
    systems = {"a": outputs_a, "b": outputs_b}
    return [write_results(directory / name, name, outputs, **options).parent for name, outputs in systems.items()]


def write_results_with_compute_dtype(directory, model, compute_dtype, task="structured_pos"):
    metadata = {"compute_dtype": compute_dtype} if compute_dtype else {}
    return write_results(directory, model, make_tagging_outputs(task), metadata=metadata, model_dtype="torch.bfloat16")


def compute_description_aucs(directory, task):
    rows = list(map(json.loads, next(directory.rglob(f"samples_{task}_*")).read_text().splitlines()))
    aucs = []
    for responses in zip(*(map(json.loads, row["filtered_resps"]) for row in rows), strict=True):
        is_positive = [responses[0]["label"] in row["doc"]["labels"] for row in rows]
        aucs.append(roc_auc_score(is_positive, [response["score"] for response in responses]))
    return aucs


def test_compare_finds_no_difference_between_identical_results(tmp_path):
    outputs = make_structured_outputs(0.7, 0)
    outputs |= make_classification_outputs("zsc_cola", 1, 0) | make_classification_outputs("zsc_imdb", 1, 0)
    write_results(tmp_path, "model", outputs)
    comparison = run_compare(tmp_path, tmp_path)
    assert len(comparison["tasks"]) == 5
    for record in [*comparison["tasks"], *comparison["zsc"]]:
        assert (record["difference"], record["interval"], record["p"], record["significant"]) == (0, [0, 0], 1, False)
    assert comparison["zsc"][0]["improved"] == 0


def test_compare_intervals_match_scipy(tmp_path):
    directories = write_two_systems(
        tmp_path, make_tagging_outputs(accuracy=0.6, num_runs=5), make_tagging_outputs(accuracy=0.7, seed=1, num_runs=5)
    )
    [record] = run_compare(*directories)["tasks"]
    correct_counts = []  # [system][run, sentence]
    for directory in directories:
        gold, runs = read_logged_tags(next(directory.glob("samples_*")))
        counts = [[np.sum(np.equal(*pair)) for pair in zip(gold, run, strict=True)] for run in runs]
        correct_counts.append(np.array(counts))
    lengths = np.array([len(tags) for tags in gold])
    gains = (correct_counts[1] - correct_counts[0]).mean(axis=0)
    stderr = stats.bootstrap(
        (gains, lengths), lambda gain, length, axis: gain.sum(axis) / length.sum(axis), paired=True, random_state=0
    ).standard_error
    difference = gains.sum() / lengths.sum()
    assert record["difference"] == pytest.approx(difference)
    assert record["interval"] == pytest.approx(stats.t.interval(0.95, 59, difference, stderr), abs=0.15 * stderr)
    assert stats.t.isf(record["p"] / 2, 59) == pytest.approx(difference / stderr, rel=0.07)
    scores_a, scores_b = (counts.sum(axis=1) / lengths.sum() for counts in correct_counts)
    assert record["run_interval"] == pytest.approx(stats.ttest_rel(scores_b, scores_a).confidence_interval())


def test_compare_corrects_for_number_of_tasks(tmp_path):
    directories = write_two_systems(tmp_path, make_structured_outputs(0.6, 0), make_structured_outputs(0.7, 1))
    [uncorrected] = run_compare(*directories, "--tasks", "structured_pos")["tasks"]
    corrected = run_compare(*directories)["tasks"][2]
    assert corrected["p"] == pytest.approx(min(1, 3 * uncorrected["p"]))
    assert corrected["interval"][0] < uncorrected["interval"][0] < uncorrected["interval"][1] < corrected["interval"][1]


@pytest.mark.parametrize(("num_sentences", "num_tasks"), [(15, 1), (200, 1), (60, 3)])
def test_difference_has_false_positive_rate_of_3_to_8_percent(num_sentences, num_tasks):
    generator, weights = np.random.default_rng(0), np.concatenate(list(resample_weights(num_sentences)))

    def is_noise_significant():
        lengths, accuracies = generator.integers(2, 40, num_sentences), generator.beta(6, 3, num_sentences)
        noisy_accuracies = np.clip(accuracies + generator.normal(0, 0.1, (2, num_sentences)), 0, 1)
        a, b = (
            MetricEstimate(counts.sum() / lengths.sum(), 0, num_sentences, weights @ counts / (weights @ lengths))
            for counts in generator.binomial(lengths, noisy_accuracies)
        )
        return compute_difference(a, b, num_tasks).is_significant

    assert 0.03 <= np.mean([any(is_noise_significant() for _ in range(num_tasks)) for _ in range(1500)]) <= 0.08


def test_compare_requires_across_for_different_signatures(tmp_path):
    few_shot = write_results(tmp_path, "model", make_tagging_outputs())
    zero_shot = write_results(tmp_path, "model", make_tagging_outputs(accuracy=0.3, shots=0, num_runs=1))
    with pytest.raises(UserError, match=r"shots 10 \S+ 0"):
        run_compare(few_shot, zero_shot)
    [record] = run_compare(few_shot, zero_shot, "--across", "shots")["tasks"]
    assert record["significant"]
    assert record["run_interval"][1] < 0


@pytest.mark.parametrize(
    ("options", "across", "message"),
    [
        ({"shots": 5, "score": "sum"}, "shots", r"score mean \S+ sum"),
        ({"num_runs": 2, "demonstrations": "sampled-1-f"}, "runs", "demonstrations paper"),
        ({"limit": 20}, "shots", "A evaluated 60 documents, but B evaluated 20 documents"),
        ({"corpus": POS._replace(sentences=POS.sentences[::-1])}, "data", "evaluated documents differ"),
        ({}, "shot", "Did you mean `shots`"),
    ],
)
def test_compare_rejects_differences_not_covered_by_across(tmp_path, options, across, message):
    directories = write_two_systems(tmp_path, make_tagging_outputs(), make_tagging_outputs(**options))
    with pytest.raises(UserError, match=message):
        run_compare(*directories, "--across", across)


def test_compare_pairs_variants_with_original_task(tmp_path):
    variants = make_generation_outputs("structured_ner_generate", NER, 0.5, 0)
    variants |= make_tagging_outputs("custom", CHUNK, variant="proxy", labels="bio-other")
    directories = write_two_systems(tmp_path, make_structured_outputs(0.7, 0), variants)
    comparison = run_compare(*directories, "--across", "variant")
    assert [(record["task"], record["paired"]) for record in comparison["tasks"]] == [
        ("custom", True),
        ("structured_ner_generate", True),
    ]
    assert comparison["notes"] == ["Only A has structured_pos."]


def test_compare_summarizes_unseen_and_seen_datasets_separately(tmp_path):
    base, tuned = tmp_path / "base", tmp_path / "tuned"
    seen_by_task = {"zsc_cola": 0, "zsc_imdb": 0, "zsc_yelp": 1}
    write_results(base, "t5", {task: make_classification_outputs(task, 1.0, 0)[task] for task in seen_by_task})
    for task, seen in seen_by_task.items():
        outputs = make_classification_outputs(task, 1.3, 1, seen)
        write_results(tuned / task, f"t5-without-{task}", outputs, metadata={"system": "tuned"})
    comparison = run_compare(base, tuned)
    unseen, seen = comparison["zsc"]
    assert comparison["b"] == "tuned"
    assert unseen["tasks"] == ["zsc_cola", "zsc_imdb"]
    assert (seen["tasks"], seen["sets"]) == (["zsc_yelp"], "seen")

    base_aucs, tuned_aucs = (
        np.array([compute_description_aucs(directory, task) for task in unseen["tasks"]]) for directory in (base, tuned)
    )
    description_weights = np.array([1 / 3, 1 / 3, 1 / 3, 1, 1 / 2, 1 / 2]) / 3
    expected_means = [(aucs @ description_weights).mean() for aucs in (base_aucs, tuned_aucs)]
    assert [unseen["a"], unseen["b"]] == pytest.approx(expected_means)
    changes = (tuned_aucs - base_aucs).ravel()
    assert [scores["b"] - scores["a"] for scores in unseen["descriptions"]] == pytest.approx(changes)
    assert unseen["mean_change_of_descriptions"] == pytest.approx(changes.mean())
    assert unseen["improved"] == pytest.approx(np.mean(changes > 0))
    for key, sign in (("gained", 1), ("lost", -1)):
        assert unseen[key] == pytest.approx(
            {threshold: np.mean(sign * changes > float(threshold)) for threshold in ("0.01", "0.05", "0.10")}
        )
    widths = [np.ptp(run_compare(base, tuned, "--tasks", task)["tasks"][0]["interval"]) for task in unseen["tasks"]]
    assert np.ptp(unseen["interval"]) == pytest.approx(np.hypot(*widths) / 2, rel=0.08)  # Datasets are independent.

    output_directory = tmp_path / "plots"
    stdout, _ = run_analysis("compare", base, tuned, "--output", output_directory)
    assert f"{unseen['difference']:.4f}" in stdout.partition("Mean AUC of 2 unseen datasets")[2]
    assert "1 seen dataset" in (output_directory / "scatter.svg").read_text()
    assert (output_directory / "scatter.pdf").read_bytes().startswith(b"%PDF")
    assert {file.stem for file in output_directory.glob("*.csv")} == {
        "tasks",
        "mean-auc-of-2-unseen-sets",
        "mean-auc-of-1-seen-set",
        "descriptions-of-2-unseen-sets",
        "descriptions-of-1-seen-set",
    }


def test_compare_uses_balanced_accuracy_for_generated_answers(tmp_path):
    outputs = [make_classification_outputs("zsc_cola", value, value, is_generative=True) for value in (0, 3)]
    directories = write_two_systems(tmp_path, *outputs)
    [record] = run_compare(*directories)["tasks"]
    assert (record["metric"], record["paired"], record["significant"]) == ("balanced_acc", True, True)
    scored_results = write_results(tmp_path / "c", "c", make_classification_outputs("zsc_cola", 1, 0))
    with pytest.raises(UserError, match="`balanced_acc` in A and `auc` in B"):
        run_compare(directories[0], scored_results, "--across", "mode")


def test_compare_uses_unpaired_test_without_sample_logs(tmp_path):
    outputs = make_tagging_outputs(accuracy=0.6), make_tagging_outputs(accuracy=0.7, seed=1)
    directories = write_two_systems(tmp_path, *outputs, has_logs=False)
    a, b = (output["structured_pos"].metrics for output in outputs)
    t_statistic = (b["acc"] - a["acc"]) / np.hypot(a["acc_stderr"], b["acc_stderr"])
    assert run_compare(*directories)["tasks"][0]["p"] == pytest.approx(2 * stats.t.sf(abs(t_statistic), 59))
    assert "unpaired: no sample log" in run_analysis("compare", *directories)[0]


def test_compare_gives_no_p_value_for_single_sentence(tmp_path):
    outputs = [make_tagging_outputs(accuracy=accuracy, limit=1) for accuracy in (0.1, 0.9)]
    [record] = run_compare(*write_two_systems(tmp_path, *outputs))["tasks"]
    assert (record["p"], record["significant"]) == (None, False)


def test_compare_rejects_path_with_several_systems(tmp_path):
    for revision in ("step1", "step2"):
        write_results(tmp_path, "model", make_tagging_outputs(), arguments={"revision": revision})
    with pytest.raises(UserError, match="2 systems: model@step1; model@step2"):
        run_compare(tmp_path, tmp_path)


def test_report_applies_correction_of_compare(tmp_path):
    """The uncorrected p-value of this difference is just below 0.05."""

    def write_system(name, accuracy, task_names):
        outputs = {task: make_tagging_outputs(task)[task] for task in task_names}
        outputs["structured_pos"].metrics.update(acc=accuracy, acc_stderr=0.01)
        return write_results(tmp_path / name, name, outputs, has_logs=False).parent

    first = write_system("a", 0.50, ["structured_pos", "second", "third"])
    for name, task_names, is_significant in [
        ("b", ["structured_pos"], True),
        ("c", ["structured_pos", "second"], False),
    ]:
        second = write_system(name, 0.53, task_names)
        assert run_compare(first, second)["tasks"][-1]["significant"] == is_significant
        run_analysis("report", first, second, "--output", tmp_path / "report")
        ranks = [row["rank"] for row in read_report_table(tmp_path / "report", "leaderboard-structured_pos")]
        assert ranks == ([1, 2] if is_significant else [1, 1])


def test_compare_reports_unknown_status_without_tuning_record(tmp_path):
    untuned = write_results(tmp_path / "untuned", "untuned", make_classification_outputs("zsc_cola", 1, 0, seen=None))
    tuned = write_results(tmp_path / "tuned", "tuned", make_classification_outputs("zsc_cola", 1, 0, seen=0))
    assert [run_compare(untuned, other)["zsc"][0]["sets"] for other in (untuned, tuned)] == ["unknown", "unseen"]
    assert "Mean AUC of 1 dataset\n" in run_analysis("compare", untuned, untuned)[0]


def test_notes_mark_low_answer_mass(tmp_path):
    for name, answer_mass in {"low": 1e-6, "high": 0.4}.items():
        outputs = make_classification_outputs("zsc_cola", 1, 0)
        outputs["zsc_cola"].metrics["answer_mass"] = answer_mass
        write_results(tmp_path / "results" / name, name, outputs)
    run_analysis("report", tmp_path / "results", "--output", tmp_path)
    notes = {row["system"]: row["notes"] for row in read_report_table(tmp_path, "leaderboard-zsc_cola")}
    assert notes == {"low": "answer mass near 0", "high": None}
    assert "answer mass near 0" in run_analysis("compare", tmp_path / "results/high", tmp_path / "results/low")[0]


@pytest.mark.parametrize("second_dtype", ["float32", "bfloat16"])
def test_compute_dtype_is_shown_only_where_it_differs(tmp_path, second_dtype):
    expected = {"a": "float32", "b": second_dtype}
    files = [write_results_with_compute_dtype(tmp_path / name, name, dtype) for name, dtype in expected.items()]
    is_different = second_dtype != "float32"
    assert run_compare(*files)["tasks"][0]["compute_dtype"] == expected
    assert (f"compute dtype float32 against {second_dtype}" in run_analysis("compare", *files)[0]) == is_different
    run_analysis("report", *files, "--output", tmp_path / "report", "--figures", 0)
    rows = read_report_table(tmp_path / "report", "leaderboard-structured_pos")
    actual = {row["system"]: row.get("compute dtype") for row in rows}
    assert actual == (expected if is_different else {"a": None, "b": None})


def test_compute_dtype_is_part_of_system(tmp_path):
    write_results_with_compute_dtype(tmp_path, "model", None, task="older")
    write_results_with_compute_dtype(tmp_path, "model", "bfloat16")
    assert [record["task"] for record in run_compare(tmp_path, tmp_path)["tasks"]] == ["older", "structured_pos"]
    write_results_with_compute_dtype(tmp_path, "model", "float32")
    with pytest.raises(UserError, match=r"2 systems: model \(compute dtype bfloat16\); model \(compute dtype float32"):
        run_compare(tmp_path, tmp_path)


@pytest.mark.parametrize("num_documents", [4, 5, 6, 80])
def test_difference_without_variance_is_significant_only_by_sign_test(num_documents):
    first, second = (MetricEstimate(value, 0.0, num_documents, np.full(100, value)) for value in (0.0, 1.0))
    expected = stats.binomtest(num_documents, num_documents).pvalue < 0.05
    assert compute_difference(first, second).is_significant == expected


def test_compare_notes_selected_task_without_results(tmp_path):
    write_results(tmp_path, "model", make_tagging_outputs())
    [note] = run_compare(tmp_path, tmp_path, "--tasks", "structured_pos,structured_nre")["notes"]
    assert "contains no result of structured_nre" in note
