"""Shard readers. A shard is a contiguous part of a source, which a process reads as a stream of chunks."""

import codecs
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow
import pyarrow.parquet

from lm_eval_structured.leakage.corpus.compression import open_decompressed
from lm_eval_structured.leakage.corpus.text_block import PADDING, BlockError, CorpusBlock, RecordBlock, TextBlock

INVALID_UTF8_MESSAGE = "undecodable bytes, which are not valid UTF-8"
_MAX_ROWS_PER_CHUNK = 2048
_HUB_ROWS_PER_CHUNK = 256
_HEAD_BYTES = 512


class ReadOptions(NamedTuple):
    block_bytes: int
    margin_bytes: int  # the adjacent text on either side of a block, for matches that cross its boundary
    fields: Sequence[str]  # the record fields to search; empty means all


class Chunk(NamedTuple):
    """A part of a shard. Its block is built lazily, so a worker can skip other workers' chunks cheaply."""

    num_units: int  # lines or rows
    build_block: Callable[[], CorpusBlock]


class Shard(Protocol):
    @property
    def size(self) -> int:
        """The size in bytes, which determines how many workers read the shard and divide its chunks."""

    def read_chunks(self, options: ReadOptions) -> Iterator[Chunk]: ...


@dataclass
class _FileRange:
    file: Path
    span: range  # byte offsets after decompression
    size: int  # bytes on disk

    def _open_stream(self, position: int) -> BinaryIO:
        stream = open_decompressed(self.file)
        if b"\0" in stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]:
            stream.close()
            raise OSError("not UTF-8 text, but UTF-16 or binary data")
        if position:
            stream.seek(position)
        return stream


class TextShard(_FileRange):
    """A byte range of a text file. Each block includes a margin of the surrounding text."""

    def read_chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        margin = options.margin_bytes
        with self._open_stream(max(self.span.start - margin, 0)) as stream:
            left_margin, buffer = stream.read(min(self.span.start, margin)), b""
            for position in self.span[:: options.block_bytes]:
                size = min(options.block_bytes, self.span.stop - position)
                buffer += stream.read(size + margin - len(buffer))
                if not (size := min(size, len(buffer))):
                    return
                yield Chunk(_count_lines(buffer, size), partial(_build_text_block, left_margin, buffer, size, position))
                left_margin, buffer = (left_margin + buffer[max(size - margin, 0) : size])[-margin:], buffer[size:]


class JsonLinesShard(_FileRange):
    """The lines of a JSON Lines file that start in `span`."""

    def read_chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        with self._open_stream(position := max(self.span.start - 1, 0)) as stream:
            if self.span.start:
                position += len(stream.readline())
            while position < self.span.stop:
                if not (data := stream.read(min(options.block_bytes, self.span.stop - position))):
                    return
                if not data.endswith(b"\n"):
                    data += stream.readline()
                yield Chunk(_count_lines(data, len(data)), partial(_build_json_block, data, position, options.fields))
                position += len(data)


@dataclass
class ParquetShard:
    """Consecutive row groups of a Parquet file."""

    file: Path
    row_groups: list[int]
    size: int
    rows: range  # the 0-based indices of the shard's rows in the file

    def read_chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        num_rows = min(max(options.block_bytes * len(self.rows) // max(self.size, 1), 1), _MAX_ROWS_PER_CHUNK)
        with pyarrow.parquet.ParquetFile(self.file, buffer_size=1 << 20, pre_buffer=False) as file:
            columns = select_text_columns(file.schema_arrow, options.fields)
            batches = file.iter_batches(num_rows, self.row_groups, columns, use_threads=False)
            yield from _wrap_tables_in_chunks(batches, self.rows.start, options.fields)


@dataclass
class HubShard:
    """One file of a streamed Hub dataset."""

    split: Any  # a `datasets.IterableDataset`
    shard_index: int  # the shard is created lazily, because each one holds a file descriptor
    size: int = 0  # a size of 0 gets one worker, so that nothing is downloaded twice

    def read_chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        try:
            tables = (
                self.split.shard(self.split.num_shards, self.shard_index).with_format("arrow").iter(_HUB_ROWS_PER_CHUNK)
            )
            # The row counts of earlier shards are unknown, so each shard gets its own range of row keys.
            yield from _wrap_tables_in_chunks(tables, self.shard_index << 32, options.fields)
        except Exception as error:  # `datasets` and its HTTP client share no narrower base class
            raise OSError(error) from None


def select_text_columns(schema: pyarrow.Schema, fields: Sequence[str]) -> list[str]:
    """Return `fields`, or all string columns of `schema` if `fields` is empty. Raise `OSError` if one is missing."""
    string_columns = [column.name for column in schema if "string" in str(column.type)]
    if missing := [name for name in fields if name not in string_columns]:
        raise OSError(f"no column of text is named `{missing[0]}`; there are: {', '.join(string_columns)}")
    if not string_columns:
        raise OSError("no column holds text")
    return list(fields) or string_columns


def _count_lines(data: bytes, size: int) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, size) == ord("\n")))  # faster than `bytes.count`


