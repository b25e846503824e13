"""Parses the tags in a freely generated completion and aligns them to the sentence, without using the gold tags."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lm_eval_structured.methods.tagging.schema import TagSet

_MARKUP_CHARACTERS = '`*"'  # the Markdown and quotation marks that chat models put around an answer
_TAGGED_WEIGHT = 10_000  # in the alignment, one word with a tag outweighs all words without one


class ParsedTags(NamedTuple):
    tags: list[str | None]  # None for a word whose tag is missing or invalid
    is_well_formed: bool  # all words occur once, in order and with a valid tag, and no other word is tagged
    is_incomplete: bool  # the completion ends before the sentence does


class _CompletionWord(NamedTuple):
    """A whitespace-delimited word of the completion, and its label, which may itself contain spaces."""

    text: str  # without the delimiter and the label
    tag: str | None


def parse_tags(completion: str, words: Sequence[str], tag_set: TagSet) -> ParsedTags:
    """Return the tag that `completion` gives to each of `words`."""
    # A word that contains spaces has several parts, and only the last part carries the tag.
    parts: list[str] = []
    last_part_indices = []
    for word in words:
        parts += _split_word(word)
        last_part_indices.append(len(parts) - 1)
    completion_words = _split_completion(completion, set(parts), tag_set)
    alignment = _align_parts(parts, completion_words)
    tag_indices = [alignment[part_index] for part_index in last_part_indices]
    tags = [None if index is None else completion_words[index].tag for index in tag_indices]

    matched_indices = [index for index in alignment if index is not None]
    is_contiguous = len(matched_indices) == len(parts) and matched_indices[-1] - matched_indices[0] < len(parts)
    num_tagged = sum(word.tag is not None for word in completion_words)
    return ParsedTags(
        tags,
        is_well_formed=is_contiguous and None not in tags and num_tagged == len(words),
        is_incomplete=any(tags) and tags[-1] is None and matched_indices[-1] >= len(completion_words) - 2,
    )


def _split_word(word: str) -> list[str]:
    """Split `word` at whitespace. If `word` ends in whitespace, append an empty part to carry the tag."""
    return [*word.split(), ""] if word[-1].isspace() else word.split()


def _split_completion(completion: str, expected_parts: set[str], tag_set: TagSet) -> list[_CompletionWord]:
    """Split `completion` into words and tags. Markup is stripped from a word unless it is in `expected_parts`."""
    labels_by_name = dict(zip(tag_set.names, tag_set.labels, strict=True))
    parts, names = _build_alternation(expected_parts), _build_alternation(labels_by_name)
    tagged_word = rf"({parts}|\S+){re.escape(tag_set.delimiter)}({names})[{_MARKUP_CHARACTERS}]*(?!\S)"
    words: list[_CompletionWord] = []
    for match in re.finditer(rf"{tagged_word}|\S+", completion):
        if match[0] == "Context:" and match[0] not in expected_parts and any(word.tag for word in words):
            break  # the model has started to generate another sentence
        text = match[1] or (match[0] if match[0] in expected_parts else match[0].rpartition(tag_set.delimiter)[0])
        if text not in expected_parts:
            text = text.removeprefix("Tagged:").lstrip(_MARKUP_CHARACTERS)
        words.append(_CompletionWord(text, labels_by_name.get(match[2])))
    return words


def _build_alternation(strings: Iterable[str]) -> str:
    """Return a regular expression that matches any of `strings`, and tries longer ones first."""
    return "|".join(map(re.escape, sorted(strings, key=len, reverse=True)))


def _align_parts(parts: Sequence[str], words: Sequence[_CompletionWord]) -> list[int | None]:
    """Return, for each of `parts`, the index of its match in `words`, or None.

    The matches form the common subsequence of maximum weight. A tie goes to the earliest words.
    """
    weights = [_TAGGED_WEIGHT if word.tag else 1 for word in words]
    # `table[row][column]` is the maximum weight for `parts[row:]` and `words[column:]`.
    table = [[0] * (len(words) + 1) for _ in range(len(parts) + 1)]
    for row in reversed(range(len(parts))):
        current_row, next_row = table[row], table[row + 1]
        for column in reversed(range(len(words))):
            match_weight = next_row[column + 1] + weights[column] if words[column].text == parts[row] else 0
            current_row[column] = max(match_weight, next_row[column], current_row[column + 1])
    alignment: list[int | None] = [None] * len(parts)
    row = column = 0
    while table[row][column]:
        if words[column].text == parts[row] and table[row][column] == table[row + 1][column + 1] + weights[column]:
            alignment[row] = column
            row, column = row + 1, column + 1
        elif table[row][column] == table[row + 1][column]:
            row += 1
        else:
            column += 1
    return alignment
