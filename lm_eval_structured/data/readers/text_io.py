"""Decoding of text files, which may be gzip-compressed."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from lm_eval_structured.utils.errors import UserError

DEFAULT_ENCODING = "utf-8-sig"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
MAX_DECOMPRESSED_BYTES = 10**9  # applies to gzip and xlsx files
ENCODING_ADVICE = "Or give its encoding, such as cp1252, in the option `encoding` (`--encoding` for a command)."
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class DecodingError(UserError):
    """A file is not valid in the encoding that it was read with."""


def read_numbered_lines(file: Path, encoding: str = DEFAULT_ENCODING) -> Iterator[tuple[int, str]]:
    """Return each line of `file`, without its line ending, together with its 1-based number."""
    # `splitlines` would also break at characters that occur inside texts, such as U+0085.
    return enumerate(io.StringIO(read_text(file, encoding), newline=None).read().split("\n"), start=1)


def read_text(file: Path, encoding: str = DEFAULT_ENCODING) -> str:
    """Return the decoded content of `file`, with its line endings unchanged."""
    try:
        content = _read_gzip(file) if file.suffix.lower() == ".gz" else file.read_bytes()
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise DecodingError(
            f"{file}, line {line_number}: not valid {error.encoding}. Save the file as UTF-8."
        ) from None
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise UserError(f"Could not read {file}: {error}.") from None


def reject_surrogates(text: str) -> None:
    """Raise a `UserError` if `text` has an unpaired surrogate, on which tokenizers and ICU fail."""
    if match := _SURROGATE.search(text):
        raise UserError(f"The text has an unpaired surrogate at offset {match.start()}, so it is not valid Unicode.")


def check_decompressed_size(file: Path, num_bytes: int) -> None:
    if num_bytes > MAX_DECOMPRESSED_BYTES:
        raise UserError(
            f"{file} decompresses to more than the limit of {MAX_DECOMPRESSED_BYTES:,} bytes. "
            "Use a part of it, or an uncompressed text file."
        )


def _read_gzip(file: Path) -> bytes:
    with gzip.open(file) as stream:
        # Seeking measures the content in constant memory. It stops at the end of the file.
        check_decompressed_size(file, stream.seek(MAX_DECOMPRESSED_BYTES + 1))
        stream.seek(0)
        return stream.read()
