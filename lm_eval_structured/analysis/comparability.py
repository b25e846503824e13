"""The rules that decide which results may be ranked together or paired.

A *ranking signature* is a signature without the settings of the *classification method*: the model family, the mode,
the prompt and the wording of the descriptions. Classification results on the same texts and labels therefore share one.
"""

from collections.abc import Hashable, Iterable, Sequence

from lm_eval_structured.analysis.metric_names import CROSS_FAMILY_METRICS
from lm_eval_structured.analysis.results.task_result import DEFAULT_MODE, TaskResult
from lm_eval_structured.config.signature import SignatureFields, get_demonstration_source

METHOD_KEYS = ("prompt", "mode")
# Only choice mode normalizes a text's scores over the labels, which can raise the AUC without changing a prediction.
CROSS_MODE_METRIC = "acc"


def build_ranking_signatures(results: Sequence[TaskResult]) -> dict[TaskResult, SignatureFields]:
    """Map each of `results` to its ranking signature.

    A result of version 0.3.0 or earlier has no `sample_fingerprint`. It takes that of a newer result with the same data
    and descriptions, and otherwise keeps its signature.
    """
    fingerprints = {
        _get_dataset_key(result): result.metadata.sample_fingerprint
        for result in results
        if result.metadata.sample_fingerprint
    }
    return {result: _build_ranking_signature(result, fingerprints.get(_get_dataset_key(result))) for result in results}


def find_shared_metric(results: Sequence[TaskResult]) -> str | None:
    """Return a metric that all `results` have, or None. Prefer accuracy across modes, and otherwise a main metric."""
    candidates = [*sorted({result.main_metric for result in results}), *CROSS_FAMILY_METRICS]
    if has_mixed_modes(results):
        candidates.insert(0, CROSS_MODE_METRIC)
    return next((metric for metric in candidates if all(result.can_select_metric(metric) for result in results)), None)


def has_mixed_modes(results: Iterable[TaskResult]) -> bool:
    """Return whether `results` include both the modes `score` and `choice`."""
    return {result.classification_mode for result in results} >= {DEFAULT_MODE, "choice"}


def _get_dataset_key(result: TaskResult) -> Hashable:
    return result.signature["data"], result.signature["labels"], result.documents


def _build_ranking_signature(result: TaskResult, sample_fingerprint: str | None) -> SignatureFields:
    # Generated answers have no scores, so they share no metric with the other modes.
    if sample_fingerprint is None or result.is_tagging or result.classification_mode == "generate":
        return result.signature
    fields = {key: value for key, value in result.signature.items() if key not in METHOD_KEYS}
    fields |= {"data": sample_fingerprint, "size": str(result.num_documents), "labels": "any"}
    if result.num_fewshot:  # Each mode samples its own examples.
        fields["demonstrations"] = f"{get_demonstration_source(result.signature)}-any"
    return fields
