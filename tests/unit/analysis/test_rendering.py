"""Tables, figures and the output directory."""

import pytest
from matplotlib.figure import Figure

from lm_eval_structured.analysis.rendering.figures import Point, build_line_plots
from lm_eval_structured.analysis.rendering.output_directory import OutputDirectory
from lm_eval_structured.analysis.rendering.tables import ReportTable
from lm_eval_structured.utils.errors import UserError


def test_terminal_table_escapes_control_characters():
    assert ReportTable("", ["name"], [["\x1b[2J\nb"]]).render_terminal() == "name\n\\x1b[2J b"


def test_terminal_table_aligns_columns_and_keeps_numeric_text():
    table = ReportTable("", ["name", "score", "count"], [["0.10", 0.5, 1200], ["1e3", None, 7]])
    assert table.render_terminal().splitlines() == ["name  score  count", "0.10  0.500  1,200", "1e3              7"]


def test_line_plots_give_each_series_a_distinct_marker():
    series = {f"line {index}": [Point(1, 0.1), Point(2, index / 10)] for index in range(9)}
    figures = build_line_plots("", "", series, ("x", "y"), {}, is_log_scale=False)
    legends = [figure.draw_axes(Figure().subplots()) for figure in figures]
    assert [name for legend in legends for name in legend] == list(series)
    assert all(len({line.get_marker() for line in legend.values()}) == len(legend) for legend in legends)


def test_output_directory_replaces_only_files_in_manifest(tmp_path):
    def write_tables(*titles):
        output_directory = OutputDirectory(tmp_path, "report")
        for title in titles:
            output_directory.add_files("tables/", title, {"csv": b"generated"})
        output_directory.write_files()

    write_tables("Old", "../Same", "same")
    user_file = tmp_path / "tables" / "user.csv"
    user_file.write_text("user content")
    write_tables("same", "same")
    assert sorted(file.stem for file in (tmp_path / "tables").iterdir()) == ["same", "same-2", "user"]
    with pytest.raises(UserError, match="did not write it"):
        write_tables("user")
    assert user_file.read_text() == "user content"
