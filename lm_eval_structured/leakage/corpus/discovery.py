"""Expansion of the command line's CORPUS arguments into sources, and splitting of each source into shards."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow
import pyarrow.parquet

from lm_eval_structured.data.readers.text_io import JSON_SUFFIXES
from lm_eval_structured.leakage.corpus.compression import COMPRESSION_SUFFIXES, DECOMPRESSION_ERRORS, open_decompressed
from lm_eval_structured.leakage.corpus.shard_readers import (
    HubShard,
    JsonLinesShard,
    ParquetShard,
    Shard,
    TextShard,
    parse_json_line,
    select_text_columns,
)
from lm_eval_structured.utils.errors import UserError

HUB_PREFIX = "hub:"
READ_ERRORS = OSError, UnicodeError, pyarrow.ArrowException, *DECOMPRESSION_ERRORS
_MAX_FIRST_LINE_BYTES = 64 << 20
_JSON_OBJECT_START = re.compile(rb'(\xef\xbb\xbf)?\s*(?=\{\s*")')


class CorpusSource(NamedTuple):
    """A file, or a split of a Hub dataset."""

    name: str
    unit: Literal["line", "row"]
    shards: list[Shard]  # in order
    error: str = ""  # why the source could not be opened


def find_sources(corpora: Sequence[str], shard_bytes: int, fields: Sequence[str]) -> list[CorpusSource]:
    """Return the sources in `corpora`, with shards of about `shard_bytes` where the format allows it.

    A file that is named twice, or through a symbolic link, is one source. `fields` are the columns that a
    Parquet file must have.
    """
    hub_names = dict.fromkeys(name for name in corpora if name.startswith(HUB_PREFIX))
    files = {file.resolve(): file for name in corpora if name not in hub_names for file in _list_files(name)}
    sources = [_build_file_source(files[key], shard_bytes, fields) for key in sorted(files)]
    return sources + [source for name in hub_names for source in _build_hub_sources(name)]


def _list_files(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{name} is not a file or a directory. A Hub dataset is written {HUB_PREFIX}ID.")
    if files := list(_walk_directory(path, set())):
        return files
    raise UserError(f"The directory {name} contains no files.")


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files under `directory`, following symbolic links and skipping hidden entries.

    Unreadable entries are yielded too, so that the scan reports them.
    """
    visited.add(directory.resolve())
    for path in sorted(directory.glob("[!.]*")):
        if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            yield path
        elif path.resolve() not in visited:
            yield from _walk_directory(path, visited)


def _build_file_source(file: Path, shard_bytes: int, fields: Sequence[str]) -> CorpusSource:
    name, suffix = str(file), file.suffix.lower()
    try:
        size = file.stat().st_size
        if not file.is_file():
            raise OSError("not a file that can be read")
        if suffix == ".parquet":
            return CorpusSource(name, "row", list(_split_parquet_file(file, shard_bytes, fields)))
    except READ_ERRORS as error:
        return CorpusSource(name, "line", [], str(error))
    inner_suffix = Path(file.stem).suffix.lower() if suffix in COMPRESSION_SUFFIXES else suffix
    shard_type = JsonLinesShard if inner_suffix in JSON_SUFFIXES or _has_leading_json_object(file) else TextShard
    if suffix in COMPRESSION_SUFFIXES:
        return CorpusSource(name, "line", [shard_type(file, range(sys.maxsize), size)])
    spans = [range(size)[start : start + shard_bytes] for start in range(0, size, shard_bytes)]
    return CorpusSource(name, "line", [shard_type(file, span, len(span)) for span in spans])


def _has_leading_json_object(file: Path) -> bool:
    """Return whether the first non-empty line of `file` is a JSON object. The scan reports any read error."""
    try:
        with open_decompressed(file) as stream:
            if not (match := _JSON_OBJECT_START.match(stream.peek())):
                return False
            stream.read(match.end())
            first_line, _, _ = stream.readline(_MAX_FIRST_LINE_BYTES).partition(b"\r")
            return isinstance(parse_json_line(first_line), dict)
    except (*READ_ERRORS, ValueError, RecursionError):
        return False


def _split_parquet_file(path: Path, shard_bytes: int, fields: Sequence[str]) -> Iterator[Shard]:
    """Yield shards of consecutive row groups. Raise `OSError` if the file lacks the text columns to search."""
    with pyarrow.parquet.ParquetFile(path) as file:
        select_text_columns(file.schema_arrow, fields)
        groups, size, rows = [], 0, range(0)
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            groups.append(index)
            size, rows = size + group.total_byte_size, range(rows.start, rows.stop + group.num_rows)
            if size >= shard_bytes or index == file.num_row_groups - 1:
                yield ParquetShard(path, groups, size, rows)
                groups, size, rows = [], 0, range(rows.stop, rows.stop)


def _build_hub_sources(name: str) -> Iterator[CorpusSource]:
    """Yield one source per split of `hub:ID[:CONFIG[:SPLIT]]`, with one shard per file."""
    import datasets

    dataset_id, config, requested_split = [*name.removeprefix(HUB_PREFIX).split(":", 2), "", ""][:3]
    try:
        splits = datasets.load_dataset(dataset_id, config or None, streaming=True)
    except Exception as error:  # `datasets` and its HTTP client share no narrower base class
        raise UserError(f"Could not open {name}: {error}") from None
    if requested_split and requested_split not in splits:
        raise UserError(f"{dataset_id} has no split `{requested_split}`. It has: {', '.join(splits)}.")
    for split in [requested_split] if requested_split else splits:
        shards: list[Shard] = [HubShard(splits[split], index) for index in range(splits[split].num_shards)]
        yield CorpusSource(f"{HUB_PREFIX}{dataset_id}:{config}:{split}", "row", shards)
