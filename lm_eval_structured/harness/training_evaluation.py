"""Repeated evaluation of one in-memory model. Tasks, prompts and the `LM` are created once, and reused at each step."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval.evaluator import evaluate
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from lm_eval_structured.config.signature import compute_fingerprint
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.harness.adapters.session import create_lm
from lm_eval_structured.harness.adapters.training_model import (
    preserve_random_state,
    suspend_training,
    unwrap_training_model,
)
from lm_eval_structured.harness.plugin import register
from lm_eval_structured.harness.request_handler import METHOD_TYPES, handle_requests
from lm_eval_structured.harness.runner import raise_save_errors
from lm_eval_structured.methods.base import Method
from lm_eval_structured.utils.errors import UserError, find_closest_match, require_writable
from lm_eval_structured.utils.log import logger

_BACKEND_NAME = "hf-structured"


class EvaluationSettings(NamedTuple):
    """The arguments of `TrainingEvaluator` that `lm_eval` has too."""

    tasks: Sequence[str]
    metadata: Mapping[str, Any]
    include_path: str | Path | None
    num_fewshot: int | None
    limit: int | None
    is_chat: bool
    system_instruction: str | None
    output_path: Path | None
    log_samples: bool


class TrainingEvaluation:
    """Evaluates `model` with `lm_eval.evaluator.evaluate`.

    `simple_evaluate` is not used: on each call it seeds the global generators, loads the tasks, starts subprocesses for
    the git hash and the environment, and queries the Hub.
    """

    def __init__(self, model: Any, name: str, settings: EvaluationSettings, model_arguments: dict[str, Any]) -> None:
        self._model = unwrap_training_model(model)
        self._name = name
        self._settings = settings
        self._adapters: dict[str, LMAdapter] = {}  # by the fingerprint of `generation_kwargs`
        self._logged_messages: set[str] = set()
        if settings.output_path is not None:
            require_writable(settings.output_path)
        with preserve_random_state(self._model):
            self._loaded_tasks = _load_tasks(settings)
            self._lm: Any = create_lm(self._model, model_arguments)
        for request_type, method_type in METHOD_TYPES.items():
            handler = partial(handle_requests, self._lm, method_type=method_type, create_adapter=self._get_adapter)
            setattr(self._lm, request_type, handler)

    def evaluate_step(self, step: int) -> dict[str, Any]:
        """Return lm_eval's results for the current weights, and write them if there is an `output_path`."""
        settings, start_date = self._settings, time.time()
        self._lm._device = self._model.device  # the model may have been moved
        with suspend_training(self._model), self._suppress_repeated_messages():
            tracker = EvaluationTracker(str(settings.output_path))  # starts the timer
            results = evaluate(
                lm=self._lm,
                task_dict=self._loaded_tasks,
                limit=settings.limit,
                log_samples=settings.log_samples,
                system_instruction=settings.system_instruction,
                apply_chat_template=settings.is_chat,
                fewshot_as_multiturn=True,
            )
            for config in results["configs"].values():
                config["metadata"] = config["metadata"] | {"step": step}
            results |= {"config": self._build_run_config(), "date": start_date}
            if settings.output_path is not None:
                self._save_results(tracker, results)
        return results

    def _get_adapter(self, lm: Any, settings: RunSettings) -> LMAdapter:
        key = compute_fingerprint(settings.generation_kwargs)
        if key not in self._adapters:
            self._adapters[key] = _MethodCachingAdapter(lm, settings)
        return self._adapters[key]

    def _build_run_config(self) -> dict[str, Any]:
        return {
            "model": _BACKEND_NAME,
            "model_args": {"pretrained": self._name},
            "model_num_parameters": sum(parameter.numel() for parameter in self._model.parameters()),
            "model_dtype": str(self._model.dtype),
            "device": str(self._model.device),
            "limit": self._settings.limit,
        }

    def _save_results(self, tracker: EvaluationTracker, results: dict[str, Any]) -> None:
        settings = self._settings
        chat_template = self._lm.chat_template(True) if settings.is_chat else None
        tracker.general_config_tracker.log_experiment_args(
            _BACKEND_NAME, {"pretrained": self._name}, settings.system_instruction, chat_template, True
        )
        samples = results.pop("samples", {})
        with raise_save_errors():
            tracker.save_results_aggregated(results, samples)
            for task_name, task_samples in samples.items():
                tracker.save_results_samples(task_name, task_samples)

    @contextmanager
    def _suppress_repeated_messages(self) -> Iterator[None]:
        """Log each message only once, such as the truncation warnings, which are the same at every step."""

        def is_new_message(record: logging.LogRecord) -> bool:
            is_new = record.getMessage() not in self._logged_messages
            self._logged_messages.add(record.getMessage())
            return is_new

        logger.addFilter(is_new_message)
        try:
            yield
        finally:
            logger.removeFilter(is_new_message)


class _MethodCachingAdapter(LMAdapter):
    """An adapter that keeps each method, with its tokenized prompts. They do not depend on the weights."""

    def __init__(self, lm: Any, settings: RunSettings) -> None:
        super().__init__(lm, settings)
        self._methods: dict[tuple[Any, tuple[Any, ...]], Method] = {}

    def create_method(self, method_type: Any, requests: Iterable[Any]) -> Method:
        key = method_type, tuple(requests)
        if key not in self._methods:
            self._methods[key] = super().create_method(*key)
        return self._methods[key]


def _load_tasks(settings: EvaluationSettings) -> Any:
    """Return the tasks and groups of `settings`, in the format of `TaskManager.load`."""
    register()
    include_path = settings.include_path and os.fspath(settings.include_path)
    manager = TaskManager(include_path=include_path, include_defaults=False, metadata=dict(settings.metadata))
    for name in settings.tasks:
        if name not in manager.all_tasks:
            raise UserError(f"Unknown task `{name}`. Did you mean `{find_closest_match(name, manager.all_tasks)}`?")
    loaded = manager.load(list(settings.tasks))
    for task in loaded["tasks"].values():
        if settings.num_fewshot is not None:
            task.set_config("num_fewshot", settings.num_fewshot)
    return loaded
