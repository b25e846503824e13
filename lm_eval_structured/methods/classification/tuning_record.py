"""Reads and writes `meta_tuning.json`, which records a meta-tuned model's training datasets and prompt format."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lm_eval_structured.config.validation import format_validation_error
from lm_eval_structured.methods.classification.schema import PromptName
from lm_eval_structured.utils.errors import UserError

RECORD_FILE = "meta_tuning.json"
CONFIG_KEY = "meta_tuning"  # the key of the record's copy in the model's `config.json`
BASE_MODEL_KEY = "meta_tuning_base"  # a --metadata key that marks the model as a meta-tuning experiment's baseline
FORMAT_VERSION = 1


class MetaTuningRecord(BaseModel):
    """The contents of `meta_tuning.json`. The field names are the file's keys."""

    model_config = ConfigDict(frozen=True)
    format_version: int = FORMAT_VERSION
    base_model: str
    prompt: PromptName
    data_sets_seen: tuple[str, ...]  # includes those of a base model that was itself meta-tuned
    groups_seen: tuple[str, ...]
    groups_held_out: tuple[str, ...]
    seed: int
    steps: int
    settings: dict[str, Any] = {}  # the training arguments

    @classmethod
    def find_in_model(cls, model: str, **hub_arguments: Any) -> Self | None:
        """Load the record of `model`, a directory or a Hub repository. Return None if it has no record.

        `hub_arguments`, such as `revision`, are passed to `transformers.utils.cached_file`.
        """
        from transformers.utils import cached_file

        arguments = hub_arguments | {
            "_raise_exceptions_for_missing_entries": False,
            "_raise_exceptions_for_connection_errors": False,
        }
        if file := cached_file(model, RECORD_FILE, **arguments):
            return cls._read_file(Path(file))
        # Loading a model caches its `config.json` but not the record, so `config.json` has a copy for offline use.
        config_file = cached_file(model, "config.json", **arguments)
        if config_file and CONFIG_KEY in json.loads(Path(config_file).read_bytes()):
            return cls._read_file(Path(config_file), CONFIG_KEY)
        return None

    @classmethod
    def _read_file(cls, file: Path, key: str | None = None) -> Self:
        """Parse the JSON `file`, or the value of `key` in it."""
        try:
            fields = json.loads(file.read_bytes())
            if key:
                fields = fields[key]
            if isinstance(fields, dict) and (version := fields.get("format_version")) != FORMAT_VERSION:
                raise UserError(
                    f"{file} has format version {version}, not {FORMAT_VERSION}. Upgrade lm-eval-structured."
                )
            return cls.model_validate(fields)
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
            reason = format_validation_error(error) if isinstance(error, ValidationError) else error
            raise UserError(f"{file} is corrupt, so the model's training data is unknown: {reason}") from None

    def save(self, directory: Path) -> None:
        (directory / RECORD_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
