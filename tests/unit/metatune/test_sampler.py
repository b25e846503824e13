"""The sampler of meta-tuning examples."""

from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from lm_eval_structured.metatune.sampler import draw_examples, iterate_examples
from lm_eval_structured.metatune.training_data import DescriptionTexts
from lm_eval_structured.utils.errors import UserError


def make_description(question, num_no, num_yes):
    return DescriptionTexts(question, [f"no {i}" for i in range(num_no)], [f"yes {i}" for i in range(num_yes)])


def test_sampler_frequencies_are_independent_of_dataset_sizes():
    descriptions_by_task = {
        "small": [make_description("a", 9000, 9000)],
        "large": [
            make_description("b", 50_000, 3000),
            make_description("c", 3000, 90_000),
            make_description("d", 4000, 4000),
        ],
    }
    examples = islice(iterate_examples(descriptions_by_task, seed=0), 24_000)
    counts = Counter((question, is_yes) for _, question, is_yes in examples)
    expected = {
        (question, is_yes): 6000 if question == "a" else 2000 for question in "abcd" for is_yes in (False, True)
    }
    assert chisquare([counts[key] for key in expected], list(expected.values())).pvalue > 0.01


def test_sampler_draws_texts_uniformly():
    descriptions_by_task = {"task": [make_description("a", 5, 5)]}
    counts = Counter(example.text for seed in range(3000) for example in draw_examples(descriptions_by_task, 3, seed))
    assert len(counts) == 10
    assert chisquare(list(counts.values())).pvalue > 0.01


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=5), st.integers(0, 99))
def test_sampler_drops_description_when_either_answer_is_exhausted(text_counts, seed):
    descriptions = [make_description(f"q{index}", *counts) for index, counts in enumerate(text_counts)]
    examples = list(iterate_examples({"task": descriptions}, seed))
    assert len(set(examples)) == len(examples)
    assert all(text.startswith("yes") == is_yes for text, _, is_yes in examples)
    for index, (num_no, num_yes) in enumerate(text_counts):
        num_texts = {False: num_no, True: num_yes}
        answers = [is_yes for _, question, is_yes in examples if question == f"q{index}"]
        last_answer = answers[-1]
        assert answers.count(last_answer) == num_texts[last_answer]
        assert answers.count(not last_answer) < num_texts[not last_answer]


def test_sampler_deduplicates_pairs_across_datasets():
    descriptions_by_task = {"one": [make_description("q", 30, 30)], "two": [make_description("Q", 30, 30)]}
    examples = list(iterate_examples(descriptions_by_task, seed=0))
    assert len({example.text for example in examples}) == len(examples) > 30


def test_draw_examples_rejects_insufficient_data():
    with pytest.raises(UserError, match=r"exhausted after \d examples.*needs 100"):
        draw_examples({"task": [make_description("q", 3, 3)]}, 100, seed=0)
