"""Conversion of a source's rows to labeled records, with validation against the dataset's config."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lm_eval_structured.data.classification.dataset_config import PLACEHOLDER, DatasetConfig
from lm_eval_structured.data.readers.table import normalize_name
from lm_eval_structured.utils.errors import UserError, format_names


class Records(NamedTuple):
    """The rows of one or more splits in source order, stored by column."""

    columns: dict[str, list[str]]
    labels: list[tuple[str, ...] | None]  # None if `DatasetConfig.dropped` excludes every label of the row

    def fill_template(self, index: int, template: str) -> str:
        """Replace each `{column}` in `template` with that column's value in the row at `index`."""
        return PLACEHOLDER.sub(lambda match: self.columns[match[1]][index], template).strip()


def read_records(task: str, dataset_config: DatasetConfig, splits: Sequence[str]) -> Records:
    """Read the labels of `splits`, and every column that a template of `dataset_config` uses."""
    templates = [
        dataset_config.text,
        *(template for group in dataset_config.training_templates.values() for template in group),
    ]
    required_columns = [dataset_config.label_column, *PLACEHOLDER.findall("".join(templates))]
    columns: dict[str, list[str]] = {name: [] for name in required_columns}
    labels_by_cell: dict[str, tuple[str, ...] | None] = {}
    declared_names: set[str] = set()
    for table in (
        table for split in splits for table in dataset_config.source.read_tables(task, split, columns.keys())
    ):
        if class_names := table.class_names.get(dataset_config.label_column):
            _check_labels_are_known(task, dataset_config, class_names, str(table.file))
            _check_labels_are_present(task, dataset_config, class_names, str(table.file))
            declared_names.update(class_names)
        if not table.row_numbers:
            continue
        if missing := columns.keys() - table.columns.keys():
            available = f"It has {format_names(table.columns)}."
            raise UserError(f"{table.format_location(0)}: {task} needs the column {format_names(missing)}. {available}")
        for index, cell in enumerate(table.columns[dataset_config.label_column]):
            if cell not in labels_by_cell:
                labels_by_cell[cell] = _parse_labels(task, dataset_config, cell, table.format_location(index))
        for name, cells in columns.items():
            cells += table.columns[name]
    # Without this check, a misspelled label would be dropped silently.
    if splits and dataset_config.dropped == "others" and not declared_names:
        source_labels = {name for cell in labels_by_cell for name in _parse_source_labels(dataset_config, cell)}
        _check_labels_are_present(task, dataset_config, source_labels, f"The split {format_names(splits)}")
    return Records(columns, [labels_by_cell[cell] for cell in columns[dataset_config.label_column]])


def _parse_labels(task: str, dataset_config: DatasetConfig, cell: str, location: str) -> tuple[str, ...] | None:
    """Return the task's labels in `cell`, in config order, or None if all of them are dropped."""
    source_names = _parse_source_labels(dataset_config, cell)
    _check_labels_are_known(task, dataset_config, source_names, location)
    names = dataset_config.labels_by_source_label
    kept = {names[name] for name in source_names if name in names}
    if len(kept) > 1 and not dataset_config.is_multi_label:
        raise UserError(f"{location}: `{cell}` contains several labels, but {task} does not set `is_multi_label`.")
    return tuple(label for label in dataset_config.label_configs if label in kept) if kept else None


def _parse_source_labels(dataset_config: DatasetConfig, cell: str) -> list[str]:
    """Return the labels in `cell` before `renamed` and `dropped` are applied."""
    matches = dataset_config.label_pattern.finditer(cell) if dataset_config.label_pattern else ()
    names = [match[match.lastindex or 0] for match in matches] or [cell]
    if dataset_config.is_user_table:
        return [_resolve_spelling(dataset_config, name.strip()) for name in names]
    return names


def _resolve_spelling(dataset_config: DatasetConfig, name: str) -> str:
    """Return the configured label that equals `name` up to case and whitespace, if it is unique, or else `name`."""
    known = list(dataset_config.labels_by_source_label)
    if dataset_config.dropped != "others":
        known += dataset_config.dropped
    matches = [known_name for known_name in known if normalize_name(known_name) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else name


def _check_labels_are_known(
    task: str, dataset_config: DatasetConfig, source_names: Collection[str], location: str
) -> None:
    if dataset_config.dropped != "others":
        known = {*dataset_config.labels_by_source_label, *dataset_config.dropped}
        if unknown_labels := set(source_names) - known:
            if unknown_labels == {""}:
                raise UserError(f"{location}: the label is empty.")
            raise UserError(
                f"{location}: {task} does not list the label {format_names(unknown_labels)}, "
                f"only {format_names(known)}. Each label needs a description."
            )


def _check_labels_are_present(
    task: str, dataset_config: DatasetConfig, source_names: Collection[str], location: str
) -> None:
    if missing_labels := dataset_config.labels_by_source_label.keys() - set(source_names):
        raise UserError(f"{location} lacks the label {format_names(missing_labels)}, which {task} lists.")
