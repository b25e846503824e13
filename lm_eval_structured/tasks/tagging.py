"""A tagging task: its options, corpus, evaluation sample, demonstrations and signature.

"The paper" is Blevins et al. (arXiv 2211.07830). A *run* evaluates all sentences with one list of demonstrations.
"""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, RootModel

from lm_eval_structured.config.options import TaskOptions, parse_section
from lm_eval_structured.config.signature import compute_fingerprint, format_signature
from lm_eval_structured.config.task_registry import DEFAULT_SIZE
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.storage.files import LocalFile
from lm_eval_structured.data.storage.hub import ID_PATTERN, PART_PATTERN, HubSplit
from lm_eval_structured.data.storage.ud_archive import NAME_PATTERN
from lm_eval_structured.data.tag_schemes import Scheme
from lm_eval_structured.data.tagging.corpus import Corpus, CorpusSplits
from lm_eval_structured.data.tagging.custom_corpus import CustomCorpus
from lm_eval_structured.data.tagging.treebank_corpus import TreebankCorpus
from lm_eval_structured.methods.tagging.fewshot_sampler import sample_demonstrations
from lm_eval_structured.methods.tagging.label_descriptions import format_label_descriptions, list_describable_names
from lm_eval_structured.methods.tagging.label_variants import Variant, apply_variant
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.gc_control import pause_gc

MAX_RUNS = 100
_DEFAULT_DESCRIPTIONS_KEY = "default_label_descriptions"  # the key of a task's own definitions in its YAML file
_COLUMN_DESCRIPTION = "a column's name, or its zero-based index"
_CUSTOM_TASK_OPTIONS = (
    "train",
    "test",
    "hub",
    "hub_config",
    "hub_revision",
    "column",
    "word_column",
    "label_names",
    "scheme",
    "comments",
)

type TreebankName = Annotated[str, Field(pattern=NAME_PATTERN)]


class TaggingOptions(TaskOptions):
    """The options under the key `structured`."""

    key: ClassVar[str] = "structured"
    path_options: ClassVar[tuple[str, ...]] = ("train", "test")

    split: str = Field("test", pattern=PART_PATTERN, description="the name of a split")
    treebank: TreebankName | Annotated[list[TreebankName], Field(min_length=1)] | None = Field(
        None, description="a name such as `UD_German-GSD` or `UD_German-GSD@r2.16`, or a list of names"
    )
    train: str | None = Field(None, description="the path of a file")
    test: str | None = Field(None, description="the path of a file")
    hub: str | None = Field(None, pattern=ID_PATTERN, description="the id of a Hub dataset, such as `owner/name`")
    hub_config: str | None = Field(None, pattern=PART_PATTERN, description="the name of a Hub dataset's config")
    hub_revision: str | None = Field(None, description="a branch, tag or commit")
    column: int | str | None = Field(None, description=_COLUMN_DESCRIPTION)
    word_column: int | str | None = Field(None, description=_COLUMN_DESCRIPTION)
    label_names: list[str] | None = Field(None, description="a list of names, for the tags 0, 1, 2 ...")
    scheme: Scheme | None = Field(None, description="`spans` or `plain`")
    comments: bool | None = Field(None, description="`true` or `false`")
    runs: (
        Annotated[int, Field(ge=1, le=MAX_RUNS)]
        | Annotated[list[Annotated[int, Field(ge=0, lt=MAX_RUNS)]], Field(min_length=1)]
    ) = Field(5, description=f"a count from 1 to {MAX_RUNS}, or a list of run indices from 0 to {MAX_RUNS - 1}")
    size: Annotated[int, Field(ge=1)] | Literal["all"] = Field(
        DEFAULT_SIZE, description="a number of sentences or `all`"
    )
    delimiter: str = Field("_", pattern=r"^[^\r\n]+$", description="one or more characters on one line")
    score: Literal["mean", "sum"] = Field("sum", description="`mean` or `sum`")
    demonstrations: Literal["paper", "sampled"] = Field("paper", description="`paper` or `sampled`")
    variant: Variant = Field("original", description=f"one of {', '.join(get_args(Variant))}")
    label_words: dict[str, Annotated[str, Field(pattern=r"^\S+( \S+)*$")]] = Field({}, description="each label's word")
    label_descriptions: bool | dict[str, str] = Field(
        False, description="`true` for the task's own definitions, or a mapping from labels or types to definitions"
    )
    mode: Literal["search", "likelihood"] = Field("search", description="`search` or `likelihood`")


