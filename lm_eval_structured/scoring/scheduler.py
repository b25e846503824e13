"""Continuous batching: admits waiting sequences as running ones end, and recovers from out-of-memory errors."""

import gc
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_structured.scoring.protocol import BatchDecoder, ScoreBatch, Scorer
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

_NUM_PREFIX_SLOTS = 4096  # reserved for shared prefixes; the tree grows if they need more


@dataclass
class _MicroBatch[Result]:
    decoder: BatchDecoder[Result]
    num_sequences: int = 0
    num_tokens: int = 0
    wait_for_scores: Callable[[], ScoreBatch] | None = None


class Scheduler[Result]:
    """Runs a workload on an active scorer.

    Sequences are admitted in index order. `sizes[i]` is the number of tokens that sequence `i` holds at most, without
    its shared prefix. `create_decoders` returns one decoder for each micro-batch, within the scorer's current limits.
    """

    def __init__(
        self,
        scorer: Scorer,
        sizes: Sequence[int],
        create_decoders: Callable[[], Sequence[BatchDecoder[Result]]],
        on_result: Callable[[int, Result], object],
    ) -> None:
        self._scorer = scorer
        self._sizes = sizes
        self._create_decoders = create_decoders
        self._on_result = on_result
        self._is_finished = np.zeros(len(sizes), bool)

    def run(self) -> None:
        """Call `on_result(index, result)` once for each sequence. After a MemoryError, restart the running ones."""
        while not self._is_finished.all():
            try:
                self._run_unfinished_sequences()
                return
            except MemoryError:
                pass  # recover outside this block, where the traceback no longer holds the tensors
            self._scorer.reset_kv_cache()
            gc.collect()
            if not self._scorer.reduce_batch_size():
                raise UserError(
                    f"Out of memory at the minimum batch size, with sequences of up to {max(self._sizes)} tokens after "
                    "their shared prefix. Reduce --num_fewshot or max_length, or use dtype=bfloat16."
                )
            logger.warning("Out of memory: continuing with half the batch size.")

    def _run_unfinished_sequences(self) -> None:
        scorer, tree = self._scorer, self._scorer.tree
        waiting = deque(np.flatnonzero(~self._is_finished).tolist())
        capacity = scorer.limits.max_num_cached_tokens
        tree.reserve_slots(min(capacity, sum(self._sizes)) + min(capacity, _NUM_PREFIX_SLOTS))
        batches = deque(map(_MicroBatch, self._create_decoders()))
        max_num_tokens = capacity // len(batches)
        while batches:
            batch = batches.popleft()
            self._collect_results(batch)
            self._admit_sequences(batch, waiting, max_num_tokens)
            if batch.num_sequences:
                queries = batch.decoder.build_queries()
                batch.wait_for_scores = scorer.submit(queries, tree.take_new_nodes())
                batches.append(batch)

    def _collect_results(self, batch: _MicroBatch[Result]) -> None:
        if batch.wait_for_scores is None:
            return
        scores = batch.wait_for_scores()
        if np.isnan(scores.logprobs).any():
            raise UserError(
                "The model returned NaN log-probabilities. Check that its weights are finite. "
                "If it runs in float16, pass dtype=bfloat16 or float32."
            )
        for index, result in batch.decoder.process_scores(scores):
            batch.num_sequences -= 1
            batch.num_tokens -= self._sizes[index]
            self._is_finished[index] = True
            self._on_result(index, result)

    def _admit_sequences(self, batch: _MicroBatch[Result], waiting: deque[int], max_num_tokens: int) -> None:
        """Move sequences from `waiting` to `batch`. An empty batch takes one sequence of any size."""
        max_num_tokens = min(max_num_tokens, batch.num_tokens + self._scorer.limits.max_num_admitted_tokens)
        admitted = []
        while waiting and batch.num_sequences < batch.decoder.max_num_sequences:
            if batch.num_sequences and batch.num_tokens + self._sizes[waiting[0]] > max_num_tokens:
                break
            batch.num_sequences += 1
            batch.num_tokens += self._sizes[waiting[0]]
            admitted.append(waiting.popleft())
        if admitted:
            batch.decoder.add_sequences(admitted)
