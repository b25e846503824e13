"""Tests of `zsc_custom`: reading users' tables and `labels.yaml`."""

import csv
import gzip
import io
import json
import re
import tracemalloc
import zipfile

import openpyxl
import pyarrow.parquet
import pytest
from corpus_files import (
    write_file,
)
from hypothesis import assume, given
from hypothesis import strategies as st

from lm_eval_structured.config.task_registry import read_task_file
from lm_eval_structured.data.classification.labels_file import read_labels_file
from lm_eval_structured.data.readers import text_io
from lm_eval_structured.data.readers.table_loader import read_text_rows
from lm_eval_structured.tasks.classification import load_classification_task_data
from lm_eval_structured.utils.errors import UserError

LABELS = "yes: Is it so?\nno: [Is it not?, Is it untrue?]\n1: Is it one?\nnull: Is it nothing?\n"
HEADER = ["id", "text", "label"]
ROWS = [["7", "NA", "yes"], ["8", 'a, "b"; c\nd', "no"], ["9", "007", "1"], ["10", "null", "null"]]
TEXTS = [(index, text, (label,)) for index, (_, text, label) in enumerate(ROWS)]


def load_custom_table(file, labels=LABELS, **options):
    paths = {"test": str(file), "labels": str(write_file(file.parent, labels, "labels.yaml"))}
    return load_classification_task_data({"task": "custom", "metadata": {"zsc": paths | options}})


def read_texts(file):
    return [row.text for row in read_text_rows(file)]


