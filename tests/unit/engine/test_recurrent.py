"""Tests of the hybrid scorer's waves, checkpoints and replays, against the upstream model's forward pass."""

import copy
import random
from contextlib import contextmanager

import numpy as np
import oracle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from runners import (
    assert_matches_oracle,
    assert_tree_scores_match_oracle,
    build_demo_requests,
    compute_loglikelihoods,
    run_requests,
)
from tiny_models import ARCHITECTURES, VOCAB_SIZE, build_tiny_lm, build_tiny_model, perturb_vectors

from lm_eval_structured.engine.backends.reference import backend as reference_backend
from lm_eval_structured.engine.backends.selection import create_backend
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.recurrent.checkpoints import CheckpointTable
from lm_eval_structured.engine.scorers.hybrid import HybridScorer
from lm_eval_structured.scoring.greedy_decoding import GreedyRequest, decode_greedily
from lm_eval_structured.scoring.loglikelihood import score_pairs
from lm_eval_structured.scoring.token_tree import count_tree_tokens

MIXER_NAMES = ["lfm2", "jamba", "falcon_h1", "qwen3_5_text"]  # a convolution, Mamba, Mamba-2 and the delta rule


def create_scorer(model):
    """Create a scorer without validation, so that no fallback hides an error."""
    return HybridScorer(model, create_backend(model.device, model.dtype))


def sample_tokens(generator, count):
    return tuple(generator.randrange(4, VOCAB_SIZE) for _ in range(count))


@contextmanager
def record_token_counts(model):
    counts = []
    with model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel())):
        yield counts


@pytest.fixture
def replay_counts(monkeypatch):
    """The number of replayed tokens of each forward batch."""
    counts, find_replay_nodes = [], CheckpointTable.find_replay_nodes

    def find_and_count(table, nodes):
        replay_nodes = find_replay_nodes(table, nodes)
        counts.append(len(replay_nodes))
        return replay_nodes

    monkeypatch.setattr(CheckpointTable, "find_replay_nodes", find_and_count)
    return counts


@pytest.mark.parametrize("name", MIXER_NAMES)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), max_num_batched_tokens=st.sampled_from([13, 1024]))
def test_hybrid_scorer_matches_oracle_on_random_trees(name, seed, max_num_batched_tokens):
    model = perturb_vectors(build_tiny_model(name))
    limits = {"max_num_batched_tokens": max_num_batched_tokens, "max_num_sequences": 1}
    assert_tree_scores_match_oracle(create_scorer(model), model, seed, prefix_length=seed % 70 + 1, **limits)


def test_waves_are_split_to_fit_the_block_size(monkeypatch):
    monkeypatch.setattr(reference_backend, "_HOST_BLOCK_ELEMENTS", 1)
    model = build_tiny_model("mamba")
    assert_tree_scores_match_oracle(create_scorer(model), model, prefix_length=9)


def test_evicted_states_are_replayed(monkeypatch, replay_counts):
    monkeypatch.setattr("lm_eval_structured.engine.scorers.hybrid._STATES_PER_SEQUENCE", 1)
    monkeypatch.setattr(reference_backend.ReferenceBackend, "limit_num_states", lambda *_: 2)
    lm, requests = build_tiny_lm("nemotron_h"), build_demo_requests(3, num_fewshot=1, num_words=2)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))
    assert sum(replay_counts) > 0
    assert get_scorer(lm.model, 400).checkpoints.num_slots <= 3


@pytest.mark.parametrize("tokenizer", ["merges-underscore", "sentencepiece", "spans-spaces"])
def test_hybrid_label_scores_match_oracle_with_token_healing(tokenizer):
    lm, requests = build_tiny_lm("lfm2", tokenizer), build_demo_requests(num_fewshot=1, num_words=3)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_tagging_batches_sentences_and_replays_no_token(replay_counts):
    lm, requests = build_tiny_lm("lfm2"), build_demo_requests(20, num_words=6)
    with record_token_counts(lm.model) as counts:
        get_scorer(lm.model, 400)
        counts.clear()
        run_requests(lm, requests)
    assert len(counts) <= 5 * 6  # the rounds of one sentence's words
    assert sum(replay_counts) == 0


