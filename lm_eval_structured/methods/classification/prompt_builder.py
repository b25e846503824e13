"""Builds a text's Yes/No prompts, one for each question.

A prefix's *boundary text* is its last words whose tokens can change when text is appended. It is usually empty.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from lm_eval_structured.methods.classification.schema import Example, QuestionSet
from lm_eval_structured.methods.classification.truncation import Prompt, TruncatingPromptBuilder, TruncationResult
from lm_eval_structured.prompting.formatter import PLACEHOLDER, Delimiters, PromptConfig, PromptFormatter, Turn
from lm_eval_structured.scoring.token_tree import Tokens, count_common_tokens
from lm_eval_structured.utils.errors import UserError

DELIMITERS = Delimiters(prefix="", target_delimiter=" ", fewshot_delimiter="\n\n")
_ENCODER_CLASS_IDS = (1,), (0,)  # the class indices of Yes and No in an encoder's classification head
_MAX_NUM_ENCODED_TOKENS = 1_000_000  # limits the token ids kept between truncation and scoring; not the KV cache
_MAX_NUM_CACHED_BOUNDARIES = 64


class PromptFormat(NamedTuple):
    """How a text and a question are combined into a user message."""

    separator: str  # between the text and the question; must end in a space
    suffix: str
    is_text_first: bool
    convert_case: Callable[[str], str]

    def format_question(self, text: str, question: str) -> str:
        parts = (text, question) if self.is_text_first else (question, text)
        return self.separator.join(map(self.convert_case, parts)) + self.suffix

    def format_answer(self, is_yes: bool) -> str:
        return self.convert_case("Yes" if is_yes else "No")

    def build_turn(self, example: Example) -> Turn:
        return Turn(self.format_question(example.text, example.question), self.format_answer(example.is_yes))


PROMPT_FORMATS = {
    "default": PromptFormat("\nAnswer Yes or No.\nQuestion: ", "\nAnswer:", is_text_first=True, convert_case=str),
    "unifiedqa": PromptFormat(" \\n ", "", is_text_first=False, convert_case=str.lower),
}


def get_prompt_name(config: PromptConfig, question_set: QuestionSet) -> str:
    """Return the key in `PROMPT_FORMATS` that the task requests, or else the one that the model was meta-tuned on."""
    return question_set.prompt or config.tuned_prompt or "default"


class _PromptSuffix(NamedTuple):
    """The second half of a prompt."""

    num_rollback_tokens: int  # trailing tokens of the first half that merge with this half, and so are removed
    tokens: Tokens
    answers: tuple[Tokens, ...]


class ClassificationPromptBuilder(TruncatingPromptBuilder):
    """Encodes and truncates the prompts of one question set.

    A prompt is encoded in two halves, a prefix and a suffix. One half contains the text and the other the question,
    so each text and each question is encoded only once.
    """

    def __init__(self, formatter: PromptFormatter, question_set: QuestionSet) -> None:
        self._formatter = replace(formatter, bos_token_ids=formatter.default_bos_token_ids)
        self._tokenizer = formatter.tokenizer
        self._questions = questions = question_set.questions
        self._format = PROMPT_FORMATS[get_prompt_name(formatter, question_set)]
        self._answers = self._format.format_answer(True), self._format.format_answer(False)
        self._answer_tokens: tuple[Tokens, ...] = _ENCODER_CLASS_IDS  # unused for a causal model
        if formatter.model_type != "encoder":
            self._answer_tokens = tuple(self._tokenizer.encode(self._answers))
        self._example_turns = list(map(self._format.build_turn, question_set.examples))

        self._get_template = cache(self._render_template)
        self._get_question_prefixes = cache(lambda num_fewshot: self._encode_prefixes(questions, num_fewshot))
        self._get_question_suffixes = lru_cache(_MAX_NUM_CACHED_BOUNDARIES)(
            lambda boundary_text, num_fewshot: self._encode_suffixes(boundary_text, questions, num_fewshot)
        )
        self._get_shared_lengths = cache(self._count_shared_tokens)
        self._text_prefix_cache: dict[tuple[str, int], tuple[array[int], str]] = {}
        self._num_encoded_tokens = 0

        super().__init__(formatter.max_length, len(self._example_turns))
        if self._max_num_fewshot < 0:
            raise UserError(
                f"The questions alone do not fit max_length={formatter.max_length}: {max(questions, key=len)}"
            )

    def encode_prompts(self, texts: Sequence[str], num_fewshot: int) -> list[list[Prompt]]:
        """Return the prompts of each of `texts`, one for each question."""
        if self._format.is_text_first:
            return [
                [_join_halves(tokens, suffix) for suffix in self._get_question_suffixes(boundary_text, num_fewshot)]
                for tokens, boundary_text in self._get_text_prefixes(texts, num_fewshot)
            ]
        prefixes = self._get_question_prefixes(num_fewshot)
        boundary_texts = {boundary_text for _, boundary_text in prefixes}
        suffixes = {
            boundary_text: self._encode_suffixes(boundary_text, texts, num_fewshot) for boundary_text in boundary_texts
        }
        return [
            [_join_halves(tokens, suffixes[boundary_text][index]) for tokens, boundary_text in prefixes]
            for index in range(len(texts))
        ]

    def _render_template(self, num_fewshot: int) -> list[str]:
        """Return the three parts of the prompt before, between and after the text and the question."""
        last_turn = Turn(self._format.format_question(PLACEHOLDER, PLACEHOLDER), "")
        return self._formatter.render_template(self._example_turns[:num_fewshot], last_turn, DELIMITERS)

    def _measure_prompts(self, text: str, num_fewshot: int, prompts: list[Prompt]) -> TruncationResult:
        sequences = [tokens for tokens, _ in prompts]
        lengths = list(map(len, sequences))
        max_length = max(lengths)
        if self._formatter.model_type == "causal":
            max_length = max([len(tokens) + max(len(yes), len(no)) for tokens, (yes, no) in prompts])
        shared_lengths = self._get_shared_lengths(num_fewshot)
        num_common_tokens = max(0, count_common_tokens(min(sequences), max(sequences)) - shared_lengths[0])
        num_unshared_tokens = sum(lengths) - sum(shared_lengths) - (len(prompts) - 1) * num_common_tokens
        return TruncationResult(num_fewshot, len(text), max_length, sum(lengths), max(1, num_unshared_tokens))

    def _count_shared_tokens(self, num_fewshot: int) -> list[int]:
        """Return, for each question, the number of leading tokens that its prompts share for all texts."""
        first_prompts, second_prompts = self.encode_prompts(["a", "0"], num_fewshot)
        pairs = zip(first_prompts, second_prompts, strict=True)
        return [count_common_tokens(first.tokens, second.tokens) for first, second in pairs]

    def _get_text_prefixes(self, texts: Sequence[str], num_fewshot: int) -> list[tuple[Tokens, str]]:
        """Return `_encode_prefixes(texts, num_fewshot)`. Truncation caches the tokens, and scoring evicts them."""
        prefixes = {}
        for text in texts:
            if cached := self._text_prefix_cache.pop((text, num_fewshot), None):
                prefixes[text] = tuple(cached[0]), cached[1]
                self._num_encoded_tokens -= len(cached[0])
        new_texts = [text for text in dict.fromkeys(texts) if text not in prefixes]
        for text, (tokens, boundary_text) in zip(new_texts, self._encode_prefixes(new_texts, num_fewshot), strict=True):
            prefixes[text] = tokens, boundary_text
            if self._num_encoded_tokens < _MAX_NUM_ENCODED_TOKENS:
                self._text_prefix_cache[text, num_fewshot] = array("i", tokens), boundary_text
                self._num_encoded_tokens += len(tokens)
        return [prefixes[text] for text in texts]

    def _encode_prefixes(self, values: Sequence[str], num_fewshot: int) -> list[tuple[Tokens, str]]:
        """Encode the first half of a prompt around each of `values`. Return its tokens and its boundary text."""
        before, separator, _ = self._get_template(num_fewshot)
        texts = [before + self._format_value(value) + separator.removesuffix(" ") for value in values]
        boundary_texts = map(self._tokenizer.get_boundary_text, texts)
        return list(zip(self._formatter.encode_prefixes(texts), boundary_texts, strict=True))

    def _encode_suffixes(self, boundary_text: str, values: Sequence[str], num_fewshot: int) -> list[_PromptSuffix]:
        """Encode the second half around each of `values`. A causal model's answers are encoded as its continuations."""
        _, _, after = self._get_template(num_fewshot)
        answers = self._answers if self._formatter.model_type == "causal" else ()
        texts = [f" {self._format_value(value)}" for value in values]
        encodings = self._tokenizer.encode_continuations(
            [
                (boundary_text, text + after.removesuffix(" "), [text + after + answer for answer in answers])
                for text in texts
            ]
        )
        eos_token_ids = self._formatter.eos_token_ids
        return [
            _PromptSuffix(num_rollback_tokens, tokens + eos_token_ids, answer_tokens or self._answer_tokens)
            for num_rollback_tokens, tokens, _, answer_tokens in encodings
        ]

    def _format_value(self, value: str) -> str:
        return self._tokenizer.escape(self._format.convert_case(value))


def _join_halves(prefix: Tokens, suffix: _PromptSuffix) -> Prompt:
    num_rollback_tokens, tokens, answers = suffix
    if num_rollback_tokens:
        prefix = prefix[:-num_rollback_tokens]
    return Prompt(prefix + tokens, answers)
