"""`Classifier`: classification of your own texts, with any model family that the `zsc` tasks support."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lm_eval_structured.api.base import batch_inputs, create_session
from lm_eval_structured.api.classifier_examples import ExamplesArgument, select_examples
from lm_eval_structured.data.classification.labels_file import LabelsArgument, load_labels
from lm_eval_structured.data.readers.text_io import reject_surrogates
from lm_eval_structured.methods.classification.choice_method import ChoiceScoringMethod
from lm_eval_structured.methods.classification.decision_rules import compute_ensemble_log_odds, group_columns_by_label
from lm_eval_structured.methods.classification.descriptions import build_question_set, select_descriptions
from lm_eval_structured.methods.classification.schema import ClassificationRequest, PromptName
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod
from lm_eval_structured.tasks.classification import ClassificationOptions
from lm_eval_structured.utils.errors import UserError

_METHOD_TYPES = {"score": ClassificationScoringMethod, "choice": ChoiceScoringMethod}  # by mode


@dataclass(frozen=True)
class Classification:
    text: str
    label: str
    score: float  # the highest of `scores`
    scores: dict[str, float]  # for each label: the log-odds of Yes, a similarity, or the log-probability of its name
    is_truncated: bool  # whether the end of `text` was dropped to fit the model's max_length


class Classifier:
    """A text classifier with the scoring of the `zsc` (zero-shot classification) tasks.

    `model` is a Hub name, a directory, a loaded transformers or sentence-transformers model, or an lm_eval `LM`.
    `labels` is a list of label names, a mapping from each label to its descriptions, or a YAML file with either.
    `mode="choice"` scores the labels' names instead of Yes/No questions. `examples` are (text, label) pairs, or the
    path of a table with the columns `text` and `label`, and `shots` is the maximum number of them in the prompt.
    Other keywords are those of `--model hf-structured`, such as `scorer`.
    """

    def __init__(
        self,
        model: Any,
        labels: LabelsArgument,
        *,
        mode: Literal["score", "choice"] = "score",
        examples: ExamplesArgument | None = None,
        shots: int | None = None,
        prompt: PromptName | None = None,
        chat: bool = False,
        system_instruction: str | None = None,
        **model_arguments: Any,
    ) -> None:
        if mode not in _METHOD_TYPES:
            raise UserError(f"`mode` must be `score` or `choice`, not {mode!r}.")
        ClassificationOptions.merge_layers({"zsc": {"prompt": prompt, "mode": mode}})  # validates `prompt`
        label_configs = load_labels(labels)
        self.labels = list(label_configs)
        fewshot_examples = select_examples(examples, shots, label_configs, mode)
        self._question_set = build_question_set(label_configs, mode, fewshot_examples, prompt)

        self._session = create_session(model, chat, system_instruction, model_arguments)
        self._method = self._session.create_method(_METHOD_TYPES[mode])
        if (family := self._session.family) != "lm" and (fewshot_examples or prompt not in (None, "default")):
            raise UserError(f"A model of the family `{family}` takes no few-shot examples and no `prompt`.")
        descriptions = select_descriptions(label_configs, mode, family)
        self._columns_by_label = list(group_columns_by_label(label for label, _ in descriptions).values())
        self._mean_scores = np.zeros(len(descriptions))

    def classify(self, texts: Iterable[str], *, calibrate: bool = False) -> list[Classification]:
        """Classify `texts`. With `calibrate`, first calibrate on these texts, which are scored only once."""
        if not calibrate:
            return list(self.stream(texts))
        batches = [(batch, self._score_texts(batch)) for batch in batch_inputs(texts)]
        self._set_calibration(batches)
        return [classification for batch in batches for classification in self._build_classifications(*batch)]

    def stream(self, texts: Iterable[str]) -> Iterator[Classification]:
        """Classify `texts` lazily, 1,000 at a time, so that the input can have any size."""
        for batch in batch_inputs(texts):
            yield from self._build_classifications(batch, self._score_texts(batch))

    def calibrate(self, texts: Iterable[str]) -> None:
        """Subtract from all later scores each description's mean score on the unlabeled `texts`.

        This removes the model's preference for some labels, as `acc_calibrated` does. A later call replaces it.
        """
        self._set_calibration((batch, self._score_texts(batch)) for batch in batch_inputs(texts))

    def _set_calibration(self, batches: Iterable[tuple[Sequence[str], Sequence[Any]]]) -> None:
        """Store the mean scores of the (texts, results) `batches`. Empty texts would bias them, and are excluded."""
        score_sums, text_count = np.zeros_like(self._mean_scores), 0
        for texts, results in batches:
            rows = [result.scores for text, result in zip(texts, results, strict=True) if text.strip()]
            score_sums += np.sum(rows, axis=0)
            text_count += len(rows)
        if text_count < 2:
            raise UserError(f"Calibration needs at least two texts that are not empty, but has {text_count}.")
        self._mean_scores = score_sums / text_count

    def _build_classifications(self, texts: Sequence[str], results: Sequence[Any]) -> Iterator[Classification]:
        description_scores = np.array([result.scores for result in results]) - self._mean_scores
        label_scores = compute_ensemble_log_odds(description_scores, self._columns_by_label)
        for text, row, result in zip(texts, label_scores.tolist(), results, strict=True):
            scores = dict(zip(self.labels, row, strict=True))
            label = max(scores, key=scores.__getitem__)
            yield Classification(text, label, scores[label], scores, result.is_truncated)

    def _score_texts(self, texts: Sequence[str]) -> list[Any]:
        """Return the method's result for each of `texts`."""
        if invalid_texts := [text for text in texts if not isinstance(text, str)]:
            raise UserError(f"A text must be a string, not {invalid_texts[0]!r}.")
        for text in texts:
            reject_surrogates(text)
        requests = [ClassificationRequest(self._question_set, text.strip()) for text in texts]
        results = self._session.score_requests(self._method, requests)
        return [results[request] for request in requests]
