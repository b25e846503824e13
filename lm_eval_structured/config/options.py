"""Validates a task's configuration: the sections of its YAML file, and its options merged with `--metadata`."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lm_eval_structured.config.task_registry import find_defining_file
from lm_eval_structured.config.validation import format_validation_error, get_invalid_field
from lm_eval_structured.utils.errors import UserError, find_closest_match
from lm_eval_structured.utils.log import logger


def parse_section[Model: BaseModel](model_class: type[Model], config: Mapping[str, Any], key: str) -> Model:
    """Validate `config[key]` as a `model_class`. Relative paths in it are relative to the YAML file that sets `key`."""
    file = _find_source_file(config, key)
    try:
        return model_class.model_validate(config.get(key), context={"directory": file.parent} if file else None)
    except ValidationError as error:
        raise UserError(f"{file or config['task']}: {format_validation_error(error, key)}.") from None


def _find_source_file(config: Mapping[str, Any], key: str) -> Path | None:
    """Return the YAML file that sets `key`, or None if the task was given as a dictionary."""
    task_file = Path(config.get("metadata", {}).get("config_source", ""))
    return find_defining_file(key, task_file) if task_file.is_file() else None


class TaskOptions(BaseModel):
    """Base class of a task's options. Each field's `description` names its valid values, for the error message."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)
    key: ClassVar[str]  # the key of the options in the YAML file and in `--metadata`
    path_options: ClassVar[tuple[str, ...]] = ()  # the options whose values are file paths

    @classmethod
    def from_task_config(cls, config: Mapping[str, Any]) -> Self:
        """Read the options of the task's YAML file, and override them with those of `--metadata`.

        A relative path in a YAML file is relative to that file.
        """
        yaml_options = config.get(cls.key)
        if isinstance(yaml_options, Mapping) and (file := _find_source_file(config, cls.key)):
            resolved_paths = {
                name: str(file.parent / Path(yaml_options[name]).expanduser())
                for name in cls.path_options
                if isinstance(yaml_options.get(name), str)
            }
            config = {**config, cls.key: {**yaml_options, **resolved_paths}}
        return cls.merge_layers(config, config.get("metadata", {}))

    @classmethod
    def merge_layers(cls, *layers: Mapping[str, Any]) -> Self:
        """Read `{key: {name: value}}` and `{"key.name": value}` from each layer. Later layers override earlier ones."""
        values: dict[str, Any] = {}
        for layer in layers:
            nested = layer.get(cls.key, {})
            if not isinstance(nested, Mapping):
                raise UserError(
                    f"`{cls.key}` must hold options by name, as in --metadata {cls.key}.size=100, not {nested!r}."
                )
            values |= nested
            values |= {name.partition(".")[2]: value for name, value in layer.items() if name.startswith(f"{cls.key}.")}
        for name in layers[-1]:
            if name in cls.model_fields or _is_misspelling(name.partition(".")[0], cls.key):
                logger.warning("The option `%s` is ignored. Task options go under `%s`.", name, cls.key)
        if unknown_names := [str(name) for name in values if name not in cls.model_fields]:
            suggestion = find_closest_match(unknown_names[0], cls.model_fields)
            raise UserError(
                f"Unknown option `{cls.key}.{unknown_names[0]}`. Did you mean `{suggestion}`? "
                f"The options are: {', '.join(cls.model_fields)}."
            )
        try:
            return cls(**values)
        except ValidationError as error:
            name = get_invalid_field(error)
            expected = cls.model_fields[name].description
            raise UserError(f"The option `{cls.key}.{name}` takes {expected}, not {values[name]!r}.") from None

    def warn_unused_options(self, task_name: str, option_names: Iterable[str], intended_task_name: str) -> None:
        """Log a warning for each of `option_names` that is set, although only `intended_task_name` reads it.

        This is not an error, because all tasks of one `lm_eval` command share one `--metadata`.
        """
        for name in option_names:
            if getattr(self, name) is not None:
                logger.warning(
                    "%s does not read the option `%s.%s`, which is for %s.",
                    task_name,
                    self.key,
                    name,
                    intended_task_name,
                )


def _is_misspelling(name: str, expected: str) -> bool:
    return name != expected and bool(difflib.get_close_matches(name.lower(), [expected], cutoff=0.8))
