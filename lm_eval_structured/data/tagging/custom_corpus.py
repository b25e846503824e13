"""A user's corpus, from files or a Hub dataset. Its labels and tag scheme are inferred from the data."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.readers.conll_columns import Column
from lm_eval_structured.data.storage.files import LocalFile
from lm_eval_structured.data.storage.hub import HubSplit
from lm_eval_structured.data.tag_schemes import Scheme
from lm_eval_structured.data.tagging.corpus import CorpusSplits, find_split, partition_sentences
from lm_eval_structured.data.tagging.loader import find_labels, load_tagged_sentences
from lm_eval_structured.data.tagging.tag_conversion import reject_spelling_variants
from lm_eval_structured.utils.errors import UserError, format_names
from lm_eval_structured.utils.log import logger


class CustomCorpus(NamedTuple):
    splits: dict[str, LocalFile | HubSplit]
    column: Column | None  # the tag column
    word_column: Column | None
    label_names: Sequence[str]  # the names of integer tags
    scheme: Scheme | None
    comments: bool | None  # whether a line that starts with `#` is a comment; None infers it

    @property
    def files(self) -> list[LocalFile | HubSplit]:
        return list(self.splits.values())

    def load_splits(self, task: str, split: str) -> CorpusSplits:
        split = find_split(task, split, self.splits)
        files = {name: self.splits[name].locate(task) for name in ("train", split) if name in self.splits}
        sentences = {
            name: load_tagged_sentences(
                file, self.column, self.word_column, self.label_names, self.scheme, self.comments
            )
            for name, file in files.items()
        }
        if "train" in sentences:
            _check_tag_sets(sentences["train"], sentences[split], str(files["train"]), str(files[split]), self.scheme)
        labels, is_bio = find_labels(chain.from_iterable(sentences.values()), self.scheme)
        if len(labels) < 2:
            raise UserError(f"{files[split]} has only the tag `{labels[0]}`. Is the option `column` right?")
        logger.info("%s has %d %s labels: %s", task, len(labels), "BIO" if is_bio else "plain", format_names(labels))
        return CorpusSplits(
            labels,
            is_bio,
            split,
            *partition_sentences(task, sentences.get("train"), sentences[split]),
            list(files.values()),
        )


def _check_tag_sets(
    training: list[Sentence], evaluated: list[Sentence], training_file: str, evaluated_file: str, scheme: Scheme | None
) -> None:
    """Reject splits with incompatible tag sets, and warn about labels that occur only in `evaluated`."""
    training_labels, is_training_bio = find_labels(training, scheme)
    evaluated_labels, is_evaluated_bio = find_labels(evaluated, scheme)
    has_mixed_schemes = is_training_bio != is_evaluated_bio and (OUTSIDE,) not in (training_labels, evaluated_labels)
    if has_mixed_schemes or set(training_labels).isdisjoint(evaluated_labels):
        raise UserError(
            f"{training_file} and {evaluated_file} have incompatible tag sets. "
            f"The first has {format_names(training_labels)}, and the second {format_names(evaluated_labels)}."
        )
    if scheme != "plain":
        reject_spelling_variants(
            {label: label for label in training_labels + evaluated_labels},
            lambda _: f"{training_file} and {evaluated_file}",
        )
    if unseen := [label for label in evaluated_labels if label not in training_labels]:
        logger.warning(
            "Only %s has %s. They are added to the labels, but no demonstration has them.",
            evaluated_file,
            format_names(unseen),
        )
