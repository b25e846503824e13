"""Half precision compared with float32: speed, the fraction of tags that change, and the score."""

from common import MODELS, build_model_parser, build_task_instances, run_tagging
from lm_eval.models.huggingface import HFLM


def compute_agreement(tags: list[str], expected_tags: list[str]) -> float:
    """Return the fraction of `tags` that equal `expected_tags`."""
    return sum(map(str.__eq__, tags, expected_tags, strict=True)) / len(tags)


def main() -> None:
    parser = build_model_parser(__doc__, MODELS)
    parser.add_argument("--task", default="structured_pos")
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--halves", nargs="+", default=["bfloat16", "float16"])
    parser.add_argument(
        "--rounds", type=int, default=3, help="the dtypes alternate, and each reports its fastest round"
    )
    options = parser.parse_args()
    instances = build_task_instances(options.task, options.sentences, structured={"runs": 1})
    gold = [tag for instance in instances for tag in instance.doc["tags"]]
    for model in options.models:
        lms = {dtype: HFLM(model, dtype=dtype, device=options.device) for dtype in ["float32", *options.halves]}
        rounds = [{dtype: run_tagging(lm, instances) for dtype, lm in lms.items()} for _ in range(options.rounds)]
        best = {dtype: min((runs[dtype] for runs in rounds), key=lambda run: run.seconds) for dtype in lms}
        float32_run = best["float32"]
        accuracy = compute_agreement(float32_run.tags, gold)
        print(f"{model} {options.task}: {float32_run.speed:.1f} words/s, acc {accuracy:.4f}")
        for dtype in options.halves:
            run = best[dtype]
            ratios = ", ".join(f"{runs[dtype].speed / runs['float32'].speed:.2f}" for runs in rounds)
            print(
                f"  {dtype}: {run.speed:.1f} words/s, {run.speed / float32_run.speed:.2f}x (by round: {ratios}); "
                f"{1 - compute_agreement(run.tags, float32_run.tags):.1%} of the tags change, "
                f"acc {compute_agreement(run.tags, gold):.4f}"
            )


if __name__ == "__main__":
    main()
