"""Prints the suites' results in a directory as Markdown tables, with one column for each model."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from tabulate import tabulate

from lm_eval_structured.config.suites import read_suites

type Results = dict[str, Any]  # the content of one of lm_eval's results files


def read_suite_results(directory: Path, suite: str) -> dict[str, Results]:
    """Map each model to its latest results file under `directory` that evaluates the entire `suite`."""
    files = sorted(directory.rglob("results_*.json"), key=lambda file: file.name)
    all_results = [json.loads(file.read_text("utf-8")) for file in files]
    return {results["model_name"]: results for results in all_results if suite in results["results"]}


def format_member_score(results: Results, task: str) -> str:
    """Format the main metric in percent, followed by the mean number of shots if some did not fit."""
    metrics, config = results["results"][task], results["configs"][task]
    score = f"{100 * metrics.get('f1,none', metrics.get('acc,none')):.1f}"
    shots = config["metadata"]["diagnostics"]["shots"]
    return f"{score} ({shots:.1f})" if shots < config["num_fewshot"] else score


def format_group_score(metrics: dict[str, Any]) -> str:
    score, stderr = f"{100 * metrics['score,none']:.1f}", metrics["score_stderr,none"]
    return f"{score} ± {100 * stderr:.1f}" if isinstance(stderr, float) else score


def format_suite_table(suite: str, results_by_model: dict[str, Results]) -> str:
    all_results = list(results_by_model.values())
    rows, baselines = [], defaultdict(list)
    for task, member in read_suites()[suite].items():
        if len({results["configs"][task]["metadata"]["signature"] for results in all_results}) > 1:
            raise SystemExit(f"The results of {task} have different signatures.")
        metrics = all_results[0]["results"][task]
        baseline = metrics.get("word_majority,none", metrics.get("majority,none"))
        baselines[member.language].append(baseline)
        scores = [format_member_score(results, task) for results in all_results]
        rows.append((f"`{task.removeprefix(suite)}`", member.language_name, *scores, f"{100 * baseline:.1f}"))
    mean_baseline = sum(sum(values) / len(values) for values in baselines.values()) / len(baselines)
    group_scores = [format_group_score(results["results"][suite]) for results in all_results]
    rows.append(("`score`", "mean over languages", *group_scores, f"{100 * mean_baseline:.1f}"))
    header = (f"`{suite}`", "language", *(model.rpartition("/")[2] for model in results_by_model), "baseline")
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the --output_path of lm_eval")
    directory = parser.parse_args().directory
    for suite in read_suites():
        if results_by_model := read_suite_results(directory, suite):
            print(format_suite_table(suite, results_by_model), end="\n\n")


if __name__ == "__main__":
    main()