def format_csv(rows, **dialect):
    csv.writer(stream := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return stream.getvalue()


def write_workbook(directory, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(directory / "a.xlsx")
    return directory / "a.xlsx"


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "empty rows": [[], HEADER, ["", "", ""], ROWS[0], [], [" "], *ROWS[1:], ["", "", ""]],
    "title": [["Text, by label; 2026"], ["label", "any", ""], [], HEADER, *ROWS],
    "case": [["ID", " Text", "LABEL "], *([index, text, f"{label.upper()} "] for index, text, label in ROWS)],
    "empty last column": [HEADER, *([*row, ""] for row in ROWS)],
    "two columns": [["kind", "text"], *([label, text] for _, text, label in ROWS)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_delimited_reader_accepts_layouts(tmp_path, layout, delimiter):
    unquoted, quoted = (
        format_csv(LAYOUTS[layout], delimiter=delimiter, quoting=quoting)
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    for text in (unquoted, quoted, unquoted.rstrip("\n"), "\ufeff" + unquoted.replace("\n", "\r\n")):
        assert sorted(load_custom_table(write_file(tmp_path, text, "a.csv")).texts) == TEXTS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workbook_reader_accepts_layouts(tmp_path, layout, log_capture):
    rows = [[1.0 if cell == "1" else cell or None for cell in row] for row in LAYOUTS[layout]]
    assert sorted(load_custom_table(write_workbook(tmp_path, notes=[["About"]], data=rows)).texts) == TEXTS
    assert "reading the worksheet `data`, and not `notes`" in log_capture.text
    assert ("the 2 row(s) above it are not data" in log_capture.text) == (layout == "title")


def test_json_lines_and_parquet_give_equal_texts(tmp_path):
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    rows[2]["label"] = 1
    lines = write_file(tmp_path, "\n\n".join(map(json.dumps, rows)), "a.jsonl")
    assert sorted(load_custom_table(lines).texts) == sorted(load_custom_table(tmp_path / "a.parquet").texts) == TEXTS


TEXT = st.text('a,;|\t"\n é', min_size=1, max_size=6).map(lambda text: f"{text}x".strip())


@given(st.lists(TEXT, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.integers(0, 2), st.integers(0, 2))
def test_delimited_reader_round_trips_any_texts(tmp_path_factory, texts, delimiter, num_before, num_after):
    assume(delimiter != "\t" or not any("\t" in text and "\n" in text for text in texts))  # reads as two rows too
    rows = [[*"ab"[:num_before], cell, *"cd"[:num_after]] for cell in ["text", *texts]]
    delimiter = delimiter if num_before + num_after else ","  # a lone heading shows no delimiter
    assert read_texts(write_file(tmp_path_factory.getbasetemp(), format_csv(rows, delimiter=delimiter))) == texts


def test_text_rows_keep_other_columns(tmp_path):
    rows = [["Title"], ["id", "", " Text", "id", "id_4", ""], ["1", "a", " b ", "c", "d", ""], ["2", "", "", "", "e"]]
    expected = [
        (3, "b", {"id": "1", "column_2": "a", "id_4_": "c", "id_4": "d"}),
        (4, "", {"id": "2", "column_2": "", "id_4_": "", "id_4": "e"}),
    ]
    assert read_text_rows(write_file(tmp_path, format_csv(rows), "a.csv")) == expected
    assert read_text_rows(write_workbook(tmp_path, data=rows)) == expected


def test_text_rows_keep_json_types(tmp_path):
    file = write_file(tmp_path, '{"id": 1, "Body": "a"}\n\n{"Body": null, "user": {"tags": [true]}}\n', "a.jsonl")
    assert read_text_rows(file, "body") == [(1, "a", {"id": 1}), (3, "", {"user": {"tags": [True]}})]


def test_stray_quotation_marks_in_tsv_do_not_merge_rows(tmp_path):
    file = write_file(tmp_path, 'label\ttext\nno\t"open\nno\tclosed"\nno\t"So" it is\n')
    assert read_texts(file) == ['"open', 'closed"', '"So" it is']


def test_stray_quotation_marks_in_csv_do_not_merge_rows(tmp_path, log_capture):
    file = write_file(tmp_path, 'text,label\n"Too high,yes\nok,no\nIt is 5",yes\nfine,no\n', "a.csv")
    assert read_texts(file) == ['"Too high', "ok", 'It is 5"', "fine"]
    assert "a.csv, lines 2-4: each line is a complete row" in log_capture.text


def test_quoted_line_break_is_kept_and_reported_if_ambiguous(tmp_path, log_capture):
    file = write_file(tmp_path, 'text,label\n"Hello, team\nbye",yes\n"one, two\n",no\n', "a.csv")
    assert read_texts(file) == ["Hello, team\nbye", "one, two"]
    assert "a.csv, lines 2-3: read as one row" in log_capture.text


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", "text\nHello, you\nbye\n", ["Hello, you", "bye"]),
        ("a.tsv", 'text\n"Hello, you\nall"\nbye\n', ["Hello, you\nall", "bye"]),
        ("a.tsv", 'text\n"So" it is\nbye\n', ['"So" it is', "bye"]),
        ("a.tsv", "text\na; b | c\nfont, text, size\n", ["a; b | c", "font, text, size"]),
        ("a.csv", 'text,kind\na,yes\n"font, text, label, size",no\n', ["a", "font, text, label, size"]),
        ("a.csv", 'text,kind\n"a\ntext,label\nb",no\n', ["a\ntext,label\nb"]),
        ("a.tsv", "text\tkind\nfont, text, label, size\tno\nb\tyes\n", ["font, text, label, size", "b"]),
    ],
)
def test_delimiters_and_headings_inside_cells_are_text(tmp_path, name, content, expected):
    file = write_file(tmp_path, content, name)
    assert read_texts(file) == expected
    if "kind" in content:
        assert [text.text for text in sorted(load_custom_table(file).texts)] == expected


def test_workbook_escapes_of_control_characters_are_decoded(tmp_path):
    file = write_workbook(tmp_path, data=[["text"], ["one_x000D_\ntwo"], ["one_x000d_two"], ["size_x1024_"]])
    assert read_texts(file) == ["one\ntwo", "one\ntwo", "size_x1024_"]


def test_workbook_formula_needs_a_saved_value(tmp_path):
    file = write_workbook(tmp_path, data=[["id", "text"], ["=1+1", "a"], [None, '=""'], [3, "b"]])
    with pytest.raises(UserError, match=r"a\.xlsx, row 3: the formula in B3 has no saved value"):
        read_texts(file)
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert read_texts(tmp_path / "saved.xlsx") == ["a", "b"]


def test_workbook_cell_in_the_last_column_does_not_widen_other_rows(tmp_path):
    texts = [f"text {index}" for index in range(500)]
    file = write_workbook(tmp_path, data=[["text"], ["first", *[None] * 16_382, " "], *([text] for text in texts)])
    tracemalloc.start()
    actual = read_texts(file)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert actual == ["first", *texts]
    assert peak_bytes < 10_000_000  # padding every row takes 65 MB


def test_compressed_input_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_io, "MAX_DECOMPRESSED_BYTES", 7)
    assert read_texts(write_file(tmp_path, gzip.compress(b"text\na\n"), "a.csv.gz")) == ["a"]
    for file in (
        write_file(tmp_path, gzip.compress(b"text\nab\n"), "a.csv.gz"),
        write_workbook(tmp_path, data=[["text"]]),
    ):
        with pytest.raises(UserError, match="decompresses to more than the limit of 7 bytes"):
            read_texts(file)


def test_task_file_nesting_is_limited(tmp_path):
    with pytest.raises(UserError, match="nesting depth"):
        read_task_file(write_file(tmp_path, "task:\n" + "- " * 5000 + "a"))


def test_long_and_empty_texts_are_kept(tmp_path, log_capture):
    file = write_file(tmp_path, f"text,label\n{'a' * 200_000},yes\n,no\n")
    assert [len(text) for _, text, _ in sorted(load_custom_table(file).texts)] == [200_000, 0]
    assert "1 text(s) are empty" in log_capture.text


def test_table_options_set_columns_multi_label_and_encoding(tmp_path):
    file = write_file(tmp_path, "a;b;kinds\ncafé;x;No, yes\ny;z;\n".encode("cp1252"))
    options = {"text_column": "{a}: {b}", "label_column": "kinds", "multi_label": True, "encoding": "cp1252"}
    assert sorted(load_custom_table(file, **options).texts) == [(0, "café: x", ("yes", "no")), (1, "y: z", ())]
    file = write_file(tmp_path, '{"text": "a", "label": ["null", 1]}', "a.jsonl")
    assert load_custom_table(file, multi_label=True).texts == [(0, "a", ("1", "null"))]


def test_labels_that_differ_only_in_case_are_distinct(tmp_path):
    file = write_file(tmp_path, "text,label\nx,us\ny,US\n")
    assert [text.labels for text in sorted(load_custom_table(file, "US: A country?\nus: We?").texts)] == [
        ("us",),
        ("US",),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'Title\n\ntext,label\n"a\nb",yes\nc\n', "line 6: expected 2 columns, found 1"),
        ("a.csv", "text,label\na,b,yes\n", "line 2: expected 2 columns, found 3"),
        ("a.tsv", "text\tlabel\na\tyes\nb\n", "line 3: expected 2 columns, found 1"),
        ("a.csv", 'text,label\n"open,yes\nb,no\n', "line 2: not valid CSV"),
        ("a.csv", "text,label\na,yes\nb,maybe\n", "line 3: custom does not list the label `maybe`"),
        ("a.csv", "text,label\na,\n", "line 2: the label is empty"),
        ("a.csv", "", "line 1: the file has no rows"),
        ("a.csv", "text,label\n", "line 1: the file has no rows"),
        ("a.csv", b"text,label\ncaf\xe9,yes\n", "line 2: not valid utf-8"),
        ("a.csv", "id;label\n1;yes\n", "line 1: there is no column `text`. It has `id`, `label`"),
        ("a.csv", "text,text,label\na,b,yes\n", "line 1: 2 columns are named `text`"),
        ("a.jsonl", '{"text": "a", "label": "no"}\n{"id": 1, "label": "no"}', "line 2: there is no column `text`"),
        ("a.jsonl", '{"text": "\\ud83d", "label": "no"}', "line 1: a `\\u` escape is an unpaired surrogate"),
        pytest.param("a.jsonl", "[" * 500_000, "line 1: could not parse the JSON", id="deep"),
        ("a.jsonl", '{"text": {"en": "a"}, "label": "no"}', "line 1: `text` holds an object"),
        ("a.jsonl", '[{"text": "a", "label": "no"}]', "line 1: JSON Lines has one object"),
    ],
)
def test_invalid_table_error_names_line(tmp_path, name, content, message):
    with pytest.raises(UserError, match=re.escape(f"{tmp_path / name}, {message}")):
        load_custom_table(write_file(tmp_path, content, name))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_corrupt_file_error_names_file(tmp_path, name):
    with pytest.raises(UserError, match=f"Could not read {tmp_path / name}"):
        load_custom_table(write_file(tmp_path, "text,label\na,yes\n", name))


