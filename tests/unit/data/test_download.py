"""Tests of pinned file downloads, against a local HTTP server."""

import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from storage_limits import limit_file_size

from lm_eval_structured.data.storage import download
from lm_eval_structured.data.storage.files import PinnedFile
from lm_eval_structured.utils.errors import UserError

CONTENT = b"word TAG\n" * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.num_requests += 1
        time.sleep(self.server.delay)
        status, body = self.server.first_responses.pop(0) if self.server.first_responses else self.server.response
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.delenv("LM_EVAL_STRUCTURED_DATA", raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("LM_EVAL_STRUCTURED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(download.RETRY_POLICY, "backoff_factor", 0)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.response, server.num_requests = (200, CONTENT), 0
        server.first_responses, server.delay = [], 0
        url = f"http://127.0.0.1:{server.server_port}/a.txt"
        server.file = PinnedFile(path="files/x/a.txt", url=url, sha256=hashlib.sha256(CONTENT).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_pinned_file_is_downloaded_once_and_world_readable(server):
    assert server.file.locate("task").read_bytes() == CONTENT
    assert server.file.locate("task").stat().st_mode & 0o044 == 0o044
    assert server.num_requests == 1


@pytest.mark.parametrize(
    ("response", "message"),
    [((200, CONTENT[:100]), "Could not fetch"), ((200, CONTENT.upper()), "wrong checksum"), ((404, CONTENT), "404")],
    ids=["truncated", "modified", "not found"],
)
def test_failed_download_leaves_no_file(server, tmp_path, response, message):
    server.response = response
    with pytest.raises(UserError, match=message):
        server.file.locate("task")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    server.response = 200, CONTENT
    assert server.file.locate("task").read_bytes() == CONTENT


def test_download_retries_and_honors_retry_after(server):
    server.first_responses = [(status, CONTENT) for status in (503, 429, 500)]
    start_time = time.monotonic()
    assert server.file.locate("task").read_bytes() == CONTENT
    assert time.monotonic() - start_time >= 1
    assert server.num_requests == 4


@pytest.mark.parametrize(("status", "expected_request_count"), [(502, 6), (404, 1)])
def test_download_retries_are_bounded(server, status, expected_request_count):
    server.response = status, CONTENT
    with pytest.raises(UserError, match=f"Could not fetch .*{status}"):
        server.file.locate("task")
    assert server.num_requests == expected_request_count


def test_concurrent_jobs_download_once(server):
    server.delay = 0.2
    with ThreadPoolExecutor(4) as pool:  # each call reopens the lock file, as a process does
        files = list(pool.map(server.file.locate, ["task"] * 4))
    assert [file.read_bytes() for file in files] == [CONTENT] * 4
    assert server.num_requests == 1


def test_full_cache_error_names_cache_variable(server):
    with pytest.raises(UserError, match=r"File too large.*LM_EVAL_STRUCTURED_CACHE"), limit_file_size(1000):
        server.file.locate("task")
    assert server.file.locate("task").read_bytes() == CONTENT


def test_corrupt_cached_file_is_downloaded_again(server):
    server.file.locate("task").write_bytes(b"corrupt")
    assert server.file.locate("task").read_bytes() == CONTENT


@pytest.mark.parametrize("variable", ["LM_EVAL_STRUCTURED_DATA", "HF_HUB_OFFLINE"])
def test_offline_mode_downloads_only_on_fetch(server, tmp_path, monkeypatch, variable):
    directory = tmp_path / ("cache" if variable == "HF_HUB_OFFLINE" else "data")
    monkeypatch.setenv(variable, "1" if variable == "HF_HUB_OFFLINE" else str(directory))
    with pytest.raises(UserError, match=f"a.txt, which is missing.*lm-eval-structured fetch task --to {directory}"):
        server.file.locate("task")
    assert server.num_requests == 0
    server.file.fetch(directory)
    server.file.locate("task").write_bytes(b"corrupt")
    with pytest.raises(UserError, match=r"a\.txt has the wrong checksum"):
        server.file.locate("task")
    assert server.num_requests == 1
