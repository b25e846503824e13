"""Appends batches of prompts to a token tree, so that a common prefix is computed once even across batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lm_eval_structured.scoring.token_tree import Tokens, TokenTree


class AppendedPrompts(NamedTuple):
    last_nodes: np.ndarray  # the last node of each prompt, acquired for the caller
    find_nodes: Callable[[np.ndarray, np.ndarray], np.ndarray]  # maps prompt indices and positions to nodes


def append_prompts(tree: TokenTree, prompts: Sequence[Tokens]) -> AppendedPrompts:
    """Append `prompts`, which may be unsorted and may repeat, sharing with the path to `tree.pinned_node`.

    The last prompt in sorted order becomes the pinned node, since it shares the most with a batch that sorts after it.
    """
    sequences = sorted(dict.fromkeys(prompts))
    rank_by_prompt = {prompt: rank for rank, prompt in enumerate(sequences)}
    ranks = np.array([rank_by_prompt[prompt] for prompt in prompts])
    find_sorted_nodes = tree.append_sequences(sequences, tree.pinned_node)
    last_nodes = find_sorted_nodes(ranks, np.array([len(prompt) - 1 for prompt in prompts]))
    tree.acquire(last_nodes)
    tree.pin_node(int(last_nodes[ranks.argmax()]))
    return AppendedPrompts(last_nodes, lambda indices, positions: find_sorted_nodes(ranks[indices], positions))
