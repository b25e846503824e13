"""Formatting of a scan result as a JSON report, and of that report as terminal text."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from tabulate import tabulate

from lm_eval_structured.leakage.corpus.discovery import CorpusSource
from lm_eval_structured.leakage.corpus.shard_readers import INVALID_UTF8_MESSAGE
from lm_eval_structured.leakage.scan_result import ScanResult, SourceLocation
from lm_eval_structured.leakage.scanner import ScanConfig
from lm_eval_structured.leakage.targets import MatchForm, Target

_MAX_PRINTED_SENTENCES = 10
_MAX_PRINTED_CHARACTERS = 60

type Report = dict[str, Any]


def build_report(
    result: ScanResult, config: ScanConfig, sources: Sequence[CorpusSource], too_short: Sequence[Target]
) -> Report:
    """Convert `result` to the JSON report. `too_short` has the sentences that were not searched for."""

    def format_location(location: SourceLocation) -> dict[str, Any]:
        source = sources[location.source_index]
        if location.unit_number == 0:
            return {"source": source.name}
        return {"source": source.name, source.unit: location.unit_number}

    matches_by_target = defaultdict(list)
    for key, (location, frequency) in sorted(result.matches.items()):
        matches_by_target[key.target_index].append(
            {"form": key.form, "gold_tags": key.has_gold_tags, "count": frequency, "first": format_location(location)}
        )
    errors = []
    for (_, message), (location, frequency) in sorted(result.errors.items()):
        error = format_location(location) | {"message": message}
        if location.unit_number:
            error["count"] = frequency
        errors.append(error)
    report: Report = {
        "num_sources": len(sources),
        "text_bytes": result.num_text_bytes,
        "labels": {
            label: {
                "count": (count := result.label_counts[index]),
                "in_conll_lines": result.conll_counts[index],
                "conll_share": result.conll_counts[index] / count if count else None,
                "contexts": [
                    format_location(context.location)
                    | {"in_conll_line": context.is_in_conll_line, "text": context.text}
                    for context in result.contexts[index]
                ],
            }
            for index, label in enumerate(config.labels)
        },
        "sentences": {
            "num_searched": len(config.targets),
            "too_short": [target.index_in_split for target in too_short],
            "found": [
                {
                    "index": config.targets[index].index_in_split,
                    "text": " ".join(config.targets[index].words),
                    "gold_tags": any(match["gold_tags"] for match in matches),
                    "copies": matches,
                }
                for index, matches in matches_by_target.items()
            ],
        },
        "faults": errors,
    }
    if len({target.task for target in (*config.targets, *too_short)}) > 1:
        for sentence, index in zip(report["sentences"]["found"], matches_by_target, strict=True):
            sentence["task"] = config.targets[index].task
        report["tasks"] = _count_by_task(report["sentences"]["found"], config.targets, too_short)
    return report


def _count_by_task(
    found: Sequence[dict[str, Any]], searched: Sequence[Target], too_short: Sequence[Target]
) -> dict[str, dict[str, Any]]:
    """Return, for each task of a group, its sentence counts and the indices of its sentences that are too short."""
    searched_counts = Counter(target.task for target in searched)
    found_counts = Counter(sentence["task"] for sentence in found)
    gold_counts = Counter(sentence["task"] for sentence in found if sentence["gold_tags"])
    return {
        task: {
            "num_searched": searched_counts[task],
            "num_found": found_counts[task],
            "num_with_gold_tags": gold_counts[task],
            "too_short": [target.index_in_split for target in too_short if target.task == task],
        }
        for task in sorted({target.task for target in (*searched, *too_short)})
    }


def format_report(report: Report) -> str:
    labels = [
        (label, f"{entry['count']:,}", f"{entry['conll_share']:.1%}" if entry["count"] else "-")
        for label, entry in report["labels"].items()
    ]
    sentences, found = report["sentences"], report["sentences"]["found"]
    gold_tagged_first = sorted(found, key=lambda sentence: not sentence["gold_tags"])
    parts = [
        f"{report['text_bytes'] / 1e6:,.1f} MB of text in {report['num_sources']:,} source(s)",
        _format_table([("label", "count", "in CoNLL-style lines"), *labels]),
        f"{sentences['num_searched']:,} sentences searched for, {len(sentences['too_short']):,} left out as too short",
        _format_table(
            [
                ("form", "found", "with gold tags"),
                *(_count_form_matches(found, form) for form in (*get_args(MatchForm), "any")),
            ]
        ),
        _format_task_counts(report["tasks"]) if "tasks" in report else "",
        "\n".join(map(_format_sentence, gold_tagged_first[:_MAX_PRINTED_SENTENCES])),
    ]
    return "\n\n".join(filter(None, parts))


def format_read_error(error: dict[str, Any]) -> str:
    """Format one entry of the report's list `faults`."""
    location = _format_entry_location(error)
    if error["message"] == INVALID_UTF8_MESSAGE:
        return f"{location}: the first of {error['count']:,} {error['message']}. Convert the file to UTF-8."
    count_note = f" ({error['count']:,} lines in all)" if error.get("count", 1) > 1 else ""
    return f"{location}: {error['message']}{count_note}"


def _count_form_matches(found: list[dict[str, Any]], form: str) -> tuple[str, ...]:
    """Return a table row: `form`, the number of sentences found in it, and the number of those with gold tags."""
    gold_flags = [
        [match["gold_tags"] for match in sentence["copies"] if form in (match["form"], "any")] for sentence in found
    ]
    return form, f"{sum(map(bool, gold_flags)):,}", f"{sum(map(any, gold_flags)):,}"


def _format_task_counts(counts_by_task: dict[str, dict[str, Any]]) -> str:
    rows = [
        (task, f"{counts['num_found']:,} of {counts['num_searched']:,}", f"{counts['num_with_gold_tags']:,}")
        for task, counts in counts_by_task.items()
    ]
    return _format_table([("task", "found", "with gold tags"), *rows])


def _format_sentence(sentence: dict[str, Any]) -> str:
    best_match = max(sentence["copies"], key=lambda match: match["gold_tags"])
    note = ", with gold tags" if best_match["gold_tags"] else ""
    text = sentence["text"]
    if len(text) > _MAX_PRINTED_CHARACTERS:
        text = text[: _MAX_PRINTED_CHARACTERS - 3] + "..."
    return f"{_format_entry_location(best_match['first'])}{note}: {text}"


def _format_entry_location(entry: dict[str, Any]) -> str:
    return entry["source"] + "".join(f", {unit} {entry[unit]}" for unit in ("line", "row") if unit in entry)


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=("left", "right", "right"))
