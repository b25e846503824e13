"""Tries of the labels' token sequences, stored in arrays.

A label set can need several tries, because a token may span the end of a word and the start of its label.
"""

from collections.abc import Sequence

import numpy as np

from lm_eval_structured.scoring.token_tree import Tokens
from lm_eval_structured.utils.arrays import grow_array


class LabelTries:
    """Tries over one label set, in arrays whose first index is the trie id.

    A trie node is a prefix of some label's tokens. Nodes are numbered in preorder, so node 0 is the root. Arrays are
    padded with 0. A label whose tokens are a prefix of another's has a *stop term* in its score: the log-probability
    that no longer label's next token follows.
    """

    def __init__(self, num_labels: int) -> None:
        self.node_tokens: list[list[Tokens]] = []  # [trie][node]: the tokens from the root to the node
        self.token_ids = np.zeros((0, 1), np.int64)  # [trie, node]
        self.parents = np.zeros((0, 1), np.int64)  # [trie, node]
        self.depths = np.zeros((0, 1), np.int64)  # [trie, node]
        self.num_children = np.zeros((0, 1), np.int64)  # [trie, node]
        self.paths = np.zeros((0, 1, num_labels), np.int64)  # [trie, depth - 1, label]: the label's node at a depth
        self.label_nodes = np.zeros((0, num_labels), np.int64)  # [trie, label]: the last node of the label's path
        self.length_normalizers = np.zeros((0, num_labels))  # [trie, label]: divides the summed log-probability
        self.has_stop_terms = False  # whether, in any trie, one label's tokens are a prefix of another's

    @property
    def max_num_nodes(self) -> int:
        return self.parents.shape[1]

    def add_trie(self, label_tokens: Sequence[Tokens], token_counts: Sequence[int] | None) -> int:
        """Add a trie and return its id. A score is a mean over `token_counts[label]` tokens, or a sum if None."""
        nodes = sorted({tokens[:depth] for tokens in label_tokens for depth in range(len(tokens) + 1)})
        node_ids = {tokens: node for node, tokens in enumerate(nodes)}
        trie_id = len(self.node_tokens)
        self.node_tokens.append(nodes)
        self._grow_arrays(1 << trie_id.bit_length(), len(nodes), max(map(len, nodes)))
        for node, tokens in enumerate(nodes[1:], 1):
            self.token_ids[trie_id, node] = tokens[-1]
            self.parents[trie_id, node] = node_ids[tokens[:-1]]
            self.depths[trie_id, node] = len(tokens)
            self.num_children[trie_id, node_ids[tokens[:-1]]] += 1
        for label, tokens in enumerate(label_tokens):
            self.paths[trie_id, : len(tokens), label] = [node_ids[tokens[: depth + 1]] for depth in range(len(tokens))]
            self.label_nodes[trie_id, label] = node_ids[tokens]

        # A stop term counts as one more token in a mean.
        has_stop_term = self.num_children[trie_id, self.label_nodes[trie_id]] > 0
        self.has_stop_terms |= bool(has_stop_term.any())
        self.length_normalizers[trie_id] = 1 if token_counts is None else np.maximum(1, has_stop_term + token_counts)
        return trie_id

    def _grow_arrays(self, num_tries: int, num_nodes: int, max_depth: int) -> None:
        for name in ("token_ids", "parents", "depths", "num_children"):
            setattr(self, name, grow_array(getattr(self, name), (num_tries, num_nodes)))
        self.paths = grow_array(self.paths, (num_tries, max_depth, 0))
        self.label_nodes = grow_array(self.label_nodes, (num_tries, 0))
        self.length_normalizers = grow_array(self.length_normalizers, (num_tries, 0))
