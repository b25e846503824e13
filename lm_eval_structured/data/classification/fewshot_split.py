"""Selection of the few-shot candidates of a task. A user's single table is split if its other rows do not suffice."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.data.classification.splits import Text, load_training_texts
from lm_eval_structured.utils.log import logger

_POOL_DIVISOR = 5
_MAX_POOL_SIZE = 200


class FewshotSplit(NamedTuple):
    evaluated: list[Text]
    candidates: list[Text]  # no candidate equals an evaluated text


def load_fewshot_split(
    task: str, dataset_config: DatasetConfig, sample: Sequence[Text], num_fewshot: int
) -> FewshotSplit:
    """Return the texts to evaluate and the candidates for `num_fewshot` examples.

    `sample` is a result of `load_evaluation_texts`. All of it is evaluated, unless the task has no `train` table
    and fewer than `num_fewshot` other texts. Then a pool of texts moves from `sample` to the candidates.
    """
    if not num_fewshot:
        return FewshotSplit(list(sample), [])
    candidates = load_training_texts(task, dataset_config, sample)
    is_single_table = not dataset_config.group and dataset_config.training == dataset_config.evaluation
    if not is_single_table or len({text.text for text in candidates if text.text}) >= num_fewshot:
        return FewshotSplit(list(sample), candidates)
    pool = _select_pool(sample, num_fewshot)
    evaluated = [text for text in sample if text.text not in pool]
    logger.warning(
        "%s has no option zsc.train, so %d of its %d texts are reserved for few-shot examples and not evaluated.",
        task,
        len(sample) - len(evaluated),
        len(sample),
    )
    return FewshotSplit(evaluated, [*candidates, *pool.values()])


def _select_pool(sample: Sequence[Text], num_fewshot: int) -> dict[str, Text]:
    """Select distinct texts from the end of the shuffled `sample`, one of each label first, keyed by their text.

    Every label keeps a text to evaluate. The Yes/No sampler draws pairs of a positive and a negative text and
    cannot use every candidate, so the pool has at least `2 * num_fewshot` texts, up to half of `sample`.
    """
    distinct_texts = list({text.text: text for text in reversed(sample) if text.text}.values())
    default_size = min(len(distinct_texts) // _POOL_DIVISOR, _MAX_POOL_SIZE)
    pool_size = min(max(default_size, 2 * num_fewshot), len(distinct_texts) // 2)
    remaining_counts = Counter(label for text in distinct_texts for label in text.labels)
    pool: dict[str, Text] = {}
    covered_labels: set[str] = set()
    for requires_new_label in (True, False):
        for text in distinct_texts:
            if len(pool) == pool_size:
                return pool
            if text.text in pool or any(remaining_counts[label] == 1 for label in text.labels):
                continue
            if requires_new_label and covered_labels.issuperset(text.labels):
                continue
            pool[text.text] = text
            covered_labels.update(text.labels)
            remaining_counts.subtract(text.labels)
    return pool