def _build_text_block(left_margin: bytes, buffer: bytes, size: int, position: int) -> CorpusBlock:
    """Build a block that searches the first `size` bytes of `buffer`, which starts at file offset `position`."""
    data, start = b"".join([PADDING, left_margin, buffer, PADDING]), len(PADDING) + len(left_margin)
    if len(left_margin) == position and data.startswith(codecs.BOM_UTF8, len(PADDING)):
        data = data.replace(codecs.BOM_UTF8, b"   ", 1)
    first_character = _skip_continuation_bytes(data, start) if position else start
    errors = _find_invalid_utf8(data[first_character : _skip_continuation_bytes(data, start + size)])
    return TextBlock(data, range(start, start + size), size, position, errors=errors)


def _skip_continuation_bytes(data: bytes, offset: int) -> int:
    """Move `offset` past the rest of the UTF-8 character that it may point into."""
    limit = offset + 3
    while offset < limit and 0x80 <= data[offset] < 0xC0:
        offset += 1
    return offset


def _find_invalid_utf8(data: bytes) -> list[BlockError]:
    """Return one entry with the first line and the count of the undecodable bytes, if `data` has any."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        num_invalid_bytes = len(data) - len(data.decode(errors="ignore").encode())
        return [BlockError(data.count(b"\n", 0, error.start), INVALID_UTF8_MESSAGE, num_invalid_bytes)]
    return []


def parse_json_line(line: bytes) -> Any:
    return json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))


def _build_json_block(data: bytes, position: int, fields: Sequence[str]) -> CorpusBlock:
    """Build a block with one record per line of `data`, which starts at file offset `position`."""
    lines, texts, errors = data.split(b"\n"), [], _find_invalid_utf8(data)
    for line_index, line in enumerate(lines):
        try:
            record = parse_json_line(line) if line.strip() else dict.fromkeys(fields)
            texts.append(_extract_text([record[name] for name in fields] or record))
        except ValueError, RecursionError:
            texts.append(line)
            errors.append(BlockError(line_index, "not valid JSON Lines, so it was searched as plain text"))
        except KeyError, TypeError:
            texts.append(b"")
            errors.append(BlockError(line_index, "a field that --field names is missing"))
    return RecordBlock.from_texts(
        texts, list(accumulate((len(line) + 1 for line in lines[:-1]), initial=position)), errors
    )


def _wrap_tables_in_chunks(tables: Iterator[Any], first_key: int, fields: Sequence[str]) -> Iterator[Chunk]:
    """Yield one chunk per Arrow table. Rows get consecutive `RecordBlock.keys`, starting at `first_key`."""
    for table in filter(len, tables):
        yield Chunk(
            len(table), partial(_build_table_block, table.select(select_text_columns(table.schema, fields)), first_key)
        )
        first_key += len(table)


def _build_table_block(table: Any, first_key: int) -> CorpusBlock:
    texts = [_extract_text(row) for row in zip(*table.to_pydict().values(), strict=True)]
    return RecordBlock.from_texts(texts, range(first_key, first_key + len(texts)), [])


def _extract_text(value: object) -> bytes:
    """Join all strings in `value`, at any nesting depth, with newlines."""
    if isinstance(value, str):
        return value.encode(errors="replace")  # JSON can encode an unpaired surrogate
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return b"\n".join(filter(None, map(_extract_text, value)))
    return b""
