"""Hybrid, recurrent and ALiBi models on three-shot `structured_pos`.

With --baseline: the speed of a random six-layer LFM2 of width 256, compared with another checkout, such as release
0.3.0, in alternating processes.

Otherwise: for each model, the model calls per word, and the error of a sample of the log-probabilities that the search
receives, against ordinary float32 forward passes. A model is a Hub name, or a random model of the tests.
"""

import argparse
import copy
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from common import SMOLLM, build_task_instances, count_words, record_token_counts
from lm_eval.models.huggingface import HFLM
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
MODELS = [
    *("qwen3_5_text", "qwen3_next", "lfm2", "granitemoehybrid", "nemotron_h", "falcon_h1", "jamba", "mamba"),
    *("bloom", "mpt"),
]


class ScoredQuery(NamedTuple):
    context: list[int]
    target: int
    logprob: float


def build_instances(num_sentences: int) -> list[Any]:
    return build_task_instances("structured_pos", num_sentences, 3, structured={"runs": 1})


def measure_lfm2(num_sentences: int, device: str) -> dict[str, Any]:
    """Tag with the random LFM2. This function must also work with release 0.3.0."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    config = AutoConfig.for_model(
        "lfm2",
        vocab_size=len(tokenizer),
        hidden_size=256,
        intermediate_size=1024,
        num_hidden_layers=6,
        num_attention_heads=4,
        num_key_value_heads=2,
        layer_types=["conv", "conv", "full_attention"] * 2,
    )
    torch.manual_seed(0)
    lm = HFLM(AutoModelForCausalLM.from_config(config).eval().to(device), tokenizer=tokenizer)
    instances = build_instances(num_sentences)
    lm.structured_tagging(build_task_instances("structured_demo_pos", 1, 0, structured={"runs": 1}))  # loads kernels
    start, cpu_start = time.perf_counter(), time.process_time()
    responses = lm.structured_tagging(instances)
    return {
        "seconds": time.perf_counter() - start,
        "CPU seconds": time.process_time() - cpu_start,
        "tags": [tag for response in responses for tag in json.loads(response)["tags"]],
    }


def compare_checkouts(baseline: Path, num_sentences: int, device: str, num_pairs: int) -> None:
    def run_worker(checkout: Path) -> dict[str, Any]:
        command = [sys.executable, __file__, "--worker", "--sentences", str(num_sentences), "--device", device]
        output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}, text=True)
        return json.loads(output.splitlines()[-1])

    pairs = [(run_worker(ROOT_DIRECTORY), run_worker(baseline.resolve())) for _ in range(num_pairs)]
    for unit in ("seconds", "CPU seconds"):
        current, previous = (median(pair[side][unit] for pair in pairs) for side in (0, 1))
        ratio = median(pair[1][unit] / pair[0][unit] for pair in pairs)
        print(f"lfm2: {current:.1f} {unit}; baseline {previous:.1f}; {ratio:.1f}x")
    tags, baseline_tags = (run["tags"] for run in pairs[0])
    print(f"{sum(map(str.__eq__, tags, baseline_tags, strict=True))} of {len(tags)} tags are equal")


def load_model(name: str) -> tuple[Any, Any]:
    """Return a float32 model and its tokenizer."""
    if "/" in name:
        return AutoModelForCausalLM.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
    sys.path.append(str(ROOT_DIRECTORY / "tests" / "helpers"))
    from tiny_models import build_tiny_model

    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    return build_tiny_model(name, vocab_size=len(tokenizer)), tokenizer


def tag_and_sample(model: Any, tokenizer: Any, instances: list[Any]) -> tuple[str, list[ScoredQuery]]:
    """Tag `instances`. Return a summary of the work, and one random query of each step."""
    from lm_eval_structured.engine.factory import get_scorer

    lm = HFLM(model, tokenizer=tokenizer)
    scorer = get_scorer(model, lm.max_length)
    submit, samples, generator = scorer.submit, [], random.Random(0)

    def submit_and_sample(queries: Any, new_nodes: np.ndarray) -> Any:
        index = generator.randrange(len(queries.context_nodes))
        scores = submit(queries, new_nodes)()
        context = scorer.tree.get_token_ids(queries.context_nodes[index])
        samples.append(ScoredQuery(context, queries.target_token_ids[index], scores.logprobs[index]))
        return lambda: scores

    # The hook of `record_token_counts` would otherwise make the engine create another scorer.
    with (
        patch("lm_eval_structured.harness.adapters.lm_adapter.get_scorer", return_value=scorer),
        patch.object(scorer, "submit", submit_and_sample),
        record_token_counts(model) as counts,
    ):
        lm.structured_tagging(instances)
    num_words = count_words(instances)
    summary = (
        f"{scorer.name} scorer, {len(counts) / num_words:.3f} calls and {sum(counts) / num_words:.1f} tokens a word"
    )
    return summary, samples


@torch.inference_mode()
def compute_logprobs(model: Any, queries: list[ScoredQuery]) -> np.ndarray:
    logprobs = []
    for context, target, _ in queries:
        logits = model(torch.tensor([context], device=model.device), logits_to_keep=1, use_cache=False).logits
        logprobs.append(logits[0, -1].double().log_softmax(0)[target].item())
    return np.array(logprobs)


def measure_model(name: str, options: argparse.Namespace) -> None:
    model, tokenizer = load_model(name)
    model.to(options.device)
    for dtype, num_sentences in {"float32": options.sentences or 200, "bfloat16": options.half_sentences}.items():
        cast_model = copy.deepcopy(model).to(getattr(torch, dtype))
        summary, queries = tag_and_sample(cast_model, tokenizer, build_instances(num_sentences))
        queries = random.Random(0).sample(queries, min(options.queries, len(queries)))
        expected = compute_logprobs(model, queries)
        errors = np.abs([query.logprob for query in queries] - expected)
        line = f"{name} {dtype}: {summary}; error: maximum {errors.max():.1e}, mean {errors.mean():.1e}"
        if dtype != "float32":
            reference_error = np.abs(compute_logprobs(cast_model, queries) - expected).mean()
            line += f", {errors.mean() / reference_error:.2f} times that of an ordinary pass"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", type=Path, help="the directory of the other checkout")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--sentences", type=int, help="default: 60 with --baseline, and otherwise 200")
    parser.add_argument("--half-sentences", type=int, default=20, help="the number of sentences in bfloat16")
    parser.add_argument("--queries", type=int, default=60, help="the number of queries whose error is measured")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure_lfm2(options.sentences, options.device)))
    elif options.baseline:
        compare_checkouts(options.baseline, options.sentences or 60, options.device, options.pairs)
    else:
        for name in options.models:
            measure_model(name, options)


if __name__ == "__main__":
    main()
