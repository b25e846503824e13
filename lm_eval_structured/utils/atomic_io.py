"""Atomic file replacement: write to a temporary path, then rename it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PREFIX = ".incomplete-"


@contextmanager
def write_atomically(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path at which to create a file or directory, and rename it to `path` if the block succeeds.

    With `sync`, a file is flushed to the device first, so that a power failure cannot leave `path` truncated.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=TEMPORARY_PREFIX) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        if sync and temporary_path.is_file():
            with temporary_path.open("rb+") as stream:
                os.fsync(stream.fileno())
        temporary_path.replace(path)
