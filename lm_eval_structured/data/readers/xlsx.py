"""Reader for xlsx workbooks, with detection of the worksheet and header row."""

import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from lm_eval_structured.data.readers.table import Row, Sheet, format_cell
from lm_eval_structured.data.readers.table_header import (
    MAX_HEADER_ROW,
    count_required_columns,
    find_columns,
    measure_filled_width,
    warn_about_skipped_rows,
)
from lm_eval_structured.data.readers.text_io import check_decompressed_size
from lm_eval_structured.utils.errors import UserError, format_names
from lm_eval_structured.utils.log import logger

_MAX_SCANNED_COLUMNS = 256  # the columns that decide whether a row is empty, unless a required one is further right
_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")  # `_x005F_` is an escaped underscore


def read_workbook(file: Path, required_columns: Collection[str], keep_other_columns: bool = False) -> Sheet:
    """Return the header and the data rows of the worksheet whose header has the most of `required_columns`.

    The rows have the cells of `required_columns`, in that order. With `keep_other_columns`, they have every column
    that has a heading, and the unnamed ones between them up to `_MAX_SCANNED_COLUMNS`, in worksheet order.
    """
    with _open_workbook(file, data_only=True) as workbook:
        top_rows = {sheet.title: _read_top_rows(sheet) for sheet in workbook.worksheets}
        if not any(top_rows.values()):
            return []
        title, (header_row_number, header) = _find_header(file, top_rows, required_columns)
        indices = list(map(header.index, find_columns(header, required_columns, f"{file}, row {header_row_number}")))
        num_columns = max(min(measure_filled_width(header), _MAX_SCANNED_COLUMNS), max(indices) + 1)
        kept_indices = indices
        if keep_other_columns:
            named_indices = [index for index, heading in enumerate(header) if heading.strip()]
            kept_indices = sorted({*range(num_columns), *named_indices})
        rows: Sheet = [(header_row_number, [header[index] for index in kept_indices])]
        valueless_cells: set[str] = set()
        max_column = max(num_columns, max(kept_indices) + 1)
        cell_rows = workbook[title].iter_rows(min_row=header_row_number + 1, max_col=max_column)
        for row_number, cells in enumerate(cell_rows, start=header_row_number + 1):
            valueless_cells.update(cells[index].coordinate for index in indices if _is_valueless(cells[index]))
            if any(cell.value is not None and str(cell.value).strip() for cell in cells[:num_columns]):
                rows.append((row_number, [_decode_cell(cells[index].value) for index in kept_indices]))
    if valueless_cells:
        _check_formulas(file, title, valueless_cells, num_columns)
    return rows


@contextmanager
def _open_workbook(file: Path, data_only: bool) -> Iterator[Any]:
    """Open `file` for streaming. With `data_only`, a formula's cell has its saved value instead of the formula."""
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            check_decompressed_size(file, sum(member.file_size for member in archive.infolist()))
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
        try:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs declare a size that is too small
            yield workbook
        finally:
            workbook.close()
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UserError(f"Could not read {file} as a workbook: {error}.") from None


def _read_top_rows(sheet: Any) -> Sheet:
    """Return the first `MAX_HEADER_ROW` non-empty rows of the openpyxl worksheet `sheet`."""
    rows = enumerate(sheet.iter_rows(values_only=True), start=1)
    filled_rows = ((row_number, values) for row_number, values in rows if any(values))
    return [(row_number, list(map(_decode_cell, values))) for row_number, values in islice(filled_rows, MAX_HEADER_ROW)]


def _find_header(
    file: Path, top_rows: Mapping[str, Sequence[Row]], required_columns: Collection[str]
) -> tuple[str, Row]:
    """Return the worksheet title and the first row that names the most of `required_columns`."""
    candidates = [(title, index, row) for title, rows in top_rows.items() for index, row in enumerate(rows)]
    counts = [count_required_columns(cells, required_columns) for _, _, (_, cells) in candidates]
    title, num_skipped, header = candidates[counts.index(max(counts))]
    if other_titles := [other_title for other_title, rows in top_rows.items() if rows and other_title != title]:
        logger.warning("%s: reading the worksheet `%s`, and not %s.", file, title, format_names(other_titles))
    warn_about_skipped_rows(file, num_skipped, f"row {header[0]}")
    return title, header


def _is_valueless(cell: Any) -> bool:
    """Return whether the file stores `cell` without a value. A formula whose result is "" has the type `str`."""
    return cell.value is None and cell.data_type != "str" and hasattr(cell, "coordinate")


def _check_formulas(file: Path, title: str, valueless_cells: Collection[str], num_columns: int) -> None:
    """Raise `UserError` if one of `valueless_cells` (coordinates such as `B2`) in worksheet `title` is a formula."""
    with _open_workbook(file, data_only=False) as workbook:
        for cell in (cell for cells in workbook[title].iter_rows(max_col=num_columns) for cell in cells):
            if cell.data_type == "f" and cell.coordinate in valueless_cells:
                raise UserError(
                    f"{file}, row {cell.row}: the formula in {cell.coordinate} has no saved value. "
                    "Open the workbook in a spreadsheet program and save it, or replace the formulas with values."
                )


def _decode_cell(value: object) -> str:
    if not isinstance(value, str):
        return format_cell(value)
    text = _ESCAPED_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
    return format_cell(text).replace("\r", "\n")
