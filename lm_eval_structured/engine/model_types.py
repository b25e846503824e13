"""The model types that the packed scorer supports, and the sequence lengths up to which it does."""

import math
from typing import Any

# Each type needs a model in tests/helpers/tiny_models.py. The tests run it on prompts longer than its sliding window.
PACKED_MODEL_TYPES = {
    *("apertus", "arcee", "bloom", "cohere", "cohere2", "deepseek_v3", "ernie4_5", "exaone4", "falcon", "gemma"),
    *("gemma2", "gemma3", "gemma3_text", "gemma3n", "gemma3n_text", "gemma4", "gemma4_text", "glm", "glm4"),
    *("glm4_moe", "gpt2", "gpt_bigcode", "gpt_neo", "gpt_neox", "gpt_oss", "gptj", "granite", "granitemoe", "llama"),
    *("llama4_text", "minimax_m2", "ministral", "ministral3", "mistral", "mistral3", "mixtral", "mpt", "nemotron"),
    *("olmo", "olmo2", "olmo3", "olmoe", "opt", "phi", "phi3", "phimoe", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe"),
    *("seed_oss", "smollm3", "stablelm", "starcoder2"),
    # These have recurrent layers.
    *("bamba", "falcon_h1", "falcon_mamba", "granitemoehybrid", "jamba", "lfm2", "lfm2_moe", "mamba", "mamba2"),
    *("nemotron_h", "qwen3_5", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"),
}


def get_packing_unsupported_reason(model: Any, max_length: int) -> str | None:
    """Return why a causal `model` cannot use `PackedScorer`, or None if it can, subject to validation."""
    if model.config.model_type not in PACKED_MODEL_TYPES:
        return "its model_type is not in PACKED_MODEL_TYPES"
    if max_length > (limit := get_max_cacheable_length(model)):
        return f"its cache differs from a complete forward pass once a sequence exceeds {limit} tokens"
    if max_length > (limit := _get_max_unchunked_length(model.config.get_text_config())):
        return f"its attention changes once a sequence exceeds {limit} tokens"
    return None


def get_max_cacheable_length(model: Any) -> float:
    """Return the length up to which decoding from a cache equals a complete forward pass."""
    adapters = getattr(model, "peft_config", {}).values()
    if any(adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None) for adapter in adapters):
        return 0
    config = model.config.get_text_config()
    if tuple(getattr(config, "time_step_limit", None) or (0, math.inf)) != (0, math.inf):
        return 0  # Mamba-2's single-token step does not apply this limit
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [math.inf]
    for parameters in [rope, *(nested for nested in rope.values() if isinstance(nested, dict))]:
        if parameters.get("rope_type") == "longrope" or "long_mscale" in parameters:
            limits.append(parameters["original_max_position_embeddings"])
        elif "dynamic" in parameters.get("rope_type", ""):
            limits.append(config.max_position_embeddings)
    return min(limits)


def _get_max_unchunked_length(config: Any) -> float:
    """Return the length up to which Llama 4's chunked attention and temperature tuning have no effect."""
    limits = [getattr(config, "attention_chunk_size", None) or math.inf]
    if getattr(config, "attn_temperature_tuning", False):
        limits.append(config.floor_scale - 1)
    return min(limits)
