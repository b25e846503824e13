"""The corpus section of a tagging task, and its training and evaluation splits."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from lm_eval_structured.data.bio import OUTSIDE, build_bio_labels
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.readers.conll_columns import Column
from lm_eval_structured.data.storage.files import DataFile
from lm_eval_structured.data.tagging.alignment import Alignment, align_sentences, shuffle_indices
from lm_eval_structured.data.tagging.loader import convert_sentences_to_bio, read_tagged_file
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

_DEV_SPLIT_NAMES = ("dev", "validation", "valid")
_MAX_HELD_OUT_SENTENCES = 200


class CorpusSplits(NamedTuple):
    """The labels, training sentences and evaluation sentences of a loaded corpus."""

    labels: tuple[str, ...]
    is_bio: bool
    name: str  # the name of the evaluated split
    training: list[Sentence]
    evaluated: dict[int, Sentence]  # by index in the split
    files: list[Path]
    paper_demonstrations: Sequence[Sequence[int]] = ()  # sentence indices from `PaperLists.demonstrations`
    preferred_indices: Sequence[int] = ()  # evaluated first, in this order: the paper's, or an aligned corpus's
    provenance: Mapping[str, str] = {}  # extra fields for the task's signature (see `config/signature.py`)


def find_split(task: str, requested: str, names: Collection[str]) -> str:
    """Return the element of `names` that `requested` refers to. `dev`, `validation` and `valid` are synonyms."""
    is_dev_split = requested.lower() in _DEV_SPLIT_NAMES
    for name in _DEV_SPLIT_NAMES if is_dev_split else (requested, requested.lower()):
        if name in names:
            return name
    raise UserError(f"{task} has no split `{requested}`. It has: {', '.join(names)}.")


def partition_sentences(
    task: str, training: list[Sentence] | None, sentences: Sequence[Sentence]
) -> tuple[list[Sentence], dict[int, Sentence]]:
    """Return the training sentences, and the evaluation sentences by their index in `sentences`.

    If `training` is None, a seeded random fifth of `sentences`, up to `_MAX_HELD_OUT_SENTENCES`, replaces it and
    is not evaluated.
    """
    evaluated = dict(enumerate(sentences))
    if training is not None:
        return training, evaluated
    if len(sentences) < 2:
        raise UserError(f"{task} has one sentence and no training split. It needs others as demonstrations.")
    held_out = sorted(_select_held_out(range(len(sentences)))[0])
    logger.warning(
        "%s has no training split, so %d of its %d sentences serve as one, and are not evaluated.",
        task,
        len(held_out),
        len(sentences),
    )
    return [evaluated.pop(index) for index in held_out], evaluated


def _select_held_out(indices: Sequence[int]) -> tuple[list[int], list[int]]:
    """Split `indices` into those of the held-out sentences and the others, both in a fixed random order."""
    shuffled = shuffle_indices(indices)
    num_held_out = min(max(len(indices) // 5, 1), _MAX_HELD_OUT_SENTENCES)
    return shuffled[:num_held_out], shuffled[num_held_out:]


class _FileLayout(NamedTuple):
    column: Column
    word_column: Column | None
    is_conllu: bool
    comments: bool | None
    skips_empty_words: bool


class PaperLists(BaseModel):
    """Files with the indices of the sentences that Blevins et al. (arXiv 2211.07830) selected for one split."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    demonstrations: DataFile  # for each run, indices among the training sentences that have several distinct tags
    evaluated: DataFile  # the indices of the sentences that the paper evaluates


