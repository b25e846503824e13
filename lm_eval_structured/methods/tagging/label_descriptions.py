"""Formats the definitions of labels that open a prompt with `structured.label_descriptions`."""

from collections.abc import Mapping

from more_itertools import map_reduce

from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.methods.tagging.label_variants import split_label
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.utils.errors import UserError, format_names

_OUTSIDE_DEFINITION = "a word outside any span"


def list_describable_names(tag_set: TagSet) -> list[str]:
    """Return the span types of `tag_set`, if it is BIO, and its labels."""
    types = [split_label(label, tag_set.is_bio)[1] for label in tag_set.labels]
    return list(dict.fromkeys(filter(None, [*types, *tag_set.labels])))


def format_label_descriptions(tag_set: TagSet, descriptions: Mapping[str, str]) -> str:
    """Return the lines that define the labels of `tag_set`, in its order, or "" if `descriptions` is empty.

    A key of `descriptions` is a label or a span type, and a label's own definition takes precedence over its type's.
    Labels appear under their aliases, and those with equal definitions share a line, as `B-PER, I-PER: a person`.
    """
    if not descriptions:
        return ""
    _validate_descriptions(tag_set, descriptions)
    if tag_set.is_bio:
        descriptions = {OUTSIDE: _OUTSIDE_DEFINITION, **descriptions}
    definitions = {}
    for label, name in zip(tag_set.labels, tag_set.names, strict=True):
        _, span_type = split_label(label, tag_set.is_bio)
        if definition := descriptions.get(label) or descriptions.get(span_type):
            definitions[name] = " ".join(definition.split())
    names_by_definition = map_reduce(definitions, definitions.__getitem__)
    lines = [f"{', '.join(names)}: {definition}\n" for definition, names in names_by_definition.items()]
    return "".join(["Labels:\n", *lines, "\n"])


def _validate_descriptions(tag_set: TagSet, descriptions: Mapping[str, str]) -> None:
    names = list_describable_names(tag_set)
    for name, definition in descriptions.items():
        if name not in names:
            raise UserError(
                f"`label_descriptions` defines `{name}`, which is neither a label nor a span type of the data. "
                f"It can define: {format_names(names)}."
            )
        if not definition.strip():
            raise UserError(f"`label_descriptions` has an empty definition for `{name}`.")
