"""Describes transformers' decoders by their weights. A module is recognized by class name, and only if unmodified."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from lm_eval_structured.engine.model_utils import is_hooked

RMS_NORMS = {"LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm", "T5LayerNorm"}


class Activation(enum.Enum):
    """The values are transformers' class names."""

    SILU = "SiLUActivation"
    GELU = "GELUActivation"
    GELU_TANH = "NewGELUActivation"


class LinearSpec(NamedTuple):
    weight: Tensor  # [out_features, in_features]
    bias: Tensor | None


class NormSpec(NamedTuple):
    weight: Tensor  # [size], or [num_heads, head_dim] if each head is normalized separately
    bias: Tensor | None  # None in an RMS norm
    epsilon: float


class MLPSpec(NamedTuple):
    """down_proj(activation(gate_proj(x)) * up_proj(x)), without the last factor if `up_proj` is None."""

    gate_proj: nn.Module
    activation: nn.Module
    up_proj: nn.Module | None
    down_proj: nn.Module


class LayerSpec(NamedTuple):
    """Attention and an MLP, each after a norm and each added to the residual stream."""

    attention_norm: nn.Module
    mlp_norm: nn.Module
    qkv_projs: list[nn.Module]  # their outputs are all queries, then all keys, then all values
    o_proj: nn.Module
    mlp: nn.Module
    head_dim: int
    scale: float
    sliding_window: int | None = None
    qk_norms: tuple[nn.Module, ...] = ()
    is_qkv_interleaved: bool = False  # the outputs are one head's query, key and value, then the next head's
    has_parallel_residual: bool = False  # the MLP reads the layer's input instead of the attention's output


class DecoderSpec(NamedTuple):
    token_embedding: nn.Module
    position_embedding: nn.Module | None
    rotary_embedding: nn.Module | None
    layers: list[LayerSpec]
    final_norm: nn.Module
    lm_head: nn.Module


