"""Plans the calls of a recurrent layer for the tokens of one forward batch, which form a forest.

A *chain* is a run of input tokens in which each continues the one before it, and of which only the last one's state is
needed. A *wave* is one call of the layer, which advances several chains by the same number of tokens.

The states are rows of a *workspace*: row `i` belongs to chain `i`, and the rows after the last chain's hold the
*sources*, which are the cached states that the forest's roots continue.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.arrays import concatenate_ranges

_MIN_CHUNK_LENGTH = 4  # fewer tokens run one at a time, because a layer's chunked scan pads its input


class Chains(NamedTuple):
    starts: np.ndarray  # the index of each chain's first token in the batch
    lengths: np.ndarray
    parent_rows: np.ndarray  # the workspace row of the state that each chain continues
    source_nodes: np.ndarray
    checkpoint_rows: np.ndarray  # the workspace row of each node whose state is cached afterwards


class Wave(NamedTuple):
    token_indices: np.ndarray  # indices into the batch, [num_rows * length] in row-major order
    input_rows: np.ndarray  # the workspace rows of the states before the wave
    output_rows: np.ndarray


def split_into_chains(tree: TokenTree, nodes: np.ndarray, checkpoint_nodes: np.ndarray) -> Chains:
    """Split `nodes` into chains, one of which ends at each of `checkpoint_nodes`."""
    parents = tree.parents[nodes]
    is_start = np.ones(len(nodes), bool)
    is_start[1:] = parents[1:] != nodes[:-1]
    needs_state = np.isin(nodes, np.concatenate([parents[is_start], checkpoint_nodes]))
    is_start[1:] |= needs_state[:-1]
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=len(nodes))
    source_nodes = np.setdiff1d(parents[starts], nodes)
    row_nodes = np.concatenate([nodes[starts + lengths - 1], source_nodes])
    rows_by_node = np.empty(tree.num_slots, np.int64)
    rows_by_node[row_nodes] = np.arange(len(row_nodes))
    return Chains(starts, lengths, rows_by_node[parents[starts]], source_nodes, rows_by_node[checkpoint_nodes])


def plan_waves(chains: Chains, max_num_rows: int) -> Iterator[Wave]:
    """Yield waves of at most `max_num_rows` chains, in an order in which each chain follows its parent.

    A wave cannot be padded, since padding would change a state. So the long chains advance first, by the length of the
    shortest one that is more than half as long as the longest. The number of waves is then logarithmic in the lengths.
    """
    remaining = np.concatenate([chains.lengths, np.zeros_like(chains.source_nodes)])  # by workspace row
    next_indices, input_rows = chains.starts.copy(), chains.parent_rows.copy()
    while len(rows := np.flatnonzero(remaining)):
        rows = rows[remaining[chains.parent_rows[rows]] == 0]
        length = 1
        if (max_length := remaining[rows].max()) >= _MIN_CHUNK_LENGTH:
            rows = rows[remaining[rows] >= max(_MIN_CHUNK_LENGTH, max_length // 2 + 1)]
            length = remaining[rows].min()
        for start in range(0, len(rows), max_num_rows):
            block = rows[start : start + max_num_rows]
            yield Wave(concatenate_ranges(next_indices[block], np.full(len(block), length)), input_rows[block], block)
        remaining[rows] -= length
        next_indices[rows] += length
        input_rows[rows] = rows
