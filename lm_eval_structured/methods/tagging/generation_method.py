"""The method for `structured.variant=generate`, in which the model generates the `Tagged:` line without constraints."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from lm_eval_structured.methods.base import GenerationMethod
from lm_eval_structured.methods.tagging.completion_parser import ParsedTags, parse_tags
from lm_eval_structured.methods.tagging.prompt_builder import (
    DELIMITERS,
    build_turn,
    get_tagging_warnings,
    split_sentence,
)
from lm_eval_structured.methods.tagging.schema import GeneratedTagging, TaggingRequest, TagSet
from lm_eval_structured.prompting.formatter import Turn, prepend_instruction
from lm_eval_structured.prompting.generation_formatter import Completion, GenerationFormatter, GenerationRequest

_EXTRA_TOKENS = 4  # added to `max_gen_toks`, for a generated `Tagged:` prefix or the final newline


class TaggingGenerationMethod(GenerationMethod):
    """Generates one completion for each sentence, or for each segment of a sentence that exceeds `max_length`."""

    progress_unit = "word"

    def __init__(self, formatter: GenerationFormatter, requests: Iterable[Any]) -> None:
        self.formatter = self.prompt_config = formatter
        self._get_max_word_tokens = cache(self._count_max_word_tokens)
        self._segments = {request: self._split_request(request) for request in requests}

    def build_generation_requests(self, request: TaggingRequest) -> list[GenerationRequest]:
        return [self._build_request(request, words, num_fewshot) for words, num_fewshot in self._segments[request]]

    def build_result(self, request: TaggingRequest, completions: Sequence[Completion]) -> GeneratedTagging:
        parsed_segments = [
            parse_tags(completion.text, words, request.tag_set)
            for (words, _), completion in zip(self._segments[request], completions, strict=True)
        ]
        return GeneratedTagging(
            tags=[tag for parsed in parsed_segments for tag in parsed.tags],
            shots=self.get_num_fewshot(request),
            pieces=len(parsed_segments),
            is_well_formed=all(parsed.is_well_formed for parsed in parsed_segments),
            is_cut_off=any(map(_is_cut_off, completions, parsed_segments, strict=True)),
            reply="\n".join(completion.text for completion in completions),
        )

    def count_progress_units(self, request: TaggingRequest) -> int:
        return len(request.words)

    def get_num_fewshot(self, request: TaggingRequest) -> int:
        return min(num_fewshot for _, num_fewshot in self._segments[request])

    def get_truncation_warnings(self, requests: Sequence[TaggingRequest]) -> Iterator[str]:
        return get_tagging_warnings(requests, self.get_num_fewshot, lambda request: len(self._segments[request]))

    def _split_request(self, request: TaggingRequest) -> list[tuple[tuple[str, ...], int]]:
        """Return the words and the number of demonstrations of each segment."""

        def is_within_max_length(words: tuple[str, ...], num_fewshot: int) -> bool:
            return self.formatter.is_within_max_length(self._build_request(request, words, num_fewshot))

        return split_sentence(request, is_within_max_length, self.formatter.max_length)

    def _build_request(self, request: TaggingRequest, words: tuple[str, ...], num_fewshot: int) -> GenerationRequest:
        tag_set = request.tag_set
        examples = [build_turn(sentence, tag_set) for sentence in request.demonstrations[:num_fewshot]]
        last_turn = Turn(f"Context: {' '.join(words)}", "Tagged:")
        *examples, last_turn = prepend_instruction(tag_set.instruction, [*examples, last_turn])
        max_gen_toks = _EXTRA_TOKENS + sum(self._get_max_word_tokens(tag_set, word) for word in words)
        return self.formatter.build_request(examples, last_turn, DELIMITERS, max_gen_toks, _format_instruction(tag_set))

    def _count_max_word_tokens(self, tag_set: TagSet, word: str) -> int:
        """Count the tokens of `word` with its longest label."""
        return max(self.formatter.count_max_tokens(tag_set.format_item(word, name)) for name in tag_set.names)


def _is_cut_off(completion: Completion, parsed: ParsedTags) -> bool:
    """Return whether the token limit ended `completion` early. Without a tokenizer, infer that from its text."""
    if completion.is_cut_off is None:
        return parsed.is_incomplete
    return completion.is_cut_off and not parsed.is_well_formed


def _format_instruction(tag_set: TagSet) -> str:
    """Return the description of the output format that a chat model is given."""
    bio_note = " B- begins a span, I- continues it, and O is outside any span." if tag_set.is_bio else ""
    return (
        "Tag every word of the Context line. Reply with one line that starts with `Tagged:` and repeats each word, in "
        f"order, as `word{tag_set.delimiter}LABEL`. The labels are: {', '.join(tag_set.names)}.{bio_note}\n\n"
    )
