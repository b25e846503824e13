"""Builds a sentence's prompt, and drops demonstrations or splits the sentence to fit the model's `max_length`."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import NamedTuple

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.methods.base import find_max_fitting_count, get_fewshot_warnings
from lm_eval_structured.methods.tagging.label_tokenizer import WordEncoder
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.prompting.formatter import PLACEHOLDER, Delimiters, PromptFormatter, Turn
from lm_eval_structured.scoring.token_tree import Tokens
from lm_eval_structured.utils.errors import UserError

DELIMITERS = Delimiters(prefix=" ", target_delimiter="\n", fewshot_delimiter="\n")
_MAX_NUM_CACHED_TEMPLATES = 1024


class PromptTemplate(NamedTuple):
    """The parts of a prompt before and after the sentence, for one list of demonstrations."""

    num_fewshot: int
    suffix: str  # ends in `Tagged:`
    prefix_tokens: Tokens  # the label descriptions, the demonstrations, and `Context:`
    prefix_boundary_text: str


class SentenceSegment(NamedTuple):
    """The words that are tagged under one prompt: a sentence, or a part of a sentence that exceeds `max_length`."""

    words: tuple[str, ...]
    template: PromptTemplate
    num_rollback_tokens: int  # tokens of the template's prefix that merge with the first word
    tokens: Tokens  # the token ids of the words and the template's suffix
    boundary_text: str  # the end of the prompt, whose tokens the first tagged word can change
    max_unshared_length: int  # the number of `tokens`, plus that of the longest possible tagging

    @property
    def max_length(self) -> int:
        return len(self.template.prefix_tokens) - self.num_rollback_tokens + self.max_unshared_length


class TaggingPromptBuilder:
    """Encodes and truncates the prompts of one tag set, with any list of demonstrations."""

    def __init__(self, formatter: PromptFormatter, encoder: WordEncoder) -> None:
        self.encoder = encoder
        self._formatter = formatter
        self._get_template = lru_cache(_MAX_NUM_CACHED_TEMPLATES)(self._build_template)
        # Maps (words, boundary text, suffix) to the fields of a `SentenceSegment` that follow its template. They do
        # not depend on the demonstrations, so all runs share them.
        self._segment_cache: dict[tuple[tuple[str, ...], str, str], tuple[int, Tokens, str, int]] = {}

    def segment_sentences(
        self, demonstrations: tuple[Sentence, ...], sentences: Sequence[tuple[str, ...]]
    ) -> list[list[SentenceSegment]]:
        """Return the segments of each of `sentences`. A sentence that fits `max_length` has exactly one."""
        max_length = self._formatter.max_length
        max_segment_length = max_length - len(self._formatter.eos_token_ids)
        self.encoder.cache_words(chain.from_iterable(sentences))

        def build_segment(words: tuple[str, ...], num_fewshot: int) -> SentenceSegment:
            return self._build_segments([words], self._get_template(demonstrations[:num_fewshot]))[0]

        def is_within_max_length(words: tuple[str, ...], num_fewshot: int) -> bool:
            return build_segment(words, num_fewshot).max_length <= max_segment_length

        results = []
        for segment in self._build_segments(sentences, self._get_template(demonstrations)):
            if segment.max_length <= max_segment_length:
                results.append([segment])
            else:
                request = TaggingRequest(self.encoder.tag_set, demonstrations, segment.words)
                parts = split_sentence(request, is_within_max_length, max_length)
                results.append([build_segment(words, num_fewshot) for words, num_fewshot in parts])
        return results

    def clear_segment_cache(self) -> None:
        self._segment_cache.clear()

    def _build_segments(self, sentences: Sequence[tuple[str, ...]], template: PromptTemplate) -> list[SentenceSegment]:
        tokenizer, cache = self._formatter.tokenizer, self._segment_cache
        prefix_boundary, suffix = template.prefix_boundary_text, template.suffix
        if new_sentences := [words for words in sentences if (words, prefix_boundary, suffix) not in cache]:
            texts = [tokenizer.escape(" " + " ".join(words)) + suffix for words in new_sentences]
            encodings = tokenizer.encode_continuations([(prefix_boundary, text, ()) for text in texts])
            for words, text, (num_rollback_tokens, tokens, _, _) in zip(new_sentences, texts, encodings, strict=True):
                max_length = len(tokens) + sum([self.encoder.encode_word("", word).max_length for word in words])
                boundary_text = tokenizer.get_boundary_text(prefix_boundary + text)
                cache[words, prefix_boundary, suffix] = num_rollback_tokens, tokens, boundary_text, max_length
        return [SentenceSegment(words, template, *cache[words, prefix_boundary, suffix]) for words in sentences]

    def _build_template(self, demonstrations: tuple[Sentence, ...]) -> PromptTemplate:
        formatter = self._formatter
        turns = [build_turn(sentence, self.encoder.tag_set) for sentence in demonstrations]
        last_turn = Turn(f"Context: {PLACEHOLDER}", "Tagged:")
        prefix, suffix = formatter.render_template(turns, last_turn, DELIMITERS, self.encoder.tag_set.instruction)
        prefix = prefix.removesuffix(" ")  # the space belongs to the first word's token
        [prefix_tokens] = formatter.encode_prefixes([prefix])
        return PromptTemplate(len(demonstrations), suffix, prefix_tokens, formatter.tokenizer.get_boundary_text(prefix))


def build_turn(sentence: Sentence, tag_set: TagSet) -> Turn:
    """Format the demonstration `sentence` as its `Context:` line and its `Tagged:` line."""
    names = (tag_set.names[tag_set.labels.index(tag)] for tag in sentence.tags)
    return Turn(
        "Context: " + " ".join(sentence.words),
        "Tagged:" + "".join(map(tag_set.format_item, sentence.words, names, strict=True)),
    )


def split_sentence(
    request: TaggingRequest,
    is_within_max_length: Callable[[tuple[str, ...], int], bool],
    max_length: int,
) -> list[tuple[tuple[str, ...], int]]:
    """Split the words of `request` into the fewest segments that fit `max_length` without demonstrations.

    Return each segment's words and the largest `num_fewshot` for which `is_within_max_length(words, num_fewshot)`.
    """
    words, max_num_fewshot = request.words, len(request.demonstrations)
    if is_within_max_length(words, max_num_fewshot):
        return [(words, max_num_fewshot)]
    num_words = find_max_fitting_count(len(words), lambda count: is_within_max_length(words[:count], 0))
    if num_words < 1:
        context = "after the label descriptions" if request.tag_set.instruction else "alone"
        raise UserError(f"The word {words[0][:50]!r} {context} does not fit max_length={max_length}.")
    first_words, remaining_words = words[:num_words], words[num_words:]
    num_fewshot = find_max_fitting_count(max_num_fewshot, lambda count: is_within_max_length(first_words, count))
    segments = [(first_words, num_fewshot)]
    if remaining_words:
        segments += split_sentence(request._replace(words=remaining_words), is_within_max_length, max_length)
    return segments


def get_tagging_warnings(
    requests: Sequence[TaggingRequest],
    get_num_fewshot: Callable[[TaggingRequest], int],
    count_segments: Callable[[TaggingRequest], int],
) -> Iterator[str]:
    """Yield a warning if demonstrations were dropped from `requests`, and another if sentences were split."""
    yield from get_fewshot_warnings(fmean(map(get_num_fewshot, requests)), len(requests[0].demonstrations))
    if split_sentences := {request.words for request in requests if count_segments(request) > 1}:
        yield f"{len(split_sentences)} sentence(s) must be split into segments"
