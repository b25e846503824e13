"""Tests of the built-in classification datasets' YAML files."""

import re

import pytest
from builtin_datasets import (
    DATASETS,
    MANY_LABELS_TASKS,
    TASK_FILES,
    YIN_TASKS,
    ZSC_TASKS,
    count_labels,
    get_default_size,
)

from lm_eval_structured.data.classification.label_config import get_choice_names
from lm_eval_structured.data.classification.splits import (
    load_evaluation_texts,
    load_training_texts,
)
from lm_eval_structured.data.storage.files import DATA_ENV_VAR


def test_zsc_group_is_as_large_as_the_papers_collection():
    descriptions = [questions for task in ZSC_TASKS for questions in DATASETS[task].questions.values()]
    assert len(ZSC_TASKS) >= 38
    assert len(descriptions) >= 204
    assert sum(map(len, descriptions)) >= 441


def test_task_groups_contain_every_dataset_once():
    assert sorted([*ZSC_TASKS, *YIN_TASKS, *MANY_LABELS_TASKS, "zsc_clinc150_oos", "zsc_demo"]) == sorted(DATASETS)
    assert [TASK_FILES[task]["task"] for task in DATASETS] == list(DATASETS)


@pytest.mark.parametrize("task", DATASETS)
def test_descriptions_are_distinct_questions(task):
    questions = [question for group in DATASETS[task].questions.values() for question in group]
    assert len(set(questions)) == len(questions)
    assert max(map(len, DATASETS[task].questions.values())) <= 3
    assert [question for question in questions if not re.fullmatch(r"[A-Z][^{}]+\?", question)] == []


@pytest.mark.parametrize("task", DATASETS)
def test_labels_have_distinct_statements_and_readable_names(task):
    statements = [statement for config in DATASETS[task].label_configs.values() for statement in config.statements]
    assert len(set(statements)) == len(statements)
    assert [statement for statement in statements if not re.fullmatch(r"[A-Z][^{}?]+\.", statement)] == []
    assert [name for name in get_choice_names(DATASETS[task].label_configs).values() if re.search("[_?,]", name)] == []


@pytest.mark.parametrize("task", [task for task, dataset_config in DATASETS.items() if dataset_config.reserved])
def test_shared_split_reserves_default_sample(task):
    assert DATASETS[task].reserved == get_default_size(task)


def test_demo_dataset_needs_no_data_directory(monkeypatch, tmp_path):
    monkeypatch.setenv(DATA_ENV_VAR, str(tmp_path))
    demo = DATASETS["zsc_demo"]
    evaluated = load_evaluation_texts("zsc_demo", demo, None, "all")
    assert count_labels(evaluated) == dict.fromkeys(demo.label_configs, 10)
    assert count_labels(load_training_texts("zsc_demo", demo, evaluated)) == dict.fromkeys(demo.label_configs, 6)
