"""An index of the built-in tasks, groups and suites, for commands that do not import lm-eval."""

from collections.abc import Iterator

from lm_eval_structured.config.suites import read_suite_configs
from lm_eval_structured.config.task_registry import read_built_in_configs
from lm_eval_structured.utils.errors import UserError, find_closest_match


class BuiltInTasks:
    """`configs` maps each task name to its config, and `groups` each group name to the names of its members."""

    def __init__(self) -> None:
        configs = [*read_built_in_configs(), *read_suite_configs().values()]
        self.configs = {config["task"]: config for config in configs if "group" not in config}
        self.groups = {
            config["group"]: [member["task"] if isinstance(member, dict) else member for member in config["task"]]
            for config in configs
            if "group" in config
        }

    def iterate_tasks(self, name: str) -> Iterator[str]:
        """Yield `name` if it is a task, or the tasks of the group `name` and of its subgroups."""
        if name in self.configs:
            yield name
        elif name in self.groups:
            for member in self.groups[name]:
                yield from self.iterate_tasks(member)
        else:
            suggestion = find_closest_match(name, [*self.groups, *self.configs])
            raise UserError(f"Unknown group or task `{name}`. Did you mean `{suggestion}`?")