def test_labels_file_keys_are_read_verbatim(tmp_path):
    text = "\ufeff" + LABELS + "1.10: 'Is it: #1?'  # a remark\n"
    labels = read_labels_file(write_file(tmp_path, text.replace("\n", "\r\n")))
    descriptions = {label: config.questions for label, config in labels.items()}
    assert list(descriptions) == ["yes", "no", "1", "null", "1.10"]
    assert (descriptions["no"], descriptions["1.10"]) == (("Is it not?", "Is it untrue?"), ("Is it: #1?",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file has no labels"),
        ("# mine\na\nb\n", "line 2: the file has no labels"),
        ("labels:\n  - billing\n  - delivery\n", "line 1: `labels` seems to list labels"),
        ("topics: [billing, late delivery]\n", "line 1: `topics` seems to list labels"),
        ("a: A?\nclasses: billing, delivery\n", "line 2: `classes` seems to list labels"),
        ("a:\n" + "- " * 5000 + "b", "line 2: not valid YAML: exceeded the nesting depth of 100"),
        ("a: A?\nb:\n", "line 2: the label `b` has no description"),
        ("a: A?\nb: []\n", "line 2: the label `b` has no description"),
        ("a: A?\na: B?\n", "line 2: the label `a` occurs twice"),
        ("a:\n  - Topic: sports?\n", "line 2: this is not a description"),
        ("a: A?\nb: Topic: sports?\n", "line 2: not valid YAML"),
        ("a: Café?\nb: Is it about #metoo?\n", "line 2: YAML would end this text at `#`"),
        ("a: A?\nb: \x1b?\n", "line 2: not valid YAML"),
        (b"a: A?\nb: Caf\xe9?\n", "line 2: not valid utf-8"),
        ("".join(f"{index}: A?\n" for index in range(2001)), "line 2001: `2000` exceeds the limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_labels_file_error_names_line(tmp_path, content, message):
    with pytest.raises(UserError, match=re.escape(f"{tmp_path / 'labels.yaml'}, {message}")):
        read_labels_file(write_file(tmp_path, content, "labels.yaml"))


def test_fewshot_examples_exclude_evaluated_texts_without_training_table(tmp_path):
    file = write_file(
        tmp_path, format_csv([HEADER, *([index, f"text {index}", "no" if index % 2 else "yes"] for index in range(12))])
    )
    task_data = load_custom_table(file, size=4)
    fewshot_texts = {example.text for example in task_data.get_question_set(4, 0).examples}
    assert len(fewshot_texts - {text.text for text in task_data.texts}) == 4
