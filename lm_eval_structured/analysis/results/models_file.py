"""The YAML file of `report --models`, which overrides the name, family, size and training step of models."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError, field_validator

from lm_eval_structured.config.validation import format_validation_error, get_invalid_field
from lm_eval_structured.data.readers.text_io import read_text
from lm_eval_structured.data.readers.yaml_nodes import compose_yaml, locate_node
from lm_eval_structured.utils.errors import UserError

_SUFFIX_EXPONENTS = {"K": "e3", "M": "e6", "B": "e9", "T": "e12"}
_FORMAT_HINT = "The file maps each model to any of: name, family, size, step."


class ModelMetadata(BaseModel, extra="forbid"):
    name: str | None = None
    family: str | None = None
    size: int | None = Field(None, gt=0)  # Number of parameters.
    step: int | None = Field(None, ge=0)

    @field_validator("size", "step", mode="before")
    @classmethod
    def _parse_count(cls, text: Any) -> int | None:
        if not text:
            return None
        try:
            return round(float(text[:-1].strip() + _SUFFIX_EXPONENTS.get(text[-1].upper(), text[-1])))
        except ValueError, OverflowError, LookupError, TypeError:
            raise ValueError(f"expected a number such as 70000000, 70M or 1.4B, got {text!r}") from None


def read_models_file(path: Path) -> dict[str, ModelMetadata]:
    """Return the metadata of each model in `path`. Scalars are read as strings, so `no` and `2.0` are valid names."""
    root = compose_yaml(path, read_text(path.expanduser()))
    if root is None:
        return {}
    return {model: _parse_model_entry(path, model, node) for model, node in _parse_mapping(path, root).items()}


def _parse_model_entry(path: Path, model: str, entry: yaml.Node) -> ModelMetadata:
    nodes = _parse_mapping(path, entry)
    for key, node in nodes.items():
        if not isinstance(node, yaml.ScalarNode):
            raise UserError(f"{locate_node(path, node)}: `{key}` takes a single value, not a list or a mapping.")
    try:
        return ModelMetadata.model_validate({key: node.value for key, node in nodes.items()})
    except ValidationError as error:
        location = locate_node(path, nodes[get_invalid_field(error)])
        raise UserError(f"{location}: {model}: {format_validation_error(error)}. {_FORMAT_HINT}") from None


def _parse_mapping(path: Path, node: yaml.Node) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise UserError(f"{locate_node(path, node)}: expected a mapping. {_FORMAT_HINT}")
    values: dict[str, yaml.Node] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{locate_node(path, key)}: a key must be a string. {_FORMAT_HINT}")
        if key.value in values:
            raise UserError(f"{locate_node(path, key)}: the key `{key.value}` occurs twice.")
        values[key.value] = value
    return values
