"""Tests of the compiled CPU kernels against torch in float64, at sizes around each kernel's block boundaries."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from transformers.activations import ACT2FN
from transformers.models.gpt_neox.modeling_gpt_neox import apply_rotary_pos_emb

from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import view_as_numpy
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import TILE_WIDTH
from lm_eval_structured.engine.backends.cpu.kernels.attention import TiledAttention
from lm_eval_structured.engine.backends.cpu.kernels.gemm import (
    ACTIVATION_COEFFICIENTS,
    STORE_ADD,
    STORE_MULTIPLY,
    PanelLinear,
)
from lm_eval_structured.engine.backends.cpu.kernels.log_softmax import compute_argmax_logprobs
from lm_eval_structured.engine.backends.cpu.kernels.norm_rope import (
    NormParameters,
    apply_rotary,
    convert_norm,
    normalize_rows,
)
from lm_eval_structured.engine.layer_specs import describe_norm, get_activation

pytestmark = pytest.mark.skipif(not can_run_kernels(), reason="the kernels need an x86 CPU and OpenMP")

seeds, thread_counts = st.integers(0, 10**6), st.sampled_from([1, 2, 3, 7])
dtypes = st.sampled_from([torch.float32, torch.bfloat16])


@contextmanager
def set_seed_and_threads(seed, num_threads):
    previous_num_threads = torch.get_num_threads()
    torch.manual_seed(seed)
    torch.set_num_threads(num_threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous_num_threads)


def assert_close(actual, expected, tolerance=2e-5):
    """Compare within the absolute `tolerance`, plus one rounding error if `actual` is bfloat16."""
    rounding = 2**-8 if actual.dtype == torch.bfloat16 else 0
    torch.testing.assert_close(actual.double(), expected, rtol=rounding, atol=tolerance)


@settings(max_examples=100)
@given(
    seed=seeds,
    num_threads=thread_counts,
    dtype=dtypes,
    num_rows=st.sampled_from([0, 1, 7, 8, 9, 383, 385, 800]),
    num_dwords=st.sampled_from([1, 31, 192, 193, 384, 385, 900]),
    num_outputs=st.integers(1, 200),
    has_bias=st.booleans(),
)
def test_panel_linear_matches_float64(seed, num_threads, dtype, num_rows, num_dwords, num_outputs, has_bias):
    with set_seed_and_threads(seed, num_threads):
        num_inputs = num_dwords * 4 // dtype.itemsize
        weight, bias = torch.randn(num_inputs, num_outputs, dtype=dtype).T / num_inputs**0.5, torch.randn(num_outputs)
        inputs = torch.randn(1, num_rows, 2 * num_inputs, dtype=dtype)[..., ::2]
        expected = functional.linear(inputs.double(), weight.double(), bias.double() if has_bias else None)
        assert_close(PanelLinear(weight, bias if has_bias else None, dtype)(inputs), expected)


@settings(max_examples=40)
@given(seeds, thread_counts, dtypes, dtypes, st.integers(0, 400), st.integers(1, 200))
def test_panel_linear_adds_to_or_multiplies_outputs(seed, num_threads, dtype, output_dtype, num_rows, num_outputs):
    with set_seed_and_threads(seed, num_threads):
        weight, inputs = torch.randn(num_outputs, 10, dtype=dtype), torch.randn(num_rows, 10, dtype=dtype)
        initial_outputs = torch.randn(num_rows, num_outputs, dtype=output_dtype)
        for store_mode, combine in {STORE_ADD: torch.add, STORE_MULTIPLY: torch.mul}.items():
            PanelLinear(weight, None, dtype).compute_into(
                view_as_numpy(outputs := initial_outputs.clone()), view_as_numpy(inputs), store_mode
            )
            assert_close(outputs, combine(initial_outputs.double(), inputs.double() @ weight.double().T))


def test_panel_linear_is_batch_invariant():
    with set_seed_and_threads(0, 2):
        layer, inputs = PanelLinear(torch.randn(100, 300), None), torch.randn(500, 300)
        assert torch.equal(layer(inputs), torch.cat([layer(row) for row in inputs.split(1)]))


def test_panel_linear_rejects_mismatched_shapes():
    with pytest.raises(ValueError, match="reshape"):
        PanelLinear(torch.ones(48, 8), None)(torch.ones(4, 16))
    with pytest.raises(ValueError, match=r"outputs of shape \(4, 48\), got .* outputs of shape \(3, 48\)"):
        PanelLinear(torch.ones(48, 8), None).compute_into(np.empty((3, 48), np.float32), np.ones((4, 8), np.float32))


@pytest.mark.parametrize("name", ["silu", "gelu", "gelu_new"])
def test_activation_epilogue_has_float32_precision(name):
    activation, magnitudes = ACT2FN[name], torch.cat([torch.linspace(0.001, 12, 48_000), torch.logspace(-20, 12, 4800)])
    inputs = torch.stack([magnitudes, -magnitudes]).view(-1, 48)
    outputs = PanelLinear(torch.eye(48), None)(inputs, ACTIVATION_COEFFICIENTS[get_activation(activation)])
    assert_close(outputs / inputs.double(), activation(inputs.double()) / inputs, 2e-7)


def generate_random_forest(generator, size):
    """Return `size` slots in allocation order, and the parent of each slot. Most nodes continue the preceding node."""
    order, parents = 1 + generator.permutation(size), np.zeros(size + 1, int)
    for index in range(1, size):
        if generator.random() < 0.99:
            parents[order[index]] = order[index - 1 if generator.random() < 0.9 else generator.integers(index)]
    return order, parents


@settings(max_examples=80)
@given(
    seed=seeds,
    num_threads=thread_counts,
    num_cached=st.sampled_from([0, 5, 150]),
    num_new=st.integers(1, 60),
    num_queries_per_kv=st.sampled_from([1, 3, 8, 71]),
    cache_format=st.sampled_from(
        [(16, torch.float32), (80, torch.float32), (256, torch.float32), (96, torch.bfloat16)]
    ),
    sliding_window=st.sampled_from([None, 1, 20]),
    has_sinks=st.booleans(),
)
def test_tiled_attention_matches_float64(
    seed, num_threads, num_cached, num_new, num_queries_per_kv, cache_format, sliding_window, has_sinks
):
    head_dim, dtype = cache_format
    order, parents = generate_random_forest(np.random.default_rng(seed), num_cached + num_new + 9)
    cached_nodes, new_nodes = order[:num_cached], order[num_cached:][:num_new]
    with set_seed_and_threads(seed, num_threads):
        expected_cache, query = (
            torch.randn(2, len(parents), 2, head_dim),
            torch.randn(num_new, 2 * num_queries_per_kv, head_dim),
        )
        sinks, scale = torch.randn(2 * num_queries_per_kv) if has_sinks else None, 2 * head_dim**-0.5
        cache = torch.full_like(expected_cache, torch.nan, dtype=dtype)  # exposes a read of an unwritten slot
        cache[:, cached_nodes] = expected_cache[:, cached_nodes].to(dtype)
        key, value = expected_cache[:, new_nodes].permute(2, 1, 0, 3)
        kernel = TiledAttention(new_nodes, parents, num_queries_per_kv, sliding_window, dtype)
        output = kernel.attend(query, key, value, cache.flatten(2), scale, sinks)

    for row, slot in enumerate(new_nodes):
        path = [slot]
        while parents[path[-1]] > 0:
            path.append(parents[path[-1]])
        keys, values = (
            expected_cache[:, path[:sliding_window]].double().repeat_interleave(num_queries_per_kv, 0).unbind(2)
        )
        scores = torch.einsum("hd,hld->hl", query[row].double(), keys) * scale
        weights = (torch.cat([sinks[:, None], scores], 1).softmax(1)[:, 1:]) if has_sinks else scores.softmax(1)
        assert_close(output[row], torch.einsum("hl,hld->hd", weights, values), 2e-5 if dtype == torch.float32 else 0.04)


@pytest.mark.parametrize("score", [-1e30, 1e30, torch.nan])
@pytest.mark.parametrize("num_heads", [1, TILE_WIDTH // 2], ids=["sparse", "dense"])
@pytest.mark.parametrize(("size", "dtype"), [(16, torch.float32), (96, torch.bfloat16)])
def test_tiled_attention_masks_extreme_scores_and_propagates_nan(score, num_heads, size, dtype):
    """The two tokens are separate sequences, so neither attends to the other."""
    query, key = torch.ones(2, num_heads, size), torch.tensor([score, 0.0]).view(2, 1, 1).expand(2, 1, size)
    value, cache = torch.arange(2.0 * size).view(2, 1, size), torch.empty(1, 3, 2 * size, dtype=dtype)
    kernel = TiledAttention(np.arange(1, 3), np.zeros(3, int), num_heads, None, dtype)
    output = kernel.attend(query, key, value, cache, 1.0, None)
    torch.testing.assert_close(output, (value + 0 * key * query).to(dtype), equal_nan=True)


@settings(max_examples=20)
@given(
    seed=seeds,
    num_rows=st.integers(1, 50),
    num_groups=st.integers(1, 3),
    size=st.integers(1, 700),
    is_centered=st.booleans(),
)
def test_normalize_rows_matches_float64(seed, num_rows, num_groups, size, is_centered):
    """Each row has one extra trailing group, which must be unchanged."""
    torch.manual_seed(seed)
    rows, (weight, bias) = (torch.randn(num_rows, num_groups + 1, size) + 3) / 100, torch.randn(2, num_groups, size)
    expected, norm = rows.double(), functional.layer_norm if is_centered else functional.rms_norm
    expected[:, :-1] = norm(expected[:, :-1], [size], eps=1e-4) * weight + bias
    normalize_rows(
        rows.flatten(1).numpy(),
        NormParameters(weight.numpy(), bias.numpy(), 1e-4, is_centered),
        rows.flatten(1).numpy(),
    )
    assert_close(rows, expected)


def test_normalize_rows_writes_bfloat16():
    rows, outputs = torch.randn(20, 101, generator=torch.manual_seed(0)), torch.empty(20, 101, dtype=torch.bfloat16)
    normalize_rows(rows.numpy(), convert_norm(describe_norm(torch.nn.LayerNorm(101))), view_as_numpy(outputs))
    assert_close(outputs, functional.layer_norm(rows.double(), [101]))


@settings(max_examples=20)
@given(seed=seeds, num_rows=st.integers(1, 50), rotary_dim=st.sampled_from([2, 16, 80]))
def test_apply_rotary_matches_transformers(seed, num_rows, rotary_dim):
    torch.manual_seed(seed)
    heads, angles = torch.randn(num_rows, 10, 80), torch.randn(num_rows, rotary_dim // 2).repeat(1, 2)
    query, key, value = heads.double().split([6, 2, 2], 1)
    expected = torch.cat([*apply_rotary_pos_emb(query, key, angles.cos(), angles.sin()), value], 1)
    apply_rotary(heads.numpy(), 8, angles.cos().numpy(), angles.sin().numpy())
    assert_close(heads, expected)


@settings(max_examples=40)
@given(seeds, st.sampled_from([48, 49, 95, 96, 50_257]), st.sampled_from([0, -100, 800]), dtypes | st.just(torch.half))
def test_argmax_logprobs_match_float64(seed, size, offset, dtype):
    """Rounding the logits creates ties, in which the lowest token id must win."""
    torch.manual_seed(seed)
    logits = ((3 * torch.randn(5, size)).round() + offset).to(dtype)
    logits[1, -1], logits[2, 0], logits[3, ::2] = offset + 20, offset + 20, -torch.inf
    token_ids, logprobs = compute_argmax_logprobs(logits)
    assert token_ids.tolist() == logits.float().numpy().argmax(1).tolist()
    assert_close(logprobs, logits.double().log_softmax(1).amax(1), 2e-6)


@pytest.mark.parametrize("invalid_logit", [torch.nan, torch.inf])
def test_argmax_logprobs_are_nan_for_an_invalid_logit_at_any_index(invalid_logit):
    assert compute_argmax_logprobs(torch.zeros(100, 100).fill_diagonal_(invalid_logit))[1].isnan().all()


def test_panel_linear_accepts_strided_bias_under_meta_default_device():
    weight, inputs = torch.ones(50, 4), torch.ones(3, 4)
    for bias in (torch.ones(1), torch.arange(100.0)[::2]):
        with torch.device("meta"):
            outputs = PanelLinear(weight, bias)(inputs)
        assert torch.equal(outputs, 4 + bias.expand(3, 50))


def test_tiled_attention_rejects_mismatched_value_dim():
    key, kernel = torch.ones(2, 1, 16), TiledAttention(np.arange(1, 3), np.zeros(3, int), 1, None, torch.float32)
    with pytest.raises(ValueError, match="Expected keys and values of shape"):
        kernel.attend(key, key, torch.ones(2, 1, 8), torch.empty(1, 3, 24), 1.0, None)
