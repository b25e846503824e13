"""Helpers of the benchmark scripts. They must also work with release 0.3.0."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lm_eval.api.instance import Instance
from lm_eval.tasks import TaskManager

from lm_eval_structured.harness.plugin import register

SMOLLM = "HuggingFaceTB/SmolLM2-135M"
MODELS = [SMOLLM, "EleutherAI/gpt-neo-125m", "EleutherAI/pythia-160m"]


class TaggingRun(NamedTuple):
    seconds: float
    num_tokens: int  # input tokens of all forward passes
    results: list[dict[str, Any]]

    @property
    def tags(self) -> list[str]:
        return [tag for result in self.results for tag in result["tags"]]

    @property
    def speed(self) -> float:
        """Words per second."""
        return len(self.tags) / self.seconds


def build_model_parser(description: str, models: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    return parser


def run_tagging(lm: Any, instances: list[Any]) -> TaggingRun:
    with record_token_counts(lm.model) as counts:
        seconds, responses = time_call(getattr(lm, instances[0].request_type), instances)
    return TaggingRun(seconds, sum(counts), list(map(json.loads, responses)))


def count_words(instances: list[Any]) -> int:
    return sum(len(instance.request.words) for instance in instances)


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the seconds that `function(*arguments)` takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def build_task_instances(name: str, limit: int, num_fewshot: int | None = None, **metadata: Any) -> list[Any]:
    """Return the requests for the first `limit` documents of task `name`, as the evaluator passes them to a model."""
    register()
    task = TaskManager(include_defaults=False, metadata=metadata).load(name)["tasks"][name]
    if num_fewshot is not None:
        task.set_config("num_fewshot", num_fewshot)
    task.build_all_requests(limit=limit)
    return task.instances


def format_example(words: list[str], tags: list[str]) -> str:
    tagged_words = "".join(f" {word}_{tag}" for word, tag in zip(words, tags, strict=False))
    return f"Context: {' '.join(words)}\nTagged:{tagged_words}"


def format_prefix(lm: Any, instance: Any, num_fewshot: int) -> str:
    """Return a tagging prompt up to the evaluated sentence."""
    demonstrations = instance.request.demonstrations[:num_fewshot]
    return f"{lm.tokenizer.bos_token} " + "".join(format_example(*sentence) + "\n" for sentence in demonstrations)


def build_yes_no_pairs(instances: list[Any]) -> list[tuple[str, str]]:
    """Return the zero-shot prompts of classification `instances` as (context, continuation) pairs."""
    return [
        (f"{instance.request.text}\nAnswer Yes or No.\nQuestion: {question}\nAnswer:", answer)
        for instance in instances
        for question in instance.request[0].questions  # Release 0.3.0 has another name for this field.
        for answer in (" Yes", " No")
    ]


def build_loglikelihood_requests(pairs: list[tuple[str, str]]) -> list[Instance]:
    return [Instance("loglikelihood", {}, pair, 0) for pair in pairs]


@contextmanager
def record_token_counts(model: Any) -> Iterator[list[int]]:
    """Yield a list that receives the number of input tokens of each forward pass of `model`."""
    counts: list[int] = []
    with model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel())):
        yield counts
