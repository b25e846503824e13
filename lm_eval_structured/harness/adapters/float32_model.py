"""The float32 copy of a half-precision model, on which the plugin's tasks run under `dtype=auto`."""

import copy
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor, nn

from lm_eval_structured.engine.backends.precision import HALF_DTYPES, should_use_float32
from lm_eval_structured.engine.model_state import mark_model_private
from lm_eval_structured.engine.model_utils import unwrap_peft_model
from lm_eval_structured.harness.compat import get_load_arguments, reload_checkpoint
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger


def format_dtype(dtype: torch.dtype | str) -> str:
    return str(dtype).removeprefix("torch.")


def is_auto_dtype(arguments: Mapping[str, Any]) -> bool:
    """Return whether the `hf` model `arguments` specify no dtype."""
    requested = arguments.get("dtype"), arguments.get("torch_dtype"), arguments.get("mixed_precision_dtype")
    return all(dtype in (None, "auto") for dtype in requested)


def create_float32_model(lm: Any, model_arguments: Mapping[str, Any]) -> Any:
    """Return a float32 copy of `lm.model`, or None if the model is to run as it was loaded."""
    model, arguments = lm.model, get_load_arguments(lm, model_arguments)
    if model.dtype not in HALF_DTYPES or lm.mixed_precision_dtype is not None:
        return None
    is_loaded_by_name = "pretrained" in arguments and isinstance(lm.pretrained, str)
    is_cast_after_loading = lm.config.dtype not in (None, model.dtype)
    if not is_loaded_by_name or is_cast_after_loading or not is_auto_dtype(arguments):
        return None
    is_convertible = _is_convertible(model)
    if lm.world_size > 1:  # all processes must compute in one dtype
        is_convertible = all(gather_object([is_convertible]))
    if not is_convertible:
        logger.info("Computing in %s: the model is quantized, or too large for float32.", format_dtype(model.dtype))
        return None
    logger.info("Computing in float32. Pass dtype=%s for the checkpoint's precision.", format_dtype(model.dtype))
    return _copy_to_float32(model, _load_stored_tensors(lm, arguments))


def _is_convertible(model: Any) -> bool:
    """Return whether `model` is neither quantized nor offloaded, and is small enough to be copied to float32."""
    if getattr(model, "is_quantized", False):
        return False
    parameter_counts: Counter[torch.device] = Counter()
    for parameter in model.parameters():
        if type(parameter) is not nn.Parameter or parameter.is_meta:  # quantized or offloaded
            return False
        parameter_counts[parameter.device] += parameter.numel()
    return should_use_float32(parameter_counts)


def _load_stored_tensors(lm: Any, arguments: Mapping[str, Any]) -> dict[str, Tensor]:
    """Return the checkpoint's tensors in float32. They may have more precision than its configured dtype."""
    try:
        checkpoint = reload_checkpoint(lm, arguments, torch.float32)
    except OSError as error:
        raise UserError(f"Could not read {lm.pretrained} again for float32: {error}. Pass dtype=float32.") from None
    return dict(chain(checkpoint.named_parameters(remove_duplicate=False), checkpoint.named_buffers()))


def _copy_to_float32(model: Any, stored: Mapping[str, Tensor]) -> Any:
    """Copy `model` to float32, with its adapters, hooks and in-memory edits. `stored` has the checkpoint's tensors."""
    base_model = unwrap_peft_model(model)
    names = {id(tensor): name for name, tensor in chain(base_model.named_parameters(), base_model.named_buffers())}
    replacements: dict[int, Any] = {}  # the memo of `deepcopy`: maps a tensor's `id` to its float32 copy
    for tensor in chain(model.parameters(), model.buffers()):
        if tensor.dtype in HALF_DTYPES:
            name = names.get(id(tensor), "").replace(".base_layer", "")  # PEFT wraps the layers that it adapts
            replacements[id(tensor)] = _convert_tensor(tensor, stored.get(name))
    float32_model = copy.deepcopy(model, replacements)
    float32_model.config.dtype = torch.float32
    mark_model_private(float32_model)
    return float32_model


def _convert_tensor(tensor: Tensor, stored: Tensor | None) -> Tensor:
    """Return `tensor` in float32. Use the checkpoint's `stored` values, unless a parameter has been modified."""
    is_parameter = isinstance(tensor, nn.Parameter)
    source = tensor.detach()
    if stored is not None and stored.ndim > 0:
        stored = stored[: len(tensor)]  # with `peft`, lm_eval truncates the embedding to the tokenizer's size
    if stored is not None and stored.shape == tensor.shape:
        stored = stored.detach().to(tensor.device)
        # A buffer, such as a rotary embedding table, may have been computed in half precision and not only rounded.
        if not is_parameter or torch.equal(stored.to(tensor.dtype), source):
            source = stored
    return nn.Parameter(source.float(), tensor.requires_grad) if is_parameter else source.float()
