"""Construction of prompt formatters from an lm_eval `LM` and the command-line settings."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import resolve_max_length
from transformers import AutoTokenizer

from lm_eval_structured.engine.model_utils import is_yes_no_encoder
from lm_eval_structured.harness.adapters.chat_template import render_chat
from lm_eval_structured.harness.compat import HUB_ARGUMENTS, is_lm_instance, is_vllm
from lm_eval_structured.methods.classification.tuning_record import BASE_MODEL_KEY, MetaTuningRecord
from lm_eval_structured.prompting.formatter import ModelType, PromptConfig, PromptFormatter
from lm_eval_structured.prompting.generation_formatter import GenerationFormatter
from lm_eval_structured.utils.errors import UserError

_NON_MODEL_KEYS = {"structured", "zsc", "config_source", "system", BASE_MODEL_KEY}
_CHAT_APIS = (
    ("lm_eval.models.openai_completions", "LocalChatCompletion"),
    ("lm_eval.models.anthropic_llms", "AnthropicChat"),
)


def find_meta_tuning_record(lm: Any, model_arguments: Mapping[str, Any]) -> MetaTuningRecord | None:
    """Return the meta-tuning record of `lm`'s model, or None. An adapter's record includes its base model's."""
    hub_arguments = {name: value for name in HUB_ARGUMENTS if (value := model_arguments.get(name))}
    hub_arguments["revision"] = str(getattr(lm, "revision", None) or model_arguments.get("revision") or "main")
    adapter_name = getattr(lm, "peft", None) or model_arguments.get("lora_local_path")
    loaded_name = getattr(getattr(lm, "model", None), "name_or_path", None)
    names = [adapter_name, model_arguments.get("pretrained"), loaded_name]
    # A served model name can be arbitrary. Use it only if it is also the tokenizer's name, or a local directory.
    served_name = model_arguments.get("model")
    if isinstance(served_name, str) and (served_name == _get_tokenizer_name(lm) or Path(served_name).is_dir()):
        names.append(served_name)
    for name in dict.fromkeys(name for name in names if name and isinstance(name, str)):
        with suppress(OSError):  # `name` is neither a directory nor a repository: a GGUF file, for example
            if record := MetaTuningRecord.find_in_model(name, **hub_arguments):
                return record
    return None


def _get_tokenizer_name(lm: Any) -> str | None:
    return getattr(getattr(lm, "tokenizer", None), "name_or_path", None)


class RunSettings(NamedTuple):
    """The command-line settings that apply to every prompt."""

    system_instruction: str | None = None
    is_chat: bool = False  # --apply_chat_template
    is_multiturn: bool = True  # --fewshot_as_multiturn
    metadata: Mapping[str, Any] = {}  # --metadata, into which lm_eval merges --model_args
    generation_kwargs: Mapping[str, Any] = {}  # --gen_kwargs

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.metadata.items() if name.partition(".")[0] not in _NON_MODEL_KEYS}


def find_tokenizer(lm: Any, model_arguments: Mapping[str, Any]) -> Any:
    """Return the transformers tokenizer of `lm`'s model, or None if there is none."""
    if hasattr(tokenizer := getattr(lm, "tokenizer", None), "added_tokens_decoder"):
        return tokenizer
    tokenizer_name = model_arguments.get("tokenizer")
    try:
        name = tokenizer_name or model_arguments.get("pretrained")  # an API's model name need not exist on the Hub
        return AutoTokenizer.from_pretrained(name) if name else None
    except OSError as error:
        if tokenizer_name:
            raise UserError(f"Could not load the tokenizer {tokenizer_name}: {error}") from None
        return None


def get_model_type(lm: Any) -> ModelType:
    if isinstance(lm, HFLM) and is_yes_no_encoder(lm.config):
        if not getattr(lm, "loads_encoders", False):
            raise UserError("--model hf loads an encoder without its Yes/No head. Use --model hf-structured.")
        return "encoder"
    return "encoder-decoder" if getattr(lm, "backend", None) == "seq2seq" else "causal"


def build_prompt_formatter(lm: Any, tokenizer: Any, settings: RunSettings) -> PromptFormatter:
    """Return the formatter of scoring prompts. `tokenizer` is the result of `find_tokenizer`."""
    if tokenizer is None:
        raise UserError(
            "Labels are scored token by token, but this backend has no Hugging Face tokenizer. "
            "Name the model's tokenizer with --metadata tokenizer=NAME."
        )
    render = partial(render_chat, lm, tokenizer, continue_final_message=True) if settings.is_chat else None
    formatter = _create_formatter(PromptFormatter, lm, tokenizer, settings)
    return replace(formatter, render_chat=render, **_build_common_fields(lm, settings))


def build_generation_formatter(lm: Any, tokenizer: Any, settings: RunSettings) -> GenerationFormatter:
    """Return the formatter of generation prompts, for which `tokenizer` may be None."""
    if get_model_type(lm) == "encoder":
        raise UserError(
            f"Generation is not supported by the encoder model {lm.config.name_or_path}. "
            "Use a `zsc` task with zsc.mode=score."
        )
    if not settings.is_chat and any(is_lm_instance(lm, *chat_api) for chat_api in _CHAT_APIS):
        raise UserError(f"{type(lm).__name__} is a chat API. Pass --apply_chat_template.")
    render = partial(render_chat, lm, tokenizer, continue_final_message=False) if settings.is_chat else None
    if tokenizer is None:
        return GenerationFormatter(max_length=sys.maxsize, render_chat=render, **_build_common_fields(lm, settings))
    formatter = _create_formatter(GenerationFormatter, lm, tokenizer, settings)
    return replace(formatter, render_chat=render, **_build_common_fields(lm, settings))


def has_optional_bos_setting(lm: Any) -> bool:
    """Return whether `lm.add_bos_token` is None unless the user set it. APIs and sglang default to False."""
    return isinstance(lm, HFLM) or is_vllm(lm)


def _create_formatter[Formatter: PromptConfig](
    formatter_type: type[Formatter], lm: Any, tokenizer: Any, settings: RunSettings
) -> Formatter:
    """Return a `formatter_type` with the `max_length` and BOS tokens of `lm`."""
    max_length = getattr(lm, "max_length", None) or resolve_max_length(None, tokenizer)
    add_bos_token = getattr(lm, "add_bos_token", None)
    if not add_bos_token and not has_optional_bos_setting(lm):
        add_bos_token = settings.model_arguments.get("add_bos_token")
    formatter = formatter_type.from_tokenizer(tokenizer, max_length, get_model_type(lm), add_bos_token)
    prefix_token_id = getattr(lm, "custom_prefix_token_id", None)
    return formatter if prefix_token_id is None else replace(formatter, bos_token_ids=(prefix_token_id,))


def _build_common_fields(lm: Any, settings: RunSettings) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "model_type": get_model_type(lm),
        "system_instruction": settings.system_instruction,
        "is_multiturn": settings.is_multiturn,
    }
    if record := find_meta_tuning_record(lm, settings.model_arguments):
        fields |= {"tuned_prompt": record.prompt, "groups_seen": record.groups_seen}
    return fields
