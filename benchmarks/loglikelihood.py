"""`hf-structured` and upstream `hf` at its best batch size, on synthetic requests shaped like three harness tasks."""

import argparse
import random

from common import SMOLLM, build_loglikelihood_requests, build_task_instances, time_call
from lm_eval.models.huggingface import HFLM

from lm_eval_structured.harness.model import StructuredHFLM


def generate_workloads(tokenizer, scale: int) -> dict[str, list[list[tuple[str, str]]]]:
    """Map each workload's name to the (context, continuation) pairs of each document. The text comes from GUM."""
    sentences = [" ".join(instance.doc["words"]) for instance in build_task_instances("structured_pos", 1000, 0)[::5]]
    tokens, generator = tokenizer.encode(" ".join(sentences), verbose=False), random.Random(0)

    def sample_text(mean_length: int) -> str:
        start = generator.randrange(len(tokens) - 2 * mean_length)
        return tokenizer.decode(tokens[start : start + round(mean_length * generator.uniform(0.7, 1.3))]).strip()

    def sample_question() -> str:
        return sample_text(40) + "".join(f"\n{letter}. {sample_text(8)}" for letter in "ABCD") + "\nAnswer:"

    subjects = ["".join(f"{sample_question()} {letter}\n\n" for letter in "BADCA") for _ in range(scale)]
    questions = [examples + sample_question() for examples in subjects for _ in range(60)]
    return {
        "MMLU": [[(context, f" {letter}") for letter in "ABCD"] for context in questions],
        "HellaSwag": [
            [(context, " " + sample_text(30)) for _ in range(4)] for context in map(sample_text, [50] * 40 * scale)
        ],
        "LAMBADA": [[(sample_text(80), " " + sample_text(2))] for _ in range(120 * scale)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    structured_lm = StructuredHFLM(options.model, dtype=options.dtype, device=options.device)
    upstream_lm = HFLM(options.model, dtype=options.dtype, device=options.device)

    for name, documents in generate_workloads(upstream_lm.tokenizer, options.scale).items():
        requests = build_loglikelihood_requests([pair for pairs in documents for pair in pairs])
        seconds, actual = time_call(structured_lm.loglikelihood, requests)
        runs = {}
        for upstream_lm.batch_size_per_gpu in options.batch_sizes:
            runs[upstream_lm.batch_size] = time_call(upstream_lm.loglikelihood, requests)
        best_batch_size = min(runs, key=lambda size: runs[size][0])
        hf_seconds, expected = runs[best_batch_size]
        max_difference = max(abs(score - hf_score) for (score, _), (hf_score, _) in zip(actual, expected, strict=True))
        is_same = get_decisions(actual, len(documents[0])) == get_decisions(expected, len(documents[0]))
        print(
            f"{name}: {seconds:.1f} s, hf {hf_seconds:.1f} s at batch size {best_batch_size} "
            f"({hf_seconds / seconds:.2f}x); max score difference {max_difference:.1e}; "
            f"same choices and is_greedy: {is_same}",
            flush=True,
        )


def get_decisions(scores: list[tuple[float, bool]], num_choices: int) -> tuple[list[int], list[bool]]:
    """Return the best choice of each document, and `is_greedy` of each request."""
    groups = [scores[start : start + num_choices] for start in range(0, len(scores), num_choices)]
    return [group.index(max(group)) for group in groups], [is_greedy for _, is_greedy in scores]


if __name__ == "__main__":
    main()
