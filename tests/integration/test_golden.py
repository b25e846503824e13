"""Compares current outputs with the files in tests/golden/. The README there says how to record them."""

import json
import shutil
from contextlib import suppress

import golden_outputs
import pytest
from golden_outputs import COMMANDS, GOLDEN_DIRECTORY, INTERRUPTED_STEP, MODES, read_json
from lm_eval.tasks import TaskManager

TOLERANCE = 1e-4
SIGNATURES = read_json(GOLDEN_DIRECTORY / "signatures.json")
META_TUNING_DIRECTORY = GOLDEN_DIRECTORY / "meta_tuning"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("golden")
    golden_outputs.write_inputs(directory)
    return directory


@pytest.fixture
def inputs(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)


@pytest.fixture(scope="module")
def task_manager():
    return TaskManager(include_defaults=False)


def flatten_json(value, path=""):
    """Map each leaf's path to its value. Responses in sample logs are JSON objects in strings, and are parsed too."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(json.JSONDecodeError):
            value, path = json.loads(value), f"{path}/<json>"
    if not isinstance(value, dict | list):
        return {path: value}
    if not value:
        return {path: json.dumps(value)}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, child in children for name, leaf in flatten_json(child, f"{path}/{key}").items()}


def assert_matches_golden(actual, expected_path):
    assert flatten_json(actual) == pytest.approx(flatten_json(read_json(expected_path)), abs=TOLERANCE, nan_ok=True)


def assert_finished_run_matches_golden(output_directory):
    for name in ("meta_tuning.json", "loss.jsonl"):
        assert_matches_golden(read_json(output_directory / name), META_TUNING_DIRECTORY / name)


def test_signatures_cover_every_task():
    assert golden_outputs.list_task_names() == list(SIGNATURES)


@pytest.mark.parametrize("task_name", [name for name in SIGNATURES if "_demo" in name])
def test_signature_of_built_in_data_matches_golden(task_name, task_manager):
    assert golden_outputs.compute_signature(task_manager, task_name) == SIGNATURES[task_name]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.usefixtures("inputs")
def test_results_and_sample_logs_match_golden(mode, tmp_path):
    golden_outputs.write_results(mode, output_directory := tmp_path / mode)
    expected_paths = sorted((GOLDEN_DIRECTORY / "results" / mode).iterdir())
    assert sorted(path.name for path in output_directory.iterdir()) == [path.name for path in expected_paths]
    for expected_path in expected_paths:
        assert_matches_golden(read_json(output_directory / expected_path.name), expected_path)


@pytest.mark.usefixtures("inputs")
def test_meta_tuning_record_and_losses_match_golden(tmp_path):
    golden_outputs.run_meta_tuning(tmp_path / "run")
    assert_finished_run_matches_golden(tmp_path / "run")


@pytest.mark.usefixtures("inputs")
def test_meta_tuning_resumes_stored_checkpoint(tmp_path, log_capture):
    output_directory = shutil.copytree(META_TUNING_DIRECTORY / "interrupted", tmp_path / "run")
    golden_outputs.run_meta_tuning(output_directory, "--resume")
    assert f"after step {INTERRUPTED_STEP}" in log_capture.text
    assert not (output_directory / "unfinished").exists()
    assert_finished_run_matches_golden(output_directory)


@pytest.mark.usefixtures("inputs")
def test_leakage_json_matches_golden(tmp_path):
    assert_matches_golden(golden_outputs.scan_leakage(tmp_path / "leakage.json"), GOLDEN_DIRECTORY / "leakage.json")


def test_compare_json_matches_golden():
    assert_matches_golden(golden_outputs.compare_results(), GOLDEN_DIRECTORY / "compare.json")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_flags_match_golden(command):
    assert golden_outputs.get_help_flags(command) == read_json(GOLDEN_DIRECTORY / "help.json")[command]
