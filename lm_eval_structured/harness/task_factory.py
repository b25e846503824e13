"""Subclasses of lm_eval's task index and task factory, for tasks that have no YAML file of their own.

These are the members of the suites, and the tasks that a list in the option `treebank` expands to.
"""

import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lm_eval.tasks._factory import TaskFactory
from lm_eval.tasks._index import Entry, Kind, TaskIndex

from lm_eval_structured.config.suites import SuiteMember, build_group_config, read_suite_configs
from lm_eval_structured.config.task_registry import SUITE_DIRECTORY
from lm_eval_structured.harness.suite_group import SuiteGroup
from lm_eval_structured.harness.suite_logging import member_log_filter
from lm_eval_structured.utils.errors import UserError


class SuiteEntry(Entry):
    """An index entry for a suite or a member. `cfg` is its complete config, and `yaml_path` is only displayed."""


class SuiteTaskIndex(TaskIndex):
    @staticmethod
    def build(paths: Iterable[Path], **keywords: Any) -> dict[str, Entry]:
        """Index `paths` and the suites. A user's task or group overrides a suite or member of the same name."""
        index = TaskIndex.build(paths, **keywords)
        for name, config in read_suite_configs().items():
            is_group = "group" in config
            file = SUITE_DIRECTORY / f"{name if is_group else config['metadata']['suite']['group']}.yaml"
            if name not in index or index[name].yaml_path == file:
                index[name] = SuiteEntry(name, Kind.GROUP if is_group else Kind.PY_TASK, file, dict(config))
        return index


class SuiteTaskFactory(TaskFactory):
    def build(self, entry: Entry, *, overrides: dict[str, Any] | None = None, registry: dict[str, Entry]) -> Any:
        """Return the task or group of `entry`. A task with a list of treebanks becomes a group."""
        member_log_filter.remove_task(entry.name)
        built = self._build_entry(entry, overrides, registry)
        if isinstance(built, SuiteGroup):
            member_log_filter.add_suite(built.name, (task.task_name for task in built.get_all_tasks()))
        return built

    def load_configs(self, entry: Entry) -> list[dict[str, Any]]:
        """Return the config of `entry`, or one for each treebank in a list, without reading any data."""
        return self._load_treebank_configs(entry, None) or [self._load_full_config(entry)]

    def _build_entry(self, entry: Entry, overrides: dict[str, Any] | None, registry: dict[str, Entry]) -> Any:
        if entry.kind is Kind.PY_TASK and (treebank_configs := self._load_treebank_configs(entry, overrides)):
            return self._build_treebank_group(
                entry, treebank_configs, is_group_member=bool(overrides and entry.yaml_path)
            )
        built = super().build(entry, overrides=overrides, registry=registry)
        if isinstance(entry, SuiteEntry) and entry.kind is Kind.GROUP:
            return SuiteGroup(**vars(built))
        return built

    def _load_treebank_configs(self, entry: Entry, overrides: dict[str, Any] | None) -> list[dict[str, Any]]:
        """Return one task config for each treebank if `entry` reads the option `treebank` and it is a list."""
        corpus = (entry.cfg or {}).get("corpus")  # any type, in another plugin's task
        if not isinstance(corpus, dict) or not corpus.get("takes_other_treebanks"):
            return []
        from lm_eval_structured.tasks.tagging import TaggingOptions  # deferred: every lm_eval run imports this module

        config = self._load_full_config(entry, overrides)
        treebanks = TaggingOptions.from_task_config(config).treebank
        if not isinstance(treebanks, list):
            return []
        configs = []
        for treebank in dict.fromkeys(treebanks):
            language = treebank.removeprefix("UD_").partition("-")[0]
            member = SuiteMember(entry.name, language, language.replace("_", " "))
            metadata = config["metadata"] | {"structured.treebank": treebank, "suite": member.to_metadata()}
            configs.append(config | {"task": f"{entry.name}_{treebank}", "metadata": metadata})
        return configs

    def _build_treebank_group(self, entry: Entry, configs: list[dict[str, Any]], is_group_member: bool) -> SuiteGroup:
        if is_group_member:
            raise UserError(
                f"With a list in `structured.treebank`, {entry.name} is a group, whose score another group cannot "
                f"aggregate. Name {entry.name} itself in --tasks."
            )
        names = [config["task"] for config in configs]
        group = SuiteGroup.from_config(build_group_config(entry.name, names, {"version": 1}))
        for config in configs:
            group.add(config["class"](config))
        return group

    def _load_full_config(self, entry: Entry, overrides: dict[str, Any] | None = None) -> dict[str, Any]:
        if not isinstance(entry, SuiteEntry):
            return super()._load_full_config(entry, overrides)
        config = super()._load_full_config(Entry(entry.name, entry.kind, None, entry.cfg), overrides)
        if entry.kind is Kind.PY_TASK:
            config["class"] = pkgutil.resolve_name(entry.cfg["class"])
            config["metadata"]["suite"] = dict(entry.cfg["metadata"]["suite"])  # `overrides` can replace `metadata`
        return config
