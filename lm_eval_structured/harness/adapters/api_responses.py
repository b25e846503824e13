"""Validation of API responses, which lm_eval's parsers index without checking."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from lm_eval_structured.harness.compat import is_lm_instance
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.patching import Patch

SCORING_ADVICE = (
    "Use a server that returns the log-probabilities of a prompt, such as vLLM's, or run the `_generate` tasks "
    "and --metadata zsc.mode=generate."
)


def build_response_patches(lm: Any) -> list[Patch]:
    """Return the patches that make an API backend `lm` parse exactly one valid result for each request."""
    if is_lm_instance(lm, "lm_eval.models.anthropic_llms", "AnthropicChat"):
        return [Patch(lm, "parse_generations", _parse_content_blocks)]
    if not is_lm_instance(lm, "lm_eval.models.openai_completions", "LocalCompletionsAPI"):
        return []
    patches = [Patch(lm, "parse_generations", partial(_parse_generations, lm.parse_generations))]
    if lm.parse_logprobs.__module__ == "lm_eval.models.openai_completions":  # a subclass may read another format
        patches.append(Patch(lm, "parse_logprobs", partial(_parse_logprobs, lm.parse_logprobs)))
    return patches


def _ensure_list(outputs: Any) -> list[Any]:
    return outputs if isinstance(outputs, list) else [outputs]


def _parse_content_blocks(outputs: Any, **_: Any) -> list[str]:
    """Join the text of each Anthropic message, which can have any number of blocks."""
    return ["".join(block.get("text", "") for block in output.get("content") or ()) for output in _ensure_list(outputs)]


def _parse_generations(parse: Callable[..., list[str]], outputs: Any, **keywords: Any) -> list[str]:
    """Read a response without choices as an empty completion."""
    return parse(outputs=outputs, **keywords) or [""]


def _parse_logprobs(parse: Callable[..., Any], outputs: Any, tokens: list[list[int]], ctxlens: list[int]) -> Any:
    """Validate `outputs`, and then `parse` them. `tokens` are the prompts, and `ctxlens` their context lengths."""
    choices = [choice for output in _ensure_list(outputs) for choice in (output or {}).get("choices") or ()]
    if len(choices) != len(tokens):
        raise UserError(f"The server returned {len(choices)} choices for {len(tokens)} prompts. {SCORING_ADVICE}")
    choices.sort(key=lambda choice: choice.get("index", 0))
    for choice, token_ids, context_length in zip(choices, tokens, ctxlens, strict=True):
        if error := _find_logprobs_error(choice.get("logprobs") or {}, len(token_ids), context_length):
            raise UserError(f"The server {error}. {SCORING_ADVICE}")
    return parse(outputs=outputs, tokens=tokens, ctxlens=ctxlens)


def _find_logprobs_error(logprobs: dict[str, Any], prompt_length: int, context_length: int) -> str | None:
    """Return why `logprobs` is not that of an echoed prompt and one generated token, or None."""
    values = logprobs.get("token_logprobs")
    if values is None and "content" in logprobs:
        return "returned `logprobs.content`, as llama.cpp does, which covers only generated tokens"
    if values is None:
        return "returned no `logprobs.token_logprobs`"
    if len(values) <= 1:
        return "ignores `echo`: it returned no log-probabilities for the prompt"
    if len(values) != prompt_length + 1:
        return f"returned {len(values)} log-probabilities for {prompt_length} prompt tokens and 1 generated token"
    if any(not isinstance(value, int | float) or math.isnan(value) for value in values[context_length:-1]):
        return "returned null or NaN as a label's log-probability"
    top_logprobs = logprobs.get("top_logprobs") or []
    if len(top_logprobs) != len(values) or not all(top_logprobs[context_length:-1]):
        return "returned incomplete `logprobs.top_logprobs`"
    return None
