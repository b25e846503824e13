"""The result of one task in one results file."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lm_eval_structured.analysis.metric_names import LOSS_METRICS
from lm_eval_structured.analysis.results.results_file import ResultsFile, SuiteMembership, TaskMetadata
from lm_eval_structured.analysis.results.sample_log import (
    ClassificationLog,
    ClassificationSample,
    CountsLog,
    CountsSample,
    SentenceLog,
    TaggingLog,
    TaggingSample,
    read_samples,
)
from lm_eval_structured.analysis.results.systems import System
from lm_eval_structured.config.signature import SignatureFields, compute_fingerprint
from lm_eval_structured.metrics.bootstrap import resample_weights
from lm_eval_structured.metrics.classification import MIN_ANSWER_MASS, Statistic
from lm_eval_structured.metrics.significance import MetricEstimate
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.gc_control import pause_gc

DEFAULT_MODE = "score"  # The default of the option `zsc.mode`.
_SUITE_SEED = 0
_TOLERANCE = 1e-6


class DocumentSubset(NamedTuple):
    """The documents of a task that were evaluated."""

    size: int
    selection: str = ""  # Identifies a `--samples` selection. Empty for the first `size` documents.

    def __str__(self) -> str:
        noun = "document" if self.size == 1 else "documents"
        return f"{self.size:,} {noun} {self.selection}".strip()


@dataclass(eq=False)
class TaskResult:
    system: System
    task: str
    signature: SignatureFields
    metadata: TaskMetadata
    results_file: ResultsFile
    sample_log: SentenceLog | ClassificationLog | None = None
    _selected_metric: str | None = None  # Replaces `task_metric`. See `select_metric`.
    _copies_by_metric: dict[str, TaskResult] = field(default_factory=dict, repr=False)  # Caches their resamples.
    _documents: DocumentSubset | None = None  # None until the sample log is read.

    @property
    def is_tagging(self) -> bool:
        return "runs" in self.signature

    @property
    def is_bio(self) -> bool:
        return self.signature["labels"].startswith("bio")

    @property
    def suite(self) -> SuiteMembership | None:
        return self.metadata.suite

    @property
    def classification_mode(self) -> str:
        """The option `zsc.mode`. A tagging result has the default."""
        return DEFAULT_MODE if self.is_tagging else self.signature.get("mode", DEFAULT_MODE)

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        """The finite numeric metrics and diagnostics, by name without lm_eval's `,filter` suffix."""
        return {
            key.partition(",")[0]: value
            for key, value in (self.metadata.diagnostics | self.results_file.results.get(self.task, {})).items()
            if isinstance(value, int | float) and math.isfinite(value)
        }

    @property
    def main_metric(self) -> str:
        """The metric to which `score`, the estimates and `is_loss` refer."""
        return self._selected_metric or self.task_metric

    @cached_property
    def task_metric(self) -> str:
        """The task's own main metric."""
        if self.metadata.main_metric:
            return self.metadata.main_metric
        if self.is_tagging and "label_nll" in self.metrics:
            return "label_nll"
        if self.is_tagging:
            return "f1" if self.is_bio else "acc"
        if self.signature.get("mode") == "generate":
            return "balanced_acc"
        if "score" in self.metrics:  # `score` is a copy of the main metric.
            return "weighted_f1" if self.metrics.get("weighted_f1") == self.metrics["score"] else "acc"
        return "auc"

    @property
    def is_loss(self) -> bool:
        """Whether a lower score is better."""
        return self.main_metric in LOSS_METRICS

    @property
    def score(self) -> float:
        return self.metrics[self.main_metric]

    @property
    def run_stderr(self) -> float | None:
        """The standard error of the score between runs."""
        return self.metrics.get(f"{self.main_metric}_run_se")

    @property
    def num_fewshot(self) -> int:
        """The requested number of demonstrations."""
        return int(self.signature["shots"])

    @property
    def has_dropped_demonstrations(self) -> bool:
        """Whether the prompts contained fewer than `num_fewshot` demonstrations on average."""
        return self.metrics.get("shots", self.num_fewshot) < self.num_fewshot - _TOLERANCE

    @property
    def is_seen(self) -> bool:
        """Whether the model was meta-tuned on the similarity group of this task."""
        return bool(self.metrics.get("seen"))

    @property
    def has_low_answer_mass(self) -> bool:
        """Whether the mean total probability of Yes and No is so low that the model is not following the prompt."""
        return self.metrics.get("answer_mass", 1) < MIN_ANSWER_MASS

    @property
    def compute_dtype(self) -> str | None:
        return self.metadata.compute_dtype

    @cached_property
    def description_scores(self) -> dict[tuple[str, str], float]:
        """The AUC or balanced accuracy of each (label, question) for which it is defined."""
        entries = self.metadata.descriptions
        scores = {(entry["label"], entry["question"]): entry.get("auc", entry.get("balanced_acc")) for entry in entries}
        return {description: score for description, score in scores.items() if score is not None}

    @property
    def num_documents(self) -> int:
        return self.results_file.sample_counts[self.task].effective

    @property
    def documents(self) -> DocumentSubset:
        """The evaluated documents. Without a sample log, a `--samples` selection is identified by its results file."""
        if self._documents:
            return self._documents
        size = self.num_documents
        if self.results_file.config.limit or size == self.results_file.sample_counts[self.task].original:
            return DocumentSubset(size)
        return DocumentSubset(size, f"chosen by --samples in {self.results_file.path.name}")

    @property
    def estimate(self) -> MetricEstimate:
        stderr = self.metrics.get(f"{self.main_metric}_stderr")
        return MetricEstimate(self.score, stderr, self.num_documents, max_value=math.inf if self.is_loss else 1.0)

    @cached_property
    def bootstrap_estimate(self) -> MetricEstimate:
        """The estimate, with bootstrap resamples if there is a sample log.

        The seed is the fingerprint of the documents. Resamples are therefore paired across systems and independent
        across datasets. Suite members share one seed instead, and their logs are sorted by `doc_id`, so translations
        of a sentence get the same weight in every language.
        """
        if not self.sample_log:
            return self.estimate
        seed = _SUITE_SEED if self.suite else int(self.sample_log.fingerprint, 16)
        statistic = self._build_statistic(self.sample_log)
        resamples = np.concatenate(list(map(statistic, resample_weights(self.num_documents, seed))))
        return self.estimate._replace(resamples=resamples)

    def can_select_metric(self, metric: str) -> bool:
        return metric == self.main_metric or (not self.is_tagging and metric in self.metrics)

    def select_metric(self, metric: str) -> TaskResult:
        """Return this result with `metric` as its main metric. `can_select_metric(metric)` must be true."""
        self._copies_by_metric.setdefault(self.main_metric, self)
        if metric not in self._copies_by_metric:
            self._copies_by_metric[metric] = replace(self, _selected_metric=metric)
        return self._copies_by_metric[metric]

    @pause_gc()
    def read_sample_log(self, path: Path, include_tags: bool = True) -> None:
        """Set `sample_log` from `path`. Raise a `UserError` if the log does not reproduce the reported score.

        Without `include_tags`, a tagging log supports significance tests but no error analysis.
        """
        log: SentenceLog | ClassificationLog
        read_options = self.num_documents, bool(self.suite)
        if not self.is_tagging:
            texts = read_samples(path, ClassificationSample, *read_options)
            log = ClassificationLog(texts, is_choice=self.classification_mode == "choice")
            doc_ids = [sample.doc_id for sample in texts]
        elif include_tags and not self.is_loss:
            sentences = read_samples(path, TaggingSample, *read_options)
            log, doc_ids = TaggingLog(sentences, self.is_bio), [sample.doc_id for sample in sentences]
        else:
            counts = read_samples(path, CountsSample, *read_options)
            log, doc_ids = CountsLog(counts), [sample.doc_id for sample in counts]
        recomputed_score = self._build_statistic(log)(np.ones((1, self.num_documents))).item()
        if not math.isclose(recomputed_score, self.score, abs_tol=_TOLERANCE):
            raise UserError(
                f"{path.name} gives {self.main_metric}={recomputed_score:.6f}, "
                f"but its results file reports {self.score:.6f}."
            )
        self.sample_log, self._documents = log, _identify_documents(doc_ids)

    def _build_statistic(self, log: SentenceLog | ClassificationLog) -> Statistic:
        if isinstance(log, SentenceLog):
            return log.compute_scores
        return log.build_statistic(self.main_metric, self.score)


def _identify_documents(doc_ids: Collection[int]) -> DocumentSubset:
    size = len(doc_ids)
    if max(doc_ids) < size:
        return DocumentSubset(size)
    return DocumentSubset(size, f"chosen by --samples ({compute_fingerprint(sorted(doc_ids))[:6]})")
