"""Tagging metrics, their standard errors, and the majority baselines.

Every metric is a ratio of two values, each summed over sentences, so one bootstrap serves all metrics.
A *run* is one evaluation of all sentences with one list of demonstrations (few-shot examples).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from lm_eval_structured.data.bio import OUTSIDE, find_spans
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.methods.tagging.label_variants import Variant
from lm_eval_structured.methods.tagging.schema import GeneratedTagging, LabelLikelihoods, Tagging, TagSet
from lm_eval_structured.metrics.bootstrap import resample_weights

type Ratio = tuple[float, int]  # numerator and denominator
type Counts = Sequence[Sequence[Ratio]]  # [sentence][run]


class MajorityBaselines:
    """Predicts the most frequent training tag, overall or for each word. A tie goes to the tag that occurs first."""

    def __init__(self, training: Sequence[Sentence]) -> None:
        pair_counts = Counter(chain.from_iterable(zip(*sentence, strict=True) for sentence in training))
        tag_counts: Counter[str] = Counter()
        self._tag_counts_by_word: dict[str, dict[str, int]] = defaultdict(dict)
        for (word, tag), count in pair_counts.items():
            tag_counts[tag] += count
            self._tag_counts_by_word[word][tag] = count
        self._majority_tag = _find_most_frequent(tag_counts)

    def predict_majority(self, words: Sequence[str]) -> list[str]:
        return [self._majority_tag] * len(words)

    def predict_word_majority(self, words: Sequence[str]) -> list[str]:
        """Return the most frequent tag of each of `words`, or the overall one for a word that is not in training."""
        counts = self._tag_counts_by_word
        return [_find_most_frequent(counts[word]) if word in counts else self._majority_tag for word in words]


def _find_most_frequent(counts: dict[str, int]) -> str:
    return max(counts, key=counts.__getitem__)


class MetricSpec(NamedTuple):
    counts_name: str  # the name of the per-sentence counts that `aggregate` takes
    aggregate: Callable[[Counts], float | str]
    higher_is_better: bool | None = None


def count_matches(gold: Sequence[str], predicted: Sequence[str | None], is_bio: bool) -> dict[str, Ratio]:
    """Return one sentence's counts for `acc` and, if `is_bio`, for the span metrics `f1`, `precision` and `recall`."""
    num_correct_words = sum(gold_tag == tag for gold_tag, tag in zip(gold, predicted, strict=True))
    counts: dict[str, Ratio] = {"acc": (num_correct_words, len(gold))}
    if is_bio:
        gold_spans, predicted_spans = set(find_spans(gold)), set(find_spans([tag or OUTSIDE for tag in predicted]))
        num_correct_spans = len(gold_spans & predicted_spans)
        counts |= {
            "f1": (2 * num_correct_spans, len(gold_spans) + len(predicted_spans)),
            "precision": (num_correct_spans, len(predicted_spans)),
            "recall": (num_correct_spans, len(gold_spans)),
        }
    return counts


def compute_mean_over_runs(counts: Counts) -> float:
    return float(_compute_ratios(np.sum(counts, axis=0)).mean())


def compute_mean_over_defined_runs(counts: Counts) -> float:
    """Return the mean ratio of the runs whose denominator is not 0."""
    sums = np.sum(counts, axis=0)
    return float(_compute_ratios(sums).sum() / max(1, np.count_nonzero(sums[:, 1])))


def compute_total_per_run(counts: Counts) -> float:
    """Return the sum of the numerators, as the mean over runs."""
    return float(np.sum(counts, axis=0)[:, 0].mean())


def compute_run_stderr(counts: Counts) -> float:
    """Return the standard error of the mean over runs, which Blevins et al. (arXiv 2211.07830) report."""
    run_scores = _compute_ratios(np.sum(counts, axis=0))
    return float(run_scores.std(ddof=1) / np.sqrt(len(run_scores)))


def compute_bootstrap_stderr(counts: Counts) -> float | str:
    """Return the standard error under resampling of both sentences and runs, or "N/A" for a single sentence."""
    if len(counts) < 2:
        return "N/A"
    # Sorted, so that the result does not depend on the order in which processes report.
    table = np.array(sorted(map(list, counts)), dtype=float)
    num_sentences, num_runs, _ = table.shape
    sums = np.concatenate([np.tensordot(weights, table, 1) for weights in resample_weights(num_sentences)])
    run_weights = np.concatenate(list(resample_weights(num_runs, seed=1)))
    return float((_compute_ratios(sums) * run_weights).mean(axis=1).std(ddof=1))


