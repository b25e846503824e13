"""Finds and reads task YAML files, without importing lm-eval."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.yaml_depth import check_yaml_depth

_PACKAGE_DIRECTORY = Path(__file__).parents[1]

# A wheel has this directory inside the package. A source checkout has it next to the package.
TASK_CONFIGS = _PACKAGE_DIRECTORY / "task_configs"
if not TASK_CONFIGS.is_dir():
    TASK_CONFIGS = _PACKAGE_DIRECTORY.parent / "task_configs"
SUITE_DIRECTORY = TASK_CONFIGS / "suites"

DEFAULT_SIZE = 1000  # the default number of documents that a task evaluates
_RANKED_GROUPS = ("structured", "structured_quick", "structured_demo", "zsc", "zsc_many_labels", "zsc_yin")


class _TaskFileLoader(yaml.CSafeLoader):
    """A YAML loader that reads lm-eval's `!function NAME` as the string NAME, without importing it."""


_TaskFileLoader.add_constructor("!function", lambda _, node: node.value)


def read_task_file(file: Path) -> dict[str, Any]:
    """Parse the YAML `file`, without resolving its `include` key."""
    try:
        document = file.read_bytes()
        check_yaml_depth(document)
        config = yaml.load(document, _TaskFileLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Could not read {file} as a task's YAML file: {error}") from None
    if not isinstance(config, dict):
        raise UserError(
            f"Could not read {file} as a task's YAML file: expected a mapping, got {type(config).__name__}."
        )
    return config


def read_task_config(file: Path) -> dict[str, Any]:
    """Parse `file` and merge the files that it includes, as lm-eval does before it creates the task."""
    config = {key: value for _, layer in _read_layers(file) for key, value in layer.items()}
    return config | {"metadata": config.get("metadata", {}) | {"config_source": str(file)}}


def read_built_in_configs() -> list[dict[str, Any]]:
    """Return the config of every built-in task and group, except for the suites (see `config/suites.py`)."""
    files = sorted(TASK_CONFIGS.glob("**/[!_]*.yaml"))
    return [read_task_config(file) for file in files if file.parent != SUITE_DIRECTORY]


@cache
def read_ranked_groups() -> dict[str, list[str]]:
    """Map each built-in group that has a leaderboard to its task names. Callers must not modify the result."""
    configs = (read_task_file(file) for name in _RANKED_GROUPS for file in TASK_CONFIGS.glob(f"*/{name}.yaml"))
    return {config["group"]: config["task"] for config in configs}


def read_dataset_configs(directory: Path) -> list[dict[str, Any]]:
    """Return the config of every classification task under `directory` that has a `data_set` section."""
    all_configs = map(read_task_config, sorted(directory.rglob("*.yaml")))
    configs = [config for config in all_configs if {"task", "data_set"} <= config.keys()]
    if not configs:
        raise UserError(f"{directory} contains no YAML file with the keys `task` and `data_set`.")
    return configs


def is_tagging_task(config: Mapping[str, Any]) -> bool:
    """Return whether `config`, a result of `read_task_config`, describes a tagging task."""
    return str(config.get("class")).endswith("TaggingTask")


def find_treebank_corpus(treebank_name: str) -> dict[str, Any] | None:
    """Return the `corpus` section of the built-in task that evaluates on `treebank_name`, if there is one."""
    corpora = (read_task_file(file).get("corpus", {}) for file in sorted(TASK_CONFIGS.glob("tagging/*.yaml")))
    return next((corpus for corpus in corpora if corpus.get("treebank") == treebank_name), None)


def find_defining_file(key: str, file: Path) -> Path:
    """Return the file that sets the effective value of `key`: `file` itself, or a file that it includes."""
    return next((source for source, layer in reversed(_read_layers(file)) if key in layer), file)


def _read_layers(file: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Return the path and config of `file` and of every file that it includes. Later layers override earlier ones."""
    config = read_task_file(file)
    included = config.pop("include", [])
    names = included if isinstance(included, list) else [included]
    return [*(layer for name in names for layer in _read_layers(file.parent / name)), (file, config)]


def resolve_extends(section: dict[str, Any]) -> dict[str, Any]:
    """Merge the `data_set` `section` over that of the built-in task file that its `extends` key names.

    lm-eval's `include` cannot do this, because it replaces the entire `data_set` section.
    """
    if "extends" not in section:
        return section
    overrides = dict(section)
    file = TASK_CONFIGS / overrides.pop("extends")
    if not file.is_file():
        raise ValueError(f"`extends` names {file}, which is missing")
    inherited = resolve_extends(read_task_file(file)["data_set"])
    return inherited | overrides | {"source": inherited.get("source", {}) | overrides.get("source", {})}
