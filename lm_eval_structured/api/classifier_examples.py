"""Reads and selects the few-shot examples of a `Classifier`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from lm_eval_structured.api.base import DEFAULT_NUM_FEWSHOT, validate_count
from lm_eval_structured.data.classification.label_config import LabelConfig
from lm_eval_structured.data.classification.splits import Text
from lm_eval_structured.data.readers.table import normalize_name
from lm_eval_structured.data.readers.table_header import LABEL_COLUMN, TEXT_COLUMN
from lm_eval_structured.data.readers.table_loader import read_table
from lm_eval_structured.methods.classification.fewshot_sampler import sample_examples
from lm_eval_structured.methods.classification.schema import Example, Mode
from lm_eval_structured.utils.errors import UserError, format_names

type ExamplesArgument = str | Path | Iterable[tuple[str, str]]


def select_examples(
    examples: ExamplesArgument | None, shots: int | None, labels: Mapping[str, LabelConfig], mode: Mode
) -> tuple[Example, ...]:
    """Return up to `shots` of `examples` for the prompts of `mode`.

    By default, all pairs are used. A file gives ten examples, or in choice mode at least one for each label.
    """
    validate_count("shots", shots)
    if examples is None:
        if shots:
            raise UserError(f"`shots` is {shots}, but there are no `examples`.")
        return ()
    if isinstance(examples, str | Path):
        candidates = _read_examples(Path(examples), labels)
        if shots is None:
            shots = max(DEFAULT_NUM_FEWSHOT, len(labels)) if mode == "choice" else DEFAULT_NUM_FEWSHOT
    else:
        candidates = _parse_examples(examples, labels)
        if mode == "choice" and (shots is None or shots >= len(candidates)):
            return tuple(Example(text, labels[label].name, is_yes=True) for _, text, (label,) in candidates)
    selected = tuple(islice(sample_examples(candidates, labels, mode, seed=0), shots))
    if candidates and shots != 0 and not selected:
        raise UserError("Yes/No examples are drawn in pairs, so `examples` needs texts of at least two labels.")
    return selected


def _read_examples(file: Path, labels: Mapping[str, LabelConfig]) -> list[Text]:
    if not file.is_file():
        raise UserError(f"The examples {file} are not a file.")
    try:
        table = read_table(file, [TEXT_COLUMN, LABEL_COLUMN])
    except UserError as error:
        raise UserError(
            f"{error} For `examples`, no option sets the encoding or the columns: use UTF-8, `text` and `label`."
        ) from None
    texts = []
    for index, (text, label) in enumerate(zip(table.columns[TEXT_COLUMN], table.columns[LABEL_COLUMN], strict=True)):
        location = table.format_location(index)
        if not text.strip():
            raise UserError(f"{location}: the example has no text.")
        texts.append(Text(index, text.strip(), (_resolve_label(label, labels, location),)))
    return texts


def _parse_examples(examples: Iterable[tuple[str, str]], labels: Mapping[str, LabelConfig]) -> list[Text]:
    texts = []
    for index, example in enumerate(examples):
        location = f"Example {index + 1}"
        is_pair = isinstance(example, Sequence) and not isinstance(example, str) and len(example) == 2
        if not is_pair or not isinstance(example[0], str) or not example[0].strip():
            raise UserError(f"{location} must be a pair of a non-empty text and a label, not {example!r}.")
        texts.append(Text(index, example[0].strip(), (_resolve_label(example[1], labels, location),)))
    return texts


def _resolve_label(name: str, labels: Mapping[str, LabelConfig], location: str) -> str:
    """Return the key of `labels` that equals `name`, or else the only one that does up to case and whitespace."""
    if isinstance(name, Hashable) and name in labels:
        return name
    matches = [label for label in labels if normalize_name(str(label)) == normalize_name(str(name))]
    if len(matches) != 1:
        raise UserError(f"{location}: the label `{name}` is not one of {format_names(map(str, labels))}.")
    return matches[0]
