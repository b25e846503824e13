"""Tests of the fused decoder on the CPU kernels, against transformers' decoder layers."""

from copy import deepcopy

import pytest
import torch
from kernels._internals.layer.layer import _replace_forward
from runners import assert_tree_scores_match_oracle
from tiny_models import build_tiny_model, build_tiny_tokenizer, perturb_vectors

from lm_eval_structured import Tagger
from lm_eval_structured.engine.backends.cpu.backend import CPUBackend
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.layer_specs import describe_decoder

pytestmark = pytest.mark.skipif(not can_run_kernels(), reason="the kernels need an x86 CPU and OpenMP")


def is_fused(model):
    return get_scorer(model, 400).fused_decoder is not None


def mock_cpu_instructions(monkeypatch, has_avx512_bf16, has_amx):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_avx512_bf16)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: has_amx)


@pytest.mark.parametrize(
    ("name", "config_overrides"),
    [
        *((name, {}) for name in ("gpt2", "gpt_neo", "gpt_neox", "llama", "llama-yarn", "mistral", "qwen2", "qwen3")),
        ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32, "intermediate_size": 50}),
        ("llama", {"head_dim": 12, "num_hidden_layers": 1}),
    ],
)
def test_fused_decoder_matches_oracle_for_supported_architectures(name, config_overrides):
    """Layers are recognized by class name, so a transformers release could silently disable the fused decoder."""
    model = perturb_vectors(build_tiny_model(name, **config_overrides))
    assert is_fused(model)
    assert_tree_scores_match_oracle(get_scorer(model, 400), model)


@pytest.mark.parametrize(
    ("name", "config_overrides"),
    [
        *((name, {}) for name in ("gpt2", "gpt_neo", "gpt_neox", "mistral")),
        ("qwen3", {"head_dim": 96}),
        ("llama", {"head_dim": 80, "intermediate_size": 50}),
        ("llama", {"head_dim": 12}),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "has_avx512_bf16", "tolerance"),
    [(torch.bfloat16, True, 0.15), (torch.bfloat16, False, 0.1), (torch.half, False, 0.01)],
)
def test_fused_decoder_in_half_precision_is_close_to_float32(
    monkeypatch, name, config_overrides, dtype, has_avx512_bf16, tolerance
):
    """A CPU without AVX512-BF16 emulates the bf16x2 products."""
    mock_cpu_instructions(monkeypatch, has_avx512_bf16=has_avx512_bf16, has_amx=False)
    model = perturb_vectors(build_tiny_model(name, **config_overrides)).to(dtype)
    assert is_fused(model)
    assert_tree_scores_match_oracle(get_scorer(model, 400), deepcopy(model).float(), tolerance=tolerance)


@pytest.mark.parametrize(
    ("dtype", "intermediate_size", "has_amx", "expected"),
    [(torch.bfloat16, 51, False, False), (torch.bfloat16, 48, True, False), (torch.float32, 48, True, True)],
)
def test_can_fuse_rejects_bfloat16_with_amx_or_an_odd_width(monkeypatch, dtype, intermediate_size, has_amx, expected):
    mock_cpu_instructions(monkeypatch, has_avx512_bf16=True, has_amx=has_amx)
    model = build_tiny_model("llama", intermediate_size=intermediate_size).to(dtype)
    assert CPUBackend(model.device, dtype).can_fuse(describe_decoder(model)) == expected


def test_scorer_supports_activation_without_fused_kernel():
    model = build_tiny_model("llama", hidden_act="relu")
    assert_tree_scores_match_oracle(get_scorer(model, 400), model)


@pytest.mark.parametrize(
    "module_name",
    ["layers.0", "layers.1.self_attn", "layers.0.mlp.gate_proj", "layers.0.mlp.act_fn", "norm", "embed_tokens"],
)
def test_scorer_applies_forward_hooks(module_name):
    def shift_outputs(module, inputs, outputs):
        return (outputs[0] + 0.1, None) if isinstance(outputs, tuple) else outputs + 0.1

    model = build_tiny_model("llama")
    model.model.get_submodule(module_name).register_forward_hook(shift_outputs)
    assert_tree_scores_match_oracle(get_scorer(model, 400), model)


def test_tagger_applies_hook_registered_between_calls():
    model, calls = build_tiny_model("llama"), []
    tagger = Tagger(model, [("a b", "X Y")], tokenizer=build_tiny_tokenizer("byte-level"))
    list(tagger.tag(["a"]))
    model.model.layers[0].mlp.register_forward_hook(lambda *_: calls.append(True))
    list(tagger.tag(["b"]))
    assert calls


def test_get_scorer_removes_patches_from_a_repeated_layer():
    model = build_tiny_model("gpt2")
    model.transformer.h[1] = model.transformer.h[0]
    get_scorer(model, 400)
    assert not any("forward" in vars(module) for module in model.modules())


def test_hub_kernel_keeps_the_fused_decoder():
    model = build_tiny_model("llama")
    norm = model.model.layers[0].input_layernorm
    _replace_forward(
        norm, type("HubNorm", (), {"forward": lambda self, inputs: type(self).forward(self, inputs)}), repo="hub"
    )
    assert "forward" in vars(norm)
    assert is_fused(model)
