"""Paged attention for BLOOM and MPT, whose layers add an ALiBi bias and call no registered attention function.

The bias is `slope * key_position`, up to a constant for each query. That is a dot product, so it is appended to the
queries and keys as extra features, and the attention kernels need no change.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lm_eval_structured.engine.attention import get_current_attention
from lm_eval_structured.engine.model_utils import unwrap_peft_model
from lm_eval_structured.utils.arrays import cdiv
from lm_eval_structured.utils.patching import Patch

ALIBI_MODEL_TYPES = {"bloom", "mpt"}

# A position is split into three terms, of which each has at most 8 significant bits and is exact in bfloat16.
_POSITION_MASKS = 0xFF, 0xFF00, 0xFF0000
_HEAD_DIM_MULTIPLE = 32  # the kernels' vector width


def build_alibi_patches(model: Any) -> list[Patch]:
    """Return the patches that make a BLOOM or MPT `model` call the `PagedAttention` of `route_attention`."""
    base, num_heads = unwrap_peft_model(model).base_model, model.config.num_attention_heads
    forward: Callable[..., tuple[Tensor, None]]
    if model.config.model_type == "bloom":
        biases = base.build_alibi_tensor(torch.ones(1, 2), num_heads, torch.float32)
        layers, forward = [block.self_attention for block in base.h], _run_bloom_attention
    else:
        biases = base.build_mpt_alibi_tensor(num_heads, 2)
        layers, forward = [block.attn for block in base.blocks], _run_mpt_attention
    slopes = biases[:, 0].diff().to(model.device)  # [num_heads, 1]
    return [Patch(layer, _get_forward_name(layer), partial(forward, layer, slopes)) for layer in layers]


def _get_forward_name(layer: Any) -> str:
    """Return the attribute to patch, so that accelerate's hook still moves the inputs to the layer's device."""
    return "_old_forward" if "_old_forward" in vars(layer) else "forward"


def _run_bloom_attention(
    layer: Any, slopes: Tensor, hidden_states: Tensor, residual: Tensor, **_: Any
) -> tuple[Tensor, None]:
    query, key, value = layer.query_key_value(hidden_states)[0].unflatten(1, (len(slopes), 3, -1)).unbind(2)
    return residual + layer.dense(_attend_with_alibi(layer, query, key, value, layer.inv_norm_factor, slopes)), None


def _run_mpt_attention(layer: Any, slopes: Tensor, hidden_states: Tensor, **_: Any) -> tuple[Tensor, None]:
    heads = layer.Wqkv(hidden_states)[0]
    if layer.clip_qkv:
        heads = heads.clamp(-layer.clip_qkv, layer.clip_qkv)
    query, key, value = heads.unflatten(1, (3, len(slopes), -1)).unbind(1)
    return layer.out_proj(_attend_with_alibi(layer, query, key, value, layer.softmax_scale, slopes)), None


def _attend_with_alibi(layer: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, slopes: Tensor) -> Tensor:
    """Take [num_tokens, num_heads, head_dim], and return [1, num_tokens, num_heads * head_dim]."""
    attention, head_dim = get_current_attention(), query.shape[2]
    padding = cdiv(head_dim + len(_POSITION_MASKS), _HEAD_DIM_MULTIPLE) * _HEAD_DIM_MULTIPLE - head_dim
    query, key, value = (functional.pad(heads, (0, padding)) for heads in (query, key, value))
    positions = attention.upload_positions(key.device)
    features = slice(head_dim, head_dim + len(_POSITION_MASKS))
    query[:, :, features] = slopes.to(query.device) / scale
    key[:, :, features] = torch.stack([positions & mask for mask in _POSITION_MASKS], 1)[:, None]
    output = attention.attend(layer, query, key, value, scale, None)
    return output[None, :, :, :head_dim].flatten(2).to(value.dtype)
