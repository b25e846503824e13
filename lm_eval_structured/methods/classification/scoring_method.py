"""The method that classifies a text by scoring Yes and No for each question."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched, groupby
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from lm_eval_structured.methods.base import CostEstimate, Method, ScoringMethod, get_fewshot_warnings
from lm_eval_structured.methods.classification.prompt_builder import ClassificationPromptBuilder, get_prompt_name
from lm_eval_structured.methods.classification.schema import (
    Answers,
    ClassificationRequest,
    DescriptionScores,
    QuestionSet,
)
from lm_eval_structured.methods.classification.truncation import Prompt, TruncatingPromptBuilder, TruncationResult
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.scoring.loglikelihood import GroupScores, Pair, score_groups
from lm_eval_structured.scoring.protocol import Scorer, ScoringMode

_MIN_LOGPROB = -1e4  # replaces the -inf of an answer whose probability is 0


class ClassificationMethod(Method):
    """Base class of the scoring and generation methods for classification."""

    progress_unit = "text"
    _truncations: dict[ClassificationRequest, TruncationResult]

    def count_progress_units(self, request: ClassificationRequest) -> int:
        return 1

    def get_num_fewshot(self, request: ClassificationRequest) -> int:
        return self._truncations[request].num_fewshot

    def get_truncation_warnings(self, requests: Sequence[ClassificationRequest]) -> Iterator[str]:
        mean_num_fewshot = fmean(map(self.get_num_fewshot, requests))
        yield from get_fewshot_warnings(mean_num_fewshot, len(requests[0].question_set.examples))
        if num_truncated := sum(map(self._is_truncated, requests)):
            yield f"{num_truncated} text(s) must be truncated"

    def get_model_metadata(self, request: ClassificationRequest) -> dict[str, Any]:
        group, groups_seen = request.question_set.group, self.prompt_config.groups_seen
        # `seen` is 1 if the model was meta-tuned on this dataset's similarity group.
        # Only a meta-tuned model has a record of its training data, and a user's table has no group.
        seen = int(group in groups_seen) if groups_seen and group else None
        return {"prompt": get_prompt_name(self.prompt_config, request.question_set), "seen": seen}

    def _is_truncated(self, request: ClassificationRequest) -> bool:
        return self._truncations[request].num_characters < len(request.text)


class ClassificationScoringMethod(ClassificationMethod, ScoringMethod):
    """Scores Yes and No for each question. Prompts are encoded one scheduler step at a time, which bounds memory."""

    prompt_builder_type: Callable[[PromptFormatter, QuestionSet], TruncatingPromptBuilder] = ClassificationPromptBuilder

    def __init__(self, formatter: PromptFormatter, requests: Iterable[Any] = ()) -> None:
        self._formatter = self.prompt_config = formatter
        self._get_prompt_builder = cache(partial(self.prompt_builder_type, formatter))
        self.prepare_requests(requests)

    def prepare_requests(self, requests: Iterable[ClassificationRequest]) -> None:
        self._truncations = {}
        for question_set, group in map_reduce(requests, lambda request: request.question_set).items():
            truncations = self._get_prompt_builder(question_set).truncate_texts([request.text for request in group])
            self._truncations.update(zip(group, truncations, strict=True))
        self.max_sequence_length = max((truncation.max_length for truncation in self._truncations.values()), default=0)

    def score_requests(
        self,
        scorer: Scorer,
        requests: Sequence[ClassificationRequest],
        on_result: Callable[[ClassificationRequest, Any], object],
        on_progress: Callable[[int], object],
    ) -> None:
        ordered: list[ClassificationRequest] = []
        for group in map_reduce(requests, lambda request: request.question_set).values():
            # Texts of similar length are adjacent, so that batches need little padding.
            ordered += sorted(
                group, key=lambda request: (self.get_num_fewshot(request), -self._truncations[request].max_length)
            )

        def build_groups(indices: Sequence[int]) -> list[list[Pair]]:
            all_prompts = self._encode_prompts([ordered[index] for index in indices])
            return [[(tokens, answer) for tokens, answers in prompts for answer in answers] for prompts in all_prompts]

        def report_result(index: int, scores: GroupScores) -> None:
            on_progress(1)
            logprobs = [max(logprob, _MIN_LOGPROB) for logprob in scores.logprobs]
            on_result(ordered[index], self._build_result(ordered[index], logprobs))

        token_counts = [self._count_tokens(request, scorer.mode) for request in ordered]
        score_groups(scorer, token_counts, build_groups, report_result)

    def format_prompt(self, request: ClassificationRequest) -> str:
        [prompts] = self._encode_prompts([request])
        return self._formatter.tokenizer.decode(prompts[0].tokens)

    def get_cache_key(self, request: ClassificationRequest) -> object:
        [prompts] = self._encode_prompts([request])
        return prompts, self.get_num_fewshot(request), self._is_truncated(request)

    def estimate_cost(self, requests: Sequence[ClassificationRequest], mode: ScoringMode) -> CostEstimate:
        if mode is not ScoringMode.PER_CONTINUATION:
            return CostEstimate(sum(self._count_tokens(request, mode) for request in requests), 0)
        num_tokens = num_requests = 0
        for request in requests:  # every answer is a separate request, which repeats its prompt
            num_prompts, answers_per_prompt = self._count_answers(request)
            num_tokens += answers_per_prompt * self._count_tokens(request, mode)
            num_requests += answers_per_prompt * num_prompts
        return CostEstimate(num_tokens, num_requests)

    def _count_answers(self, request: ClassificationRequest) -> tuple[int, int]:
        """Return the number of prompts of `request`, and the number of answers that are scored after each."""
        return len(request.question_set.questions), 2

    def _count_tokens(self, request: ClassificationRequest, mode: ScoringMode) -> int:
        truncation = self._truncations[request]
        return truncation.num_unshared_tokens if mode is ScoringMode.INCREMENTAL else truncation.num_tokens

    def _encode_prompts(self, requests: Sequence[ClassificationRequest]) -> list[list[Prompt]]:
        prompts = []
        groups = groupby(requests, lambda request: (request.question_set, self.get_num_fewshot(request)))
        for (question_set, num_fewshot), group in groups:
            texts = [request.text[: self._truncations[request].num_characters] for request in group]
            prompts += self._get_prompt_builder(question_set).encode_prompts(texts, num_fewshot)
        return prompts

    def _build_result(self, request: ClassificationRequest, logprobs: list[float]) -> Answers | DescriptionScores:
        """Build the result from `logprobs`, which alternate between Yes and No, with one pair for each question."""
        pairs = list(batched(logprobs, 2, strict=True))
        return Answers(
            scores=[yes - no for yes, no in pairs],
            masses=[math.exp(yes) + math.exp(no) for yes, no in pairs],
            shots=self.get_num_fewshot(request),
            is_truncated=self._is_truncated(request),
        )
