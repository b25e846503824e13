"""Measures the free host memory, and tunes when glibc returns freed memory to the operating system."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # `mallopt` parameters, from glibc's malloc.h


def get_free_host_bytes() -> int:
    """Return the available host memory, divided by the number of processes that a launcher has started on the host."""
    # Docker and Slurm kill a process at its cgroup's limit, which psutil does not report.
    cgroup_headrooms = [max(0, limit - psutil.Process().memory_info().rss) for limit in _read_cgroup_limits()]
    return min([psutil.virtual_memory().available, *cgroup_headrooms]) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def trim_heap() -> None:
    """Return free heap pages to the operating system.

    Tensors of varying sizes fragment glibc's heap, so without this the resident memory of a long run grows.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def retain_freed_memory() -> None:
    """Make glibc keep freed blocks of up to 1 GiB for reuse, for the rest of the process.

    By default it unmaps large blocks immediately, and the resulting page faults take about 20% of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 1 << 30)


def _read_cgroup_limits() -> list[int]:
    """Return the memory limits in bytes of this process's cgroup and its ancestors. Only cgroup v2 is read."""
    with suppress(OSError):
        cgroup = Path(Path("/proc/self/cgroup").read_text().strip().rpartition("::/")[2])
        files = [_CGROUP_ROOT / group / "memory.max" for group in (cgroup, *cgroup.parents)]
        return [int(limit) for file in files if file.is_file() and (limit := file.read_text().strip()).isdigit()]
    return []
