"""The packed scorer: the new tokens of all running sequences go through the model as one unpadded sequence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.alibi import ALIBI_MODEL_TYPES, build_alibi_patches
from lm_eval_structured.engine.attention import PagedAttention, build_attention_patches, route_attention
from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.forward_batch import ForwardBatch, split_into_forward_batches
from lm_eval_structured.engine.fused_decoder import FusedDecoder
from lm_eval_structured.engine.kv_cache import KVCache
from lm_eval_structured.engine.layer_specs import DecoderSpec
from lm_eval_structured.engine.logprobs import LogprobGatherer
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoringMode
from lm_eval_structured.utils.patching import Patch


class PackedScorer(ModelScorer):
    name = "packed"
    mode = ScoringMode.INCREMENTAL

    def __init__(
        self,
        model: Any,
        backend: Backend,
        autocast_dtype: torch.dtype | None = None,
        decoder_spec: DecoderSpec | None = None,
    ) -> None:
        """With a `decoder_spec`, run the fused decoder. Otherwise run the upstream layers with paged attention."""
        self.kv_cache = KVCache()
        self.fused_decoder = None if decoder_spec is None else FusedDecoder(decoder_spec, backend)
        super().__init__(model, backend, autocast_dtype)
        self._vocab_size = model.config.get_text_config().vocab_size

    def reset_kv_cache(self) -> None:
        super().reset_kv_cache()
        self.kv_cache.clear()

    def _build_patches(self) -> list[Patch]:
        if self.fused_decoder is not None:
            return []
        if self.model.config.model_type in ALIBI_MODEL_TYPES:
            return super()._build_patches() + build_alibi_patches(self.model)
        return super()._build_patches() + build_attention_patches(self.model)

    def _compute_limits(self) -> BatchLimits:
        slot_bytes = self.kv_cache.count_slot_bytes()
        self._devices |= slot_bytes.keys()
        free_bytes = {
            device: num_bytes + self.kv_cache.count_allocated_bytes(device)
            for device, num_bytes in self._get_free_bytes().items()
        }
        return self.backend.compute_limits(self._get_hidden_size(), slot_bytes, free_bytes)

    def _execute_model(self, queries: QueryBatch, new_nodes: np.ndarray, gatherer: LogprobGatherer) -> None:
        max_num_rows = max(1, self.limits.max_num_logits // self._vocab_size)
        batches = split_into_forward_batches(
            self.tree, queries, new_nodes, self.limits.max_num_batched_tokens, max_num_rows
        )
        for batch in batches:
            gatherer.gather(self._compute_logits(batch), batch.targets)  # frees the logits before the next batch
            self.backend.trim_memory()

    def _compute_logits(self, batch: ForwardBatch) -> Tensor:
        tree, nodes = self.tree, batch.nodes
        attention = PagedAttention(self.backend, self.kv_cache, tree, nodes)
        indices = batch.logits_indices if len(batch.logits_indices) else np.zeros(1, np.int64)
        token_ids, positions, logits_indices = self.backend.upload(
            self.backend.device, tree.token_ids[nodes], tree.positions[nodes], indices
        )
        if self.fused_decoder is not None:
            return self.fused_decoder.compute_logits(token_ids, positions, logits_indices, attention)
        # A tensor is faster, but accelerate would leave it on the first of several devices.
        logits_to_keep = logits_indices if len(self._devices) == 1 else indices.tolist()
        with route_attention(attention):
            outputs = self.model(
                input_ids=token_ids[None], position_ids=positions[None], logits_to_keep=logits_to_keep, use_cache=False
            )
        return outputs.logits[0]
