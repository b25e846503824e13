"""Scorers that recompute each context without a prefix cache, in padded batches of similar length."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from lm_eval_structured.engine.logprobs import LogprobGatherer, LogprobTargets
from lm_eval_structured.engine.model_utils import pad_sequences
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoringMode
from lm_eval_structured.scoring.token_tree import Tokens

_BATCHES_PER_STEP = 8  # the contexts of this many batches are sorted by length together


class ContextQueries(NamedTuple):
    """One context with its queries."""

    token_ids: list[int]
    targets: dict[int, Tokens]  # by query index


class PaddedScorer(ModelScorer):
    mode = ScoringMode.PER_CONTEXT

    def _compute_limits(self) -> BatchLimits:
        limits = super()._compute_limits()
        return limits._replace(max_num_cached_tokens=_BATCHES_PER_STEP * limits.max_num_batched_tokens)

    def _execute_model(self, queries: QueryBatch, new_nodes: np.ndarray, gatherer: LogprobGatherer) -> None:
        contexts: dict[int, ContextQueries] = {}
        for index, (node, target) in enumerate(zip(queries.context_nodes.tolist(), queries.get_targets(), strict=True)):
            if node not in contexts:
                contexts[node] = ContextQueries(self.tree.get_token_ids(node), {})
            contexts[node].targets[index] = target
        for batch in self._split_into_batches(contexts.values()):
            self._execute_batch(batch, gatherer)

    def _split_into_batches(self, contexts: Iterable[ContextQueries]) -> Iterator[list[ContextQueries]]:
        ordered = sorted(contexts, key=lambda context: -len(context.token_ids))
        start = 0
        while start < len(ordered):
            batch_size = max(1, self.limits.max_num_batched_tokens // len(ordered[start].token_ids))
            yield ordered[start : start + batch_size]
            start += batch_size

    @abstractmethod
    def _execute_batch(self, batch: list[ContextQueries], gatherer: LogprobGatherer) -> None: ...

    def _build_inputs(self, batch: list[ContextQueries]) -> dict[str, Tensor | None]:
        device, lengths = self.backend.device, [len(context.token_ids) for context in batch]
        mask = pad_sequences([[1] * length for length in lengths], device) if min(lengths) < max(lengths) else None
        return {"input_ids": pad_sequences([context.token_ids for context in batch], device), "attention_mask": mask}


class EncoderScorer(PaddedScorer):
    """The scorer of an encoder with a Yes/No head. A target is a class index."""

    name = "encoder"

    def _execute_batch(self, batch: list[ContextQueries], gatherer: LogprobGatherer) -> None:
        gatherer.gather(self.model(**self._build_inputs(batch)).logits, build_first_token_targets(batch))


def build_first_token_targets(batch: list[ContextQueries]) -> LogprobTargets:
    """Build the `LogprobTargets` of the first token of each target, for logits with one row for each context."""
    return build_targets(
        (row, target[0], index) for row, context in enumerate(batch) for index, target in context.targets.items()
    )


def build_targets(terms: Iterable[tuple[int, int, int]]) -> LogprobTargets:
    """Build targets from (row, token id, query index) triples."""
    return LogprobTargets(*np.array(list(terms)).T)
