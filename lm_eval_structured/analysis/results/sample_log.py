"""Parsing of sample logs into the arrays from which metrics are recomputed."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, Json, ValidationError

from lm_eval_structured.config.signature import compute_fingerprint
from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.methods.classification.decision_rules import (
    compute_ensemble_log_odds,
    group_columns_by_label,
    normalize_choice_scores,
)
from lm_eval_structured.metrics.classification import Statistic, build_statistic
from lm_eval_structured.metrics.tagging import (
    compute_run_scores,
    count_correct_spans,
    count_correct_words,
    mark_span_starts,
)
from lm_eval_structured.utils.errors import UserError

NO_TAG = "(no tag)"  # The label of a word for which free generation produced no valid tag.


class LoggedSample[DocumentT: BaseModel, ResponseT: BaseModel](BaseModel):
    """One line of a sample log. It has one response per run (tagging) or per description (classification)."""

    doc_id: int
    doc: DocumentT
    responses: list[Json[ResponseT]] = Field(alias="filtered_resps", min_length=1)


class _TaggingDocument(BaseModel):
    index: int
    words: tuple[str, ...]
    tags: tuple[str, ...]


class _TaggingResponse(BaseModel):
    tags: tuple[str | None, ...]


class _ClassificationDocument(BaseModel):
    index: int
    text: str
    labels: list[str]


class _ClassificationResponse(BaseModel):
    label: str
    score: float


class CountsSample(BaseModel):
    """One line of a tagging log, without the responses, which are slow to parse.

    `counts` has the numerator and denominator of the main metric for each run.
    """

    doc_id: int
    doc: _TaggingDocument
    counts: list[tuple[float, float]] = Field(validation_alias=AliasChoices("label_nll", "f1", "acc"), min_length=1)


TaggingSample = LoggedSample[_TaggingDocument, _TaggingResponse]
ClassificationSample = LoggedSample[_ClassificationDocument, _ClassificationResponse]


def read_samples[SampleT: (TaggingSample, CountsSample, ClassificationSample)](
    path: Path, sample_class: type[SampleT], expected_count: int, sort_by_doc_id: bool = False
) -> list[SampleT]:
    """Return the samples in `path`, sorted by their index in the split, or by `doc_id` if `sort_by_doc_id` is set.

    The order of the lines is arbitrary if the evaluation used several processes.
    """
    samples: list[SampleT] = []
    with path.open("rb", buffering=2**20) as lines:
        for line_number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                samples.append(sample_class.model_validate_json(line))
            except ValidationError:
                raise UserError(f"{path.name}, line {line_number}, is truncated or corrupt.") from None
            if not _has_consistent_lengths(samples[-1], samples[0]):
                raise UserError(f"{path.name}, line {line_number}, has an incorrect number of tags or responses.")
    if len(samples) != expected_count:
        raise UserError(f"{path.name} has {len(samples)} documents, but its results file reports {expected_count}.")
    return sorted(samples, key=lambda sample: sample.doc_id if sort_by_doc_id else sample.doc.index)


def _has_consistent_lengths(sample: Any, first_sample: Any) -> bool:
    if isinstance(sample, CountsSample):
        return len(sample.counts) == len(first_sample.counts)
    if len(sample.responses) != len(first_sample.responses):
        return False
    if not isinstance(sample.doc, _TaggingDocument):
        return True
    return all(len(record.tags) == len(sample.doc.words) for record in [sample.doc, *sample.responses])


class ClassificationLog:
    """The gold labels and the scores of a classification task, from which its metrics are recomputed."""

    def __init__(self, samples: Sequence[ClassificationSample], is_choice: bool) -> None:
        self.fingerprint = compute_fingerprint([(sample.doc.text, sample.doc.labels) for sample in samples])
        columns_by_label = group_columns_by_label(response.label for response in samples[0].responses)
        self.labels = list(columns_by_label)
        # `gold` has shape [documents, labels], and `_scores` has shape [documents, descriptions].
        self.gold = np.array([[label in sample.doc.labels for label in self.labels] for sample in samples])
        self._scores = np.array([[response.score for response in sample.responses] for sample in samples])
        if is_choice:
            self._scores = normalize_choice_scores(self._scores)
        self._columns_by_label = list(columns_by_label.values())

    def build_statistic(self, metric: str, reported_score: float) -> Statistic:
        """Build the function that computes `metric` from document weights.

        Results files do not record whether a dataset is multi-label, which affects only weighted F1. The decision rule
        that reproduces `reported_score` is used.
        """
        build = partial(build_statistic, metric, self.gold, self._scores, self._columns_by_label)
        if metric != "weighted_f1":
            return build()
        unit_weights = np.ones((1, len(self.gold)))
        candidates = [build(is_multi_label=is_multi_label) for is_multi_label in (False, True)]
        return min(candidates, key=lambda statistic: abs(statistic(unit_weights).item() - reported_score))

    def predict_label_ids(self) -> np.ndarray:
        """Return the index into `labels` of each document's highest-scoring label."""
        return compute_ensemble_log_odds(self._scores, self._columns_by_label).argmax(axis=1)


