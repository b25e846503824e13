"""Generation on the packed scorer, against lm_eval's `generate_until`."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from runners import build_demo_requests, evaluate_task, parse_responses, run_requests
from tiny_models import VOCAB_SIZE, OpaqueLM, build_tiny_lm, read_demo_sentences

from lm_eval_structured.harness.adapters import generation
from lm_eval_structured.harness.adapters.packed_generation import build_packed_generator
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod

SENTENCES = [" ".join(words) for words, _ in read_demo_sentences("train")]


@pytest.mark.parametrize(
    ("name", "tokenizer"), [("llama", "sentencepiece"), ("gpt_neo", "no-bos"), ("gemma3", "byte-level")]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), until=st.sampled_from(["\n", ["e", "N "], []]), add_bos_token=st.booleans())
def test_packed_generator_matches_hf(name, tokenizer, seed, until, add_bos_token):
    """Cover duplicate, nested and overlong prompts, and completions ended by EOS, a stop string or the limit."""
    generator = random.Random(seed)
    lm = build_tiny_lm(name, tokenizer, max_length=120, add_bos_token=add_bos_token)
    lm.model.generation_config.eos_token_id = generator.sample(range(VOCAB_SIZE), 15)
    prompts = [" ".join(generator.choices(SENTENCES[:2], k=generator.choice([1, 2, 9]))) for _ in range(6)]
    instances = [
        Instance("generate_until", {}, (prompt, {"until": until, "max_gen_toks": generator.choice([1, 5, 30])}), 0)
        for prompt in prompts
    ]
    assert build_packed_generator(lm, {"until": until})(instances) == lm.generate_until(instances)


@pytest.mark.parametrize(
    ("stored", "overrides", "is_packed"),
    [
        ({"do_sample": True, "temperature": 0.6, "top_p": 0.9, "repetition_penalty": 1.0}, {}, True),
        ({"repetition_penalty": 1.1}, {}, False),
        ({"repetition_penalty": 1.1}, {"repetition_penalty": 1.0}, True),
        ({"suppress_tokens": [5]}, {}, False),
        ({"max_new_tokens": 5}, {}, False),
        ({}, {"temperature": 0.7}, False),
        ({}, {"num_beams": 2}, False),
    ],
)
def test_packed_generator_requires_greedy_decoding(stored, overrides, is_packed):
    lm = build_tiny_lm()
    vars(lm.model.generation_config).update(stored)
    assert bool(build_packed_generator(lm, {"until": "\n"} | overrides)) == is_packed


def test_packed_generator_skips_unsupported_backends(log_capture):
    (overridden_lm := build_tiny_lm()).generate_until = lambda instances: []
    lms = [
        overridden_lm,
        build_tiny_lm("llama4_text-chunked"),
        build_tiny_lm("t5"),
        build_tiny_lm(lm_type=OpaqueLM),
        build_tiny_lm(think_end_token="so"),
    ]
    assert [build_packed_generator(lm, {"until": "\n"}) for lm in lms] == [None] * 5
    assert "Using the slower" not in log_capture.text


@pytest.mark.parametrize("task", ["structured_demo_pos", "zsc_demo"])
def test_generation_results_do_not_depend_on_batching(monkeypatch, task):
    monkeypatch.setattr(generation, "_MIN_BATCH_REQUESTS", 1)
    monkeypatch.setattr(generation, "_MIN_PACKED_BATCH_PROMPTS", 3)
    options = {"structured": {"variant": "generate", "runs": 2}, "zsc": {"mode": "generate"}}
    packed, upstream = (
        parse_responses(evaluate_task(lm, task, options, limit=4, num_fewshot=2)["samples"][task])
        for lm in (build_tiny_lm(), build_tiny_lm(lm_type=OpaqueLM))
    )
    assert packed == upstream
    assert any(response["reply"] for row in packed for response in row)


def test_generation_computes_demonstrations_once():
    lm, requests, counts = build_tiny_lm(max_length=2048), build_demo_requests(6, num_fewshot=10, num_words=1), []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: counts.append(torch.numel(ids[0])))
    run_requests(lm, requests[:1], TaggingGenerationMethod)
    single_request_tokens = sum(counts)
    run_requests(lm, requests, TaggingGenerationMethod)
    assert sum(counts) - single_request_tokens < 1.5 * single_request_tokens
