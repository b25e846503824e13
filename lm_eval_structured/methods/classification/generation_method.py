"""The method for `zsc.mode=generate`, in which the model generates its Yes or No answer without constraints."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lm_eval_structured.methods.base import GenerationMethod
from lm_eval_structured.methods.classification.prompt_builder import DELIMITERS, PROMPT_FORMATS, get_prompt_name
from lm_eval_structured.methods.classification.schema import ClassificationRequest, GeneratedAnswers, QuestionSet
from lm_eval_structured.methods.classification.scoring_method import ClassificationMethod
from lm_eval_structured.methods.classification.truncation import TruncationResult, truncate_text
from lm_eval_structured.prompting.formatter import Turn
from lm_eval_structured.prompting.generation_formatter import Completion, GenerationFormatter, GenerationRequest
from lm_eval_structured.utils.errors import UserError

_MAX_ANSWER_TOKENS = 8
_SCORE_BY_ANSWER = {True: 1, False: -1, None: 0}
_YES_OR_NO_PHRASE = re.compile(r"\byes\W*(?:or|/)\W*no\b", re.IGNORECASE)
_LEADING_ANSWER = re.compile(r"\W*(?:answer\W+)?(yes|no(?! (?:one|doubt|matter)\b))\b", re.IGNORECASE)
_CLAUSE_FINAL_ANSWER = re.compile(r"\b(yes|no)\b(?! +\w|-)", re.IGNORECASE)


def parse_answer(completion: str) -> bool | None:
    """Return True if `completion` answers Yes, False if it answers No, and None if it has no clear answer.

    The first word decides if it is an answer. Otherwise, exactly one of Yes and No must occur at the end of a clause.
    """
    completion = _YES_OR_NO_PHRASE.sub("", completion)
    match = _LEADING_ANSWER.match(completion)
    words = [match[1]] if match else _CLAUSE_FINAL_ANSWER.findall(completion)
    answers = {word.lower() == "yes" for word in words}
    return answers.pop() if len(answers) == 1 else None


class ClassificationGenerationMethod(ClassificationMethod, GenerationMethod):
    """Generates one completion for each question about a text."""

    def __init__(self, formatter: GenerationFormatter, requests: Iterable[Any]) -> None:
        self.formatter = self.prompt_config = replace(formatter, bos_token_ids=formatter.default_bos_token_ids)
        self._truncations = {request: self._truncate_text(*request) for request in requests}

    def build_generation_requests(self, request: ClassificationRequest) -> list[GenerationRequest]:
        truncation = self._truncations[request]
        text = request.text[: truncation.num_characters]
        return [
            self._build_request(request.question_set, question, text, truncation.num_fewshot)
            for question in request.question_set.questions
        ]

    def build_result(self, request: ClassificationRequest, completions: Sequence[Completion]) -> GeneratedAnswers:
        return GeneratedAnswers(
            scores=[_SCORE_BY_ANSWER[parse_answer(completion.text)] for completion in completions],
            replies=[completion.text for completion in completions],
            shots=self.get_num_fewshot(request),
            is_truncated=self._is_truncated(request),
        )

    def _truncate_text(self, question_set: QuestionSet, text: str) -> TruncationResult:
        """Return how many examples and characters of `text` fit `max_length` together with the longest question."""
        max_length = self.formatter.max_length
        longest_question = max(question_set.questions, key=self.formatter.count_max_tokens)

        def is_within_max_length(text: str, num_fewshot: int) -> bool:
            request = self._build_request(question_set, longest_question, text, num_fewshot)
            return self.formatter.is_within_max_length(request)

        if not is_within_max_length("", 0):
            raise UserError(f"This question alone does not fit max_length={max_length}: {longest_question}")
        num_fewshot, num_characters = truncate_text(text, len(question_set.examples), is_within_max_length, max_length)
        return TruncationResult(num_fewshot, num_characters)

    def _build_request(
        self, question_set: QuestionSet, question: str, text: str, num_fewshot: int
    ) -> GenerationRequest:
        prompt_format = PROMPT_FORMATS[get_prompt_name(self.formatter, question_set)]
        examples = [prompt_format.build_turn(example) for example in question_set.examples[:num_fewshot]]
        last_turn = Turn(prompt_format.format_question(text, question), "")
        return self.formatter.build_request(examples, last_turn, DELIMITERS, _MAX_ANSWER_TOKENS)
