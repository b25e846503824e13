"""Words per second on run 0, compared with upstream `hf`, a reference forward pass, vLLM and peak FLOP/s."""

import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from arithmetic import count_tagging_flops, measure_matmul_rates
from common import (
    MODELS,
    build_loglikelihood_requests,
    build_model_parser,
    build_task_instances,
    count_words,
    format_example,
    format_prefix,
    run_tagging,
    time_call,
)
from lm_eval.models.huggingface import HFLM

TASKS = ["structured_pos", "structured_chunk", "structured_ner"]


def measure_upstream_speed(lm: Any, instances: list[Any], shots: list[int]) -> float:
    """Return the words per second of one `loglikelihood` request per label, on the middle word of each sentence."""
    pairs = []
    for instance, num_fewshot in zip(instances, shots, strict=False):
        words, tags = instance.doc["words"], instance.doc["tags"]
        middle = len(words) // 2
        context = f"{format_prefix(lm, instance, num_fewshot)}{format_example(words, tags[:middle])} {words[middle]}_"
        pairs += [(context, label) for label in instance.request.tag_set.labels]
    return len(instances) / time_call(lm.loglikelihood, build_loglikelihood_requests(pairs))[0]


@torch.inference_mode()
def measure_forward_pass_speed(lm: Any, instances: list[Any], shots: list[int]) -> float:
    """Return the words per second of one forward pass over each sentence with its gold tags.

    Neither the prefill of the demonstrations nor the copying of their KV cache is time_call.
    """
    # Release 0.3.0 lacks this function, and `gpu.py` imports this file with that release.
    from lm_eval_structured.engine.model_utils import get_cache_parameter_name

    cache_name, caches, seconds = get_cache_parameter_name(lm.model), {}, 0.0

    def execute_model(text: str, **arguments: Any) -> Any:
        tokens = lm.tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
        output = lm.model(tokens.to(lm.device), use_cache=True, **arguments)
        output.logits[0, -1, 0].item()  # waits for the device
        return output[cache_name]

    for instance, num_fewshot in zip(instances, shots, strict=True):
        if num_fewshot not in caches:
            caches[num_fewshot] = execute_model(format_prefix(lm, instance, num_fewshot), logits_to_keep=1)
        text, cache = format_example(instance.doc["words"], instance.doc["tags"]), copy.deepcopy(caches[num_fewshot])
        seconds += time_call(lambda text=text, cache=cache: execute_model(text, **{cache_name: cache}))[0]
    return count_words(instances) / seconds


def measure_vllm_speed(python: str, lm: Any, instances: list[Any], dtype: str) -> float:
    workload = {"model": lm.pretrained, "dtype": dtype, "prefix": format_prefix(lm, instances[0], 10)}
    workload |= {
        "labels": instances[0].request.tag_set.labels,
        "sentences": [instance.doc["words"] for instance in instances],
    }
    with tempfile.TemporaryDirectory() as directory:
        (file := Path(directory, "workload.json")).write_text(json.dumps(workload))
        subprocess.run([python, Path(__file__).with_name("vllm_grammar.py"), file], check=True, stdout=sys.stderr)
        result = json.loads(file.read_text())
    assert len(result["tags"]) >= 0.99 * count_words(instances), "vLLM did not tag every word"
    return count_words(instances) / result["seconds"]


def describe_utilization(lm: Any, instances: list[Any], results: list[dict], seconds: float) -> str:
    rate = count_tagging_flops(lm, instances, results) / seconds
    peaks = measure_matmul_rates(lm.device, lm.model.dtype)
    fractions = " and ".join(f"{rate / peak:.0%} of {name}'s {peak / 1e9:.0f}" for name, peak in peaks.items())
    return f"{rate / 1e9:.0f} GFLOP/s, {fractions}"


def main() -> None:
    parser = build_model_parser(__doc__, MODELS)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--plain-sentences", type=int, default=15, help="for the reference forward pass; 0 skips it")
    parser.add_argument("--hf-words", type=int, default=8, help="for the first model and task; 0 skips it")
    parser.add_argument("--vllm-python", help="vLLM's Python executable, to time it on the first model and task")
    options = parser.parse_args()

    for model in options.models:
        lm = HFLM(model, dtype=options.dtype, device=options.device)
        for task in options.tasks:
            instances = build_task_instances(task, options.sentences, structured={"runs": 1})
            run = run_tagging(lm, instances)
            shots = [result["shots"] for result in run.results]
            line = (
                f"{model} {task}: {run.speed:.1f} words/s; {run.num_tokens / count_words(instances):.2f} tokens/word, "
            )
            line += describe_utilization(lm, instances, run.results, run.seconds)
            baselines = {}
            if count := options.plain_sentences:
                baselines["forward pass"] = measure_forward_pass_speed(lm, instances[:count], shots[:count])
            if (model, task) == (options.models[0], options.tasks[0]):
                if options.hf_words:
                    baselines["hf"] = measure_upstream_speed(lm, instances[: options.hf_words], shots)
                if options.vllm_python:
                    baselines["vLLM"] = measure_vllm_speed(options.vllm_python, lm, instances, options.dtype)
            print(
                line + "".join(f"; {name} {speed:.3g} ({run.speed / speed:,.2f}x)" for name, speed in baselines.items())
            )


if __name__ == "__main__":
    main()
