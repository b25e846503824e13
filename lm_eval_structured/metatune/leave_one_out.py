"""The leave-one-out experiment of Zhong et al.: for each similarity group, train without it and evaluate on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lm_eval_structured.metatune.checkpointing import (
    lock_output_directory,
    require_empty_directory,
    write_or_verify_run_config,
)
from lm_eval_structured.metatune.modeling import load_model, save_model
from lm_eval_structured.metatune.pipeline import MetaTuner
from lm_eval_structured.methods.classification.tuning_record import BASE_MODEL_KEY
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

# Called as (model_args, tasks, metadata, output_directory). It must create `output_directory` atomically, because
# an existing directory marks the evaluation as complete.
type EvaluationFunction = Callable[[Mapping[str, Any], Sequence[str], Mapping[str, Any], Path], None]


def run_leave_one_out(
    tuner: MetaTuner, output_path: Path, evaluation_size: int | None, evaluate_model: EvaluationFunction
) -> None:
    """Run or resume the experiment in `output_path`. `evaluation_size` is the number of texts per dataset."""
    with lock_output_directory(output_path, tuner.accelerator.is_main_process):
        tuner.accelerator.wait_for_everyone()  # No process continues until the main process has the lock.
        _run_experiment(tuner, output_path, evaluation_size, evaluate_model)


def _run_experiment(
    tuner: MetaTuner, output_path: Path, evaluation_size: int | None, evaluate_model: EvaluationFunction
) -> None:
    training_args, selection, accelerator = tuner.training_args, tuner.selection, tuner.accelerator
    groups = selection.get_groups(selection.selected_tasks)
    if len(groups) < 2:
        raise UserError(f"--hold-out each requires at least two similarity groups, but only {groups[0]} is selected.")
    config_path = output_path / "experiment.json"
    base_results_path, tuned_results_path = output_path / "results/base", output_path / "results/tuned"
    if not config_path.is_file():
        require_empty_directory(output_path)
    pending_groups = [group for group in groups if not (tuned_results_path / group).is_dir()]
    for group in pending_groups:
        tuner.prepare_run([group])  # Validate every run now, since the experiment can take days.
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        config = asdict(training_args) | {"data sets": selection.selected_tasks, "evaluation size": evaluation_size}
        write_or_verify_run_config(config_path, config)
    zsc_options: dict[str, Any] = {"prompt": training_args.prompt}
    if evaluation_size:
        zsc_options["size"] = evaluation_size

    if not base_results_path.is_dir():
        model_args = _prepare_base_model(tuner, output_path / "models/start")
        metadata = {"zsc": zsc_options, "system": training_args.model, BASE_MODEL_KEY: True}
        evaluate_model(model_args, selection.selected_tasks, metadata, base_results_path)
    for group in pending_groups:
        logger.info("Holding out %s (%d of %d).", group, groups.index(group) + 1, len(groups))
        model_path = output_path / "models" / f"without_{group}"
        tuner.run_training([group], model_path, resume=True)
        tasks = [task for task in selection.get_group_tasks([group]) if task in selection.selected_tasks]
        metadata = {"zsc": zsc_options, "system": f"{training_args.model}, meta-tuned ({output_path.resolve().name})"}
        evaluate_model({"pretrained": str(model_path)}, tasks, metadata, tuned_results_path / group)
    logger.info("Done. Now run: lm-eval-structured compare %s %s", base_results_path, tuned_results_path)


def _prepare_base_model(tuner: MetaTuner, encoder_path: Path) -> dict[str, Any]:
    """Return the `model_args` that load the model before training.

    A pretrained encoder has no Yes/No head, so it is saved to `encoder_path` with the initial head of every run.
    """
    training_args = tuner.training_args
    if tuner.formatter.model_type != "encoder":
        return {"pretrained": training_args.model, "revision": training_args.revision or "main"}
    if tuner.accelerator.is_main_process:
        save_model(load_model(replace(training_args, lora_rank=None)), tuner.formatter, encoder_path)
    tuner.accelerator.wait_for_everyone()
    return {"pretrained": str(encoder_path)}
