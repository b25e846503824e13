"""The token tree: every token sequence that a scorer holds, with common prefixes stored once."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, pairwise
from typing import Any

import numpy as np

from lm_eval_structured.utils.arrays import compute_offsets, concatenate_ranges, flatten_rows, grow_array

type Tokens = tuple[int, ...]

ROOT = 0  # the node of the empty sequence
SHARED = -1  # the sequence id of the nodes of a pinned prefix
_PREFIX_BLOCK_SIZE = 64  # the length of a detected shared prefix is a multiple of this
_MIN_VECTORIZED_NODES = 128  # below this, a Python loop is faster than numpy's calls


class TokenTree:
    """Arrays indexed by node id. A node is one token, and its id is also its KV cache slot.

    A node's reference count is its number of children plus its unreleased `acquire` calls. `release` frees a node
    whose count reaches 0, and then releases its parent.

    `positions` holds position IDs. `sequence_ids` groups the nodes of one sequence in a forward batch. A *shared
    prefix* is either pinned by `pin_prefixes` or detected by `append_sequences`.
    """

    def __init__(self) -> None:
        self._node_caches: list[dict[int, Any]] = []
        self._prefix_paths = self.create_node_cache()
        self.clear()

    def clear(self) -> None:
        """Free all nodes, and shrink the arrays to the root."""
        self.token_ids = np.zeros(1, np.int64)
        self.parents = np.zeros(1, np.int64)
        self.positions = np.full(1, -1)
        self.sequence_ids = np.zeros(1, np.int64)
        self.prefix_ends = np.zeros(1, np.int64)  # the last node of the shared prefix above a node, or ROOT
        self._ref_counts = np.zeros(1, np.int64)
        self._num_used_slots = 1  # the high-water mark: no slot from here on has ever been allocated
        self._free_nodes: list[int] = []  # a stack, so that reused KV cache slots are still in the CPU cache
        self._new_nodes: list[np.ndarray] = []
        self._pinned_prefixes: dict[Tokens, int] = {}
        self.pinned_node = ROOT
        for cache in self._node_caches:
            cache.clear()

    @property
    def num_slots(self) -> int:
        return len(self.parents)

    @property
    def num_nodes(self) -> int:
        """The number of allocated nodes, without the root."""
        return self._num_used_slots - 1 - len(self._free_nodes)

    def create_node_cache(self) -> dict[int, Any]:
        """Return a dict keyed by node id, from which the tree removes each node that it frees."""
        self._node_caches.append({})
        return self._node_caches[-1]

    def reserve_slots(self, num_slots: int) -> None:
        """Grow the arrays to at least `num_slots`. The KV cache grows to the same number of slots."""
        if num_slots <= self.num_slots:
            return
        shape = (max(num_slots, self.num_slots * 5 // 4),)
        for name in ("token_ids", "parents", "positions", "sequence_ids", "prefix_ends", "_ref_counts"):
            setattr(self, name, grow_array(getattr(self, name), shape))

    def acquire(self, nodes: np.ndarray) -> None:
        """Add one reference to each of `nodes`."""
        np.add.at(self._ref_counts, nodes, 1)

    def release(self, nodes: Sequence[int] | np.ndarray) -> None:
        """Remove one reference from each of `nodes`, and free what is no longer referenced. ROOT is ignored."""
        nodes = np.asarray(nodes, np.int64)
        while len(nodes) >= _MIN_VECTORIZED_NODES:  # one level of all branches at a time
            nodes, counts = np.unique(nodes[nodes != ROOT], return_counts=True)
            self._ref_counts[nodes] -= counts
            nodes = nodes[self._ref_counts[nodes] == 0]
            self._free_nodes += nodes.tolist()
            nodes = self.parents[nodes]
        ref_counts, parents, free_node = self._ref_counts.data, self.parents.data, self._free_nodes.append
        for node in nodes.tolist():  # one branch at a time
            while node != ROOT:
                ref_counts[node] = ref_count = ref_counts[node] - 1
                if ref_count:
                    break
                free_node(node)
                node = parents[node]
        for cache in self._node_caches:
            for node in [node for node in cache if not ref_counts[node]]:
                del cache[node]

    def count_references(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each slot's number of children, and whether it has an unreleased `acquire` call."""
        is_allocated = self._ref_counts > 0
        is_allocated[ROOT] = False
        num_children = np.bincount(self.parents[is_allocated], minlength=self.num_slots)
        return num_children, is_allocated & (self._ref_counts > num_children)

    def append_chains(
        self, parents: np.ndarray, token_ids: np.ndarray, lengths: np.ndarray, sequence_ids: np.ndarray
    ) -> np.ndarray:
        """Append the next `lengths[i]` of `token_ids` below `parents[i]`, and return the new nodes."""
        prefix_ends = np.where(self.sequence_ids[parents] == SHARED, parents, self.prefix_ends[parents])
        nodes = self._allocate_nodes(token_ids, concatenate_ranges(self.positions[parents] + 1, lengths))
        self._link_chains(nodes, parents, lengths)
        self.prefix_ends[nodes] = prefix_ends.repeat(lengths)
        self.sequence_ids[nodes] = sequence_ids.repeat(lengths)
        return nodes

    def extend_nodes(self, parents: np.ndarray, chains: Sequence[Tokens], sequence_ids: np.ndarray) -> np.ndarray:
        """Append `chains[i]`, which may be empty, below `parents[i]`. Return each chain's last node, acquired."""
        token_ids, lengths = flatten_rows(chains)
        nodes = self.append_chains(parents, token_ids, lengths, sequence_ids)
        last_nodes = parents.copy()
        last_nodes[lengths > 0] = nodes[lengths.cumsum()[lengths > 0] - 1]
        self.acquire(last_nodes)
        return last_nodes

    def append_sequences(
        self, sequences: Sequence[Tokens], previous_end: int = ROOT, sequence_id: int = 0
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Append `sequences`, which the caller should sort: each shares prefix nodes only with its predecessor.

        The first one shares with the path to `previous_end`. Return a function that maps arrays of indices into
        `sequences` and of positions to nodes.
        """
        previous_path = self.get_path(previous_end)
        sequences = [tuple(self.token_ids[previous_path].tolist()), *sequences]
        overlap_list = compute_overlaps(sequences)
        token_ids, lengths = flatten_rows([row[start:] for row, start in zip(sequences, overlap_list, strict=True)])
        overlaps, indices = np.array(overlap_list), np.arange(len(sequences))
        sequence_indices, positions = indices.repeat(lengths), concatenate_ranges(overlaps, lengths)
        new = slice(len(previous_path), None)
        nodes = self._allocate_nodes(token_ids[new], positions[new])

        # A sequence's node at a position is that of the latest sequence, up to itself, that added one there.
        keys = positions * len(sequences) + sequence_indices
        order = keys.argsort()
        sorted_keys, sorted_nodes = keys[order], np.concatenate([[ROOT], np.concatenate([previous_path, nodes])[order]])

        def find_nodes(indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
            return sorted_nodes[sorted_keys.searchsorted(positions * len(sequences) + indices + 1, "right")]

        self._link_chains(nodes, find_nodes(indices[:-1], overlaps[1:] - 1), lengths[1:])
        prefix_lengths = _find_shared_prefix_lengths(overlaps)
        prefix_ends = find_nodes(indices - 1, prefix_lengths - 1)
        self.prefix_ends[nodes] = np.where(
            positions >= prefix_lengths[sequence_indices], prefix_ends[sequence_indices], ROOT
        )[new]
        self.sequence_ids[nodes] = sequence_id
        return find_nodes

    def pin_prefixes(self, prefixes: Iterable[Tokens]) -> dict[Tokens, int]:
        """Replace the pinned prefixes by `prefixes`, unless they are the same. Return each one's last node."""
        sequences = sorted(set(prefixes))
        if sequences != list(self._pinned_prefixes):
            self.unpin_prefixes()
            find_nodes = self.append_sequences(sequences, sequence_id=SHARED)
            ends = find_nodes(np.arange(len(sequences)), np.array([len(tokens) - 1 for tokens in sequences]))
            self.acquire(ends)
            self._pinned_prefixes = dict(zip(sequences, ends.tolist(), strict=True))
        return self._pinned_prefixes

    def unpin_prefixes(self) -> None:
        """Release the pinned prefixes. Each stays allocated while a sequence continues it."""
        self.release(list(self._pinned_prefixes.values()))
        self._pinned_prefixes = {}

    def pin_node(self, node: int) -> None:
        """Keep the path to `node` allocated, instead of the path to the previously pinned node."""
        self.acquire(np.array([node]))
        self.release([self.pinned_node])
        self.pinned_node = node

    def take_new_nodes(self) -> np.ndarray:
        """Return the nodes that were appended since the last call, each after its parent."""
        nodes, self._new_nodes = np.concatenate([np.zeros(0, np.int64), *self._new_nodes]), []
        # A slot that was freed and allocated again is listed twice. Only its last entry always follows its parent.
        indices, last_indices = np.arange(len(nodes)), np.empty(self.num_slots, np.int64)
        last_indices[nodes] = indices
        return nodes[(last_indices[nodes] == indices) & (self._ref_counts[nodes] > 0)]

    def get_ancestor(self, node: int, distance: int) -> int:
        for _ in range(distance):
            node = self.parents[node]
        return node

    def get_path(self, node: int) -> np.ndarray:
        """Return the nodes from position 0 to `node`."""
        prefix_end = int(self.prefix_ends[node])
        return np.concatenate([self.get_prefix_path(prefix_end), self.get_subpath(prefix_end, node)])

    def get_prefix_path(self, prefix_end: int) -> np.ndarray:
        """Return the nodes from position 0 to `prefix_end`, cached until that node is freed."""
        if prefix_end not in self._prefix_paths:
            self._prefix_paths[prefix_end] = self.get_subpath(ROOT, prefix_end)
        return self._prefix_paths[prefix_end]

    def get_subpath(self, ancestor: int, node: int) -> np.ndarray:
        """Return the nodes after `ancestor`, up to and including `node`."""
        parents, path = self.parents.data, []
        while node != ancestor:
            path.append(node)
            node = parents[node]
        return np.array(path[::-1], np.int64)

    def get_token_ids(self, node: int) -> list[int]:
        """Return the tokens from position 0 to `node`."""
        return self.token_ids[self.get_path(node)].tolist()

    def _allocate_nodes(self, token_ids: np.ndarray, positions: np.ndarray) -> np.ndarray:
        num_reused = min(len(token_ids), len(self._free_nodes))
        reused = self._free_nodes[len(self._free_nodes) - num_reused :]
        del self._free_nodes[len(self._free_nodes) - num_reused :]
        unused = np.arange(self._num_used_slots, self._num_used_slots + len(token_ids) - num_reused)
        self._num_used_slots += len(unused)
        self.reserve_slots(self._num_used_slots)
        nodes = np.concatenate([np.sort(np.array(reused, np.int64)), unused])
        self.token_ids[nodes], self.positions[nodes] = token_ids, positions
        self._new_nodes.append(nodes)
        return nodes

    def _link_chains(self, nodes: np.ndarray, chain_parents: np.ndarray, lengths: np.ndarray) -> None:
        """Split `nodes` into chains of `lengths`, and attach chain `i` below `chain_parents[i]`."""
        parents = np.empty_like(nodes)
        parents[1:] = nodes[:-1]
        parents[compute_offsets(lengths)[lengths > 0]] = chain_parents[lengths > 0]
        self.parents[nodes] = parents
        self.acquire(parents)


def _find_shared_prefix_lengths(overlaps: np.ndarray) -> np.ndarray:
    """Return each sequence's shared prefix length, rounded down to a multiple of `_PREFIX_BLOCK_SIZE`.

    Adjacent sequences whose `overlaps` are at least that size form a group, and share the group's common prefix.
    """
    is_group_start = overlaps < _PREFIX_BLOCK_SIZE
    group_starts = np.flatnonzero(is_group_start)
    group_sizes = np.diff(group_starts, append=len(overlaps))
    lengths = np.minimum.reduceat(np.where(is_group_start, overlaps.max(), overlaps), group_starts)
    lengths[group_sizes == 1] = 0
    return (lengths - lengths % _PREFIX_BLOCK_SIZE).repeat(group_sizes)


def count_common_tokens(first: Tokens, second: Tokens) -> int:
    """Return the length of the common prefix of `first` and `second`."""
    mismatches = compress(count(), map(operator.ne, first, second, strict=False))
    return next(mismatches, min(len(first), len(second)))


def compute_overlaps(sequences: Sequence[Tokens]) -> list[int]:
    """Return the length of each sequence's common prefix with the one before it."""
    return [count_common_tokens(first, second) for first, second in pairwise([(), *sequences])]


def count_tree_tokens(sequences: Iterable[Tokens]) -> int:
    """Count the tokens of `sequences`, with each common prefix counted once."""
    ordered = sorted(set(sequences))
    return sum(map(len, ordered)) - sum(compute_overlaps(ordered))
