"""Report sections that compare a tagging task with its label variants and with free generation.

A *variant* is a task with the same sentences and demonstrations as the original, but other label names, another
prompt format, or unconstrained decoding (free generation).
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from more_itertools import map_reduce

from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry, find_differing_compute_dtypes
from lm_eval_structured.analysis.rendering.figures import Point, build_dot_plots
from lm_eval_structured.analysis.rendering.tables import ReportTable
from lm_eval_structured.analysis.report.section import INTERVAL_CAPTION, PanelItem, ReportPanel, ReportSection

_ORIGINAL = "original"
_LABEL_VARIANT_NAMES = {name: name.replace("_", " ") for name in (_ORIGINAL, "shuffled", "proxy", "words", "tags_only")}
_DECODING_VARIANT_NAMES = {_ORIGINAL: "constrained", "generate": "free"}
_VARIANT_SIGNATURE_KEYS = ("task", "labels", "variant")


def build_label_variant_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    introduction = (
        "Each variant uses the same sentences and demonstrations. The label names are shuffled, replaced by numbers "
        "(proxy), replaced by English words, or shown without the words that they tag. Reverted is the fraction of "
        "errors in which the model gives a word's original label name although the names were shuffled."
    )
    panels = list(_build_panels(leaderboards, "Label variants", _LABEL_VARIANT_NAMES))
    return ReportSection("Label variants", introduction, panels)


def build_free_generation_section(leaderboards: Sequence[Leaderboard]) -> ReportSection:
    introduction = (
        "Constrained decoding supplies each word and allows only valid labels. In free generation, the model generates "
        "the complete line, and a missing or invalid tag counts as an error."
    )
    panels = list(_build_panels(leaderboards, "Constrained and free", _DECODING_VARIANT_NAMES))
    return ReportSection("Free generation", introduction, panels)


def _build_panels(
    leaderboards: Sequence[Leaderboard], title_prefix: str, display_names: Mapping[str, str]
) -> Iterator[ReportPanel]:
    """Yield a panel for each tagging task that has results for at least two of the variants in `display_names`."""
    candidates = [
        leaderboard
        for leaderboard in leaderboards
        if not leaderboard.is_group
        and leaderboard.top_results[0].is_tagging
        and _get_variant(leaderboard) in display_names
    ]
    for group in map_reduce(candidates, _get_variant_group_key).values():
        if len(set(map(_get_variant, group))) > 1:
            group.sort(key=lambda leaderboard: list(display_names).index(_get_variant(leaderboard)))
            items = _build_variant_comparison(f"{title_prefix}: {group[0].title}", group, display_names)
            yield ReportPanel(group[0].title, list(items))


def _build_variant_comparison(
    title: str, group: Sequence[Leaderboard], display_names: Mapping[str, str]
) -> Iterator[PanelItem]:
    """Yield the figures and the table of the scores in `group`, for the systems that ran a non-original variant."""
    variants = [leaderboard for leaderboard in group if _get_variant(leaderboard) != _ORIGINAL]
    systems = {entry.system for leaderboard in variants for entry in leaderboard.entries}
    has_duplicate_variants = len(set(map(_get_variant, group))) < len(group)
    entries_by_variant: dict[str, list[LeaderboardEntry]] = {}
    for leaderboard in group:
        name = display_names[_get_variant(leaderboard)]
        if has_duplicate_variants:
            name += f" ({leaderboard.title})"
        entries_by_variant[name] = [entry for entry in leaderboard.entries if entry.system in systems]
    series = {
        name: [Point(entry.system.name, entry.estimate.value, *entry.estimate.interval) for entry in entries]
        for name, entries in entries_by_variant.items()
        if entries
    }
    yield from build_dot_plots(title, INTERVAL_CAPTION, series, group[0].metric_display_name, group[0].baselines)

    extra_metrics = ["reverted", f"{group[0].main_metric}_well_formed", "format_errors", "cut_off"]
    all_entries = [entry for entries in entries_by_variant.values() for entry in entries]
    compute_dtypes = find_differing_compute_dtypes(all_entries)
    rows = [
        [
            entry.system.name,
            compute_dtypes.get(entry),
            name,
            entry.estimate.value,
            *entry.estimate.interval,
            *map(entry.average_metric, extra_metrics),
            entry.notes,
        ]
        for name, entries in entries_by_variant.items()
        for entry in entries
    ]
    columns = [
        "system",
        "compute dtype",
        "variant",
        group[0].metric_display_name,
        "low",
        "high",
        *(metric.replace("_", " ") for metric in extra_metrics),
        "notes",
    ]
    yield ReportTable(title, columns, sorted(rows, key=lambda row: str(row[0]))).drop_empty_columns()


def _get_variant(leaderboard: Leaderboard) -> str:
    return leaderboard.signature.get("variant", _ORIGINAL)


def _get_variant_group_key(leaderboard: Leaderboard) -> Hashable:
    """Return a key that is equal for leaderboards that differ only in their variant."""
    fields = {key: value for key, value in leaderboard.signature.items() if key not in _VARIANT_SIGNATURE_KEYS}
    return leaderboard.documents_key, frozenset(fields.items())
