"""The output formats of the subcommand `classify`. Each input row is written with its result."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from lm_eval_structured.cli.input_rows import InputRow
from lm_eval_structured.cli.stream_io import format_json
from lm_eval_structured.data.readers.table_header import TEXT_COLUMN
from lm_eval_structured.utils.log import escape_control_characters
from lm_eval_structured.utils.spreadsheet import escape_formula

if TYPE_CHECKING:
    from lm_eval_structured.api.classifier import Classification
    from lm_eval_structured.api.tagged_text import TaggedText

_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a CSV file as UTF-8
_NUMBER = re.compile(r"-(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")  # a negative number, which is not a formula


def format_json_row(row: InputRow, result: Classification | TaggedText) -> str:
    """Format the fields of `result`, then the location of `row`, and its other cells under `columns`."""
    location = {"file": str(row.file), "row": row.row_number}
    return format_json(asdict(result) | location | {"columns": _convert_to_json_value(row.cells)})


class CsvFormatter:
    """Formats CSV records with the row number, the input's columns and the result."""

    def __init__(
        self, table_rows: Iterable[InputRow], text_column: str | None, labels: Sequence[str], has_file_column: bool
    ) -> None:
        """`table_rows` are all rows that have other cells than their text."""
        self._has_file_column = has_file_column
        self._input_columns = list(dict.fromkeys(name for row in table_rows for name in row.cells))
        location_columns = ["file", "row"] if has_file_column else ["row"]
        result_columns = ["predicted_label", "score", "is_truncated", *(f"score_{label}" for label in labels)]
        self._used_names = set(self._input_columns)
        text_heading = self._reserve_name(text_column or TEXT_COLUMN)  # first, so that it keeps the input's name
        self._header = [
            *map(self._reserve_name, location_columns),
            *self._input_columns,
            text_heading,
            *map(self._reserve_name, result_columns),
        ]

    def format_header(self) -> str:
        return _BYTE_ORDER_MARK + _format_record(self._header)

    def format_row(self, row: InputRow, result: Classification) -> str:
        location = [str(row.file), row.row_number] if self._has_file_column else [row.row_number]
        cells = [row.cells.get(name) for name in self._input_columns]
        return _format_record(
            [*location, *cells, row.text, result.label, result.score, result.is_truncated, *result.scores.values()]
        )

    def _reserve_name(self, name: str) -> str:
        """Append underscores to the added column `name` until no other column has it, and return the result."""
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name


def _convert_to_json_value(value: Any) -> Any:
    """Convert what JSON lacks, such as Parquet's dates, decimals and bytes. NaN becomes None."""
    from pydantic_core import to_jsonable_python  # deferred: every subcommand imports this module

    return to_jsonable_python(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _format_record(values: Sequence[Any]) -> str:
    record = io.StringIO()
    # Every cell is quoted, so that a spreadsheet that splits at semicolons cannot start a formula inside a text.
    csv.writer(record, quoting=csv.QUOTE_ALL, lineterminator="").writerow(map(_format_cell, values))
    return record.getvalue()


def _format_cell(value: Any) -> str:
    """Format `value` as text that a spreadsheet does not evaluate and a terminal does not interpret."""
    if (value := _convert_to_json_value(value)) is None:
        return ""
    text = escape_control_characters(value) if isinstance(value, str) else format_json(value)
    return text if _NUMBER.fullmatch(text) else escape_formula(text)