def _compute_ratios(sums: np.ndarray) -> np.ndarray:
    """Divide the numerators `sums[..., 0]` by the denominators `sums[..., 1]`. 0 / 0 is 0."""
    return sums[..., 0] / np.maximum(sums[..., 1], 1)


def _build_score_specs(
    names: Sequence[str], main_metric: str, num_runs: int, higher_is_better: bool
) -> dict[str, MetricSpec]:
    """Return the metrics `names` and `score`, a copy of `main_metric`, with their standard errors."""
    specs = {}
    for name in (*names, "score"):
        counts_name = main_metric if name == "score" else name
        specs[name] = MetricSpec(counts_name, compute_mean_over_runs, higher_is_better)
        specs[f"{name}_stderr"] = MetricSpec(counts_name, compute_bootstrap_stderr)
    if num_runs > 1:
        specs[f"{main_metric}_run_se"] = MetricSpec(main_metric, compute_run_stderr)
    return specs


class TaggingMetrics:
    """The metrics of a task that predicts tags."""

    baseline_metric = "word_majority"  # the reported metric with which `main_metric` is compared

    def __init__(
        self, training: Sequence[Sentence], tag_set: TagSet, num_runs: int, variant: Variant = "original"
    ) -> None:
        self._baselines = MajorityBaselines(training)
        self._is_bio = tag_set.is_bio
        self._name_by_label = dict(zip(tag_set.labels, tag_set.names, strict=True))
        self.main_metric = main_metric = "f1" if tag_set.is_bio else "acc"

        score_names = ["acc", "f1", "precision", "recall"] if tag_set.is_bio else ["acc"]
        self.metrics = _build_score_specs(score_names, main_metric, num_runs, higher_is_better=True)
        variant_metric_names = {
            "shuffled": ["unknown_words", "reverted"],
            "generate": ["format_errors", "cut_off", f"{main_metric}_well_formed"],
        }.get(variant, ["unknown_words"])
        for name in ("majority", "word_majority", "shots", *variant_metric_names):
            can_be_undefined = name.endswith(("reverted", "well_formed"))
            aggregate = compute_mean_over_defined_runs if can_be_undefined else compute_mean_over_runs
            self.metrics[name] = MetricSpec(name, aggregate)
        self.metrics["split_sentences"] = MetricSpec("split_sentences", compute_total_per_run)

    def count_sentence(self, gold: Sentence, runs: Sequence[Tagging | GeneratedTagging]) -> dict[str, list[Ratio]]:
        """Return, for each metric, the counts of the sentence `gold` in each of `runs`."""
        baseline_tags = {
            "majority": self._baselines.predict_majority(gold.words),
            "word_majority": self._baselines.predict_word_majority(gold.words),
        }
        baseline_counts = {
            name: count_matches(gold.tags, tags, self._is_bio)[self.main_metric] for name, tags in baseline_tags.items()
        }
        run_counts = [self._count_run(gold, run) | baseline_counts for run in runs]
        return {name: [counts[spec.counts_name] for counts in run_counts] for name, spec in self.metrics.items()}

    def _count_run(self, gold: Sentence, run: Tagging | GeneratedTagging) -> dict[str, Ratio]:
        counts = count_matches(gold.tags, run.tags, self._is_bio)
        counts |= {"shots": (run.shots, 1), "split_sentences": (int(run.pieces > 1), 1)}
        if isinstance(run, GeneratedTagging):
            return counts | {
                "format_errors": (int(not run.is_well_formed), 1),
                "cut_off": (int(run.is_cut_off), 1),
                f"{self.main_metric}_well_formed": counts[self.main_metric] if run.is_well_formed else (0, 0),
            }
        errors = [(gold_tag, tag) for gold_tag, tag in zip(gold.tags, run.tags, strict=True) if gold_tag != tag]
        # With shuffled labels, an error is reverted if the model selected the word's original label string.
        num_reverted = sum(self._name_by_label[tag] == gold_tag for gold_tag, tag in errors)
        return counts | {"unknown_words": (run.unknown_words, len(gold.words)), "reverted": (num_reverted, len(errors))}


