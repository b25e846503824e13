"""Suites: groups of tasks that differ in language or domain. This module imports neither lm-eval nor pydantic.

A suite is a YAML file and a TSV file of the same name. The TSV file has one row for each data file of each member.
A member's config is the YAML key `member_config`, merged with the member's files and its entry in `member_overrides`.
"""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_structured.config.task_registry import SUITE_DIRECTORY, read_task_file


class SuiteMember(NamedTuple):
    """What a member's results record under `metadata.suite`."""

    group: str
    language: str  # a language code, or a domain's name; members with the same value count once in the group's score
    language_name: str  # in English
    script: str | None = None
    parallel_corpus: str | None = None  # members with the same value evaluate translations of the same sentences

    def to_metadata(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value}


@cache
def read_suite_configs() -> Mapping[str, Mapping[str, Any]]:
    """Map the name of every suite, group of suites and member to its lm-eval config. Callers must not modify it."""
    configs: dict[str, Mapping[str, Any]] = {}
    for file in sorted(SUITE_DIRECTORY.glob("[!_]*.yaml")):
        suite = read_task_file(file)
        member_configs = _build_member_configs(file, suite) if "member_config" in suite else {}
        configs[suite["group"]] = build_group_config(
            suite["group"], suite.get("task") or list(member_configs), suite["metadata"]
        )
        configs |= member_configs
    return configs


def read_suites() -> dict[str, dict[str, SuiteMember]]:
    """Map the name of each suite to its members, by task name."""
    suites: dict[str, dict[str, SuiteMember]] = {}
    for name, config in read_suite_configs().items():
        if "group" not in config:
            member = SuiteMember(**config["metadata"]["suite"])
            suites.setdefault(member.group, {})[name] = member
    return suites


def compute_language_weights(languages: Sequence[str]) -> list[float]:
    """Return the weight of each member, given its language. They sum to 1, and all languages have the same total."""
    member_counts = Counter(languages)
    return [1 / (len(member_counts) * member_counts[language]) for language in languages]


def build_group_config(name: str, members: list[str], metadata: Mapping[str, Any]) -> dict[str, Any]:
    aggregate = {"metric": "score", "weight_by_size": False}
    return {"group": name, "task": members, "aggregate_metric_list": [aggregate], "metadata": metadata}


def _build_member_configs(file: Path, suite: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the config of each member of `suite`, the content of the YAML `file`, by task name."""
    shared_config: dict[str, Any] = {}
    for included_name in suite["member_config"]["include"]:
        shared_config |= read_task_file(file.parent / included_name)
    shared_config |= {key: value for key, value in suite["member_config"].items() if key != "include"}
    rows_by_member: dict[str, list[dict[str, str]]] = {}
    with file.with_suffix(".tsv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            rows_by_member.setdefault(row["member"], []).append(row)

    configs = {}
    for suffix, rows in rows_by_member.items():
        config = _merge_nested(shared_config, suite.get("member_overrides", {}).get(suffix, {}))
        splits = {row["split"]: {key: row[key] for key in ("path", "url", "sha256")} for row in rows}
        if "corpus" in config:
            config = _merge_nested(config, {"corpus": {"splits": splits}})
        else:
            config = _merge_nested(config, {"data_set": {"source": {"splits": splits}}})
        name, row = f"{suite['group']}_{suffix}", rows[0]
        parallel_corpus = config.pop("parallel_corpus", None)
        member = SuiteMember(suite["group"], row["language"], row["language_name"], row["script"], parallel_corpus)
        configs[name] = config | {"task": name, "metadata": {"suite": member.to_metadata()}}
    return configs


def _merge_nested(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. Mappings under the same key are merged recursively."""
    merged = dict(base)
    for key, value in overrides.items():
        merged[key] = _merge_nested(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged
