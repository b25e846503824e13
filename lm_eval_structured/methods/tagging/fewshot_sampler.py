"""Samples demonstrations for the tasks and settings that the published lists of Blevins et al. do not cover."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

from lm_eval_structured.data.readers.conll import Sentence

_NUM_CANDIDATES = 100  # sentences compared per demonstration; comparing all would make every run identical
_LENGTH_QUANTILE = 0.9  # a sentence above this quantile of the lengths is selected only if no candidate is shorter


def sample_demonstrations(sentences: Sequence[Sentence], seed: str) -> Iterator[Sentence]:
    """Yield each distinct sentence once, in a random order in which the first few sentences cover all labels."""
    remaining = list(dict.fromkeys(sentences))
    random.Random(seed).shuffle(remaining)
    lengths = sorted(len(sentence.words) for sentence in remaining)
    length_threshold = lengths[int(_LENGTH_QUANTILE * len(lengths))] if lengths else 0
    uncovered_tags = {tag for sentence in remaining for tag in sentence.tags}

    def compute_priority(sentence: Sentence) -> tuple[int, int]:
        return -max(len(sentence.words), length_threshold), len(uncovered_tags.intersection(sentence.tags))

    while uncovered_tags:
        candidates = (sentence for sentence in remaining if not uncovered_tags.isdisjoint(sentence.tags))
        selected = max(islice(candidates, _NUM_CANDIDATES), key=compute_priority)
        uncovered_tags.difference_update(selected.tags)
        remaining.remove(selected)
        yield selected
    # Sentences whose words all have the same tag, such as headings, are poor demonstrations and come last.
    yield from sorted(remaining, key=lambda sentence: len(set(sentence.tags)) == 1)
