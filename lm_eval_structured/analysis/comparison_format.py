"""Rendering of the output of `compare_paths` as tables and scatter plots."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from more_itertools import map_reduce

from lm_eval_structured.analysis.comparison import JsonObject
from lm_eval_structured.analysis.metric_names import DESCRIPTION_METRICS, LOSS_METRICS
from lm_eval_structured.analysis.rendering.output_directory import OutputDirectory
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable, format_single_line

_DIFFERENCE_COLUMNS = ("A", "B", "B - A", "low", "high", "p")


def format_comparison(comparison: JsonObject) -> str:
    """Return the names of both systems and all tables as text for the terminal."""
    blocks = [f"A: {format_single_line(comparison['a'])}\nB: {format_single_line(comparison['b'])}"]
    for table in _build_tables(comparison):
        blocks.append(f"{format_single_line(table.title)}\n{table.render_terminal()}\n{table.caption}".strip())
    return "\n\n".join(blocks)


def write_comparison(comparison: JsonObject, output_path: Path) -> None:
    """Write all tables, and a scatter plot of the description scores, to the directory `output_path`."""
    # Imported here because matplotlib is slow to import.
    from lm_eval_structured.analysis.rendering.figures import Point, build_scatter_plot

    output_directory = OutputDirectory(output_path, "compare")
    for table in _build_tables(comparison):
        output_directory.add_files("", table.file_stem or table.title, table.render_files())
    plotted_summaries = [summary for summary in comparison["zsc"] if summary["descriptions"]]
    axis_labels = f"A: {comparison['a']}", f"B: {comparison['b']}"
    for metric, summaries in map_reduce(plotted_summaries, lambda summary: summary["metric"]).items():
        series = {
            _format_summary_title(summary): [Point(scores["a"], scores["b"]) for scores in summary["descriptions"]]
            for summary in summaries
        }
        figure = build_scatter_plot(f"{DESCRIPTION_METRICS[metric]} of each description", "", series, axis_labels)
        output_directory.add_files("", "scatter", figure.render_files())
    output_directory.write_files()


def _build_tables(comparison: JsonObject) -> Iterator[ReportTable]:
    tasks = comparison["tasks"]
    columns = ["task", "settings", "metric", *_DIFFERENCE_COLUMNS, "runs low", "runs high", "winner", "notes"]
    rows = [
        [
            *(task[key] for key in ("task", "settings", "metric")),
            *_get_difference_cells(task),
            *(task["run_interval"] or [None, None]),
            _get_winner(task),
            _format_notes(task),
        ]
        for task in tasks
    ]
    noun = "tasks" if len({task["task"] for task in tasks}) == len(tasks) else "rows"
    correction = f", corrected for {len(tasks)} {noun}" if len(tasks) > 1 else ""
    caption = f"low, high, p: 95% interval and p-value from a paired bootstrap over documents{correction}."
    if any(task["run_interval"] for task in tasks):
        caption += "\nruns low, runs high: 95% interval between runs, which differ in their demonstrations."
    if loss_metrics := sorted({task["metric"] for task in tasks} & LOSS_METRICS.keys()):
        caption += f"\n{', '.join(loss_metrics)}: lower is better."
    yield ReportTable("Tasks", columns, rows, caption, decimal_places=4).drop_empty_columns()
    if comparison["groups"]:
        yield _build_group_table(comparison["groups"])
    for summary in comparison["zsc"]:
        yield from _build_summary_tables(summary)


def _build_group_table(groups: Sequence[JsonObject]) -> ReportTable:
    columns = ["group", "settings", "tasks", "metric", *_DIFFERENCE_COLUMNS, "winner", "notes"]
    rows = [
        [
            group["group"],
            group["settings"],
            len(group["tasks"]),
            group["metric"],
            *_get_difference_cells(group),
            _get_winner(group),
            _format_notes(group),
        ]
        for group in groups
    ]
    caption = "Each row is one paired test of the group's mean, without a correction."
    return ReportTable("Groups", columns, rows, caption, decimal_places=4).drop_empty_columns()


def _format_summary_title(summary: JsonObject, noun: str = "dataset") -> str:
    """Return a title such as "2 unseen datasets (shots 4)"."""
    num_tasks = len(summary["tasks"])
    words = [str(num_tasks)]
    if summary["sets"] != "unknown":
        words.append(summary["sets"])
    words.append(noun if num_tasks == 1 else f"{noun}s")
    if summary["settings"]:
        words.append(f"({summary['settings']})")
    return " ".join(words)


def _build_summary_tables(summary: JsonObject) -> Iterator[ReportTable]:
    metric_name = DESCRIPTION_METRICS[summary["metric"]]
    title = _format_summary_title(summary)
    file_suffix = _format_summary_title(summary, noun="set")  # Output file names are a stable interface.
    yield ReportTable(
        f"Mean {metric_name} of {title}",
        [*_DIFFERENCE_COLUMNS, "winner", "notes"],
        [[*_get_difference_cells(summary), _get_winner(summary), _format_notes(summary)]],
        decimal_places=4,
        file_stem=f"Mean {metric_name} of {file_suffix}",
    ).drop_empty_columns()
    if descriptions := summary["descriptions"]:
        rows = [["0", summary["improved"], summary["worsened"]]]
        rows += [[threshold, fraction, summary["lost"][threshold]] for threshold, fraction in summary["gained"].items()]
        yield ReportTable(
            f"Descriptions of {title}",
            ["by more than", "fraction improved", "fraction worsened"],
            rows,
            f"Mean change of the {len(descriptions)} descriptions: {summary['mean_change_of_descriptions']:+.4f}.",
            file_stem=f"Descriptions of {file_suffix}",
        )


def _get_difference_cells(record: JsonObject) -> list[Cell]:
    return [record["a"], record["b"], record["difference"], *(record["interval"] or [None, None]), record["p"]]


def _get_winner(record: JsonObject) -> str:
    if not record["significant"]:
        return "neither"
    is_b_better = record["difference"] < 0 if record["metric"] in LOSS_METRICS else record["difference"] > 0
    return "B" if is_b_better else "A"


def _format_notes(record: JsonObject) -> str:
    conditions = {
        "unpaired: no sample log": record["p"] is not None and not record["paired"],
        "no standard error": record["p"] is None,
        "seen": record.get("seen"),
        "fewer shots than requested": record.get("short_of_shots"),
        "answer mass near 0": record.get("low_answer_mass"),
    }
    if compute_dtypes := record.get("compute_dtype"):
        dtype_a, dtype_b = (compute_dtypes[side] or "not recorded" for side in ("a", "b"))
        conditions[f"compute dtype {dtype_a} against {dtype_b}"] = dtype_a != dtype_b
    return ", ".join(note for note, is_applicable in conditions.items() if is_applicable)
