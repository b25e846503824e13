"""`report`, `compare` and `export` on files that lm_eval wrote, and as the manual and the benchmark call them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import report as report_benchmark
from lm_eval.loggers import EvaluationTracker
from reference_data import REPOSITORY_ROOT
from reporting import (
    make_classification_outputs,
    make_structured_outputs,
    make_tagging_outputs,
    read_report_table,
    run_analysis,
    run_compare,
)
from runners import evaluate_task
from synthetic_logs import write_results

from lm_eval_structured.analysis.results.discovery import find_results, load_results
from lm_eval_structured.analysis.results.models_file import read_models_file


def evaluate_and_save(output_directory, model_directory, task, options, **arguments):
    """Evaluate `task`, write lm_eval's results file and sample logs, and return the metrics by task."""
    tracker = EvaluationTracker(output_path=str(output_directory))
    arguments |= {"model_args": f"pretrained={model_directory}", "device": "cpu", "evaluation_tracker": tracker}
    results = evaluate_task("hf", task, options, **arguments)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for name, rows in samples.items():
        tracker.save_results_samples(name, rows)
    return results["results"]


def test_sample_logs_reproduce_reported_scores(tiny_model_directory, tmp_path):
    options = {"structured": {"runs": 2}, "system": "custom"}
    results = evaluate_and_save(tmp_path, tiny_model_directory, "structured_demo", options, limit=2, num_fewshot=1)
    samples = {"zsc_demo": [9, 3, 5, 1, 20, 30]}
    results |= evaluate_and_save(tmp_path, tiny_model_directory, "zsc_demo", options, samples=samples)
    comparison = run_compare(tmp_path, tmp_path)
    assert (comparison["a"], comparison["notes"], len(comparison["tasks"])) == ("custom", [], 4)
    for record in comparison["tasks"]:
        assert record["paired"]
        assert record["a"] == results[record["task"]][f"{record['metric']},none"]
    assert run_analysis("export", tmp_path, "--task", "structured_demo_ner")[0].count("\n\n") == 2


def test_report_reads_variants_and_generated_answers(tiny_model_directory, tmp_path):
    task, expected_scores = "structured_demo_pos", {}
    for variant, display_name in [("original", "constrained"), ("generate", "free"), ("shuffled", "shuffled")]:
        options = {"structured": {"runs": 1, "variant": variant}}
        results = evaluate_and_save(tmp_path, tiny_model_directory, task, options, limit=2, num_fewshot=1)
        expected_scores[display_name] = results[task]["acc,none"]
    evaluate_and_save(tmp_path, tiny_model_directory, "zsc_demo", {"zsc": {"mode": "generate"}}, limit=4)
    report_directory = tmp_path / "report"
    _, notes = run_analysis("report", tmp_path, "--output", report_directory, "--figures", 0)
    assert not notes
    rows = read_report_table(report_directory, f"constrained-and-free-{task}-variant-default")
    rows += read_report_table(report_directory, f"label-variants-{task}-variant-default")[1:]
    assert {row["variant"]: row["accuracy"] for row in rows} == expected_scores
    assert read_report_table(report_directory, "balanced-accuracy-by-data-set")[0]["dataset"] == "zsc_demo"


def test_sample_logs_reproduce_metrics_of_every_mode(tiny_model_directory, tmp_path):
    for mode in ("score", "choice"):
        evaluate_and_save(tmp_path, tiny_model_directory, "zsc_demo", {"zsc": {"mode": mode}}, limit=12)
    options = {"structured": {"mode": "likelihood", "runs": 2}}
    evaluate_and_save(tmp_path, tiny_model_directory, "structured_demo_ner", options, limit=3, num_fewshot=1)
    notes = []
    score, choice, likelihood = load_results(find_results([tmp_path], notes), notes)
    assert not notes
    assert likelihood.sample_log.run_scores.mean() == pytest.approx(likelihood.metrics["label_nll"])
    for result, metrics in [(score, ["auc", "acc", "macro_f1", "log_loss"]), (choice, ["auc", "acc", "macro_f1"])]:
        for metric in metrics:
            statistic = result.sample_log.build_statistic(metric, result.metrics[metric])
            assert statistic(np.ones((1, 12))).item() == pytest.approx(result.metrics[metric])
    [record] = run_compare(score.results_file.path, choice.results_file.path)["tasks"]
    assert (record["settings"], record["paired"]) == ("lm score against lm choice", True)


def test_manual_commands_write_documented_files(tmp_path, monkeypatch):
    manual = (REPOSITORY_ROOT / "docs" / "reports.md").read_text()
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["before", "after"]):
        outputs = make_structured_outputs(0.7, seed)
        for task in ("zsc_sst2", "zsc_ag_news"):
            outputs |= make_classification_outputs(task, 1, seed)
        write_results(tmp_path / "results" / name, name, outputs, has_logs=name == "after")
    write_results(tmp_path / "results" / "zero-shot", "after", make_tagging_outputs(shots=0))
    for line in re.findall(r"^lm-eval-structured (.*)", manual, re.MULTILINE):
        arguments = line.split()
        if arguments[0] == "report":
            arguments += ["--figures", 0]
        run_analysis(*arguments)
    for name in ("report/index.html", "comparison/scatter.svg", "ner.txt", "gold.conllu"):
        assert Path(name).is_file()
    Path("models.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert read_models_file(Path("models.yaml"))["openai-community/gpt2"].size == 124_000_000


def test_analysis_imports_neither_torch_nor_lm_eval():
    names = "report.builder", "comparison_format", "conll_export"
    modules = ", ".join(f"lm_eval_structured.analysis.{name}" for name in names)
    script = f"import sys, {modules}; assert not {{'torch', 'lm_eval'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [[], ["--suites"]])
def test_report_benchmark_runs(capsys, options):
    report_benchmark.main(["--evaluations", "1", "--sentences", "3", *options])
    assert capsys.readouterr().out.startswith("1 evaluations")
