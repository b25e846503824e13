"""Tests of `structured_custom`: reading users' tagged files, and inferring their labels."""

import gzip

import datasets
import pytest
from corpus_files import (
    DEMO_FILES,
    format_columns,
    format_conllu,
    format_json_lines,
    write_file,
)
from custom_corpora import assert_tags_match_oracle, load_custom_corpus
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.tasks import TaskManager
from runners import load_task
from tiny_models import read_demo_sentences

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.tagging.loader import MAX_LABELS, MAX_WORDS, find_labels, load_tagged_sentences
from lm_eval_structured.harness.runner import fetch_task_data
from lm_eval_structured.utils.errors import UserError

SENTENCES = [Sentence(("#", "Ada", "Lovelace"), ("O", "B-PER", "I-PER")), Sentence(("東京", "_"), ("B-LOC", "O"))]
COLUMNS = "# O\nAda B-PER\nLovelace I-PER\n\n東京 B-LOC\n_ O\n\n"


FILE_VARIANTS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "trailing whitespace": lambda text: text.replace("\n", " \t\n"),
    "doubled empty lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n"),
    "no last empty line": str.rstrip,
}
CONLL_VARIANTS = FILE_VARIANTS | {
    "tabs and spaces swapped": lambda text: text.translate({9: 32, 32: 9}),
    "DOCSTART": lambda text: "-DOCSTART- -X- -X- O\n\n" + text.replace("\n\n", "\n\n-DOCSTART-\n\n"),
    "comments": lambda text: "# newdoc id = a\n# text = # Ada Lovelace\n" + text,
}


@pytest.mark.parametrize("change", CONLL_VARIANTS)
@pytest.mark.parametrize("text", [COLUMNS, format_conllu(SENTENCES)], ids=["columns", "conllu"])
def test_conll_reader_accepts_file_variants(tmp_path, text, change):
    assert load_tagged_sentences(write_file(tmp_path, CONLL_VARIANTS[change](text))) == SENTENCES


@pytest.mark.parametrize("change", FILE_VARIANTS)
def test_json_lines_reader_accepts_file_variants(tmp_path, change):
    assert (
        load_tagged_sentences(write_file(tmp_path, FILE_VARIANTS[change](format_json_lines(SENTENCES)), "a.jsonl"))
        == SENTENCES
    )


def test_conll_reader_handles_header_ids_and_gzip(tmp_path):
    text = "id Token NER more\n1 # O x\n2 Ada B-PER x\n3 Lovelace I-PER x\n\n1 東京 B-LOC x\n2 _ O x\n"
    assert load_tagged_sentences(write_file(tmp_path, gzip.compress(text.encode()), "a.tsv.gz"), "ner") == SENTENCES


FIELDS = st.text("a#_é語- 1", min_size=1, max_size=4).map(str.strip).filter(lambda field: field not in ("", "_"))
CORPORA = st.lists(st.lists(st.tuples(FIELDS, FIELDS), min_size=1, max_size=4), min_size=1, max_size=3)


@given(CORPORA, st.sampled_from([(format_columns, "a.txt"), (format_conllu, "a.txt"), (format_json_lines, "a.jsonl")]))
def test_readers_round_trip_any_words_and_tags(tmp_path_factory, corpus, form):
    sentences, (format_sentences, name) = [Sentence(*zip(*pairs, strict=True)) for pairs in corpus], form
    assert (
        load_tagged_sentences(
            write_file(tmp_path_factory.getbasetemp(), format_sentences(sentences), name), comments=False
        )
        == sentences
    )


@pytest.mark.parametrize(
    "tags", ["I-a-b I-a-b B-a-b O I-c I-c I-c", "B-a-b E-a-b S-a-b O B-c I-c E-c", "B-a-b L-a-b U-a-b O B-c I-c L-c"]
)
def test_span_schemes_are_converted_to_bio(tmp_path, tags):
    sentences = load_tagged_sentences(write_file(tmp_path, "".join(f"w {tag}\n" for tag in tags.split())))
    assert [" ".join(sentence.tags) for sentence in sentences] == ["B-a-b I-a-b B-a-b O B-c I-c I-c"]
    assert find_labels(sentences) == (("O", "B-a-b", "I-a-b", "B-c", "I-c"), True)


