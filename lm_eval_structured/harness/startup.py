"""The import hook that registers the plugin with lm_eval. It runs at interpreter startup, so it must import fast."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# Maps a module to the function of `plugin` to call after its import.
# Registering the model before `lm_eval.models` is imported would hide lm_eval's own models.
HOOKS = {
    "lm_eval.tasks.manager": "add_tasks",
    "lm_eval.models": "add_model",
    "lm_eval.models.huggingface": "record_load_arguments",
}


class _PostImportHook:
    """A meta path finder that wraps the loader of each module in `HOOKS`, to run its hook after the import."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in HOOKS or self._is_searching:
            return None
        from importlib.util import find_spec

        self._is_searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                _run_hook(module)

            spec.loader.exec_module = execute_and_register
        return spec


def _run_hook(module: Any) -> None:
    try:
        from lm_eval_structured.harness import plugin

        getattr(plugin, HOOKS[module.__name__])(module)
    except Exception as error:  # lm_eval must keep working without the plugin
        print(f"lm-eval-structured could not register with {module.__name__}: {error!r}", file=sys.stderr)


def install() -> None:
    """Add the import hook once. This is called at interpreter startup.

    The caller is `lm_eval_structured.start` (PEP 829), or `lm_eval_structured.pth` before Python 3.15.
    """
    if os.environ.get("LM_EVAL_STRUCTURED_AUTOLOAD") == "0":
        return
    if not any(isinstance(finder, _PostImportHook) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PostImportHook())
