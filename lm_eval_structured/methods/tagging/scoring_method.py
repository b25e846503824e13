"""The method that tags sentences by constrained decoding, or scores their gold tags."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from more_itertools import map_reduce

from lm_eval_structured.methods.base import CostEstimate, ScoringMethod
from lm_eval_structured.methods.tagging.constrained_decoding import (
    NO_LABEL,
    ConstrainedDecoder,
    SentencePrompt,
    TaggingWorkload,
)
from lm_eval_structured.methods.tagging.label_likelihood import GoldSentence, score_gold_labels
from lm_eval_structured.methods.tagging.label_prior import LabelPrior
from lm_eval_structured.methods.tagging.label_tokenizer import WordEncoder
from lm_eval_structured.methods.tagging.prompt_builder import (
    SentenceSegment,
    TaggingPromptBuilder,
    get_tagging_warnings,
)
from lm_eval_structured.methods.tagging.schema import LabelLikelihoods, Tagging, TaggingRequest, TagSet
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.scoring.protocol import BatchLimits, Scorer, ScoringMode
from lm_eval_structured.scoring.scheduler import Scheduler
from lm_eval_structured.scoring.token_tree import Tokens, count_tree_tokens
from lm_eval_structured.utils.arrays import cdiv

_SCORED_LABEL_FRACTION = 0.4  # the fraction of labels that PER_CONTINUATION mode scores; measured on 10-shot POS
_MAX_NUM_CACHED_WORDS = 200_000
_MAX_PREFIX_FRACTION = 1 / 8  # the fraction of the KV cache that concurrently used demonstrations may occupy
_EXTRA_ROWS_FACTOR = 1.2  # headroom in the number of decoder rows, since sentences differ in their steps per word
_MIN_MICRO_BATCH_ROWS = 256  # a smaller step is bound by kernel launches, so splitting it would double its time


class TaggingScoringMethod(ScoringMethod):
    """Prepares the prompts of tagging requests, and schedules them on `ConstrainedDecoder`s."""

    progress_unit = "word"

    def __init__(self, formatter: PromptFormatter, requests: Iterable[Any] = ()) -> None:
        self._formatter = self.prompt_config = formatter
        self._prompt_builders: dict[TagSet, TaggingPromptBuilder] = {}
        self.prepare_requests(requests)

    def prepare_requests(self, requests: Iterable[TaggingRequest]) -> None:
        self._segments: dict[TaggingRequest, list[SentenceSegment]] = {}
        for tag_set, tag_set_requests in map_reduce(requests, lambda request: request.tag_set).items():
            builder = self._prompt_builders.get(tag_set)
            if builder is None or builder.encoder.num_cached_words > _MAX_NUM_CACHED_WORDS:
                builder = TaggingPromptBuilder(self._formatter, WordEncoder(self._formatter, tag_set))
                self._prompt_builders[tag_set] = builder
            for demonstrations, group in _group_by_demonstrations(tag_set_requests).items():
                segments = builder.segment_sentences(demonstrations, [request.words for request in group])
                self._segments.update(zip(group, segments, strict=True))
            builder.clear_segment_cache()
        self.max_sequence_length = max(
            (segment.max_length for segments in self._segments.values() for segment in segments), default=0
        )

    def score_requests(
        self,
        scorer: Scorer,
        requests: Sequence[TaggingRequest],
        on_result: Callable[[TaggingRequest, Tagging | LabelLikelihoods], object],
        on_progress: Callable[[int], object],
    ) -> None:
        if gold_requests := [request for request in requests if request.gold_tags]:
            self._score_gold_tags(scorer, gold_requests, on_result, on_progress)
        search_requests = [request for request in requests if not request.gold_tags]
        for group in map_reduce(search_requests, lambda request: request.tag_set).values():
            self._score_tag_set(scorer, group, on_result, on_progress)

    def count_progress_units(self, request: TaggingRequest) -> int:
        return len(request.words)

    def format_prompt(self, request: TaggingRequest) -> str:
        segment = self._segments[request][0]
        word = self._prompt_builders[request.tag_set].encoder.encode_word(segment.boundary_text, segment.words[0])
        prefix = segment.template.prefix_tokens
        prompt = prefix[: len(prefix) - segment.num_rollback_tokens] + segment.tokens
        tokens = prompt[: len(prompt) - word.num_rollback_tokens] + word.common_prefix + word.unlabeled_suffix
        return self._formatter.tokenizer.decode(tokens)

    def get_cache_key(self, request: TaggingRequest) -> object:
        prompts = [
            (segment.template.prefix_tokens, segment.tokens, segment.words) for segment in self._segments[request]
        ]
        return request.tag_set, prompts, request.gold_tags

    def estimate_cost(self, requests: Sequence[TaggingRequest], mode: ScoringMode) -> CostEstimate:
        if mode is ScoringMode.INCREMENTAL:
            num_unshared_tokens = sum(
                segment.max_unshared_length for request in requests for segment in self._segments[request]
            )
            return CostEstimate(num_unshared_tokens + count_tree_tokens(self._get_prefixes(requests)), 0)
        is_per_label = mode is ScoringMode.PER_CONTINUATION
        num_tokens = num_requests = 0.0
        for request in requests:
            requests_per_word = 1.0
            if is_per_label and not request.gold_tags:
                requests_per_word = max(1, _SCORED_LABEL_FRACTION * len(request.tag_set.labels))
            for segment in self._segments[request]:
                num_requests += requests_per_word * len(segment.words)
                num_tokens += (
                    requests_per_word * len(segment.words) * (segment.max_length - segment.max_unshared_length / 3)
                )
        return CostEstimate(round(num_tokens), round(num_requests) if is_per_label else 0)

    def get_num_fewshot(self, request: TaggingRequest) -> int:
        return min(segment.template.num_fewshot for segment in self._segments[request])

    def get_truncation_warnings(self, requests: Sequence[TaggingRequest]) -> Iterator[str]:
        return get_tagging_warnings(requests, self.get_num_fewshot, lambda request: len(self._segments[request]))

    def _score_gold_tags(
        self,
        scorer: Scorer,
        requests: Sequence[TaggingRequest],
        on_result: Callable[[TaggingRequest, LabelLikelihoods], object],
        on_progress: Callable[[int], object],
    ) -> None:
        sentences = [
            GoldSentence(self._prompt_builders[request.tag_set].encoder, self._segments[request], request.gold_tags)
            for request in requests
        ]

        def report_sentence(index: int, logprobs: list[float]) -> None:
            request, (encoder, segments, _) = requests[index], sentences[index]
            num_fewshot, num_unknown_words = self.get_num_fewshot(request), encoder.count_unknown_words(request.words)
            on_progress(len(request.words))
            on_result(request, LabelLikelihoods(logprobs, num_fewshot, len(segments), num_unknown_words))

        score_gold_labels(scorer, sentences, report_sentence)

    def _score_tag_set(
        self,
        scorer: Scorer,
        requests: Sequence[TaggingRequest],
        on_result: Callable[[TaggingRequest, Tagging], object],
        on_progress: Callable[[int], object],
    ) -> None:
        ordered: list[TaggingRequest] = []
        sentences = []
        for prefixes, group in self._batch_by_prefixes(requests, scorer.limits):
            # Schedule by descending length to keep the last batches full.
            group.sort(key=self.count_progress_units, reverse=True)
            ordered += group
            sentences += [SentencePrompt(request.words, self._segments[request], prefixes) for request in group]
        num_reported_words = np.zeros(len(ordered), np.int64)  # a sentence restarts after an out-of-memory error

        def report_progress(indices: np.ndarray, num_decided_words: np.ndarray) -> None:
            increments = np.maximum(0, num_decided_words - num_reported_words[indices])
            num_reported_words[indices] += increments
            on_progress(int(increments.sum()))

        prior = _build_prior(requests) if scorer.mode is ScoringMode.PER_CONTINUATION else None
        workload = TaggingWorkload(
            sentences, self._prompt_builders[requests[0].tag_set].encoder, prior, report_progress
        )
        token_counts = [max(segment.max_unshared_length for segment in sentence.segments) for sentence in sentences]
        Scheduler(
            scorer,
            token_counts,
            lambda: _create_decoders(scorer, workload),
            lambda index, tagging: on_result(ordered[index], tagging),
        ).run()

    def _batch_by_prefixes(
        self, requests: Sequence[TaggingRequest], limits: BatchLimits
    ) -> Iterator[tuple[frozenset[Tokens], list[TaggingRequest]]]:
        """Yield batches of (prefixes, requests) whose demonstrations together fit their fraction of the KV cache."""
        max_num_tokens = _MAX_PREFIX_FRACTION * limits.max_num_cached_tokens if limits.max_num_sequences > 1 else 0
        batch: list[TaggingRequest] = []
        prefixes: frozenset[Tokens] = frozenset()
        for group in _group_by_demonstrations(requests).values():
            group_prefixes = self._get_prefixes(group)
            if batch and count_tree_tokens(prefixes | group_prefixes) > max_num_tokens:
                yield prefixes, batch
                prefixes, batch = frozenset(), []
            prefixes |= group_prefixes
            batch += group
        yield prefixes, batch

    def _get_prefixes(self, requests: Sequence[TaggingRequest]) -> frozenset[Tokens]:
        templates = {
            id(segment.template): segment.template for request in requests for segment in self._segments[request]
        }
        return frozenset(template.prefix_tokens for template in templates.values())


def _group_by_demonstrations(requests: Iterable[TaggingRequest]) -> dict[Any, list[TaggingRequest]]:
    return map_reduce(requests, lambda request: request.demonstrations)


def _create_decoders(scorer: Scorer, workload: TaggingWorkload) -> list[ConstrainedDecoder]:
    """Create one decoder for each micro-batch.

    Together they run about `total words / longest sentence` sentences at once, which keeps all steps equally large.
    """
    word_counts = [len(sentence.words) for sentence in workload.sentences]
    num_rows = math.ceil(_EXTRA_ROWS_FACTOR * sum(word_counts) / max(word_counts))
    num_rows = min(num_rows, len(word_counts), scorer.limits.max_num_sequences)
    num_decoders = max(1, min(scorer.limits.num_micro_batches, num_rows // _MIN_MICRO_BATCH_ROWS))
    return [ConstrainedDecoder(scorer, workload, cdiv(num_rows, num_decoders)) for _ in range(num_decoders)]


def _build_prior(requests: Sequence[TaggingRequest]) -> LabelPrior:
    """Build a prior from the labels of the demonstrations of `requests`."""
    names = requests[0].tag_set.labels
    prior = LabelPrior(len(names))
    for demonstrations in _group_by_demonstrations(requests):
        for words, tags in demonstrations:
            labels = [names.index(tag) for tag in tags]
            for word, previous_label, label in zip(words, [NO_LABEL, *labels], labels, strict=False):
                prior.record_label(word, previous_label, label)
    return prior
