"""The accuracy of one model of each family on the same texts, as the Markdown tables of docs/classification.md."""

import argparse
from typing import Any

import lm_eval
from common import SMOLLM
from lm_eval.tasks import TaskManager
from tabulate import tabulate

from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.harness.plugin import register

SYSTEMS = [  # (model, mode)
    (SMOLLM, "score"),
    (SMOLLM, "choice"),
    ("google/flan-t5-small", "score"),
    ("facebook/bart-large-mnli", "score"),
    ("sentence-transformers/all-MiniLM-L6-v2", "score"),
    ("cross-encoder/ms-marco-MiniLM-L6-v2", "score"),
]
DATASETS = ["sst2", "clickbait", "sms_spam", "tweet_emotion", "trec", "ag_news"]
METRICS = ["acc", "acc_calibrated"]
NORMAL_QUANTILE = 1.96  # of a two-sided 95% interval


def evaluate_system(model: str, mode: str, options: argparse.Namespace) -> dict[str, Any]:
    return lm_eval.simple_evaluate(
        StructuredHFLM(model, device=options.device),
        tasks=[f"zsc_{name}" for name in options.datasets],
        task_manager=TaskManager(include_defaults=False, metadata={"zsc": {"mode": mode, "size": options.size}}),
        use_cache=options.use_cache,
        log_samples=False,
    )


def format_interval(results: dict[str, Any], metric: str) -> str:
    return f"{results[f'{metric},none']:.2f} ± {NORMAL_QUANTILE * results[f'{metric}_stderr,none']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--size", type=int, default=60, help="texts of each dataset")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--use-cache", metavar="PATH", help="lm_eval's --use_cache, to resume an interrupted run")
    options = parser.parse_args()
    register()

    tables: dict[str, list[list[str]]] = {metric: [] for metric in METRICS}
    for model, mode in SYSTEMS:
        output = evaluate_system(model, mode, options)
        task_results = [output["results"][f"zsc_{name}"] for name in options.datasets]
        family = next(iter(output["configs"].values()))["metadata"]["family"]
        for metric, rows in tables.items():
            cells = [format_interval(results, metric) for results in task_results]
            rows.append([model.partition("/")[2], family, mode, *cells])
    tables["acc"].append(["majority", "", "", *(f"{results['majority,none']:.2f}" for results in task_results)])
    for metric, rows in tables.items():
        table = tabulate(rows, ["model", "family", "mode", *options.datasets], "github", disable_numparse=True)
        print(f"\n{metric}\n\n{table}")


if __name__ == "__main__":
    main()
