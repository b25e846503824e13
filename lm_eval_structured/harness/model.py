"""`--model hf-structured`: lm_eval's `hf`, with prefix caching, more model families and multi-node data parallelism."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import CacheHook
from lm_eval.models import huggingface
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm
from transformers import AutoModelForSequenceClassification

from lm_eval_structured.engine.backends.cpu.capabilities import warn_about_slow_dtype
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.distributed import enable_cpu_multiprocessing
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.logprobs import build_lm_head_patches
from lm_eval_structured.engine.model_types import PACKED_MODEL_TYPES
from lm_eval_structured.engine.model_utils import is_yes_no_encoder
from lm_eval_structured.engine.scorers.encoder_decoder import ReferenceEncoderDecoderScorer
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.harness.adapters.lm_adapter import get_torch_model
from lm_eval_structured.harness.adapters.model_family import (
    get_sentence_transformers_family,
    require_language_family,
    resolve_family,
)
from lm_eval_structured.harness.adapters.model_validation import require_language_model, require_supported_max_length
from lm_eval_structured.harness.adapters.statement_models import is_sentence_transformer, load_sentence_transformer
from lm_eval_structured.harness.compat import install_lm_eval_error_hook, load_untied_weights
from lm_eval_structured.harness.plugin import record_load_arguments
from lm_eval_structured.harness.result_cache import prefix_cache_keys
from lm_eval_structured.methods.classification.schema import Family
from lm_eval_structured.prompting.pair_encoding import PairEncoder
from lm_eval_structured.prompting.tokenizer import Tokenizer
from lm_eval_structured.scoring.loglikelihood import score_pairs
from lm_eval_structured.scoring.token_tree import Tokens, count_tree_tokens
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import apply_patches

# (the context and continuation as text, for the cache; context token ids; continuation token ids)
type Request = tuple[tuple[str, str] | None, Sequence[int], Sequence[int]]

# A causal scorer other than `PackedScorer` does not batch, so it is faster than `HFLM` only if prefix sharing divides
# the token count by this factor.
_MIN_SHARING_FACTOR = 4
_REQUESTS_PER_CALL = 2000  # bounds the memory of one tokenizer call


def _reject_requests(family: Family, *_: Any, **__: Any) -> None:
    require_language_family(family)


class StructuredHFLM(HFLM):
    shards_across_machines = True
    loads_encoders = True

    def __init__(self, pretrained: Any, *arguments: Any, scorer: Family | None = None, **keywords: Any) -> None:
        """`scorer` overrides the checkpoint's family. `pretrained` can also be a loaded sentence-transformers model."""
        install_lm_eval_error_hook()
        record_load_arguments(huggingface)
        enable_cpu_multiprocessing(keywords.get("device") == "cpu")
        self._name = pretrained if isinstance(pretrained, str) else None
        self._arguments = keywords | {"scorer": scorer}
        self.sentence_transformer: Any = None  # the model of an embedding model or a reranker, around `self.model`
        if is_sentence_transformer(pretrained):
            self.sentence_transformer = pretrained
            keywords = keywords | {"tokenizer": pretrained.tokenizer}
            pretrained = pretrained.transformers_model
        super().__init__(pretrained, *arguments, **keywords)
        for layer, attribute, weight in load_untied_weights(self, keywords):
            setattr(layer, attribute, weight)
        if hasattr(self, "accelerator"):
            self._rank, self._world_size = self.accelerator.process_index, self.accelerator.num_processes
        if self.family != "lm":
            for request_type in ("loglikelihood", "loglikelihood_rolling", "generate_until"):
                setattr(self, request_type, partial(_reject_requests, self.family))
            if max_length := keywords.get("max_length"):
                require_supported_max_length(self.model, max_length)
        if self.sentence_transformer is not None:
            self._max_length = self.sentence_transformer.max_seq_length
        elif self.family == "nli" and not self._max_length:
            self._max_length = min(self.max_length, self.tokenizer.model_max_length)  # RoBERTa reserves two positions

    def _get_backend(self, config: Any, **keywords: Any) -> None:
        """Select the family and the model class. `HFLM` calls this before the weights load."""
        self.family = self._resolve_family(config)
        if self.family == "nli" or is_yes_no_encoder(config):
            self.AUTO_MODEL_CLASS = AutoModelForSequenceClassification
        if self.family != "lm":
            logger.info("Scoring statements with scorer=%s.", self.family)
            keywords["backend"] = "causal"  # unused, but `HFLM` would warn about an unknown model type
        super()._get_backend(config, **keywords)
        if self.family == "lm":
            require_language_model(config, self.backend)

    def _resolve_family(self, config: Any) -> Family:
        if self.sentence_transformer is not None:
            family = get_sentence_transformers_family(self.sentence_transformer.model_type)
            if self._arguments["scorer"] not in (None, family):
                raise UserError(f"A loaded {self.sentence_transformer.model_type} can use only scorer={family}.")
            if self._arguments.get("max_length"):
                raise UserError("`max_length` cannot change a loaded model. Set its `max_seq_length` instead.")
        else:
            family = resolve_family(config, self._name, self._arguments)
        if family in ("embedding", "reranker"):
            if self._name is None and self.sentence_transformer is None:
                raise UserError(f"For scorer={family}, pass the model's name or a loaded sentence-transformers model.")
            if self._arguments.get("tokenizer"):
                raise UserError(f"With scorer={family}, the model uses its own tokenizer. Remove `tokenizer`.")
        return family

    def _create_model(self, **arguments: Any) -> None:
        if self.family in ("lm", "nli"):
            super()._create_model(**arguments)
            return
        self.sentence_transformer = load_sentence_transformer(self.family, self.device, arguments)
        if max_length := self._arguments.get("max_length"):
            self.sentence_transformer.max_seq_length = max_length
        self._model = self.sentence_transformer.transformers_model
        self.structured_load_arguments = arguments | {"dtype": self._model.dtype}  # so that no float32 copy is made

    def set_cache_hook(self, cache_hook: CacheHook) -> None:
        """Add the model's identity to the cache keys, since lm_eval's keys hold only the request."""
        if cache_hook.dbdict is not None:
            prefix_cache_keys(self, cache_hook.dbdict)
        super().set_cache_hook(cache_hook)

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        """Score as `hf` does, but tokenize in batches, and score a token that merges context and continuation text."""
        pairs = [request.args for request in requests]
        if self.backend != "causal":
            return super().loglikelihood(requests, disable_tqdm)
        encoder = PairEncoder(Tokenizer(self.tokenizer), self.prefix_token_id, self.add_bos_token)
        encoded: list[Request] = []
        num_merged = 0
        for batch in batched(pairs, _REQUESTS_PER_CALL, strict=False):
            for pair, (context, continuation, is_merged) in zip(batch, encoder.encode_pairs(batch), strict=True):
                encoded.append((pair, context, continuation))
                num_merged += is_merged
        if num_merged:
            logger.warning(
                "In %d of %d requests, a token spans the end of the context. That token is scored too, "
                "so these scores differ from those of --model hf.",
                num_merged,
                len(pairs),
            )
        return self._loglikelihood_tokens(encoded, disable_tqdm)

    def _loglikelihood_tokens(
        self, requests: list[Request], disable_tqdm: bool = False, override_bs: int | None = None
    ) -> list[tuple[float, bool]]:
        if is_yes_no_encoder(self.config):
            raise UserError("An encoder with a Yes/No head predicts no tokens, so it can run only the `zsc` tasks.")
        warn_about_slow_dtype(self.model)
        max_length = self.max_length  # a property that searches the configuration
        pairs = [self._truncate_pair(context, continuation, max_length) for _, context, continuation in requests]
        is_rolling = override_bs is not None  # rolling requests come in many small calls and share no prefix
        scorer = None if is_rolling else self._select_scorer(pairs)
        if scorer is None:
            list_requests = [(texts, list(context), list(continuation)) for texts, context, continuation in requests]
            with apply_patches(build_lm_head_patches(self.model, ReferenceBackend(self.device, torch.float32))):
                return super()._loglikelihood_tokens(list_requests, disable_tqdm, override_bs)
        num_truncated = sum(len(pair[0]) < len(request[1]) for pair, request in zip(pairs, requests, strict=True))
        if num_truncated:
            logger.warning("%d contexts were left-truncated to fit max_length=%d.", num_truncated, max_length)
        results: dict[int, tuple[float, bool]] = {}
        is_quiet = disable_tqdm or self.rank != 0
        progress = tqdm(desc="Running loglikelihood requests", total=len(pairs), disable=is_quiet)

        def store_result(index: int, logprob: float, is_greedy: bool) -> None:
            results[index] = logprob, is_greedy
            progress.update()
            if (texts := requests[index][0]) is not None:
                self.cache_hook.add_partial("loglikelihood", texts, results[index])

        with progress, scorer.activate():
            score_pairs(scorer, pairs, store_result)
        return [results[index] for index in range(len(pairs))]

    def _truncate_pair(
        self, context: Sequence[int], continuation: Sequence[int], max_length: int
    ) -> tuple[Tokens, Tokens]:
        max_context_length = max_length if self.backend == "seq2seq" else max_length + 1 - len(continuation)
        return tuple(context[max(0, len(context) - max_context_length) :]), tuple(continuation)

    def _select_scorer(self, pairs: list[tuple[Tokens, Tokens]]) -> Any:
        """Return the scorer for `pairs`, or None to use `HFLM`'s code, if that is faster or must reject the input."""
        model = get_torch_model(self)
        if model is None or not pairs or not all(context and continuation for context, continuation in pairs):
            return None
        if max(len(continuation) for _, continuation in pairs) > self.max_length:
            return None
        sequences = {context + continuation[:-1] for context, continuation in pairs}
        scorer = None
        if model.config.model_type in PACKED_MODEL_TYPES:
            scorer = get_scorer(model, max(map(len, sequences)), self.mixed_precision_dtype)
        if isinstance(scorer, PackedScorer):
            return scorer
        if self.backend != "seq2seq" and sum(map(len, sequences)) < _MIN_SHARING_FACTOR * count_tree_tokens(sequences):
            return None
        scorer = scorer or get_scorer(model, max(map(len, sequences)), self.mixed_precision_dtype)
        return None if isinstance(scorer, ReferenceEncoderDecoderScorer) else scorer
