"""`Session`, which keeps a model, its scorer and its KV cache loaded between calls of the Python API."""

import copy
import inspect
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM

from lm_eval_structured.engine.model_state import mark_model_private
from lm_eval_structured.engine.model_utils import get_model_lock, unwrap_peft_model
from lm_eval_structured.harness.adapters.float32_model import create_float32_model, format_dtype
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.harness.adapters.statement_models import is_sentence_transformer
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.methods.base import ScoringMethod
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.utils.errors import UserError, find_closest_match
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import Patch, apply_patches

# Arguments of `HFLM` that change how a model is loaded, and that it ignores for a loaded one.
_LOADING_ARGUMENTS = ("peft", "delta", "autogptq", "gptqmodel", "parallelize", "tp_plan")


class Session:
    def __init__(self, model: Any, chat: bool, system_instruction: str | None, model_arguments: dict[str, Any]) -> None:
        lm = create_lm(model, model_arguments)
        # Other sessions may share the LM, or only its model. The LM's lock is always acquired first.
        self._lm_lock = get_model_lock(lm)
        with self._lm_lock:
            self._adapter = LMAdapter(lm, RunSettings(system_instruction, chat, True, model_arguments))
            self._model_lock = get_model_lock(lm.model if isinstance(lm, HFLM) else lm)
        self._max_length = 1  # the maximum over all calls, so that they do not alternate between two scorers
        self._has_warned = False
        self.family = self._adapter.family

    @property
    def prompt_formatter(self) -> PromptFormatter:
        with self._lm_lock:
            return self._adapter.prompt_formatter

    def create_method(self, method_type: type[ScoringMethod]) -> Any:
        """Create the `method_type`, or its equivalent for the model's family, without any requests."""
        with self._lm_lock:
            return self._adapter.create_method(method_type, ())

    def score_requests(self, method: Any, requests: Sequence[Any]) -> dict[Any, Any]:
        """Return the result of each distinct request. Calls from several threads run one after another."""
        if not (requests := list(dict.fromkeys(requests))):
            return {}
        results: dict[Any, Any] = {}
        with self._lm_lock, self._model_lock:
            method.prepare_requests(requests)
            if not self._has_warned and (warning := " and ".join(method.get_truncation_warnings(requests))):
                logger.warning("With max_length=%d, %s.", method.prompt_config.max_length, warning)
                self._has_warned = True
            self._max_length = max(self._max_length, method.max_sequence_length)
            sentence_transformer = getattr(self._adapter.lm, "sentence_transformer", None)  # it calls its own `eval`
            with (
                self._adapter.patch_model(),
                apply_patches(build_eval_patches(sentence_transformer or self._adapter.torch_model)),
                self._activate_scorer() as scorer,
            ):
                method.score_requests(scorer, requests, results.__setitem__, lambda _: None)
        return results

    @contextmanager
    def _activate_scorer(self) -> Iterator[Any]:
        if self.family != "lm":
            yield self._adapter.get_statement_scorer()
            return
        scorer = self._adapter.get_scorer(self._max_length)
        with scorer.activate():
            yield scorer


def build_eval_patches(model: Any) -> list[Patch]:
    return [] if model is None else [Patch(module, "training", False) for module in model.modules()]


def create_lm(model: Any, arguments: dict[str, Any]) -> LM:
    if isinstance(model, LM):
        if unsupported := arguments.keys() - {"tokenizer"}:
            raise UserError(f"`model` is an initialized lm_eval LM, so it cannot take `{min(unsupported)}`.")
        return model
    if isinstance(model, str | Path):
        return _load_lm(str(model), arguments)
    _validate_arguments(model, arguments)
    # `HFLM` would switch the user's model to eval mode, tie its weights, and add a token to the tokenizer.
    transformers_model = model.transformers_model if is_sentence_transformer(model) else model
    if not (transformers_model.name_or_path or arguments.get("tokenizer")):
        raise UserError("This model was not loaded by name, so it needs the argument `tokenizer`.")
    targets = {transformers_model, unwrap_peft_model(transformers_model)}
    stubs = [Patch(target, name, lambda: None) for target in targets for name in ("eval", "tie_weights")]
    logger_patch = Patch(
        logging.getLogger("lm_eval.models.huggingface"), "disabled", True
    )  # this logger warns when `pretrained` is a loaded model
    with get_model_lock(model), apply_patches([*stubs, logger_patch]):
        lm = StructuredHFLM(model, **copy.deepcopy(arguments))
    if lm.family == "lm":
        _require_matching_tokenizer(lm)
    return lm


def _require_matching_tokenizer(lm: StructuredHFLM) -> None:
    """Reject a tokenizer whose vocabulary, without added tokens, exceeds the model's."""
    vocab_size = getattr(lm.config.get_text_config(), "vocab_size", None)
    if vocab_size and lm.tokenizer.vocab_size > vocab_size:
        raise UserError(
            f"The tokenizer has {lm.tokenizer.vocab_size:,} tokens, but the model's vocabulary has {vocab_size:,}. "
            "Pass the model's own `tokenizer`."
        )


def _load_lm(name: str, arguments: dict[str, Any]) -> LM:
    defaults: dict[str, Any] = {"device": "cuda" if torch.cuda.is_available() else "cpu"}
    try:
        lm = StructuredHFLM(name, **defaults | arguments)
    except OSError as error:
        raise UserError(f"Could not load the model {name}: {error}") from None
    except TypeError as error:  # transformers passes unknown keywords on to the model's constructor
        if unknown := [key for key in arguments if f"unexpected keyword argument '{key}'" in str(error)]:
            raise UserError(f"The model {name} does not take the argument `{unknown[0]}`.") from None
        raise
    # No other task shares this LM, so the half-precision weights can be freed.
    if (float32_model := create_float32_model(lm, arguments)) is not None:
        lm._model = float32_model
    else:
        lm.structured_load_arguments |= {"dtype": lm.model.dtype}  # so that no float32 copy is attempted later
    mark_model_private(lm.model)
    return lm


def _validate_arguments(model: Any, arguments: dict[str, Any]) -> None:
    """Reject the `arguments` that `HFLM` would ignore for the loaded `model`."""
    known = inspect.signature(HFLM).parameters.keys() - {"pretrained", "kwargs"} | {"scorer"}
    if unknown := arguments.keys() - known:
        name = min(unknown)
        suggestion = find_closest_match(name, [*known, "shots", "labels", "delimiter", "score", "prompt", "chat"])
        raise UserError(f"Unknown keyword `{name}` for a loaded model. Did you mean `{suggestion}`?")
    ignored = [name for name in _LOADING_ARGUMENTS if arguments.get(name)]
    if format_dtype(arguments.get("dtype") or "auto") not in ("auto", format_dtype(model.dtype)):
        ignored.append("dtype")
    if not str(model.device).startswith(str(arguments.get("device") or "")):
        ignored.append("device")
    if ignored:
        name = ignored[0]
        raise UserError(f"`{name}={arguments[name]}` cannot change a loaded model. Pass the model's name instead.")
