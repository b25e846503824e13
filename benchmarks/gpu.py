"""Tagging, `zsc` and `hf-structured` on a CUDA device: speed, FLOP utilization, and the speedup over upstream `hf`.

It uses only interfaces that release 0.3.0 has too. To time that release, put its checkout first on PYTHONPATH.
"""

import argparse
import gc
import json
from pathlib import Path
from statistics import median
from typing import Any

import torch
from arithmetic import count_pair_flops, count_tagging_flops, measure_matmul_rates
from common import (
    SMOLLM,
    build_loglikelihood_requests,
    build_task_instances,
    build_yes_no_pairs,
    count_words,
    record_token_counts,
    time_call,
)
from lm_eval.models.huggingface import HFLM
from loglikelihood import generate_workloads
from proxy_model import SHAPES, build_proxy_model, train_small_model
from tagging import measure_upstream_speed
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_structured.harness.model import StructuredHFLM

WORKLOADS = ["structured_pos", "structured_chunk", "structured_ner", "zsc_ag_news", "loglikelihood"]


class Benchmark:
    def __init__(self, model: Any, tokenizer: Any, token_counts: list[int], options: argparse.Namespace) -> None:
        """Wrap `model`. `token_counts` must receive the number of input tokens of each of its forward passes."""
        self.structured_lm = StructuredHFLM(model, tokenizer=tokenizer)
        self.upstream_lm = HFLM(model, tokenizer=tokenizer)
        self.token_counts, self.options = token_counts, options
        self.matmul_rate = max(measure_matmul_rates(model.device, model.dtype).values())

    def time_median(self, function: Any, requests: list[Any]) -> tuple[float, Any]:
        """Return the median seconds after one warm-up call, which validates the engine, and the last responses."""
        function(requests[:20])
        seconds = []
        for _ in range(self.options.repeats):
            self.token_counts.clear()
            elapsed, responses = time_call(function, requests)
            seconds.append(elapsed)
        return median(seconds), responses

    def describe_run(self, flops: float, seconds: float) -> str:
        utilization = flops / seconds / self.matmul_rate
        return f"{utilization:.0%} utilization; {len(self.token_counts)} model calls, {sum(self.token_counts):,} tokens"

    def describe_speedup(self, speed: float, measure_baseline: Any) -> str:
        speeds = {}
        for batch_size in self.options.batch_sizes:
            self.upstream_lm.batch_size_per_gpu = batch_size
            speeds[batch_size] = measure_baseline()
        if not speeds:
            return ""
        best = max(speeds, key=speeds.__getitem__)
        return f"; hf {speeds[best]:,.1f} at batch size {best} ({speed / speeds[best]:,.1f}x)"

    def run_tagging(self, task: str) -> str:
        instances = build_task_instances(task, 1000)
        seconds, responses = self.time_median(self.structured_lm.structured_tagging, instances)
        results, speed = list(map(json.loads, responses)), count_words(instances) / seconds
        line = self.describe_run(count_tagging_flops(self.structured_lm, instances, results), seconds)
        sample = instances[:: len(instances) // self.options.hf_words]
        line += self.describe_speedup(
            speed, lambda: measure_upstream_speed(self.upstream_lm, sample, [10] * len(sample))
        )
        return f"{task}: {speed:,.0f} words/s; {line}"

    def run_classification(self, task: str) -> str:
        instances = build_task_instances(task, 1000)
        seconds, _ = self.time_median(self.structured_lm.structured_classification, instances)
        pairs = build_yes_no_pairs(instances)
        return self.describe_pairs(task, "texts", pairs, len(instances), seconds)

    def run_loglikelihood(self) -> str:
        lines = []
        for name, documents in generate_workloads(self.upstream_lm.tokenizer, scale=30).items():
            pairs = [pair for document in documents for pair in document]
            seconds, _ = self.time_median(self.structured_lm.loglikelihood, build_loglikelihood_requests(pairs))
            lines.append(self.describe_pairs(name, "documents", pairs, len(documents), seconds))
        return "\n".join(lines)

    def describe_pairs(self, name: str, unit: str, pairs: list[tuple[str, str]], count: int, seconds: float) -> str:
        line = self.describe_run(count_pair_flops(self.structured_lm, pairs), seconds)
        requests = build_loglikelihood_requests(pairs[: len(pairs) // 10])
        line += self.describe_speedup(
            count / seconds, lambda: count / 10 / time_call(self.upstream_lm.loglikelihood, requests)[0]
        )
        return f"{name}: {count / seconds:,.0f} {unit}/s; {line}"


def load_small_model(size: str, tokenizer: Any, directory: Path | None) -> Any:
    if directory and (directory / size).is_dir():
        return AutoModelForCausalLM.from_pretrained(directory / size).cuda()
    model = train_small_model(size, tokenizer)
    if directory:
        model.save_pretrained(directory / size)
    return model


def run_size(size: str, options: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    model = build_proxy_model(size, load_small_model(size, tokenizer, options.model_directory), options.dtype)
    with record_token_counts(model) as token_counts:
        benchmark = Benchmark(model, tokenizer, token_counts, options)
        print(f"## {size} on {torch.cuda.get_device_name()}: {benchmark.matmul_rate / 1e12:.0f} TFLOP/s in torch.mm")
        for workload in options.workloads:
            if workload == "loglikelihood":
                print(benchmark.run_loglikelihood(), flush=True)
            elif workload.startswith("zsc"):
                print(benchmark.run_classification(workload), flush=True)
            else:
                print(benchmark.run_tagging(workload), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--tokenizer", default=SMOLLM)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--hf-words", type=int, default=8)
    parser.add_argument(
        "--batch-sizes", type=int, nargs="*", default=[8, 64], help="batch sizes of `hf`; an empty list skips it"
    )
    parser.add_argument("--model-directory", type=Path, help="a cache for the trained small models")
    options = parser.parse_args()
    for size in options.sizes:
        run_size(size, options)
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
