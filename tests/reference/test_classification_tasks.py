"""Classification with real models and real datasets."""

import pytest
from classification_helpers import (
    QUESTIONS,
    TEXTS,
    assert_examples_are_valid,
    classify_texts,
    compute_reference_score,
    format_reference_prompt,
)
from lm_eval.models.huggingface import HFLM
from runners import evaluate_task
from tiny_models import build_tiny_lm
from transformers import AutoModelForSeq2SeqLM


@pytest.mark.parametrize("prompt", ["default", "unifiedqa"])
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M", "google/flan-t5-small"])
def test_real_model_scores_equal_reference_forward_pass(name, prompt):
    lm = HFLM(name, dtype="float32", device="cpu")
    model = AutoModelForSeq2SeqLM.from_pretrained(name) if "t5" in name else lm.model
    for text, actual in zip(TEXTS, classify_texts(lm, TEXTS[:2], prompt=prompt), strict=False):
        expected = [
            compute_reference_score(model, lm.tokenizer, format_reference_prompt(text, question, prompt), prompt)
            for question in QUESTIONS
        ]
        assert actual["scores"] == pytest.approx(expected, abs=1e-3)
        assert all(0 < mass < 1 for mass in actual["masses"])


def test_group_score_is_mean_over_datasets(corpora):
    results = evaluate_task(build_tiny_lm(), "zsc_yin", {"zsc.size": 5})["results"]
    parts = [("topic", "acc"), ("emotion", "weighted_f1"), ("situation", "weighted_f1")]
    expected = sum(results[f"zsc_yin_{task}"][f"{metric},none"] for task, metric in parts) / 3
    assert results["zsc_yin"]["score,none"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["zsc_sms_spam", "zsc_situation"])
def test_examples_are_balanced_correct_and_not_evaluated(corpora, name):
    assert_examples_are_valid(name)
