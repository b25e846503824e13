"""The metrics, sample logs and signatures of complete tagging evaluations, on the built-in data."""

from itertools import pairwise

import pytest
from runners import evaluate_task, load_task, parse_responses
from seqeval.metrics import f1_score
from tiny_models import build_tiny_lm

from lm_eval_structured.data.bio import can_follow


def test_metrics_match_sample_log():
    results = evaluate_task(build_tiny_lm(), "structured_demo_ner", {"structured.runs": [0, 3]}, num_fewshot=2, limit=5)
    samples, metrics = results["samples"]["structured_demo_ner"], results["results"]["structured_demo_ner"]
    assert [set(sample["doc"]) for sample in samples] == [{"index", "words", "tags"}] * 5
    gold = [sample["doc"]["tags"] for sample in samples]
    runs = [[response["tags"] for response in run] for run in zip(*parse_responses(samples), strict=True)]
    assert metrics["f1,none"] == pytest.approx((f1_score(gold, runs[0]) + f1_score(gold, runs[1])) / 2)
    assert metrics["shots,none"] == 2
    assert metrics["acc_stderr,none"] > 0
    assert all(can_follow(tag, previous_tag) for tags in runs[0] for previous_tag, tag in pairwise([None, *tags]))


def test_samples_argument_preserves_doc_ids():
    logged = evaluate_task(
        build_tiny_lm(), "structured_demo_pos", num_fewshot=0, samples={"structured_demo_pos": [5, 1]}
    )["samples"]
    documents = load_task("structured_demo_pos").test_docs()
    assert [(row["doc_id"], row["doc"]) for row in logged["structured_demo_pos"]] == [
        (5, documents[5]),
        (1, documents[1]),
    ]


def test_predict_only_logs_tags_and_no_metric():
    results = evaluate_task(build_tiny_lm(), "structured_demo_pos", num_fewshot=1, limit=1, predict_only=True)
    assert "acc,none" not in results["results"]["structured_demo_pos"]
    [sample] = results["samples"]["structured_demo_pos"]
    assert [len(response["tags"]) for response in parse_responses([sample])[0]] == [len(sample["doc"]["words"])] * 5


def test_signature_changes_with_every_setting():
    def compute_signature(options=None, **arguments):
        results = evaluate_task(
            build_tiny_lm(),
            "structured_demo_pos",
            {"structured": options or {}},
            **{"num_fewshot": 1, "limit": 1} | arguments,
        )
        return results["configs"]["structured_demo_pos"]["metadata"]["signature"]

    options = [{}, {"runs": 2}, {"size": 3}, {"delimiter": "|"}, {"score": "mean"}, {"split": "train", "size": 8}]
    signatures = [
        *map(compute_signature, options),
        compute_signature(num_fewshot=2),
        compute_signature(fewshot_random_seed=5),
    ]
    assert len(set(signatures)) == len(signatures)
    assert len({line.count("|") for line in signatures}) == 1
    assert compute_signature(limit=2, batch_size=4) == signatures[0]
