"""The training data of meta-tuning on the built-in datasets."""

from toy_datasets import collect_training_texts

from lm_eval_structured.data.classification.loader import read_records
from lm_eval_structured.data.classification.splits import load_evaluation_texts
from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.metatune.training_data import TrainingData


def test_training_data_is_disjoint_from_evaluation_and_held_out_texts(corpora, log_capture):
    selection = DatasetSelection(held_out_names=["sst2", "emotions"])
    held_out_groups = selection.held_out_groups
    descriptions_by_task = TrainingData(selection).collect_descriptions(held_out_groups)
    assert held_out_groups == ["emotions", "reviews"]
    assert {"zsc_trec", "zsc_vast", "zsc_dbpedia"} <= set(descriptions_by_task)
    assert not {"zsc_imdb", "zsc_subj", "zsc_tweet_emotion", "zsc_ag_news", "zsc_yahoo"} & set(descriptions_by_task)
    assert "Skipping zsc_ag_news" in log_capture.text
    assert "Skipping zsc_yahoo" in log_capture.text
    training_texts = collect_training_texts(descriptions_by_task)
    for task in selection.decontamination_tasks:
        dataset = selection.datasets[task]
        evaluation_texts = load_evaluation_texts(task, dataset, None, dataset.reserved or "all")
        assert training_texts.isdisjoint(text.text for text in evaluation_texts)
        if dataset.group in held_out_groups:
            records = read_records(task, dataset, dataset.training)
            held_out_texts = (records.fill_template(index, dataset.text) for index in range(len(records.labels)))
            assert training_texts.isdisjoint(held_out_texts)
