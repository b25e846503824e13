"""Decides which tree nodes keep their recurrent state.

A state can take tens of megabytes, so only a few nodes, the *checkpoints*, have one. A token that continues any other
node is preceded by a *replay* of the tokens since the nearest checkpoint. The policy affects only speed and memory.
"""

import enum

import numpy as np

from lm_eval_structured.scoring.token_tree import ROOT, SHARED, TokenTree
from lm_eval_structured.utils.arrays import grow_array

_ZERO_SLOT = 0  # the slot of the root's state, which is all zeros


class _Priority(enum.IntEnum):
    """Why a node's state is cached. If there are too few slots, the lowest priorities are evicted."""

    NONE = 0
    ROLLBACK = enum.auto()  # the checkpoint above an acquired node, from which a decoder may branch again
    LABEL = enum.auto()  # an acquired node with an acquired parent, whose replay is short
    ACQUIRED = enum.auto()
    PREFIX = enum.auto()
    PENDING = enum.auto()  # a later forward batch of this step continues it


class CheckpointTable:
    """Maps checkpoints to slots of the state cache."""

    def __init__(self, tree: TokenTree) -> None:
        self._tree = tree
        self.clear()

    def clear(self) -> None:
        self.num_slots = 1  # the high-water mark
        self._slots = np.zeros(1, np.int64)  # by node; `_ZERO_SLOT` for the root and for a node without a state

    def get_slots(self, nodes: np.ndarray) -> np.ndarray:
        return self._slots[nodes]

    def start_step(self, new_nodes: np.ndarray, step_nodes: np.ndarray, is_final: bool) -> None:
        """Prepare to compute `step_nodes`. With `is_final`, later steps continue only shared prefixes."""
        tree = self._tree
        self._slots = grow_array(self._slots, (tree.num_slots,))
        self._slots[new_nodes] = _ZERO_SLOT  # a new node may have the ID of a freed checkpoint
        self._num_pending_children = np.bincount(tree.parents[step_nodes], minlength=tree.num_slots)
        num_children, is_acquired = tree.count_references()

        is_prefix = (tree.sequence_ids == SHARED) & (is_acquired | (num_children > 0))
        is_prefix[tree.get_path(tree.pinned_node)] = True
        self._is_prefix = is_prefix
        acquired = np.flatnonzero(is_acquired)
        continued = np.concatenate([np.setdiff1d(tree.parents[step_nodes], step_nodes), tree.parents[acquired]])

        self._priorities = np.zeros(tree.num_slots, np.int8)
        self._priorities[self._find_nearest_checkpoints(continued, new_nodes)] = _Priority.ROLLBACK
        if not is_final:
            has_acquired_parent = is_acquired[tree.parents[acquired]]
            self._priorities[acquired] = np.where(has_acquired_parent, _Priority.LABEL, _Priority.ACQUIRED)
        has_state = self._slots != _ZERO_SLOT
        self._priorities[is_prefix & (has_state | is_acquired | (num_children > 1))] = _Priority.PREFIX

    def find_replay_nodes(self, nodes: np.ndarray) -> np.ndarray:
        """Return the ancestors of `nodes` that must be computed again, because no checkpoint has their state."""
        parents = np.setdiff1d(self._tree.parents[nodes], nodes)
        missing = parents[(parents != ROOT) & (self._slots[parents] == _ZERO_SLOT)]
        if len(missing) == 0:
            return missing
        priorities = np.where(self._is_prefix[missing], _Priority.PREFIX, _Priority.ROLLBACK)
        self._priorities[missing] = np.maximum(self._priorities[missing], priorities)
        visited, replay_nodes = {ROOT, *nodes.tolist()}, []
        for node in missing.tolist():
            path = []
            while node not in visited and self._slots[node] == _ZERO_SLOT:
                visited.add(node)
                path.append(node)
                node = int(self._tree.parents[node])
            replay_nodes += reversed(path)
        return np.array(replay_nodes, np.int64)

    def select_checkpoints(self, nodes: np.ndarray, replay_nodes: np.ndarray, max_num_states: int) -> np.ndarray:
        """Return the checkpoints as of the end of the forward batch of `nodes` and `replay_nodes`."""
        np.subtract.at(self._num_pending_children, self._tree.parents[nodes], 1)
        candidates = np.unique(np.concatenate([np.flatnonzero(self._slots), nodes, replay_nodes]))
        is_pending = self._num_pending_children[candidates] > 0
        priorities = np.where(is_pending, _Priority.PENDING, self._priorities[candidates])
        order = np.argsort(-priorities, kind="stable")[: min(max_num_states, np.count_nonzero(priorities))]
        return candidates[order]

    def assign_slots(self, checkpoints: np.ndarray) -> None:
        """Evict all nodes but `checkpoints`, and give a free slot to each of these that has none."""
        slots = self._slots[checkpoints]
        is_new = slots == _ZERO_SLOT
        self.num_slots = max(self.num_slots, len(checkpoints) + 1)
        slots[is_new] = np.setdiff1d(np.arange(1, self.num_slots), slots)[: is_new.sum()]
        self._slots[:] = _ZERO_SLOT
        self._slots[checkpoints] = slots

    def _find_nearest_checkpoints(self, nodes: np.ndarray, new_nodes: np.ndarray) -> np.ndarray:
        """Return the nearest checkpoint at or above each of `nodes` that is neither new nor in a shared prefix."""
        nodes, checkpoints = np.setdiff1d(nodes, new_nodes), [nodes[:0]]
        while len(nodes := nodes[(nodes != ROOT) & ~self._is_prefix[nodes]]):
            has_state = self._slots[nodes] != _ZERO_SLOT
            checkpoints.append(nodes[has_state])
            nodes = self._tree.parents[nodes[~has_state]]
        return np.concatenate(checkpoints)
