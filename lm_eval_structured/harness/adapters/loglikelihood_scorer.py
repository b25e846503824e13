"""The fallback scorer, which calls any backend's `loglikelihood` and so keeps its retries and concurrency."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.model import CacheHook, TemplateLM
from transformers import PreTrainedModel

from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.logprobs import build_lm_head_patches
from lm_eval_structured.harness.adapters.api_responses import SCORING_ADVICE, build_response_patches
from lm_eval_structured.harness.compat import is_api
from lm_eval_structured.prompting.tokenizer import Tokenizer
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.patching import Patch, apply_patches

_PROBE_TEXT = "Context: 12 zebras\nTagged: 12_NUM zebras_NOUN"


class HarnessScorer(Scorer):
    mode = ScoringMode.PER_CONTINUATION
    limits = BatchLimits(max_num_cached_tokens=100_000)  # about a thousand sentences in a step

    def __init__(self, lm: Any, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._lm = lm
        self._tokenizer = tokenizer
        self._accepts_tokens = isinstance(lm, TemplateLM) and getattr(lm, "tokenizer", None) is not None
        is_external_tokenizer = self._accepts_tokens and lm.tokenizer is not tokenizer.pretrained
        if is_external_tokenizer and not set(tokenizer.encode([_PROBE_TEXT])[0]) <= set(lm.tok_encode(_PROBE_TEXT)):
            raise UserError(f"tokenizer={tokenizer.pretrained.name_or_path} does not match this backend's tokenizer.")
        if not getattr(lm, "tokenized_requests", True):
            raise UserError(
                "With tokenized_requests=False, the server tokenizes the prompts again. "
                "Pass a tokenizer and tokenized_requests=True."
            )
        if is_api(lm):
            self._probe_server()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the logits float32 if the backend runs a transformers model in this process."""
        model = getattr(self._lm, "model", None)
        patches = []
        if isinstance(model, PreTrainedModel):
            patches = build_lm_head_patches(model, ReferenceBackend(model.device, model.dtype))
        with apply_patches(patches), super().activate():
            yield

    def submit(self, queries: QueryBatch, new_nodes: np.ndarray) -> Callable[[], ScoreBatch]:
        nodes = queries.context_nodes.tolist()
        contexts = {node: self.tree.get_token_ids(node) for node in dict.fromkeys(nodes)}
        pairs = [(contexts[node], list(target)) for node, target in zip(nodes, queries.get_targets(), strict=True)]
        logprobs, is_greedy = zip(*self._score_pairs(pairs), strict=True)
        return lambda: ScoreBatch(np.array(logprobs, np.float64), np.array(is_greedy, bool))

    def _probe_server(self) -> None:
        """Send one short request, so that a server that cannot score a prompt is rejected before any work."""
        [token_ids] = self._tokenizer.encode([_PROBE_TEXT])
        try:
            [(logprob, _)] = self._score_pairs([(list(token_ids[:-3]), list(token_ids[-3:]))])
        except UserError:
            raise
        except Exception as error:  # the backends' HTTP clients share no narrower base class
            raise UserError(f"A test request with `echo` and `logprobs` failed: {error}. {SCORING_ADVICE}") from None
        if not logprob < 0:
            raise UserError(f"The server gave a test text the log-probability {logprob}. {SCORING_ADVICE}")

    def _score_pairs(self, pairs: list[tuple[list[int], list[int]]]) -> list[tuple[float, bool]]:
        with bypass_harness_cache(self._lm), apply_patches(build_response_patches(self._lm)):
            results = self._score_tokens(pairs) if self._accepts_tokens else self._score_texts(pairs)
        if len(results) != len(pairs):
            raise UserError(f"{type(self._lm).__name__} returned {len(results)} scores for {len(pairs)} requests.")
        return results

    def _score_tokens(self, pairs: list[tuple[list[int], list[int]]]) -> list[tuple[float, bool]]:
        """Score token ids directly: `loglikelihood` misplaces a token that merges context and continuation text."""
        return disable_progress_bar(self._lm._loglikelihood_tokens)([(None, *pair) for pair in pairs])

    def _score_texts(self, pairs: list[tuple[list[int], list[int]]]) -> list[tuple[float, bool]]:
        instances = []
        for context, continuation in pairs:
            context_text, full_text = self._tokenizer.decode(context), self._tokenizer.decode(context + continuation)
            instances.append(Instance("loglikelihood", {}, (context_text, full_text[len(context_text) :]), 0))
        return self._lm.loglikelihood(instances)


def bypass_harness_cache(lm: Any) -> AbstractContextManager[None]:
    """Disable lm_eval's cache in a block. `ResultCache` stores complete results, under keys that identify the model."""
    return apply_patches([Patch(lm, "cache_hook", CacheHook(None))])


def disable_progress_bar(method: Callable[..., Any]) -> Callable[..., Any]:
    return partial(method, disable_tqdm=True) if "disable_tqdm" in inspect.signature(method).parameters else method


def require_loglikelihood(lm: Any) -> None:
    """Raise a `UserError` unless `lm` implements `loglikelihood`. Backends without it raise even for an empty list."""
    try:
        lm.loglikelihood([])
    except NotImplementedError, AssertionError:
        raise UserError(
            f"{type(lm).__name__} cannot score text, as this task needs. A chat API can run the `_generate` tasks, "
            "and `zsc` with --metadata zsc.mode=generate. For this task, use a "
            "completions endpoint (--model local-completions), vllm or hf."
        ) from None
