"""Tests that the Triton kernels compile for a GPU. The contract tests check their results in Triton's interpreter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from reference_data import REPOSITORY_ROOT

import lm_eval_structured

pytest.importorskip("triton")


@pytest.mark.parametrize("capability", [86, 90])
def test_triton_kernels_compile_and_fit_shared_memory(capability):
    command = [sys.executable, REPOSITORY_ROOT / "tests/helpers/compile_cuda_kernels.py", str(capability)]
    process = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    sources = "".join(map(Path.read_text, Path(lm_eval_structured.__file__).parent.glob("engine/backends/cuda/*.py")))
    assert set(process.stdout.split()) == set(re.findall(r"@triton.jit.*\ndef (\w+)", sources))
