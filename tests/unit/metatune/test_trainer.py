"""The parts of a training step: micro-batching, the Yes/No logits and the CPU training layers."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from runners import run_requests
from tiny_models import build_tiny_lm, build_tiny_model

from lm_eval_structured.engine.backends.cpu import capabilities, onednn
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.metatune.modeling import YesNoModel
from lm_eval_structured.metatune.trainer import split_into_micro_batches
from lm_eval_structured.methods.classification.prompt_builder import ClassificationPromptBuilder
from lm_eval_structured.methods.classification.schema import ClassificationRequest, QuestionSet
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod
from lm_eval_structured.methods.classification.truncation import Prompt
from lm_eval_structured.utils.patching import apply_patches


@given(st.lists(st.integers(1, 128), min_size=1, max_size=7), st.integers(1, 7), st.integers(0, 200))
def test_micro_batches_have_minimum_cost(lengths, max_size, overhead_tokens):
    def find_minimum_cost(sorted_lengths):
        costs = (
            overhead_tokens + size * sorted_lengths[size - 1] + find_minimum_cost(sorted_lengths[size:])
            for size in range(1, min(max_size, len(sorted_lengths)) + 1)
        )
        return min(costs, default=0)

    micro_batches = split_into_micro_batches(lengths, max_size, overhead_tokens)
    assert sorted(index for indices in micro_batches for index in indices) == list(range(len(lengths)))
    assert max(map(len, micro_batches)) <= max_size
    cost = sum(overhead_tokens + len(indices) * max(lengths[index] for index in indices) for indices in micro_batches)
    assert cost == find_minimum_cost(sorted(lengths))


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt2", "t5", "bart", "mbart"])
def test_yes_no_model_matches_evaluation_scores(architecture):
    lm, question_set = build_tiny_lm(architecture), QuestionSet(("Is it?",))
    texts = ["A short one.", "One that has several more words than that."]
    prompt_builder = ClassificationPromptBuilder(LMAdapter(lm, RunSettings()).prompt_formatter, question_set)
    prompts = [prompt_builder.encode_truncated_prompts(text)[0] for text in texts]
    assert max(map(len, prompts[0].answers)) > 1
    requests = [ClassificationRequest(question_set, text) for text in texts]
    expected_scores = [response["scores"][0] for response in run_requests(lm, requests, ClassificationScoringMethod)]
    model = YesNoModel(lm.model).eval()
    assert (-model(prompts).diff()).flatten().tolist() == pytest.approx(expected_scores, abs=1e-3)

    single_token_prompts = [Prompt(prompt.tokens * 3, ((30,), (31 + row,))) for row, prompt in enumerate(prompts)]
    expected = model._run_full_head(single_token_prompts).diff()
    torch.testing.assert_close(model(single_token_prompts).diff(), expected, atol=1e-4, rtol=0)
    assert model._can_slice_head == ("bart" not in architecture)


@pytest.mark.skipif(not capabilities.has_onednn(), reason="requires oneDNN")
def test_onednn_training_layers_match_torch_gradients(monkeypatch):
    monkeypatch.setattr(onednn, "has_fast_blas", lambda: False)
    model = build_tiny_model("gpt_neo")
    token_ids = torch.randint(50, (8, 20), generator=torch.Generator().manual_seed(0))

    def compute_gradients():
        return torch.autograd.grad(model(token_ids, labels=token_ids).loss, list(model.parameters()))

    expected, patches = compute_gradients(), onednn.build_training_patches(model)
    assert patches
    with apply_patches(patches):
        torch.testing.assert_close(compute_gradients(), expected)
