"""Fixtures and options of all tiers. CONTRIBUTING.md describes the tiers."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from reference_data import (
    MISSING_DATA_PREFIX,
    REPOSITORY_ROOT,
    find_missing_data_message,
    find_pinned_files,
    skip_missing_data,
)

from lm_eval_structured.data.storage.files import DATA_ENV_VAR, get_cache_directory
from lm_eval_structured.harness.plugin import register
from lm_eval_structured.utils.log import logger

DOWNLOADING_TIERS = [REPOSITORY_ROOT / "tests/reference", REPOSITORY_ROOT / "tests/gpu"]
HAS_DOWNLOAD_FAILED = pytest.StashKey[bool]()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("classification_helpers", "doc_examples", "runners")
register()
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this on import.


def pytest_addoption(parser):
    parser.addoption("--require-data", action="store_true", help="fail a test whose corpus or model is unavailable")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with handle_missing_data(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with handle_missing_data(item):
        return (yield)


def can_download(item):
    return any(map(item.path.is_relative_to, DOWNLOADING_TIERS))


@contextmanager
def handle_missing_data(item):
    """Make an unavailable corpus or model skip `item`, or fail it if `--require-data` is set."""
    is_data_required = item.config.getoption("--require-data")
    try:
        yield
    except pytest.skip.Exception as skip:
        if is_data_required and skip.msg.startswith(MISSING_DATA_PREFIX):
            raise pytest.fail.Exception(f"{skip.msg} (--require-data is set)", pytrace=False) from None
        raise
    except Exception as error:
        message = find_missing_data_message(error)
        if is_data_required or message is None or not can_download(item):
            raise
        item.config.stash[HAS_DOWNLOAD_FAILED] = True
        skip_missing_data(message)


@pytest.fixture(scope="session", autouse=True)
def data_directory():
    """The directory of pre-fetched corpora, or None. Its variable is unset, so that only `corpora` exposes it."""
    default_directory = REPOSITORY_ROOT.parent / "shared/data"
    with pytest.MonkeyPatch.context() as monkeypatch:
        configured_directory = os.environ.get(DATA_ENV_VAR)
        monkeypatch.delenv(DATA_ENV_VAR, raising=False)
        if configured_directory:
            yield Path(configured_directory).expanduser().resolve()
        else:
            yield default_directory if default_directory.is_dir() else None


@pytest.fixture
def corpora(data_directory, request, monkeypatch):
    """The directory of the real corpora: `data_directory`, or else the cache that tasks download to."""
    assert can_download(request.node), "A test that uses `corpora` belongs in tests/reference/ or tests/gpu/."
    directory = data_directory or get_cache_directory()
    # After a failed download, read only cached files, so that later tests do not wait for retries.
    if data_directory or request.config.stash.get(HAS_DOWNLOAD_FAILED, False):
        monkeypatch.setenv(DATA_ENV_VAR, str(directory))
    return directory


@pytest.fixture
def get_corpus_file(corpora):
    """A function that returns the file or directory at a path relative to `corpora`, and downloads it if needed."""

    def get_path(relative_path):
        for pinned_file in find_pinned_files(relative_path):
            pinned_file.locate("structured")
        path = corpora / relative_path
        if not path.exists():
            skip_missing_data(f"{path} does not exist.")
        return path

    return get_path


@pytest.fixture(scope="session")
def tiny_model_directory(tmp_path_factory):
    """A saved tiny random Llama with its tokenizer."""
    from tiny_models import build_tiny_model, build_tiny_tokenizer

    directory = tmp_path_factory.mktemp("tiny")
    build_tiny_model("llama").save_pretrained(directory)
    build_tiny_tokenizer("byte-level").save_pretrained(directory)
    return directory


@pytest.fixture
def log_capture(caplog):
    """`caplog`, attached directly to the package's logger, because lm-eval may disable propagation to the root."""
    logger.addHandler(caplog.handler)
    logger.propagate = False
    with caplog.at_level("INFO", logger.name):
        yield caplog
    logger.propagate = True
    logger.removeHandler(caplog.handler)


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A directory with the synthetic results of several models, for the analysis commands."""
    from reporting import write_study_results

    directory = tmp_path_factory.mktemp("study")
    write_study_results(directory)
    return directory
