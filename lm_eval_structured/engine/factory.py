"""Chooses the fastest scorer that passes validation, and caches it for as long as its model is unchanged."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.backends.selection import BACKEND_VARIABLE, create_backend
from lm_eval_structured.engine.layer_specs import describe_decoder
from lm_eval_structured.engine.model_state import compute_model_state
from lm_eval_structured.engine.model_types import get_max_cacheable_length, get_packing_unsupported_reason
from lm_eval_structured.engine.model_utils import get_model_lock, is_yes_no_encoder
from lm_eval_structured.engine.model_wrappers import build_eager_patches, unwrap_compiled_model
from lm_eval_structured.engine.recurrent.mixer import find_mixer_modules
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.engine.scorers.encoder_decoder import EncoderDecoderScorer, ReferenceEncoderDecoderScorer
from lm_eval_structured.engine.scorers.hf_cache import CachedScorer
from lm_eval_structured.engine.scorers.hybrid import HybridScorer
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.engine.scorers.padded import EncoderScorer
from lm_eval_structured.engine.validation import ScorerValidationError, ScorerValidator
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import apply_patches


@dataclass
class _CacheEntry:
    structure: object  # everything that decides which candidate passes validation
    validated_scorer: str | None = None  # the description of the candidate that has passed it
    weights: object = None  # the state of the weights when `scorer` was created
    scorer: ModelScorer | None = None


_entries: WeakKeyDictionary[Any, _CacheEntry] = WeakKeyDictionary()


def get_scorer(model: Any, max_length: int, autocast_dtype: torch.dtype | None = None) -> ModelScorer:
    """Return `model`'s scorer for sequences of up to `max_length` tokens. It is valid while `model` is referenced.

    If only the values of the weights have changed since the last call, the new scorer is not validated again.
    """
    model = unwrap_compiled_model(model)
    with get_model_lock(model):
        unsupported_reason = get_packing_unsupported_reason(model, max_length)
        state = compute_model_state(model)
        backend_name = os.environ.get(BACKEND_VARIABLE)
        structure = unsupported_reason, autocast_dtype, backend_name, model.training, state.structure
        if model not in _entries or _entries[model].structure != structure:
            _entries[model] = _CacheEntry(structure)
        entry = _entries[model]
        if entry.scorer is None or entry.weights != state.weights:
            entry.scorer = None  # frees its memory first
            with apply_patches(build_eager_patches(model)), torch.autocast(model.device.type, enabled=False):
                entry.scorer = _create_scorer(model, unsupported_reason, autocast_dtype, entry)
            entry.weights = state.weights
        return entry.scorer


def release_scorer(model: Any) -> None:
    """Free the KV cache and the repacked weights of `model`'s scorer, but remember that it has passed validation."""
    model = unwrap_compiled_model(model)
    with get_model_lock(model):
        if model in _entries:
            _entries[model].scorer = None


def _create_scorer(
    model: Any, unsupported_reason: str | None, autocast_dtype: torch.dtype | None, entry: _CacheEntry
) -> ModelScorer:
    backend = create_backend(model.device, model.dtype)
    reference = ReferenceBackend(model.device, model.dtype)
    backends = [backend] if backend.name == reference.name else [backend, reference]
    is_causal = not model.config.is_encoder_decoder and not is_yes_no_encoder(model.config)
    reasons = [unsupported_reason] if is_causal and unsupported_reason else []
    validator = ScorerValidator(model, reference, autocast_dtype)
    *candidates, create_fallback = _list_candidates(model, backends, unsupported_reason is None, autocast_dtype)
    with backend.report_compilation():
        for create_candidate in candidates:
            scorer = create_candidate()
            if _describe_scorer(scorer) == entry.validated_scorer:
                scorer.measure_cache_sizes()
                return scorer
            try:
                validator.validate_scorer(scorer)
                entry.validated_scorer = _describe_scorer(scorer)
                break
            except ScorerValidationError as error:
                reasons.append(f"the {_describe_scorer(scorer)} failed validation ({error})")
                del scorer
        else:
            scorer = create_fallback()
    if reasons:
        model_type, reason = model.config.model_type, "; ".join(dict.fromkeys([reasons[0], reasons[-1]]))
        logger.warning("Using the slower %s for this %s model: %s.", _describe_scorer(scorer), model_type, reason)
    return scorer


def _list_candidates(
    model: Any, backends: list[Backend], can_pack: bool, autocast_dtype: torch.dtype | None
) -> Iterator[Callable[[], ModelScorer]]:
    """Yield scorer constructors, the fastest first. The last one uses no cache and no custom op."""
    scorer_types: list[Callable[..., ModelScorer]]
    if is_yes_no_encoder(model.config):
        scorer_types = [EncoderScorer]
    elif model.config.is_encoder_decoder:
        scorer_types = [EncoderDecoderScorer, ReferenceEncoderDecoderScorer]
    else:
        cacheable_lengths = dict.fromkeys([get_max_cacheable_length(model), 0])
        scorer_types = [partial(CachedScorer, max_cacheable_length=length) for length in cacheable_lengths]
        if can_pack:
            scorer_types.insert(0, HybridScorer if find_mixer_modules(model) else PackedScorer)
            spec = describe_decoder(model)
            if spec is not None and autocast_dtype is None and backends[0].can_fuse(spec):
                yield partial(PackedScorer, model, backends[0], None, spec)
    for scorer_type in scorer_types:
        for backend in backends:
            yield partial(scorer_type, model, backend, autocast_dtype)


def _describe_scorer(scorer: ModelScorer) -> str:
    name = scorer.name
    if isinstance(scorer, PackedScorer) and scorer.fused_decoder is not None:
        name = "fused"
    elif isinstance(scorer, CachedScorer) and scorer.max_cacheable_length == 0:
        name = "uncached"
    return f"{name} scorer on the {scorer.backend.name} backend"
