"""Losses, for which lower is better, and the results of the steps of a training run."""

import pytest
from reporting import make_likelihood_outputs, read_report_table, run_analysis, run_compare
from synthetic_logs import write_results

from lm_eval_structured.utils.errors import UserError

QUICK_TASKS = [f"structured_{name}_quick" for name in ("pos", "chunk", "ner")]


def write_step(directory, name, step, mean_nll):
    """Write the results of `structured_quick` at `step`, and return their file and their mean loss."""
    outputs = {task: make_likelihood_outputs(task, mean_nll, [step, *task.encode()])[task] for task in QUICK_TASKS}
    mean_loss = sum(output.metrics["label_nll"] for output in outputs.values()) / len(outputs)
    return write_results(directory, name, outputs, metadata={"step": step}), mean_loss


def test_report_draws_one_curve_for_each_training_run(tmp_path):
    expected_rows = []
    for name, scale in {"a/run": 1, "b/run": 3}.items():
        for step, mean_nll in {0: 8, 100: 4, 200: 2}.items():
            expected_rows.append((name, step, pytest.approx(write_step(tmp_path, name, step, scale * mean_nll)[1])))
    _, notes = run_analysis("report", tmp_path, "--output", tmp_path, "--figures", 0)
    assert not notes
    rows = read_report_table(tmp_path, "score-by-training-step-structured_quick")
    assert [(row["line"], row["training step"], row["label NLL"]) for row in rows] == expected_rows
    leaderboard = read_report_table(tmp_path, "leaderboard-structured_quick")
    assert [row["rank"] for row in leaderboard] == [1, 2, 3, 4, 5, 6]
    assert (leaderboard[0]["system"], leaderboard[-1]["system"]) == ("a/run@step200", "b/run@step0")
    assert all(1 < row["low"] < row["label NLL"] < row["high"] for row in leaderboard)


def test_compare_prefers_lower_loss(tmp_path):
    (early, early_loss), (late, late_loss) = write_step(tmp_path, "run", 0, 8), write_step(tmp_path, "run", 100, 2)
    comparison = run_compare(early, late)
    [group] = comparison["groups"]
    assert (group["metric"], group["paired"], comparison["b"]) == ("label_nll", True, "run@step100")
    assert group["interval"][0] < group["difference"] == pytest.approx(late_loss - early_loss)
    assert group["difference"] < group["interval"][1] < -1
    run_analysis("compare", early, late, "--output", tmp_path / "tables")
    assert {row["winner"] for name in ("tasks", "groups") for row in read_report_table(tmp_path, name)} == {"B"}
    with pytest.raises(UserError, match="predicts no tags"):
        run_analysis("export", late, "--task", QUICK_TASKS[0])
