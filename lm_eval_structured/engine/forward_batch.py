"""Splits one step into forward batches, each with the logits and log-probabilities that it must provide."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lm_eval_structured.engine.logprobs import LogprobTargets
from lm_eval_structured.scoring.protocol import QueryBatch
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.arrays import cdiv


class ForwardBatch(NamedTuple):
    nodes: np.ndarray  # the input tokens, each after its parent unless that is in the KV cache
    logits_indices: np.ndarray  # the indices into `nodes` of the tokens that need logits
    targets: LogprobTargets  # `targets.rows` are indices into `logits_indices`


def list_step_nodes(tree: TokenTree, queries: QueryBatch, new_nodes: np.ndarray) -> np.ndarray:
    """Return the nodes to compute. Logits are not cached, so that includes the context nodes of earlier steps."""
    is_new = np.zeros(tree.num_slots, bool)
    is_new[new_nodes] = True
    return np.concatenate([np.unique(queries.context_nodes[~is_new[queries.context_nodes]]), new_nodes])


def split_into_forward_batches(
    tree: TokenTree, queries: QueryBatch, new_nodes: np.ndarray, max_num_tokens: int, max_num_logits_rows: int
) -> Iterator[ForwardBatch]:
    """Yield forward batches of similar size, since a small last batch would be limited by memory bandwidth.

    Tokens are grouped by shared prefix and then by sequence, so that neighbors attend to the same keys.
    """
    nodes = list_step_nodes(tree, queries, new_nodes)
    prefix_ends = tree.prefix_ends[nodes]
    nodes = nodes[np.lexsort((tree.sequence_ids[nodes], prefix_ends, tree.positions[prefix_ends]))]

    indices_by_node = np.empty(tree.num_slots, np.int64)
    indices_by_node[nodes] = np.arange(len(nodes))
    context_indices = indices_by_node[queries.context_nodes]
    query_indices = context_indices.argsort(kind="stable")
    context_indices = context_indices[query_indices]
    is_first_query = np.diff(context_indices, prepend=-1) > 0
    logits_indices, rows = context_indices[is_first_query], is_first_query.cumsum() - 1

    num_batch_tokens = cdiv(len(nodes), cdiv(len(nodes), max_num_tokens))
    num_batch_rows = cdiv(len(logits_indices), cdiv(len(logits_indices), max_num_logits_rows))
    start = first_row = 0
    while start < len(nodes):
        end = start + num_batch_tokens
        if first_row + num_batch_rows < len(logits_indices):
            end = min(end, logits_indices[first_row + num_batch_rows])
        end_row = int(logits_indices.searchsorted(end))
        selected = slice(*rows.searchsorted([first_row, end_row]))
        indices = query_indices[selected]
        targets = LogprobTargets(rows[selected] - first_row, queries.target_token_ids[indices], indices)
        yield ForwardBatch(nodes[start:end], logits_indices[first_row:end_row] - start, targets)
        start, first_row = end, end_row
