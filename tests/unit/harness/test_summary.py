"""The table that ends `lm-eval-structured run`, and what lm_eval logs and stores for the plugin's tasks."""

import json
import logging
import sys

import lm_eval.tasks
import pytest
from runners import evaluate_task, read_output
from tiny_models import build_tiny_lm

from lm_eval_structured import cli
from lm_eval_structured.harness.base_task import MainMetric
from lm_eval_structured.harness.summary import format_summary, select_main_metrics


@pytest.fixture
def run_tasks(tiny_model_directory, capsys, monkeypatch):
    """A function that runs `lm-eval-structured run` and returns its standard output."""
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")  # lm_eval sets it

    def run_and_capture(*arguments):
        model_arguments = ["--model_args", f"pretrained={tiny_model_directory}", "--device", "cpu"]
        options = ["--limit", "4", "--num_fewshot", "1", "--metadata", "structured.runs=2"]
        cli.run_command(["run", *model_arguments, *options, *map(str, arguments)])
        return capsys.readouterr().out

    return run_and_capture


def test_run_prints_one_row_per_task(run_tasks, tmp_path):
    global_state = list(sys.argv), lm_eval.tasks.TaskManager, lm_eval.tasks.TaskManager.__init__
    stdout = run_tasks("--tasks", "structured_demo", "zsc_demo", "--output_path", tmp_path)
    results = read_output(tmp_path)[0]["results"]

    def format_row(task, metric, *baseline):
        values = [f"{results[task][f'{name},none']:.4f}" for name in (metric, f"{metric}_stderr")]
        return [task, metric, *values, *baseline]

    expected = [
        format_row(task, metric, f"{results[task]['word_majority,none']:.4f}", "(word_majority)")
        for task, metric in [
            ("structured_demo_pos", "acc"),
            ("structured_demo_chunk", "f1"),
            ("structured_demo_ner", "f1"),
        ]
    ]
    expected += [format_row("structured_demo", "score"), format_row("zsc_demo", "auc", "0.5000", "(chance)")]
    header, _, *rows = map(str.split, stdout.splitlines()[-7:])
    assert header == ["task", "metric", "value", "stderr", "baseline"]
    assert sorted(rows) == sorted(expected)
    assert "|" not in stdout
    assert not [key for metrics in results.values() for key in metrics if "_stderr_stderr" in key]
    assert (sys.argv, lm_eval.tasks.TaskManager, lm_eval.tasks.TaskManager.__init__) == global_state


def test_run_keeps_upstream_table_for_other_tasks(run_tasks, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval_structured.harness.runner.should_index_default_tasks", lambda _: False)
    (rows_file := tmp_path / "rows.jsonl").write_text(json.dumps({"text": "Pick:", "options": ["a", "b"], "gold": 0}))
    config = {
        "task": "upstream_task",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(rows_file)}, "cache_dir": str(tmp_path / "cache")},
        "test_split": "test",
        "num_fewshot": 0,
        "output_type": "multiple_choice",
        **{"doc_to_text": "text", "doc_to_choice": "options", "doc_to_target": "gold"},
    }
    (tmp_path / "upstream_task.yaml").write_text(json.dumps(config))
    stdout = run_tasks("--tasks", "upstream_task", "structured_demo_pos", "--include_path", tmp_path)
    assert "|upstream_task" in stdout
    assert stdout.count("structured_demo_pos") == 1
    assert stdout.splitlines()[-1].split()[:2] == ["structured_demo_pos", "acc"]


def test_summary_prints_undefined_values_as_not_available():
    results = {"results": {"task": {"acc,none": 1.0, "acc_stderr,none": "N/A"}, "unscored": {"bypass,none": 999}}}
    main_metrics = {"task": MainMetric("acc", None, None), "unscored": MainMetric("acc", "majority", None)}
    assert [line.split() for line in format_summary(results, main_metrics).splitlines()[2:]] == [
        ["task", "acc", "1.0000", "N/A"],
        ["unscored", "acc", "N/A", "N/A", "N/A", "(majority)"],
    ]


def test_select_summarized_skips_group_with_other_tasks():
    results = {
        "results": {"task": {}, "other": {}, "inner": {}, "mixed": {"acc,none": 0.5}},
        "group_subtasks": {"inner": ["task"], "mixed": ["inner", "other"]},
    }
    metric = MainMetric("acc", None, None)
    assert select_main_metrics(results, {"task": metric}) == {"task": metric, "inner": None}


@pytest.mark.parametrize(("mode", "is_logged"), [("score", False), ("generate", True)])
def test_gen_kwargs_are_logged_only_for_generation(caplog, mode, is_logged):
    evaluator_logger = logging.getLogger("lm_eval.evaluator")
    evaluator_logger.addHandler(caplog.handler)
    try:
        with caplog.at_level("INFO", evaluator_logger.name):
            output = evaluate_task(build_tiny_lm(), "zsc_demo", {"zsc.mode": mode}, limit=1)
    finally:
        evaluator_logger.removeHandler(caplog.handler)
    assert ("Using gen_kwargs" in caplog.text) == is_logged
    assert output["configs"]["zsc_demo"]["output_type"] == "generate_until"
    assert not [key for key in output["results"]["zsc_demo"] if "_stderr_stderr" in key]