@pytest.mark.parametrize("name", MIXER_NAMES)
def test_many_continuations_share_their_context_across_steps(monkeypatch, name):
    monkeypatch.setattr(reference_backend.ReferenceBackend, "limit_num_states", lambda *_: 6)  # short steps
    model, generator = build_tiny_model(name), random.Random(0)
    prefix, labels = sample_tokens(generator, 70), [sample_tokens(generator, index % 5 + 1) for index in range(77)]
    contexts = [prefix + sample_tokens(generator, length) for length in (3, 20, 70)]
    pairs = [(context, label) for context in contexts for label in labels]
    scorer = get_scorer(model, 400)
    with record_token_counts(model) as counts:
        logprobs = compute_loglikelihoods(scorer, pairs)
    assert len(counts) > 2
    assert sum(counts) < 1.3 * count_tree_tokens(context + label[:-1] for context, label in pairs)
    expected = [oracle.compute_loglikelihood(model, *pair) for pair in pairs[::16]]
    assert logprobs[::16] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", [*MIXER_NAMES, "bloom"])
def test_greedy_tokens_are_the_argmax_of_a_forward_pass(name):
    model, generator = build_tiny_model(name), random.Random(0)
    prefix = sample_tokens(generator, 30)
    requests = [GreedyRequest(prefix + sample_tokens(generator, length), 8 - length) for length in range(5)]
    scorer = get_scorer(model, 400)
    with scorer.activate():
        scorer.limits = scorer.limits._replace(max_num_sequences=3)
        outputs = decode_greedily(scorer, requests, lambda _: False)
    for request, output in zip(requests, outputs, strict=True):
        assert output == oracle.compute_token_logprobs(model, request.prompt, output)[:-1].argmax(1).tolist()


@pytest.mark.parametrize("name", [*MIXER_NAMES, "nemotron_h", "mamba", "bloom", "mpt"])
def test_bfloat16_error_is_at_most_twice_that_of_a_forward_pass(name):
    model, generator = build_tiny_model(name), random.Random(0)
    half_model = copy.deepcopy(model).bfloat16()
    context, continuation = sample_tokens(generator, 40), sample_tokens(generator, 60)
    pairs = [(context + continuation[:index], continuation[index : index + 1]) for index in range(60)]
    scorer = get_scorer(half_model, 400)
    with scorer.activate():
        scorer.limits = scorer.limits._replace(max_num_batched_tokens=7)
        logprobs = {}
        score_pairs(scorer, pairs, lambda index, logprob, _: logprobs.update({index: logprob}))
    expected, rounded = (
        oracle.compute_token_logprobs(variant, context, continuation)[range(60), continuation].numpy()
        for variant in (model, half_model)
    )
    actual = np.array([logprobs[index] for index in range(60)])
    assert np.abs(actual - expected).mean() <= 2 * np.abs(rounded - expected).mean()


def test_state_cache_fits_in_free_memory(monkeypatch):
    model = build_tiny_model("mamba", state_size=256)
    state_bytes = 2 * 32 * (256 + 4) * 4  # layers, channels, the recurrent and convolution widths, and float32
    scorer = get_scorer(model, 400)
    monkeypatch.setattr(scorer.backend, "get_free_bytes", lambda _: 240 * state_bytes)
    with scorer.activate():
        assert scorer.limits.max_num_sequences == 10
        scorer.reduce_batch_size()
        assert scorer.limits.max_num_sequences == 5


def test_time_step_limit_disables_the_cache():
    """Upstream applies the limit in a complete forward pass, but not in a single-token step."""
    model = build_tiny_model("mamba2", time_step_limit=(0.05, 0.06))
    assert_tree_scores_match_oracle(get_scorer(model, 400), model, prefix_length=20)


def test_hybrid_scorer_supports_autocast():
    model = build_tiny_model("qwen3_5_text")
    scorer = get_scorer(model, 400, torch.bfloat16)
    assert scorer.name == "hybrid"
    assert_tree_scores_match_oracle(scorer, model, tolerance=0.5, prefix_length=20)


@pytest.mark.parametrize(("name", "layers"), [("jamba", "model.layers"), ("bloom", "transformer.h")])
def test_patched_layers_support_disk_offloading(tmp_path, name, layers):
    expected_model = build_tiny_model(name)
    expected_model.save_pretrained(tmp_path)
    device_map = {key.rpartition(".")[0]: "cpu" for key in expected_model.state_dict() if layers not in key}
    device_map |= {f"{layers}.0": "disk", f"{layers}.1": "cpu"}
    model = type(expected_model).from_pretrained(tmp_path, device_map=device_map, offload_folder=tmp_path / "offload")
    scorer = get_scorer(model, 400)
    assert scorer.name == ARCHITECTURES[name][1]
    assert_tree_scores_match_oracle(scorer, expected_model, prefix_length=20)
