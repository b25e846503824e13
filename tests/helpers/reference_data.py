"""Locations of the data that the reference tier reads, and the detection of data that is unavailable."""

import json
import re
from pathlib import Path

import pytest
import yaml

from lm_eval_structured.config.task_registry import read_built_in_configs
from lm_eval_structured.data.storage.files import PinnedFile

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
MISSING_DATA_PREFIX = "Missing data: "

# A failed download, a file that the data directory lacks, and a model that transformers cannot download.
_MISSING_DATA_PATTERN = re.compile(
    r"Could not fetch .*|.* is missing\. .*lm-eval-structured fetch .*|.*couldn't connect to .*"
)


def skip_missing_data(reason):
    """Skip the current test. With `--require-data`, conftest.py turns this skip into a failure."""
    pytest.skip(MISSING_DATA_PREFIX + reason)


def find_missing_data_message(error):
    """Return the line of `error` that reports an unavailable corpus or model, or None."""
    match = _MISSING_DATA_PATTERN.search(str(error))
    return match[0] if match else None


def read_reference_tags():
    """Return one row for each sentence that the implementation of the method's authors has tagged."""
    lines = (REPOSITORY_ROOT / "tests/golden/paper_tags.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def find_pinned_files(relative_path):
    """Return the pinned files at or below `relative_path` in the data directory."""
    test_only_files = yaml.safe_load((REPOSITORY_ROOT / "tests/reference/pinned_files.yaml").read_text("utf-8"))
    files = {file.path: file for file in _iterate_pinned_files([read_built_in_configs(), test_only_files])}
    return [file for path, file in files.items() if Path(path).is_relative_to(relative_path)]


def _iterate_pinned_files(node):
    if isinstance(node, dict) and "sha256" in node:
        yield PinnedFile(**node)
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _iterate_pinned_files(child)
