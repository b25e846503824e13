"""Discovery and parsing of results files. One `lm_eval` invocation writes one results file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import PydanticUseDefault

from lm_eval_structured.config.validation import format_validation_error
from lm_eval_structured.utils.errors import UserError

LANGUAGE_MODEL_FAMILY = "lm"
_TIMESTAMP_PATTERN = re.compile(r"_(\d{4}-\d\d-\d\dT[\d.-]+)\.json$")


class SuiteMembership(BaseModel):
    """The suite of a task. In a suite of domains, `language` is the domain's name and there is no `script`."""

    group: str
    language: str
    language_name: str | None = None
    script: str | None = None


class Cost(BaseModel):
    seconds: float = Field(ge=0)
    input_tokens: int | None = Field(None, ge=0)
    device: str | None = None


class TaskMetadata(BaseModel):
    """The fields of `configs.<task>.metadata` that the analysis reads. Results up to 0.3.0 lack most of them."""

    signature: str | None = None
    system: Any = None  # Set by the user, to name the system.
    step: int | None = Field(None, ge=0)  # The training step of the evaluated weights.
    family: str = LANGUAGE_MODEL_FAMILY
    compute_dtype: str | None = None  # None for API backends.
    main_metric: str | None = None
    sample_fingerprint: str | None = None  # Identifies the texts and the label set of a classification task.
    suite: SuiteMembership | None = None
    cost: Cost | None = None
    diagnostics: dict[str, Any] = {}  # The metrics that a suite member does not list in lm_eval's table.
    descriptions: list[dict[str, Any]] = []

    @field_validator("*", mode="wrap")
    @classmethod
    def _ignore_invalid_value(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Use the default for an invalid `value`, since `--metadata` and other tasks can use these keys freely."""
        try:
            return handler(value)
        except ValidationError:
            raise PydanticUseDefault from None


class _LoggedTaskConfig(BaseModel):
    metadata: TaskMetadata | None = None


class _SampleCounts(BaseModel):
    original: int  # Documents in the task.
    effective: int  # Documents that were evaluated.


class _LoggedRunConfig(BaseModel, protected_namespaces=()):
    model: str = ""
    model_args: dict[str, Any] = {}
    model_num_parameters: int | None = None
    model_dtype: str | None = None
    model_sha: str | None = None
    limit: float | None = None

    @field_validator("model_args", mode="before")
    @classmethod
    def _parse_model_args(cls, model_args: Any) -> Any:
        if isinstance(model_args, str):
            return dict(item.strip().partition("=")[::2] for item in model_args.split(","))
        return model_args or {}


class ResultsFile(BaseModel, protected_namespaces=()):
    """The fields of a results file that the analysis reads, and the file's path."""

    results: dict[str, dict[str, Any]]
    configs: dict[str, _LoggedTaskConfig]
    sample_counts: dict[str, _SampleCounts] = Field(alias="n-samples")
    config: _LoggedRunConfig
    date: float = 0
    model_name: str | None = None
    chat_template_sha: str | None = None
    system_instruction_sha: str | None = None
    fewshot_as_multiturn: bool | None = None
    path: Path = Path()

    def find_sample_log(self, task: str) -> Path | None:
        """Return the path of the sample log of `task` that has this file's timestamp, if it exists."""
        match = _TIMESTAMP_PATTERN.search(self.path.name)
        if not match:
            return None
        log_path = self.path.parent / f"samples_{task}_{match[1]}.jsonl"
        return log_path if log_path.is_file() else None


def read_results_files(paths: Sequence[Path], notes: list[str]) -> list[ResultsFile]:
    """Read the results files in `paths`, oldest first. Skip unreadable files, and append the reason to `notes`."""
    results_files = []
    for file in dict.fromkeys(file.resolve() for path in paths for file in _list_results_files(path.expanduser())):
        try:
            results_files.append(ResultsFile.model_validate_json(file.read_bytes()).model_copy(update={"path": file}))
        except ValidationError as error:
            reason = format_validation_error(error)
            notes.append(f"Skipped {file.name}: it is truncated or is not an lm_eval results file ({reason}).")
        except OSError as error:
            notes.append(f"Skipped {file.name}: {error.strerror}.")
    return sorted(results_files, key=lambda results_file: results_file.date)


def _list_results_files(path: Path) -> list[Path]:
    if path.suffix == ".jsonl":
        raise UserError(f"{path} is a sample log. Specify its results file, or the directory that contains both.")
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} does not exist.")
    # `--output_path NAME.json` writes NAME_<timestamp>.json.
    files = [
        file for file in path.rglob("*.json") if _TIMESTAMP_PATTERN.search(file.name) or file.name.startswith("results")
    ]
    if not files:
        raise UserError(f"{path} contains no results file. `lm_eval --output_path DIR --log_samples` writes one.")
    return sorted(files)
