"""The report's first section: one table of all systems by all tasks."""

from collections.abc import Sequence

from more_itertools import map_reduce

from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry
from lm_eval_structured.analysis.rendering.figures import abbreviate_count
from lm_eval_structured.analysis.rendering.tables import Cell, Heatmap, ReportTable, scale_to_unit_range
from lm_eval_structured.analysis.report.section import ReportPanel, ReportSection

_SYSTEM_COLUMNS = ("system", "family", "mode", "parameters", "compute dtype")
_INTRODUCTION = (
    "Each column is the main metric of a task, or the mean of a group. Within a column, a darker cell is better. Click "
    "a column header to sort by that column. The leaderboards give the intervals and the significant differences."
)


def build_overview_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    """Return the section whose table has a column for each of `leaderboards`, and a row for each system and mode."""
    all_entries = sorted((entry for leaderboard in leaderboards for entry in leaderboard.entries), key=_get_sort_key)
    entries_by_row = map_reduce(all_entries, _get_row_key)
    systems = ReportTable("", _SYSTEM_COLUMNS, list(map(_describe_system, entries_by_row.values())))
    systems = systems.drop_empty_columns()
    rows = [[*row, *[None] * len(leaderboards)] for row in systems.rows]
    row_indices = {key: index for index, key in enumerate(entries_by_row)}
    heatmap = Heatmap(first_column=len(systems.columns))
    for column, leaderboard in enumerate(leaderboards, heatmap.first_column):
        shades = scale_to_unit_range([-entry.sort_value for entry in leaderboard.entries])
        for entry, shade in zip(leaderboard.entries, shades, strict=True):
            row = row_indices[_get_row_key(entry)]
            rows[row][column] = entry.estimate.value
            heatmap.shades[row, column] = shade
            if entry.score_notes:
                heatmap.notes[row, column] = entry.score_notes
    columns = [*systems.columns, *map(_format_column_name, leaderboards)]
    caption = "† The leaderboard has a note on this score." if heatmap.notes else ""
    table = ReportTable("Overview", columns, rows, caption, heatmap=heatmap, format_count=abbreviate_count)
    return ReportSection("Overview", _INTRODUCTION, [ReportPanel("", [table])])


def _get_row_key(entry: LeaderboardEntry) -> tuple[str, str]:
    return entry.system_label, entry.mode


def _get_sort_key(entry: LeaderboardEntry) -> tuple[str, str, int, int, str]:
    """Return a key that keeps the sizes and checkpoints of one model together."""
    system = entry.system
    return entry.family, system.family.lower(), system.size or 0, system.step or 0, entry.name


def _describe_system(entries: Sequence[LeaderboardEntry]) -> list[Cell]:
    """Return the leading cells of the row that holds `entries`."""
    entry = entries[0]
    has_mode = any(not result.is_tagging for other in entries for result in other.results)
    # A result that records no compute dtype was computed in the model's dtype.
    compute_dtypes = {other.compute_dtype or other.system.attributes.get("dtype", "") for other in entries}
    compute_dtype = ", ".join(sorted(compute_dtypes - {""}))
    return [entry.system_label, entry.family, entry.mode if has_mode else "", entry.system.size, compute_dtype]


def _format_column_name(leaderboard: Leaderboard) -> str:
    direction = ", lower is better" if leaderboard.is_loss else ""
    coverage = f" on {leaderboard.task_coverage} tasks" if leaderboard.task_coverage else ""
    return f"{leaderboard.title}: {leaderboard.metric_display_name}{coverage}{direction}"
