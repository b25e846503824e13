"""Comparison of two systems, A and B, task by task. Every difference is B minus A."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from lm_eval_structured.analysis.comparability import METHOD_KEYS
from lm_eval_structured.analysis.groups import (
    ZSC_GROUP,
    compute_mean_estimate,
    find_group_metric,
    get_group_protocol,
    read_suite_groups,
)
from lm_eval_structured.analysis.metric_names import DESCRIPTION_METRICS
from lm_eval_structured.analysis.pairing import ResultPair, pair_results
from lm_eval_structured.analysis.results.discovery import find_results, load_results, require_single_system
from lm_eval_structured.analysis.results.sample_log import SentenceLog
from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.config.signature import (
    find_differing_keys,
    format_differences,
    format_distinguishing_fields,
    get_protocol_fields,
)
from lm_eval_structured.config.task_registry import read_ranked_groups
from lm_eval_structured.metrics.significance import (
    Difference,
    average_estimates,
    compute_difference,
    compute_mean_interval,
)

_CHANGE_THRESHOLDS = (0.01, 0.05, 0.10)
_SEEN_STATUS_NAMES = {False: "unseen", True: "seen", None: "unknown"}

type JsonObject = dict[str, Any]


def compare_paths(
    path_a: Path, path_b: Path, across: str | None = None, tasks: Sequence[str] = (), metric: str | None = None
) -> JsonObject:
    """Compare the systems in `path_a` and `path_b`, and return the object that `compare --json` prints.

    `across` is a signature key whose value may differ. A non-empty `tasks` selects results by task or group name.
    `metric` replaces the main metric of classification tasks.
    """
    notes: list[str] = []
    results_a, results_b = find_results([path_a], notes, tasks), find_results([path_b], notes, tasks)
    name_a, name_b = require_single_system(results_a, path_a), require_single_system(results_b, path_b)
    pairs = pair_results(load_results(results_a, notes), load_results(results_b, notes), across, metric, notes)
    zsc_pairs = [pair for pair in pairs if pair.a.main_metric in DESCRIPTION_METRICS and not pair.a.suite]
    zsc_groups = map_reduce(zsc_pairs, _get_summary_key)
    return {
        "a": name_a,
        "b": name_b,
        "across": across,
        "tasks": [_compare_task(pair, pairs) for pair in pairs],
        "groups": list(_compare_groups(pairs)),
        "zsc": [_summarize_datasets(zsc_groups[key], zsc_pairs) for key in sorted(zsc_groups)],
        "notes": list(dict.fromkeys(notes)),
    }


def _get_summary_key(pair: ResultPair) -> tuple[int, str, str]:
    """Return the key that groups and orders the summaries of `zsc` datasets."""
    protocol_a, protocol_b = (str(get_protocol_fields(result.signature)) for result in pair)
    return list(_SEEN_STATUS_NAMES).index(pair.is_seen), protocol_a, protocol_b


def _compare_task(pair: ResultPair, all_pairs: Sequence[ResultPair]) -> JsonObject:
    """Return the JSON record of `pair`. The test is corrected for the number of comparisons in `all_pairs`."""
    a, b = pair
    same_task_results = [other.b for other in all_pairs if other.b.task == b.task]
    qualifiers = format_distinguishing_fields(b.signature, [result.signature for result in same_task_results])
    if any(result.documents != b.documents for result in same_task_results):
        qualifiers.append(str(b.documents))
    return {
        "task": b.task,
        "settings": _format_differences(a, b) or ", ".join(qualifiers),
        "metric": a.main_metric,
        "documents": a.num_documents,
        "a": a.score,
        "b": b.score,
        **_serialize_difference(compute_difference(a.bootstrap_estimate, b.bootstrap_estimate, len(all_pairs))),
        "run_interval": _compute_run_interval(a, b),
        "seen": pair.is_seen,
        "shots": {"a": a.metrics.get("shots"), "b": b.metrics.get("shots")},
        "short_of_shots": a.has_dropped_demonstrations or b.has_dropped_demonstrations,
        "low_answer_mass": a.has_low_answer_mass or b.has_low_answer_mass,
        "compute_dtype": {"a": a.compute_dtype, "b": b.compute_dtype},
    }


def _format_differences(a: TaskResult, b: TaskResult) -> str:
    """Describe the settings in which `a` and `b` differ, without those that only follow from their method."""
    keys = find_differing_keys(a.signature, b.signature)
    methods = [f"{result.metadata.family} {result.classification_mode}" for result in (a, b)]
    if methods[0] == methods[1]:
        return format_differences(a.signature, b.signature, keys)
    method_keys = {*METHOD_KEYS, "labels", "demonstrations"}
    differences = format_differences(a.signature, b.signature, [key for key in keys if key not in method_keys])
    return "; ".join(filter(None, [" against ".join(methods), differences]))


def _compare_groups(pairs: Sequence[ResultPair]) -> Iterator[JsonObject]:
    """Yield the JSON record of each group, and of each suite with at least two members, that `pairs` cover."""
    for protocol_pairs in map_reduce(pairs, _get_protocol_key).values():
        # As in the report, the pair with the most documents represents a task.
        pairs_by_task = {pair.b.task: pair for pair in sorted(protocol_pairs, key=lambda pair: pair.b.documents)}
        for name, members in _find_group_members(pairs_by_task):
            results_a, results_b = zip(*members, strict=True)
            if not (metric := find_group_metric(results_a)) or not find_group_metric(results_b):
                continue
            mean_a, mean_b = (compute_mean_estimate(results, is_resampled=True) for results in (results_a, results_b))
            yield {
                "group": name,
                "settings": _format_group_settings(members[0], pairs),
                "metric": metric,
                "tasks": [result.task for result in results_b],
                "a": mean_a.value,
                "b": mean_b.value,
                **_serialize_difference(compute_difference(mean_a, mean_b)),
                "seen": any(pair.is_seen for pair in members),
                "short_of_shots": any(result.has_dropped_demonstrations for result in results_a + results_b),
            }


def _get_protocol_key(pair: ResultPair) -> tuple[frozenset[tuple[str, str]], ...]:
    return tuple(frozenset(get_group_protocol(result.signature).items()) for result in pair)


def _find_group_members(pairs_by_task: Mapping[str, ResultPair]) -> Iterator[tuple[str, list[ResultPair]]]:
    """Yield the name and the pairs of each group.

    `zsc` needs only two tasks, and excludes the pairs that `_summarize_datasets` covers.
    """
    for name, tasks in read_ranked_groups().items():
        members = [pairs_by_task[task] for task in tasks if task in pairs_by_task]
        if name == ZSC_GROUP:
            members = [pair for pair in members if pair.a.main_metric not in DESCRIPTION_METRICS]
        if len(members) >= (2 if name == ZSC_GROUP else len(tasks)):
            yield name, members
    pairs_by_suite: dict[str, list[ResultPair]] = {}
    for _, pair in sorted(pairs_by_task.items()):
        if pair.a.suite and pair.b.suite:
            pairs_by_suite.setdefault(pair.b.suite.group, []).append(pair)
    for name, suites in ({name: [name] for name in pairs_by_suite} | read_suite_groups()).items():
        members = [pair for suite in suites for pair in pairs_by_suite.get(suite, [])]
        if len(members) > 1 and pairs_by_suite.keys() >= set(suites):
            yield name, members


def _format_group_settings(member: ResultPair, all_pairs: Sequence[ResultPair]) -> str:
    """Return the settings that distinguish the group of `member` from other rows of the same group."""
    protocols = [get_group_protocol(pair.b.signature) for pair in all_pairs if pair.b.task == member.b.task]
    qualifiers = format_distinguishing_fields(get_group_protocol(member.b.signature), protocols)
    return _format_differences(*member) or ", ".join(qualifiers)


def _compute_run_interval(a: TaskResult, b: TaskResult) -> tuple[float, float] | None:
    """Return the 95% interval of the difference between paired runs, or None if the runs cannot be paired."""
    if not isinstance(a.sample_log, SentenceLog) or not isinstance(b.sample_log, SentenceLog):
        return None
    if a.num_fewshot and b.num_fewshot and a.signature["runs"] != b.signature["runs"]:
        return None
    # All zero-shot runs are identical, so the first one is broadcast against the runs of the other system.
    scores_a = a.sample_log.run_scores if a.num_fewshot else a.sample_log.run_scores[:1]
    scores_b = b.sample_log.run_scores if b.num_fewshot else b.sample_log.run_scores[:1]
    return compute_mean_interval(scores_b - scores_a, a.estimate.max_value)


def _summarize_datasets(pairs: Sequence[ResultPair], all_zsc_pairs: Sequence[ResultPair]) -> JsonObject:
    """Return the change of the mean score over `pairs`, and the changes of the scores of their descriptions.

    `all_zsc_pairs` is used only to find the protocol fields that distinguish this summary from the others.
    """
    mean_a = average_estimates([pair.a.bootstrap_estimate for pair in pairs])
    mean_b = average_estimates([pair.b.bootstrap_estimate for pair in pairs])
    descriptions: list[JsonObject] = [
        {"task": b.task, "label": label, "question": question, "a": score, "b": b.description_scores[label, question]}
        for a, b in pairs
        for (label, question), score in a.description_scores.items()
        if (label, question) in b.description_scores
    ]
    # Rounded so that 0.55 - 0.5 does not exceed the threshold 0.05.
    changes = [round(description["b"] - description["a"], 12) for description in descriptions]

    def compute_fraction(sign: int, threshold: float) -> float | None:
        return fmean(sign * change > threshold for change in changes) if changes else None

    qualifiers = []
    for result, same_side_results in zip(pairs[0], zip(*all_zsc_pairs, strict=True), strict=True):
        protocols = [get_protocol_fields(other.signature) for other in same_side_results]
        qualifiers += format_distinguishing_fields(get_protocol_fields(result.signature), protocols)
    return {
        "sets": _SEEN_STATUS_NAMES[pairs[0].is_seen],
        "settings": ", ".join(dict.fromkeys(qualifiers)),
        "metric": pairs[0].a.main_metric,
        "tasks": [pair.b.task for pair in pairs],
        "a": mean_a.value,
        "b": mean_b.value,
        **_serialize_difference(compute_difference(mean_a, mean_b)),
        "mean_change_of_descriptions": fmean(changes) if changes else None,
        "improved": compute_fraction(1, 0),
        "worsened": compute_fraction(-1, 0),
        "gained": {f"{threshold:.2f}": compute_fraction(1, threshold) for threshold in _CHANGE_THRESHOLDS},
        "lost": {f"{threshold:.2f}": compute_fraction(-1, threshold) for threshold in _CHANGE_THRESHOLDS},
        "descriptions": descriptions,
    }


def _serialize_difference(difference: Difference) -> JsonObject:
    return {
        "difference": difference.value,
        "interval": None if difference.p is None else difference.interval,
        "p": difference.p,
        "significant": difference.is_significant,
        "paired": difference.is_paired,
    }
