"""Each variant, another corpus, the cached scorer and `Tagger`, compared with the main task on the packed scorer."""

from unittest.mock import patch

from common import SMOLLM, build_model_parser, build_task_instances, run_tagging, time_call
from lm_eval.models.huggingface import HFLM

from lm_eval_structured import Tagger
from lm_eval_structured.engine import model_types


def main() -> None:
    parser = build_model_parser(__doc__, [SMOLLM])
    parser.add_argument("--task", default="structured_pos")
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--variants-only", action="store_true")
    options = parser.parse_args()
    for model in options.models:
        lm = HFLM(model, dtype=options.dtype, device=options.device)
        instances = build_task_instances(options.task, options.sentences, structured={"runs": 1})
        main_run = run_tagging(lm, instances)
        token_speed = main_run.num_tokens / main_run.seconds
        print(f"{model} {options.task}: {main_run.speed:.1f} words/s, {token_speed:.0f} tokens/s")

        variant_tasks = [f"{options.task}_{variant}" for variant in ("shuffled", "proxy", "words", "tags_only")]
        for task in variant_tasks if options.variants_only else [*variant_tasks, "structured_pos_fr_sequoia"]:
            run = run_tagging(lm, build_task_instances(task, options.sentences, structured={"runs": 1}))
            print(
                f"  {task}: {run.speed:.1f} words/s, {run.num_tokens / run.seconds / token_speed:.0%} of its tokens/s"
            )
        if options.variants_only:
            continue

        request = instances[0].request
        seconds, tagged = time_call(
            lambda lm=lm, request=request, instances=instances: Tagger(
                lm, request.demonstrations, labels=request.tag_set.labels, score=request.tag_set.score
            ).tag(instance.request.words for instance in instances)
        )
        is_equal = [tag for sentence in tagged for tag in sentence.tags] == main_run.tags
        print(f"  Tagger: {main_run.seconds / seconds:.0%} of its speed; the same tags: {is_equal}")

        generation_instances = build_task_instances(
            f"{options.task}_generate", options.sentences, structured={"runs": 1}
        )
        packed = run_tagging(lm, generation_instances)
        with patch.object(model_types, "PACKED_MODEL_TYPES", set()):
            upstream, cached = run_tagging(lm, generation_instances[:3]), run_tagging(lm, instances[:4])
        print(
            f"  generate: {packed.speed / main_run.speed:.0%} of its speed, "
            f"{packed.speed / upstream.speed:.0f}x that of upstream `hf`; "
            f"same completions: {packed.results[:3] == upstream.results}"
        )
        print(f"  cached scorer: {cached.speed / main_run.speed:.1%} of its speed")


if __name__ == "__main__":
    main()
