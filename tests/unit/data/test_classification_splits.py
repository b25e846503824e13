"""Tests of the dataset config, the evaluation sample and the training texts, on small files."""

import pytest
from pydantic import ValidationError

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.data.classification.loader import read_records
from lm_eval_structured.data.classification.splits import (
    TemplatedQuestion,
    Text,
    build_templated_questions,
    load_evaluation_texts,
    load_training_texts,
)
from lm_eval_structured.utils.errors import UserError

TEN_ROWS = [f"{'a' if index < 5 else 'b'},text {index}" for index in range(10)]


@pytest.fixture
def build_config(tmp_path):
    def write_dataset(test=TEN_ROWS, train=(), header="label,text", **fields):
        splits = {}
        for name, rows in {"test": test, "train": train}.items():
            (tmp_path / f"{name}.csv").write_text("\n".join([header, *rows]))
            splits[name] = {"built_in": str(tmp_path / f"{name}.csv")}
        defaults = {
            "source": {"format": "csv", "splits": splits},
            "evaluation": ["test"],
            "training": ["train"],
            "labels": {"a": ["Is it a?"], "b": ["Is it b?"]},
        }
        return DatasetConfig(citation="none", licence="none", tags=["toy"], group="toy", **defaults | fields)

    return write_dataset


def load_sorted_texts(dataset_config, split=None):
    return sorted(load_evaluation_texts("toy", dataset_config, split, "all"))


def get_indices(texts):
    return [text.index for text in texts]


@pytest.mark.parametrize(("size", "count"), [(1, 1), (4, 4), (99, 10), ("all", 10)])
def test_sample_is_prefix_of_fixed_order(build_config, size, count):
    assert (
        get_indices(load_evaluation_texts("toy", build_config(), None, size)) == [3, 7, 5, 2, 8, 4, 9, 1, 6, 0][:count]
    )


def test_read_records_accepts_empty_split_list(build_config):
    assert read_records("toy", build_config(dropped="others"), []).labels == []


def test_named_split_is_loaded_or_rejected(build_config):
    dataset_config = build_config(train=["b,other"])
    assert load_sorted_texts(dataset_config, "train") == [Text(0, "other", ("b",))]
    with pytest.raises(UserError, match=r"toy has no split `dev`\. It has: test, train"):
        load_sorted_texts(dataset_config, "dev")


def test_text_template_joins_columns_and_keeps_braces(build_config):
    dataset_config = build_config(["a,{q.2},y "], header="label,q.1,q.2", text="One: {q.1}\nTwo: {q.2}")
    assert load_sorted_texts(dataset_config) == [Text(0, "One: {q.2}\nTwo: y", ("a",))]


def test_loader_handles_multi_label_none_class_and_dropped_labels(build_config):
    dataset_config = build_config(
        ["2 a,both", "rare,gone", "rare a,kept", "0,neither"],
        label_pattern=r"\S+",
        is_multi_label=True,
        renamed={"2": "b", "0": "none"},
        dropped=["rare"],
        none_label="none",
    )
    assert load_sorted_texts(dataset_config) == [
        Text(0, "both", ("a", "b")),
        Text(2, "kept", ("a",)),
        Text(3, "neither", ()),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"test": ["a,x", "c,y"]}, "test.csv, line 3: toy does not list the label `c`, only `a`, `b`"),
        ({"test": ["a,x", ",y"], "label_pattern": "[ab]"}, "line 3: the label is empty"),
        ({"renamed": {"1": "b"}}, "line 7: toy does not list the label `b`"),
        ({"test": ["a,x", "B,y"], "dropped": "others"}, "`test` lacks the label `b`"),
        ({"test": ["a b,x"], "label_pattern": "[ab]"}, "line 2: `a b` contains several labels"),
        ({"header": "label,sentence"}, "test.csv, line 2: toy needs the column `text`. It has `label`, `sentence`"),
        ({"test": []}, "toy has no texts in test"),
    ],
)
def test_source_that_differs_from_config_is_rejected(build_config, fields, message):
    with pytest.raises(UserError, match=message):
        load_sorted_texts(build_config(**fields))


def test_training_texts_exclude_evaluated_texts(build_config):
    dataset_config = build_config(train=["b,text 0", "a,new", "a,shown"])
    assert load_training_texts("toy", dataset_config, [Text(7, "shown", ("a",))]) == [Text(1, "new", ("a",))]


@pytest.mark.parametrize(("size", "expected"), [(1, [0, 1, 4, 6, 8, 9]), (7, [0, 1, 6]), ("all", [])])
def test_shared_split_excludes_reserved_sample_from_training(build_config, size, expected):
    dataset_config = build_config(training=["test"], reserved=4)
    assert (
        get_indices(
            load_training_texts("toy", dataset_config, load_evaluation_texts("toy", dataset_config, None, size))
        )
        == expected
    )


def test_templates_group_training_texts_by_topic(build_config):
    dataset_config = build_config(
        ["a,seen,tea"],
        ["a,seen,tea", "a,yum,tea", "b,ugh,tea", "b,meh,jam"],
        header="label,text,topic",
        training_templates={"a": ["For {topic}?"]},
    )
    yum, ugh, meh = training = load_training_texts("toy", dataset_config, [])
    assert build_templated_questions("toy", dataset_config, training) == [
        TemplatedQuestion("a", "For tea?", [yum, ugh]),
        TemplatedQuestion("a", "For jam?", [meh]),
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lables": {}}, "Extra inputs"),
        ({"labels": {True: ["Yes?"]}}, "valid string"),
        ({"labels": {"a": []}}, "`a` has no description"),
        ({"text": "text"}, "should match pattern"),
        ({"evaluation": ["dev"]}, "no split dev"),
        ({"training": ["test"]}, "`reserved` must give"),
        ({"none_label": "a"}, "cannot be one of `labels`"),
        ({"renamed": {"0": "c"}}, "not among `labels`: c"),
        ({"renamed": {"a": "b"}}, "leaves no texts for a"),
        ({"training_templates": {"c": ["{text}?"]}}, "not among `labels`: c"),
        ({"dropped": ["a"]}, "both kept and dropped: a"),
        ({"source": {"format": "delimited", "splits": {}}}, "needs `columns`"),
        ({"extends": "nowhere.yaml"}, "nowhere.yaml, which is missing"),
    ],
)
def test_invalid_dataset_config_is_rejected(build_config, fields, message):
    with pytest.raises(ValidationError, match=message):
        build_config(**fields)
