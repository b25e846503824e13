"""A decoder's forward pass on a backend's ops, with no module calls between its embeddings and its logits."""

import torch
from torch import Tensor

from lm_eval_structured.engine.attention import PagedAttention
from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.layer_specs import (
    DecoderSpec,
    LayerSpec,
    LinearSpec,
    describe_linear,
    describe_mlp,
    describe_norm,
    get_activation,
    merge_linears,
)

type CosSin = tuple[Tensor, Tensor]  # cos and sin of the rotary embedding, each [num_tokens, rotary_dim]


class FusedDecoder:
    def __init__(self, spec: DecoderSpec, backend: Backend) -> None:
        self.spec = spec
        self.layers = [FusedLayer(layer, backend) for layer in spec.layers]
        self._backend = backend
        self._final_norm = backend.build_norm(describe_norm(spec.final_norm))
        self._lm_head = backend.build_lm_head(describe_linear(spec.lm_head))

    def compute_logits(
        self, token_ids: Tensor, positions: Tensor, logits_indices: Tensor, attention: PagedAttention
    ) -> Tensor:
        """Return the float32 logits of the tokens at `logits_indices`."""
        hidden_states = self.spec.token_embedding(token_ids[None])[0].to(self._backend.residual_dtype, copy=True)
        if self.spec.position_embedding is not None:
            hidden_states += self.spec.position_embedding(positions[None])[0]
        cos_sin = self.compute_cos_sin(hidden_states, positions)
        for layer in self.layers:
            query, key, value = layer.project_qkv(hidden_states, cos_sin)
            attended = attention.attend(layer, query, key, value, layer.spec.scale, layer.spec.sliding_window)
            if layer is self.layers[-1]:  # tokens without logits need only their keys and values
                hidden_states, attended = hidden_states[logits_indices], attended[logits_indices]
            layer.update_residual(hidden_states, attended.flatten(1))
        return self._lm_head(self._final_norm(hidden_states))

    def compute_cos_sin(self, hidden_states: Tensor, positions: Tensor) -> CosSin | None:
        if self.spec.rotary_embedding is None:
            return None
        # The empty first argument only selects the device and the float32 dtype of the result.
        cos, sin = self.spec.rotary_embedding(hidden_states[:0].float(), positions[None])
        return cos[0].contiguous(), sin[0].contiguous()


class FusedLayer:
    def __init__(self, spec: LayerSpec, backend: Backend) -> None:
        mlp = describe_mlp(spec.mlp)
        activation = mlp and get_activation(mlp.activation)
        assert mlp is not None
        assert activation is not None
        qkv, o_proj = _merge_qkv(spec), describe_linear(spec.o_proj)
        num_heads = o_proj.weight.shape[1] // spec.head_dim
        num_kv_heads = (len(qkv.weight) // spec.head_dim - num_heads) // 2
        self.spec = spec
        self._backend = backend
        self._head_counts = [num_heads, num_kv_heads, num_kv_heads]
        self._attention_norm = backend.build_norm(describe_norm(spec.attention_norm))
        self._qkv_proj = backend.build_linear(qkv)
        self._qk_norm = None
        if spec.qk_norms:
            query_norm, key_norm = map(describe_norm, spec.qk_norms)
            weight = torch.cat([query_norm.weight.expand(num_heads, -1), key_norm.weight.expand(num_kv_heads, -1)])
            self._qk_norm = backend.build_head_norm(query_norm._replace(weight=weight))
        self._add_o_proj = backend.build_residual_linear(o_proj)
        self._mlp_norm = backend.build_norm(describe_norm(spec.mlp_norm))
        up_proj = None if mlp.up_proj is None else describe_linear(mlp.up_proj)
        self._gated_proj = backend.build_gated_linear(describe_linear(mlp.gate_proj), activation, up_proj)
        self._add_down_proj = backend.build_residual_linear(describe_linear(mlp.down_proj))

    def project_qkv(self, hidden_states: Tensor, cos_sin: CosSin | None) -> list[Tensor]:
        """Return the queries, keys and values, each [num_tokens, heads, head_dim]."""
        heads = self._qkv_proj(self._attention_norm(hidden_states)).view(len(hidden_states), -1, self.spec.head_dim)
        if self._qk_norm is not None:
            self._qk_norm(heads)
        if cos_sin is not None:
            self._backend.apply_rotary(heads, sum(self._head_counts[:2]), *cos_sin)
        return list(heads.split_with_sizes(self._head_counts, 1))

    def update_residual(self, hidden_states: Tensor, attended: Tensor) -> None:
        """Add the projection of `attended` and the MLP's output to `hidden_states`, in place."""
        if self.spec.has_parallel_residual:
            normalized = self._mlp_norm(hidden_states)
            self._add_o_proj(hidden_states, attended)
        else:
            self._add_o_proj(hidden_states, attended)
            normalized = self._mlp_norm(hidden_states)
        self._add_down_proj(hidden_states, self._gated_proj(normalized))


def _merge_qkv(spec: LayerSpec) -> LinearSpec:
    """Return one linear layer whose outputs are all queries, then all keys, then all values."""
    weight, bias = merge_linears([describe_linear(module) for module in spec.qkv_projs])
    if not spec.is_qkv_interleaved:
        return LinearSpec(weight, bias)
    order = torch.arange(len(weight), device=weight.device).view(-1, 3, spec.head_dim).transpose(0, 1).flatten()
    return LinearSpec(weight[order], None if bias is None else bias[order])
