"""The `Table` and `Sheet` types, and the cell and header helpers that the readers share."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from lm_eval_structured.utils.errors import UserError, format_names

type Row = tuple[int, list[str]]  # the 1-based line or row number, and the cells
type Unit = Literal["line", "row"]
type Sheet = list[Row]  # the non-empty rows, starting with the header


class Table(NamedTuple):
    """A table of strings, stored by column because a sample of a large dataset accesses few of its rows."""

    file: Path
    row_numbers: Sequence[int]
    columns: Mapping[str, Sequence[str]]
    unit: Unit = "line"
    class_names: Mapping[str, Sequence[str]] = {}  # the class names of each `ClassLabel` column

    def format_location(self, index: int) -> str:
        """Return the file and the line or row number of the row at `index`, for an error message."""
        return f"{self.file}, {self.unit} {self.row_numbers[index]}"


def build_table(file: Path, header: Collection[str], rows: Iterable[Row], unit: Unit = "line") -> Table:
    row_numbers, records = [], []
    for row_number, cells in rows:
        row_numbers.append(row_number)
        check_column_count(file, row_number, cells, len(header))
        records.append(cells)
    return Table(
        file, row_numbers, {name: [cells[index] for cells in records] for index, name in enumerate(header)}, unit
    )


def select_cells[Cell](row: Mapping[str, Cell], required_columns: Collection[str], location: str) -> list[Cell]:
    """Return the values of `required_columns` in `row`. The error for a missing column names `location`."""
    if missing := set(required_columns) - row.keys():
        raise UserError(
            f"{location}: there is no column {format_names(missing)}. It has {format_names(row) or 'none'}."
        )
    return [row[name] for name in required_columns]


def check_column_count(file: Path, row_number: int, cells: list[str], num_columns: int) -> None:
    if len(cells) != num_columns:
        raise UserError(f"{file}, line {row_number}: expected {num_columns} columns, found {len(cells)}.")


@lru_cache(maxsize=10_000)
def normalize_name(name: str) -> str:
    """Normalize the case, whitespace and Unicode form of `name`, for comparison with other names."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def format_cell(value: object) -> str:
    """Convert a typed cell to the text that a CSV file would contain."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case list():
            return ", ".join(map(format_cell, value))
    return str(value).replace("\r\n", "\n")
