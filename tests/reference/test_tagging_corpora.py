"""Tests of the tagged-file readers and the leakage scan on real corpora."""

import pytest
from custom_corpora import assert_tags_match_oracle, load_custom_corpus
from runners import load_task

from lm_eval_structured.data.tagging.loader import load_tagged_sentences
from lm_eval_structured.leakage.corpus.discovery import find_sources
from lm_eval_structured.leakage.result_format import build_report
from lm_eval_structured.leakage.scanner import ScanConfig, scan_corpus
from lm_eval_structured.leakage.targets import build_targets, load_tasks


def test_conll_2003_is_equal_in_iob1_bio_and_hub_formats(get_corpus_file):
    directory = get_corpus_file("files/conll2003")
    sources = [
        {"train": f"{directory}/iob1/eng.train", "test": f"{directory}/iob1/eng.testa"},
        {"train": f"{directory}/bio/train.txt", "test": f"{directory}/bio/valid.txt"},
        {"hub": "eriktks/conll2003", "split": "validation"},
    ]
    iob1, bio, hub = (load_custom_corpus(**source, size="all", runs=1) for source in sources)
    assert len(bio.sentences) == 3250
    assert (
        iob1.build_signature(1, 10, 0)
        == bio.build_signature(1, 10, 0)
        == hub.build_signature(1, 10, 0).replace("validation", "test")
    )


def test_gum_xpos_labels_match_oracle(get_corpus_file):
    files = {name: str(get_corpus_file(f"files/ud/en_gum/en_gum-ud-{name}.conllu")) for name in ("dev", "test")}
    task_data = load_custom_corpus(train=files["dev"], test=files["test"], column="XPOS", runs=1)
    assert (len(task_data.tag_set.labels), task_data.tag_set.is_bio) == (44, False)
    assert_tags_match_oracle(task_data, "byte-level", num_fewshot=1, num_words=4)


def test_universal_ner_is_read_from_its_bio_column(get_corpus_file):
    file = get_corpus_file("files/uner/en_ewt-ud-test.iob2")
    assert load_tagged_sentences(file) == load_tagged_sentences(file, column=2, word_column=1)


def test_pinned_treebank_is_read_from_task_files(corpora):
    by_option = load_task("structured_pos", structured={"treebank": "UD_Vietnamese-VTB"}).task_data
    named = load_task("structured_pos_vi_vtb").task_data
    assert (by_option.sentences, by_option.tag_set) == (named.sentences, named.tag_set)
    assert any(" " in word for sentence in named.sentences.values() for word in sentence.words)


@pytest.mark.parametrize(
    ("name", "num_training", "num_evaluated"),
    [
        ("structured_pos_fr_sequoia", 2231, 412),
        ("structured_pos_vi_vtb", 1400, 800),
        ("structured_ner_wnut17", 3394, 1287),
    ],
)
def test_corpus_sizes_equal_published_sizes(corpora, name, num_training, num_evaluated):
    task_data = load_task(name, structured={"size": "all"}).task_data
    assert (len(task_data.training), len(task_data.sentences)) == (num_training, num_evaluated)


@pytest.mark.parametrize(
    ("task", "path"),
    [("structured_pos", "ud/en_gum/en_gum-ud-dev.conllu"), ("structured_chunk", "conll2000/test.txt")],
)
def test_leakage_scan_finds_task_sentences_in_source_corpus(get_corpus_file, task, path):
    [task_data] = load_tasks(task, {})
    targets = [target for target in build_targets(task_data) if target.is_long_enough(5)]
    config = ScanConfig(task_data.tag_set.labels, targets)
    sources = find_sources([str(get_corpus_file(f"files/{path}"))], 1 << 20, ())
    report = build_report(scan_corpus(sources, config, 1, 1 << 20), config, sources, [])
    matches = [match for sentence in report["sentences"]["found"] for match in sentence["copies"]]
    assert sum(match["form"] == "one word a line" and match["gold_tags"] for match in matches) == len(targets) > 700
    entries = report["labels"].values()
    assert sum(entry["in_conll_lines"] for entry in entries) > 0.99 * sum(entry["count"] for entry in entries)
