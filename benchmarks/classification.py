"""Texts per second on a classification task, compared with the same prompts as requests to upstream `hf`."""

import json

from common import (
    SMOLLM,
    build_loglikelihood_requests,
    build_model_parser,
    build_task_instances,
    build_yes_no_pairs,
    time_call,
)
from lm_eval.models.huggingface import HFLM

from lm_eval_structured import Classifier
from lm_eval_structured.harness.compat import load_untied_weights
from lm_eval_structured.utils.patching import apply_patches


def main() -> None:
    parser = build_model_parser(__doc__, [SMOLLM, "google/flan-t5-small"])
    parser.add_argument("--task", default="zsc_ag_news")
    parser.add_argument("--texts", type=int, default=40)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[4, 16, 64])
    options = parser.parse_args()
    instances = build_task_instances(options.task, options.texts)
    requests = build_loglikelihood_requests(build_yes_no_pairs(instances))

    for model in options.models:
        lm = HFLM(model, dtype=options.dtype, device=options.device)
        seconds, responses = time_call(lm.structured_classification, instances)
        labels = {question: question for question in instances[0].request.question_set.questions}
        classifier_seconds, _ = time_call(
            Classifier(lm, labels).classify, [instance.request.text for instance in instances]
        )
        runs = {}
        with apply_patches(load_untied_weights(lm, {})):
            for lm.batch_size_per_gpu in options.batch_sizes:
                runs[lm.batch_size] = time_call(lm.loglikelihood, requests)
        best_batch_size = min(runs, key=lambda size: runs[size][0])
        hf_seconds, hf_results = runs[best_batch_size]
        scores = [score for response in responses for score in json.loads(response)["scores"]]
        max_difference = max(
            abs(score - yes + no)
            for score, (yes, _), (no, _) in zip(scores, hf_results[::2], hf_results[1::2], strict=True)
        )
        print(
            f"{model}: {len(instances) / seconds:.2f} texts/s, hf {len(instances) / hf_seconds:.2f} "
            f"at batch size {best_batch_size} ({hf_seconds / seconds:.1f}x); "
            f"max score difference {max_difference:.1e}; "
            f"Classifier at {seconds / classifier_seconds:.0%} of the task's speed",
            flush=True,
        )


if __name__ == "__main__":
    main()
