"""Contract tests of all backends. Without a GPU, the CUDA backend runs in float32 under Triton's interpreter."""

import itertools

import numpy as np
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from runners import (
    UPOS,
    assert_matches_oracle,
    assert_tree_scores_match_oracle,
    build_demo_requests,
    evaluate_task,
    parse_responses,
    run_requests,
)
from tiny_models import build_tiny_model, build_tiny_tokenizer, perturb_vectors
from torch.nn import functional

from lm_eval_structured.engine.backends.base import AttentionSpec
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.backends.selection import BACKEND_VARIABLE, create_backend
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.layer_specs import LinearSpec
from lm_eval_structured.scoring.token_tree import ROOT, TokenTree
from lm_eval_structured.utils.errors import UserError

GPU = "cuda" if torch.cuda.is_available() else None
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
BACKENDS = [("reference", "cpu"), ("cpu", "cpu"), ("cuda", GPU or "cpu"), *([("reference", GPU)] if GPU else [])]


@pytest.fixture(params=BACKENDS, ids="-on-".join)
def backend(request, monkeypatch):
    """A float32 backend, which the factory also selects during the test."""
    name, device = request.param
    monkeypatch.setenv(BACKEND_VARIABLE, name)
    try:
        return create_backend(torch.empty(0, device=device).device, torch.float32)
    except UserError as error:
        pytest.skip(str(error))


def convert_backend(backend, dtype):
    if dtype != torch.float32 and backend.name == "cuda" and not GPU:
        pytest.skip("Triton's interpreter is tested in float32 only")
    return type(backend)(backend.device, dtype)


def compute_expected_attention(spec, query, keys, values, sinks):
    """Attend with one token's `query` [heads, dim] to the keys and values [tokens, kv_heads, dim] of its path."""
    keys, values = (
        heads[-(spec.sliding_window or 0) :].repeat_interleave(spec.num_queries_per_kv, 1) for heads in (keys, values)
    )
    scores = torch.einsum("hd,khd->hk", query, keys) * spec.head_dim**-0.5
    if spec.softcap:
        scores = spec.softcap * (scores / spec.softcap).tanh()
    if spec.has_sinks:
        scores = torch.cat([scores, sinks[:, None]], 1)
    return torch.einsum("hk,khd->hd", scores.softmax(1)[:, : len(keys)], values)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((64, 64, 4), (None, None, False)),
        ((24, 24, 3), (24, 5.0, True)),
        ((16, 16, 48), (24, None, True)),
        ((48, 32, 1), (None, None, False)),
        ((320, 320, 2), (None, None, False)),  # too wide for a kernel
        *([((128, 128, 4), (None, None, False)), ((256, 256, 2), (24, 5.0, False))] if GPU else []),
    ],
)
def test_attention_matches_float64(backend, dtype, shape, options):
    """The tree has two shared prefixes with branching chains, in a cache whose unwritten slots hold NaN."""
    backend, (head_dim, value_dim, num_queries_per_kv) = convert_backend(backend, dtype), shape
    spec = AttentionSpec(backend.device, dtype, 2 * num_queries_per_kv, 2, head_dim, value_dim, *options)
    generator, tree = np.random.default_rng(0), TokenTree()
    tree.reserve_slots(400)
    torch.manual_seed(0)
    queries, keys, values = (
        torch.randn(tree.num_slots, *dims).to(backend.device, dtype)
        for dims in ((spec.num_heads, head_dim), (2, head_dim), (2, value_dim))
    )
    sinks = torch.randn(spec.num_heads).to(backend.device, dtype)
    parents, cache = np.array([*tree.pin_prefixes([(1,) * 70, (2,) * 31]).values(), ROOT]), None
    for _ in range(3):
        nodes = tree.take_new_nodes()
        kernel = backend.build_attention(spec, tree, nodes)
        if cache is None:
            cache = keys.new_full((2, tree.num_slots, head_dim + value_dim), torch.nan, dtype=kernel.cache_dtype)
        inputs = queries[nodes], keys[nodes], values[nodes]
        outputs = kernel.attend(*inputs, cache, head_dim**-0.5, sinks if spec.has_sinks else None)
        for node, output in zip(nodes, outputs, strict=True):
            path = tree.get_path(node)
            inputs = queries[node], keys[path], values[path], sinks
            expected = compute_expected_attention(spec, *(tensor.double() for tensor in inputs))
            torch.testing.assert_close(output.double(), expected, rtol=0, atol=TOLERANCES[dtype])
        chains = [(0,) * length for length in generator.integers(1, 7, 4)]
        parents = tree.extend_nodes(generator.choice(parents, 4), chains, np.arange(4))


