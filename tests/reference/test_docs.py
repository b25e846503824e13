"""The examples of the manual that need real corpora, on a tiny model."""

import pytest
from doc_examples import PAGES, assert_command_works, find_commands, needs_corpora, write_example_files


@pytest.mark.parametrize("page", [page for page in PAGES if needs_corpora(page)])
def test_documented_commands_run_on_real_corpora(page, corpora, tiny_model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files()
    for line in find_commands(page):
        assert_command_works(line, tiny_model_directory)
