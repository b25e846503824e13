"""Rejection of checkpoints that would load as a language model but are not one."""

import re
from typing import Any

from torch import nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from lm_eval_structured.engine.model_utils import is_yes_no_encoder
from lm_eval_structured.utils.errors import UserError

_OTHER_HEAD = re.compile(r"(For\w*(Classification|QuestionAnswering\w*|MultipleChoice|Retrieval)|Reward\w*Model)$")
_ADVICE = (
    "Use a causal or encoder-decoder language model, or an encoder trained by `lm-eval-structured meta-tune`. "
    "For an NLI, embedding or reranker model, set the `hf-structured` argument scorer=nli, embedding or reranker."
)


def require_language_model(config: Any, backend: str, model_class: str | None = None) -> None:
    """Raise a `UserError` unless the checkpoint of `config` is a language model of the type `backend`.

    `backend` is `HFLM.backend`: "causal" or "seq2seq". `model_class` is the name of the loaded model's class. An
    encoder with a Yes/No head is accepted.
    """
    if is_yes_no_encoder(config):
        return
    name = config.name_or_path or f"This {config.model_type} model"
    for architecture in filter(None, [*(config.architectures or ()), model_class]):
        if _OTHER_HEAD.search(architecture):
            raise UserError(f"{name} is a {architecture}, whose head would be dropped on loading. {_ADVICE}")
    if model_class is not None and _is_base_model(config, model_class):
        raise UserError(f"{name} is a {model_class}, which has no output layer. Pass the whole language model.")
    if backend == "causal" and not is_causal(config):
        raise UserError(f"{name} is not a causal language model: its tokens attend to later tokens. {_ADVICE}")
    for architecture in config.architectures or ():
        if _is_missing_lm_head(config, architecture):
            raise UserError(f"{name} is a {architecture}, so its output layer would have random weights. {_ADVICE}")


def is_causal(config: Any) -> bool:
    if config.is_encoder_decoder:
        return False
    text_config = config.get_text_config()
    if getattr(text_config, "use_bidirectional_attention", None) in (True, "all"):
        return False
    if getattr(text_config, "is_causal", None) is False or getattr(config, "attn_type", None) == "bi":  # XLNet
        return False
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return bool(getattr(config, "is_decoder", False) or getattr(config, "causal", False))
    return True


def _is_missing_lm_head(config: Any, architecture: str) -> bool:
    """Return whether `architecture` is only an encoder, or a base model without tied word embeddings."""
    if architecture.endswith("EncoderModel"):
        return True
    return _is_base_model(config, architecture) and not getattr(config, "tie_word_embeddings", False)


def _is_base_model(config: Any, architecture: str) -> bool:
    is_remote_code = bool(getattr(config, "auto_map", None))  # its class names follow no convention
    return not is_remote_code and architecture == type(config).__name__.removesuffix("Config") + "Model"


def require_supported_max_length(model: Any, max_length: int) -> None:
    """Reject a `max_length` beyond the position embeddings of `model`. Rotary and relative positions have no limit."""
    num_positions = getattr(model.config, "max_position_embeddings", None) or max_length
    has_position_embeddings = any(
        isinstance(module, nn.Embedding) and "position" in name for name, module in model.named_modules()
    )
    if has_position_embeddings and max_length > num_positions:
        raise UserError(f"max_length={max_length} exceeds the model's {num_positions} position embeddings.")
