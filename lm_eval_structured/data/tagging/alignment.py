"""Alignment of a parallel corpus, so that every language holds out and evaluates the same sentences."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from lm_eval_structured.data.readers.text_io import read_text
from lm_eval_structured.utils.errors import UserError

# The order that all languages share: that of the `# sent_id` comments, or [start, stop) ranges of a file's sentences.
type Alignment = Literal["sent_id"] | tuple[tuple[int, int], ...]

_SENTENCE_ID = re.compile(r"\n# sent_id = (\S+)")


def align_sentences(file: Path, alignment: Alignment, num_sentences: int) -> list[int]:
    """Return the indices of the `num_sentences` sentences of `file`, in the order that `alignment` specifies."""
    if alignment == "sent_id":
        sentence_ids = _SENTENCE_ID.findall("\n" + read_text(file))
        indices = sorted(range(len(sentence_ids)), key=sentence_ids.__getitem__)
    else:
        indices = [index for start, stop in alignment for index in range(start, stop)]
    if sorted(indices) != list(range(num_sentences)):
        raise UserError(f"{file}: `alignment` must cover each of its {num_sentences} sentences exactly once.")
    return indices


def shuffle_indices(indices: Sequence[int]) -> list[int]:
    """Return `indices` in a fixed random order, which depends only on their count."""
    generator = random.Random(0)  # unlike `shuffle`, `random()` is stable across Python versions
    return sorted(indices, key=lambda _: generator.random())
