"""Span-annotated JSON Lines as a tagging corpus."""

import json
from itertools import batched, chain

import pyarrow.parquet
import pytest
from custom_corpora import load_custom_corpus
from hypothesis import given, settings, strategies
from raw_texts import RAW_TEXTS
from seqeval.metrics.sequence_labeling import get_entities

from lm_eval_structured.data.readers.span_records import read_span_records
from lm_eval_structured.data.tagging.loader import load_tagged_sentences
from lm_eval_structured.utils.errors import UserError

TEXT = "😀 Anna Berg left Oslo. Tom stayed."
SPANS = [(17, 21, "LOC"), (2, 11, "PER"), (23, 26, "PER")]
EXPECTED = [("😀 Anna Berg left Oslo .", "O B-PER I-PER O B-LOC O"), ("Tom stayed .", "B-PER O O")]


def build_spans(spans, keys=("start", "end", "label")):
    return [dict(zip(keys, span, strict=True)) for span in spans]


def write_records(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def load_sentences(file, **options):
    return [(" ".join(words), " ".join(tags)) for words, tags in load_tagged_sentences(file, **options)]


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"text": TEXT, "spans": build_spans(SPANS)}, {}),
        ({"text": TEXT, "spans": build_spans(SPANS), "tokens": [{"id": 0}], "topics": ["travel"]}, {}),
        ({"text": TEXT, "entities": build_spans(SPANS, ("start_char", "end_char", "type"))}, {}),
        ({"text": TEXT, "label": SPANS}, {}),
        ({"text": TEXT, "entities": [], "label": SPANS}, {}),
        ({"text": TEXT, "spans": [(1.0, 12.0, " PER"), *SPANS]}, {}),
        ({"text": TEXT, "spans": [(17, 21, 1), (2, 11, 0), (23, 26, 0)]}, {"label_names": ["PER", "LOC"]}),
        ({"body": TEXT, "gold": SPANS, "spans": []}, {"column": "gold", "word_column": "body"}),
    ],
)
def test_span_reader_accepts_each_layout(tmp_path, record, options):
    assert load_sentences(write_records(tmp_path / "a.jsonl", [record]), **options) == EXPECTED


