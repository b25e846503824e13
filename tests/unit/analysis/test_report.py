"""The files that `report` writes: their numbers against reference libraries, and their escaping of markup."""

import csv
import json
import re
from itertools import chain, combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from reporting import (
    MARKUP_STRINGS,
    POS,
    STUDY_MODEL,
    flatten_tags,
    make_classification_outputs,
    make_tagging_outputs,
    read_logged_tags,
    read_report_table,
    read_study_tags,
    run_analysis,
    run_compare,
    write_markup_report,
)
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn
from synthetic_logs import write_results

from lm_eval_structured.analysis.results.sample_log import TaggingLog, TaggingSample

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")

BIO_TAGS = ["O", "B-A", "I-A", "B-A-B", "I-A-B"]


@pytest.fixture(scope="module")
def report_directory(study_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    run_analysis("report", study_directory, "--output", directory, "--figures", 0, "--text")
    return directory


def read_reported_values(study_directory, model, task):
    """Return the metrics and the metadata of `task` in the oldest results file of `model`."""
    content = json.loads(min((study_directory / model).glob("results_*")).read_text())
    metrics = {key.partition(",")[0]: value for key, value in content["results"][task].items()}
    return metrics, content["configs"][task]["metadata"]


def test_leaderboards_match_results_files(study_directory, report_directory):
    def read_metrics(row, task):
        return read_reported_values(study_directory, row["system"], task)[0]

    metric_names = {"F1": "f1", "run SE": "f1_run_se", "majority": "majority", "word majority": "word_majority"}
    for row in read_report_table(report_directory, "leaderboard-structured_chunk"):
        metrics = read_metrics(row, "structured_chunk")
        assert [row[column] for column in metric_names] == [metrics[name] for name in metric_names.values()]
        expected_interval = stats.norm.interval(0.95, metrics["f1"], metrics["f1_stderr"])
        assert [row["low"], row["high"]] == pytest.approx(expected_interval)
        assert (row["shots"], row["notes"]) in [(10, None), (7, "fewer than 10 shots")]
    for row in read_report_table(report_directory, "leaderboard-structured"):
        scores = [read_metrics(row, f"structured_{task}")["score"] for task in ("pos", "chunk", "ner")]
        assert [row["pos"], row["chunk"], row["ner"], row["score"]] == pytest.approx([*scores, np.mean(scores)])
    for row in read_report_table(report_directory, "leaderboard-zsc"):  # One system was meta-tuned on zsc_yelp.
        unseen_aucs = [read_metrics(row, task)["auc"] for task in ("zsc_cola", "zsc_imdb")]
        assert row["AUC"] == pytest.approx(np.mean(unseen_aucs))


def test_rank_counts_significantly_better_systems(study_directory, report_directory):
    ranks = {row["system"]: row["rank"] for row in read_report_table(report_directory, "leaderboard-structured_chunk")}
    results_files = [min((study_directory / model).glob("results_*")) for model in ranks]
    for model, rank in ranks.items():
        records = [
            run_compare(study_directory / model, file, "--tasks", "structured_chunk")["tasks"][0]
            for file in results_files
        ]
        assert rank == 1 + sum(record["significant"] and record["difference"] > 0 for record in records)
    assert sorted(ranks.values()) == [1, 1, 3]


def test_scaling_and_variant_tables_select_matching_results(report_directory):
    def read_rows(name):
        return read_report_table(report_directory, name)

    def read_f1(suffix):
        rows = read_rows(f"leaderboard-structured_ner{suffix}")
        return next(row["F1"] for row in rows if row["system"] == STUDY_MODEL)

    assert [(row["shots"], row["F1"]) for row in read_rows("score-by-shots-structured_ner")] == [
        (shots, read_f1(f"-shots-{shots}")) for shots in (0, 5, 10)
    ]
    sizes = [(row["line"], row["parameters"]) for row in read_rows("score-by-parameters-structured_pos")]
    assert sizes == [("big", 160e6), ("tiny", 70e6), ("tiny", 410e6)]
    assert [row["training step"] for row in read_rows("score-by-training-step-structured_pos")] == [0, 1000]
    assert {row["variant"]: row["F1"] for row in read_rows("label-variants-structured_ner-shots-10")} == {
        "original": read_f1("-shots-10"),
        **{name.replace("_", " "): read_f1(f"_{name}") for name in ("shuffled", "proxy", "words", "tags_only")},
    }
    constrained, free = read_rows("constrained-and-free-structured_ner-shots-10")
    assert (constrained["F1"], free["F1"], free["format errors"]) == (read_f1("-shots-10"), read_f1("_generate"), 0.11)
    assert [row["what differs"] for row in read_rows("separate-rankings")] == ["shots 10", "shots 5", "shots 0"]


@pytest.mark.parametrize("task", ["structured_pos", "structured_chunk", "structured_ner_generate"])
def test_error_tables_match_scikit_learn_seqeval_and_scipy(study_directory, report_directory, task):
    gold, runs = read_study_tags(study_directory, task)
    gold_tags, predicted_tags, file_suffix = flatten_tags(gold * 3), flatten_tags(chain(*runs)), f"{task}-lab-tiny-410m"
    matrix = read_report_table(report_directory, f"confusions-{file_suffix}")
    labels = list(matrix[0])[1:]
    expected_matrix = sklearn.confusion_matrix(gold_tags, predicted_tags, labels=labels)[: len(matrix)]
    assert [[row[label] for label in labels] for row in matrix] == expected_matrix.tolist()
    assert expected_matrix.sum() == len(gold_tags)

    def assert_scores(row, support_column, scores):
        expected = [scores["support"] / 3, scores["precision"], scores["recall"], scores["f1-score"]]
        assert [row[support_column], row["precision"], row["recall"], row["F1"]] == pytest.approx(expected)

    scores_by_label = sklearn.classification_report(gold_tags, predicted_tags, output_dict=True)
    for row in read_report_table(report_directory, f"labels-{file_suffix}"):
        label = row["label"]
        assert_scores(row, "gold words", scores_by_label[label])
        if label[:2] in ("B-", "I-"):
            tags = [predicted for tag, predicted in zip(gold_tags, predicted_tags, strict=True) if tag == label]
            assert row["partial"] == pytest.approx(np.mean([tag != label and tag[2:] == label[2:] for tag in tags]))
    if task != "structured_pos":
        bio_predictions = [[tag or "O" for tag in tags] for tags in chain(*runs)]
        scores_by_type = seqeval.classification_report(gold * 3, bio_predictions, output_dict=True)
        for row in read_report_table(report_directory, f"span-types-{file_suffix}"):
            assert_scores(row, "gold spans", scores_by_type.pop(row["type"]))
        assert all("avg" in key for key in scores_by_type)

    is_error = ~np.eye(len(matrix), len(labels), dtype=bool)
    error_counts = [
        sklearn.confusion_matrix(flatten_tags(gold), flatten_tags(run), labels=labels)[: len(matrix)][is_error]
        for run in runs
    ]
    correlations = [stats.spearmanr(*pair).statistic for pair in combinations(error_counts, 2)]
    rows = read_report_table(report_directory, "correlation-of-errors")
    [row] = [row for row in rows if row["result"] == f"{task}: {STUDY_MODEL}"]
    expected = [np.mean(correlations), min(correlations), max(correlations)]
    assert [row["mean"], row["lowest"], row["highest"]] == pytest.approx(expected)


def test_error_correlation_supports_two_runs(tmp_path):
    write_results(tmp_path, "model", make_tagging_outputs(num_runs=2))
    run_analysis("report", tmp_path, "--output", tmp_path / "report", "--figures", 0)
    gold, runs = read_logged_tags(next(tmp_path.glob("samples_*")))
    is_error = ~np.eye(len(POS.labels), dtype=bool)
    error_counts = [sklearn.confusion_matrix(flatten_tags(gold), flatten_tags(run))[is_error] for run in runs]
    [row] = read_report_table(tmp_path / "report", "correlation-of-errors-by-pair-of-runs")
    assert row["Spearman"] == pytest.approx(stats.spearmanr(*error_counts).statistic)


def test_recall_table_compares_zero_shot_with_most_shots(study_directory, report_directory):
    rows = read_report_table(report_directory, "recall-by-label-structured_ner-lab-tiny-410m")
    labels = [row["label"] for row in rows]
    for column, log_index in (("10-shot", 0), ("0-shot", 1)):
        gold, runs = read_study_tags(study_directory, "structured_ner", log_index)
        gold_tags, predicted_tags = flatten_tags(gold * len(runs)), flatten_tags(chain(*runs))
        expected = sklearn.recall_score(gold_tags, predicted_tags, labels=labels, average=None)
        assert [row[column] for row in rows] == pytest.approx(expected)


def test_classification_tables_match_results_files(study_directory, report_directory):
    metrics, metadata = read_reported_values(study_directory, STUDY_MODEL, "zsc_yelp")
    aucs, system = [description["auc"] for description in metadata["descriptions"]], f"{STUDY_MODEL} (seen)"
    assert [row[system] for row in read_report_table(report_directory, "auc-by-description-zsc_yelp")] == aucs
    rows = read_report_table(report_directory, "auc-by-label-zsc_yelp")
    [row] = [row for row in rows if (row["label"], row["system"]) == ("red", system)]
    assert [row["AUC"], row["spread"]] == pytest.approx([np.mean(aucs[:3]), np.ptp(aucs[:3])])
    [row] = [row for row in read_report_table(report_directory, "auc-by-data-set") if row["notes"] == "seen in tuning"]
    expected_spread = (np.ptp(aucs[:3]) + np.ptp(aucs[4:])) / 2
    assert [row["AUC"], row["mean spread"]] == pytest.approx([metrics["auc"], expected_spread])
    assert (report_directory / "figures" / "auc-by-data-set-zsc.svg").is_file()


@given(
    st.lists(st.lists(st.tuples(st.sampled_from(BIO_TAGS), st.sampled_from([*BIO_TAGS, None])), min_size=1), min_size=1)
)
def test_tagging_log_f1_matches_seqeval(sentences):
    gold, predicted = ([[pair[index] for pair in pairs] for pairs in sentences] for index in (0, 1))
    samples = [
        TaggingSample(
            doc_id=0,
            doc={"index": 0, "words": gold_tags, "tags": gold_tags},
            filtered_resps=[json.dumps({"tags": predicted_tags})],
        )
        for gold_tags, predicted_tags in zip(gold, predicted, strict=True)
    ]
    expected = seqeval.f1_score(gold, [[tag or "O" for tag in tags] for tags in predicted], zero_division=0)
    assert TaggingLog(samples, is_bio=True).run_scores == pytest.approx([expected])


def test_report_includes_sentences_only_with_text_flag_and_logs(report_directory, tmp_path):
    assert f'"{POS.sentences[0].words[0]}"' in (report_directory / "index.html").read_text()
    write_results(tmp_path / "logs", "model", make_tagging_outputs(), arguments={"token": "hf_secret"})
    outputs = make_tagging_outputs() | make_classification_outputs("zsc_cola", 1, 0)
    write_results(tmp_path / "no_logs", "model", outputs, has_logs=False)
    output_directory = tmp_path / "report"
    for source, options in [
        ("logs", ["--figures", 0]),
        ("logs", ["--no-text", "--figures", 0]),
        ("no_logs", ["--text"]),
    ]:
        run_analysis("report", tmp_path / source, "--output", output_directory, *options)
        assert not [file for file in output_directory.rglob("*.*") if re.search(rb"word\d|secret", file.read_bytes())]
        assert bool(list(output_directory.rglob("confusions*"))) == (source == "logs")
    assert read_report_table(output_directory, "leaderboard-structured_pos")[0]["notes"] == "no sample log"
    assert len(read_report_table(output_directory, "auc-by-description-zsc_cola")) == 6


def test_report_escapes_markup_in_files_and_terminal(tmp_path):
    write_markup_report(tmp_path)
    stem = tmp_path / "tables" / "auc-by-description-zsc_cola"
    with stem.with_suffix(".csv").open(newline="") as file:
        expected_cells = [f"'{text}" if text == "=1+1" else text for text in MARKUP_STRINGS]
        assert [row[1] for row in csv.reader(file)][1:] == expected_cells
    markdown = stem.with_suffix(".md").read_text()
    html = MarkdownIt().enable("table").render(markdown)
    assert [row[1].text for row in ElementTree.fromstring(html).iter("tr")][1:] == MARKUP_STRINGS
    assert r"\$x\$" in markdown
    latex_cells = [line.partition(" & ")[0] for line in stem.with_suffix(".tex").read_text().splitlines()[4:10]]
    assert latex_cells == [
        r"\textless{}script\textgreater{}",
        "=1+1",
        r"\$x\$",
        r"a\textbar{}b",
        r"100\%\_",
        "{[}red{]}",
    ]
    for pattern in ("scores-zsc_cola.svg", "confusions-*.svg"):
        texts = [node.text for node in ElementTree.parse(next(tmp_path.glob(f"figures/{pattern}"))).iter()]
        assert set(MARKUP_STRINGS[:6]) <= set(texts)
    stdout, _ = run_analysis("compare", tmp_path / "results" / "5", tmp_path / "results" / "0")
    assert stdout.startswith("A: [red]\nB: <script>\n")
