"""The readers of CSV files, delimited files and CoNLL-U comments."""

import gzip

import pytest

from lm_eval_structured.data.readers.conll import read_conllu_comments
from lm_eval_structured.data.readers.delimited import read_csv, read_delimited
from lm_eval_structured.data.readers.table import Table
from lm_eval_structured.utils.errors import UserError


def read_pairs(file, encoding="utf-8-sig"):
    return read_delimited(file, ["label", "text"], "\t", encoding)


def write_file(directory, content, name="data.txt"):
    (directory / name).write_bytes(content)
    return directory / name


def test_read_csv_records_first_line_number_of_each_row(tmp_path):
    file = write_file(tmp_path, b'\xef\xbb\xbflabel,text\r\na,"one,\n""two"""\r\n\r\nb,\r\n')
    assert read_csv(file) == Table(file, [2, 5], {"label": ["a", "b"], "text": ['one,\n"two"', ""]})


def test_read_delimited_treats_quotes_as_literal_characters(tmp_path):
    file = write_file(tmp_path, b'a\t"open\r\n\r\nb\tclosed"\r\n')
    assert read_pairs(file) == Table(file, [1, 3], {"label": ["a", "b"], "text": ['"open', 'closed"']})


def test_read_delimited_supports_gzip_and_latin_1(tmp_path):
    file = write_file(tmp_path, gzip.compress(b"a\tcaf\xe9\x85bar\n"), "data.gz")
    assert read_pairs(file, "latin-1").columns["text"] == ["caf\xe9\x85bar"]


def test_read_conllu_comments_scopes_comments_to_one_sentence(tmp_path):
    file = write_file(tmp_path, b"# newpar\n# kind = sum\n# text = 1 = 1\n1\t#\n\n# text = Hi\n1\tHi\n")
    assert read_conllu_comments(file, ["text"]) == Table(file, [1, 6], {"text": ["1 = 1", "Hi"]})
    with pytest.raises(UserError, match=r"line 6: there is no column `kind`\. It has `text`"):
        read_conllu_comments(file, ["kind", "text"])


@pytest.mark.parametrize(
    ("read_file", "name", "content", "message"),
    [
        (read_csv, "a.csv", b'label,text\na,"x\ny"\nb,x,y\n', "a.csv, line 4: expected 2 columns, found 3"),
        (read_csv, "a.csv", b'label,text\na,x\nb,"open\nc,x\n', "a.csv, line 3: not valid CSV"),
        (read_pairs, "a.tsv", b"a\tx\nb\n", "a.tsv, line 2: expected 2 columns, found 1"),
        (read_pairs, "a.tsv", b"a\tx\nb\tcaf\xe9\n", "a.tsv, line 2: not valid utf-8"),
        (read_pairs, "a.gz", b"a\tx\n", "Could not read .*a.gz"),
    ],
)
def test_readers_report_location_of_invalid_input(tmp_path, read_file, name, content, message):
    with pytest.raises(UserError, match=message):
        read_file(write_file(tmp_path, content, name))
