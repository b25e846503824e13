"""HTTP downloads with retries, and the lock that lets only one process fetch a file."""

from collections.abc import Callable
from pathlib import Path

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from lm_eval_structured.utils.log import logger

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16
# A response's `Retry-After` header replaces the exponential backoff.
RETRY_POLICY = Retry(
    total=5,
    connect=2,
    backoff_factor=1,
    status_forcelist=[429, *range(500, 600)],
    retry_after_max=600,
    raise_on_status=False,
)


def download_url(url: str, destination: Path) -> None:
    """Write the body of `url` to `destination`. Every failure raises a subclass of `OSError`."""
    logger.info("Downloading %s", url)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY_POLICY))
        with session.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            with destination.open("wb") as stream:
                stream.writelines(response.iter_content(_CHUNK_BYTES))


def fetch_once(
    destination: Path, is_valid: Callable[[Path], bool], write: Callable[[Path], None], lock_target: Path | None = None
) -> None:
    """Call `write(destination)` under an inter-process lock, unless `is_valid(destination)`.

    The lock file is beside `lock_target` (default: `destination`). Every user who shares the directory can acquire it.
    """
    if is_valid(destination):
        return
    lock_target = lock_target or destination
    lock_target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_target.with_name(f".{lock_target.name}.lock"), mode=0o666):
        if not is_valid(destination):  # another process may have written it while holding the lock
            write(destination)
