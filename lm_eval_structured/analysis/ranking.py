"""Assignment of results to leaderboards: one for each set of comparable results, and one for each group's mean."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from more_itertools import map_reduce

from lm_eval_structured.analysis.comparability import (
    CROSS_MODE_METRIC,
    build_ranking_signatures,
    find_shared_metric,
    has_mixed_modes,
)
from lm_eval_structured.analysis.groups import ZSC_GROUP, find_group_metric, get_group_protocol, read_suite_groups
from lm_eval_structured.analysis.leaderboard import Leaderboard, LeaderboardEntry, group_by_name
from lm_eval_structured.analysis.results.systems import System
from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.config.signature import SignatureFields, format_distinguishing_fields
from lm_eval_structured.config.task_registry import read_ranked_groups

type SystemResults = Sequence[Sequence[TaskResult]]  # [system][task]


def build_leaderboards(results: Sequence[TaskResult]) -> list[Leaderboard]:
    """Return the leaderboards of groups and then those of tasks, each sorted by name and descending entry count."""
    signatures = build_ranking_signatures(results)
    comparable_results = map_reduce(results, lambda result: (frozenset(signatures[result].items()), result.documents))
    leaderboards = [
        Leaderboard(group[0].task, signatures[same_signature_group[0]], _build_entries(group))
        for same_signature_group in comparable_results.values()
        for group in _select_ranking_metric(same_signature_group)
    ]
    leaderboards_by_system: dict[System, set[Leaderboard]] = {}
    for leaderboard in leaderboards:
        leaderboard.leaderboards_by_system = leaderboards_by_system
        for entry in leaderboard.entries:
            leaderboards_by_system.setdefault(entry.system, set()).add(leaderboard)
    leaderboards += [*_build_group_leaderboards(leaderboards), *_build_suite_leaderboards(leaderboards)]
    leaderboards.sort(key=_get_sort_key)
    for same_name_group in group_by_name(leaderboards):
        _assign_qualifiers(same_name_group)
    return leaderboards


def _select_ranking_metric(results: Sequence[TaskResult]) -> Iterable[Sequence[TaskResult]]:
    """Return `results` as one list with the same main metric, or one list per main metric if they share no metric."""
    if metric := find_shared_metric(results):
        return [[result.select_metric(metric) for result in results]]
    return map_reduce(results, lambda result: result.main_metric).values()


def _build_entries(results: Sequence[TaskResult]) -> list[LeaderboardEntry]:
    """Return an entry for each of `results`, with the settings that distinguish it within its family and mode."""
    entries = []
    for peers in map_reduce(results, lambda result: (result.metadata.family, result.classification_mode)).values():
        signatures = list({result.metadata.signature: result.signature for result in peers}.values())
        for system_results in map_reduce(peers, lambda result: result.system).values():
            for result in system_results:
                settings = ", ".join(format_distinguishing_fields(result.signature, signatures))
                entries.append(LeaderboardEntry([result], settings, is_ambiguous=len(system_results) > 1))
    return entries


def _get_sort_key(leaderboard: Leaderboard) -> tuple[bool, str, int, int, int]:
    counts = len(leaderboard.entries), len(leaderboard.top_results), leaderboard.entries[0].num_fewshot
    return not leaderboard.is_group, leaderboard.name, -counts[0], -counts[1], -counts[2]


def _assign_qualifiers(same_name_group: Sequence[Leaderboard]) -> None:
    """Set `qualifier` so that every leaderboard in `same_name_group` has a unique title."""
    signatures = [leaderboard.signature for leaderboard in same_name_group]
    has_different_sizes = len({leaderboard.size_description for leaderboard in same_name_group}) > 1
    for leaderboard in same_name_group:
        qualifiers = format_distinguishing_fields(leaderboard.signature, signatures)
        if has_different_sizes:
            redundant_qualifier = f"size {leaderboard.top_results[0].num_documents}"
            qualifiers = [qualifier for qualifier in qualifiers if qualifier != redundant_qualifier]
            qualifiers.append(leaderboard.size_description)
        leaderboard.qualifier = ", ".join(qualifiers)
    for duplicates in map_reduce(same_name_group, lambda leaderboard: leaderboard.title).values():
        if len(duplicates) > 1:
            for index, leaderboard in enumerate(duplicates, 1):
                leaderboard.qualifier = f"{leaderboard.qualifier}, sample {index}".lstrip(", ")


def _build_group_leaderboards(task_leaderboards: Sequence[Leaderboard]) -> Iterator[Leaderboard]:
    """Yield the leaderboards of the mean scores of the groups that are not suites.

    An entry needs a result for every task of its group, except in `zsc`, where it needs at least two.
    """
    for group_name, tasks in read_ranked_groups().items():
        members = [leaderboard for leaderboard in task_leaderboards if leaderboard.name in tasks]
        task_order = {task: index for index, task in enumerate(tasks)}
        for protocol, system_results in _group_comparable_systems(members, task_order):
            num_tasks = len(system_results[0])
            has_enough_tasks = num_tasks > 1 if group_name == ZSC_GROUP else num_tasks == len(tasks)
            if not has_enough_tasks or not find_group_metric(system_results[0]):
                continue
            if leaderboard := _build_unseen_leaderboard(group_name, protocol, system_results):
                yield leaderboard


def _build_suite_leaderboards(task_leaderboards: Sequence[Leaderboard]) -> Iterator[Leaderboard]:
    """Yield the leaderboards of suites and of groups of suites.

    An entry needs at least two members, and at least one of each suite. A suite is shown in full even if a system has
    seen a member in meta-tuning.
    """
    members_by_suite: dict[str, list[Leaderboard]] = {}
    for leaderboard in task_leaderboards:
        if suite := leaderboard.top_results[0].suite:
            members_by_suite.setdefault(suite.group, []).append(leaderboard)
    for group_name, suites in ({name: [name] for name in members_by_suite} | read_suite_groups()).items():
        members = [member for suite_name in suites for member in members_by_suite.get(suite_name, [])]
        task_order = {task: index for index, task in enumerate(sorted({member.name for member in members}))}
        for protocol, system_results in _group_comparable_systems(members, task_order):
            covered_suites = {result.suite.group for result in system_results[0] if result.suite}
            if len(system_results[0]) > 1 and len(covered_suites) == len(suites):
                yield Leaderboard(group_name, protocol, _build_group_entries(system_results))


def _group_comparable_systems(
    members: Sequence[Leaderboard], task_order: Mapping[str, int]
) -> Iterator[tuple[SignatureFields, SystemResults]]:
    """Group the systems that have one protocol and are in the same one of `members` for every task.

    Yield the protocol and the results of each group. Each mode and prompt of a system counts separately. If a system is
    in several leaderboards of a task, the one with the most documents is used.
    """
    members = sorted(members, key=lambda member: (task_order[member.name], member.top_results[0].documents))
    for protocol_members in map_reduce(members, lambda member: frozenset(_get_protocol(member).items())).values():
        selections: dict[Hashable, dict[str, tuple[Leaderboard, TaskResult]]] = {}
        for member in protocol_members:
            for entry in member.entries:
                result = entry.results[0].select_metric(entry.results[0].task_metric)
                key = entry.system, frozenset(get_group_protocol(result.signature).items())
                selections.setdefault(key, {})[member.name] = member, result
        for system_results in map_reduce(
            selections.values(),
            keyfunc=lambda selection: tuple((member, result.main_metric) for member, result in selection.values()),
            valuefunc=lambda selection: [result for _, result in selection.values()],
        ).values():
            yield _get_protocol(protocol_members[0]), _select_cross_mode_metric(system_results)


def _select_cross_mode_metric(system_results: SystemResults) -> SystemResults:
    """Return `system_results`, scored by `CROSS_MODE_METRIC` if they have different modes and all report it."""
    all_results = [result for results in system_results for result in results]
    if has_mixed_modes(all_results) and all(result.can_select_metric(CROSS_MODE_METRIC) for result in all_results):
        return [[result.select_metric(CROSS_MODE_METRIC) for result in results] for results in system_results]
    return system_results


def _get_protocol(leaderboard: Leaderboard) -> SignatureFields:
    return get_group_protocol(leaderboard.signature)


def _build_group_entries(system_results: SystemResults) -> list[LeaderboardEntry]:
    """Return an entry for each row of `system_results`, with the settings of its first task."""
    results_by_first = {results[0]: results for results in system_results}
    return [
        LeaderboardEntry(results_by_first[entry.results[0]], entry.settings, entry.is_ambiguous)
        for entry in _build_entries(list(results_by_first))
    ]


def _build_unseen_leaderboard(
    name: str, protocol: SignatureFields, system_results: SystemResults
) -> Leaderboard | None:
    """Rank systems by their mean over the tasks on which none was meta-tuned. Return None if there is no such task.

    A task is excluded for all systems, so that their means cover the same tasks. A system that was meta-tuned on every
    task is omitted.
    """
    system_results = [results for results in system_results if not all(result.is_seen for result in results)]
    seen_tasks = sorted({result.task for results in system_results for result in results if result.is_seen})
    unseen_results = [[result for result in results if result.task not in seen_tasks] for results in system_results]
    if not unseen_results or not unseen_results[0]:
        return None
    return Leaderboard(name, protocol, _build_group_entries(unseen_results), seen_tasks)
