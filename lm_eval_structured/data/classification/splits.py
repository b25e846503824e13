"""Selection of a dataset's evaluation texts, and of the texts for training and few-shot examples."""

import random
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.data.classification.loader import Records, read_records
from lm_eval_structured.data.storage.files import DataFile, PinnedFile, get_offline_directory
from lm_eval_structured.data.storage.hub import HubSplit
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

_SAMPLE_SEED = 0


class Text(NamedTuple):
    index: int  # type: ignore[assignment]  # the 0-based row index in the concatenated splits
    text: str
    labels: tuple[str, ...]


class TemplatedQuestion(NamedTuple):
    """A question whose answer is Yes for those `texts` that have `label`, and No for the others."""

    label: str
    question: str
    texts: list[Text]


class MissingTrainingSplitError(UserError):
    """The offline directory lacks a dataset's training split. The dataset can still be evaluated."""


def load_evaluation_texts(
    task: str, dataset_config: DatasetConfig, split: str | None, size: int | Literal["all"]
) -> list[Text]:
    """Return a fixed random sample of `size` texts from `split` (default: the evaluation splits).

    The order is shuffled, and a smaller sample is a prefix of a larger one.
    """
    if split is not None and split not in dataset_config.source.splits:
        raise UserError(f"{task} has no split `{split}`. It has: {', '.join(dataset_config.source.splits)}.")
    splits = dataset_config.evaluation if split is None else (split,)
    records = read_records(task, dataset_config, splits)
    indices = [index for index, labels in enumerate(records.labels) if labels is not None]
    if not any(records.fill_template(index, dataset_config.text) for index in indices):
        raise UserError(f"{task} has no texts in {', '.join(splits)}.")
    if dataset_config.is_user_table:
        num_empty = sum(not records.fill_template(index, dataset_config.text) for index in indices)
        if num_empty:
            logger.warning("%s: %d text(s) are empty. They are evaluated like the others.", task, num_empty)
    # Python guarantees the same sequence across versions for `random`, but not for `shuffle`.
    generator = random.Random(_SAMPLE_SEED)
    indices.sort(key=[generator.random() for _ in records.labels].__getitem__)
    return _build_texts(dataset_config, records, indices[: None if size == "all" else size])


def load_training_texts(task: str, dataset_config: DatasetConfig, evaluated: Sequence[Text]) -> list[Text]:
    """Return the training texts in source order, without duplicates of `evaluated` or reserved texts.

    The reserved texts are the first `dataset_config.reserved` texts of the evaluation sample, or all of them.
    """
    _check_training_files(task, dataset_config)
    reserved = load_evaluation_texts(task, dataset_config, None, dataset_config.reserved or "all")
    excluded = {text.text for text in (*evaluated, *reserved)}
    records = read_records(task, dataset_config, dataset_config.training)
    return [
        text for text in _build_texts(dataset_config, records, range(len(records.labels))) if text.text not in excluded
    ]


def build_templated_questions(
    task: str, dataset_config: DatasetConfig, training: Sequence[Text]
) -> list[TemplatedQuestion]:
    """Fill `training_templates` from the row of each text in `training`, and group the texts by resulting question.

    `training` must be a subset of the result of `load_training_texts`.
    """
    if not dataset_config.training_templates:
        return []
    records = read_records(task, dataset_config, dataset_config.training)
    texts_by_question: dict[tuple[str, str], list[Text]] = {}
    for label, templates in dataset_config.training_templates.items():
        for template in templates:
            for text in training:
                texts_by_question.setdefault((label, records.fill_template(text.index, template)), []).append(text)
    return [TemplatedQuestion(label, question, texts) for (label, question), texts in texts_by_question.items()]


def is_missing_offline(file: DataFile | HubSplit) -> bool:
    """Return whether offline mode is on and the offline directory lacks `file`."""
    directory = get_offline_directory()
    return directory is not None and isinstance(file, PinnedFile | HubSplit) and not (directory / file.path).is_file()


def _build_texts(dataset_config: DatasetConfig, records: Records, indices: Iterable[int]) -> list[Text]:
    labeled = ((index, records.labels[index]) for index in indices)
    return [
        Text(index, records.fill_template(index, dataset_config.text), labels)
        for index, labels in labeled
        if labels is not None
    ]


def _check_training_files(task: str, dataset_config: DatasetConfig) -> None:
    for file in (file for split in dataset_config.training for file in dataset_config.source.get_files(split)):
        if is_missing_offline(file):
            try:
                file.locate(task)
            except UserError as error:
                raise MissingTrainingSplitError(f"The training texts are not in the data directory: {error}") from None
