"""The helpers that decide whether a reference test skips, and the files that they read."""

import pytest
from reference_data import find_missing_data_message, find_pinned_files, read_reference_tags

from lm_eval_structured.data.storage import files
from lm_eval_structured.utils.errors import UserError


def locate_and_get_error():
    [pinned_file] = find_pinned_files("files/conll2000/test.txt")
    with pytest.raises(UserError) as error:
        pinned_file.locate("structured_chunk")
    return error.value


def test_missing_data_detection_accepts_missing_file_but_not_corrupt_file(tmp_path, monkeypatch):
    monkeypatch.setenv(files.DATA_ENV_VAR, str(tmp_path))
    assert "test.txt" in find_missing_data_message(locate_and_get_error())
    (tmp_path / "files/conll2000").mkdir(parents=True)
    (tmp_path / "files/conll2000/test.txt").write_text("corrupt")
    assert find_missing_data_message(locate_and_get_error()) is None


def test_missing_data_detection_accepts_failed_download(tmp_path, monkeypatch):
    def fail_download(*_):
        raise ConnectionError("no network")

    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv(files.CACHE_ENV_VAR, str(tmp_path))
    monkeypatch.setattr(files, "download_url", fail_download)
    assert "no network" in find_missing_data_message(locate_and_get_error())


def test_reference_tags_contain_no_corpus_text():
    keys = {key for row in read_reference_tags() for key in row}
    assert keys == {"model", "task", "run", "shots", "doc_id", "index", "tags"}
