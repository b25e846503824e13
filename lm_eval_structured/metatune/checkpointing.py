"""The output directory of a meta-tuning run: its lock, checkpoint, loss log and final model."""

import json
import pickle
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from lm_eval_structured.methods.classification.tuning_record import RECORD_FILE
from lm_eval_structured.utils.atomic_io import TEMPORARY_PREFIX, write_atomically
from lm_eval_structured.utils.errors import UserError, convert_write_errors, require_writable

CHECKPOINT_VERSION = 1
_LOCK_FILE = ".meta-tune.lock"


class RunDirectory:
    """The files of one run. The subdirectory `unfinished` contains the training state until the run is complete."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state_directory = path / "unfinished"
        self._run_config_path = self._state_directory / "run.json"
        self._checkpoint_path = self._state_directory / "checkpoint.pt"
        self._loss_log_path = path / "loss.jsonl"

    @property
    def is_finished(self) -> bool:
        return (self.path / RECORD_FILE).is_file() and not self._run_config_path.is_file()

    def require_available(self, resume: bool) -> None:
        """Raise a `UserError` unless the directory is empty, or `resume` is set and it has an unfinished run."""
        if not self._run_config_path.is_file():
            require_empty_directory(self.path)
        elif not resume:
            raise UserError(
                f"{self.path} contains an unfinished run. Pass --resume to continue it, or use a different --output."
            )

    def start_run(self, run_config: Mapping[str, Any]) -> None:
        """Store `run_config`, the values that must not change on resumption, or verify it against the stored one."""
        with self._convert_write_errors():
            write_or_verify_run_config(self._run_config_path, {"checkpoint version": CHECKPOINT_VERSION, **run_config})
            for directory in self._state_directory.glob(f"{TEMPORARY_PREFIX}*"):  # Left behind by a killed process.
                shutil.rmtree(directory)

    def load_checkpoint(self) -> dict[str, Any] | None:
        if not self._checkpoint_path.is_file():
            return None
        try:
            return torch.load(self._checkpoint_path, "cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(f"Could not read {self._checkpoint_path}: {error}") from None

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        with self._convert_write_errors(), write_atomically(self._checkpoint_path) as temporary_path:
            torch.save(state, temporary_path)

    def write_loss_log(self, entries: Sequence[Mapping[str, float]], append: bool) -> None:
        with self._convert_write_errors(), self._loss_log_path.open("a" if append else "w", encoding="utf-8") as file:
            file.writelines(json.dumps(entry) + "\n" for entry in entries)

    @contextmanager
    def finalize_run(self) -> Iterator[Path]:
        """Yield a staging directory for the final model, then move its files into `path` and delete the run's state."""
        staging_directory = self._state_directory / "model"
        with self._convert_write_errors():
            shutil.rmtree(staging_directory, ignore_errors=True)
            yield staging_directory
            # Move `meta_tuning.json` first: without it, results on training datasets would count as zero-shot.
            for file in sorted(staging_directory.rglob("*"), key=lambda file: file.name != RECORD_FILE):
                if file.is_file():
                    with write_atomically(self.path / file.relative_to(staging_directory)) as temporary_path:
                        file.rename(temporary_path)
            self._run_config_path.unlink()
            shutil.rmtree(self._state_directory)

    def format_resume_hint(self) -> str:
        if self._checkpoint_path.is_file():
            return f"The last checkpoint is intact in {self._checkpoint_path}, and --resume continues from it."
        return "No checkpoint has been written yet, so --resume starts from the first step."

    @contextmanager
    def _convert_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, SafetensorError) as error:  # torch reports a full disk as a RuntimeError.
            raise UserError(
                f"Could not write to {self.path}. Is the disk full? ({error}) {self.format_resume_hint()}"
            ) from None


@contextmanager
def lock_output_directory(directory: Path, is_main_process: bool) -> Iterator[None]:
    """Lock `directory` in the main process. The operating system releases the lock if the process is killed."""
    if not is_main_process:
        yield
        return
    is_new, lock_file = not directory.exists(), directory / _LOCK_FILE
    require_writable(directory)
    lock = FileLock(lock_file, blocking=False)
    with convert_write_errors(directory):
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"Another meta-tune process is writing to {directory}. Use a different --output.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()  # Before the release, so that no other process can have locked this file.
            if is_new:
                directory.rmdir()  # Succeeds only if nothing was written.
        lock.release()


def require_empty_directory(directory: Path) -> None:
    """Raise a `UserError` if `directory` is a file, or contains any file other than the lock file."""
    has_files = any(not file.is_dir() and file.name != _LOCK_FILE for file in directory.rglob("*"))
    if has_files or directory.is_file():
        raise UserError(f"--output {directory} is not an empty directory. Use a different --output.")


def write_or_verify_run_config(path: Path, run_config: Mapping[str, Any]) -> None:
    """Write `run_config` to `path` as JSON. If the file exists, raise a `UserError` unless it has the same values."""
    if not path.is_file():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(run_config, indent=2), encoding="utf-8")
    stored_config = json.loads(path.read_bytes())
    for name, value in run_config.items():
        if stored_config.get(name) != value:
            raise UserError(
                f"{path} belongs to a different run: its `{name}` is {stored_config.get(name)!r}, not {value!r}. "
                "Use the same arguments and data, or a different --output."
            )
