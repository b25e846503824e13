"""Tests of the formats `tsv` and `json_splits`."""

import pytest

from lm_eval_structured.data.classification.table_sources import FileSource
from lm_eval_structured.utils.errors import UserError

COLUMNS = ["text", "label"]


def read_columns(directory, content, **fields):
    file = directory / "data"
    file.write_text(content)
    [table] = FileSource(splits={"test": {"file": file}}, **fields).read_tables("toy", "test", COLUMNS)
    return table.columns


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ('text\tlabel\n"""a"", b"\t1\n', {"format": "tsv"}),
        ('"""a"", b"\t1\n', {"format": "tsv", "columns": COLUMNS}),
        ('{"train": [["c", 2]], "test": [["\\"a\\", b", 1]]}', {"format": "json_splits", "columns": COLUMNS}),
    ],
)
def test_formats_read_quoted_text(tmp_path, content, fields):
    assert read_columns(tmp_path, content, **fields) == {"text": ['"a", b'], "label": ["1"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"test": [,', "line 2: not valid JSON"),
        ("[]", "under the key `test`"),
        ('{"test": [["a", "b"], "ab"]}', "row 2 of `test`: expected a list of 2 values"),
    ],
)
def test_invalid_json_splits_error_names_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_columns(tmp_path, content, format="json_splits", columns=COLUMNS)
