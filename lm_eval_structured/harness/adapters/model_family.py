"""Recognition of a checkpoint's family: a language model, or an NLI, embedding or reranker model."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from transformers.utils import cached_file

from lm_eval_structured.engine.model_utils import has_classification_head
from lm_eval_structured.engine.scorers.statements import has_entailment_label
from lm_eval_structured.harness.adapters.model_validation import is_causal
from lm_eval_structured.harness.compat import HUB_ARGUMENTS
from lm_eval_structured.methods.classification.schema import Family
from lm_eval_structured.utils.errors import UserError

FAMILY_NAMES = {"nli": "an NLI model", "embedding": "an embedding model", "reranker": "a reranker"}
_FAMILY_BY_CLASS_NAME: dict[str, Family] = {"SentenceTransformer": "embedding", "CrossEncoder": "reranker"}


def resolve_family(config: Any, name: str | None, model_arguments: Mapping[str, Any]) -> Family:
    """Return the family that `model_arguments["scorer"]` names, or else that of the checkpoint.

    `config` is the model's configuration, and `name` its directory or repository, or None for a loaded model.
    """
    has_head = has_classification_head(config)
    if (scorer := model_arguments.get("scorer")) is not None:
        if scorer not in get_args(Family):
            raise UserError(f"Unknown scorer `{scorer}`. Use one of: {', '.join(get_args(Family))}.")
        if scorer == "nli" and not (has_head and config.num_labels > 1):
            raise UserError(
                "scorer=nli needs a classification head with several labels, which this checkpoint does not have."
            )
        if (
            scorer == "reranker"
            and not has_head
            and not is_causal(config)
            and _find_sentence_transformers_class(name, model_arguments) != "CrossEncoder"
        ):
            raise UserError("scorer=reranker needs a trained output layer, which this checkpoint does not have.")
        return scorer
    if has_head and has_entailment_label(config):
        return "nli"
    if class_name := _find_sentence_transformers_class(name, model_arguments):
        return get_sentence_transformers_family(class_name)
    # A decoder with one output is usually a reward model.
    if has_head and config.num_labels == 1 and not is_causal(config):
        return "reranker"
    return "lm"


def require_language_family(family: Family) -> None:
    if family != "lm":
        raise UserError(
            f"This is {FAMILY_NAMES[family]}, which predicts no tokens. It runs only classification, in the mode "
            "`score`. If it is a language model, set the model argument scorer=lm."
        )


def get_sentence_transformers_family(class_name: str) -> Family:
    if class_name not in _FAMILY_BY_CLASS_NAME:
        raise UserError(f"Of sentence-transformers' models, a {class_name} is not supported.")
    return _FAMILY_BY_CLASS_NAME[class_name]


def _find_sentence_transformers_class(name: str | None, model_arguments: Mapping[str, Any]) -> str | None:
    """Return the name of the sentence-transformers class that saved the checkpoint `name`, or None."""
    if name is None:
        return None
    hub_arguments = {key: model_arguments[key] for key in HUB_ARGUMENTS if model_arguments.get(key)}

    def find_file(file_name: str) -> str | None:
        with suppress(OSError):  # a private repository, whose token was given only to the model's constructor
            return cached_file(
                name,
                file_name,
                revision=str(model_arguments.get("revision") or "main"),
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
                **hub_arguments,
            )
        return None

    if find_file("modules.json") is None:
        return None
    config_file = find_file("config_sentence_transformers.json")
    settings = json.loads(Path(config_file).read_bytes()) if config_file else {}
    return settings.get("model_type", "SentenceTransformer")
