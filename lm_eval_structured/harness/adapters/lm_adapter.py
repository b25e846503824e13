"""`LMAdapter`, which selects the prompt formatter and the scorer for an lm_eval `LM`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch
from lm_eval.models.huggingface import HFLM
from transformers import PretrainedConfig

from lm_eval_structured.engine.backends.cpu.capabilities import warn_about_slow_dtype
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.model_state import compute_model_state
from lm_eval_structured.engine.model_utils import unwrap_peft_model
from lm_eval_structured.harness.adapters.float32_model import create_float32_model, format_dtype
from lm_eval_structured.harness.adapters.loglikelihood_scorer import HarnessScorer, require_loglikelihood
from lm_eval_structured.harness.adapters.model_family import FAMILY_NAMES, require_language_family, resolve_family
from lm_eval_structured.harness.adapters.model_validation import require_language_model
from lm_eval_structured.harness.adapters.prompt_config import (
    RunSettings,
    build_generation_formatter,
    build_prompt_formatter,
    find_tokenizer,
    get_model_type,
)
from lm_eval_structured.harness.adapters.statement_models import get_statement_scorer
from lm_eval_structured.harness.compat import is_lm_instance, is_vllm, load_untied_weights
from lm_eval_structured.methods.base import GenerationMethod, Method
from lm_eval_structured.methods.classification.schema import Family
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod
from lm_eval_structured.methods.classification.statement_method import StatementScorer, StatementScoringMethod
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.prompting.generation_formatter import GenerationFormatter
from lm_eval_structured.scoring.protocol import Scorer, ScoringMode
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import Patch, apply_patches


class _ModelPatches(NamedTuple):
    """Patches cached on an `HFLM`, so that later tasks reuse its float32 copy and its scorer."""

    model_state: object  # the state of the loaded model, when `patches` were built
    patches: list[Patch]


class LMAdapter:
    def __init__(self, lm: Any, settings: RunSettings) -> None:
        self.lm = lm
        self.settings = settings
        self.model_arguments = settings.model_arguments
        self.family = _get_family(lm, self.model_arguments)
        if self.family == "lm":
            _require_supported_model(lm)
        _reject_duplicate_shards(lm)
        self.pretrained_tokenizer = find_tokenizer(lm, self.model_arguments)

    @cached_property
    def prompt_formatter(self) -> PromptFormatter:
        require_language_family(self.family)
        if self.scoring_mode is ScoringMode.PER_CONTINUATION:
            require_loglikelihood(self.lm)
        return build_prompt_formatter(self.lm, self.pretrained_tokenizer, self.settings)

    @cached_property
    def generation_formatter(self) -> GenerationFormatter:
        require_language_family(self.family)
        return build_generation_formatter(self.lm, self.pretrained_tokenizer, self.settings)

    def create_method(self, method_type: Any, requests: Iterable[Any]) -> Method:
        """Create a `method_type` for `requests`. A model that reads statements has its own classification method."""
        if self.family != "lm" and method_type is ClassificationScoringMethod:
            if self.settings.is_chat or self.settings.system_instruction:
                raise UserError(
                    f"This is {FAMILY_NAMES[self.family]}, so it takes no chat template or system instruction."
                )
            prompt_config = build_prompt_formatter(self.lm, self.pretrained_tokenizer, self.settings)
            return StatementScoringMethod(prompt_config, requests, self.family)
        formatter = self.generation_formatter if issubclass(method_type, GenerationMethod) else self.prompt_formatter
        return method_type(formatter, requests)

    @property
    def torch_model(self) -> Any:
        return get_torch_model(self.lm)

    @property
    def scoring_mode(self) -> ScoringMode:
        if self.torch_model is None and not is_vllm(self.lm):
            return ScoringMode.PER_CONTINUATION
        return ScoringMode.INCREMENTAL if get_model_type(self.lm) == "causal" else ScoringMode.PER_CONTEXT

    def get_compute_dtype(self) -> str | None:
        """Return the name of the dtype that the model computes in under `patch_model`, or None if it is unknown."""
        if is_vllm(self.lm):
            return format_dtype(self.lm.model.llm_engine.vllm_config.model_config.dtype)
        model = getattr(self.lm, "model", None)
        dtype = getattr(self.lm, "mixed_precision_dtype", None) or getattr(model, "dtype", None)
        return format_dtype(dtype) if isinstance(dtype, torch.dtype) else None

    def get_scorer(self, max_length: int) -> Scorer:
        """Return the scorer for sequences of up to `max_length` tokens. Call and use it under `patch_model`."""
        if (model := self.torch_model) is not None:
            return get_scorer(model, max_length, self.lm.mixed_precision_dtype)
        if is_vllm(self.lm):
            from lm_eval_structured.harness.adapters.vllm_scorer import VLLMScorer  # it imports vLLM

            return VLLMScorer(self.lm)
        return self._harness_scorer

    def get_statement_scorer(self) -> StatementScorer:
        """Return the scorer of a model that is not a language model. Call and use it under `patch_model`."""
        return get_statement_scorer(self.lm)

    @contextmanager
    def patch_model(self) -> Iterator[None]:
        """Within the block, use the model's float32 copy, if any, and the output layer that lm_eval has overwritten.

        See `create_float32_model` and `load_untied_weights`. After the block, `lm` has the model as it was loaded.
        """
        with apply_patches(self._get_model_patches() if isinstance(self.lm, HFLM) else []):
            if (model := self.torch_model) is not None:
                warn_about_slow_dtype(model)
            yield

    @cached_property
    def _harness_scorer(self) -> HarnessScorer:
        return HarnessScorer(self.lm, self.prompt_formatter.tokenizer)

    def _get_model_patches(self) -> list[Patch]:
        """Return the patches of `patch_model`. They are cached on `lm`, and rebuilt if its model has changed."""
        cached = vars(self.lm).get("_structured_patches")
        if cached is None or (cached.patches and cached.model_state != compute_model_state(self.lm.model)):
            cached = self.lm._structured_patches = None  # frees the previous copy first
            patches = self._build_model_patches()
            model_state = compute_model_state(self.lm.model) if patches else None
            cached = self.lm._structured_patches = _ModelPatches(model_state, patches)
        return cached.patches

    def _build_model_patches(self) -> list[Patch]:
        patches = []
        if self.torch_model is not None and (model := create_float32_model(self.lm, self.model_arguments)) is not None:
            patches.append(Patch(self.lm, "_model", model))
        with apply_patches(patches):
            weight_patches = load_untied_weights(self.lm, self.model_arguments)
        if weight_patches:
            logger.warning(
                "lm_eval has overwritten this model's output layer. It is restored for tagging and Yes/No tasks; "
                "other tasks need --model hf-structured to get correct results."
            )
        return patches + weight_patches


def get_torch_model(lm: Any) -> Any:
    """Return the transformers model of an `HFLM`, or None if `lm` overrides the forward call."""
    if not isinstance(lm, HFLM):
        return None
    model_call = type(lm)._model_call
    # The override of `hf-mistral3` only drops a check of the model's class.
    is_standard = model_call is HFLM._model_call or model_call.__qualname__ == "Mistral3LM._model_call"
    return lm.model if is_standard and isinstance(lm.model, torch.nn.Module) and hasattr(lm.model, "dtype") else None


def _get_family(lm: Any, model_arguments: Mapping[str, Any]) -> Family:
    """Return the family of `lm`'s model. Reject `hf` with a model that only `hf-structured` loads correctly."""
    if not isinstance(lm, HFLM):
        return "lm"
    if hasattr(lm, "family"):
        return lm.family
    name = lm.pretrained if isinstance(lm.pretrained, str) else None
    family = resolve_family(lm.config, name, model_arguments)
    if family != "lm" and not getattr(lm, "loads_encoders", False):
        raise UserError(
            f"{name or 'The model'} is {FAMILY_NAMES[family]}, which --model hf treats as a language model. "
            "Use --model hf-structured."
        )
    return family


