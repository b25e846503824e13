"""The BIO scheme for spans."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

OUTSIDE = "O"
_START_PREFIXES, _END_PREFIXES = {"B", "S", "U"}, {"E", "L", "S", "U"}


class Span(NamedTuple):
    type: str
    start: int
    stop: int


def build_bio_labels(types: Sequence[str]) -> tuple[str, ...]:
    """Return `O`, followed by the `B-` and `I-` label of each span type in `types`."""
    return OUTSIDE, *(f"{prefix}-{span_type}" for span_type in types for prefix in "BI")


def can_follow(label: str, previous: str | None) -> bool:
    """Return whether BIO allows `label` after `previous`, which is None at the start of a sentence."""
    return not label.startswith("I-") or previous in (label, f"B-{label[2:]}")


def convert_to_bio(tags: Sequence[str]) -> tuple[str, ...]:
    """Convert one sentence's `tags` from IOB1, BIO, BIOES or BILOU to BIO."""
    return tuple(map(_convert_tag, tags, [OUTSIDE, *tags], strict=False))


def find_spans(tags: Sequence[str]) -> list[Span]:
    """Return the spans that `tags` mark, as word indices with an exclusive `stop`."""
    spans: list[Span] = []
    for index, tag in enumerate(convert_to_bio(tags)):
        if tag.startswith("I-"):
            spans[-1] = Span(tag[2:], spans[-1].start, index + 1)
        elif tag != OUTSIDE:
            spans.append(Span(tag[2:], index, index + 1))
    return spans


@lru_cache(maxsize=10_000)
def _convert_tag(tag: str, previous: str) -> str:
    """Convert `tag` to BIO, given the `previous` tag. As in conlleval, an `I-X` outside a span starts one."""
    if tag == OUTSIDE:
        return tag
    (prefix, _, span_type), (previous_prefix, _, previous_type) = tag.partition("-"), previous.partition("-")
    is_open = previous != OUTSIDE and previous_prefix not in _END_PREFIXES and previous_type == span_type
    return f"I-{span_type}" if is_open and prefix not in _START_PREFIXES else f"B-{span_type}"
