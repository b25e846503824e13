"""Conversion of span tags in any notation to BIO, and checks that reject ambiguous tags."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from lm_eval_structured.data.bio import OUTSIDE, convert_to_bio
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.readers.table import normalize_name
from lm_eval_structured.data.tag_schemes import (
    Scheme,
    has_frequent_outside_tag,
    has_span_tags,
    normalize_bare_tag,
    normalize_span_tag,
)
from lm_eval_structured.utils.errors import UserError, format_names

type TagLocator = Callable[[str], str]  # returns the file and line of a tag's first occurrence

_PLAIN_ADVICE = "or set the option `scheme` to `plain` to read every tag as a separate label."


def convert_tags(sentences: list[Sentence], scheme: Scheme | None, locate_tag: TagLocator) -> list[Sentence]:
    """Return `sentences` with span tags in BIO. Plain labels are unchanged. A `scheme` of None is inferred."""
    if scheme == "plain":
        return sentences
    tag_counts = _count_tags(sentences)
    if has_span_tags(tag_counts):
        span_tags = {tag: _require_span_tag(tag, locate_tag) for tag in tag_counts}
    elif scheme == "spans":
        span_tags = {tag: normalize_bare_tag(tag) for tag in tag_counts}
    else:
        reject_spelling_variants({tag: tag for tag in tag_counts}, locate_tag)
        return sentences
    reject_spelling_variants(
        {span_tag[2:]: tag for tag, span_tag in span_tags.items() if span_tag != OUTSIDE}, locate_tag
    )
    return [Sentence(words, convert_to_bio([span_tags[tag] for tag in tags])) for words, tags in sentences]


def reject_ambiguous_scheme(sentences: Sequence[Sentence], locate_tag: TagLocator) -> None:
    """Reject tags such as `PER PER O`, which could be either plain labels or span tags without `B-` and `I-`."""
    tag_counts = _count_tags(sentences)
    bare_tags = [tag for tag in tag_counts if tag.upper() != OUTSIDE]
    if bare_tags and has_frequent_outside_tag(tag_counts) and not has_span_tags(tag_counts):
        raise UserError(
            f"{locate_tag(bare_tags[0])}: the tag `O` suggests spans, but `{bare_tags[0]}` does not have the form "
            "`B-PER`. Set the option `scheme` to `spans`, which are scored by f1, or to `plain`, for accuracy."
        )


def reject_suspected_header(sentences: Sequence[Sentence], locate_tag: TagLocator) -> None:
    """Reject a file if only its first tag has lower-case letters, since that line may be a title or a header."""
    tag_counts = _count_tags(sentences)
    first_tag, *other_tags = tag_counts
    if tag_counts[first_tag] > 1 or first_tag == first_tag.upper() or normalize_span_tag(first_tag):
        return
    if "".join(other_tags).isupper():
        raise UserError(
            f"{locate_tag(first_tag)}: `{first_tag}` is unlike the other tags, so this seems to be a title or a "
            f"header. Remove the line, name the columns `word` and `tag`, {_PLAIN_ADVICE}"
        )


def reject_spelling_variants(tags_by_name: dict[str, str], locate_tag: TagLocator) -> None:
    """Reject two labels or span types that differ only in case, whitespace or Unicode normalization.

    `tags_by_name` maps each label or span type to a tag that `locate_tag` can find in the file.
    """
    first_spellings: dict[str, str] = {}
    for name, tag in tags_by_name.items():
        first_spelling = first_spellings.setdefault(normalize_name(name), name)
        if first_spelling != name:
            raise UserError(
                f"{locate_tag(tag)}: {format_names([first_spelling, name])} differ only in case, whitespace or Unicode "
                f"normalization. Use one spelling, {_PLAIN_ADVICE}"
            )


def _require_span_tag(tag: str, locate_tag: TagLocator) -> str:
    if span_tag := normalize_span_tag(tag):
        return span_tag
    raise UserError(
        f"{locate_tag(tag)}: most tags mark spans, as `O` and `B-PER` do, but `{tag}` does not. "
        f"Correct it, {_PLAIN_ADVICE}"
    )


def _count_tags(sentences: Iterable[Sentence]) -> Counter[str]:
    return Counter(tag for sentence in sentences for tag in sentence.tags)
