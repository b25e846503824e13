"""Compares every member of the suites with an independent reader, and its tags with the oracle."""

import csv
import functools

import conllu
import pytest
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from runners import assert_matches_oracle, load_task, run_requests
from seqeval.metrics.sequence_labeling import get_entities
from tiny_models import build_tiny_model
from transformers import AutoTokenizer

from lm_eval_structured.data.bio import find_spans
from lm_eval_structured.methods.tagging.schema import TaggingRequest

# suite: (member count, delimiter, word column, tag column)
COLUMN_SUITES = {
    "structured_ner_uner": (18, "\t", 1, 2),
    "structured_pos_masakha": (20, " ", 0, 1),
    "structured_ner_masakha": (20, " ", 0, 1),
    "structured_ner_crossner": (5, "\t", 0, 1),
    "structured_ner_biomedical": (2, "\t", 0, 1),
    "structured_slots_xsid": (18, "\t", 1, 3),
}


@functools.cache
def load_suite(name):
    """Return the tasks of the suite `name`, each with all of its documents."""
    metadata = {"structured": {"size": "all"}}
    return TaskManager(include_defaults=False, metadata=metadata).load(name)["tasks"]


@functools.cache
def read_conllu(file):
    """Return the `sent_id` and the (words, tags) of each sentence of `file`."""
    with file.open(encoding="utf-8") as stream:
        sentences = list(conllu.parse_incr(stream, fields=("id", "form", "lemma", "upos")))
    words = [[token for token in sentence if isinstance(token["id"], int)] for sentence in sentences]
    pairs = [tuple(tuple(token[field] for token in tokens) for field in ("form", "upos")) for tokens in words]
    return [sentence.metadata["sent_id"] for sentence in sentences], pairs


def read_columns(file, delimiter, word_column, tag_column):
    """Return the (words, tags) of each sentence of `file`, with the corrections that docs/suites.md lists."""
    sentences = [[]]
    with file.open(encoding="utf-8", newline="") as stream:
        for row in csv.reader(stream, delimiter=delimiter, quoting=csv.QUOTE_NONE):
            if not "".join(row).strip():
                sentences.append([])
            elif not (word_column == 1 and row[0].startswith("#")) and (word := row[word_column]):
                tag = row[tag_column]
                sentences[-1].append(('"' if word == '""""' else word, "O" if tag.endswith("-OTH") else tag))
    return [tuple(zip(*rows, strict=True)) for rows in sentences if rows]


def assert_sentences_equal(actual, expected, is_bio):
    assert [sentence.words for sentence in actual] == [words for words, _ in expected]
    if is_bio:
        spans = [[(span.type, span.start, span.stop - 1) for span in find_spans(tags)] for _, tags in actual]
        assert spans == [get_entities(list(tags)) for _, tags in expected]
    else:
        assert [sentence.tags for sentence in actual] == [tags for _, tags in expected]


def assert_splits_equal(task_data, expected_by_file):
    """Compare the evaluated and training sentences with `expected_by_file`, whose last entry is the evaluated file."""
    *training_files, expected = expected_by_file
    is_bio = task_data.tag_set.is_bio
    assert_sentences_equal(task_data.sentences.values(), [expected[index] for index in task_data.sentences], is_bio)
    if training_files:
        assert len(task_data.sentences) == len(expected)
        assert_sentences_equal(task_data.training, training_files[0], is_bio)
    else:
        held_out = [sentence for index, sentence in enumerate(expected) if index not in task_data.sentences]
        assert len(held_out) == 200
        assert_sentences_equal(sorted(task_data.training), sorted(held_out), is_bio)
    evaluated_words = {words for words, _ in task_data.sentences.values()}
    for demonstrations in task_data.get_demonstrations(10, 1234).values():
        assert len(demonstrations) == 10
        assert evaluated_words.isdisjoint(words for words, _ in demonstrations)


def test_pud_members_equal_conllu_and_evaluate_the_same_sentence_ids(corpora):
    tasks = load_suite("structured_pos_pud")
    assert len(tasks) == 21
    evaluated_ids = set()
    for task in tasks.values():
        sentence_ids, expected = read_conllu(*task.files)
        assert_splits_equal(task.task_data, [expected])
        evaluated_ids.add(tuple(sentence_ids[document["index"]] for document in task.test_docs()))
    assert len(evaluated_ids) == 1


@pytest.mark.parametrize("suite", COLUMN_SUITES)
def test_column_members_equal_csv_and_seqeval(corpora, suite):
    member_count, *layout = COLUMN_SUITES[suite]
    tasks = load_suite(suite)
    assert len(tasks) == member_count
    for task in tasks.values():
        assert_splits_equal(task.task_data, [read_columns(file, *layout) for file in task.files])


@pytest.mark.parametrize("language", ["de", "en", "pt", "ru", "sv", "zh"])
def test_universal_ner_pud_member_evaluates_the_sentences_of_pud(corpora, language):
    ner_documents = load_suite("structured_ner_uner")[f"structured_ner_uner_{language}_pud"].test_docs()
    pos_documents = load_suite("structured_pos_pud")[f"structured_pos_pud_{language}"].test_docs()
    pairs = zip(ner_documents, pos_documents, strict=True)
    # The corpora derive from different releases, which spell at most two sentences differently.
    assert sum("".join(ner["words"]) != "".join(pos["words"]) for ner, pos in pairs) <= 2


def test_sib200_members_equal_csv_and_evaluate_the_same_text_ids(corpora):
    tasks = load_suite("zsc_sib200")
    assert len(tasks) == 205
    evaluated_ids = set()
    for task in tasks.values():
        with task.files[0].open(encoding="utf-8", newline="") as stream:
            rows = list(csv.DictReader(stream, delimiter="\t"))
        documents = task.test_docs()
        expected = [rows[document["index"]] for document in documents]
        assert len(documents) == len(rows) == 204
        assert [document["labels"] for document in documents] == [[row["category"]] for row in expected]
        assert [document["text"].split() for document in documents] == [row["text"].split() for row in expected]
        evaluated_ids.add(tuple(row["index_id"] for row in expected))
    assert len(evaluated_ids) == 1


@pytest.mark.parametrize("tokenizer_name", ["HuggingFaceTB/SmolLM2-135M", "FacebookAI/xlm-roberta-base"])
def test_tags_match_oracle_in_five_scripts(corpora, tokenizer_name):
    """The first tokenizer is byte-level BPE, and the second is a SentencePiece unigram model."""
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
    model = build_tiny_model("llama", vocab_size=len(tokenizer), max_position_embeddings=4096)
    lm = HFLM(model, tokenizer=tokenizer, max_length=4096)
    requests = []
    for name in [*(f"structured_pos_pud_{code}" for code in ("zh", "th", "ar", "hi")), "structured_ner_masakha_yor"]:
        task_data = load_task(name).task_data
        sentences = [sentence for sentence in task_data.sentences.values() if len(sentence.words) >= 6]
        sentence, demonstration, *_ = sorted(sentences, key=lambda sentence: len(sentence.words))
        requests.append(TaggingRequest(task_data.tag_set, (demonstration,), sentence.words))
    assert_matches_oracle(lm, requests, run_requests(lm, requests))
