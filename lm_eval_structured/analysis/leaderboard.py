"""Leaderboards: rankings of the results that have the same ranking signature and the same evaluated documents.

`comparability.py` defines *ranking signature*, and `results/systems.py` defines *system*.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from more_itertools import map_reduce

from lm_eval_structured.analysis.groups import (
    compute_mean_estimate,
    compute_suite_weights,
    count_group_tasks,
    find_group_metric,
)
from lm_eval_structured.analysis.metric_names import DESCRIPTION_METRICS, METRIC_DISPLAY_NAMES
from lm_eval_structured.analysis.results.systems import System
from lm_eval_structured.analysis.results.task_result import DEFAULT_MODE, TaskResult
from lm_eval_structured.config.signature import SignatureFields
from lm_eval_structured.config.suites import read_suites
from lm_eval_structured.metrics.significance import MetricEstimate, compute_difference

_BASELINE_METRICS = {"majority": "majority", "word_majority": "word majority", "unigram_nll": "unigram"}


@dataclass(eq=False)
class LeaderboardEntry:
    """The result of one system on one task, or its results on the tasks of a group."""

    results: Sequence[TaskResult]
    settings: str = ""  # The signature fields that differ from those of other entries of the same family and mode.
    is_ambiguous: bool = False  # Whether the system has another entry with the same mode in the leaderboard.

    @property
    def system_label(self) -> str:
        """The system's name, with `settings` if the name and the mode do not identify the entry."""
        return f"{self.system.name} ({self.settings})" if self.is_ambiguous else self.system.name

    @property
    def name(self) -> str:
        """A name that is unique in the leaderboard."""
        return self.system_label if self.mode in (DEFAULT_MODE, "generate") else f"{self.system_label} ({self.mode})"

    @property
    def family(self) -> str:
        """The model family: `lm`, `nli`, `embedding` or `reranker`."""
        return self.results[0].metadata.family

    @property
    def mode(self) -> str:
        return self.results[0].classification_mode

    @property
    def system(self) -> System:
        return self.results[0].system

    @cached_property
    def estimate(self) -> MetricEstimate:
        return compute_mean_estimate(self.results, is_resampled=False)

    @cached_property
    def bootstrap_estimate(self) -> MetricEstimate:
        return compute_mean_estimate(self.results, is_resampled=True)

    @property
    def sort_value(self) -> float:
        """A value that is lower for a better entry."""
        return self.estimate.value if self.results[0].is_loss else -self.estimate.value

    @property
    def compute_dtype(self) -> str:
        """The distinct compute dtypes of the results, comma-separated. Empty if no result records one."""
        return ", ".join(sorted({result.compute_dtype for result in self.results if result.compute_dtype}))

    @property
    def run_stderr(self) -> float | None:
        return self.results[0].run_stderr if len(self.results) == 1 else None

    @property
    def num_fewshot(self) -> int:
        return self.results[0].num_fewshot

    @property
    def has_dropped_demonstrations(self) -> bool:
        return any(result.has_dropped_demonstrations for result in self.results)

    @property
    def effective_num_fewshot(self) -> float | None:
        """The mean number of demonstrations in the prompts, or None for a zero-shot entry."""
        mean = self.average_metric("shots") if self.num_fewshot else None
        if mean is not None and round(mean, 9).is_integer():
            return round(mean)  # Tables print an int without decimal places.
        return mean

    @property
    def score_notes(self) -> str:
        """The caveats about this entry's score, as the text of a table cell. *Answer mass* is P(Yes) + P(No)."""
        conditions = {
            f"fewer than {self.num_fewshot} shots": self.has_dropped_demonstrations,
            "seen in tuning": any(result.is_seen for result in self.results),
            "answer mass near 0": any(result.has_low_answer_mass for result in self.results),
        }
        return "; ".join(note for note, is_applicable in conditions.items() if is_applicable)

    @property
    def notes(self) -> str:
        """`score_notes`, and the caveat about this entry's significance tests."""
        log_note = "" if all(result.sample_log for result in self.results) else "no sample log"
        return "; ".join(filter(None, [self.score_notes, log_note]))

    def average_metric(self, metric: str) -> float | None:
        """Return the mean of `metric` over the results, or None if any result lacks it."""
        values = [result.metrics[metric] for result in self.results if metric in result.metrics]
        if len(values) < len(self.results):
            return None
        weights = compute_suite_weights(self.results) if self.results[0].suite else None
        return float(np.average(values, weights=weights))


