"""Collection of task results from files and directories."""

import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from more_itertools import map_reduce
from tqdm import tqdm

from lm_eval_structured.analysis.groups import read_suite_groups
from lm_eval_structured.analysis.results.models_file import ModelMetadata
from lm_eval_structured.analysis.results.results_file import read_results_files
from lm_eval_structured.analysis.results.systems import SystemRegistry
from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.config.signature import parse_signature
from lm_eval_structured.config.task_registry import read_ranked_groups
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import escape_control_characters

_MAX_LISTED_TASKS = 5
MAX_DETAILED_SUITE_RESULTS = 250  # With more results of suite members, only their scores are reported.


def find_results(
    paths: Sequence[Path],
    notes: list[str],
    tasks: Collection[str] = (),
    model_metadata: Mapping[str, ModelMetadata] = {},
) -> list[TaskResult]:
    """Return the results of this package's tasks in `paths`, oldest first, without reading their sample logs.

    A non-empty `tasks` selects results by the name of their task, suite or group. Messages about skipped input are
    appended to `notes`.
    """
    results_files = read_results_files(paths, notes)
    registry = SystemRegistry(results_files)
    results, unsupported_tasks = [], set()
    for results_file in results_files:
        for task, config in results_file.configs.items():
            metadata = config.metadata
            if metadata and (signature := parse_signature(metadata.signature)) and task in results_file.sample_counts:
                system = registry.resolve_system(results_file, metadata)
                results.append(TaskResult(system, task, signature, metadata, results_file))
            else:
                unsupported_tasks.add(task)
    registry.assign_names(model_metadata, notes)
    if unsupported_tasks:
        task_list = ", ".join(sorted(unsupported_tasks)[:_MAX_LISTED_TASKS])
        if len(unsupported_tasks) > _MAX_LISTED_TASKS:
            task_list += f" and {len(unsupported_tasks) - _MAX_LISTED_TASKS} more"
        notes.append(f"Skipped tasks that are not from lm-eval-structured: {task_list}.")
    location = ", ".join(map(str, paths))
    if not results:
        raise UserError(" ".join([f"{location} contains no result of a tagging or zsc task.", *notes]))
    selected_results = _select_tasks(results, tasks) if tasks else results
    if not selected_results:
        available_tasks = ", ".join(sorted({result.suite.group if result.suite else result.task for result in results}))
        raise UserError(f"{location} contains no result of {', '.join(tasks)}. Available tasks: {available_tasks}.")
    if unmatched_names := [name for name in tasks if not _select_tasks(results, [name])]:
        notes.append(f"{location} contains no result of {', '.join(unmatched_names)}, which --tasks names.")
    return selected_results


def _select_tasks(results: Sequence[TaskResult], names: Collection[str]) -> list[TaskResult]:
    members_by_group = read_ranked_groups() | read_suite_groups()
    selected_names = {*names, *(member for name in names for member in members_by_group.get(name, ()))}
    return [
        result
        for result in results
        if result.task in selected_names or (result.suite and result.suite.group in selected_names)
    ]


def require_single_system(results: Sequence[TaskResult], path: Path) -> str:
    """Return the name of the system of `results`. Raise a `UserError` that names `path` if there are several."""
    names = sorted({result.system.name for result in results})
    if len(names) > 1:
        raise UserError(
            f"{path} contains {len(names)} systems: {'; '.join(names)}. Specify the directory or results file of one "
            "system. Evaluations with the same --metadata system=NAME count as one system."
        )
    return names[0]


def load_results(results: Sequence[TaskResult], notes: list[str]) -> list[TaskResult]:
    """Read the sample logs of `results`, and drop duplicates and results that lack their main metric."""
    scored_results = []
    is_detailed = has_suite_details(results)
    for result in tqdm(results, "Reading sample logs", unit="log", delay=5, leave=False, disable=None):
        if result.main_metric not in result.metrics:
            notes.append(f"Skipped {result.task} of {result.system.name}: it has no `{result.main_metric}`.")
            continue
        scored_results.append(result)
        if log_path := result.results_file.find_sample_log(result.task):
            try:
                result.read_sample_log(log_path, include_tags=is_detailed or not result.suite)
            except (UserError, OSError) as error:
                notes.append(f"Ignored the sample log of {result.task} of {result.system.name}: {error}")
    if not scored_results:
        raise UserError(" ".join(["No result has a score.", *notes]))
    groups = map_reduce(scored_results, lambda result: (result.system, *result.signature.items(), result.documents))
    return [_select_newest_result(duplicates, notes) for duplicates in groups.values()]


def has_suite_details(results: Sequence[TaskResult]) -> bool:
    """Return whether `results` have few enough suite members to analyze the errors of each."""
    distinct_results = {(result.system, result.metadata.signature) for result in results if result.suite}
    return len(distinct_results) <= MAX_DETAILED_SUITE_RESULTS


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"lm-eval-structured: note: {escape_control_characters(note)}", file=sys.stderr)


def _select_newest_result(duplicates: Sequence[TaskResult], notes: list[str]) -> TaskResult:
    """Return the last of `duplicates` that has a sample log, or the last one if none has."""
    selected = next((result for result in reversed(duplicates) if result.sample_log), duplicates[-1])
    if len(duplicates) > 1:
        scores = ", ".join(f"{result.score:.4f}" for result in duplicates)
        criterion = "newest result with a sample log" if selected.sample_log else "newest result"
        notes.append(
            f"{selected.task} of {selected.system.name} was run {len(duplicates)} times ({scores}). "
            f"Using the {criterion}: {selected.results_file.path.name}."
        )
    return selected
