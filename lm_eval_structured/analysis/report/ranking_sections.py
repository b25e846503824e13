"""Report sections with the leaderboards, and with the systems and signatures that they cover."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lm_eval_structured.analysis.comparability import has_mixed_modes
from lm_eval_structured.analysis.groups import ZSC_GROUP
from lm_eval_structured.analysis.leaderboard import (
    Leaderboard,
    LeaderboardEntry,
    find_differing_compute_dtypes,
    group_by_name,
)
from lm_eval_structured.analysis.metric_names import CROSS_FAMILY_METRICS, METRIC_DISPLAY_NAMES
from lm_eval_structured.analysis.rendering.figures import Point, ReportFigure, build_dot_plots
from lm_eval_structured.analysis.rendering.tables import Cell, ReportTable
from lm_eval_structured.analysis.report.section import INTERVAL_CAPTION, ReportPanel, ReportSection, drop_suite_members

_INTRODUCTION = (
    "A system's rank is one plus the number of systems that are significantly better (p < 0.05, by a paired bootstrap "
    "over documents). As in the compare command, the p-value of a task is Bonferroni-corrected for the number of tasks "
    "that both systems have. Low and high are the bounds of a 95% interval: the score ± 1.96 standard errors. The "
    "majority baseline always predicts the most frequent tag or label, and the word majority baseline predicts each "
    "word's most frequent training tag. Click a column header to sort by that column."
)
_MAX_VISIBLE_PANELS = 6
_MAX_PLOTTED_ENTRIES = 20
_MAX_LISTED_DATASETS = 20


def build_leaderboard_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    """Return the section with all leaderboards.

    Among those that `select_main_leaderboards` returns, the one with the most entries for each name gets a figure, and
    is always visible unless there are many. All others are in a drop-down list.
    """
    largest = [group[0] for group in group_by_name(select_main_leaderboards(leaderboards))]
    others = [leaderboard for leaderboard in leaderboards if leaderboard not in largest]
    panels = [_build_panel(leaderboard, include_figure=len(leaderboard.entries) > 1) for leaderboard in largest]
    selectable_panels = [_build_panel(leaderboard, include_figure=False) for leaderboard in others]
    if len(panels) > _MAX_VISIBLE_PANELS:
        return ReportSection("Leaderboards", _INTRODUCTION, [], panels + selectable_panels)
    return ReportSection("Leaderboards", _INTRODUCTION, panels, selectable_panels)


def select_main_leaderboards(leaderboards: Sequence[Leaderboard]) -> list[Leaderboard]:
    """Return `leaderboards` without task variants, and without the classification tasks and suite members of a group.

    If that would leave none, return all.
    """
    covered_tasks: set[str] = set()
    for leaderboard in leaderboards:
        if leaderboard.is_group:
            covered_tasks.update(result.task for result in leaderboard.top_results if not result.is_tagging)
            covered_tasks.update(leaderboard.excluded_tasks)
    main_leaderboards = [
        leaderboard
        for leaderboard in drop_suite_members(leaderboards)
        if leaderboard.name not in covered_tasks and "variant" not in leaderboard.signature
    ]
    return main_leaderboards or list(leaderboards)


def build_separate_rankings_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    """Return the section that lists the tasks and groups that have more than one leaderboard."""
    rows: list[list[Cell]] = []
    for same_name_group in group_by_name(leaderboards):
        if len(same_name_group) > 1:
            for leaderboard in same_name_group:
                system_names = [entry.name for entry in leaderboard.entries]
                rows.append([leaderboard.name, leaderboard.qualifier, len(system_names), ", ".join(system_names)])
    table = ReportTable("Separate rankings", ["task", "what differs", "systems", "names"], rows)
    introduction = (
        "These results of the same task differ in their settings or documents, so each row is ranked separately."
    )
    return ReportSection("Not ranked together", introduction, [ReportPanel("", [table])] if rows else [])


def build_systems_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    task_leaderboards = [leaderboard for leaderboard in leaderboards if not leaderboard.is_group]
    distinct_systems = {entry.system for leaderboard in task_leaderboards for entry in leaderboard.entries}
    systems = sorted(distinct_systems, key=lambda system: system.name)
    attribute_names = list(dict.fromkeys(name for system in systems for name in system.attributes))
    system_columns = ["system", "family", "parameters", "step", *attribute_names]
    system_rows = [
        [system.name, system.family, system.size, system.step, *map(system.attributes.get, attribute_names)]
        for system in systems
    ]
    signature_rows = [
        [leaderboard.title, leaderboard.size_description, signature]
        for leaderboard in task_leaderboards
        for signature in dict.fromkeys(entry.results[0].metadata.signature for entry in leaderboard.entries)
    ]
    tables = [
        ReportTable("Systems", system_columns, system_rows).drop_empty_columns(),
        ReportTable("Signatures", ["ranking", "sample", "signature"], signature_rows, is_collapsed=True),
    ]
    return ReportSection("Systems and settings", "", [ReportPanel("", tables)])


def _build_panel(leaderboard: Leaderboard, include_figure: bool) -> ReportPanel:
    figures = _build_score_figures(leaderboard) if include_figure else []
    return ReportPanel(leaderboard.title, [_build_score_table(leaderboard), *figures], _format_caption(leaderboard))


def _build_score_table(leaderboard: Leaderboard) -> ReportTable:
    has_task_columns = leaderboard.is_group and leaderboard.name != ZSC_GROUP and not leaderboard.is_suite
    is_classification = not leaderboard.top_results[0].is_tagging
    secondary_columns = _build_secondary_columns(leaderboard)
    task_names = [result.task.removeprefix(f"{leaderboard.name}_") for result in leaderboard.top_results]
    columns = [
        "rank",
        "system",
        "family",
        "mode",
        "settings",
        "compute dtype",
        leaderboard.metric_display_name,
        "low",
        "high",
        "run SE",
        *secondary_columns,
        *(task_names if has_task_columns else []),
        *leaderboard.baselines,
        "shots",
        "tasks",
        "notes",
    ]
    compute_dtypes = find_differing_compute_dtypes(leaderboard.entries)
    rows: list[list[Cell]] = [
        [
            leaderboard.compute_rank(entry),
            entry.system.name,
            entry.family if is_classification else None,
            entry.mode if is_classification else None,
            entry.settings,
            compute_dtypes.get(entry),
            entry.estimate.value,
            *entry.estimate.interval,
            entry.run_stderr,
            *(cells.get(entry) for cells in secondary_columns.values()),
            *([result.score for result in entry.results] if has_task_columns else []),
            *leaderboard.baselines.values(),
            entry.effective_num_fewshot,
            leaderboard.task_coverage,
            entry.notes,
        ]
        for entry in leaderboard.entries
    ]
    caption = ""
    if leaderboard.entries[0].run_stderr:
        caption = "Run SE is the standard error between runs, which differ in their demonstrations."
    return ReportTable(f"Leaderboard: {leaderboard.title}", columns, rows, caption).drop_empty_columns()


def _build_secondary_columns(leaderboard: Leaderboard) -> dict[str, Mapping[LeaderboardEntry, Cell]]:
    """Return the columns with the score and the rank of each entry by the other classification metrics.

    A suite gets no such ranks, which would multiply the time that its bootstrap takes.
    """
    columns: dict[str, Mapping[LeaderboardEntry, Cell]] = {}
    if leaderboard.top_results[0].is_tagging:
        return columns
    for metric in (*CROSS_FAMILY_METRICS, "weighted_f1", "log_loss"):
        if metric == leaderboard.main_metric:
            continue
        name, rescored = METRIC_DISPLAY_NAMES[metric], leaderboard.select_metric(metric)
        columns[name] = {entry: entry.average_metric(metric) for entry in rescored}
        if len(rescored) > 1 and not leaderboard.is_suite:
            ranking = replace(leaderboard, entries=list(rescored.values()))
            columns[f"{name} rank"] = {entry: ranking.compute_rank(copy) for entry, copy in rescored.items()}
    return columns


def _build_score_figures(leaderboard: Leaderboard) -> list[ReportFigure]:
    compute_dtypes = find_differing_compute_dtypes(leaderboard.entries)
    points = [
        Point(_format_point_label(entry, compute_dtypes.get(entry)), entry.estimate.value, *entry.estimate.interval)
        for entry in leaderboard.entries[:_MAX_PLOTTED_ENTRIES]
    ]
    caption = INTERVAL_CAPTION
    if len(leaderboard.entries) > _MAX_PLOTTED_ENTRIES:
        caption += f" Only the best {_MAX_PLOTTED_ENTRIES} systems are shown."
    title = f"Scores: {leaderboard.title}"
    return list(build_dot_plots(title, caption, {"": points}, leaderboard.metric_display_name, leaderboard.baselines))


def _format_point_label(entry: LeaderboardEntry, compute_dtype: str | None) -> str:
    label = entry.name
    if compute_dtype and compute_dtype not in label:
        label += f" ({compute_dtype})"
    return f"{label} †" if entry.notes else label


def _format_caption(leaderboard: Leaderboard) -> str:
    """Return the sentences that describe the documents, shots and runs of `leaderboard`."""
    num_fewshot = leaderboard.entries[0].num_fewshot
    details = [leaderboard.size_description, "1 shot" if num_fewshot == 1 else f"{num_fewshot} shots"]
    if runs := leaderboard.signature.get("runs"):
        details.append(f"runs {runs}" if "," in runs else f"run {runs}")
    prefix = ""
    if leaderboard.is_suite:
        prefix = "The mean over the languages or domains of "
    elif leaderboard.is_group:
        prefix = "The unweighted mean of "
    sentences = [f"{prefix}{'; '.join(details)}."]
    if leaderboard.is_loss:
        sentences.append("Lower is better.")
    if has_mixed_modes(entry.results[0] for entry in leaderboard.entries):
        sentences.append("The AUC favors choice mode, because only that mode normalizes its scores over the labels.")
    if leaderboard.name == ZSC_GROUP and len(leaderboard.top_results) <= _MAX_LISTED_DATASETS:
        sentences.append(f"Datasets: {', '.join(result.task for result in leaderboard.top_results)}.")
    if leaderboard.excluded_tasks:
        sentences.append(f"Excluded because a system was meta-tuned on them: {', '.join(leaderboard.excluded_tasks)}.")
    has_all_logs = all(result.sample_log for entry in leaderboard.entries for result in entry.results)
    if len(leaderboard.entries) > 1 and not has_all_logs:
        sentences.append(
            "A system without a sample log is ranked by an unpaired test, which detects fewer differences."
        )
    return " ".join(sentences)