def test_hub_dataset_is_fetched_and_decoded_by_class_names(tmp_path, monkeypatch):
    names = datasets.Sequence(datasets.ClassLabel(names=["I-PER", "O", "B-LOC", "B-PER"]))
    features = datasets.Features({"words": datasets.Sequence(datasets.Value("string")), "pos": names, "ner": names})
    rows = {"words": [words for words, _ in SENTENCES], "pos": [[1, 1, 1], [1, 1]], "ner": [[1, 3, 0], [2, 1]]}
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: datasets.Dataset.from_dict(rows, features))
    monkeypatch.setenv("LM_EVAL_STRUCTURED_DATA", str(tmp_path))
    fetch_task_data(["structured_custom"], tmp_path, metadata={"structured": {"hub": "maker/toy"}})
    assert load_custom_corpus(hub="maker/toy", column="ner").training == SENTENCES
    with pytest.raises(UserError, match=r"row 1: name the list of tags with the option `column`.*`ner`, `pos`"):
        load_custom_corpus(hub="maker/toy")


def test_label_ids_are_named_and_empty_rows_are_reported(tmp_path, log_capture):
    file = write_file(tmp_path, '{"tokens": [], "tags": []}\n{"tokens": ["a", "b"], "tags": [1, 0]}', "a.jsonl")
    assert load_tagged_sentences(file, label_names=["O", "I-X"]) == [Sentence(("a", "b"), ("B-X", "O"))]
    assert "skipped 1 row(s) with no words" in log_capture.text


def test_evaluation_only_tag_is_added_to_labels(tmp_path, log_capture):
    task_data = load_custom_corpus(
        train=str(write_file(tmp_path, "a B-PER\nb O\n", "a")), test=str(write_file(tmp_path, COLUMNS))
    )
    assert task_data.tag_set.labels == ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")
    assert "`B-LOC`" in next(record.getMessage() for record in log_capture.records if record.levelname == "WARNING")


