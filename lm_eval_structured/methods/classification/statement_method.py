"""The method for NLI, embedding and reranker models, which score each label's statements against a text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import batched
from typing import Any, NamedTuple, Protocol

from more_itertools import constrained_batches, map_reduce

from lm_eval_structured.methods.base import CostEstimate, ScoringMethod
from lm_eval_structured.methods.classification.schema import ClassificationRequest, DescriptionScores, Family
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.prompting.tokenizer import encode_texts
from lm_eval_structured.scoring.protocol import ScoringMode
from lm_eval_structured.utils.errors import UserError

_INPUTS_PER_STEP = 1024  # a step's inputs are sorted by length together, and its results are cached together
_TEXTS_PER_CALL = 256  # bounds the memory of one tokenizer call


class StatementScorer(Protocol):
    def score_statements(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> list[list[float]]:
        """Return, for each index i, the score of `texts[i]` for each of `statements[i]`."""


class _InputLengths(NamedTuple):
    """The token counts of the model inputs of one request, before truncation and with special tokens."""

    longest: int
    total: int  # after truncation


class StatementScoringMethod(ScoringMethod):
    """Counts the tokens of the requests and schedules them. The scorer formats and truncates the model's inputs."""

    progress_unit = "text"

    def __init__(self, formatter: PromptFormatter, requests: Iterable[Any] = (), family: Family = "nli") -> None:
        self.prompt_config = formatter
        self._tokenizer = formatter.tokenizer.pretrained
        self._family = family
        self._is_pairwise = family != "embedding"  # whether a text and a statement form one input
        self._num_special_tokens = self._tokenizer.num_special_tokens_to_add(pair=self._is_pairwise)
        self._get_statement_lengths = cache(self._measure_statements)
        self.max_sequence_length = formatter.max_length
        self.prepare_requests(requests)

    def prepare_requests(self, requests: Iterable[ClassificationRequest]) -> None:
        self._lengths: dict[ClassificationRequest, _InputLengths] = {}
        for batch in batched(requests, _TEXTS_PER_CALL, strict=False):
            text_lengths = self._count_tokens([request.text for request in batch])
            for request, text_length in zip(batch, text_lengths, strict=True):
                self._lengths[request] = self._measure_inputs(request, text_length)

    def score_requests(  # type: ignore[override]  # the scorer reads texts, not a token tree
        self,
        scorer: StatementScorer,
        requests: Sequence[ClassificationRequest],
        on_result: Callable[[ClassificationRequest, DescriptionScores], object],
        on_progress: Callable[[int], object],
    ) -> None:
        # The requests of one text stay in one step, so that an embedding model encodes it once for all tasks.
        ordered = sorted(requests, key=lambda request: -self._lengths[request].longest)
        groups = map_reduce(ordered, lambda request: request.text).values()
        for step in constrained_batches(groups, _INPUTS_PER_STEP, get_len=self._count_inputs, strict=False):
            step_requests = [request for group in step for request in group]
            texts = [request.text for request in step_requests]
            rows = scorer.score_statements(texts, [request.question_set.statements for request in step_requests])
            for request, scores in zip(step_requests, rows, strict=True):
                on_result(request, DescriptionScores(scores, 0, self._is_truncated(request)))
            on_progress(len(step_requests))

    def count_progress_units(self, request: ClassificationRequest) -> int:
        return 1

    def format_prompt(self, request: ClassificationRequest) -> str:
        return f"[text] {request.text}\n[statement] {request.question_set.statements[0]}"

    def get_cache_key(self, request: ClassificationRequest) -> object:
        return self._family, self.prompt_config.max_length, request.text, request.question_set.statements

    def estimate_cost(self, requests: Sequence[ClassificationRequest], mode: ScoringMode) -> CostEstimate:
        if self._is_pairwise:
            return CostEstimate(sum(self._lengths[request].total for request in requests), 0)
        num_tokens = sum({request.text: self._lengths[request].total for request in requests}.values())
        for statements in {request.question_set.statements for request in requests}:
            num_tokens += sum(self._get_statement_lengths(statements))
        return CostEstimate(num_tokens, 0)

    def get_num_fewshot(self, request: ClassificationRequest) -> int:
        return 0

    def get_truncation_warnings(self, requests: Sequence[ClassificationRequest]) -> Iterator[str]:
        if num_truncated := sum(map(self._is_truncated, requests)):
            yield f"{num_truncated} text(s) must be truncated"

    def get_model_metadata(self, request: ClassificationRequest) -> dict[str, Any]:
        return {"prompt": "statements", "seen": None}

    def _is_truncated(self, request: ClassificationRequest) -> bool:
        return self._lengths[request].longest > self.prompt_config.max_length

    def _count_inputs(self, requests: Sequence[ClassificationRequest]) -> int:
        """Return the number of model inputs for `requests`, which have the same text."""
        return sum(len(request.question_set.statements) for request in requests) if self._is_pairwise else 1

    def _measure_inputs(self, request: ClassificationRequest, text_length: int) -> _InputLengths:
        if request.question_set.examples:
            raise UserError(f"A model of the family `{self._family}` has no prompt, so it takes no few-shot examples.")
        statement_lengths = self._get_statement_lengths(request.question_set.statements)
        lengths = [text_length + self._num_special_tokens]
        if self._is_pairwise:
            lengths = [text_length + length for length in statement_lengths]
        max_length = self.prompt_config.max_length
        return _InputLengths(max(lengths), sum(min(length, max_length) for length in lengths))

    def _measure_statements(self, statements: tuple[str, ...]) -> list[int]:
        """Return the token count of each of `statements`, with the special tokens of one input."""
        max_length = self.prompt_config.max_length
        lengths = [length + self._num_special_tokens for length in self._count_tokens(statements)]
        if max(lengths) >= max_length:
            longest_statement = statements[lengths.index(max(lengths))]
            raise UserError(f"This statement alone does not fit max_length={max_length}: {longest_statement}")
        return lengths

    def _count_tokens(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, encode_texts(self._tokenizer, texts, add_special_tokens=False)))
