"""The schema of the key `data_set` in a classification task's YAML file. This module reads no data."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, PositiveInt, Tag, model_validator

from lm_eval_structured.config.task_registry import resolve_extends
from lm_eval_structured.data.classification.label_config import LabelConfig, parse_labels
from lm_eval_structured.data.classification.table_sources import FileSource, HubSource
from lm_eval_structured.data.storage.files import DataFile
from lm_eval_structured.data.storage.hub import HubSplit

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")  # a column's name in braces


def _get_source_type(source: Any) -> str:
    if isinstance(source, HubSource) or (isinstance(source, dict) and "hub" in source):
        return "hub"
    return "files"


DatasetSource = Annotated[
    Annotated[HubSource, Tag("hub")] | Annotated[FileSource, Tag("files")], Discriminator(_get_source_type)
]
Labels = Annotated[dict[str, LabelConfig], BeforeValidator(parse_labels)]
SplitNames = Annotated[tuple[str, ...], Field(min_length=1)]
Template = Annotated[str, Field(pattern=PLACEHOLDER.pattern)]


class DatasetConfig(BaseModel):
    """A classification dataset: its source, splits, labels and descriptions. The field names are YAML keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    citation: str = ""
    licence: str = ""
    tags: tuple[str, ...] = ()  # the dataset's properties, as listed in docs/datasets.md
    group: str  # the similarity group; empty for a user's table that is specified with --metadata
    main_metric: Literal["auc", "acc", "weighted_f1"] = "auc"

    source: DatasetSource
    evaluation: SplitNames  # the source splits from which evaluation texts are sampled
    training: SplitNames  # the source splits for meta-tuning and few-shot examples
    reserved: PositiveInt | None = None  # how many evaluation texts are excluded from training; None means all
    text: Template = "{text}"  # builds a row's text from its columns

    label_column: str = "label"
    label_pattern: re.Pattern[str] | None = None  # each match in a cell is a label; by default the cell is one label
    renamed: dict[str, str] = {}  # source label -> task label
    dropped: tuple[str, ...] | Literal["others"] = ()  # the source labels to ignore; "others" means all unlisted ones
    is_multi_label: bool = False
    none_label: str | None = None  # the class of texts that have none of `labels`; it has no descriptions
    label_configs: Labels = Field(alias="labels")
    # Further descriptions of each label, with `{column}` placeholders. Only meta-tuning uses them.
    training_templates: dict[str, tuple[Template, ...]] = {}

    @property
    def files(self) -> list[DataFile | HubSplit]:
        """All files of the source, starting with those of the evaluation splits."""
        splits = dict.fromkeys([*self.evaluation, *self.training, *self.source.splits])
        return list(dict.fromkeys(file for split in splits for file in self.source.get_files(split)))

    @property
    def questions(self) -> dict[str, tuple[str, ...]]:
        """The Yes/No questions of each label."""
        return {label: config.questions for label, config in self.label_configs.items()}

    @property
    def is_user_table(self) -> bool:
        """Whether the source is a user's table, whose labels are matched regardless of case and whitespace."""
        return isinstance(self.source, FileSource) and self.source.format == "table"

    @property
    def labels_by_source_label(self) -> dict[str, str]:
        """The task's label for each source label that is not dropped, including `none_label`."""
        return {name: name for name in self._classes if name not in self.renamed.values()} | self.renamed

    @property
    def _classes(self) -> list[str]:
        return [*self.label_configs] if self.none_label is None else [*self.label_configs, self.none_label]

    @model_validator(mode="before")
    @classmethod
    def _resolve_inheritance(cls, fields: Any) -> Any:
        return resolve_extends(fields) if isinstance(fields, dict) else fields

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        if unknown := {*self.evaluation, *self.training} - set(self.source.splits):
            raise ValueError(f"the source has no split {', '.join(sorted(unknown))}")
        if self.reserved is None and set(self.evaluation) & set(self.training):
            raise ValueError("`evaluation` and `training` share a split, so `reserved` must give the task's size")
        return self

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.none_label in self.label_configs:
            raise ValueError("`none_label` has no descriptions, so it cannot be one of `labels`")
        unknown = set(self.renamed.values()) - set(self._classes)
        unknown |= self.training_templates.keys() - self.label_configs.keys()
        if unknown:
            raise ValueError(f"not among `labels`: {', '.join(sorted(unknown))}")
        if unreachable := set(self._classes) - set(self.labels_by_source_label.values()):
            raise ValueError(f"`renamed` leaves no texts for {', '.join(sorted(unreachable))}")
        if self.dropped != "others" and (conflicting := set(self.dropped) & set(self.labels_by_source_label)):
            raise ValueError(f"both kept and dropped: {', '.join(sorted(conflicting))}")
        return self
