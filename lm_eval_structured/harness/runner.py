"""Evaluation and data download through lm_eval's argument parser, task index and evaluator."""

import logging
import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from lm_eval import utils as lm_eval_utils
from lm_eval.tasks import TaskManager

from lm_eval_structured.data.storage.ud_archive import NAME_PATTERN
from lm_eval_structured.harness.compat import override_task_manager, parse_run_arguments
from lm_eval_structured.harness.plugin import register
from lm_eval_structured.harness.task_factory import SuiteTaskFactory
from lm_eval_structured.utils.errors import UserError, find_closest_match, require_writable
from lm_eval_structured.utils.patching import Patch, apply_patches

_TRACKER_LOGGER = "lm_eval.loggers.evaluation_tracker"


def prepare_run(arguments: Sequence[str]) -> Namespace:
    """Register the plugin, configure lm_eval's logging, and return the parsed `arguments` of `lm_eval run`."""
    register()
    lm_eval_utils.setup_logging()
    return parse_run_arguments(arguments)


def should_index_default_tasks(options: Namespace) -> bool:
    """Return whether `options` may name one of lm_eval's own tasks. Indexing their 14,000 files is slow."""
    if not options.tasks or options.include_path:
        return True
    return not set(options.tasks) <= set(TaskManager(include_defaults=False).all_tasks)


def run_evaluation(arguments: Sequence[str]) -> None:
    """Run `lm_eval run` with `arguments`, and print one row for each of the plugin's tasks."""
    options = prepare_run(arguments)
    _require_writable_paths(options)

    import lm_eval.evaluator  # noqa: F401 (imported here, so that it does not bind the overridden `TaskManager`)

    with (
        raise_save_errors() as has_save_failed,
        override_task_manager(should_index_default_tasks(options)) as loaded_tasks,
        _summarize_results(loaded_tasks, has_save_failed),
    ):
        options.func(options)


@contextmanager
def raise_save_errors() -> Iterator[Callable[[], bool]]:
    """Raise a `UserError` if lm_eval's tracker logs a failure to save, which would otherwise exit with status 0."""
    tracker_logger, handler = logging.getLogger(_TRACKER_LOGGER), BufferingHandler(capacity=sys.maxsize)
    tracker_logger.addHandler(handler)

    def has_save_failed() -> bool:
        return any(record.getMessage().startswith("Could not save") for record in handler.buffer)

    try:
        yield has_save_failed
    finally:
        tracker_logger.removeHandler(handler)
    if has_save_failed():
        raise UserError("lm_eval could not save all results. Check that the disk of --output_path has free space.")


@contextmanager
def _summarize_results(loaded_tasks: Mapping[str, Any], has_save_failed: Callable[[], bool]) -> Iterator[None]:
    """Remove the plugin's tasks from the tables that lm_eval prints in the block, and print their summary after it."""
    from lm_eval_structured.harness.base_task import StructuredTask  # deferred: it imports torch
    from lm_eval_structured.harness.summary import format_summary, select_main_metrics

    make_table, summary = lm_eval_utils.make_table, ""

    def format_other_tasks(results: dict[str, Any], column: str = "results", **keywords: Any) -> str:
        nonlocal summary
        if has_save_failed():  # the table is then the only record of the other metrics
            return make_table(results, column, **keywords)
        task_metrics = {
            name: task.get_main_metric()
            for name, task in loaded_tasks.items()
            if isinstance(task, StructuredTask) and name in results["results"]
        }
        if main_metrics := select_main_metrics(results, task_metrics):
            summary = format_summary(results, main_metrics)
        other_rows = {name: values for name, values in results[column].items() if name not in main_metrics}
        return make_table(results | {column: other_rows}, column, **keywords) if other_rows else ""

    with apply_patches([Patch(lm_eval_utils, "make_table", format_other_tasks)]):
        yield
    if summary:
        print(summary)


def _require_writable_paths(options: Namespace) -> None:
    """Check --output_path and --use_cache before the model is loaded. Only rank 0 writes results."""
    if options.output_path and os.environ.get("RANK", "0") == "0":
        output_path = Path(options.output_path)
        require_writable(output_path.parent if output_path.suffix == ".json" else output_path)
    if options.use_cache:
        require_writable(Path(f"{options.use_cache}_rank0.db").parent)


def fetch_task_data(
    names: Sequence[str], directory: Path, include_path: str | None = None, metadata: Mapping[str, Any] | None = None
) -> None:
    """Download the data of the tasks, groups or treebanks in `names` to `directory`.

    `include_path` and `metadata` have the meaning of lm_eval's arguments.
    """
    register()
    task_index = TaskManager(include_path=include_path, include_defaults=False).task_index
    split_names = [part for name in names for part in name.split(",")]
    configs = [config for name in split_names for config in _load_task_configs(name, task_index, dict(metadata or {}))]
    for config in configs:
        for file in config["class"].get_data_files(config):
            file.fetch(directory)
        print(f"{config['task']}: complete in {directory}")


def _load_task_configs(name: str, task_index: dict[str, Any], metadata: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the config of each task in `name`, which is a task, a group or a treebank."""
    if re.match(NAME_PATTERN, name):
        [config] = _load_task_configs("structured_pos", task_index, {"structured.treebank": name})
        yield config | {"task": name}
        return
    if name not in task_index:
        raise UserError(f"Unknown task `{name}`. Did you mean `{find_closest_match(name, task_index)}`?")
    for config in SuiteTaskFactory(meta=metadata).load_configs(task_index[name]):
        if isinstance(members := config.get("task"), list):
            for member in members:
                member_name = member["task"] if isinstance(member, dict) else member
                yield from _load_task_configs(member_name, task_index, metadata)
        elif hasattr(config.get("class"), "get_data_files"):
            yield config
        else:
            raise UserError(f"{name} is not a tagging or Yes/No task, so its data cannot be fetched.")


def evaluate_to_directory(
    model_arguments: Mapping[str, Any],
    tasks: Sequence[str],
    metadata: Mapping[str, Any],
    output_directory: Path,
    task_directories: Sequence[Path] = (),
) -> None:
    """Write the files of `lm_eval --output_path DIR --log_samples` to `output_directory`, created atomically."""
    from accelerate import PartialState  # deferred: `fetch` and `--help` need no torch
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker

    register()
    distributed_state, arguments = PartialState(), {**model_arguments, "dtype": "float32"}
    # The name is fixed, so that a resumed job removes the files of a killed one.
    temporary_directory = output_directory.with_name(f".{output_directory.name}.incomplete")
    tracker = EvaluationTracker(str(temporary_directory))
    task_manager = TaskManager(
        include_path=list(task_directories), include_defaults=False, metadata=arguments | dict(metadata)
    )
    results = simple_evaluate(
        "hf-structured",
        arguments,
        list(tasks),
        device=str(distributed_state.device),
        task_manager=task_manager,
        evaluation_tracker=tracker,
    )
    if distributed_state.is_main_process:
        shutil.rmtree(temporary_directory, ignore_errors=True)
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for task in tasks:
            tracker.save_results_samples(task, samples[task])
        # The tracker only logs its failures.
        line_count = sum(file.read_bytes().count(b"\n") for file in temporary_directory.rglob("*.jsonl"))
        if line_count < sum(map(len, samples.values())):
            raise UserError(f"Could not write the results to {temporary_directory}. Is the disk full?")
        temporary_directory.rename(output_directory)
    distributed_state.wait_for_everyone()
