"""Builds the prompt of choice mode, which lists the labels' names and whose answers are those names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from lm_eval_structured.methods.classification.prompt_builder import DELIMITERS
from lm_eval_structured.methods.classification.schema import QuestionSet
from lm_eval_structured.methods.classification.truncation import Prompt, TruncatingPromptBuilder, TruncationResult
from lm_eval_structured.prompting.formatter import PLACEHOLDER, PromptFormatter, Turn
from lm_eval_structured.scoring.token_tree import Tokens, count_tree_tokens
from lm_eval_structured.utils.errors import UserError

_USER_MESSAGE = "Text: {}\nLabel:"
_DUMMY_TEXT = "a"
_DUMMY_ANSWER = "0A0"  # marks the end of an assistant's turn in a rendered chat


class _Template(NamedTuple):
    """The parts of a prompt that are equal for all texts."""

    prefix: Tokens  # the list of labels and the examples, up to the space before the text
    boundary_text: str  # the last words of the prefix whose tokens can merge with the text
    suffix: str  # what follows the text
    num_rollback_tokens: int  # trailing tokens of the suffix that merge with an answer, and so are removed
    answers: tuple[Tokens, ...]
    max_answer_length: int
    num_answer_tokens: int  # the input tokens of the answers, with each common prefix counted once


class ChoicePromptBuilder(TruncatingPromptBuilder):
    """Encodes and truncates the prompts of one label set. `question_set.questions` are the names of the labels."""

    def __init__(self, formatter: PromptFormatter, question_set: QuestionSet) -> None:
        if formatter.model_type == "encoder":
            raise UserError("An encoder with a Yes/No head cannot score the labels' names. Use the mode `score`.")
        self._formatter = replace(formatter, bos_token_ids=formatter.default_bos_token_ids)
        self._tokenizer = formatter.tokenizer
        self._names = question_set.questions
        self._example_turns = [Turn(_USER_MESSAGE.format(text), name) for text, name, _ in question_set.examples]
        self._get_template = cache(self._build_template)
        super().__init__(formatter.max_length, len(self._example_turns))
        if self._max_num_fewshot < 0:
            raise UserError(
                f"The list of {len(self._names):,} labels does not fit max_length={formatter.max_length}: the prompt "
                f"has {self._measure_text('', 0).max_length:,} tokens without a text. Use the mode `score`."
            )
        self._reject_equal_answers(self._get_template(0).answers)

    def encode_prompts(self, texts: Sequence[str], num_fewshot: int) -> list[list[Prompt]]:
        """Return a list with the only prompt of each of `texts`."""
        template, eos_token_ids = self._get_template(num_fewshot), self._formatter.eos_token_ids
        items = [(template.boundary_text, f" {self._tokenizer.escape(text)}{template.suffix}", ()) for text in texts]
        prompts = []
        for num_rollback_tokens, text_tokens, _, _ in self._tokenizer.encode_continuations(items):
            tokens = template.prefix[: len(template.prefix) - num_rollback_tokens] + text_tokens
            tokens = tokens[: len(tokens) - template.num_rollback_tokens] + eos_token_ids
            prompts.append([Prompt(tokens, template.answers)])
        return prompts

    def _measure_prompts(self, text: str, num_fewshot: int, prompts: list[Prompt]) -> TruncationResult:
        template, length = self._get_template(num_fewshot), len(prompts[0].tokens)
        max_length = length + template.max_answer_length if self._formatter.model_type == "causal" else length
        num_unshared_tokens = max(1, length - len(template.prefix)) + template.num_answer_tokens
        return TruncationResult(num_fewshot, len(text), max_length, length, num_unshared_tokens)

    def _build_template(self, num_fewshot: int) -> _Template:
        turns = [*self._example_turns[:num_fewshot], Turn(_USER_MESSAGE.format(PLACEHOLDER), "")]
        header = self._tokenizer.escape(f"Labels: {', '.join(self._names)}\n\n")
        turns[0] = Turn(header + turns[0].user, turns[0].assistant)
        before, after = self._formatter.render_template(turns[:-1], turns[-1], DELIMITERS)
        before = before.removesuffix(" ")
        [prefix] = self._formatter.encode_prefixes([before])
        num_rollback_tokens, answers = self._encode_answers(after)
        return _Template(
            prefix=prefix,
            boundary_text=self._tokenizer.get_boundary_text(before),
            suffix=after.removesuffix(" "),
            num_rollback_tokens=num_rollback_tokens,
            answers=answers,
            max_answer_length=max(map(len, answers)),
            num_answer_tokens=count_tree_tokens(answer[:-1] for answer in answers),
        )

    def _encode_answers(self, after: str) -> tuple[int, tuple[Tokens, ...]]:
        """Encode each name with its terminator, as a continuation of `after`, the part of the prompt after the text.

        Without a terminator, a name would always outscore the longer names that start with it. Also return the number
        of trailing tokens of the prompt that merge with the names.
        """
        names = list(map(self._tokenizer.escape, self._names))
        if self._formatter.model_type != "causal":
            return 0, tuple(tokens + self._formatter.eos_token_ids for tokens in self._tokenizer.encode(names))
        end_of_turn = self._find_end_of_turn_tokens()
        terminator = "" if end_of_turn else "\n"
        context = f" {_DUMMY_TEXT}{after}"
        [encoding] = self._tokenizer.encode_continuations(
            [("", context.removesuffix(" "), [context + name + terminator for name in names])]
        )
        return len(encoding.text_suffix), tuple(tokens + end_of_turn for tokens in encoding.suffixes)

    def _find_end_of_turn_tokens(self) -> Tokens:
        """Return the tokens that follow an assistant's answer in the chat template, up to the first visible one."""
        if self._formatter.render_chat is None:
            return ()
        formatter = replace(self._formatter, is_multiturn=True)
        [chat] = formatter.render_template([Turn(_DUMMY_TEXT, _DUMMY_ANSWER)], Turn(_DUMMY_TEXT, ""), DELIMITERS)
        [tokens] = self._tokenizer.encode_after_word([chat.rpartition(_DUMMY_ANSWER)[2]])
        for index, token in enumerate(tokens):
            if self._tokenizer.decode([token]).strip():
                return tokens[: index + 1]
        return ()

    def _reject_equal_answers(self, answers: Sequence[Tokens]) -> None:
        names_by_tokens: dict[Tokens, str] = {}
        for name, tokens in zip(self._names, answers, strict=True):
            if (other_name := names_by_tokens.setdefault(tokens, name)) != name:
                raise UserError(
                    f"The model's tokenizer gives the label names `{other_name}` and `{name}` the same tokens, so "
                    "choice mode cannot distinguish them. Set another `name` for one of the labels."
                )
