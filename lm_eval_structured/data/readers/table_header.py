"""Detection of the header row of a user's table, and of the required columns in it."""

from collections.abc import Collection, Sequence
from pathlib import Path

from lm_eval_structured.data.readers.table import normalize_name
from lm_eval_structured.utils.errors import UserError, format_names
from lm_eval_structured.utils.log import logger

TEXT_COLUMN, LABEL_COLUMN = "text", "label"
MAX_HEADER_ROW = 50  # counted among the rows that are not empty


def count_required_columns(cells: Sequence[str], required_columns: Collection[str]) -> int:
    """Return how many of `required_columns` the row `cells` names."""
    return len({normalize_name(cell.strip().strip('"')) for cell in cells} & set(map(normalize_name, required_columns)))


def warn_about_skipped_rows(file: Path, num_rows: int, header_location: str) -> None:
    if num_rows:
        logger.warning(
            "%s: the header is on %s, so the %d row(s) above it are not data.", file, header_location, num_rows
        )


def find_columns(header: Sequence[str], required_columns: Collection[str], location: str) -> list[str]:
    """Return the heading in `header` that matches each of `required_columns`.

    If only `label` is missing and exactly one heading is unused, that heading is the label column.
    """
    headings = [heading for heading in header if heading.strip()]
    headings_by_name: dict[str, str] = {}
    for name in required_columns:
        matches = [heading for heading in headings if heading == name]
        if not matches:
            matches = [heading for heading in headings if normalize_name(heading) == normalize_name(name)]
        if len(matches) > 1:
            raise UserError(f"{location}: {len(matches)} columns are named `{name}`.")
        if matches:
            headings_by_name[name] = matches[0]
    missing = [name for name in required_columns if name not in headings_by_name]
    unused_headings = [heading for heading in headings if heading not in headings_by_name.values()]
    if len(unused_headings) == 1 and missing == [LABEL_COLUMN]:
        headings_by_name[missing.pop()] = unused_headings[0]
    if missing:
        advice = [
            f" Name yours with the option `{name}_column`." for name in (TEXT_COLUMN, LABEL_COLUMN) if name in missing
        ]
        raise UserError(
            f"{location}: there is no column {format_names(missing)}. It has {format_names(headings)}.{''.join(advice)}"
        )
    return [headings_by_name[name] for name in required_columns]


def measure_filled_width(cells: Sequence[str]) -> int:
    """Return the number of `cells`, without trailing empty ones."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)
