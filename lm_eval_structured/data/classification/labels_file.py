"""Reader for `labels.yaml`, which lists label names or maps each label to its descriptions."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from lm_eval_structured.data.classification.label_config import LabelConfig, parse_label, parse_labels
from lm_eval_structured.data.readers.text_io import read_numbered_lines
from lm_eval_structured.data.readers.yaml_nodes import compose_yaml, locate_node
from lm_eval_structured.data.tagging.loader import MAX_LABELS
from lm_eval_structured.utils.errors import UserError

LabelsArgument = str | Path | Mapping[str, Any] | Iterable[str]

_FORMAT_ADVICE = (
    "Write each label as `label: description` or `label: {questions: ..., statements: ...}`, "
    "or write every label as `- label`."
)
_WRAPPER_KEYS = {"labels", "label_names", "classes", "categories", "questions"}
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f\u037e]")
_HASHTAG = re.compile(r"[ \t]+#[^\s#]")


def load_labels(labels: LabelsArgument) -> dict[str, LabelConfig]:
    """Return the config of each label. `labels` is the path of a labels file, or such a file's content as values."""
    if isinstance(labels, str | Path):
        return read_labels_file(Path(labels))
    try:
        return parse_labels(labels)
    except ValueError as error:
        raise UserError(f"Invalid labels: {error}.") from None


def read_labels_file(file: Path) -> dict[str, LabelConfig]:
    """Return the config of each label in `file`. Labels are read verbatim, so `yes`, `1` and `null` are strings."""
    text = "\n".join(line for _, line in read_numbered_lines(file))
    root = compose_yaml(file, text)
    if not isinstance(root, yaml.CollectionNode) or not root.value:
        location = locate_node(file, root) if root else f"{file}, line 1"
        raise UserError(f"{location}: the file has no labels. {_FORMAT_ADVICE}")
    entries = root.value if isinstance(root, yaml.MappingNode) else [(node, None) for node in root.value]
    labels: dict[str, LabelConfig] = {}
    previous_value_node = None
    for key, value_node in entries:
        location = locate_node(file, key)
        if not isinstance(key, yaml.ScalarNode) or not (label := key.value.strip()):
            raise UserError(f"{location}: expected the name of a label. {_FORMAT_ADVICE}")
        _check_hashtag(file, text, key)
        _check_merged_labels(location, key, is_only_item=value_node is None and len(entries) == 1)
        _check_unindented_field(location, key, previous_value_node)
        previous_value_node = value_node
        if label in labels:
            raise UserError(f"{location}: the label `{label}` occurs twice. Merge its entries.")
        if len(labels) == MAX_LABELS:
            raise UserError(f"{location}: `{label}` exceeds the limit of {MAX_LABELS:,} labels.")
        if value_node is not None and _is_wrapper(label, value_node, is_only_key=len(entries) == 1):
            raise UserError(
                f"{location}: `{label}` seems to list labels, but every top-level key is a label. {_FORMAT_ADVICE}"
            )
        value = {} if value_node is None else _convert_value(file, text, value_node)
        try:
            labels[label] = parse_label(label, value)
        except ValueError as error:
            raise UserError(f"{location}: {error}. {_FORMAT_ADVICE}") from None
    return labels


def _check_merged_labels(location: str, key: yaml.ScalarNode, is_only_item: bool) -> None:
    """Reject an unquoted `key` that YAML has joined from several lines, or a list's only item if it has commas."""
    if not key.style and (key.start_mark.line != key.end_mark.line or (is_only_item and "," in key.value)):
        raise UserError(
            f"{location}: YAML reads `{key.value}` as one label. Write each label as `- label` on its own line, "
            "with equal indentation."
        )


def _check_unindented_field(location: str, key: yaml.ScalarNode, previous_value_node: yaml.Node | None) -> None:
    """Reject an unquoted top-level `key` that names a field which the preceding label's mapping does not have."""
    if key.style or key.value not in LabelConfig._fields or not isinstance(previous_value_node, yaml.MappingNode):
        return
    if all(field.value != key.value for field, _ in previous_value_node.value):
        raise UserError(
            f"{location}: `{key.value}` is not indented, so YAML reads it as a label. Indent it under its label, or "
            "put it in quotation marks if it is a label."
        )


def _is_wrapper(key: str, node: yaml.Node, is_only_key: bool) -> bool:
    """Return whether `key` heads a list of labels, as in `labels: [billing, delivery]`, and is not a label itself."""
    is_wrapper_key = key.lower() in _WRAPPER_KEYS
    if isinstance(node, yaml.MappingNode):
        return is_wrapper_key and not any(field.value in LabelConfig._fields for field, _ in node.value)
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        return is_wrapper_key
    has_question = any(_QUESTION_MARK.search(item.value) for item in items)
    is_only_list = is_only_key and len(items) > 1
    if is_wrapper_key:
        return is_only_list or not has_question
    return is_only_list and not has_question


def _convert_value(file: Path, text: str, node: yaml.Node) -> str | list[str] | dict[str, str | list[str]]:
    """Convert the `node` under a label to a `value` of `parse_label`."""
    if not isinstance(node, yaml.MappingNode):
        return _convert_strings(file, text, node)
    fields: dict[str, str | list[str]] = {}
    for key, value in node.value:
        field = _convert_string(file, text, key)
        if field in fields:
            raise UserError(f"{locate_node(file, key)}: the key `{field}` occurs twice in one label. Use one list.")
        fields[field] = _convert_strings(file, text, value)
    return fields


def _convert_strings(file: Path, text: str, node: yaml.Node) -> str | list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [_convert_string(file, text, item) for item in node.value]
    return _convert_string(file, text, node)


def _convert_string(file: Path, text: str, node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise UserError(
            f"{locate_node(file, node)}: this is not a description. Quote one that holds a colon. {_FORMAT_ADVICE}"
        )
    _check_hashtag(file, text, node)
    return "" if node.tag.endswith(":null") else node.value.strip()


def _check_hashtag(file: Path, text: str, node: yaml.ScalarNode) -> None:
    """Reject an unquoted `node` that is followed by a hashtag, which YAML reads as the start of a comment."""
    if not node.style and not node.value.endswith("?") and _HASHTAG.match(text, node.end_mark.index):
        raise UserError(f"{locate_node(file, node)}: YAML would end this text at `#`. Put it in quotation marks.")
