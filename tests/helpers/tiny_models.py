"""Tiny random models of many architectures, and tiny tokenizers of several types."""

import functools

import torch
from corpus_files import read_columns
from lm_eval.models.huggingface import HFLM
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

from lm_eval_structured.config.task_registry import TASK_CONFIGS

VOCAB_SIZE = 700
SLIDING_WINDOW = 24  # much shorter than any prompt

_COMMON = {"vocab_size": VOCAB_SIZE, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "initializer_range": 0.2}
_BASE = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 2048}
_LLAMA = _BASE | {"intermediate_size": 48, "num_key_value_heads": 2}
_SLIDING = _LLAMA | {"sliding_window": SLIDING_WINDOW}
_MIXED = _SLIDING | {"layer_types": ["sliding_attention", "full_attention"], "head_dim": 16}
_QWEN = _MIXED | {"use_sliding_window": True}
_EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 2}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 8,
    "long_factor": [4.0] * 8,
    "original_max_position_embeddings": 64,
}
_ROUTED = (
    _LLAMA
    | {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
    | {"moe_intermediate_size": 16, "first_k_dense_replace": 1}
)
_QWEN_EXPERTS = {
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
}
_SHARED_KV = (  # the last two layers read the keys and values of the first two
    _MIXED
    | {"num_hidden_layers": 4, "layer_types": 2 * _MIXED["layer_types"], "num_kv_shared_layers": 2}
    | {"vocab_size_per_layer_input": VOCAB_SIZE, "hidden_size_per_layer_input": 8, "initializer_range": 0.05}
)
_GEMMA3N = _SHARED_KV | {"laurel_rank": 8, "activation_sparsity_pattern": [0.5, 0.0, 0.0, 0.0]}
_GEMMA3N_VISION = {"vocab_offset": VOCAB_SIZE, "vocab_size": 128, "rms_norm_eps": 1e-6}
_GEMMA3N_AUDIO = {"hidden_size": 16, "conf_num_hidden_layers": 1, "vocab_offset": VOCAB_SIZE + 128}
_GEMMA4 = _SHARED_KV | {"global_head_dim": 32}
_MINISTRAL3 = _SLIDING | {
    "head_dim": 16,
    "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, "factor": 32.0}
    | {"original_max_position_embeddings": 64, "llama_4_scaling_beta": 0.1},
}
_LLAMA4 = (
    _LLAMA | _EXPERTS | {"head_dim": 16, "intermediate_size_mlp": 48, "no_rope_layers": [1, 0], "floor_scale": 401}
)
_MAMBA = {"hidden_size": 16, "num_hidden_layers": 2, "state_size": 4}
_MAMBA2 = _LLAMA | {"mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 4, "mamba_chunk_size": 32}
_LFM2 = _LLAMA | {"layer_types": ["conv", "full_attention"]}
_LINEAR_LAYERS = ["linear_attention", "full_attention"]
_QWEN3_5 = (
    _LLAMA
    | {"layer_types": _LINEAR_LAYERS, "head_dim": 16, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
)
_BART = {"d_model": 32, "init_std": 0.2} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
}

# name: (model type, name of the expected scorer, config arguments)
ARCHITECTURES = {
    "gpt2": ("gpt2", "packed", _BASE | {"scale_attn_by_inverse_layer_idx": True}),
    "gpt_neo": (
        "gpt_neo",
        "packed",
        _BASE | {"num_layers": 2, "attention_types": [[["global", "local"], 1]], "window_size": SLIDING_WINDOW},
    ),
    "gptj": ("gptj", "packed", _BASE | {"rotary_dim": 4}),
    "gpt_neox": ("gpt_neox", "packed", _BASE | {"intermediate_size": 48}),
    "opt": ("opt", "packed", _BASE | {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.2}),
    "llama": ("llama", "packed", _LLAMA),
    "llama-yarn": (
        "llama",
        "packed",
        _LLAMA
        | {
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 1e4,
                "factor": 32.0,
                "original_max_position_embeddings": 64,
            }
        },
    ),
    "mistral": ("mistral", "packed", _SLIDING),
    "mixtral": ("mixtral", "packed", _SLIDING | _EXPERTS),
    "qwen2": ("qwen2", "packed", _QWEN),
    "qwen3": ("qwen3", "packed", _QWEN),
    "qwen3_moe": (
        "qwen3_moe",
        "packed",
        _SLIDING
        | {"use_sliding_window": True, "num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    ),
    "gemma": ("gemma", "packed", _LLAMA | {"head_dim": 32}),
    "gemma2": (
        "gemma2",
        "packed",
        _MIXED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 4},
    ),
    "gemma3_text": ("gemma3_text", "packed", _MIXED | {"query_pre_attn_scalar": 4}),
    "gemma3": (
        "gemma3",
        "packed",
        {"text_config": _MIXED | _COMMON | {"query_pre_attn_scalar": 4}, "vision_config": _VISION},
    ),
    "granite": ("granite", "packed", _LLAMA | {"logits_scaling": 2.0, "attention_multiplier": 0.2}),
    "phi": ("phi", "packed", _LLAMA),
    "phi3": ("phi3", "packed", _SLIDING),
    "olmo": ("olmo", "packed", _LLAMA | {"clip_qkv": 1.0}),
    "olmo2": ("olmo2", "packed", _LLAMA),
    "olmo3": ("olmo3", "packed", _MIXED),
    "smollm3": ("smollm3", "packed", _QWEN | {"no_rope_layers": [1, 0]}),
    "gpt_oss": ("gpt_oss", "packed", _MIXED | _EXPERTS),
    **{
        name: (name, "packed", _LLAMA | {"head_dim": 16})
        for name in ("apertus", "arcee", "cohere", "ernie4_5", "glm", "glm4", "nemotron", "seed_oss", "stablelm")
    },
    **{name: (name, "packed", _MIXED) for name in ("cohere2", "exaone4", "ministral")},
    "starcoder2": ("starcoder2", "packed", _SLIDING),
    "gpt_bigcode": ("gpt_bigcode", "packed", _BASE),
    "granitemoe": ("granitemoe", "packed", _LLAMA | _EXPERTS),
    "olmoe": ("olmoe", "packed", _LLAMA | {"num_experts": 3, "num_experts_per_tok": 2}),
    "falcon": ("falcon", "packed", _BASE),
    "falcon-alibi": ("falcon", "cached", _BASE | {"alibi": True}),
    "phi3-longrope": (
        "phi3",
        "cached",
        _LLAMA | {"rope_parameters": _LONGROPE, "original_max_position_embeddings": 64},
    ),
    "bloom": ("bloom", "packed", _BASE | {"hidden_size": 48, "num_attention_heads": 6}),
    "mpt": ("mpt", "packed", _BASE | {"max_seq_len": 2048, "attn_config": {"clip_qkv": 2.0}}),
    "gemma3n_text": ("gemma3n_text", "packed", _GEMMA3N),
    "gemma3n": (
        "gemma3n",
        "packed",
        {"text_config": _GEMMA3N | _COMMON, "vision_config": {}, "audio_config": _GEMMA3N_AUDIO},
    ),
    "gemma4_text": ("gemma4_text", "packed", _GEMMA4),
    "gemma4": ("gemma4", "packed", {"text_config": _GEMMA4 | _COMMON}),
    "deepseek_v3": (
        "deepseek_v3",
        "packed",
        _ROUTED
        | {"num_key_value_heads": 4, "q_lora_rank": 16, "kv_lora_rank": 16}
        | {"qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 16},
    ),
    "glm4_moe": ("glm4_moe", "packed", _ROUTED | {"head_dim": 16}),
    "qwen2_moe": ("qwen2_moe", "packed", _QWEN | _QWEN_EXPERTS),
    "ministral3": ("ministral3", "packed", _MINISTRAL3),
    "mistral3": (
        "mistral3",
        "packed",
        {
            "text_config": _MINISTRAL3 | _COMMON | {"model_type": "ministral3"},
            "vision_config": _VISION | {"model_type": "pixtral", "head_dim": 8},
        },
    ),
    "minimax_m2": ("minimax_m2", "packed", _SLIDING | _EXPERTS | {"head_dim": 16}),
    "phimoe": ("phimoe", "packed", _SLIDING | _EXPERTS),
    "llama4_text": ("llama4_text", "packed", _LLAMA4),
    "llama4_text-chunked": ("llama4_text", "cached", _LLAMA4 | {"attention_chunk_size": SLIDING_WINDOW}),
    **{name: (name, "hybrid", _MAMBA) for name in ("mamba", "falcon_mamba")},
    "mamba2": ("mamba2", "hybrid", _MAMBA | {"num_heads": 4, "head_dim": 8, "n_groups": 2, "chunk_size": 32}),
    "lfm2": ("lfm2", "hybrid", _LFM2),
    "lfm2_moe": ("lfm2_moe", "hybrid", _LFM2 | _QWEN_EXPERTS | {"num_dense_layers": 1}),
    "jamba": (
        "jamba",
        "hybrid",
        _LLAMA | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2} | {"mamba_d_state": 4},
    ),
    "qwen3_5_text": ("qwen3_5_text", "hybrid", _QWEN3_5),
    "qwen3_5": (
        "qwen3_5",
        "hybrid",
        {"text_config": _QWEN3_5 | _COMMON, "vision_config": {"depth": 1, "hidden_size": 16, "num_heads": 2}},
    ),
    **{name: (name, "hybrid", _QWEN3_5 | _QWEN_EXPERTS) for name in ("qwen3_5_moe_text", "qwen3_next")},
    "bamba": ("bamba", "hybrid", _MAMBA2 | {"attn_layer_indices": [1]}),
    "granitemoehybrid": (
        "granitemoehybrid",
        "hybrid",
        _MAMBA2 | _EXPERTS | {"layer_types": _LINEAR_LAYERS, "shared_intermediate_size": 16},
    ),
    "falcon_h1": ("falcon_h1", "hybrid", _MAMBA2 | {"mamba_d_ssm": 128, "ssm_in_multiplier": 0.5, "head_dim": 16}),
    "nemotron_h": (
        "nemotron_h",
        "hybrid",
        _LLAMA
        | {"layers_block_type": [*_LINEAR_LAYERS, "mlp"], "num_hidden_layers": 3, "head_dim": 16}
        | {"mamba_num_heads": 4, "mamba_head_dim": 8, "ssm_state_size": 4, "n_groups": 2, "chunk_size": 32},
    ),
    "t5": (
        "t5",
        "encoder-decoder",
        {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
    ),
    "bart": ("bart", "encoder-decoder", _BART),
    "m2m_100": ("m2m_100", "encoder-decoder", _BART),
    "mbart": ("mbart", "reference encoder-decoder", _BART),
}


def build_tiny_model(name, seed=0, **changes):
    model_type, _, config_arguments = ARCHITECTURES[name]
    config = AutoConfig.for_model(model_type, **_COMMON | config_arguments | changes)
    if model_type == "gemma3n":  # its own vision tower needs timm, and never runs on text
        vars(config)["vision_config"] = AutoConfig.for_model("siglip_vision_model", **_VISION, **_GEMMA3N_VISION)
    torch.manual_seed(seed)
    model_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    if "vision_config" in config_arguments:
        model_class = AutoModelForImageTextToText
    return model_class.from_config(config).eval()


def perturb_vectors(model):
    """Randomize norms and biases. They are initialized to ones and zeros, which would hide swapped parameters."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += torch.randn_like(parameter) / 4
    return model


def build_tiny_lm(name="llama", tokenizer="byte-level", lm_type=HFLM, **arguments):
    return lm_type(build_tiny_model(name), tokenizer=build_tiny_tokenizer(tokenizer), **arguments)


def read_demo_sentences(split, column=1):
    return read_columns(TASK_CONFIGS / "demo" / f"{split}.txt", column)


def build_tiny_tokenizer(tokenizer_type):
    backend = Tokenizer.from_str(_train_tokenizer(tokenizer_type))
    bos = None if tokenizer_type == "no-bos" else "<s>"
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token=bos, eos_token="</s>", unk_token="<unk>")


@functools.cache
def _train_tokenizer(tokenizer_type):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.decoder = decoders.ByteLevel()
    if tokenizer_type in ("byte-level", "no-bos"):
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    elif tokenizer_type == "merges-underscore":  # like Llama 3 and Qwen
        split = pre_tokenizers.Split(Regex(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+"), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    elif tokenizer_type == "spans-spaces":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    else:
        alphabet = [*map(chr, range(33, 127)), "\n"]
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        tokenizer.decoder = decoders.Metaspace()
    lines = [
        f" Context: {' '.join(words)}\nTagged: {' '.join(map('_'.join, zip(words, tags, strict=True)))}\nContext:"
        for column in (1, 3)
        for words, tags in read_demo_sentences("train", column)
    ]
    special_tokens = ["<unk>", "<s>", "</s>", "<|end|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=450, special_tokens=special_tokens, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(lines, trainer)
    if tokenizer_type == "sentencepiece":  # like Llama 2: prepend `▁`, and do not pre-tokenize
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer.to_str()


class OpaqueLM(HFLM):
    """An `HFLM` that overrides the model call, which forces the harness scorer."""

    def _model_call(self, *arguments, **keywords):
        return super()._model_call(*arguments, **keywords)
