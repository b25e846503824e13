"""The report section with a heat map of each suite, by language and by script."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from lm_eval_structured.analysis.groups import read_suite_groups
from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry, group_by_name
from lm_eval_structured.analysis.rendering.tables import Cell, Heatmap, ReportTable, scale_to_unit_range
from lm_eval_structured.analysis.report.section import ReportPanel, ReportSection
from lm_eval_structured.analysis.results.discovery import MAX_DETAILED_SUITE_RESULTS
from lm_eval_structured.analysis.results.task_result import TaskResult

_INTRODUCTION = (
    "A darker cell is better, on one scale for each table. Click a system to sort the languages by its scores, or a "
    "language to sort the systems. A mean gives every language the same weight, however many corpora it has."
)
_OMISSION_NOTE = (
    f" With more than {MAX_DETAILED_SUITE_RESULTS} results of suite members, the report omits their own leaderboards "
    "and errors. Select fewer with report --tasks to see those."
)
_DROPPED_SHOTS_CAPTION = "† Fewer shots than requested fit into the context window."
# Each diagnostic metric, with its title, and the value that it has where nothing was lost.
_DIAGNOSTICS: Mapping[str, tuple[str, Callable[[TaskResult], int]]] = {
    "shots": ("Shots that fit", lambda result: result.num_fewshot),
    "unknown_words": ("Fraction of words with an unknown token", lambda _: 0),
    "truncated": ("Fraction of truncated texts", lambda _: 0),
}

type ResultGrid = Sequence[Sequence[TaskResult | None]]  # [member][system]


def build_suite_section(leaderboards: Sequence[Leaderboard], has_member_details: bool) -> ReportSection:
    """Return the section of the suites. `has_member_details` says whether other sections show their members."""
    suites = [
        leaderboard
        for leaderboard in leaderboards
        if leaderboard.is_suite and leaderboard.name not in read_suite_groups()
    ]
    panels = [
        _build_panel(leaderboard, entries)
        for same_name_group in group_by_name(suites)
        for leaderboard, entries in _merge_partial_suites(same_name_group).items()
    ]
    introduction = _INTRODUCTION if has_member_details else _INTRODUCTION + _OMISSION_NOTE
    if len(panels) == 1:
        return ReportSection("Suites", introduction, panels)
    return ReportSection("Suites", introduction, [], panels)


def _merge_partial_suites(leaderboards: Sequence[Leaderboard]) -> dict[Leaderboard, list[LeaderboardEntry]]:
    """Map leaderboards to their entries, followed by the entries of systems that ran only some of the same members."""

    def get_member_keys(leaderboard: Leaderboard) -> set[object]:
        return {(result.task, result.signature["data"], result.documents) for result in leaderboard.top_results}

    merged: dict[Leaderboard, list[LeaderboardEntry]] = {}
    for leaderboard in sorted(leaderboards, key=lambda leaderboard: -len(leaderboard.top_results)):
        supersets = (
            other
            for other in merged
            if other.signature == leaderboard.signature and get_member_keys(other) > get_member_keys(leaderboard)
        )
        merged.setdefault(next(supersets, leaderboard), []).extend(leaderboard.entries)
    return merged


def _build_panel(leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry]) -> ReportPanel:
    results_by_task = [{result.task: result for result in entry.results} for entry in entries]
    grid = [[results.get(member.task) for results in results_by_task] for member in leaderboard.top_results]
    tables = [
        _build_mean_table(leaderboard, entries, grid),
        _build_score_table(leaderboard, entries, grid),
        *_build_diagnostic_tables(leaderboard, entries, grid),
    ]
    caption = f"{leaderboard.size_description}; {entries[0].num_fewshot} shots."
    if leaderboard.is_loss:
        caption += " Lower is better."
    return ReportPanel(leaderboard.title, tables, caption)


def _build_mean_table(leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry], grid: ResultGrid) -> ReportTable:
    """Return the means over all languages and over those of each script. A system that lacks a member has no mean."""
    members = leaderboard.top_results
    indices_by_script = map_reduce(range(len(members)), lambda index: _get_script(members[index]))
    subsets = {"all": list(range(len(members)))}
    if len(indices_by_script) > 1:
        subsets |= dict(sorted(indices_by_script.items(), key=lambda item: (-len(item[1]), item[0])))
    rows: list[list[Cell]] = []
    heatmap = Heatmap(first_column=2, has_sortable_columns=True)
    for row, (script, indices) in enumerate(subsets.items()):
        rows.append([script, len({_get_language(members[index]) for index in indices})])
        for column, results in enumerate(zip(*(grid[index] for index in indices), strict=True), heatmap.first_column):
            subset = LeaderboardEntry(list(filter(None, results)))
            is_complete = len(subset.results) == len(indices)
            rows[-1].append(subset.average_metric(leaderboard.main_metric) if is_complete else None)
            if is_complete and (count := sum(result.has_dropped_demonstrations for result in subset.results)):
                heatmap.notes[row, column] = f"fewer shots than requested in {count} of {len(indices)} tasks"
    _shade_scores(heatmap, rows, leaderboard.is_loss)
    has_scripts = any(indices_by_script)
    label_columns = ["script", "languages"] if has_scripts else ["mean", "members"]
    return ReportTable(
        f"Mean {leaderboard.metric_display_name}{' by script' if has_scripts else ''}: {leaderboard.title}",
        [*label_columns, *(entry.name for entry in entries)],
        rows,
        _DROPPED_SHOTS_CAPTION if heatmap.notes else "",
        heatmap=heatmap,
    )


def _build_score_table(leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry], grid: ResultGrid) -> ReportTable:
    table = _build_member_table(leaderboard, entries, grid, leaderboard.main_metric, "Score")
    heatmap = Heatmap(len(table.columns) - len(entries), has_sortable_columns=True)
    _shade_scores(heatmap, table.rows, leaderboard.is_loss)
    for row, results in enumerate(grid):
        for column, result in enumerate(results, heatmap.first_column):
            if result and result.has_dropped_demonstrations:
                heatmap.notes[row, column] = f"{result.metrics['shots']:.1f} of {result.num_fewshot} shots"
    return replace(table, caption=_DROPPED_SHOTS_CAPTION if heatmap.notes else "", heatmap=heatmap)


def _build_diagnostic_tables(
    leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry], grid: ResultGrid
) -> Iterator[ReportTable]:
    """Yield a table for each diagnostic metric that differs from its ideal value in any result."""
    for metric, (title, get_ideal_value) in _DIAGNOSTICS.items():
        deviations = {
            (row, system_index): abs(result.metrics[metric] - get_ideal_value(result)) / max(1, get_ideal_value(result))
            for row, results in enumerate(grid)
            for system_index, result in enumerate(results)
            if result and metric in result.metrics
        }
        if any(round(deviation, 9) for deviation in deviations.values()):
            table = _build_member_table(leaderboard, entries, grid, metric, title)
            first_column = len(table.columns) - len(entries)
            shades = {(row, first_column + index): value for (row, index), value in deviations.items() if value}
            yield replace(
                table,
                caption="A darker cell is worse.",
                decimal_places=1 if metric == "shots" else 3,
                is_collapsed=True,
                heatmap=Heatmap(first_column, shades, has_sortable_columns=True, is_warning=True),
            )


def _build_member_table(
    leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry], grid: ResultGrid, metric: str, title: str
) -> ReportTable:
    """Return a table of `metric` with a row for each member and a column for each of `entries`."""
    has_scripts = any(map(_get_script, leaderboard.top_results))
    rows: list[list[Cell]] = []
    for member, results in zip(leaderboard.top_results, grid, strict=True):
        labels = [member.task.removeprefix(f"{leaderboard.name}_")]
        if has_scripts:
            labels += [_get_language_name(member), _get_script(member)]
        values = [result.metrics.get(metric) if result else None for result in results]
        rows.append([*labels, *(None if value is None else float(value) for value in values)])
    label_columns = ["language", "name", "script"] if has_scripts else ["member"]
    columns = [*label_columns, *(entry.name for entry in entries)]
    return ReportTable(f"{title} by {label_columns[0]}: {leaderboard.title}", columns, rows)


def _shade_scores(heatmap: Heatmap, rows: Sequence[Sequence[Cell]], is_loss: bool) -> None:
    """Set the shades of `heatmap` on one scale for all scores in `rows`."""
    scores = {
        (row, column): -cell if is_loss else cell
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
        if isinstance(cell, float)
    }
    heatmap.shades.update(zip(scores, scale_to_unit_range(list(scores.values())), strict=True))


def _get_language_name(result: TaskResult) -> str:
    return (result.suite.language_name if result.suite else None) or ""


def _get_language(result: TaskResult) -> str:
    return result.suite.language if result.suite else ""


def _get_script(result: TaskResult) -> str:
    return (result.suite.script if result.suite else None) or ""
