"""Importing the package has no side effect on the process."""

from runners import run_command

# lm_eval and torch set environment variables on import, so each change is attributed to its caller.
PROGRAM = """
import importlib, pkgutil, sys
import lm_eval_structured

def report_environment_change(event, arguments):
    if event in ("os.putenv", "os.unsetenv"):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc", "_collections_abc"):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("lm_eval_structured"):
            print(frame.f_globals["__name__"], "changes", arguments[0])

import torch, transformers
excepthook = sys.excepthook
sys.addaudithook(report_environment_change)
for module in pkgutil.walk_packages(lm_eval_structured.__path__, "lm_eval_structured."):
    try:
        importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        if error.name not in ("vllm", "triton"):
            raise
    if sys.excepthook is not excepthook:
        print(module.name, "changes sys.excepthook")
        excepthook = sys.excepthook

from lm_eval.tasks import TaskManager
TaskManager(include_defaults=False).load("structured_demo_pos")
if sys.excepthook is not excepthook:
    print("loading a task changes sys.excepthook")
"""


def test_import_changes_neither_environment_nor_excepthook():
    assert run_command("python", "-c", PROGRAM).stdout == ""
