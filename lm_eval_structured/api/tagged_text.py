"""The results of `Tagger.tag_text`. Every offset counts code points, as a Python slice does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lm_eval_structured.data.bio import find_spans


@dataclass(frozen=True)
class TaggedWord:
    text: str
    tag: str
    start_char: int
    end_char: int
    probability: float  # the model's probability of `tag`, given the sentence and the preceding tags


@dataclass(frozen=True)
class TextEntity:
    type: str
    text: str
    start_char: int
    end_char: int
    probability: float  # the product of its words' probabilities


@dataclass(frozen=True)
class TaggedText:
    text: str
    entities: list[TextEntity]  # empty unless the labels are BIO
    sentences: list[list[TaggedWord]]


def build_tagged_text(text: str, sentences: list[list[TaggedWord]], is_bio: bool) -> TaggedText:
    entities = [entity for sentence in sentences for entity in _find_entities(text, sentence)] if is_bio else []
    return TaggedText(text, entities, sentences)


def _find_entities(text: str, sentence: Sequence[TaggedWord]) -> list[TextEntity]:
    """Return the entities that the BIO tags of `sentence` mark in `text`."""
    entities = []
    for span in find_spans([word.tag for word in sentence]):
        words = sentence[span.start : span.stop]
        start, end = words[0].start_char, words[-1].end_char
        probability = math.prod(word.probability for word in words)
        entities.append(TextEntity(span.type, text[start:end], start, end, probability))
    return entities
