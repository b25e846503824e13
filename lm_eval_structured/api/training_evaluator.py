"""`TrainingEvaluator`: evaluation of an in-memory model during its training."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from lm_eval_structured.api.base import validate_count
from lm_eval_structured.utils.errors import UserError


class TrainingEvaluator:
    """Evaluates the current weights of `model` on the plugin's `tasks`, any number of times.

    `model` is a transformers or PEFT model, which may be wrapped by DDP or `torch.compile`. `name` identifies the
    training run in reports. With an `output_path`, which is a directory, each evaluation writes a results file there.
    `metadata`, `include_path`, `num_fewshot`, `limit`, `log_samples` and `system_instruction` are the arguments of
    `lm_eval`, and `chat` is its `--apply_chat_template`. Other keywords are those of `--model hf`.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        name: str,
        tasks: str | Sequence[str] = "structured_quick",
        *,
        output_path: str | Path | None = None,
        log_samples: bool = False,
        metadata: Mapping[str, Any] | None = None,
        include_path: str | Path | None = None,
        num_fewshot: int | None = None,
        limit: int | None = None,
        chat: bool = False,
        system_instruction: str | None = None,
        **model_arguments: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip(". "):
            raise UserError(f"`name` must be a string that identifies the training run, but is {name!r}.")
        if not tasks:
            raise UserError("`tasks` must name at least one task or group.")
        if limit is not None and (not isinstance(limit, Integral) or limit < 1):
            raise UserError(f"`limit` must be a positive number of documents, but is {limit!r}.")
        validate_count("num_fewshot", num_fewshot)
        if metadata is not None and not isinstance(metadata, Mapping):
            raise UserError(f'`metadata` must be a mapping, such as {{"structured.size": 100}}, but is {metadata!r}.')
        if include_path is not None and not Path(include_path).is_dir():
            raise UserError(f"`include_path` must be a directory, but is {include_path}.")
        if log_samples and output_path is None:
            raise UserError("`log_samples` needs an `output_path`.")

        # Deferred, so that importing `Tagger` or `Classifier` does not import torch.
        from lm_eval_structured.harness.training_evaluation import EvaluationSettings, TrainingEvaluation

        settings = EvaluationSettings(
            tasks=[task.strip() for task in tasks.split(",")] if isinstance(tasks, str) else tasks,
            metadata=metadata or {},
            include_path=include_path,
            num_fewshot=num_fewshot,
            limit=limit,
            is_chat=chat,
            system_instruction=system_instruction,
            output_path=None if output_path is None else Path(output_path).expanduser().absolute(),
            log_samples=log_samples,
        )
        self._evaluation = TrainingEvaluation(model, name, settings, {"tokenizer": tokenizer, **model_arguments})

    def evaluate(self, step: int) -> dict[str, float]:
        """Evaluate the weights after `step` training steps. Return the numeric metrics, with keys `TASK/METRIC`.

        The model, its mode, its gradients and the random state are unchanged, and no KV cache stays allocated.
        """
        if not isinstance(step, Integral) or step < 0:
            raise UserError(f"`step` must be a non-negative integer, but is {step!r}.")
        results = self._evaluation.evaluate_step(int(step))
        return {
            f"{task_name}/{key.removesuffix(',none')}": value
            for task_name, metrics in results["results"].items()
            for key, value in metrics.items()
            if key.endswith(",none") and isinstance(value, int | float)
        }
