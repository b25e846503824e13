"""Tests of every scorer against the upstream model's forward pass."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import peft
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval.models.huggingface import HFLM
from runners import (
    assert_matches_oracle,
    assert_tree_scores_match_oracle,
    build_demo_requests,
    compute_loglikelihoods,
    run_requests,
)
from tiny_models import ARCHITECTURES, build_tiny_lm, build_tiny_model, build_tiny_tokenizer

from lm_eval_structured.engine import factory, model_types
from lm_eval_structured.engine.backends.cpu import backend as cpu_backend
from lm_eval_structured.engine.backends.cpu import capabilities, layer_patches
from lm_eval_structured.engine.backends.cpu.kernels import attention, log_softmax
from lm_eval_structured.engine.backends.selection import BACKEND_VARIABLE, create_backend
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.model_types import PACKED_MODEL_TYPES
from lm_eval_structured.engine.scorers.hf_cache import CachedScorer
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.utils import memory
from lm_eval_structured.utils.patching import apply_patches


@pytest.fixture(params=["with_kernels", "without_kernels"])
def toggle_kernels(request, monkeypatch):
    """Run the test once with the compiled CPU kernels, and once without them."""
    if request.param == "without_kernels":
        for module in (attention, log_softmax, layer_patches, cpu_backend):
            monkeypatch.setattr(module, "can_run_kernels", lambda: False)


def create_scorer(scorer_type, model):
    """Create a scorer without validation, so that no fallback hides an error."""
    return scorer_type(model, create_backend(model.device, model.dtype))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_scorer_matches_reference_forward_pass(name, log_capture):
    model = build_tiny_model(name)
    scorer = get_scorer(model, max_length=400)
    assert scorer.name == ARCHITECTURES[name][1]
    assert ("Using the slower" in log_capture.text) == (scorer.name in ("cached", "reference encoder-decoder"))
    assert_tree_scores_match_oracle(scorer, model)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_label_scores_match_oracle(name):
    lm, requests = build_tiny_lm(name), build_demo_requests(num_words=2, num_fewshot=1)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_packed_model_types_all_have_a_tiny_model():
    tested = {model_type for model_type, scorer, _ in ARCHITECTURES.values() if scorer in ("packed", "hybrid")}
    assert tested == PACKED_MODEL_TYPES


@pytest.mark.parametrize("scorer_type", [PackedScorer, CachedScorer])
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), prefix_length=st.sampled_from([1, 20, 256, 600]))
def test_scorer_matches_oracle_on_random_trees(scorer_type, seed, prefix_length):
    model = build_tiny_model("qwen3")
    assert_tree_scores_match_oracle(create_scorer(scorer_type, model), model, seed, prefix_length=prefix_length)


@pytest.mark.parametrize("limits", [{"max_num_batched_tokens": 7}, {"max_num_logits": 1}])
def test_step_is_split_into_small_forward_batches(limits):
    model = build_tiny_model("gpt_neo")
    assert_tree_scores_match_oracle(get_scorer(model, 400), model, **limits)


def test_longrope_model_is_packed_below_its_original_max_length():
    assert get_scorer(build_tiny_model("phi3-longrope"), max_length=64).name == "packed"


@pytest.mark.parametrize("name", ["llama", "gpt_neo", "bloom", "t5"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.3), (torch.float16, 0.04)])
def test_scorer_supports_half_precision(toggle_kernels, name, dtype, tolerance):
    model = build_tiny_model(name).to(dtype)
    scorer = get_scorer(model, max_length=400)
    assert scorer.name == ARCHITECTURES[name][1]
    assert_tree_scores_match_oracle(scorer, copy.deepcopy(model).float(), tolerance=tolerance)


def test_scorer_supports_autocast():
    model = build_tiny_model("llama")
    scorer = get_scorer(model, max_length=400, autocast_dtype=torch.bfloat16)
    assert scorer.name == "packed"
    assert_tree_scores_match_oracle(scorer, model, tolerance=0.3)


@pytest.mark.parametrize(
    ("name", "adapter", "expected"),
    [
        ("llama", peft.LoraConfig("CAUSAL_LM", target_modules="all-linear", init_lora_weights=False), "packed"),
        ("bloom", peft.LoraConfig("CAUSAL_LM", init_lora_weights=False), "packed"),
        ("falcon-alibi", peft.LoraConfig("CAUSAL_LM", init_lora_weights=False), "cached"),
        ("qwen3_5_text", peft.LoraConfig("CAUSAL_LM", target_modules="all-linear", init_lora_weights=False), "hybrid"),
        ("t5", peft.LoraConfig("SEQ_2_SEQ_LM", init_lora_weights=False), "encoder-decoder"),
        ("t5", peft.PromptTuningConfig("SEQ_2_SEQ_LM", num_virtual_tokens=3), "reference encoder-decoder"),
        ("llama", peft.PromptTuningConfig("CAUSAL_LM", num_virtual_tokens=3), "cached"),
        ("llama", peft.PrefixTuningConfig("CAUSAL_LM", num_virtual_tokens=3), "cached"),
    ],
)
def test_scorer_supports_peft_adapters(name, adapter, expected):
    model = peft.get_peft_model(build_tiny_model(name), adapter).eval()
    scorer = get_scorer(model, max_length=400)
    assert scorer.name == expected
    assert_tree_scores_match_oracle(scorer, model)


def test_packed_scorer_supports_accelerate_device_map(tiny_model_directory, tmp_path):
    """This is the model that `parallelize=True` loads, with disk offloading instead of a second GPU."""
    cpu_modules = ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"]
    device_map = dict.fromkeys(cpu_modules, "cpu") | {"model.layers.1": "disk"}
    model = type(build_tiny_model("llama")).from_pretrained(
        tiny_model_directory, device_map=device_map, offload_folder=tmp_path
    )
    scorer = get_scorer(model, max_length=400)
    assert scorer.name == "packed"
    assert_tree_scores_match_oracle(scorer, model)


def test_validation_rejects_packed_scorer_for_unsupported_model(monkeypatch, log_capture):
    monkeypatch.setattr(factory, "find_mixer_modules", lambda _: [])  # the convolutions then run across sentences
    assert get_scorer(build_tiny_model("lfm2"), max_length=400).name == "cached"
    assert "differ from a reference forward pass" in log_capture.text


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_incorrect_layer_patch_falls_back_to_reference_backend(monkeypatch, name):
    monkeypatch.setattr(layer_patches, "apply_norm", lambda inputs, **_: inputs)
    model = build_tiny_model(name, hidden_act="relu")  # which the fused decoder lacks
    scorer = get_scorer(model, max_length=400)
    assert (scorer.name, scorer.backend.name) == (ARCHITECTURES[name][1], "reference")
    assert_tree_scores_match_oracle(scorer, model)


def test_concurrent_scorers_restore_a_shared_model():
    model = build_tiny_model("gemma")

    def score_repeatedly(scorer):
        return [compute_loglikelihoods(scorer, [((5, 6) * 30, (7,))]) for _ in range(20)]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(score_repeatedly, [create_scorer(PackedScorer, model) for _ in range(2)])
    assert first == second
    assert not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize("name", ["gpt_neo", "gemma3", "t5"])
def test_scorer_restores_patched_model_attributes(name):
    model = build_tiny_model(name)
    lm = HFLM(model, tokenizer=build_tiny_tokenizer("byte-level"))

    def get_patchable_state():
        return model.config.get_text_config()._attn_implementation, [
            "forward" in vars(module) or "_attn" in vars(module) for module in model.modules()
        ]

    expected_state = get_patchable_state()
    run_requests(lm, build_demo_requests())
    assert get_patchable_state() == expected_state


@pytest.mark.parametrize(
    "name", [name for name, (_, scorer, _) in ARCHITECTURES.items() if scorer != "reference encoder-decoder"]
)
def test_bfloat16_error_is_that_of_rounding(name):
    """Validation must not reject a correct scorer."""
    model = build_tiny_model(name).bfloat16()
    scorer = get_scorer(model, 400)
    assert scorer.name == ARCHITECTURES[name][1]
    assert scorer.backend.name == create_backend(model.device, model.dtype).name
    if scorer.name == "cached":
        assert scorer.max_cacheable_length == get_scorer(copy.deepcopy(model).float(), 400).max_cacheable_length
    assert_tree_scores_match_oracle(scorer, copy.deepcopy(model).float(), tolerance=1.0, prefix_length=40)


@pytest.mark.parametrize("name", ["mamba", "jamba"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_validation_rejects_a_cache_that_the_model_ignores(monkeypatch, name, dtype):
    """Upstream, these models ignore their cached state in a step of several tokens."""
    monkeypatch.setattr(model_types, "PACKED_MODEL_TYPES", set())
    assert get_scorer(build_tiny_model(name).to(dtype), 400).max_cacheable_length == 0


@pytest.mark.parametrize("name", ["llama", "gemma2", "bloom", "t5"])
def test_half_precision_logits_are_not_rounded(name):
    """With rounded logits, the differences between a context's log-probabilities would be few and coarse."""
    model = build_tiny_model(name).bfloat16()
    logprobs = compute_loglikelihoods(get_scorer(model, 400), [((5, 6, 7), (token,)) for token in range(700)])
    assert len(set(logprobs)) > 690


