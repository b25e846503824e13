"""The classification tasks through the `lm_eval` and `lm-eval-structured` commands."""

import pytest
from lm_eval.tasks import TaskManager
from runners import parse_responses, read_output, run_command
from sklearn.metrics import roc_auc_score


def test_lm_eval_command_logs_scores_that_reproduce_auc(tiny_model_directory, tmp_path):
    arguments = (
        "--model_args",
        f"pretrained={tiny_model_directory}",
        "--tasks",
        "zsc_demo,structured_demo_pos",
        "--limit",
        30,
    )
    run_command("lm_eval", *arguments, "--num_fewshot", 2, "--log_samples", "--output_path", tmp_path)
    results, samples = read_output(tmp_path)
    logged = samples["zsc_demo"]
    assert [set(sample["doc"]) for sample in logged] == [{"index", "text", "labels"}] * 30
    descriptions = results["configs"]["zsc_demo"]["metadata"]["descriptions"]
    for description, answers in zip(descriptions, zip(*parse_responses(logged), strict=True), strict=True):
        assert {(answer["label"], answer["question"]) for answer in answers} == {
            (description["label"], description["question"])
        }
        gold = [description["label"] in sample["doc"]["labels"] for sample in logged]
        assert description["auc"] == pytest.approx(roc_auc_score(gold, [answer["score"] for answer in answers]))
    metrics = results["results"]["zsc_demo"]
    assert metrics["auc,none"] == pytest.approx(sum(description["auc"] for description in descriptions) / 8)
    assert (metrics["shots,none"], metrics["auc_left_out,none"]) == (2, 0)
    assert metrics["auc_stderr,none"] > 0


def test_list_shows_every_task_and_check_shows_the_prompt(tiny_model_directory):
    rows = {
        line.split()[0]: line.split()[1:]
        for line in run_command("lm-eval-structured", "list", "--members").stdout.splitlines()
    }
    assert set(rows) - {"task"} == set(TaskManager(include_defaults=False).all_subtasks)
    assert rows["zsc_ag_news"] == ["1000", "4", "zsc", "article_topics", "article,", "topic"]
    report = run_command(
        "lm-eval-structured", "check", "--model_args", f"pretrained={tiny_model_directory}", "--tasks", "zsc_demo"
    )
    assert "\nAnswer Yes or No.\nQuestion: Is this text about cooking?\nAnswer:\n---" in report.stdout