def _require_supported_model(lm: Any) -> None:
    if is_lm_instance(lm, "lm_eval.models.gguf", "GGUFLM"):
        raise UserError(
            "--model gguf sends neither token ids nor a token limit, so its results would be wrong. To score a GGUF "
            "file, use --model hf --model_args pretrained=DIRECTORY,gguf_file=NAME. To run the `_generate` tasks on "
            "llama.cpp's server, use --model local-chat-completions."
        )
    if isinstance(config := getattr(lm, "_config", None), PretrainedConfig):
        model_class = type(unwrap_peft_model(getattr(lm, "model", None))).__name__
        require_language_model(config, getattr(lm, "backend", "causal"), model_class)


def _reject_duplicate_shards(lm: Any) -> None:
    """Reject `hf` on several machines, where its ranks repeat. Warn if it does not shard the documents at all."""
    accelerator = getattr(lm, "accelerator", None)
    if accelerator is None or accelerator.num_processes == 1 or getattr(lm, "shards_across_machines", False):
        return
    if (getattr(lm.model, "tp_size", None) or 1) > 1:  # with tp_plan, all processes must run all documents
        return
    if int(os.environ.get("LOCAL_WORLD_SIZE", accelerator.num_processes)) < accelerator.num_processes:
        raise UserError("Across machines, --model hf would score the same documents twice. Use --model hf-structured.")
    if lm.world_size == 1:
        logger.warning("With --model hf, each of these processes does all the work. Use --model hf-structured.")
