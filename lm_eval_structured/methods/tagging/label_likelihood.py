"""Scores each word's gold label after the gold labels of the preceding words (teacher forcing).

A causal model reads each tagged sentence once, and logits are computed only at the positions of label tokens.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from lm_eval_structured.methods.tagging.label_tokenizer import WordEncoder
from lm_eval_structured.methods.tagging.prompt_builder import SentenceSegment
from lm_eval_structured.scoring.loglikelihood import build_target_queries
from lm_eval_structured.scoring.prefix_sharing import append_prompts
from lm_eval_structured.scoring.protocol import QueryBatch, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.scoring.scheduler import Scheduler
from lm_eval_structured.scoring.token_tree import ROOT, Tokens, compute_overlaps
from lm_eval_structured.utils.arrays import flatten_rows, split_rows


class GoldSentence(NamedTuple):
    encoder: WordEncoder
    segments: Sequence[SentenceSegment]
    tags: Sequence[str]


class _ScoredSequence(NamedTuple):
    """One model input, and the labels that are scored on it."""

    tokens: Tokens
    context_lengths: list[int]  # for each label, the number of `tokens` that precede it
    targets: list[Tokens]  # each label's tokens


def score_gold_labels(
    scorer: Scorer, sentences: Sequence[GoldSentence], on_result: Callable[[int, list[float]], object]
) -> None:
    """Call `on_result(index, logprobs)` for each of `sentences`, with one summed log-probability for each word."""
    # Sentences with the same demonstrations are scheduled consecutively, so that those are computed once.
    order = sorted(range(len(sentences)), key=lambda index: sentences[index].segments[0].template.prefix_tokens)
    ordered = [sentences[index] for index in order]

    def create_decoders() -> list[_GoldLabelDecoder]:
        return [_GoldLabelDecoder(scorer, ordered) for _ in range(scorer.limits.num_micro_batches)]

    sizes = _count_max_new_tokens(ordered, scorer.mode)
    Scheduler(scorer, sizes, create_decoders, lambda index, logprobs: on_result(order[index], logprobs)).run()
    scorer.tree.pin_node(ROOT)


def _count_max_new_tokens(sentences: Sequence[GoldSentence], mode: ScoringMode) -> list[int]:
    """Return an upper bound on the tokens that each of `sentences` adds to a step after the preceding sentence."""
    if mode is not ScoringMode.INCREMENTAL:  # the scorer reads the complete context of each word
        return [sum(len(segment.words) * segment.max_length for segment in item.segments) for item in sentences]
    overlaps = compute_overlaps([sentence.segments[0].template.prefix_tokens for sentence in sentences])
    return [
        sum(segment.max_length for segment in sentence.segments) - overlap
        for sentence, overlap in zip(sentences, overlaps, strict=True)
    ]


class _GoldLabelDecoder:
    """A `BatchDecoder` that scores all words of a sentence in a single step."""

    max_num_sequences = sys.maxsize

    def __init__(self, scorer: Scorer, sentences: Sequence[GoldSentence]) -> None:
        self._tree = scorer.tree
        self._mode = scorer.mode
        self._sentences = sentences

    def add_sequences(self, indices: Sequence[int]) -> None:
        self._indices = indices

    def build_queries(self) -> QueryBatch:
        sequences = list(chain.from_iterable(_encode_sentence(self._sentences[index]) for index in self._indices))
        prompts = append_prompts(self._tree, [sequence.tokens for sequence in sequences])
        self._last_nodes = prompts.last_nodes
        context_lengths, label_counts = flatten_rows([sequence.context_lengths for sequence in sequences])
        sequence_indices = np.arange(len(sequences)).repeat(label_counts)
        targets = [target for sequence in sequences for target in sequence.targets]
        queries, self._first_queries = build_target_queries(
            self._mode, prompts, sequence_indices, context_lengths, targets
        )
        return queries

    def process_scores(self, scores: ScoreBatch) -> list[tuple[int, list[float]]]:
        self._tree.release(self._last_nodes)
        logprobs = np.add.reduceat(scores.logprobs, self._first_queries).tolist()
        word_counts = np.array([len(self._sentences[index].tags) for index in self._indices])
        return list(zip(self._indices, split_rows(logprobs, word_counts), strict=True))


def _encode_sentence(sentence: GoldSentence) -> Iterator[_ScoredSequence]:
    """Yield the sequences that together score the labels of `sentence`, in word order.

    A segment needs one sequence, and another for each word that changes tokens which are already scored: by merging
    with the preceding label, or because an encoder's input ends after the word.
    """
    encoder = sentence.encoder
    labels = map(encoder.tag_set.labels.index, sentence.tags)
    for segment in sentence.segments:
        prefix, boundary_text = segment.template.prefix_tokens, segment.boundary_text
        tokens = [*prefix[: len(prefix) - segment.num_rollback_tokens], *segment.tokens]
        context_lengths: list[int] = []
        targets: list[Tokens] = []
        for text, label in zip(segment.words, labels, strict=False):
            word = encoder.encode_word(boundary_text, text)
            if word.num_rollback_tokens:
                if targets:
                    yield _ScoredSequence(tuple(tokens[:-1]), context_lengths, targets)
                    context_lengths, targets = [], []
                del tokens[-word.num_rollback_tokens :]
            tokens += word.common_prefix
            target = encoder.get_scored_tokens(word, label)
            if word.source_suffix:
                source = (*tokens, *word.source_suffix)
                yield _ScoredSequence(source, [len(source)], [target])
            else:
                context_lengths.append(len(tokens))
                targets.append(target)
            tokens += word.label_tokens[label]
            boundary_text = encoder.get_boundary_text(boundary_text, text, label)
        if targets:
            yield _ScoredSequence(tuple(tokens[:-1]), context_lengths, targets)  # no label follows the last token
