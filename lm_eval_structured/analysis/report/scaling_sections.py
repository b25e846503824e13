"""Report sections that plot the score against model size, training step and number of shots."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from more_itertools import map_reduce

from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry, find_differing_compute_dtypes
from lm_eval_structured.analysis.rendering.figures import Point, abbreviate_count, build_line_plots
from lm_eval_structured.analysis.rendering.tables import ReportTable
from lm_eval_structured.analysis.report.ranking_sections import select_main_leaderboards
from lm_eval_structured.analysis.report.section import ReportPanel, ReportSection
from lm_eval_structured.config.signature import format_distinguishing_fields, get_demonstration_source

_MAX_VISIBLE_PANELS = 5
_FEWSHOT_SIGNATURE_KEYS = ("shots", "demonstrations", "runs")

type EntriesBySeries = Mapping[str, Sequence[LeaderboardEntry]]


class _XAxis(NamedTuple):
    label: str
    get_value: Callable[[LeaderboardEntry], int | None]
    is_log_scale: bool


_SIZE_AXIS = _XAxis("parameters", lambda entry: entry.system.size, is_log_scale=True)
_STEP_AXIS = _XAxis("training step", lambda entry: entry.system.step, is_log_scale=True)
_FEWSHOT_AXIS = _XAxis("shots", lambda entry: entry.num_fewshot, is_log_scale=False)


class FewshotCurves(NamedTuple):
    """The entries of leaderboards that differ only in their demonstrations."""

    title: str
    leaderboard: Leaderboard  # The first of these leaderboards, which supplies the metric and the baselines.
    entries_by_series: EntriesBySeries  # Each series is sorted by ascending `num_fewshot`.


def build_model_size_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    panels = []
    for leaderboard in select_main_leaderboards(leaderboards):
        entries = [entry for entry in leaderboard.entries if entry.system.size]
        # Plot only the last checkpoint of each model.
        last_checkpoints = [max(group, key=_get_step) for group in map_reduce(entries, _get_family_and_size).values()]
        entries = [entry for entry in entries if entry.system.step is None or entry in last_checkpoints]
        if len({entry.system.size for entry in entries}) > 1:
            entries_by_family = map_reduce(entries, _get_series_name)
            panels.append(_build_panel(leaderboard.title, leaderboard, _SIZE_AXIS, entries_by_family))
    return _build_section("Model size", "Each line connects the models of one family.", panels)


def build_training_step_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    panels = []
    for leaderboard in select_main_leaderboards(leaderboards):
        checkpoints = [entry for entry in leaderboard.entries if entry.system.step is not None]
        entries_by_model = {
            name: entries
            for name, entries in map_reduce(checkpoints, _get_checkpoint_series_name).items()
            if len(entries) > 1
        }
        if entries_by_model:
            steps = {entry.system.step or 0 for entries in entries_by_model.values() for entry in entries}
            # Evenly spaced steps have their median near the middle, and geometrically spaced ones far below it.
            axis = _STEP_AXIS._replace(is_log_scale=median(steps) < max(steps) / 4)
            panels.append(_build_panel(leaderboard.title, leaderboard, axis, entries_by_model))
    return _build_section("Training step", "Each line connects the checkpoints of one model.", panels)


def build_fewshot_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    panels = [
        _build_panel(curves.title, curves.leaderboard, _FEWSHOT_AXIS, curves.entries_by_series)
        for curves in collect_fewshot_curves(select_main_leaderboards(leaderboards))
    ]
    introduction = "The x-axis is the requested number of shots. The tables also give the number that fit the prompts."
    return _build_section("Number of shots", introduction, panels)


def collect_fewshot_curves(leaderboards: Sequence[Leaderboard]) -> Iterator[FewshotCurves]:
    """Yield the curves of each group of leaderboards that differ only in their demonstrations."""
    groups = map_reduce(leaderboards, _get_fewshot_group_key).values()
    for group in groups:
        entries = [entry for leaderboard in group for entry in leaderboard.entries]
        entries.sort(key=lambda entry: entry.num_fewshot)
        entries_by_series: dict[str, list[LeaderboardEntry]] = {}
        for system_entries in map_reduce(entries, lambda entry: entry.name).values():
            entries_by_series.update(_split_by_demonstrations(system_entries))
        if not entries_by_series:
            continue
        leaderboard = group[0]
        same_name_group = [other_group[0] for other_group in groups if other_group[0].name == leaderboard.name]
        qualifiers = format_distinguishing_fields(
            _get_non_fewshot_fields(leaderboard), list(map(_get_non_fewshot_fields, same_name_group))
        )
        if any(other.size_description != leaderboard.size_description for other in same_name_group):
            qualifiers.append(leaderboard.size_description)
        title = f"{leaderboard.name} ({', '.join(qualifiers)})" if qualifiers else leaderboard.name
        yield FewshotCurves(title, leaderboard, entries_by_series)


def _split_by_demonstrations(entries: Sequence[LeaderboardEntry]) -> Iterator[tuple[str, list[LeaderboardEntry]]]:
    """Yield a named series for each demonstration source in the `entries` of one system.

    Every series starts with the zero-shot entry, if there is one. Series with a single entry are omitted.
    """
    zero_shot = [entry for entry in entries if entry.num_fewshot == 0][:1]
    entries_by_source = map_reduce((entry for entry in entries if entry.num_fewshot), _describe_demonstrations)
    for source, few_shot in entries_by_source.items():
        if len(zero_shot + few_shot) > 1:
            name = few_shot[0].name
            yield f"{name} ({source})" if len(entries_by_source) > 1 else name, zero_shot + few_shot


def _describe_demonstrations(entry: LeaderboardEntry) -> str:
    signature = entry.results[0].signature
    source = get_demonstration_source(signature)
    return f"{source}, runs {signature['runs']}" if "runs" in signature else source


def _get_fewshot_group_key(leaderboard: Leaderboard) -> Hashable:
    return leaderboard.name, leaderboard.documents_key, frozenset(_get_non_fewshot_fields(leaderboard).items())


def _get_non_fewshot_fields(leaderboard: Leaderboard) -> dict[str, str]:
    return {key: value for key, value in leaderboard.signature.items() if key not in _FEWSHOT_SIGNATURE_KEYS}


def _get_series_name(entry: LeaderboardEntry) -> str:
    """Return the family of the system of `entry`, with the qualifiers of the entry's name, such as its mode."""
    return entry.system.family + entry.name.removeprefix(entry.system.name)


