"""Tables rendered for the terminal, CSV, Markdown and LaTeX. Every format escapes markup in text cells."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tabulate import simple_separated_format, tabulate

from lm_eval_structured.utils.log import escape_control_characters
from lm_eval_structured.utils.spreadsheet import escape_formula

type Cell = str | int | float | None

_LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    # Braces keep these from being parsed as an argument of `\\` or as part of a ligature.
    | {character: f"{{{character}}}" for character in "[]*-`'"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)


@dataclass
class Heatmap:
    """The styles of a table's cells in the HTML report, by (row index, column index)."""

    first_column: int  # The columns before this index label the rows.
    shades: dict[tuple[int, int], float] = field(default_factory=dict)  # From 0 (lightest) to 1 (darkest).
    notes: dict[tuple[int, int], str] = field(default_factory=dict)  # Shown as a †, with a tooltip in HTML.
    has_sortable_columns: bool = False  # A click on a row's label sorts the columns by that row.
    is_warning: bool = False  # Selects the color for values of which more is worse.


def scale_to_unit_range(values: Sequence[float]) -> list[float]:
    """Map the lowest of `values` to 0 and the highest to 1. If all are equal, map them to 0."""
    lowest, highest = min(values, default=0), max(values, default=0)
    return [(value - lowest) / (highest - lowest or 1) for value in values]


@dataclass
class ReportTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    decimal_places: int = 3
    is_matrix: bool = False  # The HTML report shades each count by its fraction of the row total.
    is_collapsed: bool = False  # The HTML report hides the table until the reader expands it.
    file_stem: str = ""  # Replaces `title` as the source of the output file names.
    is_download_only: bool = False  # The HTML report only links to the files.
    heatmap: Heatmap | None = None
    format_count: Callable[[int], str] = "{:,}".format

    @property
    def numeric_column_mask(self) -> list[bool]:
        return [not any(isinstance(row[index], str) for row in self.rows) for index in range(len(self.columns))]

    def drop_empty_columns(self) -> ReportTable:
        """Return a copy without the columns in which every cell is None or the empty string."""
        indices = [i for i in range(len(self.columns)) if any(row[i] not in (None, "") for row in self.rows)]
        return replace(
            self,
            columns=[self.columns[index] for index in indices],
            rows=[[row[index] for index in indices] for row in self.rows],
        )

    def format_cell(self, cell: Cell, escape: Callable[[str], str] = str) -> str:
        if cell is None:
            return ""
        if isinstance(cell, str):
            return escape(format_single_line(cell))
        if isinstance(cell, float):
            return f"{cell:z.{self.decimal_places}f}"
        return self.format_count(cell)

    def render_terminal(self) -> str:
        # The header is passed as a data row, because tabulate pads header cells by two more columns.
        return tabulate(
            self._format_rows(str),
            tablefmt=simple_separated_format("  "),
            colalign=["right" if is_numeric else "left" for is_numeric in self.numeric_column_mask],
            disable_numparse=True,
        )

    def render_csv(self) -> str:
        """Return the table as CSV, with numbers at full precision."""
        output = io.StringIO()
        csv.writer(output).writerows(map(_escape_csv_cell, row) for row in [self.columns, *self.rows])
        return output.getvalue()

    def render_markdown(self) -> str:
        header, *rows = self._format_rows(_escape_markdown, note_mark="†")
        separator = ["--:" if is_numeric else "---" for is_numeric in self.numeric_column_mask]
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, separator, *rows])

    def render_latex(self) -> str:
        text_rows = self._format_rows(_escape_latex, note_mark=r"$^\dagger$")
        header, *rows = (" & ".join(row) + r" \\" for row in text_rows)
        alignments = "".join("r" if is_numeric else "l" for is_numeric in self.numeric_column_mask)
        begin = rf"\begin{{tabular}}{{{alignments}}}"
        return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])

    def render_files(self) -> dict[str, bytes]:
        """Return the file content for each file extension."""
        return {
            "csv": self.render_csv().encode(),
            "md": self.render_markdown().encode(),
            "tex": self.render_latex().encode(),
        }

    def _format_rows(self, escape: Callable[[str], str], note_mark: str = "") -> list[list[str]]:
        """Return the header and the data rows as text.

        `escape` is applied to string cells, and `note_mark` is appended to each cell that has a note in `heatmap`.
        """
        header, *rows = ([self.format_cell(cell, escape) for cell in row] for row in [self.columns, *self.rows])
        for row_index, column_index in self.heatmap.notes if self.heatmap else ():
            rows[row_index][column_index] += note_mark
        return [header, *rows]


def format_single_line(text: str) -> str:
    """Replace tabs and line breaks in `text` with spaces, and escape other control characters."""
    if text.isprintable():
        return text
    return escape_control_characters(re.sub(r"[\t\n\r\x85\u2028\u2029]+", " ", text))


def _escape_csv_cell(cell: Cell) -> Cell:
    return escape_formula(format_single_line(cell)) if isinstance(cell, str) else cell


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)