class LikelihoodMetrics:
    """The metrics of a task with `structured.mode=likelihood`. Its attributes are those of `TaggingMetrics`."""

    main_metric = "label_nll"
    baseline_metric = "unigram_nll"  # the `label_nll` of the training tags' frequencies, with add-one smoothing

    def __init__(self, training: Sequence[Sentence], tag_set: TagSet, num_runs: int) -> None:
        tag_counts = Counter(chain(tag_set.labels, *(sentence.tags for sentence in training)))
        self._unigram_nll = {tag: math.log(tag_counts.total() / count) for tag, count in tag_counts.items()}
        self.metrics = _build_score_specs([self.main_metric], self.main_metric, num_runs, higher_is_better=False)
        for name in (self.baseline_metric, "shots", "unknown_words"):
            self.metrics[name] = MetricSpec(name, compute_mean_over_runs)
        self.metrics["split_sentences"] = MetricSpec("split_sentences", compute_total_per_run)

    def count_sentence(self, gold: Sentence, runs: Sequence[LabelLikelihoods]) -> dict[str, list[Ratio]]:
        """Return, for each metric, the counts of the sentence `gold` in each of `runs`."""
        num_words = len(gold.words)
        counts: dict[str, list[Ratio]] = {
            "label_nll": [(-sum(run.logprobs), num_words) for run in runs],
            "unigram_nll": [(sum(self._unigram_nll[tag] for tag in gold.tags), num_words)] * len(runs),
            "shots": [(run.shots, 1) for run in runs],
            "unknown_words": [(run.unknown_words, num_words) for run in runs],
            "split_sentences": [(int(run.pieces > 1), 1) for run in runs],
        }
        return {name: counts[spec.counts_name] for name, spec in self.metrics.items()}


# The functions below compute the counts of `count_matches` for an entire sample log at once. The words of all
# sentences are concatenated, and `sentence_starts` holds the index of each sentence's first word.


def mark_span_starts(
    gold: np.ndarray,
    predicted: np.ndarray,
    sentence_starts: np.ndarray,
    labels: Sequence[str],
    span_types: Sequence[str | None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three [runs, words] masks of the first words of gold, predicted and correctly predicted spans.

    `gold` ([words]) and `predicted` ([runs, words]) hold indices into `labels`. `span_types` has each label's span
    type, or None for a label outside any span.
    """
    label_ids = np.vstack([gold, predicted])  # row 0 is gold
    type_ids = np.array([span_types.index(span_type) for span_type in span_types])[label_ids]
    # `find_spans` is too slow for millions of words, so it is called only once for each pair of labels.
    is_same_span = np.array([[_is_one_span(first, second) for second in labels] for first in labels])
    is_continued = np.zeros(label_ids.shape, dtype=bool)  # whether the next word is in the same span
    is_continued[:, :-1] = is_same_span[label_ids[:, :-1], label_ids[:, 1:]]
    is_continued[:, sentence_starts - 1] = False
    is_in_span = np.array([span_type is not None for span_type in span_types])[label_ids]
    is_start = is_in_span & ~np.roll(is_continued, 1, axis=1)
    num_words = len(gold)
    end_indices = np.where(is_continued, num_words, np.arange(num_words))
    span_ends = np.minimum.accumulate(end_indices[:, ::-1], axis=1)[:, ::-1]
    is_correct = is_start[0] & is_start[1:] & (span_ends[0] == span_ends[1:]) & (type_ids[0] == type_ids[1:])
    return np.broadcast_to(is_start[0], is_correct.shape), is_start[1:], is_correct


def _is_one_span(first_label: str, second_label: str) -> bool:
    return any(span.stop - span.start == 2 for span in find_spans([first_label, second_label]))


def count_correct_words(gold: np.ndarray, predicted: np.ndarray, sentence_starts: np.ndarray) -> np.ndarray:
    """Return [2, sentences, runs]: the numerator and denominator of accuracy.

    `gold` ([words]) and `predicted` ([runs, words]) hold label ids.
    """
    return _sum_by_sentence(predicted == gold, np.ones(predicted.shape), sentence_starts)


def count_correct_spans(
    span_starts: tuple[np.ndarray, np.ndarray, np.ndarray], sentence_starts: np.ndarray
) -> np.ndarray:
    """Return [2, sentences, runs]: the numerator and denominator of F1, from the masks of `mark_span_starts`."""
    is_gold, is_predicted, is_correct = span_starts
    return _sum_by_sentence(2.0 * is_correct, is_gold.astype(float) + is_predicted, sentence_starts)


def _sum_by_sentence(numerators: np.ndarray, denominators: np.ndarray, sentence_starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.array([numerators, denominators]), sentence_starts, axis=2).transpose(0, 2, 1).copy()


def compute_run_scores(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return [resamples, runs] scores from `counts` ([2, sentences, runs]) and `weights` ([resamples, sentences])."""
    numerators, denominators = weights @ counts
    return numerators / np.maximum(denominators, 1)