def test_scorer_is_reused_until_the_model_changes():
    model = build_tiny_model("llama")
    scorers = [get_scorer(model, 100)]
    assert get_scorer(model, 200) is scorers[0]
    weight = model.model.layers[0].mlp.up_proj.weight.data
    mutations = [
        lambda: model.model.layers[1].mlp.up_proj.weight.data[3].neg_(),  # changes no version counter
        lambda: weight.copy_(weight.flip(0)),  # these two change no sum of the weights either
        lambda: weight.copy_(weight.flip(1)),
        lambda: model.lm_head.register_forward_hook(lambda *_: None),
        lambda: model.add_adapter(peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)),
        model.disable_adapters,
    ]
    for mutate_model in mutations:
        mutate_model()
        scorers.append(get_scorer(model, 100))
        assert scorers[-1] is not scorers[-2]
        assert_tree_scores_match_oracle(scorers[-1], model, prefix_length=40)


def test_scorer_is_rebuilt_when_dropout_is_disabled():
    model = build_tiny_model("gpt2").train()
    assert get_scorer(model, 100).name == "cached"  # dropout fails every validation
    assert get_scorer(model.eval(), 100).name == "packed"


@pytest.mark.parametrize("name", ["llama", "gemma2", "bloom", "falcon-alibi", "jamba", "t5"])
def test_scorer_cache_keeps_no_model_alive(name):
    model = build_tiny_model(name)
    references = weakref.ref(model), weakref.ref(get_scorer(model, 100))
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_free_host_bytes_respect_cgroup_limit(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("1000\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.get_free_host_bytes() == 0
    model = build_tiny_model("gpt2")  # with no free memory, its weights are not repacked
    assert_tree_scores_match_oracle(create_scorer(PackedScorer, model), model)


def test_attention_mask_holds_for_large_scores():
    """Pythia's attention scores exceed 10,000. Float64 keeps rounding out of the comparison."""
    model = build_tiny_model("gpt_neox").double()
    for layer in model.gpt_neox.layers:
        layer.attention.scaling = 1e6
    assert_tree_scores_match_oracle(create_scorer(PackedScorer, model), model)


@pytest.mark.skipif(not capabilities.has_onednn(), reason="the warning is for x86 CPUs")
@pytest.mark.parametrize(("has_instructions", "num_warnings"), [(False, 1), (True, 0)])
def test_slow_dtype_warning_depends_on_cpu_instructions(monkeypatch, log_capture, has_instructions, num_warnings):
    for probe in ("_is_avx512_bf16_supported", "_is_amx_tile_supported"):
        monkeypatch.setattr(torch.cpu, probe, lambda: has_instructions)
    capabilities._log_slow_dtype_warning.cache_clear()
    lm = build_tiny_lm()
    lm.model.to(torch.bfloat16)
    with LMAdapter(lm, RunSettings()).patch_model():
        assert log_capture.text.count("Pass --model_args dtype=float32") == num_warnings


@pytest.mark.parametrize("name", [name for name, (_, scorer, _) in ARCHITECTURES.items() if scorer == "packed"])
def test_reference_backend_matches_reference_forward_pass(monkeypatch, name):
    monkeypatch.setenv(BACKEND_VARIABLE, "reference")
    model = build_tiny_model(name)
    assert_tree_scores_match_oracle(create_scorer(PackedScorer, model), model)


@pytest.mark.parametrize("name", ["gpt_neo", "mistral", "gpt_oss"])
def test_label_scores_match_oracle_when_sliding_window_cuts_shared_prefix(toggle_kernels, name):
    lm, requests = build_tiny_lm(name), build_demo_requests(3, num_fewshot=2, num_words=3)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


@pytest.mark.skipif(not capabilities.has_onednn(), reason="fusing needs oneDNN")
@pytest.mark.parametrize("name", ["llama", "gpt_neo", "gpt_neox"])
def test_fused_mlp_activation_is_exact_for_large_inputs(toggle_kernels, name):
    """A tiny model's activations are too small to distinguish the exact GELU from its tanh approximation."""
    model = build_tiny_model(name)
    mlp = next(module for module in model.modules() if type(module).__name__.endswith("MLP"))
    inputs = 20 * torch.randn(1, 9, model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    patches = layer_patches.build_layer_patches(model, excluded=())
    assert any("activation" in getattr(patch.value, "keywords", ()) for patch in patches)
    with torch.inference_mode():
        expected = mlp(inputs)
        with apply_patches(patches):
            torch.testing.assert_close(mlp(inputs), expected, rtol=0, atol=1e-6 * expected.abs().max())
