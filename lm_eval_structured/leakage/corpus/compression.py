"""Decompression of corpus files according to their suffix."""

import io
import lzma
from compression import zstd
from pathlib import Path

import pyarrow

_ARROW_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2"}
_ZSTD_SUFFIXES = (".zst", ".zstd")
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long=31` writes
_BUFFER_BYTES = 1 << 16

COMPRESSION_SUFFIXES = {*_ARROW_CODECS, *_ZSTD_SUFFIXES, ".xz"}
DECOMPRESSION_ERRORS = EOFError, lzma.LZMAError, zstd.ZstdError


def open_decompressed(file: Path) -> io.BufferedReader:
    suffix = file.suffix.lower()
    if suffix in _ARROW_CODECS:
        return io.BufferedReader(pyarrow.input_stream(file, _ARROW_CODECS[suffix]), _BUFFER_BYTES)
    if suffix in _ZSTD_SUFFIXES:
        return io.BufferedReader(zstd.ZstdFile(file, options=_ZSTD_OPTIONS), _BUFFER_BYTES)
    if suffix == ".xz":
        return io.BufferedReader(lzma.LZMAFile(file), _BUFFER_BYTES)
    return file.open("rb")
