"""Selection of the datasets of a run, among the built-in and the user-defined ones."""

from collections.abc import Collection, Sequence
from pathlib import Path

from lm_eval_structured.config.options import parse_section
from lm_eval_structured.config.task_registry import TASK_CONFIGS, read_dataset_configs, read_task_file
from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.utils.errors import UserError, find_closest_match

_BUILT_IN_DIRECTORY = TASK_CONFIGS / "zsc"
_DEFAULT_TASK_GROUP = "zsc"
_MANY_LABELS_TASK_GROUP = "zsc_many_labels"


class DatasetSelection:
    """All known datasets by task name, and the ones selected for training.

    `include_paths` are directories with user-defined datasets. `names` are the datasets to train on, and default
    to the task group `zsc` and all user-defined datasets. `names` and `held_out_names` may also contain similarity
    groups and task groups. A built-in dataset outside `zsc` and `zsc_yin` affects a run only if either list denotes
    it, so a new built-in dataset changes neither the examples nor the downloads of an existing command.
    """

    def __init__(
        self, include_paths: Sequence[Path] = (), names: Sequence[str] = (), held_out_names: Sequence[str] = ()
    ) -> None:
        built_in_datasets = _read_datasets(_BUILT_IN_DIRECTORY)
        user_datasets: dict[str, DatasetConfig] = {}
        for directory in include_paths:
            user_datasets |= _read_datasets(directory)
        self.datasets = built_in_datasets | user_datasets
        self._default_tasks = [*_read_group_tasks(_DEFAULT_TASK_GROUP), *user_datasets]
        self.selected_tasks = sorted(self._resolve_tasks(names) or set(self._default_tasks))
        held_out_tasks = self._resolve_tasks(held_out_names)
        self.held_out_groups = self.get_groups(held_out_tasks)
        self._active_tasks = sorted(
            {*self._default_tasks, *_read_group_tasks("zsc_yin"), *self.selected_tasks, *held_out_tasks}
        )
        # The tasks whose evaluation texts are excluded from training. If only user-defined datasets are selected,
        # the built-in ones are omitted, so that no download is needed.
        has_only_user_datasets = set(self.selected_tasks) <= user_datasets.keys()
        self.decontamination_tasks = sorted(user_datasets) if has_only_user_datasets else self._active_tasks

    def get_groups(self, tasks: Collection[str]) -> list[str]:
        """Return the sorted similarity groups of `tasks`."""
        return sorted({self.datasets[task].group for task in tasks})

    def get_group_tasks(self, groups: Collection[str]) -> list[str]:
        """Return the tasks in the similarity groups `groups` that affect the run, whether or not they are selected."""
        return [task for task in self._active_tasks if self.datasets[task].group in groups]

    def _resolve_tasks(self, names: Sequence[str]) -> set[str]:
        return {task for name in names for task in self._resolve_name(name)}

    def _resolve_name(self, name: str) -> list[str]:
        """Return the tasks that `name` denotes. The prefix `zsc_` of a task name is optional.

        A similarity group denotes those of its datasets that are user-defined or in the task group `zsc`. If it has
        none, it denotes those in `zsc_many_labels`.
        """
        groups = self.get_groups(self.datasets)
        for candidate in (name, name.lower()):
            if candidate in groups:
                return self._resolve_similarity_group(candidate)
            for task in (candidate, f"zsc_{candidate}"):
                if task in self.datasets:
                    return [task]
        if name == _DEFAULT_TASK_GROUP:
            return self._default_tasks
        if name in (_MANY_LABELS_TASK_GROUP, _MANY_LABELS_TASK_GROUP.removeprefix("zsc_")):
            return _read_group_tasks(_MANY_LABELS_TASK_GROUP)
        raise UserError(
            f"`{name}` is neither a similarity group nor a dataset. Did you mean "
            f"`{find_closest_match(name, [*groups, *self.datasets])}`? The groups are: {', '.join(groups)}."
        )

    def _resolve_similarity_group(self, group: str) -> list[str]:
        if default_tasks := [task for task in self._default_tasks if self.datasets[task].group == group]:
            return default_tasks
        return [task for task in _read_group_tasks(_MANY_LABELS_TASK_GROUP) if self.datasets[task].group == group]


def _read_group_tasks(task_group: str) -> list[str]:
    return read_task_file(_BUILT_IN_DIRECTORY / f"{task_group}.yaml")["task"]


def _read_datasets(directory: Path) -> dict[str, DatasetConfig]:
    configs = read_dataset_configs(directory)
    return {config["task"]: parse_section(DatasetConfig, config, "data_set") for config in configs}