def _describe_llama_layer(layer: Any) -> LayerSpec:
    attention = layer.self_attn
    window_owner = attention.config if get_upstream_name(attention) == "MistralAttention" else attention
    return LayerSpec(
        layer.input_layernorm,
        layer.post_attention_layernorm,
        [attention.q_proj, attention.k_proj, attention.v_proj],
        attention.o_proj,
        layer.mlp,
        attention.head_dim,
        attention.scaling,
        sliding_window=getattr(window_owner, "sliding_window", None),
        qk_norms=(attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else (),
    )


def _describe_gpt2_layer(layer: Any) -> LayerSpec:
    attention = layer.attn
    return LayerSpec(
        layer.ln_1, layer.ln_2, [attention.c_attn], attention.c_proj, layer.mlp, attention.head_dim, attention.scaling
    )


def _describe_gpt_neo_layer(layer: Any) -> LayerSpec:
    attention = layer.attn.attention
    return LayerSpec(
        layer.ln_1,
        layer.ln_2,
        [attention.q_proj, attention.k_proj, attention.v_proj],
        attention.out_proj,
        layer.mlp,
        attention.head_dim,
        *get_gpt_neo_scale_and_window(attention),
    )


def get_gpt_neo_scale_and_window(attention: Any) -> tuple[float, int | None]:
    return 1.0, attention.config.window_size if attention.attention_type == "local" else None


def _describe_gpt_neox_layer(layer: Any) -> LayerSpec:
    attention = layer.attention
    return LayerSpec(
        layer.input_layernorm,
        layer.post_attention_layernorm,
        [attention.query_key_value],
        attention.dense,
        layer.mlp,
        attention.head_size,
        attention.scaling,
        is_qkv_interleaved=True,
        has_parallel_residual=layer.use_parallel_residual,
    )


class _ArchitectureSpec(NamedTuple):
    """The attribute names of a base model's parts."""

    layers: str
    final_norm: str
    describe_layer: Callable[[Any], LayerSpec]


_LLAMA_ARCHITECTURE = _ArchitectureSpec("layers", "norm", _describe_llama_layer)
_ARCHITECTURES = {
    "LlamaForCausalLM": _LLAMA_ARCHITECTURE,
    "MistralForCausalLM": _LLAMA_ARCHITECTURE,
    "Qwen2ForCausalLM": _LLAMA_ARCHITECTURE,
    "Qwen3ForCausalLM": _LLAMA_ARCHITECTURE,
    "GPT2LMHeadModel": _ArchitectureSpec("h", "ln_f", _describe_gpt2_layer),
    "GPTNeoForCausalLM": _ArchitectureSpec("h", "ln_f", _describe_gpt_neo_layer),
    "GPTNeoXForCausalLM": _ArchitectureSpec("layers", "final_layer_norm", _describe_gpt_neox_layer),
}
_MLP_ATTRIBUTES = {
    **dict.fromkeys(
        ["LlamaMLP", "MistralMLP", "Qwen2MLP", "Qwen3MLP"], ("gate_proj", "act_fn", "up_proj", "down_proj")
    ),
    **dict.fromkeys(["GPT2MLP", "GPTNeoMLP"], ("c_fc", "act", None, "c_proj")),
    "GPTJMLP": ("fc_in", "act", None, "fc_out"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act", None, "dense_4h_to_h"),
    "T5DenseGatedActDense": ("wi_0", "act", "wi_1", "wo"),
}


def describe_decoder(model: Any) -> DecoderSpec | None:
    """Describe `model`, or return None unless it is in `_ARCHITECTURES`, unmodified, and on one device in one dtype.

    The embeddings may be hooked or replaced, because the fused decoder calls them.
    """
    architecture = _ARCHITECTURES.get(get_upstream_name(model))
    if architecture is None or len({(parameter.device, parameter.dtype) for parameter in model.parameters()}) > 1:
        return None
    base, token_embedding = model.base_model, model.get_input_embeddings()
    position_embedding, rotary_embedding = getattr(base, "wpe", None), getattr(base, "rotary_emb", None)
    embeddings = [module for module in (token_embedding, position_embedding, rotary_embedding) if module is not None]
    called_modules = {module for embedding in embeddings for module in embedding.modules()}
    if not all(_is_unmodified(module) for module in model.modules() if module not in called_modules):
        return None
    layers = [architecture.describe_layer(layer) for layer in getattr(base, architecture.layers)]
    mlps = [describe_mlp(layer.mlp) for layer in layers]
    if not all(mlp and get_activation(mlp.activation) for mlp in mlps):
        return None
    final_norm = getattr(base, architecture.final_norm)
    return DecoderSpec(
        token_embedding, position_embedding, rotary_embedding, layers, final_norm, model.get_output_embeddings()
    )


def describe_mlp(module: nn.Module) -> MLPSpec | None:
    names = _MLP_ATTRIBUTES.get(get_upstream_name(module))
    if names is None or any(map(is_hooked, module.modules())):
        return None
    return MLPSpec._make(getattr(module, name) if name else None for name in names)


def is_standard_linear(module: nn.Module) -> bool:
    """Return whether `module` is a linear layer with float weights. Quantized layers and weights have other types."""
    weight = getattr(module, "weight", None)
    if type(module) not in (nn.Linear, Conv1D) or type(weight) is not nn.Parameter:
        return False
    return weight.dtype in (torch.float32, torch.bfloat16, torch.float16)


def describe_linear(module: Any) -> LinearSpec:
    """Return views of the parameters of a standard linear layer."""
    weight = module.weight.detach()
    return LinearSpec(
        weight.T if type(module) is Conv1D else weight, None if module.bias is None else module.bias.detach()
    )


def describe_norm(module: Any) -> NormSpec:
    """Return views of the parameters of torch's layer norm or one of `RMS_NORMS`."""
    if type(module) is nn.LayerNorm:
        return NormSpec(module.weight.detach(), module.bias.detach(), module.eps)
    return NormSpec(module.weight.detach(), None, module.variance_epsilon)


def merge_linears(specs: Sequence[LinearSpec]) -> LinearSpec:
    """Return one linear layer with the outputs of all `specs`. Its parameters are copies if there are several."""
    if len(specs) == 1:
        return specs[0]
    weight = torch.cat([spec.weight for spec in specs])
    if all(spec.bias is None for spec in specs):
        return LinearSpec(weight, None)
    biases = [weight.new_zeros(len(spec.weight)) if spec.bias is None else spec.bias for spec in specs]
    return LinearSpec(weight, torch.cat(biases))


def get_activation(module: nn.Module) -> Activation | None:
    name = get_upstream_name(module)
    return Activation(name) if name in Activation else None


def get_upstream_name(module: nn.Module) -> str:
    """Return the class name of a transformers module, or "" for any other. Remote code may reuse those names."""
    return type(module).__name__ if type(module).__module__.startswith("transformers.") else ""


def _is_unmodified(module: nn.Module) -> bool:
    """Return whether `module` has no hook, and is of a torch or transformers type that the fused decoder replaces."""
    if is_hooked(module):
        return False
    if next(module.parameters(recurse=False), None) is not None:
        is_layer_norm = type(module) is nn.LayerNorm and module.bias is not None
        return is_standard_linear(module) or is_layer_norm or get_upstream_name(module) in RMS_NORMS
    return type(module) in (nn.Dropout, nn.ModuleList) or bool(get_upstream_name(module))
