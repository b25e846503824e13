"""Fits a text's prompts to the model's `max_length`, by dropping few-shot examples and then the end of the text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from itertools import batched
from typing import NamedTuple

from lm_eval_structured.methods.base import find_max_fitting_count
from lm_eval_structured.scoring.token_tree import Tokens

_MAX_CHARACTERS_PER_TOKEN = 8  # a high estimate, so that most texts that fit are encoded only once
_TEXTS_PER_CALL = 256  # bounds the memory of one tokenizer call


class Prompt(NamedTuple):
    tokens: Tokens
    answers: tuple[Tokens, ...]  # the token ids of Yes and of No, or in choice mode those of each label's name


class TruncationResult(NamedTuple):
    """The number of examples, and of a text's characters, that fit `max_length`. Only scoring sets the token counts."""

    num_fewshot: int
    num_characters: int
    max_length: int = 0  # the token count of the longest prompt with its answer
    num_tokens: int = 0  # the total over all prompts
    num_unshared_tokens: int = 0  # the total without the few-shot prefix, and with a common prefix counted once


class TruncatingPromptBuilder(ABC):
    """The base class of the builders of scoring prompts. A subclass calls `__init__` once it can encode prompts."""

    def __init__(self, max_length: int, num_examples: int) -> None:
        self._max_length = max_length
        # -1 if the prompt of an empty text does not fit even without examples.
        self._max_num_fewshot = find_max_fitting_count(
            num_examples, lambda count: self._measure_text("", count).max_length <= max_length
        )

    @abstractmethod
    def encode_prompts(self, texts: Sequence[str], num_fewshot: int) -> list[list[Prompt]]:
        """Return the prompts of each of `texts`."""

    @abstractmethod
    def _measure_prompts(self, text: str, num_fewshot: int, prompts: list[Prompt]) -> TruncationResult:
        """Count the tokens of `prompts`, which contain all of `text` and `num_fewshot` examples."""

    def truncate_texts(self, texts: Sequence[str]) -> list[TruncationResult]:
        """Return how many examples and characters fit `max_length`, for each of `texts`."""
        max_length, num_fewshot = self._max_length, self._max_num_fewshot
        untruncated = {}
        # Most texts need no truncation, which is checked in batches.
        short_texts = (text for text in texts if len(text) <= _MAX_CHARACTERS_PER_TOKEN * max_length)
        for batch in batched(short_texts, _TEXTS_PER_CALL, strict=False):
            for text, prompts in zip(batch, self.encode_prompts(batch, num_fewshot), strict=True):
                result = self._measure_prompts(text, num_fewshot, prompts)
                if result.max_length <= max_length:
                    untruncated[text] = result
        return [untruncated.get(text) or self._truncate_long_text(text) for text in texts]

    def encode_truncated_prompts(self, text: str) -> list[Prompt]:
        """Return the prompts of one `text`, with the examples and characters that fit `max_length`."""
        [truncation] = self.truncate_texts([text])
        return self.encode_prompts([text[: truncation.num_characters]], truncation.num_fewshot)[0]

    def _truncate_long_text(self, text: str) -> TruncationResult:
        measure_text, max_length = cache(self._measure_text), self._max_length

        def is_within_max_length(text: str, num_fewshot: int) -> bool:
            return measure_text(text, num_fewshot).max_length <= max_length

        num_fewshot, num_characters = truncate_text(text, self._max_num_fewshot, is_within_max_length, max_length)
        return measure_text(text[:num_characters], num_fewshot)

    def _measure_text(self, text: str, num_fewshot: int) -> TruncationResult:
        return self._measure_prompts(text, num_fewshot, self.encode_prompts([text], num_fewshot)[0])


def truncate_text(
    text: str, max_num_fewshot: int, is_within_max_length: Callable[[str, int], bool], max_length: int
) -> tuple[int, int]:
    """Return the numbers of examples and of characters of `text` that satisfy `is_within_max_length(text, count)`.

    Examples are dropped first. The end of the text is dropped only if it does not fit without any example.
    """
    max_num_characters = _MAX_CHARACTERS_PER_TOKEN * max_length  # so that a very long text is never encoded in full
    while max_num_characters < len(text) and is_within_max_length(text[:max_num_characters], 0):
        max_num_characters *= 2
    if max_num_characters >= len(text):
        num_fewshot = find_max_fitting_count(max_num_fewshot, lambda count: is_within_max_length(text, count))
        if num_fewshot >= 0:
            return num_fewshot, len(text)
    max_num_characters = min(max_num_characters, len(text))
    return 0, find_max_fitting_count(max_num_characters, lambda count: is_within_max_length(text[:count], 0))
