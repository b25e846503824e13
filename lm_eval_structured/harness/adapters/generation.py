"""Execution of a `GenerationMethod` through a backend's `generate_until`, or through the packed scorer."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from lm_eval_structured.harness.adapters.api_responses import build_response_patches
from lm_eval_structured.harness.adapters.loglikelihood_scorer import bypass_harness_cache, disable_progress_bar
from lm_eval_structured.harness.adapters.packed_generation import GenerateUntil, build_packed_generator
from lm_eval_structured.harness.adapters.prompt_config import has_optional_bos_setting
from lm_eval_structured.harness.compat import is_api, is_vllm
from lm_eval_structured.methods.base import GenerationMethod
from lm_eval_structured.prompting.generation_formatter import (
    REASONING_EXTRA_TOKENS,
    Completion,
    GenerationFormatter,
    GenerationRequest,
)
from lm_eval_structured.prompting.tokenizer import Tokenizer, is_mistral_common
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import Patch, apply_patches

_MIN_BATCH_REQUESTS = 64  # results are cached after each batch
_MIN_PACKED_BATCH_PROMPTS = 512  # amortizes the prefill of the few-shot prefix, which each batch repeats
_CHAT_STOP_STRING = "<|endoftext|>"  # some servers reject an empty list, and a line break would end the reasoning
_TOKEN_LIMIT_NAMES = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")


def prepare_generation(
    lm: Any, method: GenerationMethod, generation_kwargs: Mapping[str, Any]
) -> Callable[[Sequence[Any]], Iterator[tuple[Any, Any, bool]]]:
    """Create the packed scorer if it applies, and return a function that yields (request, result, is_cacheable).

    `generation_kwargs` are `--gen_kwargs`. An API's empty completion is not cacheable, because a failed request
    can produce one too.
    """
    formatter = method.formatter
    user_token_limit = max(
        (int(generation_kwargs[name]) for name in _TOKEN_LIMIT_NAMES if name in generation_kwargs), default=0
    )
    common_kwargs = {"until": [_CHAT_STOP_STRING] if formatter.render_chat else ["\n"], "temperature": 0.0}
    common_kwargs |= {name: value for name, value in generation_kwargs.items() if name not in _TOKEN_LIMIT_NAMES}
    packed_generator = build_packed_generator(lm, common_kwargs)
    generate_until = packed_generator or partial(_generate_on_backend, lm)
    generate_completions = partial(_generate_completions, generate_until, formatter, common_kwargs, user_token_limit)
    # With batch_size=auto, `hf` detects the batch size in every call and synchronizes all ranks to do so. Ranks can
    # make different numbers of calls, so detect it once.
    should_detect_batch_size = not packed_generator and isinstance(lm, HFLM) and lm.batch_size == "auto"
    is_local = isinstance(lm, HFLM) or is_vllm(lm)

    def generate_results(requests: Sequence[Any]) -> Iterator[tuple[Any, Any, bool]]:
        patches = build_response_patches(lm) + _build_tokenization_patches(lm, formatter)
        if should_detect_batch_size:
            patches.append(Patch(lm, "batch_size_per_gpu", lm._detect_batch_size()))
        with apply_patches(patches):
            for batch in _batch_requests(method, requests, _MIN_PACKED_BATCH_PROMPTS if packed_generator else 0):
                batch_requests = list(chain.from_iterable(batch.values()))
                batch_completions = iter(
                    _generate_with_retry(generate_completions, formatter, batch_requests, is_local)
                )
                for request, generation_requests in batch.items():
                    completions = list(islice(batch_completions, len(generation_requests)))
                    is_cacheable = is_local or all(completion.text.strip() for completion in completions)
                    yield request, method.build_result(request, completions), is_cacheable

    return generate_results


def _build_tokenization_patches(lm: Any, formatter: GenerationFormatter) -> list[Patch]:
    """Return the patches under which `lm` adds no second BOS token, and encodes special-token text as special IDs."""
    patches = []
    if formatter.bos_token_ids and getattr(lm, "add_bos_token", False) and not has_optional_bos_setting(lm):
        patches.append(Patch(lm, "add_bos_token", False))  # these backends would add it to a prompt that has one
    if is_mistral_common(tokenizer := getattr(lm, "tokenizer", None)):
        encode = Tokenizer(tokenizer).encode
        patches.append(Patch(tokenizer, "_text_to_ids", lambda text, *_, **__: list(encode([text])[0])))
    return patches


def _batch_requests(
    method: GenerationMethod, requests: Sequence[Any], min_prompt_count: int
) -> Iterator[dict[Any, list[GenerationRequest]]]:
    """Yield batches that map each request to its prompts. Sorting by size gives a batch similar token limits."""
    batch = {}
    for request in sorted(requests, key=method.count_progress_units, reverse=True):
        batch[request] = method.build_generation_requests(request)
        if len(batch) >= _MIN_BATCH_REQUESTS and sum(map(len, batch.values())) >= min_prompt_count:
            yield batch
            batch = {}
    if batch:
        yield batch


def _generate_with_retry(
    generate_completions: Callable[..., list[Completion]],
    formatter: GenerationFormatter,
    requests: Sequence[GenerationRequest],
    is_local: bool,
) -> list[Completion]:
    """Generate a completion for each of `requests`, and retry the empty chat completions with a higher token limit.

    APIs often return an empty completion when a reasoning model reaches the limit before its answer. A failed
    retry raises its error if `is_local`, and is otherwise logged.
    """
    completions = dict(enumerate(generate_completions(requests)))
    empty_indices = [index for index, completion in completions.items() if not completion.text.strip()]
    if formatter.render_chat and empty_indices:
        try:
            retried = generate_completions([requests[index] for index in empty_indices], REASONING_EXTRA_TOKENS)
            completions |= zip(empty_indices, retried, strict=True)
        except Exception as error:  # the backends' HTTP clients share no narrower base class
            if is_local:
                raise
            logger.warning(
                "%d completions stay empty: the API rejects a higher max_gen_toks (%s).", len(empty_indices), error
            )
    return list(completions.values())


def _generate_completions(
    generate_until: GenerateUntil,
    formatter: GenerationFormatter,
    generation_kwargs: dict[str, Any],
    user_token_limit: int,
    requests: Sequence[GenerationRequest],
    extra_tokens: int = 0,
) -> list[Completion]:
    """Call `generate_until` on `requests`. Each token limit grows by `extra_tokens`, or to `user_token_limit`."""

    def compute_token_limit(request: GenerationRequest) -> int:
        # Backends batch only requests with equal limits, so each is rounded up to a power of two.
        rounded_limit = 1 << (request.max_gen_toks - 1).bit_length()
        return min(request.remaining_tokens, max(user_token_limit, rounded_limit + extra_tokens))

    limits = list(map(compute_token_limit, requests))
    instances = [
        Instance("generate_until", {}, (_format_context(request), generation_kwargs | {"max_gen_toks": limit}), 0)
        for request, limit in zip(requests, limits, strict=True)
    ]
    texts = (text or "" for text in generate_until(instances))
    return list(map(formatter.parse_completion, requests, texts, limits, strict=True))


def _generate_on_backend(lm: Any, instances: list[Instance]) -> list[str | None]:
    with bypass_harness_cache(lm):
        texts = disable_progress_bar(lm.generate_until)(instances)
    if is_api(lm):
        from lm_eval.models.api_models import LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER  # slow to import

        return [None if text == LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER else text for text in texts]
    return texts


def _format_context(request: GenerationRequest) -> Any:
    """Return `request`'s prompt as `generate_until` takes it: text, or chat messages as JSON."""
    from lm_eval.models.api_models import JsonChatStr  # slow to import

    prompt = request.prompt
    return prompt if isinstance(prompt, str) else JsonChatStr(json.dumps(prompt, ensure_ascii=False))