class SentenceLog:
    """The base class of the logs of tagging tasks, whose main metric is a ratio of sums over sentences."""

    fingerprint: str  # Identifies the sentences and their gold tags.
    _metric_counts: np.ndarray  # The numerator and denominator of the main metric, of shape [2, sentences, runs].

    @property
    def run_scores(self) -> np.ndarray:
        """The main metric of each run."""
        return compute_run_scores(self._metric_counts, np.ones((1, self._metric_counts.shape[1])))[0]

    def compute_scores(self, weights: np.ndarray) -> np.ndarray:
        """Return the main metric, averaged over runs, for each row of `weights` ([resamples, sentences])."""
        return compute_run_scores(self._metric_counts, weights).mean(axis=1)


class CountsLog(SentenceLog):
    """The logged counts of a tagging task's main metric, without the tags."""

    def __init__(self, samples: Sequence[CountsSample]) -> None:
        gold_tags = list(chain.from_iterable(sample.doc.tags for sample in samples))
        self.fingerprint = compute_fingerprint([[sample.doc.words for sample in samples], gold_tags])
        self._metric_counts = np.array([sample.counts for sample in samples]).transpose(2, 0, 1).copy()


class TaggingLog(SentenceLog):
    """The gold and predicted tags of a tagging task, as label ids over the concatenated sentences."""

    def __init__(self, samples: Sequence[TaggingSample], is_bio: bool) -> None:
        self.is_bio = is_bio
        self.sentence_indices = [sample.doc.index for sample in samples]
        self.sentences = [sample.doc.words for sample in samples]
        self._sentence_starts = np.cumsum([0, *map(len, self.sentences[:-1])])
        # Row 0 has the gold tags, and each further row the predictions of one run.
        record_rows = zip(*([sample.doc, *sample.responses] for sample in samples), strict=True)
        tag_rows = [list(chain.from_iterable(record.tags for record in records)) for records in record_rows]
        distinct_tags = set().union(*tag_rows)
        tags = sorted(distinct_tags - {None}, key=lambda tag: (tag[2:], tag) if is_bio else tag)
        if None in distinct_tags:
            tags.append(None)
        ids_by_tag = {tag: label_id for label_id, tag in enumerate(tags)}
        label_ids = np.stack([np.fromiter(map(ids_by_tag.__getitem__, row), np.int32, len(row)) for row in tag_rows])
        self.labels: list[str] = [NO_TAG if tag is None else tag for tag in tags]
        self.gold = label_ids[0]  # [words]
        self.predicted = label_ids[1:]  # [runs, words]
        self.fingerprint = compute_fingerprint([self.sentences, tag_rows[0]])
        if is_bio:
            self._metric_counts = count_correct_spans(self.find_span_starts(), self._sentence_starts)
        else:
            self._metric_counts = count_correct_words(self.gold, self.predicted, self._sentence_starts)

    @cached_property
    def span_types(self) -> list[str | None]:
        """The span type of each label, or None for labels outside any span."""
        return [None if label in (OUTSIDE, NO_TAG) else label[2:] for label in self.labels]

    def find_span_starts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return three [runs, words] masks of the first words of gold, predicted and correctly predicted spans."""
        labels = [OUTSIDE if label == NO_TAG else label for label in self.labels]
        return mark_span_starts(self.gold, self.predicted, self._sentence_starts, labels, self.span_types)
