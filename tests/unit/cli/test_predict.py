"""The subcommands `tag` and `classify`."""

import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pytest
from runners import UPOS

from lm_eval_structured import Classifier, cli
from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.utils.errors import UserError

LABELS = {"cooking": ["Is this about cooking?", "Is it food?"], "no": "Is this about nothing?"}


def test_tag_writes_conll_until_undecodable_line(tiny_model_directory, tmp_path, capsys):
    (file := tmp_path / "in.txt").write_bytes(b"\xef\xbb\xbfOne two\r\nThree\r\ncaf\xe9\n")
    arguments = [file, "--model", tiny_model_directory, "--examples", TASK_CONFIGS / "demo/train.txt", "--column", 1]
    with pytest.raises(UserError, match=r"in\.txt, line 3: not valid utf-8"):
        cli.run_command(["tag", *map(str, arguments), "--format", "conll", "--shots", "1"])
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows] == ["One", "two", "", "Three", ""]
    assert rows[0][1] in UPOS.labels


def test_tag_reports_line_of_overlong_word(tiny_model_directory, tmp_path, capsys):
    (file := tmp_path / "in.txt").write_text(f"Tom sells tea\nAnna {'x' * 10_000}\nKim left\n")
    (examples := tmp_path / "examples.txt").write_text("#\tnote\nPER\tAnna\nO\tflew\n")
    arguments = [file, "--model", tiny_model_directory, "--model-args", "max_length=200", "--examples", examples]
    arguments += ["--column", 0, "--word-column", 1, "--scheme", "spans", "--comments", "true"]
    with pytest.raises(UserError, match=r"in\.txt, line 2: The word 'x+' alone does not fit"):
        cli.run_command(["tag", *map(str, arguments)])
    [row] = map(json.loads, capsys.readouterr().out.splitlines())
    assert row["words"] == ["Tom", "sells", "tea"]
    assert set(row["tags"]) <= {"O", "B-PER", "I-PER"}


