"""Universal Dependencies treebanks, downloaded as archives of their repositories."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from lm_eval_structured.data.storage.download import download_url, fetch_once
from lm_eval_structured.data.storage.files import (
    SHARED_FILE_MODE,
    build_fetch_error,
    build_missing_error,
    prepare_data_directory,
)
from lm_eval_structured.utils.atomic_io import write_atomically
from lm_eval_structured.utils.errors import UserError

DEFAULT_RELEASE = "r2.10"  # the release that Blevins et al. (arXiv 2211.07830) use
NAME_PATTERN = r"^UD_[A-Za-z_]+-[A-Za-z0-9]+(@r2\.[0-9]{1,2})?$"  # the suffix names a release
ARCHIVE_URL = "https://github.com/UniversalDependencies/{name}/archive/refs/tags/{release}.zip"

_SPLIT_FILE = re.compile(r"\w+-ud-(train|dev|test)(-[\w-]+)?\.conllu")  # a large training split has several files


class Treebank(NamedTuple):
    name: str
    release: str = DEFAULT_RELEASE

    @classmethod
    def parse_name(cls, name: str) -> Self:
        """Parse `name`, which matches `NAME_PATTERN`."""
        return cls(*name.split("@"))

    @property
    def path(self) -> str:
        """The path relative to the data directory."""
        return f"files/ud/{self.release}/{self.name}"

    @property
    def url(self) -> str:
        return ARCHIVE_URL.format(name=self.name, release=self.release)

    def locate(self, task: str) -> dict[str, list[Path]]:
        """Return the files of each split, after downloading them unless in offline mode."""
        directory = prepare_data_directory(self.fetch)
        splits: dict[str, list[Path]] = {}
        for file in sorted((directory / self.path).glob("*")):
            if match := _SPLIT_FILE.fullmatch(file.name):
                splits.setdefault(match[1], []).append(file)
        if not splits:
            raise build_missing_error(task, directory, self.path)
        return splits

    def fetch(self, directory: Path) -> None:
        """Write the treebank under `directory` atomically, unless it is already there."""
        destination = directory / self.path
        try:
            fetch_once(destination, Path.is_dir, self._download_treebank)
        except (OSError, zipfile.BadZipFile) as error:
            if getattr(getattr(error, "response", None), "status_code", None) == 404:
                raise self._build_not_found_error() from None
            raise build_fetch_error(self.url, destination, error) from None

    def _download_treebank(self, destination: Path) -> None:
        with write_atomically(destination) as temporary_path:
            archive_path = temporary_path.with_name("archive.zip")
            download_url(self.url, archive_path)
            self._extract_splits(archive_path, temporary_path)

    def _extract_splits(self, file: Path, directory: Path) -> None:
        directory.mkdir()
        directory.chmod(0o755)  # several users may share a data directory
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                path = PurePosixPath(member)
                if len(path.parts) == 2 and _SPLIT_FILE.fullmatch(path.name):
                    (directory / path.name).write_bytes(archive.read(member))
                    (directory / path.name).chmod(SHARED_FILE_MODE)
        if not any(directory.iterdir()):
            raise self._build_not_found_error()

    def _build_not_found_error(self) -> UserError:
        return UserError(
            f"Universal Dependencies {self.release} has no treebank {self.name}. "
            f"To select another release, append its tag, as in {self.name}@r2.16."
        )
