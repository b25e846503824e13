"""A task's data files, and the offline and cache directories. A `PinnedFile` is checksummed on every use."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.data.storage.download import download_url, fetch_once
from lm_eval_structured.utils.atomic_io import write_atomically
from lm_eval_structured.utils.errors import UserError, is_storage_error

DATA_ENV_VAR = "LM_EVAL_STRUCTURED_DATA"
CACHE_ENV_VAR = "LM_EVAL_STRUCTURED_CACHE"
SHARED_FILE_MODE = 0o644  # several users may share a data directory


class BuiltInFile(BaseModel):
    """A sample data file that ships in `task_configs/`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    built_in: str

    def locate(self, task: str) -> Path:
        return TASK_CONFIGS / self.built_in

    def fetch(self, directory: Path) -> None:
        """Do nothing: the file is installed with the package."""


class LocalFile(BaseModel):
    """A user's file. A relative path is resolved against the directory of the YAML file that names it."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    file: Path

    @field_validator("file")
    @classmethod
    def _resolve_path(cls, file: Path, info: ValidationInfo) -> Path:
        return Path((info.context or {}).get("directory", ""), file.expanduser())

    def locate(self, task: str) -> Path:
        if not self.file.is_file():
            raise UserError(f"{task} needs {self.file}, which is {'not a file' if self.file.exists() else 'missing'}.")
        return self.file

    def fetch(self, directory: Path) -> None:
        """Do nothing: the file is read from its original path."""


class PinnedFile(BaseModel):
    """A file that is downloaded from `url` and must have the checksum `sha256`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    path: str  # relative to the data directory
    url: str
    sha256: str

    def locate(self, task: str) -> Path:
        """Return the path of the verified file, after downloading it unless in offline mode."""
        directory = prepare_data_directory(self.fetch)
        file = require_file(task, directory, self.path)
        is_offline = get_offline_directory() is not None  # otherwise `fetch` has verified the file
        if is_offline and (actual_sha256 := compute_sha256(file)) != self.sha256:
            raise UserError(
                f"{file} has the wrong checksum: SHA-256 {actual_sha256}, not {self.sha256}. "
                f"{_format_fetch_advice(task, directory)}"
            )
        return file

    def fetch(self, directory: Path) -> None:
        """Write the file under `directory` atomically, unless it is already there with the expected checksum."""
        file = directory / self.path
        try:
            fetch_once(file, self._is_valid, self._write_file)
        except OSError as error:
            raise build_fetch_error(self.url, file, error) from None

    def _write_file(self, file: Path) -> None:
        copy_or_download(self.path, file, self._is_valid, self._download_file)

    def _download_file(self, destination: Path) -> None:
        download_url(self.url, destination)
        if not self._is_valid(destination):
            raise UserError(f"{self.url} has the wrong checksum: its SHA-256 is not {self.sha256}.")

    def _is_valid(self, file: Path) -> bool:
        return file.is_file() and compute_sha256(file) == self.sha256


DataFile = PinnedFile | BuiltInFile | LocalFile


def get_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_ENV_VAR) or platformdirs.user_cache_dir("lm-eval-structured")).expanduser()


def get_offline_directory() -> Path | None:
    """Return the only directory to read from in offline mode, or None if downloads are allowed."""
    if directory := os.environ.get(DATA_ENV_VAR):
        return Path(directory).expanduser()
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in {"1", "on", "true", "yes"}:
        return get_cache_directory()
    return None


def prepare_data_directory(fetch: Callable[[Path], None]) -> Path:
    """Return the directory to read from: the offline directory, or else the cache, after calling `fetch` on it."""
    if offline_directory := get_offline_directory():
        return offline_directory
    cache_directory = get_cache_directory()
    fetch(cache_directory)
    return cache_directory


def copy_or_download(
    relative_path: str, destination: Path, is_valid: Callable[[Path], bool], download_file: Callable[[Path], None]
) -> None:
    """Write `destination` atomically, from a valid local copy of `relative_path` or else with `download_file`."""
    candidates = [
        directory / relative_path for directory in (get_offline_directory(), get_cache_directory()) if directory
    ]
    with write_atomically(destination) as temporary_path:
        if local_copy := next(filter(is_valid, candidates), None):
            shutil.copyfile(local_copy, temporary_path)
        else:
            download_file(temporary_path)
        temporary_path.chmod(SHARED_FILE_MODE)


def require_file(task: str, directory: Path, path: str) -> Path:
    if not (file := directory / path).is_file():
        raise build_missing_error(task, directory, path)
    return file


def build_missing_error(task: str, directory: Path, path: str) -> UserError:
    return UserError(f"{task} needs {directory / path}, which is missing. {_format_fetch_advice(task, directory)}")


def build_fetch_error(source: str, file: Path, cause: Exception) -> UserError:
    if isinstance(cause, OSError) and is_storage_error(cause):
        advice = f"Use a writable directory with free space: set {CACHE_ENV_VAR}, or pass another --to to `fetch`."
    else:
        advice = f"Without a network, set {DATA_ENV_VAR} to a directory that `lm-eval-structured fetch` has filled."
    return UserError(f"Could not fetch {source} to {file}: {cause}. {advice}")


def _format_fetch_advice(task: str, directory: Path) -> str:
    return f"On a machine with a network, run: lm-eval-structured fetch {task} --to {directory}"


def compute_sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
