"""A classification task: its options, dataset, evaluation sample, few-shot examples and signature."""

import re
import sys
from collections.abc import Mapping
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from more_itertools import map_reduce
from pydantic import Field

from lm_eval_structured.config.options import TaskOptions, parse_section
from lm_eval_structured.config.signature import compute_fingerprint, format_signature
from lm_eval_structured.config.task_registry import DEFAULT_SIZE
from lm_eval_structured.data.classification.dataset_config import PLACEHOLDER, DatasetConfig
from lm_eval_structured.data.classification.fewshot_split import load_fewshot_split
from lm_eval_structured.data.classification.labels_file import read_labels_file
from lm_eval_structured.data.classification.splits import load_evaluation_texts
from lm_eval_structured.data.classification.table_sources import FileSource
from lm_eval_structured.data.readers.table_header import LABEL_COLUMN, TEXT_COLUMN
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING
from lm_eval_structured.data.storage.files import LocalFile
from lm_eval_structured.methods.classification.descriptions import build_question_set, select_descriptions
from lm_eval_structured.methods.classification.fewshot_sampler import sample_examples
from lm_eval_structured.methods.classification.schema import Example, Family, Mode, PromptName, QuestionSet
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.gc_control import pause_gc

_CUSTOM_TASK_OPTIONS = ("test", "train", "labels", "text_column", "label_column", "multi_label", "encoding")
_LABEL_LIST_ITEM = re.compile(r"[^,;|\s][^,;|\n]*")  # one label in a cell that lists several


class ClassificationOptions(TaskOptions):
    """The options under the key `zsc` (zero-shot classification)."""

    key: ClassVar[str] = "zsc"
    path_options: ClassVar[tuple[str, ...]] = ("test", "train", "labels")

    size: Annotated[int, Field(ge=1)] | Literal["all"] = Field(DEFAULT_SIZE, description="a number of texts or `all`")
    split: str | None = Field(None, description="the name of a split")
    test: str | None = Field(None, description="the path of a table")
    train: str | None = Field(None, description="the path of a table")
    labels: str | None = Field(None, description="the path of a YAML file")
    text_column: str | None = Field(None, description="a column's name, or a text with such names in braces")
    label_column: str | None = Field(None, description="a column's name")
    multi_label: bool | None = Field(None, description="`true` or `false`")
    encoding: str | None = Field(None, description="a name such as `cp1252`")
    prompt: PromptName | None = Field(None, description="`default` or `unifiedqa`")
    mode: Mode = Field("score", description="`score`, `choice` or `generate`")


def resolve_dataset_config(config: Mapping[str, Any], options: ClassificationOptions) -> DatasetConfig:
    """Return the dataset of the task `config`: its `data_set` section, or else the tables that `options` name.

    No text is read.
    """
    task_name = config["task"]
    if "data_set" in config:
        options.warn_unused_options(task_name, _CUSTOM_TASK_OPTIONS, "zsc_custom")
        return parse_section(DatasetConfig, config, "data_set")
    if not options.test or not options.labels:
        raise UserError(f"{task_name} needs your table and its labels: --metadata zsc.test=FILE zsc.labels=labels.yaml")
    splits = {"test": LocalFile(file=Path(options.test))}
    if options.train:
        splits["train"] = LocalFile(file=Path(options.train))
    text_template = options.text_column or TEXT_COLUMN
    if not PLACEHOLDER.search(text_template):
        text_template = f"{{{text_template}}}"
    num_evaluated = sys.maxsize if options.size == "all" else options.size
    return DatasetConfig(
        group="",
        source=FileSource(splits=dict(splits), encoding=options.encoding or DEFAULT_ENCODING),
        evaluation=("test",),
        training=("train" if options.train else "test",),
        reserved=None if options.train else num_evaluated,
        text=text_template,
        label_column=options.label_column or LABEL_COLUMN,
        label_pattern=_LABEL_LIST_ITEM if options.multi_label else None,
        is_multi_label=bool(options.multi_label),
        none_label="" if options.multi_label else None,
        labels=read_labels_file(LocalFile(file=Path(options.labels)).locate(task_name)),
    )


class ClassificationTaskData:
    """The texts, label descriptions and few-shot examples of one classification task."""

    def __init__(self, name: str, dataset_config: DatasetConfig, options: ClassificationOptions) -> None:
        if options.mode == "choice" and dataset_config.is_multi_label:
            raise UserError(f"A text of {name} can have several labels, but zsc.mode=choice selects one.")
        self.name = name
        self.dataset_config = dataset_config
        self.options = options
        self.splits = dataset_config.evaluation if options.split is None else (options.split,)
        self.descriptions = select_descriptions(dataset_config.label_configs, options.mode)  # for a language model
        self.texts = load_evaluation_texts(name, dataset_config, options.split, options.size)
        # Cached, because they read the training split, and both the requests and the signature need them.
        self.get_fewshot_split = cache(partial(load_fewshot_split, name, dataset_config, self.texts))
        self.get_question_set = cache(self._build_question_set)

    def build_signature(
        self, version: object, num_fewshot: int, seed: int, prompt: str | None = None, family: Family = "lm"
    ) -> str:
        """Format every task setting that can change the score. `prompt` names the prompt format that was used."""
        config, mode = self.dataset_config, self.options.mode
        texts = self.get_fewshot_split(num_fewshot).evaluated
        demonstrations = "none"
        if num_fewshot:
            demonstrations = f"sampled-{seed}-{compute_fingerprint(self.get_question_set(num_fewshot, seed).examples)}"
        descriptions = map_reduce(select_descriptions(config.label_configs, mode, family), itemgetter(0), itemgetter(1))
        optional_fields = {} if mode == "score" else {"mode": mode}
        return format_signature(
            task=self.name,
            version=version,
            data=compute_fingerprint(texts),
            split="+".join(self.splits),
            size=len(texts),
            demonstrations=demonstrations,
            shots=num_fewshot,
            labels=compute_fingerprint([descriptions, config.none_label, config.is_multi_label, config.main_metric]),
            prompt=prompt or self.options.prompt or "default",
            **optional_fields,
        )

    def _build_question_set(self, num_fewshot: int, seed: int) -> QuestionSet:
        labels = self.dataset_config.label_configs
        examples: tuple[Example, ...] = ()
        if num_fewshot:
            candidates = self.get_fewshot_split(num_fewshot).candidates
            examples = tuple(islice(sample_examples(candidates, labels, self.options.mode, seed), num_fewshot))
        if len(examples) < num_fewshot:
            raise UserError(
                f"{self.name} has {len(examples)} few-shot examples outside the evaluated texts, fewer than "
                f"--num_fewshot {num_fewshot}. Reduce --num_fewshot or the option zsc.size."
            )
        return build_question_set(labels, self.options.mode, examples, self.options.prompt, self.dataset_config.group)


@pause_gc()
def load_classification_task_data(config: Mapping[str, Any]) -> ClassificationTaskData:
    """Load the task `config`, which comes from lm-eval or `read_task_config`. Its `metadata` overrides options."""
    options = ClassificationOptions.from_task_config(config)
    return ClassificationTaskData(config["task"], resolve_dataset_config(config, options), options)
