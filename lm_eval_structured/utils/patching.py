"""Temporary replacement of instance attributes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

_ABSENT = object()


class Patch(NamedTuple):
    target: Any
    attribute: str
    value: Any


@contextmanager
def apply_patches(patches: Sequence[Patch]) -> Iterator[None]:
    """Set the instance attributes that `patches` name, and restore their previous state on exit."""
    originals = [(target, attribute, vars(target).get(attribute, _ABSENT)) for target, attribute, _ in patches]
    for target, attribute, value in patches:
        vars(target)[attribute] = value
    try:
        yield
    finally:
        for target, attribute, original in originals:
            if original is _ABSENT:
                vars(target).pop(attribute, None)  # two patches may have the same target and attribute
            else:
                vars(target)[attribute] = original
