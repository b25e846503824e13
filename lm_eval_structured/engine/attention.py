"""Attention over the paged KV cache for one forward batch, and the patches that route a model's layers to it."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from lm_eval_structured.engine.backends.base import AttentionKernel, AttentionSpec, Backend
from lm_eval_structured.engine.kv_cache import KVCache
from lm_eval_structured.engine.layer_specs import get_gpt_neo_scale_and_window
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.patching import Patch

_IMPLEMENTATION_NAME = "lm_eval_structured"
_IGNORED_ARGUMENTS = {
    *("dropout", "position_ids", "use_cache", "cache_position"),
    *("output_attentions", "output_router_logits", "logits_to_keep"),
}


class PagedAttention:
    """Attention for the tokens `nodes`. Each attends to its path in `tree`."""

    def __init__(self, backend: Backend, kv_cache: KVCache, tree: TokenTree, nodes: np.ndarray) -> None:
        self._backend = backend
        self._kv_cache = kv_cache
        self._tree = tree
        self._nodes = nodes
        self._kernels: dict[AttentionSpec, AttentionKernel] = {}  # layers with equal specs share their metadata
        self._positions: dict[torch.device, Tensor] = {}

    def upload_positions(self, device: torch.device) -> Tensor:
        """Return the position ID of each token, on `device`."""
        if device not in self._positions:
            [self._positions[device]] = self._backend.upload(device, self._tree.positions[self._nodes])
        return self._positions[device]

    def attend(
        self,
        layer: Hashable,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        sliding_window: int | None,
        softcap: float | None = None,
        sinks: Tensor | None = None,
    ) -> Tensor:
        """Cache `key` and `value` under `layer`, and attend. Inputs and output are [num_tokens, heads, dim]."""
        spec = AttentionSpec(
            value.device,
            value.dtype,
            query.shape[1],
            key.shape[1],
            key.shape[2],
            value.shape[2],
            sliding_window,
            softcap,
            sinks is not None,
        )
        if spec not in self._kernels:
            self._kernels[spec] = self._backend.build_attention(spec, self._tree, self._nodes)
        kernel = self._kernels[spec]
        cache = self._kv_cache.get_layer_cache(layer, spec, kernel.cache_dtype, self._tree.num_slots)
        return kernel.attend(query, key, value, cache, scale, sinks)


_current_attention: ContextVar[PagedAttention] = ContextVar("paged_attention")


@contextmanager
def route_attention(attention: PagedAttention) -> Iterator[None]:
    """Send the attention calls of a model under `build_attention_patches` to `attention`."""
    token = _current_attention.set(attention)
    try:
        yield
    finally:
        _current_attention.reset(token)


def get_current_attention() -> PagedAttention:
    return _current_attention.get()


def build_attention_patches(model: Any) -> list[Patch]:
    """Return the patches that make `model`'s layers call the `PagedAttention` of `route_attention`."""
    AttentionInterface.register(_IMPLEMENTATION_NAME, _attend_for_interface)
    config = model.config.get_text_config()
    patches = [Patch(config, "_attn_implementation_internal", _IMPLEMENTATION_NAME)]
    for layer in model.modules():
        # These layers never call a registered function. (GPT-J's does in transformers 5.27, but not in 5.19.)
        if type(layer).__name__ == "GPTNeoSelfAttention":
            scale, window = get_gpt_neo_scale_and_window(layer)
            patches.append(
                Patch(layer, "_attn", partial(_attend_for_layer, layer, scaling=scale, sliding_window=window))
            )
        elif type(layer).__name__ == "GPTJAttention":
            patches.append(Patch(layer, "_attn", partial(_attend_for_layer, layer)))
        elif type(layer).__name__ == "Llama4TextAttention":
            # It would scale by the index in the packed batch. The factor is 1 for the lengths that are packed.
            patches.append(Patch(layer, "attn_temperature_tuning", False))
        elif hasattr(layer, "attn_logit_softcapping") and config._attn_implementation == "sdpa":
            # With SDPA, transformers' forward pass applies no soft cap, and the scores must equal that pass's.
            patches.append(Patch(layer, "attn_logit_softcapping", None))
    return patches


def _attend_for_interface(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **arguments: Any,
) -> tuple[Tensor, None]:
    """Take [1, heads, num_tokens, dim] and return [1, num_tokens, heads, dim], as transformers' functions do.

    `s_aux` is transformers' name for the attention sinks.
    """
    arguments["attention_mask"] = attention_mask
    if unsupported := [name for name in arguments.keys() - _IGNORED_ARGUMENTS if arguments[name] is not None]:
        raise TypeError(f"Paged attention does not support the argument {min(unsupported)}.")
    # These two layers apply their sliding window only through the attention mask.
    if type(layer).__name__ == "PhimoeAttention":
        sliding_window = layer.config.sliding_window
    elif type(layer).__name__ == "Qwen2MoeAttention":
        sliding_window = getattr(layer, "sliding_window", None)
    scale = query.shape[3] ** -0.5 if scaling is None else scaling
    # Under autocast, rotary embeddings leave queries and keys in float32.
    query, key, value = (heads[0].transpose(0, 1).to(value.dtype) for heads in (query, key, value))
    output = _current_attention.get().attend(layer, query, key, value, scale, sliding_window, softcap, s_aux)
    return output[None].to(value.dtype), None


def _attend_for_layer(*arguments: Any, **keywords: Any) -> tuple[Tensor, None]:
    """Replace the `_attn` method of GPT-Neo and GPT-J, which returns [1, heads, num_tokens, dim]."""
    return _attend_for_interface(*arguments, **keywords)[0].transpose(1, 2), None