def _get_checkpoint_series_name(entry: LeaderboardEntry) -> str:
    """Return the name of the curve of `entry`. It has the size only if the family is not the model's complete name."""
    system = entry.system
    if not system.size or system.name.startswith(f"{system.family}@"):
        return _get_series_name(entry)
    return f"{_get_series_name(entry)} {abbreviate_count(system.size)}"


def _get_family_and_size(entry: LeaderboardEntry) -> tuple[str, int | None]:
    return _get_series_name(entry), entry.system.size


def _get_step(entry: LeaderboardEntry) -> float:
    """Return the training step of `entry`. A model without a step is fully trained, so it gets infinity."""
    return math.inf if entry.system.step is None else entry.system.step


def _build_panel(title: str, leaderboard: Leaderboard, axis: _XAxis, entries_by_series: EntriesBySeries) -> ReportPanel:
    """Return line plots and a table of the score against `axis`. `leaderboard` supplies the metric and baselines."""
    entries_by_series = {
        name: sorted(entries_by_series[name], key=lambda entry: axis.get_value(entry) or 0)
        for name in sorted(entries_by_series)
    }
    series = {
        name: [_build_point(axis.get_value(entry) or 0, entry) for entry in entries]
        for name, entries in entries_by_series.items()
    }
    all_entries = [entry for entries in entries_by_series.values() for entry in entries]
    compute_dtypes = find_differing_compute_dtypes(all_entries)
    metric_name = leaderboard.metric_display_name
    columns = ["line", "system", "compute dtype", axis.label, metric_name]
    columns += ["run SE", "low", "high", "effective shots", "notes"]
    rows = [
        [
            None if name == entry.name else name,
            entry.name,
            compute_dtypes.get(entry),
            axis.get_value(entry),
            entry.estimate.value,
            entry.run_stderr,
            *entry.estimate.interval,
            entry.effective_num_fewshot,
            entry.notes,
        ]
        for name, entries in entries_by_series.items()
        for entry in entries
    ]
    captions = []
    if any(entry.run_stderr for entry in all_entries):
        captions.append("Error bars are ± one standard error between runs.")
    if any(entry.has_dropped_demonstrations for entry in all_entries):
        captions.append("A circle marks a result with fewer shots than requested.")
    if leaderboard.is_loss:
        captions.append("Lower is better.")
    item_title = f"Score by {axis.label}: {title}"
    figures = build_line_plots(
        item_title, " ".join(captions), series, (axis.label, metric_name), leaderboard.baselines, axis.is_log_scale
    )
    table = ReportTable(item_title, columns, rows, is_collapsed=True).drop_empty_columns()
    return ReportPanel(title, [*figures, table])


def _build_point(x: int, entry: LeaderboardEntry) -> Point:
    score, stderr = entry.estimate.value, entry.run_stderr
    lower_bound, upper_bound = (score - stderr, score + stderr) if stderr else (None, None)
    return Point(x, score, lower_bound, upper_bound, is_circled=entry.has_dropped_demonstrations)


def _build_section(title: str, introduction: str, panels: Sequence[ReportPanel]) -> ReportSection:
    if len(panels) <= _MAX_VISIBLE_PANELS:
        return ReportSection(title, introduction, panels)
    return ReportSection(title, introduction, [], selectable_panels=panels)
