"""The sampler of Zhong et al. It draws a dataset, one of its descriptions, an answer and a text, each uniformly."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from lm_eval_structured.metatune.training_data import DescriptionTexts, hash_normalized_text
from lm_eval_structured.methods.classification.schema import Example
from lm_eval_structured.utils.errors import UserError

type DescriptionsByTask = Mapping[str, Sequence[DescriptionTexts]]


def draw_examples(descriptions_by_task: DescriptionsByTask, num_examples: int, seed: int) -> list[Example]:
    """Return all examples of a run. Every process, and a resumed run, draws the same list and uses a slice of it."""
    examples = list(islice(iterate_examples(descriptions_by_task, seed), num_examples))
    if len(examples) < num_examples:
        raise UserError(
            f"The datasets are exhausted after {len(examples):,} examples, because no pair of a description and a text "
            f"is repeated. This run needs {num_examples:,}: reduce --steps or --batch-size."
        )
    return examples


def iterate_examples(descriptions_by_task: DescriptionsByTask, seed: int) -> Iterator[Example]:
    """Yield examples without replacement, until every description has exhausted its Yes or its No texts."""
    generator = random.Random(seed)
    active_datasets = [
        [_LazyShuffler(description, generator) for description in descriptions_by_task[task]]
        for task in sorted(descriptions_by_task)
    ]
    seen_keys: set[tuple[int, int]] = set()  # Two datasets can contain the same question and the same text.
    while active_datasets:
        shufflers = active_datasets[_draw_index(len(active_datasets), generator)]
        shuffler = shufflers[_draw_index(len(shufflers), generator)]
        example = shuffler.draw_example(is_yes=generator.random() < 0.5)
        if shuffler.is_exhausted:
            shufflers.remove(shuffler)
            active_datasets = [dataset for dataset in active_datasets if dataset]
        key = hash_normalized_text(example.question), hash_normalized_text(example.text)
        if key not in seen_keys:
            seen_keys.add(key)
            yield example


class _LazyShuffler:
    """A Fisher-Yates shuffle of a description's Yes and No texts that takes one step per draw.

    Its time and memory depend on the number of draws, not on the size of the dataset. Attributes are keyed by `is_yes`.
    """

    def __init__(self, description: DescriptionTexts, generator: random.Random) -> None:
        self._question = description.question
        self._generator = generator
        self._texts = {False: description.no_texts, True: description.yes_texts}
        self._num_remaining = {is_yes: len(texts) for is_yes, texts in self._texts.items()}
        # A sparse permutation from positions to text indices. A missing position maps to itself.
        self._permutations: dict[bool, dict[int, int]] = {False: {}, True: {}}

    @property
    def is_exhausted(self) -> bool:
        return 0 in self._num_remaining.values()

    def draw_example(self, is_yes: bool) -> Example:
        permutation = self._permutations[is_yes]
        position = _draw_index(self._num_remaining[is_yes], self._generator)
        self._num_remaining[is_yes] -= 1
        last_position = self._num_remaining[is_yes]
        text_index = permutation.get(position, position)
        permutation[position] = permutation.get(last_position, last_position)
        return Example(self._texts[is_yes][text_index], self._question, is_yes)


def _draw_index(size: int, generator: random.Random) -> int:
    """Return a uniform integer in [0, size).

    `randrange` is not used, because Python guarantees a stable sequence across versions only for `random()`.
    """
    return int(generator.random() * size)
