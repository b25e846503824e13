"""Registration of the plugin's tasks and model with lm_eval. Every function is idempotent."""

import functools
import inspect
import sys
from pathlib import Path
from typing import Any

from lm_eval_structured.config.task_registry import TASK_CONFIGS


def register() -> None:
    """Register the tasks and the `hf-structured` model, as the startup hook does."""
    import lm_eval.models
    import lm_eval.tasks.manager

    add_tasks(lm_eval.tasks.manager)
    add_model(lm_eval.models)
    if huggingface_module := sys.modules.get("lm_eval.models.huggingface"):  # importing it would import torch
        record_load_arguments(huggingface_module)


def add_tasks(manager_module: Any) -> None:
    """Add the plugin's task directory and suites to every `TaskManager`: lm_eval has no task plugins."""
    initialize = manager_module.TaskManager.__init__
    if hasattr(initialize, "has_structured_tasks"):
        return
    from lm_eval_structured.harness.task_factory import SuiteTaskFactory, SuiteTaskIndex  # it imports lm_eval

    manager_module.TaskIndex, manager_module.TaskFactory = SuiteTaskIndex, SuiteTaskFactory

    @functools.wraps(initialize)
    def initialize_with_plugin_tasks(*arguments: Any, **keywords: Any) -> None:
        call = inspect.signature(initialize).bind(*arguments, **keywords)
        user_paths = call.arguments.get("include_path") or []
        if isinstance(user_paths, str | Path):
            user_paths = [user_paths]
        # A later path takes precedence, so a user's task overrides a built-in task of the same name.
        call.arguments["include_path"] = [TASK_CONFIGS, *user_paths]
        initialize(*call.args, **call.kwargs)

    vars(initialize_with_plugin_tasks)["has_structured_tasks"] = True
    manager_module.TaskManager.__init__ = initialize_with_plugin_tasks


def record_load_arguments(huggingface_module: Any) -> None:
    """Make each `HFLM` record its model's load arguments, the only evidence of whether its dtype was `auto`."""
    create_model = huggingface_module.HFLM._create_model
    if hasattr(create_model, "records_arguments"):
        return

    @functools.wraps(create_model)
    def create_model_and_record(lm: Any, *arguments: Any, **keywords: Any) -> None:
        lm.structured_load_arguments = keywords
        create_model(lm, *arguments, **keywords)

    vars(create_model_and_record)["records_arguments"] = True
    huggingface_module.HFLM._create_model = create_model_and_record


def add_model(_: Any) -> None:
    """Register `hf-structured` lazily. The argument, the module `lm_eval.models`, is unused."""
    from lm_eval.api.registry import model_registry

    if "hf-structured" not in model_registry:
        model_registry.register("hf-structured", target="lm_eval_structured.harness.model:StructuredHFLM")
