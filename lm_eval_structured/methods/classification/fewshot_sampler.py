"""Samples few-shot examples for classification. The first k examples do not depend on how many more are drawn."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

from more_itertools import map_reduce, roundrobin

from lm_eval_structured.data.classification.label_config import LabelConfig
from lm_eval_structured.data.classification.splits import Text
from lm_eval_structured.methods.classification.schema import Example, Mode


def sample_examples(
    candidates: Sequence[Text], labels: Mapping[str, LabelConfig], mode: Mode, seed: int
) -> Iterator[Example]:
    """Yield examples for the prompts of `mode` from `candidates`. No text occurs twice."""
    generator = random.Random(seed)
    texts = [text for text in {text.text: text for text in candidates}.values() if text.text]
    label_order = list(labels)
    generator.shuffle(texts)
    generator.shuffle(label_order)
    shuffled_labels = {label: labels[label] for label in label_order}
    if mode == "choice":
        return _sample_choice_examples(texts, shuffled_labels)
    return _sample_yes_no_examples(texts, shuffled_labels, generator)


def _sample_choice_examples(texts: Sequence[Text], labels: Mapping[str, LabelConfig]) -> Iterator[Example]:
    """Yield a text of each label in turn, so that the first k examples cover as many labels as possible."""
    texts_by_labels = map_reduce(texts, lambda text: text.labels)
    for text in roundrobin(*(texts_by_labels.get((label,), ()) for label in labels)):
        yield Example(text.text, labels[text.labels[0]].name, is_yes=True)


def _sample_yes_no_examples(
    remaining: list[Text], labels: Mapping[str, LabelConfig], generator: random.Random
) -> Iterator[Example]:
    """Yield one Yes and one No example, in random order, for each label in turn, and remove them from `remaining`.

    The first k examples are therefore balanced for any even k.
    """
    exhausted_labels: set[str] = set()
    for label in cycle(labels):
        positive = next((text for text in remaining if label in text.labels), None)
        negative = next((text for text in remaining if label not in text.labels), None)
        if positive is None or negative is None:
            exhausted_labels.add(label)
            if len(exhausted_labels) == len(labels):
                return
            continue
        for text in generator.sample([positive, negative], 2):
            remaining.remove(text)
            yield Example(text.text, generator.choice(labels[label].questions), label in text.labels)
