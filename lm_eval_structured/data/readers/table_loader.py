"""Loader for a user's CSV, TSV, xlsx, JSON Lines or Parquet table."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_structured.data.readers.delimited import read_delimited_sheet
from lm_eval_structured.data.readers.records import RecordStream, open_records
from lm_eval_structured.data.readers.table import (
    Row,
    Sheet,
    Table,
    Unit,
    build_table,
    check_column_count,
    format_cell,
    select_cells,
)
from lm_eval_structured.data.readers.table_header import TEXT_COLUMN, find_columns, measure_filled_width
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING, ENCODING_ADVICE, JSON_SUFFIXES, DecodingError
from lm_eval_structured.data.readers.xlsx import read_workbook
from lm_eval_structured.utils.errors import UserError

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".parquet", *JSON_SUFFIXES, *_WORKBOOK_SUFFIXES, *_UNSUPPORTED_SUFFIXES}


class TextRow(NamedTuple):
    row_number: int  # the 1-based line or row in the file, as in error messages
    text: str  # the cell of the text column, which may be empty
    cells: dict[str, Any]  # the other columns in file order; only JSON Lines and Parquet values keep their type


def has_table_suffix(file: Path) -> bool:
    return not _TABLE_SUFFIXES.isdisjoint(map(str.lower, file.suffixes))


def read_text_rows(
    file: Path, text_column: str | None = None, encoding: str = DEFAULT_ENCODING, normalize: bool = True
) -> list[TextRow]:
    """Return every non-empty row of `file`, with the text in `text_column` (default: `text`) and all other cells.

    `normalize` strips each text, and converts CRLF in JSON Lines and Parquet, as is always done in other formats.
    """
    column = text_column or TEXT_COLUMN
    unit: Unit = "line"
    with _report_unreadable_file(file):
        if _is_workbook(file):
            unit = "row"
            rows = list(_convert_sheet(file, read_workbook(file, [column], keep_other_columns=True), column))
        elif records := open_records(file, encoding):
            unit = records.unit
            rows = list(_convert_records(file, records, column))
        else:
            rows = list(_convert_sheet(file, read_delimited_sheet(file, [column], encoding), column))
    if not rows:
        raise UserError(f"{file}, {unit} 1: the file has no rows of data.")
    return [row._replace(text=format_cell(row.text).strip()) for row in rows] if normalize else rows


def read_table(file: Path, required_columns: Collection[str], encoding: str = DEFAULT_ENCODING) -> Table:
    """Read `required_columns`, which also identify the header row. Every cell is converted to a string.

    The table uses these names even if the file's headings differ in case or whitespace.
    """
    with _report_unreadable_file(file):
        table = _read_by_suffix(file, required_columns, encoding)
    if not table.row_numbers:
        raise UserError(f"{file}, {table.unit} 1: the file has no rows of data.")
    return table


@contextmanager
def _report_unreadable_file(file: Path) -> Iterator[None]:
    """Raise a `UserError` with advice if `file` has an unsupported format, or if the block cannot decode it."""
    if file.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise UserError(f"{file}: the format {file.suffix} is not supported. Save the table as .xlsx or .csv.")
    try:
        yield
    except DecodingError as error:
        raise UserError(f"{error} {ENCODING_ADVICE}") from None


def _is_workbook(file: Path) -> bool:
    return file.suffix.lower() in _WORKBOOK_SUFFIXES


def _read_by_suffix(file: Path, required_columns: Collection[str], encoding: str) -> Table:
    if _is_workbook(file):
        return build_table(file, required_columns, read_workbook(file, required_columns)[1:], "row")
    if records := open_records(file, encoding):
        selected = _select_record_cells(file, records, required_columns)
        rows = ((row_number, list(map(format_cell, values))) for row_number, values, _ in selected)
        return build_table(file, required_columns, rows, records.unit)
    sheet = read_delimited_sheet(file, required_columns, encoding)
    return build_table(file, required_columns, _select_sheet_cells(file, sheet, required_columns))


def _convert_sheet(file: Path, sheet: Sheet, text_column: str) -> Iterator[TextRow]:
    """Yield the data rows of `sheet`. A column is omitted if it has neither a heading nor a value."""
    if not sheet:
        return
    (header_row_number, header), *body = sheet
    [text_index] = _find_column_indices(file, header_row_number, header, [text_column])
    filled_indices = {index for _, cells in sheet for index, cell in enumerate(cells) if cell.strip()} - {text_index}
    names = {index: name for index, name in enumerate(_name_columns(header)) if index in filled_indices}
    for (row_number, [text]), (_, cells) in zip(_select_sheet_cells(file, sheet, [text_column]), body, strict=True):
        other_cells = {name: cells[index] if index < len(cells) else "" for index, name in names.items()}
        yield TextRow(row_number, text, other_cells)


def _name_columns(header: Sequence[str]) -> list[str]:
    """Return a unique name for each heading. An empty or repeated heading gets its 1-based column number."""
    headings = [heading.strip() for heading in header]
    reserved_names = set(headings)
    names: dict[str, None] = {}
    for column_number, heading in enumerate(headings, start=1):
        name = heading
        if not heading or heading in names:
            name = f"{heading or 'column'}_{column_number}"
            while name in reserved_names or name in names:
                name += "_"
        names[name] = None
    return list(names)


def _convert_records(file: Path, records: RecordStream, text_column: str) -> Iterator[TextRow]:
    for row_number, [value], other_cells in _select_record_cells(file, records, [text_column]):
        yield TextRow(row_number, value if isinstance(value, str) else format_cell(value), other_cells)


def _find_column_indices(file: Path, row_number: int, header: list[str], columns: Collection[str]) -> list[int]:
    return list(map(header.index, find_columns(header, columns, f"{file}, line {row_number}")))


def _select_sheet_cells(file: Path, sheet: Sheet, required_columns: Collection[str]) -> Iterator[Row]:
    if not sheet:
        return
    (header_row_number, header), *body = sheet
    indices = _find_column_indices(file, header_row_number, header, required_columns)
    num_named = measure_filled_width(header)
    for row_number, cells in body:
        # A row may differ from the header in its number of trailing empty cells.
        if len(cells) < num_named or measure_filled_width(cells) > len(header):
            check_column_count(file, row_number, cells, len(header))
        yield row_number, [cells[index] for index in indices]


def _select_record_cells(
    file: Path, records: RecordStream, required_columns: Collection[str]
) -> Iterator[tuple[int, list[Any], dict[str, Any]]]:
    """Yield each record's row number, the values of its `required_columns`, and its other fields."""
    keys: list[str] = []
    for row_number, row in records.rows:
        location = f"{file}, {records.unit} {row_number}"
        keys = keys or find_columns(list(row), required_columns, location)
        values = select_cells(row, keys, location)
        for key, value in zip(keys, values, strict=True):
            if _is_nested(value):
                raise UserError(f"{location}: `{key}` holds an object or a nested list. Expected text, or a flat list.")
        other_fields = {key: value for key, value in row.items() if key not in keys}
        yield row_number, values, other_fields


def _is_nested(value: object) -> bool:
    if isinstance(value, list):
        return any(isinstance(element, list | dict) for element in value)
    return isinstance(value, dict)
