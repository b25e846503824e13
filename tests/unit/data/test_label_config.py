"""Tests of the forms of a label, in a labels file, in Python values and in a task's YAML file."""

import re

import pytest
import yaml

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.data.classification.label_config import get_choice_names
from lm_eval_structured.data.classification.labels_file import load_labels
from lm_eval_structured.utils.errors import UserError

SOURCE = {"hub": "owner/name", "splits": ["train", "test"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a_b: Q?", (("Q?",), ("Q?",), "a b")),
        ("a_b: ['Q?', 'R?']", (("Q?", "R?"), ("Q?", "R?"), "a b")),
        ("a_b: {questions: 'Q?', statements: [S., T.]}", (("Q?",), ("S.", "T."), "a b")),
        ("a_b: {statements: S.}", (("S.",), ("S.",), "a b")),
        ('a_b: {questions: "Q?", name: "c\\nd"}', (("Q?",), ("Q?",), "c d")),
        ("a_b: {name: c}", (("Is this text about c?",), ("This text is about c.",), "c")),
        ("- a_b", (("Is this text about a b?",), ("This text is about a b.",), "a b")),
    ],
)
def test_label_forms_are_equal_in_file_values_and_task(tmp_path, content, expected):
    file = tmp_path / "labels.yaml"
    file.write_text(content)
    values = yaml.safe_load(content)
    config = DatasetConfig(group="g", source=SOURCE, evaluation=["test"], training=["train"], labels=values)
    assert load_labels(file) == load_labels(values) == config.label_configs == {"a_b": expected}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a: A?\nname: B?", ["a", "name"]),
        ("a:\n  questions: A?\n'name': B?", ["a", "name"]),
        ("- a, b\n- c", ["a, b", "c"]),
    ],
)
def test_label_can_be_field_name_or_have_comma(tmp_path, content, expected):
    file = tmp_path / "labels.yaml"
    file.write_text(content)
    assert list(load_labels(file)) == expected


def test_label_list_keeps_spelling(tmp_path):
    file = tmp_path / "labels.yaml"
    file.write_text("[yes, null, 1.10, '{name}']")
    assert [config.name for config in load_labels(file).values()] == ["yes", "null", "1.10", "{name}"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: A?\nb: {statement: S.}", "line 2: the label `b` has the unknown key `statement`"),
        ("a: A?\nb:\n  questions: B?\n  statements:", "line 2: the label `b` has no description"),
        ("a:\n  questions: A?\n  questions: B?", "line 3: the key `questions` occurs twice"),
        ("a:\n  name: [b, c]", "line 1: the `name` of the label `a` must be"),
        ("a:\n  statements: It is about #metoo.", "line 2: YAML would end this text at `#`"),
        ("labels:\n  a: A?\n  b: B?", "line 1: `labels` seems to list labels"),
        ("- a\n- b\n- a", "line 3: the label `a` occurs twice"),
        ("- a\n- b: B?", "line 2: expected the name of a label"),
        ("- a\n-\n- b", "line 2: expected the name of a label"),
        ("- a\n- b\n - c", "line 2: YAML reads `b - c` as one label"),
        ("- a, b, c", "line 1: YAML reads `a, b, c` as one label"),
        ("a:\n  questions: A?\nstatements: A.\nb: B?", "line 3: `statements` is not indented"),
        ("a:\n  questions: A?\nname: b", "line 3: `name` is not indented"),
    ],
)
def test_invalid_label_error_names_line(tmp_path, content, message):
    file = tmp_path / "labels.yaml"
    file.write_text(content)
    with pytest.raises(UserError, match=re.escape(f"{file}, {message}")):
        load_labels(file)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([], "must be a list"), (None, "must be a list"), (["a", 1], "not 1"), (["a", "a"], "occurs twice")],
)
def test_invalid_label_values_are_rejected(labels, message):
    with pytest.raises(UserError, match=message):
        load_labels(labels)


def test_choice_names_reject_duplicates():
    with pytest.raises(UserError, match="`a_b` and `a b` both have the name `a b`"):
        get_choice_names(load_labels(["a_b", "a b"]))
