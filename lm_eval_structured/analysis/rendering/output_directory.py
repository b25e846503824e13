"""The output directory of `report` and `compare`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from lm_eval_structured.utils.atomic_io import write_atomically
from lm_eval_structured.utils.errors import UserError, convert_write_errors, require_writable

_MANIFEST_NAME = ".lm-eval-structured-{command}"
_MAX_STEM_LENGTH = 120


class OutputDirectory:
    """A buffer of output files that replaces the previous output of the same command.

    A hidden manifest lists the files that `command` wrote. No other file is overwritten or deleted.
    """

    def __init__(self, path: Path, command: str) -> None:
        self.path = path.expanduser()
        self._manifest_path = self.path / _MANIFEST_NAME.format(command=command)
        self._pending_files: dict[str, bytes] = {}
        require_writable(self.path)
        with convert_write_errors(self.path):
            names = self._manifest_path.read_text("utf-8").splitlines() if self._manifest_path.exists() else []
        self._previous_names = {name for name in names if re.fullmatch(r"(\w+/)?[\w-]+\.\w+", name)}

    def add_files(self, prefix: str, title: str, contents: Mapping[str, bytes]) -> str:
        """Buffer one file per extension in `contents`, and return their relative path without the extension.

        The path is `prefix` (empty, or a subdirectory with a trailing slash) followed by a unique slug of `title`.
        """
        slug = re.sub(r"[^a-z0-9_]+", "-", title.lower())[:_MAX_STEM_LENGTH].strip("-") or "untitled"
        stem = prefix + slug
        duplicate_count = 1
        while any(f"{stem}.{extension}" in self._pending_files for extension in contents):
            duplicate_count += 1
            stem = f"{prefix}{slug}-{duplicate_count}"
        self._pending_files |= {f"{stem}.{extension}": content for extension, content in contents.items()}
        return stem

    def require_writable_names(self, names: Iterable[str]) -> None:
        """Raise a `UserError` if one of the relative paths in `names` exists and is not in the manifest."""
        for name in names:
            if name not in self._previous_names and (self.path / name).exists():
                raise UserError(
                    f"{self.path / name} exists, and this command did not write it. Specify a different --output."
                )

    def write_files(self) -> None:
        """Write the buffered files, and delete those of the previous output that were not replaced."""
        self.require_writable_names(self._pending_files)
        with convert_write_errors(self.path):
            # List both sets first, so that the manifest is complete if the command is interrupted.
            self._write_manifest(self._previous_names | self._pending_files.keys())
            for name, content in self._pending_files.items():
                with write_atomically(self.path / name, sync=False) as temporary_path:
                    temporary_path.write_bytes(content)
            for name in self._previous_names - self._pending_files.keys():
                (self.path / name).unlink(missing_ok=True)
            self._write_manifest(self._pending_files)

    def _write_manifest(self, names: Iterable[str]) -> None:
        with write_atomically(self._manifest_path) as temporary_path:
            temporary_path.write_text("\n".join(sorted(names)), "utf-8")