@pytest.mark.parametrize("vocab_size", [2, 100, 9001])
def test_argmax_logprobs_take_the_first_tie_near_800(backend, vocab_size):
    torch.manual_seed(0)
    logits = 800 + (2 * torch.randn(4, vocab_size)).round()
    logits[1, -1], logits[2, 1::2], logits[3, -1] = 830, -torch.inf, torch.nan
    token_ids, logprobs = backend.compute_argmax_logprobs(logits.to(backend.device))
    assert token_ids[:3].tolist() == logits[:3].numpy().argmax(1).tolist()
    expected = logits.double().log_softmax(1).amax(1)
    torch.testing.assert_close(logprobs.cpu().double(), expected, rtol=0, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_lm_head_does_not_round_logits(backend, dtype):
    backend = convert_backend(backend, dtype)
    torch.manual_seed(0)
    inputs, weight, bias = (torch.randn(shape).to(backend.device, dtype) for shape in ((1, 5, 64), (300, 64), (300,)))
    logits = backend.build_lm_head(LinearSpec(weight, bias))(inputs)
    expected = functional.linear(inputs.double(), weight.double(), bias.double()).float()
    torch.testing.assert_close(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt_neox", "qwen3", "gpt_neo", "gemma2", "gpt_oss"])
def test_packed_scorer_matches_reference_forward_pass(backend, name):
    model = perturb_vectors(build_tiny_model(name)).to(backend.device)
    scorer = get_scorer(model, 400)
    assert (scorer.name, scorer.backend.name) == ("packed", backend.name)
    assert (scorer.fused_decoder is None) == (name in ("gemma2", "gpt_oss"))
    assert_tree_scores_match_oracle(scorer, model, prefix_length=40)


def test_lm_eval_tags_match_oracle(backend):
    lm = HFLM(
        build_tiny_model("llama", num_hidden_layers=1).to(backend.device), tokenizer=build_tiny_tokenizer("byte-level")
    )
    options = {"structured.runs": 1, "structured.score": UPOS.score}
    results = evaluate_task(lm, "structured_demo_pos", options, limit=2, num_fewshot=0)
    assert get_scorer(lm.model, 400).backend.name == backend.name
    samples = results["samples"]["structured_demo_pos"]
    requests = [
        build_demo_requests(1, num_fewshot=0)[0]._replace(words=tuple(sample["doc"]["words"])) for sample in samples
    ]
    assert_matches_oracle(lm, requests, list(itertools.chain(*parse_responses(samples))))


@pytest.mark.parametrize("op", ["build_attention", "apply_rotary", "compute_argmax_logprobs"])
def test_validation_rejects_an_incorrect_op(backend, monkeypatch, log_capture, op):
    if type(backend) is ReferenceBackend:
        pytest.skip("other backends fall back to this one")
    original = getattr(type(backend), op)
    incorrect_ops = {
        # Only sequences that are longer than those of the end-to-end comparison show this error.
        "build_attention": lambda self, spec, *rest: original(self, spec._replace(sliding_window=None), *rest),
        "apply_rotary": lambda self, heads, count, cos, sin: original(self, heads, count, cos, -sin),
        "compute_argmax_logprobs": lambda self, logits: original(self, 1.1 * logits),
    }
    monkeypatch.setattr(type(backend), op, incorrect_ops[op])
    model = build_tiny_model("mistral", num_hidden_layers=1).to(backend.device)
    scorer = get_scorer(model, 400)
    assert (scorer.name, scorer.fused_decoder) == ("packed", None)
    assert scorer.backend.name == (backend.name if op == "apply_rotary" else "reference")
    assert log_capture.text.count("failed validation") in (1, 2)
    assert_tree_scores_match_oracle(scorer, model, prefix_length=40)


def test_unknown_backend_name_is_rejected(monkeypatch):
    monkeypatch.setenv(BACKEND_VARIABLE, "tpu")
    with pytest.raises(UserError, match="LM_EVAL_STRUCTURED_BACKEND=tpu cannot run on device cpu"):
        run_requests(
            HFLM(build_tiny_model("llama"), tokenizer=build_tiny_tokenizer("byte-level")), build_demo_requests()
        )
