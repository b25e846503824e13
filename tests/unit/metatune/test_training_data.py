"""Dataset selection, and the exclusion of texts from training."""

import pytest
from builtin_datasets import MANY_LABELS_TASKS, YIN_TASKS, ZSC_TASKS
from toy_datasets import collect_training_texts, write_dataset

from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.metatune.training_data import TrainingData
from lm_eval_structured.utils.errors import UserError


@pytest.fixture
def selection(tmp_path):
    def write_task(task, group, train_rows, test_texts):
        splits = {"train": train_rows, "test": [(text, "a") for text in test_texts]}
        write_dataset(tmp_path, task, group, {"a": [f"{task}?"], "b": [f"not {task}?"]}, splits)

    excluded_texts = ["kept test", "Other  TEST", "held test", "held train", "sibling train", "both"]
    train_rows = [("fine", "a"), ("good", "b"), ("both", "b"), *((text, "a") for text in excluded_texts)]
    write_task("kept", "one", train_rows, ["kept test"])
    write_task("other", "two", [("nice", "a"), ("well", "b")], ["other test"])
    write_task("held", "three", [("held train", "a"), ("x", "b")], ["held test"])
    write_task("sibling", "three", [("sibling train", "a"), ("y", "b")], ["z"])
    return DatasetSelection([tmp_path], ["one", "two", "three"], ["held"])


def test_training_data_excludes_evaluation_held_out_and_conflicting_texts(selection):
    descriptions_by_task = TrainingData(selection).collect_descriptions(selection.held_out_groups)
    assert set(descriptions_by_task) == {"kept", "other"}
    assert collect_training_texts(descriptions_by_task) == {"fine", "good", "nice", "well"}


def test_training_data_rejects_holding_out_every_group(selection):
    with pytest.raises(UserError, match="leaves no dataset to train on"):
        TrainingData(selection).collect_descriptions(["one", "two", "three"])


def test_selection_suggests_closest_name():
    with pytest.raises(UserError, match=r"`reviws` is neither a similarity group.*Did you mean `reviews`"):
        DatasetSelection(held_out_names=["reviws"])


def test_selection_ignores_many_label_datasets_unless_named():
    selection = DatasetSelection(held_out_names=["emotions"])
    assert selection.selected_tasks == ZSC_TASKS
    assert selection.decontamination_tasks == sorted([*ZSC_TASKS, *YIN_TASKS])
    assert "zsc_go_emotions" not in selection.get_group_tasks(selection.held_out_groups)


def test_selection_includes_named_many_label_datasets():
    selection = DatasetSelection(names=["zsc", "query_intents"], held_out_names=["go_emotions"])
    assert set(selection.selected_tasks) == {*ZSC_TASKS, "zsc_banking77", "zsc_clinc150"}
    assert set(MANY_LABELS_TASKS) <= set(selection.decontamination_tasks)
    assert {"zsc_go_emotions", "zsc_emotion"} <= set(selection.get_group_tasks(selection.held_out_groups))
    assert DatasetSelection(names=["zsc_many_labels"]).selected_tasks == MANY_LABELS_TASKS
