"""The descriptions and the name of a label, parsed from task YAML, a labels file or Python values."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from lm_eval_structured.utils.errors import UserError, format_names

QUESTION_TEMPLATE = "Is this text about {name}?"
STATEMENT_TEMPLATE = "This text is about {name}."


class LabelConfig(NamedTuple):
    """What each model family reads for one label. The field names are YAML keys, and no field is empty."""

    questions: tuple[str, ...]  # for language models in the Yes/No modes
    statements: tuple[str, ...]  # for NLI, embedding and reranker models
    name: str  # for language models in choice mode


def parse_labels(labels: Any) -> dict[str, LabelConfig]:
    """Parse `labels`, which is a list of label names or maps each label to a `value` of `parse_label`."""
    if isinstance(labels, Mapping):
        entries = list(labels.items())
    elif _is_collection(labels):
        entries = [(label, {"name": _build_default_name(label)}) for label in _check_label_list(list(labels))]
    else:
        entries = []
    if not entries:
        raise ValueError(
            '`labels` must be a list of label names, or map each label to a question, as in {"sports": "Is this '
            'text about sports?"}'
        )
    return {label: parse_label(label, value) for label, value in entries}


def parse_label(label: str, value: Any) -> LabelConfig:
    """Parse the `value` of `label`: a description, a list of descriptions, or a mapping with keys of `LabelConfig`.

    Descriptions of only one kind serve every model family as written. Without any, the templates apply to the name.
    """
    if isinstance(value, LabelConfig):
        return value
    fields = value if isinstance(value, Mapping) else {"questions": value}
    if unknown_keys := [str(key) for key in fields if key not in LabelConfig._fields]:
        raise ValueError(
            f"the label `{label}` has the unknown key {format_names(unknown_keys)}; "
            "the valid keys are `questions`, `statements` and `name`"
        )
    name = fields.get("name", _build_default_name(label))
    if "name" in fields and not (isinstance(name, str) and name.strip()):
        raise ValueError(f"the `name` of the label `{label}` must be a non-empty string, not {name!r}")
    name = " ".join(name.split())  # a line break would end the name in a choice prompt
    questions = _parse_descriptions(label, fields["questions"]) if "questions" in fields else ()
    statements = _parse_descriptions(label, fields["statements"]) if "statements" in fields else ()
    if not questions and not statements:
        return LabelConfig((QUESTION_TEMPLATE.format(name=name),), (STATEMENT_TEMPLATE.format(name=name),), name)
    return LabelConfig(questions or statements, statements or questions, name)


def get_choice_names(labels: Mapping[str, LabelConfig]) -> dict[str, str]:
    """Return the name of each of `labels` for choice mode, which cannot distinguish labels with equal names."""
    labels_by_name: dict[str, str] = {}
    for label, config in labels.items():
        if config.name in labels_by_name:
            raise UserError(
                f"The labels `{labels_by_name[config.name]}` and `{label}` both have the name `{config.name}`. "
                "Choice mode needs distinct names: set `name` for one of them."
            )
        labels_by_name[config.name] = label
    return {label: name for name, label in labels_by_name.items()}


def _check_label_list(labels: list[Any]) -> list[str]:
    seen_labels: set[str] = set()
    for label in labels:
        if not isinstance(label, str) or not label.strip():
            raise ValueError(f"a label in a list must be a non-empty string, not {label!r}")
        if label in seen_labels:
            raise ValueError(f"the label `{label}` occurs twice")
        seen_labels.add(label)
    return labels


def _parse_descriptions(label: str, value: Any) -> tuple[str, ...]:
    descriptions = tuple(value) if _is_collection(value) else (value,)
    if not descriptions or not all(isinstance(text, str) and text.strip() for text in descriptions):
        raise ValueError(f"the label `{label}` has no description, or one that is empty or not a string")
    return descriptions


def _build_default_name(label: object) -> str:
    return str(label).replace("_", " ").strip() or str(label)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)
