"""The Yes and No training texts of each label description, with evaluation and held-out texts removed."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from lm_eval_structured.data.classification.loader import read_records
from lm_eval_structured.data.classification.splits import (
    MissingTrainingSplitError,
    Text,
    build_templated_questions,
    is_missing_offline,
    load_evaluation_texts,
    load_training_texts,
)
from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.gc_control import pause_gc
from lm_eval_structured.utils.log import logger


class DescriptionTexts(NamedTuple):
    """A label description, and the texts for which its answer is No and Yes."""

    question: str
    no_texts: Sequence[str]
    yes_texts: Sequence[str]


class TrainingData:
    """The training splits of the selected datasets, cached so that several runs read each split once."""

    def __init__(self, selection: DatasetSelection) -> None:
        self._selection = selection
        self._get_evaluation_hashes = cache(self._read_evaluation_hashes)
        self._get_training_split = cache(self._read_training_split)

    @pause_gc()
    def collect_descriptions(self, held_out_groups: Collection[str]) -> dict[str, list[DescriptionTexts]]:
        """Return the descriptions of each selected task outside the similarity groups `held_out_groups`.

        Evaluation texts, and texts that occur in any split of a held-out dataset, are excluded.
        """
        held_out_tasks = self._selection.get_group_tasks(held_out_groups)
        tasks = [task for task in self._selection.selected_tasks if task not in held_out_tasks]
        if not tasks:
            raise UserError(f"Holding out {', '.join(held_out_groups)} leaves no dataset to train on.")
        excluded_hashes = self._get_evaluation_hashes() | {
            hash_normalized_text(text) for task in held_out_tasks for text in self._read_all_splits(task)
        }
        descriptions_by_task = {
            task: descriptions for task in tasks if (descriptions := self._build_descriptions(task, excluded_hashes))
        }
        if not descriptions_by_task:
            raise UserError(f"There is no training data: none of {', '.join(tasks)} has usable training texts.")
        return descriptions_by_task

    def _build_descriptions(self, task: str, excluded_hashes: set[int]) -> list[DescriptionTexts]:
        """Return the descriptions of `task` that have both Yes and No texts outside `excluded_hashes`."""
        training_split = self._get_training_split(task)
        if training_split is None:
            return []
        dataset = self._selection.datasets[task]
        texts = [text for text in training_split if hash_normalized_text(text.text) not in excluded_hashes]
        candidates = []
        for label, questions in dataset.questions.items():
            no_texts, yes_texts = _partition_by_label(texts, label)
            candidates += [DescriptionTexts(question, no_texts, yes_texts) for question in questions]
        for label, question, question_texts in build_templated_questions(task, dataset, texts):
            candidates.append(DescriptionTexts(question, *_partition_by_label(question_texts, label)))
        descriptions = [description for description in candidates if description.yes_texts and description.no_texts]
        if not descriptions:
            logger.warning("Skipping %s: no description has both Yes and No texts after filtering.", task)
        return descriptions

    def _read_training_split(self, task: str) -> list[Text] | None:
        """Return the deduplicated training texts of `task`, or None if the split is unavailable.

        Empty texts, and texts that occur with conflicting labels, are dropped.
        """
        try:
            texts = load_training_texts(task, self._selection.datasets[task], ())
        except MissingTrainingSplitError:
            logger.warning("Skipping %s: its training split is not in the data directory.", task)
            return None
        texts_by_hash: dict[int, Text | None] = {}
        for text in texts:
            text_hash = hash_normalized_text(text.text)
            first_occurrence = texts_by_hash.setdefault(text_hash, text)
            if first_occurrence and first_occurrence.labels != text.labels:
                texts_by_hash[text_hash] = None
        return [text for text in texts_by_hash.values() if text and text.text]

    def _read_evaluation_hashes(self) -> set[int]:
        """Return the hashes of the evaluation texts that must be excluded from training."""
        hashes = set()
        for task in self._selection.decontamination_tasks:
            dataset = self._selection.datasets[task]
            if task in self._selection.selected_tasks or set(dataset.evaluation) <= set(
                self._list_available_splits(task)
            ):
                texts = load_evaluation_texts(task, dataset, None, dataset.reserved or "all")
                hashes |= {hash_normalized_text(text.text) for text in texts}
            else:
                logger.warning("%s is not in the data directory, so its texts cannot be excluded from training.", task)
        return hashes

    def _read_all_splits(self, task: str) -> Iterator[str]:
        """Return the texts of the held-out `task`, from all splits except those that the offline directory lacks."""
        dataset, splits = self._selection.datasets[task], self._list_available_splits(task)
        if missing_splits := [split for split in dataset.source.splits if split not in splits]:
            logger.warning(
                "%s is held out, but its %s texts are not in the data directory.", task, " and ".join(missing_splits)
            )
        records = read_records(task, dataset, splits)
        return (records.fill_template(index, dataset.text) for index in range(len(records.labels)))

    def _list_available_splits(self, task: str) -> list[str]:
        """Return the splits of `task` that can be read: all of them, unless the offline directory lacks some."""
        source = self._selection.datasets[task].source
        return [split for split in source.splits if not any(map(is_missing_offline, source.get_files(split)))]


def hash_normalized_text(text: str) -> int:
    """Return a hash of `text` that ignores case and whitespace. It is valid only within the current process."""
    return hash("".join(text.casefold().split()))


def _partition_by_label(texts: Sequence[Text], label: str) -> tuple[list[str], list[str]]:
    """Return the texts without `label`, and the texts with it."""
    no_texts = [text.text for text in texts if label not in text.labels]
    yes_texts = [text.text for text in texts if label in text.labels]
    return no_texts, yes_texts
