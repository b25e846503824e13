"""Compares this checkout with another, such as release 0.3.0, in alternating processes. Ratios are medians over pairs.

host: whole tasks with synthetic scores at a GPU's batch limits, which measures only the host's time.
tiny: a whole one-shot `structured_pos`, with loading and metrics, on a trained one-layer model of width 32.
cpu:  SmolLM2-135M on 60 sentences of `structured_pos`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import lm_eval
from common import SMOLLM, build_loglikelihood_requests, build_task_instances, count_words, time_call
from lm_eval.tasks import TaskManager
from loglikelihood import generate_workloads
from proxy_model import build_config, load_tagged_texts, train_model
from synthetic_scorer import ScorerCounters, install_synthetic_scorer
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_structured.harness.model import StructuredHFLM

type Measurement = tuple[str, float, str]  # a name, a cost, and its unit with any details


def iterate_workloads(lm: StructuredHFLM, sizes: dict[str, int], scale: int) -> Iterator[tuple]:
    """Yield each workload's name, method, requests, unit count and unit."""
    for task, limit in sizes.items():
        if task.startswith("zsc"):
            yield task, lm.structured_classification, build_task_instances(task, limit), limit, "text"
        else:
            instances = build_task_instances(task, limit)
            yield task, lm.structured_tagging, instances, count_words(instances), "word"
    for name, documents in generate_workloads(lm.tokenizer, scale).items():
        requests = build_loglikelihood_requests([pair for pairs in documents for pair in pairs])
        yield name, lm.loglikelihood, requests, len(documents), "document"


def load_kernels(lm: StructuredHFLM) -> None:
    """Tag one sentence, so that no timing includes loading or compiling kernels."""
    instances = build_task_instances("structured_demo_pos", 1, 0, structured={"runs": 1})
    lm.structured_tagging(instances)


def measure_host(_: Path) -> Iterator[Measurement]:
    install_synthetic_scorer()
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    model = AutoModelForCausalLM.from_config(build_config(16, 16, 1, 16, len(tokenizer)))
    lm = StructuredHFLM(model, tokenizer=tokenizer)
    sizes = {"structured_pos": 1000, "structured_chunk": 1000, "zsc_ag_news": 1000, "zsc_sst2": 872}
    for name, method, requests, count, unit in iterate_workloads(lm, sizes, scale=20):
        ScorerCounters.num_calls = ScorerCounters.num_tokens = ScorerCounters.sampling_seconds = 0
        seconds = time_call(method, requests)[0] - ScorerCounters.sampling_seconds
        yield (
            name,
            1e6 * seconds / count,
            f"µs/{unit}, {ScorerCounters.num_calls} calls, {ScorerCounters.num_tokens:,} tokens",
        )


def measure_tiny(directory: Path) -> Iterator[Measurement]:
    lm = StructuredHFLM(str(directory), device="cpu")
    load_kernels(lm)

    def evaluate_accuracy() -> float:
        manager = TaskManager(include_defaults=False)
        results = lm_eval.simple_evaluate(lm, tasks=["structured_pos"], num_fewshot=1, task_manager=manager)
        return results["results"]["structured_pos"]["acc,none"]

    seconds, accuracy = time_call(evaluate_accuracy)
    yield "structured_pos", seconds, f"s, acc {accuracy:.4f}"


def measure_cpu(_: Path) -> Iterator[Measurement]:
    lm = StructuredHFLM(SMOLLM, dtype="float32", device="cpu")
    load_kernels(lm)
    instances = build_task_instances("structured_pos", 60, structured={"runs": 1})
    yield "structured_pos", time_call(lm.structured_tagging, instances)[0], "s"


SUITES = {"host": measure_host, "tiny": measure_tiny, "cpu": measure_cpu}


def save_tiny_model(directory: Path) -> None:
    texts = load_tagged_texts("structured_pos")
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM).train_new_from_iterator(texts, 2048, show_progress=False)
    config = build_config(32, 64, 1, 16, len(tokenizer))
    train_model(config, tokenizer, [texts], "cpu", batch_size=4, length=512, learning_rate=2e-2).save_pretrained(
        directory
    )
    tokenizer.save_pretrained(directory)


def run_worker(suite: str, checkout: Path, directory: str) -> list[Measurement]:
    command = [sys.executable, __file__, "--worker", directory, "--suites", suite]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}, text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="the directory of the other checkout")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(list(SUITES[options.suites[0]](options.worker))))
        return
    if options.baseline is None:
        parser.error("--baseline is required")
    checkouts = Path(__file__).resolve().parents[1], options.baseline.resolve()
    with tempfile.TemporaryDirectory() as directory:
        if "tiny" in options.suites:
            save_tiny_model(Path(directory))
        for suite in options.suites:
            runs = [[run_worker(suite, checkout, directory) for checkout in checkouts] for _ in range(options.pairs)]
            for index, (name, _, _) in enumerate(runs[0][0]):
                ratios = sorted(baseline[index][1] / current[index][1] for current, baseline in runs)
                costs = [
                    f"{median(run[side][index][1] for run in runs):.1f} {runs[0][side][index][2]}" for side in (0, 1)
                ]
                all_ratios = ", ".join(f"{ratio:.2f}" for ratio in ratios)
                print(
                    f"{suite} {name}: {costs[0]}; baseline {costs[1]}; {median(ratios):.2f}x ({all_ratios})", flush=True
                )


if __name__ == "__main__":
    main()
