"""Rendering of a backend's chat template, with a fixed date, so that prompts are reproducible."""

import logging
from datetime import datetime
from threading import Lock
from typing import Any

from jinja2 import TemplateError
from transformers.utils import chat_template_utils

from lm_eval_structured.harness.compat import is_api
from lm_eval_structured.prompting.formatter import Message
from lm_eval_structured.prompting.tokenizer import is_mistral_common
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.patching import Patch, apply_patches


class _FixedDatetime(datetime):
    @classmethod
    def now(cls, tz: Any = None) -> Any:
        return datetime(2024, 7, 26, tzinfo=tz)  # the date that Llama 3's templates print without a clock


_PATCHES = [
    Patch(chat_template_utils, "datetime", _FixedDatetime),  # a template's `strftime_now` reads this class
    # This logger warns that special tokens in text are not encoded as such, but `Tokenizer` encodes them.
    Patch(logging.getLogger("transformers.tokenization_mistral_common"), "disabled", True),
]
_patch_lock = Lock()


def render_chat(lm: Any, tokenizer: Any, messages: list[Message], continue_final_message: bool) -> Any:
    """Return the prompt as text, or `messages` for an API that applies the template itself.

    If `continue_final_message`, the last message is the assistant's and stays open.
    """
    is_local = continue_final_message or not is_api(lm)
    if is_local and tokenizer is not None and not tokenizer.chat_template and not is_mistral_common(tokenizer):
        raise UserError(f"--apply_chat_template is set, but {tokenizer.name_or_path} has no chat template.")
    try:
        with _patch_lock, apply_patches(_PATCHES):
            if isinstance(
                text := lm.apply_chat_template(messages, add_generation_prompt=not continue_final_message), str
            ):
                return text
            if not continue_final_message:
                return messages
            return tokenizer.apply_chat_template(messages, tokenize=False, continue_final_message=True)
    except TemplateError as error:
        raise UserError(f"The model's chat template rejects the prompt: {error}") from None
