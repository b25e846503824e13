"""The options, few-shot examples, signatures and metrics of the classification tasks, on the built-in data."""

import json

import pytest
from classification_helpers import assert_examples_are_valid
from runners import evaluate_task, load_task
from tiny_models import build_tiny_lm

from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.utils.errors import UserError


def test_examples_are_balanced_correct_and_not_evaluated():
    assert_examples_are_valid("zsc_demo")


@pytest.mark.parametrize("limit", [1, 2])
def test_auc_omits_and_counts_labels_absent_from_sample(limit):
    results = evaluate_task(build_tiny_lm(), "zsc_demo", limit=limit)
    present = {label for sample in results["samples"]["zsc_demo"] for label in sample["doc"]["labels"]}
    metrics = results["results"]["zsc_demo"]
    assert metrics["auc_left_out,none"] == (8 if len(present) == 1 else 4)
    assert ("auc,none" in metrics) == (len(present) > 1)
    json.dumps([metrics, results["configs"]["zsc_demo"]["metadata"]], allow_nan=False)


def test_result_cache_requires_identical_prompts(tmp_path, log_capture):
    def evaluate_with_cache(**options):
        log_capture.clear()
        return evaluate_task(build_tiny_lm(), "zsc_demo", {"zsc": options}, limit=6, use_cache=str(tmp_path / "c"))[
            "results"
        ]

    assert evaluate_with_cache() == evaluate_with_cache()
    assert "6 of 6 results come from the cache" in log_capture.text
    evaluate_with_cache(prompt="unifiedqa")
    assert "from the cache" not in log_capture.text


def test_signature_changes_with_every_setting():
    def build_signature(num_fewshot=0, seed=0, **options):
        return load_task("zsc_demo", zsc=options).task_data.build_signature(1, num_fewshot, seed)

    signatures = [
        build_signature(),
        build_signature(2),
        build_signature(2, 1),
        build_signature(size=9),
        build_signature(split="train"),
    ]
    assert len({*signatures, build_signature(prompt="unifiedqa")}) == 6
    assert build_signature(seed=7) == signatures[0]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"zsc.promt": "x"}, {}, "Did you mean `prompt`?"),
        ({"zsc.prompt": "t5"}, {}, "takes `default` or `unifiedqa`"),
        ({"zsc.split": "train"}, {"num_fewshot": 2}, "has 0 few-shot examples outside the evaluated texts"),
        ({}, {"num_fewshot": -1}, "cannot be negative"),
    ],
)
def test_invalid_input_raises_user_error(options, arguments, message):
    with pytest.raises(UserError) as error:
        evaluate_task(build_tiny_lm(), "zsc_demo", options, **arguments)
    assert message in str(error.value)


def test_invalid_task_file_error_names_file_and_key(tmp_path):
    config = {
        "include": str(TASK_CONFIGS / "demo/zsc_demo.yaml"),
        "task": "custom",
        "data_set": {"extends": "demo/zsc_demo.yaml", "lables": {}},
    }
    (file := tmp_path / "custom.yaml").write_text(json.dumps(config))
    with pytest.raises(UserError, match=r"custom\.yaml: data_set\.lables: "):
        evaluate_task(build_tiny_lm(), str(file))
