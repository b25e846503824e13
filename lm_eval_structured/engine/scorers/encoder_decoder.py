"""The encoder-decoder scorer: one encoder pass for a context, shared by all its targets."""

import copy
from typing import Any

from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from lm_eval_structured.engine.logprobs import LogprobGatherer
from lm_eval_structured.engine.model_utils import get_cache_parameter_name, pad_sequences
from lm_eval_structured.engine.scorers.padded import (
    ContextQueries,
    PaddedScorer,
    build_first_token_targets,
    build_targets,
)
from lm_eval_structured.scoring.token_tree import Tokens


class EncoderDecoderScorer(PaddedScorer):
    name = "encoder-decoder"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._cache_name = get_cache_parameter_name(self.model)

    def _execute_batch(self, batch: list[ContextQueries], gatherer: LogprobGatherer) -> None:
        """Score the first token of every target from the decoder's first position, and then the later tokens."""
        start_tokens = pad_sequences([[get_decoder_start_token_id(self.model)]] * len(batch), self.backend.device)
        outputs = self.model(**self._build_inputs(batch), decoder_input_ids=start_tokens, use_cache=True)
        gatherer.gather(outputs.logits[:, 0], build_first_token_targets(batch))
        for row, context in enumerate(batch):
            if long_targets := {index: target for index, target in context.targets.items() if len(target) > 1}:
                self._score_later_tokens(outputs, row, len(context.token_ids), long_targets, gatherer)

    def _score_later_tokens(
        self, first_outputs: Any, row: int, length: int, targets: dict[int, Tokens], gatherer: LogprobGatherer
    ) -> None:
        """Score all but the first token of `targets`, reusing the KV cache of context `row` in `first_outputs`."""
        input_rows = {tokens: index for index, tokens in enumerate({target[:-1]: None for target in targets.values()})}

        def expand_cache(cache: Any) -> Any:
            cache = copy.copy(cache)
            cache.layers = [copy.copy(layer) for layer in cache.layers]
            for layer in cache.layers:
                layer.keys = layer.keys[row, :, :length].expand(len(input_rows), -1, -1, -1)
                layer.values = layer.values[row, :, :length].expand(len(input_rows), -1, -1, -1)
            return cache

        cache = first_outputs[self._cache_name]
        expanded = EncoderDecoderCache(
            expand_cache(cache.self_attention_cache), expand_cache(cache.cross_attention_cache)
        )
        encoder_states = first_outputs.encoder_last_hidden_state[row, :length].expand(len(input_rows), -1, -1)
        logits = self.model(
            encoder_outputs=BaseModelOutput(encoder_states),
            decoder_input_ids=pad_sequences(list(input_rows), self.backend.device),
            use_cache=True,
            **{self._cache_name: expanded},
        ).logits
        terms = (
            (input_rows[target[:-1]] * logits.shape[1] + offset, token, index)
            for index, target in targets.items()
            for offset, token in enumerate(target[1:])
        )
        gatherer.gather(logits.flatten(0, 1), build_targets(terms))


class ReferenceEncoderDecoderScorer(PaddedScorer):
    """A scorer with one full forward pass for each target, for models whose decoder cannot run incrementally."""

    name = "reference encoder-decoder"

    def _execute_batch(self, batch: list[ContextQueries], gatherer: LogprobGatherer) -> None:
        device = self.backend.device
        for token_ids, targets in batch:
            for index, target in targets.items():
                logits = self.model(
                    input_ids=pad_sequences([token_ids], device), labels=pad_sequences([target], device)
                ).logits[0]
                gatherer.gather(logits, build_targets((offset, token, index) for offset, token in enumerate(target)))


def get_decoder_start_token_id(model: Any) -> int:
    """Return the decoder's first input token: `decoder_start_token_id` of either config, or else `bos_token_id`."""
    token_ids = [getattr(config, "decoder_start_token_id", None) for config in (model.config, model.generation_config)]
    return next((token_id for token_id in token_ids if token_id is not None), model.generation_config.bos_token_id)
