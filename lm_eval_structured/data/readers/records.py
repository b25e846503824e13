"""Readers for JSON Lines and Parquet records, and for tagged sentences in their list columns."""

import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_structured.data.readers.conll import LocatedSentence, Sentence
from lm_eval_structured.data.readers.conll_columns import Column
from lm_eval_structured.data.readers.table import Table, Unit
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING, JSON_SUFFIXES, read_numbered_lines
from lm_eval_structured.utils.errors import UserError, format_names

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")  # tokenizers fail on an unpaired surrogate
_ROWS_PER_BATCH = 10_000

_WORD_COLUMNS = ("tokens", "words")
_TAG_COLUMNS = ("tags", "labels")


class RecordStream(NamedTuple):
    """The records of a JSON Lines or Parquet file."""

    rows: Iterator[tuple[int, dict[str, Any]]]  # the 1-based line or row number, and the record
    unit: Unit
    class_names: Mapping[str, Sequence[str]] = {}  # the class names of each `ClassLabel` column


def open_records(file: Path, encoding: str = DEFAULT_ENCODING) -> RecordStream | None:
    """Open a JSON Lines or Parquet file. Return None if `file` has another suffix."""
    name = file.name.lower()
    if name.endswith(".parquet"):
        return _open_parquet_records(file)
    if name.removesuffix(".gz").endswith(JSON_SUFFIXES):
        return RecordStream(_read_json_lines(file, encoding), "line")
    return None


def _read_json_lines(file: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for row_number, line in read_numbered_lines(file, encoding):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            if _SURROGATE_ESCAPE.search(line):
                json.dumps(row, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise UserError(f"{file}, line {row_number}: a `\\u` escape is an unpaired surrogate.") from None
        except json.JSONDecodeError as error:
            raise UserError(f"{file}, line {row_number}: not a complete JSON object: {error.msg}.") from None
        except (RecursionError, ValueError) as error:  # the parser's limits on nesting and on integer length
            raise UserError(f"{file}, line {row_number}: could not parse the JSON: {error}.") from None
        if not isinstance(row, dict):
            raise UserError(f"{file}, line {row_number}: JSON Lines has one object, in braces, on each line.")
        yield row_number, row


def read_parquet_table(file: Path) -> Table:
    """Read a Parquet file, and convert every cell to a string."""
    table, class_names = _read_arrow_table(file)
    columns = _decode_columns(table, class_names).items()
    texts = {column: ["" if cell is None else str(cell) for cell in cells] for column, cells in columns}
    return Table(file, range(1, len(table) + 1), texts, "row", class_names)


def _open_parquet_records(file: Path) -> RecordStream:
    table, class_names = _read_arrow_table(file)
    batches = (_decode_columns(batch, class_names) for batch in table.to_batches(_ROWS_PER_BATCH))
    rows = (dict(zip(batch, cells, strict=True)) for batch in batches for cells in zip(*batch.values(), strict=True))
    return RecordStream(enumerate(rows, start=1), "row", class_names)


def _read_arrow_table(file: Path) -> tuple[Any, dict[str, list[str]]]:
    """Return the Arrow table in `file`, and the class names of its `ClassLabel` columns.

    No cache is written, so the directory may be read-only.
    """
    import datasets
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(file)
    except (OSError, pyarrow.ArrowException) as error:
        raise UserError(f"Could not read {file}: {error} If it was fetched, delete it and fetch it again.") from None
    features = datasets.Features.from_arrow_schema(table.schema).items()
    element_types = {column: getattr(feature, "feature", feature) for column, feature in features}
    return table, {
        column: element_type.names
        for column, element_type in element_types.items()
        if isinstance(element_type, datasets.ClassLabel)
    }


def _decode_columns(table: Any, class_names: Mapping[str, Sequence[str]]) -> dict[str, list[Any]]:
    """Return the columns of the Arrow `table`, with each `ClassLabel` ID replaced by its name, also in lists."""
    columns = table.to_pydict()
    for column, names in class_names.items():
        names_by_id = dict(enumerate(names))
        columns[column] = [_decode_class_labels(value, names_by_id) for value in columns[column]]
    return columns


def _decode_class_labels(value: Any, names_by_id: Mapping[int, str]) -> Any:
    if isinstance(value, list):
        return [names_by_id.get(label_id, label_id) for label_id in value]
    return names_by_id.get(value, value)


def read_token_lists(
    file: Path, records: RecordStream, tag_column: Column | None, word_column: Column | None, label_names: Sequence[str]
) -> Iterator[LocatedSentence]:
    """Yield one sentence per record, even if it has no words. An integer tag is an index into `label_names`."""
    for row_number, row in records.rows:
        location = f"{file}, {records.unit} {row_number}"
        if word_column is None:
            word_column = _infer_list_column(row, _WORD_COLUMNS, None, location, "word_column")
        if tag_column is None:
            tag_column = _infer_list_column(row, _TAG_COLUMNS, word_column, location, "column")
        words, tags = (_get_list(row, column, location) for column in (word_column, tag_column))
        if len(words) != len(tags):
            raise UserError(f"{location}: {len(words)} in `{word_column}`, but {len(tags)} in `{tag_column}`.")
        if invalid_words := [word for word in words if not isinstance(word, str)]:
            raise UserError(f"{location}: the word {reprlib.repr(invalid_words[0])} is not a string.")
        sentence = Sentence(tuple(words), tuple(get_tag_name(tag, label_names, location) for tag in tags))
        yield LocatedSentence(sentence, [row_number] * len(words))


def _infer_list_column(
    row: Mapping[str, Any], default_names: Sequence[str], excluded_column: Column | None, location: str, option: str
) -> str:
    """Return the only list column of `row`, preferring `default_names`. If it is ambiguous, ask for `option`."""
    list_columns = [name for name, value in row.items() if isinstance(value, list) and name != excluded_column]
    if len(candidates := [name for name in list_columns if name.lower() in default_names] or list_columns) != 1:
        list_names = format_names(list_columns) or "none"
        raise UserError(
            f"{location}: name the list of {default_names[0]} with the option `{option}`. "
            f"The row's lists: {list_names}."
        )
    return candidates[0]


def _get_list(row: Mapping[str, Any], column: Column, location: str) -> list[Any]:
    if not isinstance(values := row.get(str(column)), list):
        raise UserError(f"{location}: there is no list `{column}`. The row has: {format_names(row)}.")
    return values


def get_tag_name(tag: object, label_names: Sequence[str], location: str) -> str:
    if isinstance(tag, str):
        return tag.strip()
    if type(tag) is not int or not 0 <= tag < len(label_names):
        raise UserError(
            f"{location}: the tag {reprlib.repr(tag)} has no name. Name 0, 1, 2 ... with the option `label_names`."
        )
    return label_names[tag]