class Corpus(BaseModel):
    """The schema of the key `corpus` in a tagging task's YAML file. The field names are YAML keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    format: Literal["conllu", "columns"]
    tag_column: Column
    word_column: Column | None = None
    comments: bool | None = None  # whether a line that starts with `#` is a comment; None infers it
    labels: tuple[str, ...] = ()  # for plain tags
    span_types: tuple[str, ...] = ()  # for BIO tags, instead of `labels`
    dropped_types: tuple[str, ...] = ()  # span types whose tags are read as `O`
    skips_empty_words: bool = False  # whether a line with an empty word is skipped; otherwise it is an error
    splits: dict[str, DataFile]
    training_split: str = "train"  # the source of the demonstrations and baselines
    alignment: Alignment | None = None  # for a parallel corpus with one split, from which sentences are held out
    paper_lists: dict[str, PaperLists] = {}  # by split name
    treebank: str | None = None  # the Universal Dependencies name, if the corpus is a treebank
    takes_other_treebanks: bool = False  # whether the option `treebank` may replace this corpus with another treebank

    @property
    def is_bio(self) -> bool:
        return bool(self.span_types)

    @property
    def all_labels(self) -> tuple[str, ...]:
        return build_bio_labels(self.span_types) if self.is_bio else self.labels

    @property
    def files(self) -> list[DataFile]:
        paper_lists = self.paper_lists.values()
        return [
            *self.splits.values(),
            *(file for pair in paper_lists for file in (pair.demonstrations, pair.evaluated)),
        ]

    def read_sentences(self, file: Path) -> list[Sentence]:
        layout = _FileLayout(
            self.tag_column, self.word_column, self.format == "conllu", self.comments, self.skips_empty_words
        )
        return _read_sentences(file, file.stat().st_mtime_ns, layout, self.all_labels, self.is_bio, self.dropped_types)

    def load_splits(self, task: str, split: str) -> CorpusSplits:
        split = find_split(task, split, self.splits)
        if self.alignment:
            return self._load_aligned_split(task, split, self.alignment)
        paper_lists = self.paper_lists.get(split)
        files = {name: self.splits[name].locate(task) for name in (self.training_split, split) if name in self.splits}
        list_files = (
            [paper_lists.demonstrations.locate(task), paper_lists.evaluated.locate(task)] if paper_lists else []
        )
        sentences = {name: self.read_sentences(file) for name, file in files.items()}
        if split == self.training_split and split != "train":  # a small split, which `size` may cover entirely
            training, evaluated = partition_sentences(task, None, sentences[split])
        else:
            training, evaluated = partition_sentences(task, sentences.get(self.training_split), sentences[split])
        splits = CorpusSplits(self.all_labels, self.is_bio, split, training, evaluated, [*files.values(), *list_files])
        if not paper_lists:
            return splits
        demonstration_lists, evaluated_lists = map(read_index_lists, list_files)
        return splits._replace(paper_demonstrations=demonstration_lists, preferred_indices=evaluated_lists[0])

    def _load_aligned_split(self, task: str, split: str, alignment: Alignment) -> CorpusSplits:
        """Hold out and order the sentences of `split` by their aligned index, which is the same in every language."""
        file = self.splits[split].locate(task)
        sentences = self.read_sentences(file)
        held_out, remaining = _select_held_out(align_sentences(file, alignment, len(sentences)))
        training, evaluated = [sentences[index] for index in held_out], {index: sentences[index] for index in remaining}
        return CorpusSplits(
            self.all_labels, self.is_bio, split, training, evaluated, [file], preferred_indices=remaining
        )


@lru_cache(maxsize=8)  # a task and its variants read the same files
def _read_sentences(
    file: Path,
    _mtime_ns: int,
    layout: _FileLayout,
    labels: tuple[str, ...],
    is_bio: bool,
    dropped_types: tuple[str, ...],
) -> list[Sentence]:
    """Read `file` and check its tags against `labels`. `_mtime_ns` is only a part of the cache key."""
    tagged = read_tagged_file(file, **layout._asdict())
    known_labels = set(labels)
    sentences = convert_sentences_to_bio(tagged.sentences) if is_bio else tagged.sentences
    if dropped_types:
        sentences = [_drop_span_types(sentence, dropped_types) for sentence in sentences]
    for original, converted in zip(tagged.sentences, sentences, strict=True):
        if not known_labels.issuperset(converted.tags):
            tag = next(
                tag for tag, label in zip(original.tags, converted.tags, strict=True) if label not in known_labels
            )
            raise UserError(f"{tagged.locate_tag(tag)}: the task does not list the tag `{tag}`.")
    return sentences


def _drop_span_types(sentence: Sentence, span_types: Collection[str]) -> Sentence:
    return Sentence(sentence.words, tuple(OUTSIDE if tag[2:] in span_types else tag for tag in sentence.tags))


def read_index_lists(file: Path) -> list[list[int]]:
    """Read lists that have one index per line and are separated by an empty line."""
    return [[int(index) for index in block.split()] for block in file.read_text("utf-8").strip().split("\n\n")]
