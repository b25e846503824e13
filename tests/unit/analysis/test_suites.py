"""Suites in `report` and `compare`: heat maps, means over languages, and the joint resampling of translations."""

import numpy as np
import pytest
from reporting import make_suite_outputs, read_logged_tags, read_report_table, run_analysis, run_compare
from scipy import stats
from synthetic_logs import write_results

from lm_eval_structured.analysis.results import discovery
from lm_eval_structured.metrics.bootstrap import resample_weights
from lm_eval_structured.metrics.significance import (
    MetricEstimate,
    average_correlated_estimates,
    average_estimates,
    compute_difference,
)

SUITE = "structured_pos_pud"


def get_member_scores(outputs):
    return {task.removeprefix(f"{SUITE}_"): output.metrics["acc"] for task, output in outputs.items()}


def compute_language_mean(values):
    return (values["de"] + (values["en_a"] + values["en_b"]) / 2 + values["th"]) / 3


def test_suite_tables_show_members_scripts_and_diagnostics(tmp_path):
    outputs = {
        "a": make_suite_outputs(0.8, 0, diagnostics={"th": {"shots": 6.5, "unknown_words": 0.25}}),
        "b": make_suite_outputs(0.5, 1),
        "partial": make_suite_outputs(0.6, 2, members=("de", "th")),
    }
    for model, model_outputs in outputs.items():
        write_results(tmp_path / model, model, model_outputs)
    run_analysis("report", tmp_path, "--output", tmp_path, "--figures", 0)
    scores = {model: get_member_scores(model_outputs) for model, model_outputs in outputs.items()}
    for row in read_report_table(tmp_path, f"score-by-language-{SUITE}-4-tasks-240-documents"):
        assert [row[model] for model in scores] == [values.get(row["language"]) for values in scores.values()]

    overall, latin, thai = read_report_table(tmp_path, f"mean-accuracy-by-script-{SUITE}-4-tasks-240-documents")
    assert [(row["script"], row["languages"]) for row in (overall, latin, thai)] == [
        ("all", 3),
        ("Latin", 2),
        ("Thai", 1),
    ]
    assert overall["a"] == pytest.approx(compute_language_mean(scores["a"]))
    assert latin["b"] == pytest.approx((3 * compute_language_mean(scores["b"]) - scores["b"]["th"]) / 2)
    assert (overall["partial"], latin["partial"], thai["partial"]) == (None, None, scores["partial"]["th"])

    shots = read_report_table(tmp_path, f"shots-that-fit-by-language-{SUITE}-4-tasks-240-documents")
    assert [row["a"] for row in shots] == [10, 10, 10, 6.5]
    [unknown_words_file] = tmp_path.glob("tables/*unknown-token*.csv")
    assert read_report_table(tmp_path, unknown_words_file.stem)[-1]["a"] == 0.25
    assert (tmp_path / "index.html").read_text().count('title="6.5 of 10 shots"') == 1
    for extension, mark in {"md": "†", "tex": r"$^\dagger$"}.items():
        text = next(tmp_path.glob(f"tables/score-by-language-*.{extension}")).read_text()
        assert text.count(mark) == text.count(f"{scores['a']['th']:.3f}{mark}") == 1
    overview = read_report_table(tmp_path, "overview")
    assert list(overview[0].values())[2:] == [pytest.approx(overall["a"]), None]


def test_report_omits_member_details_above_limit_without_changing_statistics(tmp_path, monkeypatch):
    for seed, model in enumerate("ab"):
        write_results(tmp_path / "results" / model, model, make_suite_outputs(0.7, seed))
    leaderboards = []
    for limit in (8, 7):
        monkeypatch.setattr(discovery, "MAX_DETAILED_SUITE_RESULTS", limit)
        run_analysis("report", tmp_path / "results", "--output", tmp_path, "--figures", 0)
        assert len(list(tmp_path.glob("tables/confusions-*.csv"))) == (8 if limit == 8 else 0)
        leaderboards.append(read_report_table(tmp_path, f"leaderboard-{SUITE}"))
    assert leaderboards[0] == leaderboards[1]
    run_analysis("report", tmp_path / "results", "--output", tmp_path, "--figures", 0, "--tasks", f"{SUITE}_th")
    assert len(list(tmp_path.glob("tables/confusions-*.csv"))) == 2


