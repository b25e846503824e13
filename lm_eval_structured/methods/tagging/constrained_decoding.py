"""Tags a micro-batch of sentences word by word: each predicted label becomes part of the next word's context.

The *token tree* (`scoring.token_tree`) is the scorer's prefix cache, whose nodes are reference-counted by `acquire` and
`release`. A *trie* holds the tokens of one word's labels. To *open* a word is to append it to the token tree and start
its label search. A word is *decided* when that search has found its highest-scoring label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lm_eval_structured.methods.tagging.label_prior import LabelPrior
from lm_eval_structured.methods.tagging.label_search import LabelSearch, SearchTargets
from lm_eval_structured.methods.tagging.label_tokenizer import WordEncoder, WordTokens
from lm_eval_structured.methods.tagging.prompt_builder import SentenceSegment
from lm_eval_structured.methods.tagging.schema import Tagging
from lm_eval_structured.scoring.protocol import QueryBatch, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.scoring.token_tree import Tokens
from lm_eval_structured.utils.arrays import flatten_rows, grow_array

NO_LABEL = -1


class SentencePrompt(NamedTuple):
    """A sentence to tag, and the prompt of each of its segments."""

    words: tuple[str, ...]
    segments: Sequence[SentenceSegment]
    prefixes: frozenset[Tokens]  # the few-shot prefixes to pin (keep cached) when this sentence is scheduled


class TaggingWorkload(NamedTuple):
    """The inputs that all decoders of one tag set share."""

    sentences: Sequence[SentencePrompt]
    encoder: WordEncoder
    prior: LabelPrior | None  # orders the labels in PER_CONTINUATION mode
    report_progress: Callable[[np.ndarray, np.ndarray], object]  # takes sentence indices and their decided word counts


class _OpenWord(NamedTuple):
    """A word whose tokens are in the token tree, and whose label is being searched."""

    text: str
    boundary_text: str  # the text before the word whose tokens the word can change
    tokens: WordTokens
    previous_label: int  # NO_LABEL at the start of a sentence


@dataclass
class _RunningSentence:
    prompt: SentencePrompt
    prefix_ends: list[int]  # for each segment, the acquired tree node at which its demonstrations end
    num_started_segments: int = 0


class ConstrainedDecoder:
    """Decodes up to `num_rows` sentences at once, allowing only valid labels after each word.

    Each running sentence has a batch row, and the two *search rows* `2 * row` and `2 * row + 1` of `LabelSearch`. One
    holds the current word. The next word is opened in the other, and then the two swap roles. If one label is likely to
    score highest, the next word is opened after it before the current word is decided (speculative decoding). That
    saves a step and changes no result.
    """

    def __init__(self, scorer: Scorer, workload: TaggingWorkload, num_rows: int) -> None:
        self.max_num_sequences = num_rows
        self._tree = scorer.tree
        self._mode = scorer.mode
        self._workload = workload
        self._encoder = workload.encoder
        self._tries = workload.encoder.tries
        self._search = LabelSearch(self._tries, 2 * num_rows, scorer.mode)

        self._sentences: dict[int, _RunningSentence] = {}
        self._sentence_indices = np.full(num_rows, -1)  # -1 in a free row
        self._word_indices = np.zeros(num_rows, np.int64)
        self._segment_ends = np.zeros(num_rows, np.int64)  # the word index at which the current segment ends
        self._current_search_rows = 2 * np.arange(num_rows)  # the current word's search row; `^ 1` gives the other
        self._speculated_labels = np.full(num_rows, NO_LABEL)  # the label after which the next word is already open
        shape = num_rows, max(len(sentence.words) for sentence in workload.sentences)
        self._labels, self._scores = np.zeros(shape, np.int64), np.zeros(shape)  # [row, word]

        self._open_words: dict[int, _OpenWord] = {}  # by search row
        self._tree_nodes = np.zeros((2 * num_rows, 1), np.int64)  # [search row, trie node]: its tree node, or 0

    def add_sequences(self, indices: Sequence[int]) -> None:
        """Assign the workload's sentences at `indices` to free rows, and open their first words."""
        rows = np.flatnonzero(self._sentence_indices < 0)[: len(indices)]
        self._sentence_indices[rows] = indices
        self._word_indices[rows] = self._segment_ends[rows] = 0
        prefixes: frozenset[Tokens] = frozenset()
        for row, index in zip(rows.tolist(), indices, strict=True):
            prompt = self._workload.sentences[index]
            if prompt.prefixes is not prefixes:
                prefixes, pinned_ends = prompt.prefixes, self._tree.pin_prefixes(prompt.prefixes)
            prefix_ends = [pinned_ends[segment.template.prefix_tokens] for segment in prompt.segments]
            self._tree.acquire(np.array(prefix_ends))
            self._sentences[row] = _RunningSentence(prompt, prefix_ends)
        self._start_segments(rows, np.full(len(rows), NO_LABEL))
        self._current_search_rows[rows] ^= 1

    def build_queries(self) -> QueryBatch:
        """Return the label tokens to score in the next step, including those of speculatively opened words."""
        search, tries = self._search, self._tries
        rows = np.flatnonzero(self._sentence_indices >= 0)
        targets, is_probable = search.select_targets(self._current_search_rows[rows])
        if self._mode is not ScoringMode.INCREMENTAL:
            self._targets = targets
            trie_ids, nodes = search.trie_ids[targets.rows].tolist(), targets.nodes.tolist()
            tokens = [tries.node_tokens[trie_id][node] for trie_id, node in zip(trie_ids, nodes, strict=True)]
            return QueryBatch(self._tree_nodes[targets.rows, 0], *flatten_rows(tokens))

        self._append_target_parents(targets)
        has_next_word = self._word_indices[rows] + 1 < self._segment_ends[rows]
        rows = rows[is_probable & has_next_word & (self._speculated_labels[rows] == NO_LABEL)]
        if len(rows):
            self._speculated_labels[rows] = search.best_labels[self._current_search_rows[rows]]
            self._open_next_words(rows, self._speculated_labels[rows])
            next_targets, _ = search.select_targets(self._current_search_rows[rows] ^ 1)
            targets = SearchTargets(*np.concatenate([targets, next_targets], axis=1))
        self._targets = targets
        trie_indices = search.trie_ids[targets.rows], targets.nodes
        context_nodes = self._tree_nodes[targets.rows, tries.parents[trie_indices]]
        return QueryBatch.from_tokens(context_nodes, tries.token_ids[trie_indices])

    def process_scores(self, scores: ScoreBatch) -> list[tuple[int, Tagging]]:
        """Apply the `scores` of the last `build_queries`. Return (sentence index, result) for finished sentences."""
        self._search.update_bounds(self._targets, scores.logprobs)
        rows = np.flatnonzero(self._sentence_indices >= 0)
        results = []
        # A word that was opened speculatively may be decided already.
        while len(rows := rows[self._search.is_decided[self._current_search_rows[rows]]]):
            is_finished = self._commit_words(rows)
            self._workload.report_progress(self._sentence_indices[rows], self._word_indices[rows])
            results += self._finish_sentences(rows[is_finished])
            rows = rows[~is_finished]
        return results

    def _commit_words(self, rows: np.ndarray) -> np.ndarray:
        """Record the decided labels of `rows`, and advance to their next words. Return a mask of finished rows."""
        search_rows, word_indices = self._current_search_rows[rows], self._word_indices[rows]
        labels = self._labels[rows, word_indices] = self._search.best_labels[search_rows]
        self._scores[rows, word_indices] = self._search.best_scores[search_rows]
        if prior := self._workload.prior:
            for search_row, label in zip(search_rows.tolist(), labels.tolist(), strict=True):
                word = self._open_words[search_row]
                prior.record_label(word.text, word.previous_label, label)

        is_open = self._speculated_labels[rows] == labels
        self._release_words(search_rows[~is_open & (self._speculated_labels[rows] != NO_LABEL)] ^ 1)
        self._speculated_labels[rows] = NO_LABEL
        is_segment_end = word_indices + 1 == self._segment_ends[rows]
        is_continued = ~is_open & ~is_segment_end
        self._open_next_words(rows[is_continued], labels[is_continued])
        is_finished = is_segment_end.copy()
        is_finished[is_segment_end] = [
            self._segment_ends[row] == len(self._sentences[row].prompt.words) for row in rows[is_segment_end].tolist()
        ]
        self._start_segments(rows[is_segment_end & ~is_finished], labels[is_segment_end & ~is_finished])
        self._release_words(search_rows)
        self._word_indices[rows] += 1
        self._current_search_rows[rows] ^= 1
        return is_finished

    def _finish_sentences(self, rows: np.ndarray) -> list[tuple[int, Tagging]]:
        names, results, prefix_ends = self._encoder.tag_set.labels, [], []
        for row in rows.tolist():
            sentence = self._sentences.pop(row)
            words, segments, _ = sentence.prompt
            tagging = Tagging(
                tags=[names[label] for label in self._labels[row, : len(words)].tolist()],
                scores=self._scores[row, : len(words)].tolist(),
                shots=min(segment.template.num_fewshot for segment in segments),
                pieces=len(segments),
                unknown_words=self._encoder.count_unknown_words(words),
            )
            results.append((int(self._sentence_indices[row]), tagging))
            prefix_ends += sentence.prefix_ends
        self._tree.release(prefix_ends)
        self._sentence_indices[rows] = -1
        return results

    def _start_segments(self, rows: np.ndarray, previous_labels: np.ndarray) -> None:
        """Open the first word of each row's next segment, after that segment's prompt."""
        parents, prompts, words = [], [], []
        for row, previous_label in zip(rows.tolist(), previous_labels.tolist(), strict=True):
            sentence = self._sentences[row]
            segment = sentence.prompt.segments[sentence.num_started_segments]
            prefix_end = sentence.prefix_ends[sentence.num_started_segments]
            sentence.num_started_segments += 1
            self._segment_ends[row] += len(segment.words)
            parents.append(self._tree.get_ancestor(prefix_end, segment.num_rollback_tokens))
            prompts.append(segment.tokens)
            tokens = self._encoder.encode_word(segment.boundary_text, segment.words[0])
            words.append(_OpenWord(segment.words[0], segment.boundary_text, tokens, previous_label))
        self._open_words_after(rows, parents, prompts, words)

    def _open_next_words(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Open the word that follows each row's current word, assuming that the current word gets `labels`."""
        encoder, search_rows = self._encoder, self._current_search_rows[rows]
        paths = self._tries.paths[self._search.trie_ids[search_rows], :, labels]
        depths = ((paths > 0) & (self._tree_nodes[search_rows[:, None], paths] > 0)).sum(1)  # label tokens in the tree
        deepest_nodes = np.where(depths > 0, paths[np.arange(len(rows)), depths - 1], 0)
        parents = self._tree_nodes[search_rows, deepest_nodes].tolist()
        label_suffixes, words = [], []
        columns = np.stack([rows, search_rows, self._word_indices[rows] + 1, labels, depths]).tolist()
        for index, (row, search_row, word_index, label, depth) in enumerate(zip(*columns, strict=True)):
            current, text = self._open_words[search_row], self._sentences[row].prompt.words[word_index]
            if current.tokens.source_suffix:
                parents[index] = self._tree.get_ancestor(parents[index], len(current.tokens.source_suffix))
            label_suffixes.append(current.tokens.label_tokens[label][depth:])
            boundary_text = encoder.get_boundary_text(current.boundary_text, current.text, label)
            words.append(_OpenWord(text, boundary_text, encoder.encode_word(boundary_text, text), label))
        self._open_words_after(rows, parents, label_suffixes, words)

    def _open_words_after(
        self, rows: np.ndarray, parents: list[int], preceding_tokens: list[Tokens], words: list[_OpenWord]
    ) -> None:
        """Append `preceding_tokens[i]` and `words[i]` below `parents[i]`, and start a search in the free search row."""
        if not words:
            return
        chains = []
        for index, (preceding, word) in enumerate(zip(preceding_tokens, words, strict=True)):
            if num_rollback_tokens := word.tokens.num_rollback_tokens:
                parents[index] = self._tree.get_ancestor(parents[index], num_rollback_tokens - len(preceding))
                preceding = preceding[:-num_rollback_tokens]
            chains.append(preceding + word.tokens.common_prefix + word.tokens.source_suffix)
        search_rows = self._current_search_rows[rows] ^ 1
        self._open_words.update(zip(search_rows.tolist(), words, strict=True))
        self._tree_nodes = grow_array(self._tree_nodes, (0, self._tries.max_num_nodes))
        self._tree_nodes[search_rows, 0] = self._tree.extend_nodes(np.array(parents), chains, rows)

        priorities = None
        if prior := self._workload.prior:
            priorities = np.array([prior.rank_labels(word.text, word.previous_label) for word in words])
        is_candidate = self._encoder.allowed_transitions[[word.previous_label for word in words]]
        trie_ids = np.array([word.tokens.trie_id for word in words])
        self._search.start_words(search_rows, trie_ids, is_candidate, priorities)

    def _append_target_parents(self, targets: SearchTargets) -> None:
        """Append to the token tree each trie node that is the parent of a target and is not there yet."""
        tries, trie_ids = self._tries, self._search.trie_ids
        parents = tries.parents[trie_ids[targets.rows], targets.nodes]
        is_missing = (targets.nodes == parents + 1) & (self._tree_nodes[targets.rows, parents] == 0)  # first children
        rows, nodes = targets.rows[is_missing], parents[is_missing]
        tree_parents = self._tree_nodes[rows, tries.parents[trie_ids[rows], nodes]]
        # A chain starts at each node whose parent is in the token tree. Trie nodes are numbered in preorder, so every
        # other element of `nodes` is a child of the preceding element.
        starts = np.flatnonzero(tree_parents)
        lengths = np.diff(starts, append=len(nodes))
        token_ids = tries.token_ids[trie_ids[rows], nodes]
        new_nodes = self._tree.append_chains(tree_parents[starts], token_ids, lengths, rows[starts] // 2)
        self._tree.acquire(new_nodes)
        self._tree_nodes[rows, nodes] = new_nodes

    def _release_words(self, search_rows: np.ndarray) -> None:
        nodes = self._tree_nodes[search_rows]
        self._tree.release(nodes[nodes > 0])
        self._tree_nodes[search_rows] = 0
