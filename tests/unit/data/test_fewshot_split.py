"""Tests of the few-shot candidates that a user's single table provides."""

import random

import pytest

from lm_eval_structured.data.classification.fewshot_split import load_fewshot_split
from lm_eval_structured.data.classification.splits import load_evaluation_texts
from lm_eval_structured.methods.classification.fewshot_sampler import sample_examples
from lm_eval_structured.tasks.classification import ClassificationOptions, resolve_dataset_config


def load_table(directory, rows, size=1000):
    """Write `rows` of a text and a label, and return the config and the evaluation sample of `zsc_custom`."""
    table_file, labels_file = directory / "table.csv", directory / "labels.yaml"
    table_file.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    labels_file.write_text("".join(f"- {label}\n" for label in sorted({label for _, label in rows})))
    options = ClassificationOptions(test=str(table_file), labels=str(labels_file), size=size)
    config = resolve_dataset_config({"task": "custom"}, options)
    return config, load_evaluation_texts("custom", config, None, size)


def collect_labels(texts):
    return {label for text in texts for label in text.labels}


@pytest.mark.parametrize("seed", range(10))
def test_split_is_disjoint_and_covers_labels(tmp_path, seed):
    text_ids = random.Random(seed).choices(range(80), k=100)  # with duplicates
    rows = [(f"text {text_id}", "abc"[text_id % 3]) for text_id in text_ids]
    config, sample = load_table(tmp_path, [*rows, ("first", "rare"), ("second", "rare"), ("only", "unique")])
    evaluated, candidates = load_fewshot_split("custom", config, sample, 4)
    candidate_texts = {text.text for text in candidates}
    assert evaluated == [text for text in sample if text.text not in candidate_texts]
    assert len(candidates) == len({text.text for text in sample}) // 5
    assert collect_labels(candidates) == {"a", "b", "c", "rare"}
    assert collect_labels(evaluated) == {"a", "b", "c", "rare", "unique"}
    assert len(list(sample_examples(candidates, config.label_configs, "score", seed))) >= 4


@pytest.mark.parametrize(
    ("num_rows", "size", "num_fewshot", "num_evaluated", "num_candidates"),
    [
        (12, 1000, 0, 12, 0),
        (12, 8, 4, 8, 4),
        (12, 1000, 2, 8, 4),
        (12, 1000, 5, 6, 6),
        (1500, 1500, 4, 1300, 200),
    ],
)
def test_split_sizes(tmp_path, num_rows, size, num_fewshot, num_evaluated, num_candidates):
    config, sample = load_table(tmp_path, [(f"text {index}", "ab"[index % 2]) for index in range(num_rows)], size)
    evaluated, candidates = load_fewshot_split("custom", config, sample, num_fewshot)
    assert (len(evaluated), len(candidates)) == (num_evaluated, num_candidates)
