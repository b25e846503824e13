"""The subcommand `meta-tune`, which fine-tunes a model to answer Yes/No questions about texts."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

from lm_eval_structured.metatune.arguments import RuntimeArguments, TrainingArguments
from lm_eval_structured.methods.classification.schema import PromptName
from lm_eval_structured.utils.log import configure_logging

_LEAVE_ONE_OUT = "each"  # the value of --hold-out that selects the leave-one-out experiment


def configure_meta_tune(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_meta_tune)

    def add_option(flag: str, help_text: str, **keywords: Any) -> None:
        """Add `flag`, with the default of the field of the same name in `TrainingArguments` or `RuntimeArguments`."""
        name = keywords.get("dest", flag[2:].replace("-", "_"))
        keywords.setdefault("default", getattr(TrainingArguments, name, getattr(RuntimeArguments, name, None)))
        if type(keywords["default"]) in (int, float, str):
            help_text += f" (default: {keywords['default']})"
        parser.add_argument(flag, help=help_text, **keywords)

    add_list = partial(add_option, nargs="+", action="extend", default=[], metavar="NAME")
    add_count = partial(add_option, type=_build_number_parser(1), metavar="N")
    add_float = partial(add_option, type=_build_number_parser(0.0), metavar="X")
    add_option("--model", "the name or directory of an encoder-decoder, causal or encoder model", required=True)
    add_option("--output", "a new directory for the model", required=True, type=Path, metavar="DIR")
    add_list("--hold-out", "similarity groups or datasets to exclude, or `each` for a leave-one-out experiment")
    add_list("--data-sets", "train only on these datasets, similarity groups or task groups")
    add_list("--include-path", "directories with the YAML files of your own datasets", type=Path, metavar="DIR")
    add_option("--resume", "resume from the last checkpoint", action="store_true")
    add_option("--revision", "the model's revision")
    add_option("--prompt", "the prompt format", choices=get_args(PromptName))
    add_count("--steps", "optimizer steps")
    add_count("--batch-size", "examples per step, over all processes")
    add_float("--learning-rate", "the peak learning rate")
    add_float("--weight-decay", "weight decay of all parameters but biases and norms")
    add_count("--warmup-steps", "warmup steps before the linear decay", type=_build_number_parser(0))
    add_count("--max-length", "maximum prompt length in tokens")
    add_count("--lora", "train a LoRA adapter of rank N (16 if N is omitted)", dest="lora_rank", nargs="?", const=16)
    add_option("--no-dropout", "disable the model's dropout", dest="dropout", action="store_false")
    add_count("--seed", "the seed of the sampler, dropout and new weights", type=_build_number_parser(0))
    add_option("--mixed-precision", "the autocast dtype; weights stay in float32", choices=["no", "bf16", "fp16"])
    add_count("--accumulation", "limit a micro-batch to 1/N of each process's part of a batch")
    add_count("--checkpoint-steps", "steps between checkpoints")
    add_option("--cpu", "train on the CPU even if there is a GPU", dest="on_cpu", action="store_true")
    add_count("--evaluation-size", "with `--hold-out each`: texts to evaluate in each dataset")


def handle_meta_tune(options: Namespace) -> None:
    held_out_names, dataset_names = _split_names(options.hold_out), _split_names(options.data_sets)
    is_leave_one_out = _LEAVE_ONE_OUT in held_out_names
    if is_leave_one_out and len(held_out_names) > 1:
        options.parser.error(f"--hold-out {_LEAVE_ONE_OUT} takes no other name")
    if options.evaluation_size and not is_leave_one_out:
        options.parser.error(f"--evaluation-size needs --hold-out {_LEAVE_ONE_OUT}")
    configure_logging()

    from lm_eval_structured.metatune.dataset_selection import DatasetSelection

    selection = DatasetSelection(options.include_path, dataset_names, [] if is_leave_one_out else held_out_names)

    from lm_eval_structured.metatune.pipeline import MetaTuner

    training_args = _build_dataclass(TrainingArguments, options)
    tuner = MetaTuner(selection, training_args, _build_dataclass(RuntimeArguments, options))
    if is_leave_one_out:
        from lm_eval_structured.harness.runner import evaluate_to_directory
        from lm_eval_structured.metatune.leave_one_out import run_leave_one_out

        evaluate_model = partial(evaluate_to_directory, task_directories=options.include_path)
        run_leave_one_out(tuner, options.output, options.evaluation_size, evaluate_model)
    else:
        tuner.run_training(selection.held_out_groups, options.output, options.resume)


def _split_names(values: Iterable[str]) -> list[str]:
    return [name for value in values for name in value.split(",")]


def _build_number_parser(minimum: float) -> Callable[[str], float]:
    """Return an argparse `type` for a finite `type(minimum)` value that is at least `minimum`."""

    def parse_number(text: str) -> float:
        try:
            value = type(minimum)(text)
        except ValueError:
            raise ArgumentTypeError(f"invalid {type(minimum).__name__} value: {text!r}") from None
        if not minimum <= value < math.inf:
            raise ArgumentTypeError(f"must be {minimum} or more, but is {text}")
        return value

    return parse_number


def _build_dataclass(cls: Any, options: Namespace) -> Any:
    return cls(**{field.name: getattr(options, field.name) for field in fields(cls)})
