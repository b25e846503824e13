"""Compares vLLM, in process or through `vllm serve`, with `hf`. README.md here describes the setup."""

import argparse
import json
from typing import Any

from common import SMOLLM, build_task_instances, time_call
from lm_eval.api.registry import get_model

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.loglikelihood_scorer import HarnessScorer
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod


def compare_with_hf(lm: Any, model: str, instances: list[Any]) -> float:
    """Print how the tags compare, and return the words per second."""
    hf = get_model("hf")(model, dtype="float32", device="cpu")
    expected = list(map(json.loads, hf.structured_tagging(instances)))
    seconds, responses = time_call(lm.structured_tagging, instances)
    pairs = [
        (tag == hf_tag, abs(score - hf_score))
        for response, hf_response in zip(map(json.loads, responses), expected, strict=True)
        for tag, hf_tag, score, hf_score in zip(
            response["tags"], hf_response["tags"], response["scores"], hf_response["scores"], strict=True
        )
    ]
    matches, differences = zip(*pairs, strict=True)
    speed = len(matches) / seconds
    print(f"{sum(matches)} of {len(matches)} tags equal hf's, within {max(differences):.1e}, {speed:.2f} words/s")
    return speed


def measure_harness_scorer_speed(lm: Any, instances: list[Any]) -> float:
    """Return the words per second of the search through `lm.loglikelihood`, on each sentence's first two words."""
    formatter = LMAdapter(lm, RunSettings()).prompt_formatter
    requests = [instance.request._replace(words=instance.request.words[:2]) for instance in instances]
    scorer = HarnessScorer(lm, formatter.tokenizer)
    with scorer.activate():
        seconds, _ = time_call(
            TaggingScoringMethod(formatter, requests).score_requests, scorer, requests, lambda *_: None, lambda _: None
        )
    return sum(len(request.words) for request in requests) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--server", help="the completions URL of a running `vllm serve`")
    options = parser.parse_args()
    if options.server:
        instances = build_task_instances("structured_pos", 3, num_fewshot=1, structured={"runs": 1})
        compare_with_hf(get_model("local-completions")(options.server, model=options.model), options.model, instances)
    else:
        instances = build_task_instances("structured_pos", 20, structured={"runs": 1})
        lm = get_model("vllm")(options.model, dtype="float32", max_length=2048, enforce_eager=True)
        speed, harness_speed = (
            compare_with_hf(lm, options.model, instances),
            measure_harness_scorer_speed(lm, instances[:2]),
        )
        print(f"harness scorer on vLLM: {harness_speed:.3f} words/s ({speed / harness_speed:.0f}x)")


if __name__ == "__main__":
    main()
