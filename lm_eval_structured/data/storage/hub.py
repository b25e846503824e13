"""Hugging Face Hub datasets, stored as one Parquet file per split. `datasets` is imported lazily."""

from pathlib import Path
from typing import NamedTuple

import yaml

from lm_eval_structured.data.storage.download import fetch_once
from lm_eval_structured.data.storage.files import (
    SHARED_FILE_MODE,
    build_fetch_error,
    copy_or_download,
    prepare_data_directory,
    require_file,
)
from lm_eval_structured.utils.atomic_io import write_atomically
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

# IDs, configs and splits become path components in the data directory.
PART_PATTERN = r"^\w[\w .+-]*$"
ID_PATTERN = r"^\w[\w.-]*(/\w[\w.-]*)?$"
DEFAULT_CONFIG = "default"  # the dataset's default config or its only one, whatever its name


class HubSplit(NamedTuple):
    id: str
    config: str
    revision: str
    split: str

    @property
    def path(self) -> str:
        """The path relative to the data directory."""
        return f"hub/{self.id}/{self.config}/{self.split}.parquet"

    def locate(self, task: str) -> Path:
        """Return the path of the split's file, after downloading it unless in offline mode."""
        directory = prepare_data_directory(self.fetch)
        if self._has_other_revision(file := require_file(task, directory, self.path)):
            raise UserError(
                f"{file} is not from revision {self.revision}. Run: lm-eval-structured fetch {task} --to {directory}"
            )
        return file

    def fetch(self, directory: Path) -> None:
        """Write the split under `directory` atomically, unless this revision is already there."""
        file = directory / self.path
        try:
            # The lock covers the dataset, because its splits share one dataset card.
            fetch_once(file, self._is_valid, self._write_split, lock_target=directory / "hub" / self.id)
        except Exception as error:  # `datasets` and its HTTP client share no narrower base class
            description = f"the split `{self.split}` of {self.id} (config {self.config}, revision {self.revision})"
            if str(error).startswith("Config name is missing"):
                raise UserError(
                    f"{self.id} has several configs and no default. Name one with the option structured.hub_config, "
                    f"or with `config` in the task's YAML file. {error}"
                ) from None
            raise build_fetch_error(description, file, error) from None

    def _is_valid(self, file: Path) -> bool:
        return file.is_file() and not self._has_other_revision(file)

    def _has_other_revision(self, file: Path) -> bool:
        """Return whether the `.revision` file beside `file` names another revision. A missing one matches any."""
        revision_file = file.with_suffix(".revision")
        return revision_file.is_file() and revision_file.read_text() != self.revision

    def _write_split(self, file: Path) -> None:
        """Write the revision file before the split, so that an interruption never leaves a mislabeled split."""
        with write_atomically(file) as temporary_path:
            copy_or_download(self.path, temporary_path, self._is_valid, self._download_split)
            file.unlink(missing_ok=True)  # the split of another revision
            _write_text(file.with_suffix(".revision"), self.revision)
        _write_card(file.parents[1])

    def _download_split(self, destination: Path) -> None:
        import datasets

        logger.info("Downloading %s (%s, %s)", self.id, self.config, self.split)
        config = None if self.config == DEFAULT_CONFIG else self.config
        datasets.load_dataset(self.id, config, split=self.split, revision=self.revision).to_parquet(destination)


def _write_text(file: Path, text: str) -> None:
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
        temporary_path.chmod(SHARED_FILE_MODE)


def _write_card(directory: Path) -> None:
    """Write a dataset card that lists the splits in `directory`, so that `datasets.load_dataset` can read it."""
    configs: dict[str, list[dict[str, str]]] = {}
    for file in sorted(directory.glob("*/*.parquet")):
        config = file.parent.name
        configs.setdefault(config, []).append({"split": file.stem, "path": f"{config}/{file.name}"})
    header = yaml.safe_dump(
        {"configs": [{"config_name": name, "data_files": files} for name, files in configs.items()]}
    )
    _write_text(directory / "README.md", f"---\n{header}---\n")
