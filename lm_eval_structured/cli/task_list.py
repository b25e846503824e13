"""The tables of the subcommand `list`. Task files are not validated, which keeps the command fast."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from lm_eval_structured.config.built_in_tasks import BuiltInTasks
from lm_eval_structured.config.task_registry import DEFAULT_SIZE, is_tagging_task, resolve_extends
from lm_eval_structured.data.bio import build_bio_labels

_OVERVIEW_HEADER = ("name", "tasks", "members (`list GROUP` shows the tasks of a group)")
_MAX_NAMED_MEMBERS = 3
_TASK_HEADER = ("task", "max size", "labels", "group", "similarity group", "tags")


class TaskList:
    """The built-in tasks and groups."""

    def __init__(self) -> None:
        built_in = BuiltInTasks()
        self._tasks, self._groups, self._iterate_tasks = built_in.configs, built_in.groups, built_in.iterate_tasks
        # A task of several groups is shown with the first in alphabetical order.
        self._group_by_task = {
            member: group for group in sorted(self._groups, reverse=True) for member in self._groups[group]
        }

    def format_overview(self) -> str:
        """Format one row for each group, and for each task that belongs to none."""
        names = sorted([*self._groups, *(self._tasks.keys() - self._group_by_task.keys())])
        rows = [(name, str(len(list(self._iterate_tasks(name)))), self._describe_members(name)) for name in names]
        return tabulate(rows, _OVERVIEW_HEADER, tablefmt="plain", disable_numparse=True)

    def format_tasks(self, names: Sequence[str]) -> str:
        """Format one row for each task in the tasks and groups `names`, or for every task if `names` is empty."""
        tasks = {task for name in names or self._tasks for task in self._iterate_tasks(name)}
        rows = [self._format_task_row(self._tasks[task]) for task in sorted(tasks)]
        return tabulate(rows, _TASK_HEADER, tablefmt="plain", disable_numparse=True)

    def _describe_members(self, name: str) -> str:
        """Return the number of languages or domains if `name` is a suite, or the members of a small group."""
        suites = [self._tasks[task]["metadata"].get("suite") for task in self._iterate_tasks(name)]
        if all(suites):
            unit = "languages" if "script" in suites[0] else "domains"
            return f"{len({suite['language'] for suite in suites})} {unit}"
        members = self._groups.get(name, [])
        return ", ".join(members) if len(members) <= _MAX_NAMED_MEMBERS else f"{members[0]}, ..."

    def _format_task_row(self, config: Mapping[str, Any]) -> tuple[str, ...]:
        if is_tagging_task(config):
            options, corpus = config.get("structured", {}), config.get("corpus", {})
            labels = build_bio_labels(corpus["span_types"]) if "span_types" in corpus else corpus.get("labels", ())
            similarity_group, tags = "", ["tagging"]
        else:
            options, dataset = config.get("zsc", {}), resolve_extends(config.get("data_set", {}))
            labels = dataset.get("labels", ())
            similarity_group, tags = dataset.get("group", ""), list(dataset.get("tags", ()))
        suite = config["metadata"].get("suite", {})
        if suite:
            tags.append(suite["language_name"])
        if "script" in suite:
            tags.append(f"{suite['script']} script")
        name, size = config["task"], str(options.get("size", DEFAULT_SIZE))
        label_count = str(len(labels)) if labels else "from data"
        return name, size, label_count, self._group_by_task.get(name, ""), similarity_group, ", ".join(tags)
