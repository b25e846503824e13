"""Plans cascade attention on a token tree: each token attends to its shared prefix and its suffix separately.

A *chain* is a run of input tokens in which each continues the one before it. To a kernel it is an ordinary causal
sequence, whose block table is the path from the end of its shared prefix to its last token. All tokens below one shared
prefix attend to that prefix together. So no tree mask is needed.

A KV cache block is one token, so a block table is a list of tree nodes.
"""

from typing import NamedTuple

import numpy as np

from lm_eval_structured.scoring.token_tree import ROOT, TokenTree
from lm_eval_structured.utils.arrays import cdiv, compute_offsets, concatenate_ranges


class QuerySpans(NamedTuple):
    """Runs of consecutive input tokens, each of which attends causally to one run of the block table."""

    query_starts: np.ndarray
    query_counts: np.ndarray
    table_starts: np.ndarray  # the block table index of the first key
    key_counts: np.ndarray
    first_key_positions: np.ndarray  # the position ID of the first key

    def select(self, selection: np.ndarray) -> QuerySpans:
        """Return the spans that a mask or an index array selects."""
        return QuerySpans(*(column[selection] for column in self))


class CascadePlan(NamedTuple):
    """The suffix and prefix spans of a batch. The block table is `prefix_table`, followed by each chain's path."""

    positions: np.ndarray  # the position ID of each input token
    chains: QuerySpans  # they cover every input token
    chain_last_nodes: np.ndarray
    prefixes: QuerySpans
    prefix_table: np.ndarray  # the slots of all shared prefixes, concatenated


def plan_cascade(tree: TokenTree, nodes: np.ndarray) -> CascadePlan:
    """Plan attention for the input tokens `nodes`. Tokens with the same shared prefix should be adjacent."""
    positions, prefix_ends = tree.positions[nodes], tree.prefix_ends[nodes]
    is_prefix_start = np.diff(prefix_ends, prepend=-1) != 0
    starts = np.flatnonzero(is_prefix_start)
    counts = np.diff(starts, append=len(nodes))
    has_prefix = prefix_ends[starts] != ROOT
    starts, counts = starts[has_prefix], counts[has_prefix]
    prefix_table = np.concatenate([nodes[:0], *map(tree.get_prefix_path, prefix_ends[starts].tolist())])
    key_counts = tree.positions[prefix_ends[starts]] + 1
    prefixes = QuerySpans(starts, counts, compute_offsets(key_counts), key_counts, np.zeros_like(starts))

    is_chain_start = is_prefix_start.copy()
    is_chain_start[1:] |= tree.parents[nodes[1:]] != nodes[:-1]
    starts = np.flatnonzero(is_chain_start)
    counts = np.diff(starts, append=len(nodes))
    first_key_positions = tree.positions[prefix_ends[starts]] + 1
    key_counts = positions[starts] + counts - first_key_positions
    chains = QuerySpans(
        starts, counts, len(prefix_table) + compute_offsets(key_counts), key_counts, first_key_positions
    )
    return CascadePlan(positions, chains, nodes[starts + counts - 1], prefixes, prefix_table)


def split_into_tiles(spans: QuerySpans, positions: np.ndarray, max_num_queries: int) -> QuerySpans:
    """Split `spans` into tiles of at most `max_num_queries` input tokens.

    Keys after the last token of a tile are dropped from that tile, since the causal mask would hide them.
    """
    tile_counts = cdiv(spans.query_counts, max_num_queries)
    tiles = spans.select(np.arange(len(tile_counts)).repeat(tile_counts))
    offsets = concatenate_ranges(np.zeros_like(tile_counts), tile_counts) * max_num_queries
    starts, counts = tiles.query_starts + offsets, np.minimum(max_num_queries, tiles.query_counts - offsets)
    key_counts = np.minimum(tiles.key_counts, positions[starts + counts - 1] + 1 - tiles.first_key_positions)
    return tiles._replace(query_starts=starts, query_counts=counts, key_counts=key_counts)
