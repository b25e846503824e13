"""A meta-tuning run, from sampling the examples to saving the model."""

import math
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import gather_object
from tqdm import tqdm

from lm_eval_structured.config.signature import compute_fingerprint
from lm_eval_structured.engine.distributed import enable_cpu_multiprocessing
from lm_eval_structured.engine.model_utils import is_out_of_memory
from lm_eval_structured.metatune.arguments import RuntimeArguments, TrainingArguments
from lm_eval_structured.metatune.checkpointing import RunDirectory, lock_output_directory
from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.metatune.model_card import format_model_card
from lm_eval_structured.metatune.modeling import load_formatter, load_model, save_model
from lm_eval_structured.metatune.sampler import draw_examples
from lm_eval_structured.metatune.trainer import Trainer, create_prompt_builder
from lm_eval_structured.metatune.training_data import TrainingData
from lm_eval_structured.methods.classification.schema import Example
from lm_eval_structured.methods.classification.tuning_record import CONFIG_KEY, MetaTuningRecord
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

# Processes wait at a barrier while another one writes a checkpoint or finishes a long evaluation.
_PROCESS_GROUP_TIMEOUT = timedelta(days=7)
_LOSS_AVERAGING_STEPS = 20  # For the progress bar.


class MetaTuner:
    """The state that runs with different held-out groups share: the accelerator, the tokenizer and the loaded data."""

    def __init__(
        self, selection: DatasetSelection, training_args: TrainingArguments, runtime_args: RuntimeArguments
    ) -> None:
        self.selection = selection
        self.training_args = training_args
        self.runtime_args = runtime_args
        enable_cpu_multiprocessing(runtime_args.on_cpu)
        self.accelerator = Accelerator(
            cpu=runtime_args.on_cpu,
            mixed_precision=runtime_args.mixed_precision,
            kwargs_handlers=[
                DistributedDataParallelKwargs(find_unused_parameters=True),
                InitProcessGroupKwargs(timeout=_PROCESS_GROUP_TIMEOUT),
            ],
        )
        if training_args.batch_size < self.accelerator.num_processes:
            raise UserError(
                f"--batch-size is the total over all processes, so it must be at least "
                f"{self.accelerator.num_processes}, got {training_args.batch_size}."
            )
        self.formatter = load_formatter(training_args)
        # The base model has a record if it was itself meta-tuned.
        self._base_record = MetaTuningRecord.find_in_model(training_args.model, revision=training_args.revision)
        self._training_data = TrainingData(selection)

    def run_training(self, held_out_groups: Sequence[str], output_path: Path, resume: bool = False) -> None:
        """Train without the similarity groups `held_out_groups`, and save the model in `output_path`."""
        run_directory = RunDirectory(output_path)
        if resume and run_directory.is_finished:
            self._verify_finished_run(held_out_groups, output_path)
            logger.info("The run in %s is already finished.", output_path)
            return
        with lock_output_directory(output_path, self.accelerator.is_main_process):
            self.accelerator.wait_for_everyone()  # No process continues until the main process has the lock.
            run_directory.require_available(resume)
            self.accelerator.wait_for_everyone()  # Every process checks the directory before any writes to it.
            self._train_and_save_model(held_out_groups, run_directory)

    def prepare_run(self, held_out_groups: Sequence[str]) -> tuple[MetaTuningRecord, list[Example]]:
        """Validate the run's data without loading the model, and return its record and all its examples."""
        training_args, base_record = self.training_args, self._base_record
        base_datasets = base_record.data_sets_seen if base_record else ()
        base_groups = base_record.groups_seen if base_record else ()
        if conflicting_groups := sorted(set(held_out_groups) & set(base_groups)):
            raise UserError(
                f"{', '.join(conflicting_groups)} cannot be held out: {training_args.model} was meta-tuned on it."
            )
        descriptions_by_task = self._training_data.collect_descriptions(held_out_groups)
        num_examples = training_args.steps * training_args.batch_size
        examples = draw_examples(descriptions_by_task, num_examples, training_args.seed)
        for question in {example.question for example in examples}:
            create_prompt_builder(question, self.formatter, training_args)  # Raises if it exceeds `max_length`.
        record = MetaTuningRecord(
            base_model=training_args.model,
            prompt=training_args.prompt,
            data_sets_seen=tuple(sorted({*descriptions_by_task, *base_datasets})),
            groups_seen=tuple(sorted({*self.selection.get_groups(descriptions_by_task), *base_groups})),
            groups_held_out=tuple(held_out_groups),
            seed=training_args.seed,
            steps=training_args.steps,
            settings=asdict(training_args),
        )
        return record, examples

    def _train_and_save_model(self, held_out_groups: Sequence[str], run_directory: RunDirectory) -> None:
        record, examples = self.prepare_run(held_out_groups)
        model = load_model(self.training_args)
        if self.accelerator.is_main_process:
            run_config = self._build_run_config(held_out_groups) | {"examples": compute_fingerprint(examples)}
            run_directory.start_run(run_config)
        logger.info("Datasets that the tuned model will have seen: %s.", ", ".join(record.data_sets_seen))
        setattr(model.config, CONFIG_KEY, record.model_dump(mode="json"))
        try:
            self._run_training_loop(model, examples, run_directory)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                f"Out of memory with --accumulation {self.runtime_args.accumulation}. Increase it, or pass --lora. "
                f"{run_directory.format_resume_hint()}"
            ) from None
        if self.accelerator.is_main_process:
            with run_directory.finalize_run() as staging_directory:
                for model_directory in save_model(model, self.formatter, staging_directory):
                    record.save(model_directory)
                    (model_directory / "README.md").write_text(format_model_card(record), encoding="utf-8")
            logger.info("Saved the model in %s.", run_directory.path)
        self.accelerator.wait_for_everyone()
        self.accelerator.free_memory()

    def _run_training_loop(self, model: Any, examples: list[Example], run_directory: RunDirectory) -> None:
        num_steps, batch_size = self.training_args.steps, self.training_args.batch_size
        is_main_process = self.accelerator.is_main_process
        trainer = Trainer(model, self.formatter, self.training_args, self.accelerator, self.runtime_args.accumulation)
        loss_log = self._restore_checkpoint(trainer, run_directory)
        progress_bar = tqdm(
            desc="Meta-tuning", total=num_steps, initial=len(loss_log), unit="step", disable=not is_main_process
        )
        with progress_bar, _defer_stop_signals() as received_signals:
            for step in range(len(loss_log) + 1, num_steps + 1):
                learning_rate = trainer.learning_rate
                loss = trainer.run_step(step, examples[(step - 1) * batch_size : step * batch_size])
                loss_log.append({"step": step, "learning_rate": learning_rate, "loss": loss})
                should_stop = self._reduce_any(bool(received_signals))
                should_save = should_stop or step % self.runtime_args.checkpoint_steps == 0 or step == num_steps
                if not math.isfinite(loss) or (should_save and not trainer.has_finite_weights()):
                    raise UserError(
                        f"The loss or the weights became NaN at step {step}. Start a new run with a --learning-rate "
                        f"below {self.training_args.learning_rate}, or replace --mixed-precision fp16 with bf16 or no. "
                        f"{run_directory.format_resume_hint()}"
                    )
                if is_main_process:
                    run_directory.write_loss_log(loss_log[-1:], append=True)
                    mean_loss = fmean(entry["loss"] for entry in loss_log[-_LOSS_AVERAGING_STEPS:])
                    progress_bar.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
                    progress_bar.update()
                    if should_save:
                        run_directory.save_checkpoint(trainer.get_state() | {"log": loss_log})
                if should_stop:
                    self.accelerator.wait_for_everyone()
                    raise UserError(f"Stopped after step {step}. {run_directory.format_resume_hint()}")

    def _restore_checkpoint(self, trainer: Trainer, run_directory: RunDirectory) -> list[dict[str, float]]:
        """Load the checkpoint into `trainer` if there is one, and return the loss log of the completed steps."""
        checkpoint = run_directory.load_checkpoint()
        loss_log = checkpoint["log"] if checkpoint else []
        if len(set(gather_object([len(loss_log)]))) > 1:
            raise UserError(
                f"The processes read different checkpoints. --output {run_directory.path} must be on a file system "
                "that all machines share."
            )
        if checkpoint:
            trainer.load_state(checkpoint)
            logger.info("Resuming after step %d.", len(loss_log))
        if self.accelerator.is_main_process:
            run_directory.write_loss_log(loss_log, append=False)
        return loss_log

    def _build_run_config(self, held_out_groups: Sequence[str]) -> dict[str, Any]:
        return asdict(self.training_args) | {"held out": list(held_out_groups)}

    def _verify_finished_run(self, held_out_groups: Sequence[str], output_path: Path) -> None:
        record = MetaTuningRecord.find_in_model(str(output_path))
        stored_config = record.settings | {"held out": list(record.groups_held_out)} if record else None
        if stored_config != self._build_run_config(held_out_groups):
            raise UserError(f"{output_path} contains a finished run with other arguments. Use a different --output.")

    def _reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is true in any process."""
        return self.accelerator.reduce(torch.tensor(float(flag), device=self.accelerator.device), "sum").item() > 0


@contextmanager
def _defer_stop_signals() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM in the yielded list instead of exiting, so that the current step can finish."""
    received_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda signal_number, _: received_signals.append(signal_number))
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received_signals
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
