"""Readers for CSV and other delimited files, with detection of the delimiter and header row."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_structured.data.readers.stray_quotes import split_merged_rows
from lm_eval_structured.data.readers.table import Row, Sheet, Table, build_table
from lm_eval_structured.data.readers.table_header import MAX_HEADER_ROW, count_required_columns, warn_about_skipped_rows
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING, read_numbered_lines, read_text
from lm_eval_structured.utils.errors import UserError

_MAX_CELL_LENGTH = 2**31 - 1  # the default limit of `csv` rejects long articles

_DELIMITERS = ",;\t|"
_TAB_CELL = re.compile(r'"((?:[^"]++|"")*+)"\t|([^\t]*)\t')  # a fully quoted cell, or a verbatim one


class _HeaderCandidate(NamedTuple):
    line_number: int
    delimiter: str
    num_columns: int
    num_required_columns: int  # how many of the required columns this row names
    matches_following_rows: bool  # most of the following rows have `num_columns` cells


def read_csv(file: Path, encoding: str = DEFAULT_ENCODING, delimiter: str = ",", columns: Sequence[str] = ()) -> Table:
    """Read a file with CSV quoting. Its first line is the header, unless `columns` names the fields."""
    records = _parse_csv_records(file, io.StringIO(read_text(file, encoding), newline=""), delimiter=delimiter)
    if not columns:
        _, columns = next(records, (1, []))
    return build_table(file, columns, filter(itemgetter(1), records))


def _parse_csv_records(
    file: Path, lines: Iterable[str], first_line_number: int = 1, strict: bool = True, **dialect: Any
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's first line number and its cells. A quoted cell may span several lines."""
    csv.field_size_limit(_MAX_CELL_LENGTH)
    reader, line_number = csv.reader(lines, strict=strict, **dialect), first_line_number
    try:
        for cells in reader:
            yield line_number, cells
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise UserError(f"{file}, line {line_number}: not valid CSV: {error}.") from None


def read_delimited(file: Path, columns: Sequence[str], delimiter: str, encoding: str = DEFAULT_ENCODING) -> Table:
    """Read a file that has no header and no quoting, and name its fields `columns`."""
    rows = ((line_number, line.split(delimiter)) for line_number, line in read_numbered_lines(file, encoding) if line)
    return build_table(file, columns, rows)


def read_delimited_sheet(file: Path, required_columns: Collection[str], encoding: str) -> Sheet:
    """Return the header row, which names `required_columns`, and the rows below it that are not empty."""
    lines = [line + "\n" for _, line in read_numbered_lines(file, encoding)]
    header = _find_header(file, lines, required_columns)
    if header is None:
        return []
    start, delimiter = header.line_number, header.delimiter
    num_skipped = sum(bool(line.strip(" \n" + _DELIMITERS)) for line in lines[: start - 1])
    warn_about_skipped_rows(file, num_skipped, f"line {start}")
    body = [(line_number, line[:-1]) for line_number, line in enumerate(lines[start - 1 :], start) if line.strip()]
    if delimiter == "\t" and all(_is_complete_tsv_row(line, header.num_columns) for _, line in body):
        # No cell spans lines, so a stray quotation mark is text and cannot merge rows.
        return list(_drop_empty_rows((line_number, _split_tsv_line(line)) for line_number, line in body))
    records = _parse_csv_records(file, lines[start - 1 :], start, delimiter=delimiter, skipinitialspace=True)
    return split_merged_rows(file, list(_drop_empty_rows(records)), lines, delimiter)


def _find_header(file: Path, lines: Sequence[str], required_columns: Collection[str]) -> _HeaderCandidate | None:
    """Return the best header row over all delimiters. For a single column, the file extension sets the delimiter."""
    default_delimiter = "," if {".tsv", ".tab"}.isdisjoint(map(str.lower, file.suffixes)) else "\t"
    candidates = []
    for delimiter in _DELIMITERS:
        records = _parse_csv_records(file, lines, strict=False, delimiter=delimiter, skipinitialspace=True)
        rows = list(islice(_drop_empty_rows(records), MAX_HEADER_ROW + 1))
        if rows:
            candidate = _select_header_row(rows, delimiter, required_columns)
            if candidate.num_columns > 1 or delimiter == default_delimiter:
                candidates.append(candidate)
    return max(candidates, key=_rank_header, default=None)


def _select_header_row(rows: Sequence[Row], delimiter: str, required_columns: Collection[str]) -> _HeaderCandidate:
    """Return the first of `rows` that names the most of `required_columns`."""
    counts = [count_required_columns(cells, required_columns) for _, cells in rows[:MAX_HEADER_ROW]]
    (line_number, header), *body = rows[counts.index(max(counts)) :]
    num_matching = sum(len(cells) == len(header) for _, cells in body)
    return _HeaderCandidate(line_number, delimiter, len(header), max(counts), 2 * num_matching > len(body))


def _rank_header(header: _HeaderCandidate) -> tuple[int, ...]:
    is_plausible = header.num_required_columns > 0 and header.matches_following_rows
    return is_plausible, header.num_required_columns, -header.line_number, header.num_columns


def _drop_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _is_complete_tsv_row(line: str, num_columns: int) -> bool:
    if num_columns == 1:  # no tab shows where a row ends, so an unclosed quotation mark continues it
        return not line.startswith('"') or line.count('"') % 2 == 0
    return line.count("\t") >= num_columns - 1


def _split_tsv_line(line: str) -> list[str]:
    cells = _TAB_CELL.findall(line + "\t")
    return [verbatim or quoted.replace('""', '"') for quoted, verbatim in cells]