def find_differing_compute_dtypes(entries: Iterable[LeaderboardEntry]) -> dict[LeaderboardEntry, str]:
    """Map each entry to its compute dtype. The mapping is empty if all entries have the same one."""
    compute_dtypes = {entry: entry.compute_dtype for entry in entries}
    return compute_dtypes if len(set(compute_dtypes.values())) > 1 else {}


@dataclass(eq=False)
class Leaderboard:
    """The entries of one task or task group, from best to worst."""

    name: str
    signature: SignatureFields
    entries: list[LeaderboardEntry]
    excluded_tasks: Sequence[str] = ()  # The group's tasks that are not averaged, because a system has seen them.
    qualifier: str = ""  # Distinguishes leaderboards that have the same name.
    # All single-task leaderboards of the report in which each system has an entry.
    leaderboards_by_system: Mapping[System, set[Leaderboard]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.entries.sort(key=lambda entry: (entry.sort_value, entry.name))

    @property
    def title(self) -> str:
        qualifiers = [self.qualifier] if self.qualifier else []
        if self.is_suite and "treebank" in self.top_results[0].signature and self.name not in read_suites():
            qualifiers.insert(0, "mean of treebanks")  # The suite of a list of treebanks has the name of a task.
        return f"{self.name} ({', '.join(qualifiers)})" if qualifiers else self.name

    @property
    def top_results(self) -> Sequence[TaskResult]:
        """The results of the top entry, one per task. All entries have the same ranking signatures and documents."""
        return self.entries[0].results

    @property
    def is_group(self) -> bool:
        return "task" not in self.signature  # A group's signature has only the protocol fields.

    @property
    def is_suite(self) -> bool:
        """Whether this is the mean of a suite or of a group of suites."""
        return self.is_group and all(result.suite for result in self.top_results)

    @property
    def task_coverage(self) -> str:
        """A text such as "2 of 42" if the mean covers only some of the group's tasks, and otherwise empty."""
        num_tasks = count_group_tasks(self.name) if self.is_group else 0
        return f"{len(self.top_results)} of {num_tasks}" if len(self.top_results) < num_tasks else ""

    @property
    def is_loss(self) -> bool:
        """Whether a lower score is better."""
        return self.top_results[0].is_loss

    @property
    def main_metric(self) -> str:
        return find_group_metric(self.top_results) or "score"

    @property
    def metric_display_name(self) -> str:
        return METRIC_DISPLAY_NAMES.get(self.main_metric, self.main_metric)

    @property
    def documents_key(self) -> Hashable:
        """A key that is equal for leaderboards that were evaluated on the same documents."""
        return tuple((result.signature["data"], result.documents) for result in self.top_results)

    @property
    def size_description(self) -> str:
        if not self.is_group:
            return str(self.top_results[0].documents)
        return f"{len(self.top_results)} tasks, {sum(result.num_documents for result in self.top_results):,} documents"

    @property
    def baselines(self) -> Mapping[str, float]:
        """The baseline scores of the main metric, by display name."""
        if self.main_metric in DESCRIPTION_METRICS:
            return {"chance": 0.5}
        if not all(result.is_tagging or result.main_metric == "acc" for result in self.top_results):
            return {}
        scores = {name: self.entries[0].average_metric(metric) for metric, name in _BASELINE_METRICS.items()}
        return {name: score for name, score in scores.items() if score is not None}

    def select_metric(self, metric: str) -> dict[LeaderboardEntry, LeaderboardEntry]:
        """Map each entry whose results all have `metric` to a copy that is scored by `metric`."""
        return {
            entry: replace(entry, results=[result.select_metric(metric) for result in entry.results])
            for entry in self.entries
            if all(result.can_select_metric(metric) for result in entry.results)
        }

    def compute_rank(self, entry: LeaderboardEntry) -> int:
        """Return one plus the number of entries that are significantly better than `entry`."""
        differences = (
            compute_difference(entry.bootstrap_estimate, other.bootstrap_estimate, self._count_tests(entry, other))
            for other in self.entries
            if other.sort_value < entry.sort_value
        )
        return 1 + sum(difference.is_significant for difference in differences)

    def _count_tests(self, first: LeaderboardEntry, second: LeaderboardEntry) -> int:
        """Return the test count of the Bonferroni correction: one per shared task, as in the `compare` command."""
        if self.is_group:
            return 1
        return len(self.leaderboards_by_system[first.system] & self.leaderboards_by_system[second.system])


def group_by_name(leaderboards: Iterable[Leaderboard]) -> list[list[Leaderboard]]:
    return list(map_reduce(leaderboards, lambda leaderboard: (leaderboard.name, leaderboard.is_group)).values())
