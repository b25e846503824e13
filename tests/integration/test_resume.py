"""A killed evaluation resumes from `--use_cache`."""

import signal
import sqlite3
import time
from contextlib import closing, suppress

from lm_eval.models.huggingface import HFLM
from runners import evaluate_task, parse_responses, read_output, run_command, start_command


def count_cache_entries(file):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as database:
        return database.execute("select count(*) from unnamed").fetchone()[0]
    return 0


def test_killed_run_resumes_from_cache(tiny_model_directory, tmp_path):
    options = {"structured.runs": 60}
    arguments = [
        "run",
        "--model_args",
        f"pretrained={tiny_model_directory}",
        "--tasks",
        "structured_demo_pos",
        "--metadata",
    ]
    arguments += ["structured.runs=60", "--use_cache", tmp_path / "cache", "--log_samples", "--output_path", tmp_path]
    with start_command("lm-eval-structured", *arguments) as process:
        while count_cache_entries(tmp_path / "cache_rank0.db") < 20:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    with closing(sqlite3.connect(tmp_path / "cache_rank0.db")) as database:
        [(entry_count,)] = database.execute("select count(*) from unnamed")
    assert entry_count < 480
    stderr = run_command("lm-eval-structured", *arguments).stderr
    assert f"{entry_count} of 480 results come from the cache" in stderr
    assert f"/{60 * 61} " not in stderr  # the progress bar's total is less than all the words

    results, samples = read_output(tmp_path)
    uninterrupted = evaluate_task(HFLM(str(tiny_model_directory), device="cpu"), "structured_demo_pos", options)
    assert results["results"] == uninterrupted["results"]
    actual, expected = (parse_responses(logs["structured_demo_pos"]) for logs in (samples, uninterrupted["samples"]))
    assert [[run["tags"] for run in runs] for runs in actual] == [[run["tags"] for run in runs] for runs in expected]
