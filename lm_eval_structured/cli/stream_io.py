"""Streaming input and output for the subcommands `tag` and `classify`."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any, TextIO

from lm_eval_structured.api.base import BATCH_SIZE
from lm_eval_structured.data.readers.text_io import ENCODING_ADVICE
from lm_eval_structured.utils.errors import UserError

STANDARD_INPUT = Path("-")
_UNDECODED_BYTE = re.compile(r"[\x00\udc80-\udcff]")  # NUL is valid UTF-8, but occurs only in UTF-16 or binary data


def read_lines(file: Path, encoding: str, parse: Callable[[str], Any] = str) -> Iterator[tuple[str, Any]]:
    """Yield the location, for error messages, and the parsed content of each line as it arrives."""
    name = "standard input" if file == STANDARD_INPUT else file
    try:
        with _open_text(file, encoding) as lines:
            for line_number, line in enumerate(lines, start=1):
                location = f"{name}, line {line_number}"
                if _UNDECODED_BYTE.search(line):
                    codec = encoding.removesuffix("-sig")
                    raise UserError(f"{location}: not valid {codec}. Save the file as UTF-8. {ENCODING_ADVICE}")
                try:
                    yield location, parse(line.removesuffix("\n"))
                except UserError as error:
                    raise UserError(f"{location}: {error}") from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise UserError(f"Could not read {name}: {error}.") from None


def _open_text(file: Path, encoding: str) -> TextIO:
    if file == STANDARD_INPUT:
        return open(sys.stdin.fileno(), encoding=encoding, errors="surrogateescape", closefd=False)
    if file.suffix.lower() == ".gz":
        return gzip.open(file, "rt", encoding=encoding, errors="surrogateescape")
    return file.open(encoding=encoding, errors="surrogateescape")


def batch_available_items(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Read `items` in a thread, and return batches of up to `BATCH_SIZE` of those that are available.

    An interactive line is then processed immediately, and a file fills complete batches.
    """
    queue: Queue[Any] = Queue(BATCH_SIZE)

    def fill_queue() -> None:
        try:
            for item in items:
                queue.put(item)
            queue.put(StopIteration())
        except Exception as error:
            queue.put(error)

    def iterate_batches() -> Iterator[list[Any]]:
        while True:
            batch = [queue.get(), *(queue.get() for _ in range(min(queue.qsize(), BATCH_SIZE - 1)))]
            terminator = batch.pop() if isinstance(batch[-1], Exception) else None
            yield batch
            if isinstance(terminator, StopIteration):
                return
            if terminator:
                raise terminator

    Thread(target=fill_queue, daemon=True).start()  # started now, so that input is read while the model loads
    return iterate_batches()


def format_json(value: object) -> str:
    """Format `value` as JSON, and also escape DEL and the C1 control characters, which terminals interpret."""
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def write_lines(lines: Sequence[str]) -> None:
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
    sys.stdout.buffer.flush()
