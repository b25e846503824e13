"""Tests of the built-in classification datasets on their real texts."""

import csv
import json
import re
from functools import cache
from itertools import combinations

import pandas
import pytest
from builtin_datasets import DATASETS, MANY_LABELS_TASKS, ZSC_TASKS, count_labels, get_default_size

from lm_eval_structured.data.classification.splits import (
    MissingTrainingSplitError,
    build_templated_questions,
    is_missing_offline,
    load_evaluation_texts,
    load_training_texts,
)
from lm_eval_structured.data.storage.files import PinnedFile
from lm_eval_structured.data.storage.hub import HubSplit

TASKS = [*ZSC_TASKS, *MANY_LABELS_TASKS, "zsc_clinc150_oos"]


@cache
def load_default_sample(task):
    return load_evaluation_texts(task, DATASETS[task], None, get_default_size(task))


def load_rows(task):
    """Return the text and labels of every evaluation row of `task`, in source order."""
    return [(text.text, text.labels) for text in sorted(load_evaluation_texts(task, DATASETS[task], None, "all"))]


def is_split_available(dataset_config, split):
    return not any(map(is_missing_offline, dataset_config.source.get_files(split)))


def load_normalized_texts(task):
    """Return the texts of `task` without case and punctuation, in which corpora differ."""
    dataset_config = DATASETS[task]
    splits = [split for split in dataset_config.source.splits if is_split_available(dataset_config, split)]
    texts = (text.text for split in splits for text in load_evaluation_texts(task, dataset_config, split, "all"))
    return {re.sub(r"\W+", "", text.lower()) for text in texts}