def test_classify_reads_every_table_format_and_encoding(tiny_model_directory, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.yaml").write_text("cooking: Is this about cooking?\n")
    (tmp_path / "in.json").write_text('{"id": 1, "text": "café", "label": "cooking"}\n', "cp1252")
    for name in ("in.csv", "table.txt"):
        (tmp_path / name).write_text("id,text\n1,café\n", "cp1252")
    (tmp_path / "in.txt.gz").write_bytes(gzip.compress("café\n".encode("cp1252")))
    workbook = openpyxl.Workbook()
    for row in (["text"], ["café"]):
        workbook.active.append(row)
    workbook.save("in.xlsm")

    def classify_texts(*arguments):
        cli.run_command(["classify", *arguments, "--model", str(tiny_model_directory), "--labels", "labels.yaml"])
        return [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()]

    assert classify_texts("in.json", "in.xlsm", "in.csv", "in.txt.gz", "--encoding", "cp1252") == ["café"] * 4
    assert classify_texts("table.txt", "--text-column", "text", "--encoding", "cp1252") == ["café"]
    for name in ("in.csv", "in.txt.gz"):
        with pytest.raises(UserError, match=r"line \d: not valid utf-8.*--encoding"):
            classify_texts(name)
    with pytest.raises(UserError, match="--text-column needs a table as FILE"):
        classify_texts("--text-column", "text")


def test_classify_gives_same_scores_for_lines_and_tables(tiny_model_directory, tmp_path, capsys):
    (tmp_path / "labels.yaml").write_text(
        "cooking: [Is this about cooking?, Is it food?]\nno: Is this about nothing?\n"
    )
    (tmp_path / "in.txt").write_text("Soup, hot.\nNA\n")
    (tmp_path / "in.csv").write_text("id;Text\n1;Soup, hot.\n2;NA\n")
    arguments = [
        tmp_path / "in.txt",
        tmp_path / "in.csv",
        "--model",
        tiny_model_directory,
        "--labels",
        tmp_path / "labels.yaml",
    ]
    cli.run_command(["classify", *map(str, arguments)])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = Classifier(tiny_model_directory, LABELS).classify(["Soup, hot.", "NA"]) * 2
    assert [(row["text"], row["label"]) for row in rows] == [(result.text, result.label) for result in expected]
    assert [row["score"] for row in rows] == pytest.approx([result.score for result in expected], abs=1e-4)


def run_classify(capsys, model, directory, *arguments):
    (directory / "labels.yaml").write_text("[cooking, =sports]\n")
    cli.run_command(["classify", *map(str, [*arguments, "--model", model, "--labels", directory / "labels.yaml"])])
    return capsys.readouterr().out


def test_classify_keeps_other_columns_and_row_numbers(tiny_model_directory, tmp_path, capsys):
    (file := tmp_path / "in.jsonl").write_text(
        '{"id": 7, "label": "gold", "text": "Soup", "tags": {"a": [NaN]}}\n\n{"id": 8, "text": null}\n'
    )
    rows = list(map(json.loads, run_classify(capsys, tiny_model_directory, tmp_path, file).splitlines()))
    assert [(row["row"], row["text"], row["columns"]) for row in rows] == [
        (1, "Soup", {"id": 7, "label": "gold", "tags": {"a": [None]}}),
        (3, "", {"id": 8}),
    ]
    assert {row["label"] for row in rows} <= {"cooking", "=sports"}


def test_classify_writes_csv_without_formulas(tiny_model_directory, tmp_path, capsys):
    (table := tmp_path / "in.csv").write_text('score,text,@note\n-1.5,"=1+1, ""a""\nb",-2+3\n2,,\x1b[0m\n')
    (lines := tmp_path / "in.txt").write_text("\n +A1\n")
    output = run_classify(capsys, tiny_model_directory, tmp_path, table, lines, "--format", "csv")
    header, *records = csv.reader(io.StringIO(output.encode().decode("utf-8-sig")))
    assert header[:7] == ["file", "row", "score", "'@note", "text", "predicted_label", "score_"]
    assert [record[1:5] for record in records] == [
        ["2", "-1.5", "'-2+3", '\'=1+1, "a"\nb'],
        ["4", "2", "\\x1b[0m", ""],
        ["1", "", "", ""],
        ["2", "", "", "' +A1"],
    ]
    expected = Classifier(tiny_model_directory, ["cooking", "=sports"]).classify(['=1+1, "a"\nb', "", "", "+A1"])
    assert [record[5].removeprefix("'") for record in records] == [result.label for result in expected]
    assert [float(record[6]) for record in records] == pytest.approx([result.score for result in expected], abs=1e-4)


def test_classify_applies_mode_examples_and_calibration(tiny_model_directory, tmp_path, capsys):
    texts = ["Soup", "Goal", "Rain"]
    (file := tmp_path / "in.txt").write_text("\n".join(texts))
    (examples := tmp_path / "examples.csv").write_text("text,label\nBake it,Cooking\n")
    classifier = Classifier(
        tiny_model_directory, ["cooking", "=sports"], mode="choice", examples=[("Bake it", "cooking")]
    )
    scores = np.array([list(result.scores.values()) for result in classifier.classify(texts)])
    for calibration in (["--calibrate"], ["--calibration-file", file]):
        arguments = [file, "--mode", "choice", "--examples", examples, *calibration]
        rows = map(json.loads, run_classify(capsys, tiny_model_directory, tmp_path, *arguments).splitlines())
        calibrated = np.array([list(row["scores"].values()) for row in rows])
        assert calibrated == pytest.approx(scores - scores.mean(axis=0), abs=1e-4)


def test_classify_writes_distinct_headings_for_text_column_named_score(tiny_model_directory, tmp_path, capsys):
    (table := tmp_path / "in.csv").write_text("id,score\n1,Soup\n")
    output = run_classify(capsys, tiny_model_directory, tmp_path, table, "--format", "csv", "--text-column", "score")
    [record] = csv.DictReader(io.StringIO(output))
    assert record["score"] == "Soup"
    assert record["score_"] in (record["score_cooking"], record["score_=sports"])


def test_classify_excludes_empty_lines_from_calibration(tiny_model_directory, tmp_path, capsys):
    (file := tmp_path / "in.txt").write_text("Soup\n\nGoal\n \n\n")
    expected = Classifier(tiny_model_directory, ["cooking", "=sports"]).classify(["Soup", "Goal"], calibrate=True)
    for calibration in (["--calibrate"], ["--calibration-file", file]):
        output = run_classify(capsys, tiny_model_directory, tmp_path, file, *calibration)
        rows = list(map(json.loads, output.splitlines()))
        assert len(rows) == 5
        for row, result in zip([rows[0], rows[2]], expected, strict=True):
            assert row["scores"] == pytest.approx(result.scores, abs=1e-4)


@pytest.mark.parametrize(
    ("model_arguments", "message"),
    [("mode=choice", "Use --mode"), ("pretrained=a", "Use --model"), ("scorrer=nli", "argument `scorrer`")],
)
def test_classify_rejects_invalid_model_argument(tiny_model_directory, tmp_path, capsys, model_arguments, message):
    (file := tmp_path / "in.txt").write_text("Soup\n")
    with pytest.raises(UserError, match=message):
        run_classify(capsys, tiny_model_directory, tmp_path, file, "--model-args", model_arguments)


@pytest.mark.parametrize(
    ("content", "message"),
    [("text,label\nSoup,cooking\n,cooking\n", "line 3: the example has no text"), ("body,label\n", "no option sets")],
)
def test_classify_rejects_invalid_examples_file(tiny_model_directory, tmp_path, capsys, content, message):
    (file := tmp_path / "in.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        run_classify(capsys, tiny_model_directory, tmp_path, tmp_path / "labels.yaml", "--examples", file)
