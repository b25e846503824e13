"""Base classes of the methods. A method does the scoring or generation for a set of requests on one model."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lm_eval_structured.prompting.formatter import PromptConfig, PromptFormatter
from lm_eval_structured.prompting.generation_formatter import Completion, GenerationFormatter, GenerationRequest
from lm_eval_structured.scoring.protocol import Scorer, ScoringMode

_CHARACTERS_PER_TOKEN = 3  # for estimates without a tokenizer


class CostEstimate(NamedTuple):
    num_tokens: int  # input tokens
    num_requests: int  # generation requests, or requests to a backend that scores one continuation at a time


class Method(ABC):
    """The interface that scoring and generation methods share.

    Every `request` must have been passed to the constructor or to `prepare_requests`.
    """

    progress_unit: str  # what the progress bar counts, such as "word"
    prompt_config: PromptConfig

    @abstractmethod
    def count_progress_units(self, request: Any) -> int: ...

    @abstractmethod
    def format_prompt(self, request: Any) -> str:
        """Return the text that precedes the model's first prediction for `request`."""

    @abstractmethod
    def get_cache_key(self, request: Any) -> object:
        """Return every input that determines the result of `request`, except the model."""

    @abstractmethod
    def estimate_cost(self, requests: Sequence[Any], mode: ScoringMode) -> CostEstimate: ...

    @abstractmethod
    def get_num_fewshot(self, request: Any) -> int:
        """Return the number of few-shot examples that remain in the prompt after truncation."""

    @abstractmethod
    def get_truncation_warnings(self, requests: Sequence[Any]) -> Iterator[str]:
        """Describe what was dropped, split or truncated to fit `max_length`, for the `requests` of one task."""

    def get_model_metadata(self, request: Any) -> dict[str, Any]:
        """Return the values that the task of `request` reports, but that depend on the model."""
        return {}


class ScoringMethod(Method):
    """A method that predicts by comparing the log-probabilities of given continuations."""

    max_sequence_length: int  # the token count of the longest sequence that the prepared requests can score

    @abstractmethod
    def __init__(self, formatter: PromptFormatter, requests: Iterable[Hashable] = ()) -> None:
        """Create the method, and prepare `requests`."""

    @abstractmethod
    def prepare_requests(self, requests: Iterable[Any]) -> None:
        """Render the prompts of `requests` and truncate them to `max_length`. They replace any earlier requests."""

    @abstractmethod
    def score_requests(
        self,
        scorer: Scorer,
        requests: Sequence[Any],
        on_result: Callable[[Any, Any], object],
        on_progress: Callable[[int], object],
    ) -> None:
        """Call `on_result(request, result)` for each of `requests`, and `on_progress(count)` as progress units finish.

        `scorer` must be active. Prompt prefixes may stay pinned (exempt from eviction) in its prefix cache.
        """


class GenerationMethod(Method):
    """A method that lets the model generate freely, and parses the prediction from the completion."""

    formatter: GenerationFormatter

    @abstractmethod
    def __init__(self, formatter: GenerationFormatter, requests: Iterable[Hashable]) -> None:
        """Create the method, and truncate the prompts of `requests` to `max_length`."""

    @abstractmethod
    def build_generation_requests(self, request: Any) -> list[GenerationRequest]: ...

    @abstractmethod
    def build_result(self, request: Any, completions: Sequence[Completion]) -> Any:
        """Parse `completions`, one for each generation request of `request`."""

    def format_prompt(self, request: Any) -> str:
        prompt = self.build_generation_requests(request)[0].prompt
        if isinstance(prompt, str):
            return prompt
        return "\n".join(f"[{message['role']}] {message['content']}" for message in prompt)

    def get_cache_key(self, request: Any) -> object:
        return request, self.build_generation_requests(request)

    def estimate_cost(self, requests: Sequence[Any], mode: ScoringMode) -> CostEstimate:
        num_tokens = num_requests = 0
        for request in requests:
            for prompt, _, _ in self.build_generation_requests(request):
                text = prompt if isinstance(prompt, str) else " ".join(message["content"] for message in prompt)
                if self.formatter.tokenizer is None:
                    num_tokens += len(text) // _CHARACTERS_PER_TOKEN
                else:
                    num_tokens += self.formatter.count_max_tokens(text)
                num_requests += 1
        return CostEstimate(num_tokens, num_requests)


def get_fewshot_warnings(mean_num_fewshot: float, requested_num_fewshot: int) -> Iterator[str]:
    """Yield a warning if truncation has dropped few-shot examples."""
    if mean_num_fewshot < requested_num_fewshot:
        yield f"only {mean_num_fewshot:.2f} of {requested_num_fewshot} few-shot examples fit, on average"


def find_max_fitting_count(max_count: int, is_within_max_length: Callable[[int], object]) -> int:
    """Return the largest count from 0 to `max_count` for which `is_within_max_length(count)` is true, or -1."""
    if is_within_max_length(max_count):  # the common case
        return max_count
    return bisect_left(range(max_count), True, key=lambda count: not is_within_max_length(count)) - 1
