"""Log-likelihoods of (context, continuation) pairs, with each common prefix computed once."""

import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from more_itertools import map_reduce

from lm_eval_structured.scoring.prefix_sharing import AppendedPrompts, append_prompts
from lm_eval_structured.scoring.protocol import QueryBatch, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.scoring.scheduler import Scheduler
from lm_eval_structured.scoring.token_tree import ROOT, Tokens, compute_overlaps
from lm_eval_structured.utils.arrays import compute_offsets, concatenate_ranges, flatten_rows, split_rows

type Pair = tuple[Tokens, Tokens]  # a context and a continuation, neither empty
type BuildGroups = Callable[[Sequence[int]], Sequence[Sequence[Pair]]]


class GroupScores(NamedTuple):
    """One entry for each pair of a group."""

    logprobs: list[float]
    is_greedy: list[bool]


def score_pairs(scorer: Scorer, pairs: Sequence[Pair], on_result: Callable[[int, float, bool], object]) -> None:
    """Call `on_result(index, logprob, is_greedy)` for each of `pairs`."""
    indices_by_input = map_reduce(range(len(pairs)), lambda index: _get_model_input(pairs[index], scorer.mode))
    inputs = sorted(indices_by_input)
    groups = [indices_by_input[tokens] for tokens in inputs]
    sizes = [len(tokens) for tokens in inputs]
    if scorer.mode is ScoringMode.INCREMENTAL:
        sizes = [size - overlap for size, overlap in zip(sizes, compute_overlaps(inputs), strict=True)]

    def build_groups(group_indices: Sequence[int]) -> list[list[Pair]]:
        return [[pairs[index] for index in groups[group_index]] for group_index in group_indices]

    def report_group(group_index: int, scores: GroupScores) -> None:
        for index, logprob, is_greedy in zip(groups[group_index], *scores, strict=True):
            on_result(index, logprob, is_greedy)

    score_groups(scorer, sizes, build_groups, report_group)


def score_groups(
    scorer: Scorer, sizes: Sequence[int], build_groups: BuildGroups, on_result: Callable[[int, GroupScores], object]
) -> None:
    """Score groups of pairs, and call `on_result(index, scores)` for each group.

    A *group* is a list of pairs that is scheduled as one sequence. `sizes[i]` is an upper bound on the tokens of group
    `i` that it does not share with group `i - 1`. `build_groups(indices)` returns the pairs of the groups of one step,
    so that only those are in memory.
    """

    def create_decoders() -> list[_LoglikelihoodDecoder]:
        return [_LoglikelihoodDecoder(scorer, build_groups) for _ in range(scorer.limits.num_micro_batches)]

    Scheduler(scorer, sizes, create_decoders, on_result).run()
    scorer.tree.pin_node(ROOT)


def build_target_queries(
    mode: ScoringMode,
    prompts: AppendedPrompts,
    prompt_indices: np.ndarray,
    context_lengths: np.ndarray,
    targets: Sequence[Tokens],
) -> tuple[QueryBatch, np.ndarray]:
    """Return the queries for each `targets[i]` after `context_lengths[i]` tokens of the prompt `prompt_indices[i]`.

    Also return the index of each target's first query. In `INCREMENTAL` mode a target has one query for each token, so
    its prompt must contain it up to its last token.
    """
    token_ids, lengths = flatten_rows(targets)
    if mode is not ScoringMode.INCREMENTAL:
        context_nodes = prompts.find_nodes(prompt_indices, context_lengths - 1)
        return QueryBatch(context_nodes, token_ids, lengths), np.arange(len(targets))
    context_nodes = prompts.find_nodes(prompt_indices.repeat(lengths), concatenate_ranges(context_lengths - 1, lengths))
    return QueryBatch.from_tokens(context_nodes, token_ids)._replace(is_final=True), compute_offsets(lengths)


def _get_model_input(pair: Pair, mode: ScoringMode) -> Tokens:
    """Return the tokens of `pair` that are appended to the token tree."""
    context, continuation = pair
    return context + continuation[:-1] if mode is ScoringMode.INCREMENTAL else context


class _LoglikelihoodDecoder:
    """A `BatchDecoder` that scores each group in a single step."""

    max_num_sequences = sys.maxsize

    def __init__(self, scorer: Scorer, build_groups: BuildGroups) -> None:
        self._tree = scorer.tree
        self._mode = scorer.mode
        self._build_groups = build_groups

    def add_sequences(self, indices: Sequence[int]) -> None:
        self._indices = indices

    def build_queries(self) -> QueryBatch:
        groups = self._build_groups(self._indices)
        self._group_sizes = np.array([len(group) for group in groups])
        pairs = list(chain.from_iterable(groups))
        prompts = append_prompts(self._tree, [_get_model_input(pair, self._mode) for pair in pairs])
        self._last_nodes = prompts.last_nodes
        context_lengths, targets = np.array([len(context) for context, _ in pairs]), [target for _, target in pairs]
        queries, self._first_queries = build_target_queries(
            self._mode, prompts, np.arange(len(pairs)), context_lengths, targets
        )
        return queries

    def process_scores(self, scores: ScoreBatch) -> list[tuple[int, GroupScores]]:
        self._tree.release(self._last_nodes)
        logprobs = np.add.reduceat(scores.logprobs, self._first_queries).tolist()
        is_greedy = np.logical_and.reduceat(scores.is_greedy, self._first_queries).tolist()
        columns = split_rows(logprobs, self._group_sizes), split_rows(is_greedy, self._group_sizes)
        return list(zip(self._indices, map(GroupScores, *columns, strict=True), strict=True))