def resolve_corpus(config: Mapping[str, Any], options: TaggingOptions) -> Corpus | TreebankCorpus | CustomCorpus:
    """Return the corpus of the task `config`, without reading any data. Every type has `files` and `load_splits`."""
    task_name = config["task"]
    corpus = parse_section(Corpus, config, "corpus") if "corpus" in config else None
    if not (corpus and corpus.takes_other_treebanks):
        options.warn_unused_options(task_name, ["treebank"], "structured_pos")
    if corpus is None:
        return CustomCorpus(
            _resolve_custom_splits(task_name, options),
            options.column,
            options.word_column,
            options.label_names or (),
            options.scheme,
            options.comments,
        )
    options.warn_unused_options(task_name, _CUSTOM_TASK_OPTIONS, "structured_custom")
    if corpus.takes_other_treebanks and options.treebank:
        if isinstance(options.treebank, list):
            raise UserError(f"{task_name} takes one name in `structured.treebank` here, not a list.")
        return TreebankCorpus(options.treebank, corpus)
    return corpus


def _resolve_custom_splits(task_name: str, options: TaggingOptions) -> dict[str, LocalFile | HubSplit]:
    """Map each split name to the file or Hub split that `options` give for it."""
    paths = {name: path for name, path in [("train", options.train), ("test", options.test)] if path}
    if options.hub and paths:
        raise UserError(
            f"{task_name} reads `hub`, or the files `train` and `test`, not both. `split` names a Hub split."
        )
    if options.hub:
        hub_config, revision = options.hub_config or "default", options.hub_revision or "main"
        return {name: HubSplit(options.hub, hub_config, revision, name) for name in ("train", options.split)}
    if not options.test:
        raise UserError(f"{task_name} needs your data: --metadata structured.train=FILE structured.test=FILE")
    return {name: LocalFile(file=Path(path)) for name, path in paths.items()}


