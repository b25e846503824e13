"""Tests of Hub dataset sources, with a mock of `datasets.load_dataset` and no network."""

import json
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import datasets
import pytest
from pyarrow import parquet

from lm_eval_structured.data.classification.dataset_config import DatasetConfig
from lm_eval_structured.data.classification.splits import (
    MissingTrainingSplitError,
    Text,
    load_evaluation_texts,
    load_training_texts,
)
from lm_eval_structured.data.storage.files import CACHE_ENV_VAR, DATA_ENV_VAR
from lm_eval_structured.data.storage.hub import DEFAULT_CONFIG, HubSplit
from lm_eval_structured.utils.errors import UserError

TOY = DatasetConfig(
    citation="none",
    licence="none",
    tags=["toy"],
    group="toy",
    source={"hub": "maker/toy", "config": "small", "revision": "v1", "splits": ["train", "test"]},
    evaluation=["test"],
    training=["train"],
    renamed={"neg": "bad"},
    labels={"bad": ["Is it bad?"], "good": ["Is it good?"]},
)
TEXTS = [Text(0, "fine", ("good",)), Text(1, "", ("bad",))]
TEST_FILE = "hub/maker/toy/small/test.parquet"


def build_split(names=("neg", "good"), label_ids=(1, 0), column="text"):
    features = datasets.Features({column: datasets.Value("string"), "label": datasets.ClassLabel(names=list(names))})
    return datasets.Dataset.from_dict({column: ["fine", None], "label": list(label_ids)}, features)


def load_sorted_texts():
    return sorted(load_evaluation_texts("toy", TOY, None, "all"))


def list_data_files(directory):
    return sorted(
        file.relative_to(directory).as_posix()
        for file in directory.rglob("*")
        if file.is_file() and file.suffix not in (".revision", ".lock")
    )


@pytest.fixture(autouse=True)
def load_dataset(monkeypatch, tmp_path):
    monkeypatch.delenv(DATA_ENV_VAR, raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv(CACHE_ENV_VAR, str(tmp_path / "cache"))
    monkeypatch.setattr(datasets, "load_dataset", mock := Mock(return_value=build_split()))
    return mock


@pytest.fixture
def offline_directory(monkeypatch, tmp_path):
    """An offline directory that has only the test split."""
    build_split().to_parquet(tmp_path / "offline" / TEST_FILE)
    monkeypatch.setenv(DATA_ENV_VAR, str(tmp_path / "offline"))
    return tmp_path / "offline"


def test_split_is_downloaded_once_and_then_read_offline(load_dataset, monkeypatch):
    assert load_sorted_texts() == load_sorted_texts() == TEXTS
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert load_sorted_texts() == TEXTS
    load_dataset.assert_called_once_with("maker/toy", "small", split="test", revision="v1")


def test_labels_are_matched_by_name(load_dataset):
    load_dataset.return_value = build_split(names=("good", "neg"), label_ids=(0, 1))
    assert load_sorted_texts() == TEXTS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"names": ("neg", "pos")}, "test.parquet: toy does not list the label `pos`"),
        ({"names": ("neg", "good", "unused")}, "does not list the label `unused`"),
        ({"names": ("neg",), "label_ids": (0, 0)}, "test.parquet lacks the label `good`"),
        ({"label_ids": (0, -1)}, "test.parquet, row 2: toy does not list the label `-1`"),
        ({"column": "sentence"}, "needs the column `text`. It has `label`, `sentence`"),
    ],
)
def test_source_that_differs_from_config_is_rejected(load_dataset, changes, message):
    load_dataset.return_value = build_split(**changes)
    with pytest.raises(UserError, match=message):
        load_sorted_texts()


def test_evaluation_needs_no_training_split(offline_directory, load_dataset):
    assert load_sorted_texts() == TEXTS
    with pytest.raises(MissingTrainingSplitError, match=r"small/train\.parquet.*lm-eval-structured fetch toy --to"):
        load_training_texts("toy", TOY, [])
    load_dataset.assert_not_called()
    assert list_data_files(offline_directory) == [TEST_FILE]


