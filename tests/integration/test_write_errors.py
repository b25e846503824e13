"""Tests of the commands' errors for full disks and unwritable directories. A file size limit simulates a full disk."""

import errno
from unittest.mock import Mock

import pytest
from reporting import make_tagging_outputs, run_analysis, write_results
from storage_limits import limit_file_size

from lm_eval_structured import cli
from lm_eval_structured.cli import analyze
from lm_eval_structured.utils.errors import UserError


def read_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.fixture
def results_file(tmp_path):
    return write_results(tmp_path / "results", "model", make_tagging_outputs())


@pytest.fixture
def unwritable_directory(tmp_path):
    """A path below a file, since permissions do not stop root."""
    (tmp_path / "file").touch()
    return tmp_path / "file" / "output"


def test_export_on_full_disk_leaves_no_file(results_file, tmp_path):
    output_file = tmp_path / "output" / "tags.txt"
    with pytest.raises(UserError, match=r"Cannot write to .*tags\.txt: File too large"), limit_file_size(500):
        run_analysis("export", results_file, "--output", output_file)
    assert not list(output_file.parent.iterdir())
    run_analysis("export", results_file, "--output", output_file)
    assert output_file.read_text() == run_analysis("export", results_file)[0]


def test_report_on_full_disk_keeps_earlier_files_complete(results_file, tmp_path):
    arguments = results_file, "--output", tmp_path / "report", "--figures", 0
    run_analysis("report", *arguments)
    expected = read_files(tmp_path / "report")
    with pytest.raises(UserError, match=r"Cannot write to .*report: File too large"), limit_file_size(4000):
        run_analysis("report", *arguments)
    assert read_files(tmp_path / "report") == expected


@pytest.mark.parametrize(("command", "num_inputs"), [("report", 1), ("compare", 2), ("export", 1)])
def test_analysis_rejects_unwritable_output(command, num_inputs, results_file, unwritable_directory):
    with pytest.raises(UserError, match=f"Cannot write to {unwritable_directory}"):
        run_analysis(command, *[results_file] * num_inputs, "--output", unwritable_directory)


def test_cli_converts_other_storage_errors(monkeypatch):
    monkeypatch.setattr(analyze, "handle_export", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(UserError, match=r"`export` failed: .*No space left on device"):
        cli.run_command(["export", "results.json"])


def run_evaluation(*arguments):
    cli.run_command(["run", "--tasks", "zsc_demo", "--device", "cpu", *map(str, arguments)])


@pytest.mark.parametrize("flag", ["--output_path", "--use_cache"])
def test_run_rejects_unwritable_path_before_loading_model(flag, unwritable_directory):
    with pytest.raises(UserError, match=f"Cannot write to {unwritable_directory}"):
        run_evaluation("--model", "unknown", flag, unwritable_directory / "name")


def test_run_fails_if_results_are_not_saved(tiny_model_directory, tmp_path, capsys):
    with pytest.raises(UserError, match="could not save all results"), limit_file_size(2000):
        run_evaluation("--model_args", f"pretrained={tiny_model_directory}", "--limit", 2, "--output_path", tmp_path)
    assert "answer_mass" in capsys.readouterr().out
