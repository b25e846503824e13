"""The interface between methods and models: a decoder builds a `QueryBatch`, and a scorer returns a `ScoreBatch`."""

import enum
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from lm_eval_structured.scoring.token_tree import Tokens, TokenTree
from lm_eval_structured.utils.arrays import split_rows

_MAX_NUM_RETAINED_SLOTS = 20_000  # a larger KV cache is freed when `Scorer.activate` exits


class ScoringMode(enum.Enum):
    """What a scorer recomputes for each query, which decides how a search selects its queries."""

    INCREMENTAL = enum.auto()  # nothing, since it has a KV cache: every target is one token
    PER_CONTEXT = enum.auto()  # the context, once for all its targets
    PER_CONTINUATION = enum.auto()  # the context, once for each target


class QueryBatch(NamedTuple):
    """The queries of one step. A query asks for the log-probability of a target after the path to a context node."""

    context_nodes: np.ndarray  # [num_queries]
    target_token_ids: np.ndarray  # all targets, concatenated
    target_lengths: np.ndarray  # [num_queries], each at least 1
    is_final: bool = False  # whether later steps continue only pinned nodes and their ancestors

    @classmethod
    def from_tokens(cls, context_nodes: np.ndarray, target_token_ids: np.ndarray) -> QueryBatch:
        """Build queries whose targets are single tokens."""
        return cls(context_nodes, target_token_ids, np.ones(len(context_nodes), np.int64))

    def get_targets(self) -> list[Tokens]:
        return split_rows(tuple(self.target_token_ids.tolist()), self.target_lengths)


class ScoreBatch(NamedTuple):
    """One entry for each query."""

    logprobs: np.ndarray  # float64, summed over the target's tokens
    is_greedy: np.ndarray  # whether every token of the target is the argmax
    greedy_token_ids: np.ndarray | None = None  # the argmax at the target's last token, if the scorer reports it


class BatchLimits(NamedTuple):
    max_num_cached_tokens: int  # the total over all running sequences, without their shared prefixes
    max_num_admitted_tokens: int = sys.maxsize  # the total over the sequences admitted in one step
    max_num_batched_tokens: int = sys.maxsize  # the input tokens of one forward pass
    max_num_logits: int = sys.maxsize  # rows times vocabulary size, in one forward pass
    max_num_sequences: int = sys.maxsize  # sequences that are decoded step by step at the same time
    num_micro_batches: int = 1  # with 2, the host prepares one while the device computes the other


class Scorer(ABC):
    """Computes log-probabilities on a token tree. It is independent of any task."""

    mode: ScoringMode
    limits: BatchLimits

    def __init__(self) -> None:
        self.tree = TokenTree()

    @abstractmethod
    def submit(self, queries: QueryBatch, new_nodes: np.ndarray) -> Callable[[], ScoreBatch]:
        """Start one step, and return a function that waits for its scores. Either may raise MemoryError.

        `new_nodes` were appended to the tree since the previous step, each after its parent.
        """

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Enter the context in which `submit` may be called.

        On exit the KV cache is freed, unless it is small and holds pinned prefixes for a later call.
        """
        try:
            yield
        except BaseException:
            self.reset_kv_cache()  # a step may be half done
            raise
        if self.tree.num_nodes == 0 or self.tree.num_slots > _MAX_NUM_RETAINED_SLOTS:
            self.reset_kv_cache()

    def reset_kv_cache(self) -> None:
        """Free all nodes, and all that was computed for them."""
        self.tree.clear()

    def reduce_batch_size(self) -> bool:
        """Halve the limits after an out-of-memory error. Return False if they are at their minimum."""
        names = "max_num_cached_tokens", "max_num_batched_tokens", "max_num_logits"
        previous = self.limits
        self.limits = previous._replace(**{name: max(1, getattr(previous, name) // 2) for name in names})
        return previous.max_num_cached_tokens > 1


class BatchDecoder[Result](Protocol):
    """The state of one micro-batch of running sequences. A sequence is identified by its index in the workload."""

    max_num_sequences: int

    def add_sequences(self, indices: Sequence[int]) -> None:
        """Start the sequences `indices`."""

    def build_queries(self) -> QueryBatch:
        """Append the next step's tokens to the tree, and return its queries."""

    def process_scores(self, scores: ScoreBatch) -> list[tuple[int, Result]]:
        """Take the scores of the last queries. Release the sequences that end, and return their results."""
