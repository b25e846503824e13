"""`report`, `compare` and `export` on the results files that earlier releases wrote."""

import json

import pytest
from reference_data import REPOSITORY_ROOT
from reporting import read_logged_tags, read_report_table, run_analysis, run_compare

RESULTS_DIRECTORY = REPOSITORY_ROOT / "tests" / "released_results"
RELEASES = ["0.1.0", "0.2.0", "0.3.0"]
MAIN_METRICS = {"structured_demo_ner": "f1", "structured_demo_pos": "acc", "zsc_demo": "auc"}


def read_scores(release):
    results = json.loads(next((RESULTS_DIRECTORY / release).glob("results_*.json")).read_text())["results"]
    return {task: results[task][f"{metric},none"] for task, metric in MAIN_METRICS.items()}


@pytest.mark.parametrize("release", RELEASES)
def test_report_shows_stored_scores(release, tmp_path):
    _, notes = run_analysis("report", RESULTS_DIRECTORY / release, "--output", tmp_path, "--figures", 0)
    assert not notes
    columns = {"structured_demo_ner": "F1", "structured_demo_pos": "accuracy", "zsc_demo": "AUC"}
    scores = {task: read_report_table(tmp_path, f"leaderboard-{task}")[0][column] for task, column in columns.items()}
    assert scores == read_scores(release)


@pytest.mark.parametrize("release", RELEASES)
def test_compare_pairs_results_of_different_releases(release):
    tasks = run_compare(RESULTS_DIRECTORY / release, RESULTS_DIRECTORY / RELEASES[-1])["tasks"]
    assert {task["task"]: task["a"] for task in tasks} == read_scores(release)
    assert all(task["paired"] for task in tasks)


@pytest.mark.parametrize("release", RELEASES)
def test_export_writes_stored_tags(release):
    _, runs = read_logged_tags(next((RESULTS_DIRECTORY / release).glob("samples_structured_demo_ner_*")))
    output, _ = run_analysis("export", RESULTS_DIRECTORY / release, "--task", "structured_demo_ner", "--run", 1)
    exported = [[line.split()[2] for line in block.splitlines()] for block in output.strip().split("\n\n")]
    assert sorted(exported) == sorted(runs[1])
