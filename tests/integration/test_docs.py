"""The examples of the README and the manual on a tiny model and built-in data, and the links between pages."""

import re

import pytest
from doc_examples import (
    MODEL_PATTERN,
    PAGES,
    assert_command_works,
    find_code_blocks,
    find_commands,
    needs_corpora,
    substitute_demo_tasks,
    write_example_files,
)
from reference_data import REPOSITORY_ROOT


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page) and not needs_corpora(page)])
def test_documented_commands_run_on_built_in_data(page, tiny_model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files()
    for line in find_commands(page):
        assert_command_works(substitute_demo_tasks(line), tiny_model_directory)


def test_python_examples_print_tags_and_label(tiny_model_directory, capsys):
    examples = "".join(block for text in PAGES.values() for block in find_code_blocks(text, "python"))
    exec(MODEL_PATTERN.sub(str(tiny_model_directory), examples), {})
    stdout = capsys.readouterr().out
    assert re.search(r"(?m)^\[('[BIO][-A-Z]*',? ?){5}\]", stdout)
    assert re.search(r"(?m)^(sports|food) ", stdout)


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "benchmarks/README.md"])
def test_relative_links_resolve(page):
    path = REPOSITORY_ROOT / page
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / relative_path if relative_path else path
        assert target.exists(), relative_path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
