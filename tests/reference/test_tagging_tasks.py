"""The sentences, demonstrations, baselines and default scoring rule of the tagging tasks, on the real corpora."""

import json

import pytest
from runners import load_task

from lm_eval_structured.config.signature import parse_signature
from lm_eval_structured.config.task_registry import TASK_CONFIGS, read_task_file
from lm_eval_structured.data.tagging.corpus import Corpus
from lm_eval_structured.methods.tagging.schema import Tagging


@pytest.mark.parametrize(
    ("name", "num_sentences", "num_words", "num_candidates", "majority", "word_majority"),
    [
        ("structured_pos", 1000, 17_727, 6777, 0.175, 0.879),
        ("structured_chunk", 999, 23_805, 8925, 0.002, 0.717),
        ("structured_ner", 1000, 15_793, 11_079, 0.000, 0.645),
    ],
)
def test_paper_tasks_have_published_sizes_and_baselines(
    corpora, name, num_sentences, num_words, num_candidates, majority, word_majority
):
    task = load_task(name)
    documents = task.test_docs()
    assert (len(documents), sum(len(document["words"]) for document in documents)) == (num_sentences, num_words)
    assert sum(len(set(sentence.tags)) > 1 for sentence in task.task_data.training) == num_candidates
    gold_responses = [[json.dumps(Tagging(document["tags"], [], 10, 1, 0)._asdict())] for document in documents]
    rows = list(map(task.process_results, documents, gold_responses, strict=True))
    actual = [
        task.aggregation()[metric]([row[metric] for row in rows]) for metric in ("majority", "word_majority", "score")
    ]
    assert [round(value, 3) for value in actual] == [majority, word_majority, 1]


def test_conll_2003_iob1_and_bio_files_parse_equally(get_corpus_file):
    corpus = Corpus(format="columns", tag_column=3, span_types=("PER", "ORG", "LOC", "MISC"), splits={})
    directory = get_corpus_file("files/conll2003")
    assert corpus.read_sentences(directory / "iob1/eng.testa") == corpus.read_sentences(directory / "bio/valid.txt")


def test_size_and_split_options_select_sentences(corpora):
    def load_indices(**options):
        return [document["index"] for document in load_task("structured_chunk", structured=options).test_docs()]

    all_indices = load_indices(size="all")
    assert sorted(all_indices) == list(range(2012))
    assert all_indices[:999] == load_indices()
    assert all_indices[:30] == load_indices(size=30)
    assert load_task("structured_ner", structured={"split": "dev"}).task_data.split == "validation"


def test_demonstrations_are_sampled_if_paper_lists_are_too_short(corpora):
    task_data = load_task("structured_pos").task_data
    demonstrations_by_run = task_data.get_demonstrations(12, seed=1)
    evaluated = {sentence.words for sentence in task_data.sentences.values()}
    assert len(set(demonstrations_by_run.values())) == 5
    assert demonstrations_by_run != task_data.get_demonstrations(12, seed=2)
    for run, demonstrations in demonstrations_by_run.items():
        assert demonstrations[:11] == task_data.get_demonstrations(11, seed=1)[run]
        assert {tag for sentence in demonstrations[:4] for tag in sentence.tags} == set(task_data.tag_set.labels)
        assert max(len(sentence.words) for sentence in demonstrations[:3]) <= 40
        assert evaluated.isdisjoint(sentence.words for sentence in demonstrations)


def test_ablation_tasks_share_sentences_and_demonstrations_with_main_task(corpora):
    names = read_task_file(TASK_CONFIGS / "ablations/structured_ablations.yaml")["task"]
    assert len(names) == 15
    main = load_task("structured_ner").task_data
    for name in (name for name in names if "_ner_" in name):
        task_data = load_task(name).task_data
        assert name == f"structured_ner_{task_data.options.variant}"
        assert (task_data.sentences, task_data.get_demonstrations(10, 0)) == (
            main.sentences,
            main.get_demonstrations(10, 0),
        )


@pytest.mark.parametrize(
    ("task_name", "options", "expected"),
    [
        ("structured_pos", {}, ("mean", "1")),
        ("structured_pos", {"score": "sum"}, ("sum", "1")),
        ("structured_chunk_proxy", {}, ("mean", "1")),
        ("structured_pos", {"treebank": "UD_Vietnamese-VTB"}, ("sum", "2")),
        ("structured_pos_words", {"treebank": "UD_Vietnamese-VTB", "score": "mean"}, ("mean", "2")),
        ("structured_chunk", {"treebank": "UD_Vietnamese-VTB"}, ("mean", "1")),
        ("structured_ner_wnut17", {}, ("sum", "2")),
    ],
)
def test_scoring_rule_is_mean_only_on_paper_corpora(corpora, task_name, options, expected):
    fields = parse_signature(load_task(task_name, structured=options).get_signature())
    assert (fields["score"], fields["version"]) == expected
