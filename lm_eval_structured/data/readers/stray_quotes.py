"""Detection of CSV rows that two stray quotation marks have merged into one record, which is still valid CSV."""

from collections.abc import Sequence
from pathlib import Path

from lm_eval_structured.data.readers.table import Sheet
from lm_eval_structured.utils.log import logger

_MAX_LISTED_RANGES = 10


def split_merged_rows(file: Path, sheet: Sheet, lines: Sequence[str], delimiter: str) -> Sheet:
    """Return `sheet` with each merged record replaced by its lines.

    A multi-line record is a candidate if each of its lines has as many fields as the header. A candidate is split if
    some column (typically the label) has, in most of these lines, a value that it also has in another record. A
    warning is logged for each candidate, whether it is split or kept.
    """
    num_columns = len(sheet[0][1])
    complete_rows = [cells for _, cells in sheet[1:] if len(cells) == num_columns]
    column_values = [set(values) - {""} for values in zip(*complete_rows, strict=True)]
    rows: Sheet = []
    split_ranges, kept_ranges = [], []
    for first_line, cells in sheet:
        last_line = first_line + sum(cell.count("\n") for cell in cells)
        if last_line == first_line:
            rows.append((first_line, cells))
            continue
        record_lines = enumerate(lines[first_line - 1 : last_line], first_line)
        line_rows = [
            (line_number, line.removesuffix("\n").split(delimiter))
            for line_number, line in record_lines
            if line.strip()
        ]
        if not all(_is_complete_row(fields, num_columns) for _, fields in line_rows):
            rows.append((first_line, cells))
        elif num_columns > 1 and _has_known_column_values(line_rows, column_values):
            rows += line_rows
            split_ranges.append(f"{first_line}-{last_line}")
        else:
            rows.append((first_line, cells))
            kept_ranges.append(f"{first_line}-{last_line}")
    _warn_about_ranges(
        file, split_ranges, "each line is a complete row, so the quotation marks around them are read as text"
    )
    _warn_about_ranges(
        file,
        kept_ranges,
        "read as one row with a quoted line break. If they are several rows, remove the quotation marks",
    )
    return rows


def _is_complete_row(fields: Sequence[str], num_columns: int) -> bool:
    """Return whether `fields` can be a row.

    A field that is only a quotation mark belongs to a cell that starts or ends with a line break.
    """
    return len(fields) == num_columns and '"' not in fields


def _has_known_column_values(line_rows: Sheet, column_values: Sequence[set[str]]) -> bool:
    """Return whether, in some column, most of `line_rows` have one of that column's `column_values`."""
    for index, values in enumerate(column_values):
        num_known = sum(fields[index].strip() in values for _, fields in line_rows)
        if 2 * num_known > len(line_rows):
            return True
    return False


def _warn_about_ranges(file: Path, line_ranges: Sequence[str], message: str) -> None:
    if line_ranges:
        ellipsis = " ..." if len(line_ranges) > _MAX_LISTED_RANGES else ""
        logger.warning("%s, lines %s%s: %s.", file, ", ".join(line_ranges[:_MAX_LISTED_RANGES]), ellipsis, message)