@pytest.mark.usefixtures("corpora")
class TestRealDatasets:
    def test_sources_match_data_directory_manifest(self, corpora):
        if not (corpora / "files.tsv").is_file():
            pytest.skip("The data directory has no manifest, which `fetch` does not write.")

        def read_manifest(name, columns):
            rows = csv.DictReader((corpora / name).read_text("utf-8").splitlines(), delimiter="\t")
            return {tuple(row[column] for column in columns) for row in rows}

        files = [file for task in TASKS for file in DATASETS[task].files]
        pinned = {(file.path, file.url, file.sha256) for file in files if isinstance(file, PinnedFile)}
        hub = {(file.id, file.config, file.revision) for file in files if isinstance(file, HubSplit)}
        assert pinned <= read_manifest("files.tsv", ["path", "url", "sha256"])
        assert hub <= read_manifest("hub.tsv", ["id", "config", "revision"])

    @pytest.mark.parametrize("task", TASKS)
    def test_default_sample_has_ten_positives_per_label(self, task):
        dataset_config, texts = DATASETS[task], load_default_sample(task)
        counts = count_labels(texts)
        assert counts.keys() == dataset_config.label_configs.keys()
        assert min(counts.values()) >= 10
        assert any(len(text.labels) > 1 for text in texts) == dataset_config.is_multi_label
        assert any(not text.labels for text in texts) == (dataset_config.none_label is not None)

    @pytest.mark.parametrize("task", TASKS)
    def test_training_covers_every_label_and_no_evaluated_text(self, task):
        dataset_config = DATASETS[task]
        if all(is_split_available(dataset_config, split) for split in dataset_config.training):
            training = load_training_texts(task, dataset_config, [])
            assert count_labels(training).keys() == dataset_config.label_configs.keys()
            assert {text.text for text in training} & {text.text for text in load_default_sample(task)} == set()
        else:
            with pytest.raises(MissingTrainingSplitError):
                load_training_texts(task, dataset_config, [])

    @pytest.mark.parametrize(
        ("task", "base_task", "metric", "size"),
        [
            ("zsc_yin_topic", "zsc_yahoo", "acc", 60_000),
            ("zsc_yin_emotion", "zsc_emotion", "weighted_f1", 16_000),
            ("zsc_yin_situation", "zsc_situation", "weighted_f1", 3_525),
        ],
    )
    def test_yin_task_equals_base_task_on_full_test_split(self, task, base_task, metric, size):
        assert DATASETS[task] == DATASETS[base_task].model_copy(update={"main_metric": metric})
        assert len(load_default_sample(task)) == size

    @pytest.mark.parametrize(
        ("task", "word", "label"),
        [
            ("zsc_subj", "entertaining", "subjective"),
            ("zsc_subj", "discovers", "objective"),
            ("zsc_emotion", "sad", "sadness"),
            ("zsc_emotion", "surprised", "surprise"),
            ("zsc_emotion", "disgusted", "disgust"),
            ("zsc_emotion", "love", "love"),
            ("zsc_emotion", "guilty", "guilt"),
            ("zsc_emotion", "angry", "anger"),
            ("zsc_emotion", "ashamed", "shame"),
            ("zsc_emotion", "afraid", "fear"),
            ("zsc_emotion", "happy", "joy"),
            ("zsc_go_emotions", "thanks", "gratitude"),
            ("zsc_go_emotions", "lol", "amusement"),
            ("zsc_go_emotions", "sorry", "remorse"),
            ("zsc_go_emotions", "surprised", "surprise"),
            ("zsc_vast", "ridiculous", "against"),
            ("zsc_vast", "wonderful", "in favour"),
            ("zsc_clickbait", "you", "clickbait"),
        ],
    )
    def test_unnamed_source_labels_are_mapped_correctly(self, task, word, label):
        texts = load_evaluation_texts(task, DATASETS[task], None, "all")
        totals = count_labels(texts)
        with_word = count_labels(text for text in texts if word in text.text.lower().split())
        assert max(totals, key=lambda name: with_word[name] / totals[name]) == label

    def test_banking77_equals_pandas(self, corpora):
        frame = pandas.read_csv(corpora / "files/banking77/test.csv")
        expected = [(text.strip(), (label,)) for text, label in frame.itertuples(index=False)]
        assert load_rows("zsc_banking77") == expected
        assert len(expected) == 3080

    def test_clinc150_equals_json(self, corpora):
        splits = json.loads((corpora / "files/clinc150/data_full.json").read_bytes())
        in_scope = [(text.strip(), (label,)) for text, label in splits["test"]]
        out_of_scope = [(text.strip(), ()) for text, _ in splits["oos_test"]]
        assert load_rows("zsc_clinc150") == in_scope
        assert load_rows("zsc_clinc150_oos") == in_scope + out_of_scope
        assert (len(in_scope), len(out_of_scope)) == (4500, 1000)

    def test_go_emotions_equals_pandas(self, corpora):
        names = [*DATASETS["zsc_go_emotions"].label_configs]
        expected = []
        for split in ("dev", "test"):
            frame = pandas.read_csv(corpora / f"files/go_emotions/{split}.tsv", sep="\t", header=None, dtype=str)
            for text, cell, _ in frame.itertuples(index=False):
                label_ids = sorted(map(int, cell.split(",")))
                expected.append((text.strip(), tuple(names[index] for index in label_ids if index < len(names))))
        assert load_rows("zsc_go_emotions") == expected
        assert (len(names), len(expected)) == (27, 5426 + 5427)

    def test_vast_has_topics_with_both_answers(self):
        vast = DATASETS["zsc_vast"]
        questions = build_templated_questions("zsc_vast", vast, load_training_texts("zsc_vast", vast, []))
        [salt] = [question for question in questions if question.question == "Does the writer support salt?"]
        assert salt.label == "in favour"
        assert {text.text.split("\n")[0] for text in salt.texts} == {"Topic: salt"}
        assert count_labels(salt.texts).keys() >= {"in favour", "against"}

    def test_similarity_groups_equal_connected_components(self):
        texts = {task: load_normalized_texts(task) for task in TASKS}

        def is_linked(task, other_task):
            has_equal_tags = set(DATASETS[task].tags) == set(DATASETS[other_task].tags)
            has_common_file = bool(set(DATASETS[task].files) & set(DATASETS[other_task].files))
            return has_equal_tags or has_common_file or len(texts[task] & texts[other_task]) > 100

        linked = {task: {task} for task in TASKS}
        for task, other_task in combinations(TASKS, 2):
            if is_linked(task, other_task):
                joined = linked[task] | linked[other_task]
                linked |= dict.fromkeys(joined, joined)
        groups = {task: DATASETS[task].group for task in TASKS}
        assert linked == {task: {peer for peer in groups if groups[peer] == groups[task]} for task in groups}
