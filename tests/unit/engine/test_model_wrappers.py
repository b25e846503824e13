"""Tests of the scorers of models that are compiled, under autocast, or updated by training."""

import copy

import oracle
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from runners import assert_tree_scores_match_oracle, compute_loglikelihoods
from tiny_models import build_tiny_model

from lm_eval_structured.engine import model_state
from lm_eval_structured.engine.factory import get_scorer, release_scorer
from lm_eval_structured.engine.validation import ScorerValidator


def reject_graph(*_):
    raise AssertionError("The scorer has run compiled code.")


def compile_model(model):
    return torch.compile(model, backend=reject_graph)


def compile_in_place(model):
    model.compile(backend=reject_graph)
    return model


def compile_forward(model):
    model.forward = torch.compile(model.forward, backend=reject_graph)
    return model


def compile_layers(model):
    for index, layer in enumerate(model.model.layers):
        model.model.layers[index] = torch.compile(layer, backend=reject_graph)
    return model


def prepare_with_mixed_precision(model):
    AcceleratorState._reset_state(reset_partial_state=True)  # an earlier test may have loaded a model by name
    try:
        return Accelerator(mixed_precision="bf16", cpu=True).prepare(model)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("name", ["llama", "lfm2"])
@pytest.mark.parametrize(
    "wrap_model", [compile_model, compile_in_place, compile_forward, compile_layers, prepare_with_mixed_precision]
)
def test_wrapped_model_keeps_its_scorer(name, wrap_model, log_capture):
    expected_model = build_tiny_model(name)
    expected_scorer = get_scorer(expected_model, 400)
    model = wrap_model(copy.deepcopy(expected_model))
    forward = vars(model).get("forward")
    scorer = get_scorer(model, 400)
    assert "Using the slower" not in log_capture.text
    if wrap_model is not compile_layers:
        assert (scorer.fused_decoder is None) == (expected_scorer.fused_decoder is None)
    assert_tree_scores_match_oracle(scorer, expected_model, prefix_length=20)
    assert get_scorer(model, 400) is scorer
    assert vars(model).get("forward") is forward


def test_outer_autocast_does_not_change_the_scorer(log_capture):
    model = build_tiny_model("llama")
    pairs = [((5, 6, 7) * 9, (8, 9))]
    with torch.autocast("cpu", torch.bfloat16):
        logprobs = compute_loglikelihoods(get_scorer(model, 400), pairs)
    assert "Using the slower" not in log_capture.text
    assert logprobs == pytest.approx([oracle.compute_loglikelihood(model, *pairs[0])], abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "lfm2", "t5"])
def test_weight_update_replaces_the_scorer_without_validation(monkeypatch, name):
    model = build_tiny_model(name)
    previous = get_scorer(model, 400)
    monkeypatch.setattr(ScorerValidator, "validate_scorer", lambda *_: pytest.fail("The scorer was validated again."))
    model.load_state_dict(build_tiny_model(name, seed=1).state_dict())
    scorer = get_scorer(model, 400)
    assert scorer is not previous
    assert_tree_scores_match_oracle(scorer, model, prefix_length=20)
    release_scorer(model)
    assert get_scorer(model, 400) is not scorer


def test_private_model_is_not_hashed(monkeypatch):
    model = build_tiny_model("llama")
    model_state.mark_model_private(model)
    monkeypatch.setattr(model_state, "compute_checksums", lambda _: pytest.fail("The weights were hashed."))
    assert get_scorer(model, 400) is get_scorer(model, 400)


@pytest.mark.parametrize("shape", [(8,), (4, 8), (3, 5), (2, 3, 4)])
@pytest.mark.parametrize("dimension", [0, -1])
def test_accelerator_checksum_detects_swaps(shape, dimension):
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    original, swapped = (torch.cat(model_state.sum_rows_and_columns(w)) for w in (weight, weight.flip(dimension)))
    assert not torch.equal(original, swapped)
