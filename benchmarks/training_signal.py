"""The speed of `structured_quick`, the fixed cost of `TrainingEvaluator`, and how steadily each metric moves."""

import argparse
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from common import SMOLLM
from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tabulate import tabulate
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_structured import TrainingEvaluator
from lm_eval_structured.harness.plugin import register
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod

MAIN_METRICS = {"structured_pos": "acc", "structured_chunk": "f1", "structured_ner": "f1"}
NUM_INTERPOLATION_STEPS = 6
NUM_REPEATS = 3
SIZES = {"structured": 1000, "structured_quick": 200}  # each group's default number of sentences


def measure_seconds(
    options: argparse.Namespace, function: Callable[..., Any], *arguments: Any, **keywords: Any
) -> float:
    clock = time.process_time if options.cpu_time else time.perf_counter
    start = clock()
    function(*arguments, **keywords)
    return clock() - start


def count_sentences(group: str, options: argparse.Namespace) -> int:
    return max(1, round(options.fraction * SIZES[group]))


def perturb_weights(model: Any) -> None:
    """Change every weight, as an optimizer step does."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.mul_(0.99)


def compare_speed(model: Any, tokenizer: Any, options: argparse.Namespace) -> None:
    """Time both groups on the same fraction of their sentences, after the kernels are loaded."""
    TrainingEvaluator(model, tokenizer, "warm-up", limit=1, num_fewshot=0).evaluate(0)
    rows = []
    for group in SIZES:
        limit = count_sentences(group, options)
        evaluator = TrainingEvaluator(model, tokenizer, "speed", group, limit=limit)
        rows.append((group, limit, measure_seconds(options, evaluator.evaluate, 0)))
    print(tabulate(rows, ["group", "sentences of each task", "seconds"], floatfmt=".1f"))
    print(f"structured_quick is {rows[0][2] / rows[1][2]:.1f} times as fast.")


def measure_fixed_cost(model: Any, tokenizer: Any, options: argparse.Namespace) -> None:
    """Time `structured_quick` after a weight update, without the time that the scoring itself takes."""
    register()
    # The number of demonstrations affects only the scoring time.
    limits = {"limit": count_sentences("structured_quick", options), "num_fewshot": 0}
    evaluator = TrainingEvaluator(model, tokenizer, "cost", **limits)
    lm, manager = HFLM(model, tokenizer=tokenizer), TaskManager(include_defaults=False)
    score_requests, scoring_seconds = TaggingScoringMethod.score_requests, []

    def evaluate_with_lm_eval(_: int) -> None:
        simple_evaluate(lm, tasks=["structured_quick"], task_manager=manager, **limits)

    def time_scoring(*arguments: Any) -> None:
        scoring_seconds.append(measure_seconds(options, score_requests, *arguments))

    rows = []
    for name, evaluate in [("TrainingEvaluator", evaluator.evaluate), ("simple_evaluate", evaluate_with_lm_eval)]:
        seconds = []
        for step in range(1 + NUM_REPEATS):
            perturb_weights(model)
            with patch.object(TaggingScoringMethod, "score_requests", time_scoring):
                seconds.append(measure_seconds(options, evaluate, step) - scoring_seconds.pop())
        rows.append((name, seconds[0], median(seconds[1:])))
    print(tabulate(rows, ["call", "first (s)", "later, median (s)"], floatfmt=".2f"))


def compare_steadiness(model: Any, tokenizer: Any, options: argparse.Namespace) -> None:
    """Evaluate weights that are linearly interpolated from a random initialization to those of `model`."""
    torch.manual_seed(0)
    random_weights = AutoModelForCausalLM.from_config(model.config).to(model.device, model.dtype).state_dict()
    trained_weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    evaluators = [
        TrainingEvaluator(
            model,
            tokenizer,
            "interpolated",
            list(MAIN_METRICS),
            metadata={"structured": {"mode": mode, "runs": 1}},
            limit=options.sentences,
            num_fewshot=options.num_fewshot,
        )
        for mode in ("search", "likelihood")
    ]
    fractions = torch.linspace(0, 1, NUM_INTERPOLATION_STEPS).tolist()
    curve = []
    for step, fraction in enumerate(fractions):
        model.load_state_dict({name: random_weights[name].lerp(end, fraction) for name, end in trained_weights.items()})
        curve.append(evaluators[0].evaluate(step) | evaluators[1].evaluate(step))
        print(f"{fraction:.1f}: {curve[-1]}", file=sys.stderr)
    rows = []
    for task, main_metric in MAIN_METRICS.items():
        for metric, sign in [(main_metric, 1), ("label_nll", -1)]:
            values = [metrics[f"{task}/{metric}"] for metrics in curve]
            errors = [metrics[f"{task}/{metric}_stderr"] for metrics in curve]
            num_improvements = sum(sign * (after - before) > 0 for before, after in pairwise(values))
            cells = [f"{value:.3f} ± {error:.3f}" for value, error in zip(values, errors, strict=True)]
            rows.append([task, metric, *cells, f"{num_improvements} of {len(values) - 1}"])
    print(tabulate(rows, ["task", "metric", *(f"{fraction:.1f}" for fraction in fractions), "improvements"], "github"))


def main() -> None:
    measurements = {"speed": compare_speed, "fixed-cost": measure_fixed_cost, "steadiness": compare_steadiness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu-time", action="store_true", help="measure the process's CPU time, not wall time")
    parser.add_argument("--fraction", type=float, default=1.0, help="speed, fixed-cost: the fraction of the sentences")
    parser.add_argument("--sentences", type=int, default=15, help="steadiness: the sentences of each task")
    parser.add_argument("--num-fewshot", type=int, default=5, help="steadiness: the number of demonstrations")
    options = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype).to(options.device)
    measurements[options.measurement](model, AutoTokenizer.from_pretrained(options.model), options)


if __name__ == "__main__":
    main()