def test_compare_resamples_translations_jointly(tmp_path):
    """Every member has the same errors, so more languages add no information. Only `doc_id` aligns the members."""
    differences = {}
    for model, accuracy in {"a": 0.6, "b": 0.7}.items():
        [output] = make_suite_outputs(accuracy, ord(model), members=["de"]).values()
        outputs = make_suite_outputs(accuracy, 0)
        for seed, (task, member) in enumerate(outputs.items()):
            indices = np.random.default_rng(seed).permutation(len(output.samples)).tolist()
            samples = [
                sample | {"doc": sample["doc"] | {"index": index}}
                for sample, index in zip(output.samples, indices, strict=True)
            ]
            outputs[task] = member._replace(metrics=output.metrics, samples=samples)
        write_results(tmp_path / model, model, outputs)
        gold, runs = read_logged_tags(next((tmp_path / model).glob("samples_*")))
        differences[model] = np.mean(
            [[np.equal(*pair).sum() for pair in zip(gold, run, strict=True)] for run in runs], axis=0
        )
    gains, lengths = differences["b"] - differences["a"], np.array(list(map(len, gold)))
    stderr = stats.bootstrap(
        (gains, lengths), lambda gain, length, axis: gain.sum(axis) / length.sum(axis), paired=True, random_state=0
    ).standard_error
    [group] = run_compare(tmp_path / "a", tmp_path / "b", "--tasks", SUITE)["groups"]
    expected_interval = stats.t.interval(0.95, len(gold) - 1, gains.sum() / lengths.sum(), stderr)
    assert group["interval"] == pytest.approx(expected_interval, abs=0.15 * stderr)


@pytest.mark.parametrize("has_logs", [True, False])
def test_compare_gives_difference_of_means_over_languages(tmp_path, has_logs):
    outputs = {"a": make_suite_outputs(0.5, 0), "b": make_suite_outputs(0.8, 1)}
    for model, model_outputs in outputs.items():
        write_results(tmp_path / model, model, model_outputs, has_logs)
    [group] = run_compare(tmp_path / "a", tmp_path / "b")["groups"]
    means = [compute_language_mean(get_member_scores(model_outputs)) for model_outputs in outputs.values()]
    assert [group["a"], group["b"], group["difference"]] == pytest.approx([*means, means[1] - means[0]])
    assert (group["group"], group["paired"], group["significant"]) == (SUITE, has_logs, True)
    assert f"{group['difference']:.4f}" in run_analysis("compare", tmp_path / "a", tmp_path / "b")[0].split("Groups")[1]


def test_shorter_job_adds_one_note_and_no_overview_column(tmp_path):
    outputs = make_suite_outputs(0.5, 0)
    for model in "ab":
        write_results(tmp_path / model, model, outputs)
    shorter_outputs = {task: output._replace(samples=output.samples[:5]) for task, output in outputs.items()}
    write_results(tmp_path / "a" / "shorter", "a", shorter_outputs, has_logs=False, limit=5)
    [note] = run_compare(tmp_path / "a", tmp_path / "b")["notes"]
    assert note.startswith(f"Skipped other results of 4 tasks of {SUITE}. In {SUITE}_de, A evaluated 5 documents")
    run_analysis("report", tmp_path, "--output", tmp_path, "--figures", 0)
    assert sum(column.startswith(SUITE) for column in read_report_table(tmp_path, "overview")[0]) == 1


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_suite_statistics_have_nominal_error_rates(correlation):
    """Two equally good systems answer 100 texts in 12 languages. `correlation` is that between translations."""
    generator, num_texts, num_languages = np.random.default_rng(0), 100, 12
    weights = np.concatenate(list(resample_weights(num_texts))) / num_texts
    language_weights = np.full(num_languages, 1 / num_languages)

    def simulate_system():
        shared, own = generator.normal(size=num_texts), generator.normal(size=(num_languages, num_texts))
        is_correct = (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own > 0).astype(float)
        resamples = is_correct @ weights.T
        columns = is_correct.mean(axis=1), resamples.std(axis=1), resamples
        return [MetricEstimate(value, stderr, num_texts, row) for value, stderr, row in zip(*columns, strict=True)]

    outcomes = []
    for _ in range(600):
        systems = simulate_system(), simulate_system()
        a, b = (average_correlated_estimates(estimates, language_weights) for estimates in systems)
        independent_means = (average_estimates(estimates)._replace(resamples=None) for estimates in systems)
        is_interval_wrong = not a.interval[0] <= 0.5 <= a.interval[1]
        outcomes.append(
            (
                compute_difference(a, b).is_significant,
                is_interval_wrong,
                compute_difference(*independent_means).is_significant,
            )
        )
    false_positive_rate, miss_rate, independent_false_positive_rate = np.mean(outcomes, axis=0)
    assert 0.025 <= false_positive_rate <= 0.08
    assert 0.025 <= miss_rate <= 0.08
    assert (independent_false_positive_rate > 0.2) == (correlation > 0)
