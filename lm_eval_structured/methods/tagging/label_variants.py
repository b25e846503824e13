"""Variants of how the labels appear in the prompt, after the ablations of Blevins et al.

`shuffled` permutes the labels, `proxy` replaces them with integers, and `words` with English words. `tags_only` omits
the words from the `Tagged:` line. `generate` keeps the labels, and selects unconstrained generation.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.utils.errors import UserError

Variant = Literal["original", "shuffled", "proxy", "words", "tags_only", "generate"]

_FIRST_PROXY_LABEL = 11
_ENGLISH_WORDS = {
    **{"ADJ": "adjective", "ADV": "adverb", "INTJ": "interjection", "NOUN": "noun", "PROPN": "proper noun"},
    **{"VERB": "verb", "ADP": "preposition", "AUX": "auxiliary verb", "CCONJ": "coordinating conjunction"},
    **{"DET": "determiner", "NUM": "number", "PART": "particle", "PRON": "pronoun"},
    **{"SCONJ": "subordinating conjunction", "PUNCT": "punctuation", "SYM": "symbol", "X": "other"},
    **{"PER": "person", "ORG": "organization", "LOC": "location", "MISC": "miscellaneous"},
    **{"ADJP": "adjective phrase", "ADVP": "adverb phrase", "CONJP": "conjunction phrase", "LST": "list marker"},
    **{"NP": "noun phrase", "PP": "prepositional phrase", "PRT": "particle", "SBAR": "subordinate clause"},
    **{"UCP": "unlike coordination", "VP": "verb phrase"},
}


def apply_variant(tag_set: TagSet, variant: Variant, label_words: Mapping[str, str]) -> TagSet:
    """Return `tag_set` as `variant` formats it. `label_words` overrides the English words of the variant `words`.

    In a BIO tag set, only the span types change: `O` and the prefixes `B-` and `I-` stay.
    """
    parts = [split_label(label, tag_set.is_bio) for label in tag_set.labels]
    types = list(dict.fromkeys(name for _, name in parts if name))
    match variant:
        case "shuffled":
            new_types = _derange_names(types)
        case "proxy":
            new_types = [str(value) for value in range(_FIRST_PROXY_LABEL, _FIRST_PROXY_LABEL + len(types))]
        case "words":
            new_types = _get_label_words(types, label_words)
        case _:
            return replace(tag_set, includes_words=variant != "tags_only")
    new_type_by_type = dict(zip(types, new_types, strict=True))
    return replace(tag_set, label_aliases=tuple(prefix + new_type_by_type.get(name, "") for prefix, name in parts))


def split_label(label: str, is_bio: bool) -> tuple[str, str]:
    """Split `label` into the prefix that every variant keeps, and the type that a variant replaces."""
    if not is_bio:
        return "", label
    if label == OUTSIDE:
        return label, ""
    return label[:2], label[2:]


def _derange_names(names: Sequence[str]) -> list[str]:
    """Permute `names` along one fixed random cycle, so that no name keeps its index."""
    if len(names) < 2:
        raise UserError(f"The variant `shuffled` needs at least two labels or span types, but got {len(names)}.")
    generator = random.Random(0)
    cycle = sorted(names, key=lambda _: generator.random())
    return [cycle[cycle.index(name) - 1] for name in names]


def _get_label_words(names: Sequence[str], label_words: Mapping[str, str]) -> list[str]:
    """Return the English word for each of `names`."""
    if unknown_names := label_words.keys() - set(names):
        raise UserError(
            f"structured.label_words names `{min(unknown_names)}`, but the task has only: {', '.join(names)}."
        )
    word_by_name = _ENGLISH_WORDS | dict(label_words)
    if missing := [name for name in names if name not in word_by_name]:
        raise UserError(f"The variant `words` has no word for {', '.join(missing)}. Pass structured.label_words.")
    words = [word_by_name[name] for name in names]
    if duplicates := [word for word in words if words.count(word) > 1]:
        raise UserError(
            f"Two labels have the word `{duplicates[0]}`. Give them distinct words in structured.label_words."
        )
    return words
