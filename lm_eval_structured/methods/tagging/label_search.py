"""Branch and bound over label tries, for many words at once. Only labels that could still win are scored."""

import math
from typing import NamedTuple

import numpy as np

from lm_eval_structured.methods.tagging.label_trie import LabelTries
from lm_eval_structured.scoring.protocol import ScoringMode
from lm_eval_structured.utils.arrays import grow_array

_PROBABILITY_TOLERANCE = 1e-6  # the rounding error allowed in a sum of probabilities
_MIN_STOP_PROBABILITY = 1e-30  # keeps the logarithm of a stop term (see `LabelTries`) finite
_MIN_FINITE_SCORE = -1e300  # ranks a candidate of probability 0 above a label that is not a candidate
_NUM_BEST_FIRST_ROUNDS = 2  # the rounds after the first in which only the label with the best bound is expanded
_MIN_SPECULATION_LOGPROB = math.log(0.2)  # a best label needs a higher log-probability to be speculated on


class SearchTargets(NamedTuple):
    """The trie nodes whose log-probabilities are needed next, sorted by node within each row."""

    rows: np.ndarray
    nodes: np.ndarray


class LabelSearch:
    """The search state of `num_rows` words, one in each row.

    A label is complete once all its tokens are scored. Until then, its scored tokens give an upper bound on its score.

    After `start_words`, alternate between `select_targets` and `update_bounds`. Once `is_decided[row]` is set,
    `best_labels[row]` is the label that an exhaustive search gives, and `best_scores[row]` is its score.
    """

    def __init__(self, tries: LabelTries, num_rows: int, mode: ScoringMode) -> None:
        self._tries = tries
        self._mode = mode
        num_labels = tries.label_nodes.shape[1]
        self.trie_ids = np.zeros(num_rows, np.int64)
        self.is_decided = np.zeros(num_rows, bool)
        self.best_labels = np.zeros(num_rows, np.int64)  # the candidate with the highest upper bound
        self.best_scores = np.zeros(num_rows)  # the upper bound of `best_labels`
        self._num_rounds = np.zeros(num_rows, np.int64)  # the number of `update_bounds` calls for the row's word
        self._priorities = np.zeros((num_rows, num_labels), np.int64)
        self._is_candidate = np.zeros((num_rows, num_labels), bool)  # whether the label may follow the previous label
        self._is_competing = np.zeros((num_rows, num_labels), bool)  # incomplete, and able to beat every complete label
        self._logprobs = np.zeros((num_rows, 1))  # [row, node], summed from the root; 0 where unknown
        self._is_known = np.zeros((num_rows, 1), bool)  # [row, node]: whether the node is the root or has been scored

    def start_words(
        self, rows: np.ndarray, trie_ids: np.ndarray, is_candidate: np.ndarray, priorities: np.ndarray | None = None
    ) -> None:
        """Reset `rows`. `is_candidate` and `priorities` are [row, label].

        In PER_CONTINUATION mode, labels are scored in descending order of `priorities`. That changes no result.
        """
        self._grow_node_arrays()
        self._logprobs[rows] = 0
        self._is_known[rows] = False
        self._is_known[rows, 0] = True
        self.trie_ids[rows] = trie_ids
        self.is_decided[rows] = False
        self._num_rounds[rows] = 0
        self._is_candidate[rows] = self._is_competing[rows] = is_candidate
        if priorities is not None:
            self._priorities[rows] = priorities

    def select_targets(self, rows: np.ndarray) -> tuple[SearchTargets, np.ndarray]:
        """Return the next targets of the undecided `rows`, and a mask of the rows whose best label will probably win.

        In INCREMENTAL mode a target is scored after its parent, and otherwise after the root.
        """
        self._grow_node_arrays()
        trie_ids = self.trie_ids[rows]
        is_marked = np.zeros((len(rows), self._logprobs.shape[1]), bool)
        is_probable = np.zeros(len(rows), bool)
        if self._mode is ScoringMode.INCREMENTAL:
            is_started = self._num_rounds[rows] > 0
            is_marked[:, 0] = ~is_started
            if is_started.any():
                is_marked[is_started], is_probable[is_started] = self._select_expansions(rows[is_started])
            is_target = self._get_children_mask(trie_ids, is_marked)
        else:
            is_selected = self._is_competing[rows]
            if self._mode is ScoringMode.PER_CONTINUATION:
                first_labels = np.where(is_selected, self._priorities[rows], -np.inf).argmax(1)
                is_selected = first_labels[:, None] == np.arange(is_selected.shape[1])
            indices, labels = is_selected.nonzero()
            is_marked[indices, self._tries.label_nodes[trie_ids[indices], labels]] = True
            is_target = (is_marked | self._get_children_mask(trie_ids, is_marked)) & ~self._is_known[rows]
        indices, nodes = is_target.nonzero()
        return SearchTargets(rows[indices], nodes), is_probable

    def update_bounds(self, targets: SearchTargets, logprobs: np.ndarray) -> None:
        """Record the `logprobs` of `targets`, and decide each row in which a complete label has the best bound."""
        self._grow_node_arrays()
        self._record_logprobs(targets, np.minimum(logprobs, 0))
        rows = np.flatnonzero(np.bincount(targets.rows))
        self._num_rounds[rows] += 1
        scores, is_complete = self._compute_bounds(rows)
        is_candidate, indices = self._is_candidate[rows], np.arange(len(rows))
        bounds = np.where(is_candidate, np.maximum(scores, _MIN_FINITE_SCORE), -np.inf)
        best_labels = bounds.argmax(1)  # a tie goes to the first label
        self.best_labels[rows], self.best_scores[rows] = best_labels, scores[indices, best_labels]
        self.is_decided[rows] = is_complete[indices, best_labels]

        complete_scores = np.where(is_complete, bounds, -np.inf)
        incumbents = complete_scores.argmax(1)
        incumbent_scores = complete_scores[indices, incumbents][:, None]
        wins_tie = (bounds == incumbent_scores) & (np.arange(bounds.shape[1]) < incumbents[:, None])
        self._is_competing[rows] = is_candidate & ~is_complete & ((bounds > incumbent_scores) | wins_tie)

    def _grow_node_arrays(self) -> None:
        """Widen the [row, node] arrays if a larger trie has been added."""
        self._logprobs = grow_array(self._logprobs, (0, self._tries.max_num_nodes))
        self._is_known = grow_array(self._is_known, (0, self._tries.max_num_nodes))

    def _select_expansions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a [row, node] mask of the nodes whose children are scored next, and the mask of `select_targets`.

        The first rounds follow the label with the best bound, and later rounds follow every competing label. A label
        is followed to the next node at which competing labels branch, since the scores there may rule it out.
        """
        tries, num_nodes = self._tries, self._logprobs.shape[1]
        indices, labels = self._is_competing[rows].nonzero()
        paths = tries.paths[self.trie_ids[rows[indices]], :, labels]  # [competing label, depth]
        flat_paths = indices[:, None] * num_nodes + paths
        num_labels_below = np.bincount(flat_paths.ravel())

        is_best_first = self._num_rounds[rows] <= _NUM_BEST_FIRST_ROUNDS
        is_followed = ~is_best_first[indices] | (labels == self.best_labels[rows[indices]])
        indices, paths, flat_paths = indices[is_followed], paths[is_followed], flat_paths[is_followed]
        path_rows = rows[indices, None]
        first_children = np.minimum(paths + 1, num_nodes - 1)  # in preorder
        has_children = tries.num_children[self.trie_ids[path_rows], paths] > 0
        is_unexpanded = has_children & ~self._is_known[path_rows, first_children]
        counts = num_labels_below[flat_paths]
        is_branch = np.zeros_like(is_unexpanded)
        is_branch[:, :-1] = is_unexpanded[:, :-1] & (counts[:, 1:] < counts[:, :-1]) & (paths[:, 1:] > 0)
        is_expanded = np.zeros((len(rows), num_nodes), bool)
        is_expanded.ravel()[flat_paths[is_unexpanded & (is_branch.cumsum(1) - is_branch == 0)]] = True

        is_unique = ~(is_unexpanded & (counts > 1)).any(1)
        has_high_logprob = self._logprobs[path_rows, paths].min(1) > _MIN_SPECULATION_LOGPROB
        is_probable = np.zeros(len(rows), bool)
        is_probable[indices] = is_best_first[indices] & is_unique & has_high_logprob
        return is_expanded, is_probable

    def _get_children_mask(self, trie_ids: np.ndarray, is_parent: np.ndarray) -> np.ndarray:
        """Return the [row, node] mask of the children of the nodes in the mask `is_parent`."""
        row_offsets = np.arange(len(trie_ids))[:, None] * is_parent.shape[1]
        is_child = is_parent.take(row_offsets + self._tries.parents[trie_ids])
        return is_child & (self._tries.depths[trie_ids] > 0)

    def _record_logprobs(self, targets: SearchTargets, logprobs: np.ndarray) -> None:
        """Store the log-probability from the root to each target. INCREMENTAL `logprobs` cover only the last token."""
        rows, nodes = targets
        self._is_known[rows, nodes] = True
        self._logprobs[rows, nodes] = logprobs
        if self._mode is not ScoringMode.INCREMENTAL:
            return
        depths = self._tries.depths[self.trie_ids[rows], nodes]
        parents = self._tries.parents[self.trie_ids[rows], nodes]
        for depth in range(2, depths.max() + 1):  # a target's parent may be a target too
            indices = np.flatnonzero(depths == depth)
            self._logprobs[rows[indices], nodes[indices]] += self._logprobs[rows[indices], parents[indices]]

    def _compute_bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two [row, label] arrays: the upper bounds, and a mask of complete labels, whose bounds are exact."""
        tries, trie_ids = self._tries, self.trie_ids[rows]
        row_offsets = rows[:, None] * self._logprobs.shape[1]
        label_nodes = tries.label_nodes[trie_ids]
        is_complete = self._is_known.take(row_offsets + label_nodes)
        path_bounds = self._logprobs.take(row_offsets[:, None] + tries.paths[trie_ids]).min(1)
        logprobs = np.where(is_complete, self._logprobs.take(row_offsets + label_nodes), path_bounds)
        has_stop_term = np.zeros_like(is_complete)
        indices = np.arange(len(rows))[:, None]
        if tries.has_stop_terms:
            parents = tries.parents[trie_ids]
            probabilities, num_known = self._sum_known_probabilities(rows, parents)
            num_children = tries.num_children[trie_ids[:, None], label_nodes]
            has_stop_term = num_children > 0
            is_complete &= num_known[indices, label_nodes] == num_children
            stop_probabilities = np.maximum(1 - probabilities[indices, label_nodes], _MIN_STOP_PROBABILITY)
            logprobs += np.where(is_complete, np.log(stop_probabilities), 0)
        if self._mode is ScoringMode.PER_CONTINUATION:
            # An unscored label has at most the probability of its deepest known ancestor, minus that of the
            # scored labels below that ancestor.
            ancestors = self._find_known_ancestors(rows)
            label_ancestors = ancestors[indices, label_nodes]
            scored_mass = self._sum_known_probabilities(rows, ancestors)[0][indices, label_ancestors]
            remaining_mass = np.minimum(np.maximum(1 - scored_mass, 0) + _PROBABILITY_TOLERANCE, 1)
            tighter_bounds = self._logprobs[rows[:, None], label_ancestors] + np.log(remaining_mass)
            logprobs = np.where(is_complete | has_stop_term, logprobs, tighter_bounds)
        return logprobs / tries.length_normalizers[trie_ids], is_complete

    def _find_known_ancestors(self, rows: np.ndarray) -> np.ndarray:
        """Return [row, node]: the deepest known node above each node."""
        indices, parents = np.arange(len(rows))[:, None], self._tries.parents[self.trie_ids[rows]]
        ancestors = parents
        for _ in range(self._tries.paths.shape[1]):
            ancestors = np.where(self._is_known[rows[:, None], ancestors], ancestors, parents[indices, ancestors])
        return ancestors

    def _sum_known_probabilities(self, rows: np.ndarray, ancestors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return [row, ancestor]: the conditional probability and the count of the known nodes that map to it.

        `ancestors` ([row, node]) maps each node to an ancestor. The probability is their sum, given that ancestor.
        """
        indices, nodes = self._is_known[rows, 1:].nonzero()
        nodes += 1
        node_ancestors = ancestors[indices, nodes]
        ancestor_logprobs = np.maximum(self._logprobs[rows[indices], node_ancestors], _MIN_FINITE_SCORE)
        probabilities = np.exp(self._logprobs[rows[indices], nodes] - ancestor_logprobs)
        bins = indices * ancestors.shape[1] + node_ancestors
        sums, counts = np.bincount(bins, probabilities, ancestors.size), np.bincount(bins, minlength=ancestors.size)
        return sums.reshape(ancestors.shape), counts.reshape(ancestors.shape)
