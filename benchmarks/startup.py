"""Latency outside the model: CLI start-up, engine start-up, task loading and metric computation."""

import json
import os
import random
import subprocess
import sys
import tempfile

from common import time_call
from lm_eval.tasks import TaskManager

from lm_eval_structured.harness.plugin import register

# Times the loading of a task, after the imports that `lm_eval --model hf` makes in any case.
LOADING_SCRIPT = """
import sys, time, lm_eval.evaluator, lm_eval.models.huggingface, transformers.models.llama.modeling_llama
from lm_eval.tasks import TaskManager
start = time.perf_counter()
for task in TaskManager(include_defaults=False).load(sys.argv[1])["tasks"].values():
    task.build_all_requests()
print(time.perf_counter() - start)
"""
# Times the first scorer of a process, on a model so small that loading the kernels dominates.
ENGINE_SCRIPT = """
import time, transformers as t
config = t.LlamaConfig(vocab_size=99, hidden_size=256, num_attention_heads=4, intermediate_size=99, num_hidden_layers=1)
model = t.LlamaForCausalLM(config)
start = time.perf_counter()
from lm_eval_structured.engine.factory import get_scorer
get_scorer(model, 100)
print(time.perf_counter() - start)
"""


def run_timing_script(*arguments: str, **environment: str) -> float:
    """Run the Python source `arguments[0]` in a new process, and return the seconds that it prints."""
    return float(subprocess.check_output([sys.executable, "-c", *arguments], env=os.environ | environment))


def time_command(*arguments: str) -> float:
    command = [sys.executable, *arguments]
    return min(time_call(lambda: subprocess.run(command, check=True, capture_output=True))[0] for _ in range(3))


def time_metrics(name: str) -> float:
    """Return the seconds that the metrics of task or group `name` take on random responses for all its documents."""
    generator, seconds = random.Random(0), 0.0
    for task in TaskManager(include_defaults=False).load(name)["tasks"].values():
        task.build_all_requests()
        task.model_metadata["seen"] = 0
        responses = [list(generate_responses(task, document, generator)) for document in task.evaluated_documents]

        def compute_metrics(task=task, responses=responses) -> None:
            counts = list(map(task.process_results, task.evaluated_documents, responses, strict=True))
            for metric, aggregate in task.aggregation().items():
                aggregate([document_counts[metric] for document_counts in counts])

        seconds += time_call(compute_metrics)[0]
    return seconds


def generate_responses(task, document: dict, generator: random.Random):
    if "words" in document:
        for _ in task.task_data.runs:
            tags = generator.choices(task.task_data.tag_set.labels, k=len(document["words"]))
            yield json.dumps({"tags": tags, "scores": [], "shots": 10, "pieces": 1, "unknown_words": 0})
    else:
        for _ in task.task_data.descriptions:
            yield json.dumps({"score": generator.gauss(), "answer_mass": 1, "shots": 0, "truncated": False})


def main() -> None:
    register()
    print(f"an empty Python starts in {time_command('-c', 'pass'):.2f} s")
    for argument in ("--help", "list"):
        print(f"lm-eval-structured {argument}: {time_command('-m', 'lm_eval_structured', argument):.2f} s")
    with tempfile.TemporaryDirectory() as cache_directory:
        cold, warm = (run_timing_script(ENGINE_SCRIPT, NUMBA_CACHE_DIR=cache_directory) for _ in range(2))
    print(f"the engine starts in {warm:.1f} s, and in {cold:.1f} s if it must compile its kernels")
    for name in ("structured_pos", "structured", "zsc_ag_news", "zsc"):
        loading = sorted(round(run_timing_script(LOADING_SCRIPT, name), 2) for _ in range(5))
        metrics = sorted(round(time_metrics(name), 2) for _ in range(5))
        print(f"{name}: in five trials, loading adds {loading} s, and the metrics take {metrics} s")


if __name__ == "__main__":
    main()