def test_span_reader_reads_parquet_and_texts_without_spans(tmp_path):
    records = [{"text": "Hi", "spans": []}, {"text": " ", "spans": []}, {"text": TEXT, "spans": build_spans(SPANS)}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    assert load_sentences(tmp_path / "a.parquet") == [("Hi", "O"), *EXPECTED]


@pytest.mark.parametrize("options", [{}, {"column": "ner"}])
def test_token_lists_take_precedence_over_spans(tmp_path, options):
    record = {"text": TEXT, "tokens": ["a", "b"], "tags": ["B-X", "O"], "ner": ["B-X", "O"], "spans": SPANS}
    assert load_sentences(write_records(tmp_path / "a.jsonl", [record]), **options) == [("a b", "B-X O")]


def test_span_reader_skips_rejected_annotations(tmp_path, caplog):
    records = [
        {"text": TEXT, "spans": SPANS, "answer": "accept"},
        {"text": "Hi Tom", "spans": [(0, 2, "PER")], "answer": "reject"},
        {"text": "Kim left", "answer": "ignore"},
    ]
    assert load_sentences(write_records(tmp_path / "a.jsonl", records)) == EXPECTED
    assert "line 2: `answer` is `reject` or `ignore`, so the row is skipped (2 row(s)" in caplog.text


def test_span_reader_splits_word_that_span_cuts(tmp_path, caplog):
    records = [{"text": "Hi", "spans": []}, {"text": "서울에서 antiHIV", "spans": [(0, 2, "LOC"), (9, 12, "VIRUS")]}]
    sentences = load_sentences(write_records(tmp_path / "a.jsonl", records))
    assert sentences[1] == ("서울 에서 anti HIV", "B-LOC O O B-VIRUS")
    assert "a.jsonl, line 2: a span starts or ends inside a word" in caplog.text
    assert "2 word(s)" in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spans": [(2, 11, "PER"), (7, 11, "LOC")]}, r"spans \(2, 11, 'PER'\) and \(7, 11, 'LOC'\) overlap"),
        ({"spans": [(2, 2, "PER")]}, "is empty"),
        ({"spans": [(11, 2, "PER")]}, "is empty"),
        ({"spans": [(1, 2, "PER")]}, "is empty"),
        ({"spans": [(-3, 2, "PER")]}, "outside the text, which has 34 characters"),
        ({"spans": [(30, 35, "PER")]}, "outside the text"),
        ({"spans": [("2", 6, "PER")]}, "not an integer"),
        ({"spans": [(2.5, 6, "PER")]}, "not an integer"),
        ({"spans": [(2, 6, " ")]}, "empty label"),
        ({"spans": [(2, 6, "B-PER"), (7, 11, "I-PER")]}, "the span label `I-PER` is a word's tag"),
        ({"spans": [(12, 16, "O")]}, "the span label `O` is a word's tag"),
        ({"spans": [(2, 6, 3)]}, "label_names"),
        ({"spans": [{"start": 2, "label": "PER"}]}, "does not have `start`, `end` and `label`"),
        ({"spans": ["PER"]}, "does not have"),
        (
            {"spans": [{"start": 3, "end": 7, "label": "PER", "text": "Anna"}]},
            "covers 'nna ', but its `text` is 'Anna'",
        ),
        ({"spans": None}, "no list `spans`"),
        ({"text": None}, "no string `text`"),
        ({"text": "a\0b", "spans": [(1, 2, "PER")]}, "only control characters"),
        ({"spans": [(2, 5, "PER"), (7, 10, "PER"), (17, 20, "LOC"), (23, 25, "PER")]}, "'Ann' starts or ends inside"),
    ],
)
def test_span_reader_reports_line_of_invalid_span(tmp_path, changes, message):
    record = {"text": TEXT, "spans": SPANS}
    with pytest.raises(UserError, match=rf"a\.jsonl, line 2: .*{message}"):
        load_tagged_sentences(write_records(tmp_path / "a.jsonl", [record, record | changes]))


def test_span_reader_reports_missing_text_in_first_record(tmp_path):
    with pytest.raises(UserError, match="line 1: there is no string `text`"):
        load_tagged_sentences(write_records(tmp_path / "a.jsonl", [{"body": TEXT, "spans": SPANS}]))


@given(RAW_TEXTS, strategies.data())
@settings(max_examples=200, derandomize=True, deadline=None)
def test_span_reader_preserves_arbitrary_spans(text, data):
    def remove_whitespace(characters):
        return "".join(characters.replace("\0", "").split())

    offsets = sorted(data.draw(strategies.lists(strategies.integers(0, len(text)), max_size=6)))
    pairs = batched(offsets[: len(offsets) // 2 * 2], 2, strict=True)
    spans = [(start, end, "X") for start, end in pairs if remove_whitespace(text[start:end])]
    sentences = [sentence for sentence, _ in read_span_records(iter([(1, {"text": text, "spans": spans})]), "line")]
    actual = ["".join(words[first : last + 1]) for words, tags in sentences for _, first, last in get_entities([*tags])]
    assert actual == [remove_whitespace(text[start:end]) for start, end, _ in spans]
    assert not any(tags[0].startswith("I-") for _, tags in sentences if tags)
    assert "".join(chain.from_iterable(words for words, _ in sentences)) == remove_whitespace(text)


def test_custom_task_evaluates_sentences_of_span_file(tmp_path):
    train = write_records(tmp_path / "a.jsonl", [{"text": "Kim saw Rome.", "spans": [(0, 3, "PER"), (8, 12, "LOC")]}])
    test = write_records(tmp_path / "b.jsonl", [{"text": TEXT, "spans": build_spans(SPANS)}])
    task_data = load_custom_corpus(train=str(train), test=str(test))
    assert task_data.tag_set.is_bio
    assert {(" ".join(words), " ".join(tags)) for words, tags in task_data.sentences.values()} == set(EXPECTED)
