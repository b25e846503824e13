"""Tests of the CPU kernels that need a subprocess, because they change how numba compiles."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from reference_data import REPOSITORY_ROOT

import lm_eval_structured
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels

pytestmark = pytest.mark.skipif(not can_run_kernels(), reason="the kernels need an x86 CPU and OpenMP")

ENGINE_TEST_DIRECTORY = REPOSITORY_ROOT / "tests/unit/engine"


def run_pytest(test_id, **environment):
    """Run `test_id` in a subprocess with the additional `environment`, assert that it passes, and return stdout."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test_id]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout


def test_kernel_cache_is_invalidated_by_a_change_to_an_imported_file(tmp_path):
    shutil.copytree(Path(lm_eval_structured.__file__).parent, tmp_path / "lm_eval_structured")
    code = """
from lm_eval_structured.engine.backends.cpu.kernels.key_tiles import np, plan_tiles
print(len(plan_tiles(np.arange(1, 41), np.zeros(41, int), 1, 1).block_offsets) // 2)"""
    simd_path, tile_counts = tmp_path / "lm_eval_structured/engine/backends/cpu/intrinsics/simd.py", []
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for simd_width in (8, 16):
        simd_path.write_text(re.sub("(?m)^SIMD_WIDTH = .*", f"SIMD_WIDTH = {simd_width}", simd_path.read_text()))
        command = [sys.executable, "-c", code]
        tile_counts += subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
    assert tile_counts == ["2", "1"]


def test_kernels_are_correct_without_avx512(cache):
    # Processes that compile for different CPUs at the same time must not write to one numba cache index.
    stdout = run_pytest(
        ENGINE_TEST_DIRECTORY / "test_cpu_kernels.py",
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx2,+fma",
        NUMBA_CACHE_DIR=str(cache.mkdir("numba_avx2")),
    )
    assert "skipped" not in stdout


def test_scorer_is_correct_with_numba_disabled():
    test_id = f"{ENGINE_TEST_DIRECTORY}/test_architectures.py::test_scorer_matches_reference_forward_pass[llama]"
    assert "1 passed" in run_pytest(test_id, NUMBA_DISABLE_JIT="1")