def test_missing_or_corrupt_file_error_names_file(offline_directory):
    (offline_directory / TEST_FILE).write_bytes(b"truncated")
    with pytest.raises(UserError, match=r"Could not read .*test\.parquet"):
        load_sorted_texts()
    (offline_directory / TEST_FILE).unlink()
    with pytest.raises(UserError, match=r"test\.parquet, which is missing.*lm-eval-structured fetch toy --to"):
        load_sorted_texts()


def test_fetch_copies_offline_files_and_downloads_others(offline_directory, load_dataset, tmp_path):
    target = tmp_path / "target"
    for file in TOY.files:
        file.fetch(target)
    load_dataset.assert_called_once_with("maker/toy", "small", split="train", revision="v1")
    assert list_data_files(target) == ["hub/maker/toy/README.md", TEST_FILE, "hub/maker/toy/small/train.parquet"]
    card = datasets.load_dataset_builder(str(target / "hub/maker/toy"), "small", cache_dir=str(tmp_path / "hf"))
    assert {name: Path(files[0]).stem for name, files in card.config.data_files.items()} == {
        "train": "train",
        "test": "test",
    }


def test_failed_download_leaves_no_file(load_dataset, tmp_path):
    def write_truncated_file(destination):
        destination.write_bytes(b"truncated")
        raise OSError("No space left on device")

    load_dataset.return_value = Mock(to_parquet=write_truncated_file)
    with pytest.raises(UserError, match=r"Could not fetch the split `test` of maker/toy.*No space left"):
        TOY.files[0].fetch(tmp_path)
    assert list_data_files(tmp_path) == []


def test_file_of_other_revision_is_not_read(load_dataset, monkeypatch):
    [file] = TOY.source.get_files("test")
    file.locate("toy")
    file._replace(revision="v2").locate("toy")
    assert [call.kwargs["revision"] for call in load_dataset.call_args_list] == ["v1", "v2"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(UserError, match="is not from revision v1"):
        file.locate("toy")


@pytest.fixture
def publish_configs(load_dataset, monkeypatch, tmp_path):
    """Write the repository maker/toy as a local directory, which the real `load_dataset` reads."""
    monkeypatch.chdir(tmp_path)
    load_dataset.side_effect = partial(datasets.load.load_dataset, cache_dir=str(tmp_path / "hf"))

    def write_repository(*config_names):
        configs = []
        for name in config_names:
            build_split(column=f"{name}_text").to_parquet(f"maker/toy/{name}/test.parquet")
            configs.append({"config_name": name, "data_files": [{"split": "test", "path": f"{name}/test.parquet"}]})
        Path("maker/toy/README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
        return HubSplit("maker/toy", DEFAULT_CONFIG, "main", "test")

    return write_repository


@pytest.mark.parametrize("config_names", [["english"], ["french", "default"]])
def test_default_config_is_resolved_by_repository(publish_configs, config_names, monkeypatch):
    hub_split = publish_configs(*config_names)
    file = hub_split.locate("toy")
    assert parquet.read_schema(file).names == [f"{config_names[-1]}_text", "label"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert hub_split.locate("toy") == file


def test_ambiguous_config_error_names_option(publish_configs):
    with pytest.raises(UserError, match=r"(?s)structured\.hub_config.*'english', 'french'"):
        publish_configs("english", "french").locate("toy")


@pytest.mark.parametrize("has_old_revision", [False, True])
def test_interrupted_fetch_leaves_no_mislabeled_split(load_dataset, monkeypatch, tmp_path, has_old_revision):
    [file] = TOY.source.get_files("test")
    if has_old_revision:
        file._replace(revision="v0").fetch(tmp_path)
    monkeypatch.setattr("lm_eval_structured.data.storage.hub._write_text", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        file.fetch(tmp_path)
    assert not (tmp_path / file.path).exists()
