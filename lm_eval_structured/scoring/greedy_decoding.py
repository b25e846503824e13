"""Greedy decoding of many prompts at once, with each common prefix computed once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lm_eval_structured.scoring.prefix_sharing import append_prompts
from lm_eval_structured.scoring.protocol import QueryBatch, ScoreBatch, Scorer
from lm_eval_structured.scoring.scheduler import Scheduler
from lm_eval_structured.scoring.token_tree import ROOT, Tokens, compute_overlaps

type IsFinished = Callable[[list[int]], bool]


class GreedyRequest(NamedTuple):
    prompt: Tokens
    max_new_tokens: int


def decode_greedily(scorer: Scorer, requests: Sequence[GreedyRequest], is_finished: IsFinished) -> list[list[int]]:
    """Return each request's generated tokens. `scorer` must be incremental and report `greedy_token_ids`."""
    # Schedule by descending max_new_tokens to keep the last batches full.
    ordered = sorted(set(requests), key=lambda request: (-request.max_new_tokens, request.prompt))
    overlaps = compute_overlaps([request.prompt for request in ordered])
    sizes = [len(prompt) - overlap + limit for (prompt, limit), overlap in zip(ordered, overlaps, strict=True)]
    outputs: dict[int, list[int]] = {}
    Scheduler(scorer, sizes, lambda: [_GreedyDecoder(scorer, ordered, is_finished)], outputs.__setitem__).run()
    scorer.tree.pin_node(ROOT)
    outputs_by_request = {ordered[index]: tokens for index, tokens in outputs.items()}
    return [outputs_by_request[request] for request in requests]


class _GreedyDecoder:
    def __init__(self, scorer: Scorer, requests: Sequence[GreedyRequest], is_finished: IsFinished) -> None:
        self.max_num_sequences = scorer.limits.max_num_sequences
        self._tree = scorer.tree
        self._requests = requests
        self._is_finished = is_finished
        self._outputs: dict[int, list[int]] = {}  # by the index of each running sequence, in row order
        self._last_nodes = np.zeros(0, np.int64)

    def add_sequences(self, indices: Sequence[int]) -> None:
        appended = append_prompts(self._tree, [self._requests[index].prompt for index in indices])
        self._last_nodes = np.concatenate([self._last_nodes, appended.last_nodes])
        self._outputs |= {index: [] for index in indices}

    def build_queries(self) -> QueryBatch:
        """Query a dummy target, token id 0, after each sequence. Only `greedy_token_ids` of the result is used."""
        return QueryBatch.from_tokens(self._last_nodes, np.zeros_like(self._last_nodes))

    def process_scores(self, scores: ScoreBatch) -> list[tuple[int, list[int]]]:
        assert scores.greedy_token_ids is not None
        is_running = np.ones(len(self._outputs), bool)
        results = []
        for row, (index, output) in enumerate(self._outputs.items()):
            output.append(int(scores.greedy_token_ids[row]))
            if len(output) >= self._requests[index].max_new_tokens or self._is_finished(output):
                is_running[row] = False
                results.append((index, output))
        for index, _ in results:
            del self._outputs[index]
        parents, indices = self._last_nodes[is_running], np.fromiter(self._outputs, np.int64)
        nodes = self._tree.append_chains(parents, scores.greedy_token_ids[is_running], np.ones_like(parents), indices)
        self._tree.acquire(nodes)
        self._tree.release(self._last_nodes)
        self._last_nodes = nodes
        return results
