"""Compares the signatures of tasks on real corpora with tests/golden/signatures.json."""

import re

import pytest
from golden_outputs import GOLDEN_DIRECTORY, read_json
from lm_eval.tasks import TaskManager

SIGNATURES = read_json(GOLDEN_DIRECTORY / "signatures.json")


@pytest.fixture(scope="module")
def task_manager():
    return TaskManager(include_defaults=False)


def remove_data_fields(signature):
    return re.sub(r"\|(data|size):[^|]*", "", signature)


@pytest.mark.parametrize("name", [name for name, signature in SIGNATURES.items() if signature and "_demo" not in name])
def test_signature_of_real_corpus_matches_golden(name, task_manager, corpora):
    task = task_manager.load(name)["tasks"][name]
    actual, expected = task.get_signature(), SIGNATURES[name]
    # The golden signatures were recorded on the local copies that hub.tsv lists. The Hub's datasets may differ.
    if not (corpora / "hub.tsv").is_file() and any(file.is_relative_to(corpora / "hub") for file in task.files):
        actual, expected = remove_data_fields(actual), remove_data_fields(expected)
    assert actual == expected
