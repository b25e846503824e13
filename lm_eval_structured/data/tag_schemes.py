"""Span tag notations, and heuristics that distinguish span tags from plain labels."""

import re
from collections import Counter
from typing import Literal

from lm_eval_structured.data.bio import OUTSIDE

Scheme = Literal["spans", "plain"]

_UNTYPED_SPAN = "SPAN"  # the type of a bare `B` or `I`
_PREFIXED_TAG = re.compile(r"(?P<position>[BIMESLUbimeslu])[-_](?P<type>[^-].*)")
_SUFFIXED_TAG = re.compile(r"(?P<type>.+)[-_](?P<position>[BIES])")
_MIN_OUTSIDE_FRACTION = 0.2  # where `O` is an ordinary part-of-speech tag, a smaller fraction of words has it


def normalize_span_tag(tag: str) -> str | None:
    """Return `tag` as `O` or in the notation `B-PER`, or None if it is not a span tag."""
    if tag.upper() == OUTSIDE:
        return OUTSIDE
    if match := _PREFIXED_TAG.fullmatch(tag) or _SUFFIXED_TAG.fullmatch(tag):
        return f"{match['position'].upper()}-{match['type']}"
    return None


def normalize_bare_tag(tag: str) -> str:
    """Return the span tag for `O`, a position without a type (`B`), or a type without a position (`PER`)."""
    if tag.upper() == OUTSIDE:
        return OUTSIDE
    if tag in ("B", "I", "E", "S"):
        return f"{tag}-{_UNTYPED_SPAN}"
    return f"I-{tag}"


def has_span_tags(tag_counts: Counter[str]) -> bool:
    """Return whether span tags are most of the occurrences, or typed span tags at least half of the distinct tags."""
    span_tags = [tag for tag in tag_counts if normalize_span_tag(tag)]
    num_typed_tags = sum(tag.upper() != OUTSIDE for tag in span_tags)
    if num_typed_tags == 0:
        return False
    num_occurrences = sum(tag_counts[tag] for tag in span_tags)
    return 2 * num_occurrences > tag_counts.total() or 2 * num_typed_tags >= len(tag_counts)


def has_frequent_outside_tag(tag_counts: Counter[str]) -> bool:
    """Return whether `O` is frequent enough to mean "outside any span"."""
    num_outside = tag_counts[OUTSIDE] + tag_counts[OUTSIDE.lower()]
    return num_outside >= _MIN_OUTSIDE_FRACTION * tag_counts.total()