class TaggingTaskData:
    """The tag set, evaluated sentences and demonstrations of one tagging task."""

    def __init__(
        self, name: str, splits: CorpusSplits, options: TaggingOptions, default_descriptions: Mapping[str, str] = {}
    ) -> None:
        """`default_descriptions` are used if `options.label_descriptions` is True."""
        self.name = name
        self.options = options
        original_tag_set = TagSet(splits.labels, splits.is_bio, options.delimiter, options.score)
        tag_set = apply_variant(original_tag_set, options.variant, options.label_words)
        descriptions = _select_descriptions(name, tag_set, options.label_descriptions, default_descriptions)
        self.tag_set = replace(tag_set, instruction=format_label_descriptions(tag_set, descriptions))
        self.runs = list(range(options.runs)) if isinstance(options.runs, int) else sorted(set(options.runs))
        self.split = splits.name
        self.files = splits.files
        self.training = splits.training
        self._all_split_sentences = splits.evaluated
        self._paper_demonstrations = splits.paper_demonstrations
        self._provenance = splits.provenance
        self.sentences = {index: splits.evaluated[index] for index in self._select_indices(splits.preferred_indices)}

    def get_demonstrations(self, num_fewshot: int, seed: int) -> dict[int, tuple[Sentence, ...]]:
        """Map each run to its `num_fewshot` demonstrations: the paper's list if one applies, or else a sample."""
        if num_fewshot == 0:
            return dict.fromkeys(self.runs, ())
        if self._should_use_paper_lists(num_fewshot):
            return self._get_paper_demonstrations(num_fewshot)
        # Unless `train` is evaluated, the entire split is excluded, so that the sample does not depend on `size`.
        excluded_sentences = self.sentences if self.split == "train" else self._all_split_sentences
        excluded = {sentence.words for sentence in excluded_sentences.values()}
        candidates = list(dict.fromkeys(sentence for sentence in self.training if sentence.words not in excluded))
        if num_fewshot > len(candidates):
            raise UserError(
                f"{self.name} has {len(candidates)} training sentences that are not evaluated, "
                f"fewer than --num_fewshot {num_fewshot}."
            )
        return {
            run: tuple(islice(sample_demonstrations(candidates, f"{seed} {run}"), num_fewshot)) for run in self.runs
        }

    def build_signature(self, version: object, num_fewshot: int, seed: int) -> str:
        """Format every task setting that can change the score."""
        source = "paper" if self._should_use_paper_lists(num_fewshot) else f"sampled-{seed}"
        demonstrations = list(self.get_demonstrations(num_fewshot, seed).values())
        labels = self.tag_set.labels + self.tag_set.label_aliases
        optional_fields: dict[str, str] = (
            {} if self.options.variant == "original" else {"variant": self.options.variant}
        )
        if self.options.mode != "search":
            optional_fields["mode"] = self.options.mode
        if self.tag_set.instruction:
            optional_fields["descriptions"] = compute_fingerprint(self.tag_set.instruction)
        return format_signature(
            task=self.name,
            version=version,
            data=self._data_fingerprint,
            **self._provenance,
            split=self.split,
            size=len(self.sentences),
            demonstrations=f"{source}-{compute_fingerprint(demonstrations)}" if num_fewshot else "none",
            runs=",".join(map(str, self.runs)),
            shots=num_fewshot,
            labels=f"{'bio' if self.tag_set.is_bio else 'plain'}-{compute_fingerprint(labels)}",
            delimiter=json.dumps(self.tag_set.delimiter).replace("|", r"\u007c"),
            score=self.tag_set.score,
            **optional_fields,
        )

    @cached_property
    def _data_fingerprint(self) -> str:
        return compute_fingerprint([self.training, list(self.sentences.items())])

    def _should_use_paper_lists(self, num_fewshot: int) -> bool:
        lists = self._paper_demonstrations
        return self.options.demonstrations == "paper" and bool(lists) and num_fewshot <= len(lists[0])

    def _get_paper_demonstrations(self, num_fewshot: int) -> dict[int, tuple[Sentence, ...]]:
        lists = self._paper_demonstrations
        if self.runs[-1] >= len(lists):
            raise UserError(
                f"Run {self.runs[-1]} is out of range: the paper has runs 0 to {len(lists) - 1} for {self.name}. "
                "For more, pass structured.demonstrations=sampled."
            )
        # The paper's indices count only the training sentences that have more than one distinct tag.
        candidates = [sentence for sentence in self.training if len(set(sentence.tags)) > 1]
        return {run: tuple(candidates[index] for index in lists[run][:num_fewshot]) for run in self.runs}

    def _select_indices(self, preferred_indices: Sequence[int]) -> list[int]:
        """Return the indices of the `size` sentences to evaluate.

        `preferred_indices` come first. The others follow in a fixed random order, so `--limit` gets a random sample.
        """
        all_indices, size = self._all_split_sentences.keys(), self.options.size
        # One of the paper's indices refers to an empty row in the authors' copy of the corpus.
        selected = [index for index in preferred_indices if index in all_indices]
        if size == len(preferred_indices):
            return selected
        remaining = sorted(all_indices - set(selected))
        random.Random(0).shuffle(remaining)
        selected += remaining
        return selected if size == "all" else selected[:size]


def _select_descriptions(
    task_name: str, tag_set: TagSet, option: bool | Mapping[str, str], default_descriptions: Mapping[str, str]
) -> Mapping[str, str]:
    """Return the definitions that `option`, the value of `structured.label_descriptions`, selects."""
    if option is not True:
        return option or {}
    # The tasks of a suite share one mapping, which can have types that this task lacks.
    names = default_descriptions.keys() & list_describable_names(tag_set)
    if not names:
        raise UserError(
            f"{task_name} has no definitions of its own, so structured.label_descriptions cannot be true. "
            "Pass a mapping from its labels or types to definitions."
        )
    return {name: default_descriptions[name] for name in names}


@pause_gc()
def load_tagging_task_data(config: Mapping[str, Any]) -> TaggingTaskData:
    """Load the task `config`, which comes from lm-eval or `read_task_config`. Its `metadata` overrides options."""
    options = TaggingOptions.from_task_config(config)
    corpus = resolve_corpus(config, options)
    if options.mode == "likelihood":
        if options.variant == "generate":
            raise UserError(f"{config['task']} generates its tags, so it cannot take structured.mode=likelihood.")
        options = options.model_copy(update={"score": "sum"})  # `label_nll` sums over a label's tokens
    elif isinstance(corpus, Corpus) and corpus.paper_lists and "score" not in options.model_fields_set:
        options = options.model_copy(update={"score": "mean"})  # the paper's protocol
    default_descriptions = {}
    if _DEFAULT_DESCRIPTIONS_KEY in config:
        default_descriptions = parse_section(RootModel[dict[str, str]], config, _DEFAULT_DESCRIPTIONS_KEY).root
    splits = corpus.load_splits(config["task"], options.split)
    return TaggingTaskData(config["task"], splits, options, default_descriptions)
