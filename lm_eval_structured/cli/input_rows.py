"""Reads the input texts of `classify` and `tag --raw`: the lines of a file, or a column of a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_structured.cli.stream_io import STANDARD_INPUT, read_lines
from lm_eval_structured.utils.errors import UserError


class InputRow(NamedTuple):
    file: Path
    row_number: int  # the 1-based line or row in `file`
    text: str
    cells: dict[str, Any]  # the other columns of a table


def read_input_rows(file: Path, text_column: str | None, encoding: str, normalize: bool = True) -> Iterable[InputRow]:
    """Return the list of a table's rows, or else an iterator that reads one row from each line as it arrives.

    `normalize` is passed to `read_text_rows`.
    """
    from lm_eval_structured.data.readers.table_loader import has_table_suffix, read_text_rows

    if text_column is None and not has_table_suffix(file):
        lines = enumerate(read_lines(file, encoding), start=1)
        return (InputRow(file, line_number, text, {}) for line_number, (_, text) in lines)
    if file == STANDARD_INPUT:
        raise UserError("--text-column needs a table as FILE. Standard input is read as one text per line.")
    return [InputRow(file, *row) for row in read_text_rows(file, text_column, encoding, normalize)]
