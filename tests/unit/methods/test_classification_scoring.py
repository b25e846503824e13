"""Compares Yes/No scores with a reference forward pass, and tests truncation, on tiny models."""

import pytest
from classification_helpers import (
    EXAMPLES,
    QUESTIONS,
    TEXTS,
    classify_texts,
    compute_reference_score,
    format_reference_prompt,
)
from tiny_models import OpaqueLM, build_tiny_lm

from lm_eval_structured.methods.classification.schema import Example
from lm_eval_structured.utils.errors import UserError


@pytest.mark.parametrize("prompt", ["default", "unifiedqa"])
@pytest.mark.parametrize("examples", [(), EXAMPLES])
@pytest.mark.parametrize(
    ("name", "tokenizer_type"),
    [
        *(
            ("mistral", tokenizer_type)
            for tokenizer_type in ["byte-level", "sentencepiece", "merges-underscore", "spans-spaces"]
        ),
        ("bloom", "byte-level"),
        ("t5", "sentencepiece"),
    ],
)
def test_scores_equal_reference_forward_pass(name, tokenizer_type, examples, prompt):
    lm = build_tiny_lm(name, tokenizer_type)
    assert len(lm.tokenizer.encode(" Yes")) > 1  # so answers of several tokens are scored in full
    texts = [text for text in TEXTS if tokenizer_type != "spans-spaces" or "<s>" not in text]
    for text, actual in zip(texts, classify_texts(lm, texts, examples, prompt), strict=True):
        prompts = [format_reference_prompt(text, question, prompt, examples) for question in QUESTIONS]
        expected = [compute_reference_score(lm.model, lm.tokenizer, prompt_text, prompt) for prompt_text in prompts]
        assert actual["scores"] == pytest.approx(expected, abs=1e-3)


def test_chat_answer_has_no_leading_space():
    lm = build_tiny_lm()
    lm.tokenizer.chat_template = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}<|end|>{% endfor %}"
    [actual] = classify_texts(lm, TEXTS[:1], EXAMPLES[:1], is_chat=True)
    fewshot_prefix = f"<s>user\n{format_reference_prompt(*EXAMPLES[0][:2])}<|end|><s>assistant\nYes<|end|>"
    prompts = [
        f"{fewshot_prefix}<s>user\n{format_reference_prompt(TEXTS[0], question)}<|end|><s>assistant\n"
        for question in QUESTIONS
    ]
    expected = [compute_reference_score(lm.model, lm.tokenizer, prompt, is_chat=True) for prompt in prompts]
    assert actual["scores"] == pytest.approx(expected, abs=1e-3)


def test_bos_token_follows_lm_eval_default():
    lm = build_tiny_lm(add_bos_token=True)
    expected = compute_reference_score(lm.model, lm.tokenizer, format_reference_prompt(TEXTS[0], QUESTIONS[0]))
    assert classify_texts(build_tiny_lm(), TEXTS[:1])[0]["scores"][0] == pytest.approx(expected, abs=1e-3)
    assert classify_texts(lm, TEXTS[:1])[0]["scores"][0] != pytest.approx(expected, abs=1e-3)


def test_loglikelihood_backend_gives_equal_scores():
    for actual, expected in zip(
        classify_texts(build_tiny_lm(lm_type=OpaqueLM)), classify_texts(build_tiny_lm()), strict=True
    ):
        assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-3)


def test_text_and_examples_are_computed_once():
    lm, counts = build_tiny_lm(), []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
    long_text = " the ferry" * 100
    classify_texts(lm, [f"{index}{long_text}" for index in range(3)], (Example(long_text, "Is it?", True),))
    assert (
        4 < sum(counts) / len(lm.tokenizer.encode(long_text)) < 6
    )  # three texts and one example; unshared it would be 18


@pytest.mark.parametrize("name", ["gpt2", "t5"])
@pytest.mark.parametrize("prompt", ["default", "unifiedqa"])
def test_truncation_drops_examples_before_text(name, prompt, log_capture):
    lm = build_tiny_lm(name, max_length=130 if prompt == "default" else 90)
    long_text = "The ferry leaves at noon . " * 200_000
    short, truncated = classify_texts(lm, ["Hello", long_text], EXAMPLES * 2, prompt)
    assert (0 < short["shots"] < 4, short["is_truncated"], truncated["shots"], truncated["is_truncated"]) == (
        True,
        False,
        0,
        True,
    )
    prefix_results = classify_texts(lm, [long_text[:count] for count in range(50, 400)], prompt=prompt)
    assert any(
        result["scores"] == pytest.approx(truncated["scores"], abs=1e-4)
        for result in prefix_results
        if not result["is_truncated"]
    )
    assert "1 text(s) must be truncated" in log_capture.text


def test_questions_longer_than_max_length_raise_user_error():
    with pytest.raises(UserError, match="questions alone do not fit max_length=10"):
        classify_texts(build_tiny_lm(max_length=10))