def test_corpus_without_training_file_holds_out_one_fifth(log_capture):
    task_data, all_sentences = load_custom_corpus(test=DEMO_FILES["train"], column=1), read_demo_sentences("train")
    assert sorted([*task_data.training, *task_data.sentences.values()]) == sorted(all_sentences)
    assert all(all_sentences[index] == sentence for index, sentence in task_data.sentences.items())
    assert "3 of its 16 sentences serve as one" in log_capture.text


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "a A\n\nb B\nc\n", {}, "line 4: expected 2 columns, found 1"),
        ("a.txt", "New York\tA\nLos Angeles\n", {}, "line 2: expected 2 columns, found 1"),
        ("a.txt", "", {}, "line 1: the file has no sentences"),
        ("a.txt", b"a A\ncaf\xe9 B\n", {}, "line 2: not valid utf-8"),
        ("a.txt", '"a"\t"O"\n', {}, "line 1: every tag is in quotation marks"),
        ("a.txt", "a\nb\n", {}, "line 1: column 0 holds the words"),
        ("a.txt", "a A\n", {"column": 2}, "line 1: there is no column `2`. Give an index from 0 to 1"),
        ("a.txt", "a O\nb B-X\nc 0\n", {}, "line 3: most tags mark spans, as `O` and `B-PER` do, but `0` does not"),
        ("a.txt", "a A\n\n" + "b B\n" * (MAX_WORDS + 1), {}, "line 3: this sentence has 2,001 words"),
        ("a.txt", "".join(f"a {n}\n\n" for n in range(MAX_LABELS + 1)), {}, "line 4001: `2000` exceeds the limit"),
        ("a.conllu", format_conllu(SENTENCES), {"column": "lemma"}, "line 2: every tag is `_`"),
        ("a.conllu", format_conllu(SENTENCES), {"column": "pos"}, "line 2: there is no column `pos`"),
        ("a.conllu", format_conllu(SENTENCES).replace("\n\n", "\n"), {}, "line 6: expected the ID 4, found `1`"),
        ("a.conllu", format_conllu(SENTENCES).replace("Ada\t", ""), {}, "line 3: expected 10 columns, found 9"),
        ("a.jsonl", '\n{"tokens": ["a"], "tags": ["A", "B"]}', {}, "line 2: 1 in `tokens`, but 2 in `tags`"),
        ("a.jsonl", '{"tokens": ["a"], "tags": ["A"]}\n{"tokens": ["a"]}', {}, "line 2: there is no list `tags`"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [0]}', {}, "line 1: the tag 0 has no name"),
        ("a.jsonl", '{"tokens": ["a\\nb"], "tags": ["A"]}', {}, "line 1: the word 'a\\nb' is empty, or is not text"),
        ("a.jsonl", '{"tokens": [null], "tags": ["A"]}', {}, "line 1: the word None is not a string"),
        ("a.jsonl", '{"tokens": ["a"],\n"tags": ["A"]}', {}, "line 1: not a complete JSON object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_file_error_names_file_and_line(tmp_path, name, content, options, message):
    file = write_file(tmp_path, content, name)
    with pytest.raises(UserError) as error:
        load_custom_corpus(test=str(file), **options)
    assert f"{file}, {message}" in str(error.value)


def test_missing_or_incompatible_files_are_rejected(tmp_path):
    with pytest.raises(UserError, match="needs your data"):
        load_task("structured_custom")
    with pytest.raises(UserError, match=r"needs absent\.txt, which is missing"):
        load_custom_corpus(test="absent.txt")
    with pytest.raises(UserError, match="have incompatible tag sets"):
        load_custom_corpus(train=DEMO_FILES["train"], test=str(write_file(tmp_path, "a NOUN\nb VERB\n")))


def test_task_paths_are_relative_to_defining_yaml_file(tmp_path, monkeypatch):
    (tmp_path / "tasks/parts").mkdir(parents=True)
    write_file(tmp_path / "tasks/parts", COLUMNS)
    write_file(tmp_path, "a B-PER\nb O\n", "other.txt")
    head = "class: !function lm_eval_structured.harness.tagging_task.TaggingTask\n"
    write_file(tmp_path, head + "structured: {train: data.txt, test: data.txt}", "tasks/parts/_data.yaml")
    write_file(tmp_path, "task: mine\ninclude: parts/_data.yaml", "tasks/mine.yaml")
    corpus = "corpus: {format: columns, tag_column: 1, span_types: [PER], splits: {%s}}"
    splits = "train: {file: ../other.txt}, test: {file: parts/data.txt}"
    write_file(tmp_path, f"task: listed\n{head}{corpus % splits}", "tasks/listed.yaml")
    monkeypatch.chdir(tmp_path)

    def load_task_data(name, **metadata):
        manager = TaskManager(include_path="tasks", include_defaults=False, metadata=metadata)
        return manager.load(name)["tasks"][name].task_data

    assert sorted(load_task_data("mine").sentences.values()) == SENTENCES
    assert load_task_data("mine", structured={"test": "other.txt"}).sentences == {0: (("a", "b"), ("B-PER", "O"))}
    with pytest.raises(UserError, match=r"data\.txt, line 5: the task does not list the tag `B-LOC`"):
        load_task_data("listed")


UNUSUAL_WORDS = ("Hà Nội", "a_b", "#", "_", "日本語", "#x_")


@pytest.mark.parametrize("tokenizer", ["byte-level", "merges-underscore", "sentencepiece"])
@pytest.mark.parametrize(
    "tags",
    [
        ("B-1", "I-1", "B-11", "I-11", "O", "B-111"),
        ("NN", "NNS", "NNP", "NNPS", "noun", "noun phrase"),
        ("B-creative-work", "I-creative-work", "B-creative", "O", "B-noun phrase", "I-noun phrase"),
    ],
    ids=["numbers", "prefixes", "hyphens and spaces"],
)
def test_unusual_labels_and_words_match_oracle(tmp_path, tags, tokenizer):
    files = {"train": UNUSUAL_WORDS[::-1], "test": UNUSUAL_WORDS}
    paths = {name: str(write_file(tmp_path, format_columns([(words, tags)]), name)) for name, words in files.items()}
    task_data = load_custom_corpus(**paths, runs=1)
    assert task_data.sentences == {0: (UNUSUAL_WORDS, tags)}
    assert_tags_match_oracle(task_data, tokenizer, num_fewshot=1, num_words=6)
