"""Compares the ops that a scorer runs with those of the reference backend, in the dtype in which they run."""

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.base import AttentionSpec, Backend
from lm_eval_structured.engine.fused_decoder import FusedDecoder, FusedLayer
from lm_eval_structured.engine.layer_specs import describe_linear
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.scoring.token_tree import ROOT, TokenTree

_MIN_TOLERANCE = 2e-3  # admits TF32 products
_TOLERANCE_IN_EPSILONS = 8
_MAX_WINDOW = 40  # shorter than the test sequences
_NUM_TEST_ROWS = 5


class OpMismatchError(Exception):
    """An op's output differs from the reference backend's."""


def validate_ops(scorer: ModelScorer, reference: Backend) -> None:
    """Raise OpMismatchError for an incorrect op. `scorer` must have run once, so that its attention specs are known."""
    validator = _OpValidator(scorer.backend, reference, scorer.autocast_dtype or reference.dtype)
    with torch.inference_mode():
        validator.validate_argmax_logprobs(getattr(scorer.model.config.get_text_config(), "vocab_size", 2))
        if isinstance(scorer, PackedScorer):
            for spec in dict.fromkeys(scorer.kv_cache.specs.values()):
                validator.validate_attention(spec)
            if scorer.fused_decoder is not None:
                validator.validate_fused_layer(scorer.fused_decoder)


class _OpValidator:
    def __init__(self, backend: Backend, reference: Backend, dtype: torch.dtype) -> None:
        self._backend = backend
        self._reference = reference
        self._tolerance = max(_MIN_TOLERANCE, _TOLERANCE_IN_EPSILONS * torch.finfo(dtype).eps)
        self._generator = torch.Generator().manual_seed(0)

    def validate_argmax_logprobs(self, vocab_size: int) -> None:
        logits = 800 + 3 * self._sample_normal(self._backend.device, torch.float32, _NUM_TEST_ROWS, vocab_size)
        token_ids, logprobs = self._backend.compute_argmax_logprobs(logits)
        expected_token_ids, expected_logprobs = self._reference.compute_argmax_logprobs(logits)
        if not torch.equal(token_ids, expected_token_ids) or not torch.allclose(logprobs, expected_logprobs, atol=1e-3):
            raise OpMismatchError("its log-probabilities differ from the reference backend's")

    def validate_attention(self, spec: AttentionSpec) -> None:
        """Attend with a long shared prefix, and then with chains below it that branch. This runs every kernel."""
        if spec.sliding_window is not None:
            spec = spec._replace(sliding_window=min(spec.sliding_window, _MAX_WINDOW))
        tree = TokenTree()
        [prefix_end] = tree.pin_prefixes([(0,) * 70]).values()
        steps = [tree.take_new_nodes()]
        ends = tree.extend_nodes(np.array([prefix_end, prefix_end, ROOT]), [(0,) * 5, (0,), (0,) * 3], np.arange(3))
        tree.extend_nodes(ends[[0, 0]], [(0,), (0, 0)], np.zeros(2, np.int64))
        steps.append(tree.take_new_nodes())

        sinks = self._sample_normal(spec.device, spec.dtype, spec.num_heads) + 2 if spec.has_sinks else None
        scale = 2 * spec.head_dim**-0.5
        caches: dict[Backend, Tensor] = {}
        for nodes in steps:
            query = self._sample_normal(spec.device, spec.dtype, len(nodes), spec.num_heads, spec.head_dim)
            key = self._sample_normal(spec.device, spec.dtype, len(nodes), spec.num_kv_heads, spec.head_dim)
            value = self._sample_normal(spec.device, spec.dtype, len(nodes), spec.num_kv_heads, spec.value_dim)
            outputs = []
            for backend in (self._backend, self._reference):
                kernel = backend.build_attention(spec, tree, nodes)
                shape = spec.num_kv_heads, tree.num_slots, spec.head_dim + spec.value_dim
                cache = caches.setdefault(backend, value.new_full(shape, torch.nan, dtype=kernel.cache_dtype))
                outputs.append(kernel.attend(query, key, value, cache, scale, sinks))
            self._compare_outputs("attention", *outputs)

    def validate_fused_layer(self, decoder: FusedDecoder) -> None:
        """Run the first layer's norms, projections, rotary embedding and activation."""
        layer, device, dtype = decoder.layers[0], self._backend.device, self._reference.dtype
        expected_layer = FusedLayer(layer.spec, self._reference)
        hidden_size, attention_size = describe_linear(layer.spec.o_proj).weight.shape
        # Small inputs, so that the residual stream does not hide what the MLP adds.
        expected_states = 0.01 * self._sample_normal(device, dtype, _NUM_TEST_ROWS, hidden_size)
        attended = 0.01 * self._sample_normal(device, dtype, _NUM_TEST_ROWS, attention_size)
        states = expected_states.to(self._backend.residual_dtype, copy=True)
        cos_sin = decoder.compute_cos_sin(states, 7 * torch.arange(_NUM_TEST_ROWS, device=device))
        actual_heads, expected_heads = (
            layer.project_qkv(states, cos_sin),
            expected_layer.project_qkv(expected_states, cos_sin),
        )
        for name, actual, expected in zip(("query", "key", "value"), actual_heads, expected_heads, strict=True):
            self._compare_outputs(f"{name} projection", actual, expected)
        layer.update_residual(states, attended)
        expected_layer.update_residual(expected_states, attended)
        self._compare_outputs("MLP", states, expected_states)

    def _sample_normal(self, device: torch.device, dtype: torch.dtype, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device="cpu").to(device, dtype)

    def _compare_outputs(self, op_name: str, actual: Tensor, expected: Tensor) -> None:
        """Compare by the largest relative error of a token's outputs."""
        actual, expected = actual.flatten(1).float(), expected.flatten(1).float()
        error = ((actual - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-20)).max().item()
        if not error <= self._tolerance:
            raise OpMismatchError(f"its {op_name} differs from the reference backend's by {error:.1%}")
