"""The startup files, as each Python version's `site` module reads them."""

import os
import shutil
import subprocess
import tomllib

import pytest
from reference_data import REPOSITORY_ROOT

# Prints the number of calls of `install`, then the number of hooks.
PROGRAM = """
import site, sys
calls = []
sys.setprofile(lambda frame, event, _: calls.append((event, frame.f_code.co_name)))
site.addsitedir(sys.argv[1])
sys.setprofile(None)
print(calls.count(("call", "install")), [type(finder).__name__ for finder in sys.meta_path].count("_PostImportHook"))
"""


@pytest.mark.parametrize("program_name", ["python3.14", "python3.15"])
def test_hook_is_installed_once(program_name, tmp_path):
    if not (python := shutil.which(program_name)):
        pytest.skip(f"{program_name} is not on PATH")
    wheel = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]
    for suffix in ("pth", "start"):
        name = f"lm_eval_structured.{suffix}"
        shutil.copy(REPOSITORY_ROOT / name, tmp_path / wheel["force-include"][name])
    (tmp_path / "lm_eval_structured").symlink_to(REPOSITORY_ROOT / "lm_eval_structured")

    def count_calls_and_hooks(autoload):
        arguments = [python, "-I", "-S", "-B", "-W", "error", "-c", PROGRAM, tmp_path]
        environment = os.environ | {"LM_EVAL_STRUCTURED_AUTOLOAD": autoload}
        process = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
        assert not process.stderr
        return list(map(int, process.stdout.split()))

    assert count_calls_and_hooks("1") == [1, 1]
    assert count_calls_and_hooks("0")[1] == 0
    if program_name == "python3.15":
        (tmp_path / "lm_eval_structured.pth").unlink()
        assert count_calls_and_hooks("1") == [1, 1]
