"""Validates a scorer before its first use, against reference forward passes: the upstream model, with no cache.

Half-precision rounding can be as large as a real error, such as a cache that the model ignores. So the expected scores
are computed in float32, whatever the model's dtype.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.backends.precision import HALF_DTYPES
from lm_eval_structured.engine.logprobs import build_lm_head_patches
from lm_eval_structured.engine.model_utils import is_yes_no_encoder, pad_sequences
from lm_eval_structured.engine.op_validation import validate_ops
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.engine.scorers.hf_cache import CachedScorer
from lm_eval_structured.engine.scorers.hybrid import HybridScorer
from lm_eval_structured.scoring.protocol import QueryBatch
from lm_eval_structured.utils.arrays import flatten_rows
from lm_eval_structured.utils.patching import apply_patches

# The test input, with arbitrary token IDs. Step 1 appends two branches to a shared prefix, and step 2 appends two more
# to the first of them.
_PREFIX = tuple(range(26, 10, -1))  # long enough for a recurrent state to build up
_FIRST_BRANCHES = [(16, 17), (18,)]
_SECOND_BRANCHES = [(19, 20, 21, 22), (25,)]  # a recurrent layer has different code for one and for several tokens
_CONTEXTS = [
    *(_PREFIX + branch for branch in _FIRST_BRANCHES),
    *(_PREFIX + _FIRST_BRANCHES[0] + branch for branch in _SECOND_BRANCHES),
]
_NUM_TARGETS = 24  # the token IDs below this value are scored after each context
_FIRST_DECODER_TOKEN = 21  # an arbitrary first token for an encoder-decoder model's two-token targets

# Tolerances for a context's mean absolute error, in nats.
_FLOAT32_TOLERANCE = 5e-3
_CACHE_TOLERANCE = 5e-4  # tighter, since the error of a wrong recurrent state grows with the context
_TF32_TOLERANCE = 0.1
_ROUNDING_FACTOR = 4  # the tolerance grows by this multiple of a reference half-precision pass's error
_UNCALIBRATED_TOLERANCE = 0.5  # for a half-precision model that cannot run in float32


class ScorerValidationError(Exception):
    """A scorer raised an error, or its scores differ from those of reference forward passes."""


class ScorerValidator:
    """Validates candidate scorers of one model. The reference forward passes run once for all of them."""

    def __init__(self, model: Any, reference: Backend, autocast_dtype: torch.dtype | None) -> None:
        self._model = model
        self._reference = reference
        self._autocast_dtype = autocast_dtype
        self._is_half = (autocast_dtype or model.dtype) in HALF_DTYPES
        self._targets: list[tuple[int, ...]]
        if is_yes_no_encoder(model.config):
            self._targets = [(0,), (1,)]
        elif model.config.is_encoder_decoder:
            self._targets = [(_FIRST_DECODER_TOKEN, token) for token in range(_NUM_TARGETS)]
        else:
            self._targets = [(token,) for token in range(_NUM_TARGETS)]

    def validate_scorer(self, scorer: ModelScorer) -> None:
        """Raise ScorerValidationError unless `scorer` and its ops are correct. This also compiles its kernels."""
        tolerance = _get_float32_tolerance(scorer)
        try:
            actual = self._score_tree(scorer)
            if scorer.backend.name != self._reference.name:
                validate_ops(scorer, self._reference)
            if self._is_half and _uses_upstream_cache(scorer) and self._float32_logprobs is not None:
                float32_scorer = self._create_float32_scorer(scorer)
                with _Float32Mode():
                    _compare_logprobs(self._score_tree(float32_scorer), self._float32_logprobs, tolerance)
        except ScorerValidationError:
            raise
        except Exception as error:
            raise ScorerValidationError(f"{type(error).__name__}: {error}") from None
        if not self._is_half:
            _compare_logprobs(actual, self._reference_logprobs, tolerance)
        elif self._float32_logprobs is None:
            _compare_logprobs(actual, self._reference_logprobs, _UNCALIBRATED_TOLERANCE)
        else:
            rounding = _compute_error(self._reference_logprobs, self._float32_logprobs)
            _compare_logprobs(actual, self._float32_logprobs, tolerance + _ROUNDING_FACTOR * rounding)

    def _create_float32_scorer(self, scorer: ModelScorer) -> ModelScorer:
        if isinstance(scorer, CachedScorer):
            return CachedScorer(self._model, self._reference, None, scorer.max_cacheable_length)
        return HybridScorer(self._model, self._reference)

    def _score_tree(self, scorer: ModelScorer) -> np.ndarray:
        """Return log-probabilities [context, target]."""
        tree, logprobs = scorer.tree, []
        with scorer.activate():
            [parent] = tree.pin_prefixes([_PREFIX]).values()
            for branches in (_FIRST_BRANCHES, _SECOND_BRANCHES):
                nodes = tree.extend_nodes(np.full(2, parent), branches, np.arange(2))
                queries = QueryBatch(nodes.repeat(len(self._targets)), *flatten_rows(2 * self._targets))
                logprobs.append(scorer.submit(queries, tree.take_new_nodes())().logprobs)
                parent = nodes[0]
            scorer.reset_kv_cache()
        return np.concatenate(logprobs).reshape(len(_CONTEXTS), -1)

    @cached_property
    def _reference_logprobs(self) -> np.ndarray:
        is_autocast = self._autocast_dtype is not None
        return self._run_reference_passes(
            torch.autocast(self._reference.device.type, self._autocast_dtype, is_autocast)
        )

    @cached_property
    def _float32_logprobs(self) -> np.ndarray | None:
        """The float32 reference, or None: quantized layers and some kernels run only in half precision."""
        if getattr(self._model, "is_quantized", False):
            return None
        try:
            return self._run_reference_passes(_Float32Mode())
        except Exception:
            return None

    def _run_reference_passes(self, precision: AbstractContextManager[Any]) -> np.ndarray:
        """Run each context alone, because padding may change the logits of an unknown architecture."""
        model, device, rows = self._model, self._reference.device, []
        with apply_patches(build_lm_head_patches(model, self._reference)), torch.inference_mode(), precision:
            for context in _CONTEXTS:
                arguments = (
                    {"labels": pad_sequences(self._targets[:1], device)} if model.config.is_encoder_decoder else {}
                )
                logits = model(input_ids=pad_sequences([context], device), **arguments).logits
                logprobs = logits.flatten(0, -2)[-len(self._targets[0]) :].log_softmax(-1, torch.float32)
                rows.append(logprobs[:, :_NUM_TARGETS].cpu().numpy())
        targets = np.array(self._targets)
        return np.stack(rows)[:, np.arange(targets.shape[1]), targets].sum(2)


class _Float32Mode(TorchFunctionMode):
    """Runs a half-precision model in float32, converting each weight only for the op that reads it."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if getattr(function, "__name__", "") in ("__get__", "__set__"):  # an attribute, such as `shape`
            return function(*args, **kwargs or {})
        return function(*tree_map(_convert_to_float32, args), **tree_map(_convert_to_float32, kwargs or {}))


def _convert_to_float32(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in HALF_DTYPES:
        return value.float()
    if isinstance(value, torch.dtype) and value in HALF_DTYPES:
        return torch.float32
    return value


def _uses_upstream_cache(scorer: ModelScorer) -> bool:
    return isinstance(scorer, CachedScorer | HybridScorer)


def _get_float32_tolerance(scorer: ModelScorer) -> float:
    if torch.backends.cuda.matmul.fp32_precision == "tf32":
        return _TF32_TOLERANCE
    return _CACHE_TOLERANCE if _uses_upstream_cache(scorer) else _FLOAT32_TOLERANCE


def _compute_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the maximum over contexts of the mean absolute error. Values are clamped, so -inf equals -inf."""
    return float(np.abs(np.maximum(actual, -1e4) - np.maximum(expected, -1e4)).mean(1).max())


def _compare_logprobs(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    error = _compute_error(actual, expected)
    if not error <= tolerance:
        raise ScorerValidationError(f"its log-probabilities differ from a reference forward pass's by {error:.3g}")
