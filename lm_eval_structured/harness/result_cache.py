"""`--use_cache` with keys that identify the model: for the plugin's tasks and for `hf-structured`."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.statement_models import describe_sentence_transformer
from lm_eval_structured.methods.base import Method
from lm_eval_structured.utils.log import logger

_WEIGHT_SAMPLE_SIZE = 4096  # elements hashed from each tensor
# Substrings of the names of settings that cannot change a result.
_IGNORED_SETTINGS = (
    *("batch", "concurrent", "retries", "timeout", "rank", "world_size"),
    *("header", "api_key", "auth", "memory"),
)
# The attributes of an `HFLM` that can change the result of a request of lm_eval's own tasks.
_HF_SETTINGS = (
    *("backend", "max_length", "truncation", "add_bos_token", "prefix_token_id", "think_end_token"),
    *("softmax_dtype", "mixed_precision_dtype"),
)


class ResultCache:
    def __init__(self, adapter: LMAdapter, method: Method) -> None:
        self._database = adapter.lm.cache_hook.dbdict
        self._method = method
        if self._database is not None and not _is_identifiable(adapter):
            logger.warning("Not using the cache: no setting identifies the model. Pass --metadata model=NAME.")
            self._database = None
        if self._database is not None:
            self._identity = _compute_digest([version("lm-eval-structured"), *_get_backend_identity(adapter)])

    def get_response(self, request: Any) -> str | None:
        return None if self._database is None else self._database.get(self._compute_key(request))

    def store_response(self, request: Any, response: str) -> None:
        if self._database is not None:
            self._database[self._compute_key(request)] = response  # the database commits immediately

    def _compute_key(self, request: Any) -> str:
        return _compute_digest([self._identity, self._method.get_cache_key(request)])


def prefix_cache_keys(lm: Any, database: Any) -> None:
    """Prefix the keys of `database`, the `SqliteDict` of `--use_cache`, with the identity of the `HFLM` `lm`."""
    generation_config = getattr(lm.model, "generation_config", None)
    settings = [getattr(lm, name) for name in _HF_SETTINGS], generation_config and generation_config.to_diff_dict()
    identity = [version("lm-eval-structured"), settings, _get_tokenizer_identity(lm.tokenizer)]
    prefix = _compute_digest([*identity, *_get_model_identity(lm.model)])
    database.encode_key = lambda key: f"{prefix}:{key}"


def _is_identifiable(adapter: LMAdapter) -> bool:
    """Return whether the model has weights in this process to hash, or a string setting that can name it."""
    has_name = any(isinstance(value, str) for name, value, _ in _collect_settings(adapter) if name != "tokenizer")
    return has_name or isinstance(getattr(adapter.lm, "model", None), torch.nn.Module)


def _get_backend_identity(adapter: LMAdapter) -> Iterator[object]:
    """Yield the values that identify the model. Without them, one model could read another's cached results."""
    lm = adapter.lm
    if tokenizer := adapter.pretrained_tokenizer:
        yield _get_tokenizer_identity(tokenizer)
    yield adapter.settings.generation_kwargs, adapter.get_compute_dtype()
    yield type(lm).__module__, type(lm).__qualname__
    if isinstance(model := getattr(lm, "model", None), torch.nn.Module):
        yield from _get_model_identity(model)
        yield getattr(lm, "revision", None)
    if (sentence_transformer := getattr(lm, "sentence_transformer", None)) is not None:
        yield describe_sentence_transformer(lm)
        yield [_hash_weight(weight) for weight in sentence_transformer.state_dict().values()]
    if adapter.torch_model is None:
        yield list(_collect_settings(adapter))
        yield _find_hub_commit(adapter)


def _get_tokenizer_identity(tokenizer: Any) -> object:
    return sorted(tokenizer.get_vocab().items()), tokenizer.eos_token_id


def _get_model_identity(model: Any) -> Iterator[object]:
    yield model.config.to_dict() if hasattr(model, "config") else None
    yield list(map(vars, getattr(model, "peft_config", {}).values()))
    for name, value in model.state_dict().items():
        yield name, _hash_weight(value)


def _hash_weight(value: Any) -> object:
    """Hash a sample of a state dict's `value`. A quantized tensor, such as torchao's, is hashed by its parts."""
    if is_traceable_wrapper_subclass(value):
        names, _ = value.__tensor_flatten__()
        return type(value).__name__, [_hash_weight(getattr(value, name)) for name in names]
    if isinstance(value, tuple):
        return list(map(_hash_weight, value))
    if not isinstance(value, torch.Tensor):
        return repr(value)
    if value.is_meta:
        return None
    sample = value.flatten()[:: value.numel() // _WEIGHT_SAMPLE_SIZE | 1]
    if sample.is_quantized:
        sample = sample.dequantize()
    return value.dtype, hashlib.sha256(sample.float().cpu().numpy().tobytes()).hexdigest()


def _collect_arguments(adapter: LMAdapter) -> dict[str, Any]:
    """Merge the `LM`'s attributes, its `model_args` and those of --model_args. Later values take precedence."""
    model_args = vars(adapter.lm).get("model_args")
    return vars(adapter.lm) | (model_args if isinstance(model_args, dict) else {}) | dict(adapter.model_arguments)


def _find_hub_commit(adapter: LMAdapter) -> str | None:
    """Return the commit that `revision` resolved to when the model's configuration was loaded, or None."""
    name = getattr(getattr(adapter.lm, "_config", None), "name_or_path", "")
    revision = _collect_arguments(adapter).get("revision")
    with suppress(ValueError):  # `name` is not a repository id
        file = try_to_load_from_cache(name, "config.json", revision=str(revision or "main"))
        return Path(file).parent.name if isinstance(file, str) else None
    return None


def _collect_settings(adapter: LMAdapter) -> Iterator[tuple[str, object, object]]:
    """Yield (name, value, weight file stats) for each scalar argument that is not in `_IGNORED_SETTINGS`."""
    for name, value in sorted(_collect_arguments(adapter).items()):
        if isinstance(value, str | int | float) and not any(part in name for part in _IGNORED_SETTINGS):
            yield name, value, _stat_weight_files(value)


def _stat_weight_files(value: object) -> list[object]:
    """Return the name, size and mtime of each weight file if `value` is a directory, since they can be overwritten."""
    if not isinstance(value, str) or not os.path.isdir(value):  # noqa: PTH112 (Path raises on long texts)
        return []
    files = sorted(file for pattern in ("*.safetensors", "*.bin", "*.gguf") for file in Path(value).glob(pattern))
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _compute_digest(value: object) -> str:
    text = json.dumps(value, default=lambda item: sorted(item) if isinstance(item, set) else repr(item))
    return hashlib.sha256(text.encode()).hexdigest()
