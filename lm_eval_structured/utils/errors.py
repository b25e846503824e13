"""The exception for invalid user input, and helpers that format and print its messages."""

import errno
import functools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from types import TracebackType

from lm_eval_structured.utils.log import escape_control_characters

_MAX_NUM_FORMATTED_NAMES = 50
_MAX_NAME_LENGTH = 80


class UserError(ValueError):
    """An error in the user's input or environment. The commands print its message without a traceback."""


def is_storage_error(error: OSError) -> bool:
    """Return whether `error` reports a full or read-only file system, or a missing permission."""
    return error.errno in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES}


def find_closest_match(name: str, candidates: Iterable[str]) -> str:
    """Return the candidate that is most similar to `name`, ignoring case. `candidates` must not be empty."""
    return max(candidates, key=lambda candidate: SequenceMatcher(None, candidate.lower(), name.lower()).ratio())


def format_names(names: Iterable[str]) -> str:
    """Sort, quote and join `names` for a message. A long name or a long list is truncated."""
    sorted_names = sorted(names)
    text = ", ".join(f"`{name[:_MAX_NAME_LENGTH]}`" for name in sorted_names[:_MAX_NUM_FORMATTED_NAMES])
    if len(sorted_names) > _MAX_NUM_FORMATTED_NAMES:
        text += " ..."
    return text


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` of the block as a `UserError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write to {path}: {error.strerror or error}.") from None


def require_writable(directory: Path) -> None:
    """Create `directory`, and raise a `UserError` unless a file can be written in it."""
    with convert_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(b"0")


def print_user_error(error: BaseException) -> None:
    """Print the message of `error` to stderr, with control characters escaped."""
    print(f"lm-eval-structured: error: {escape_control_characters(str(error))}", file=sys.stderr)


@functools.cache
def install_user_error_hook() -> None:
    """Replace `sys.excepthook`, once, so that an uncaught `UserError` is printed without a traceback.

    This is for the `lm_eval` program, which catches no exception. Other exceptions go to the previous hook.
    """
    previous_hook = sys.excepthook

    def handle_exception(cls: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, UserError):
            print_user_error(error)
        else:
            previous_hook(cls, error, traceback)

    sys.excepthook = handle_exception
