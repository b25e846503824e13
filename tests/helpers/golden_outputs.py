"""Produces the outputs that tests/golden/ stores, through public entry points only. Run this file to record them."""

import argparse
import io
import json
import re
import shutil
import signal
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from itertools import count
from pathlib import Path

from accelerate.state import AcceleratorState
from lm_eval import simple_evaluate
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager
from reference_data import REPOSITORY_ROOT
from tiny_models import build_tiny_model, build_tiny_tokenizer, read_demo_sentences
from torch.optim.optimizer import register_optimizer_step_post_hook
from toy_datasets import write_toy_datasets

from lm_eval_structured import cli
from lm_eval_structured.config.task_registry import TASK_CONFIGS, read_built_in_configs
from lm_eval_structured.harness.plugin import register
from lm_eval_structured.utils.errors import UserError

GOLDEN_DIRECTORY = REPOSITORY_ROOT / "tests/golden"
COMMANDS = ["run", "check", "list", "fetch", "meta-tune", "report", "compare", "export", "leakage", "tag", "classify"]

# mode: (task, metadata, arguments of simple_evaluate)
MODES = {
    "tagging": ("structured_demo", {"structured": {"runs": 2}}, {"limit": 3, "num_fewshot": 2}),
    "tagging_generate": (
        "structured_demo_pos",
        {"structured": {"runs": 2, "variant": "generate"}},
        {"limit": 3, "num_fewshot": 2},
    ),
    "zsc": ("zsc_demo", {}, {"limit": 6, "num_fewshot": 2}),
    "zsc_generate": ("zsc_demo", {"zsc": {"mode": "generate"}}, {"limit": 6}),
}
INTERRUPTED_STEP = 3

_TIMESTAMP = "2000-01-01T00-00-00.000000"
_RESULT_KEYS = ["results", "groups", "group_subtasks", "configs", "versions", "n-shot", "higher_is_better", "n-samples"]
_RESULT_KEYS += ["config", "model_source", "model_name", "system_instruction", "fewshot_as_multiturn", "chat_template"]


def read_json(path):
    text = path.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()] if path.suffix == ".jsonl" else json.loads(text)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def run_cli(*arguments):
    """Return the standard output of `lm-eval-structured` with `arguments`."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)  # `tag` writes to `.buffer`
    with redirect_stdout(stdout):
        try:
            cli.run_command(list(map(str, arguments)))
        except SystemExit as error:
            if error.code:
                raise
    return stdout.buffer.getvalue().decode()


def get_help_flags(command):
    """Return the flags that the help text defines. An empty `command` selects the top-level help."""
    definitions = re.findall(r"^  (-\S.*?)(?:  |$)", run_cli(*command.split(), "--help"), re.MULTILINE)
    return sorted({flag for line in definitions for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", line)})


def list_task_names():
    return sorted(config["task"] for config in read_built_in_configs() if "group" not in config)


def compute_signature(task_manager, task_name):
    """Return the signature of `task_name`, or None if the task needs user-supplied files."""
    if task_name.endswith("_custom"):
        return None
    return task_manager.load(task_name)["tasks"][task_name].get_signature()


def write_inputs(directory):
    """Write the models and data that the functions below read, by relative path, from the working directory."""
    tokenizer = build_tiny_tokenizer("byte-level")
    small_config = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "head_dim": 4,
    }
    for name, changes in {"model": {}, "base_model": small_config | {"tie_word_embeddings": True}}.items():
        build_tiny_model("llama", vocab_size=len(tokenizer), **changes).save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)
    write_toy_datasets(directory / "datasets", num_texts=200)
    first, second, third = read_demo_sentences("test")[:3]
    lines = [" ".join(first.words), "", *map("\t".join, zip(*second, strict=True)), ""]
    lines.append(" ".join(map("_".join, zip(*third, strict=True))))
    (directory / "corpus.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_results(mode, output_directory):
    """Write the results file and sample logs of `mode`, without timestamps, absolute paths or environment data."""
    task_name, metadata, arguments = MODES[mode]
    with tempfile.TemporaryDirectory() as raw_directory:
        tracker = EvaluationTracker(output_path=raw_directory)
        task_manager = TaskManager(include_defaults=False, metadata=metadata)
        arguments = arguments | {"device": "cpu", "task_manager": task_manager, "evaluation_tracker": tracker}
        results = simple_evaluate("hf", "pretrained=model,dtype=float32", [task_name], **arguments)
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for name, rows in samples.items():
            tracker.save_results_samples(name, rows)
        output_directory.mkdir(parents=True)
        for path in Path(raw_directory).rglob("*.json*"):
            output_path = output_directory / f"{path.stem.rpartition('_')[0]}_{_TIMESTAMP}{path.suffix}"
            output_path.write_text(path.read_text("utf-8").replace(str(TASK_CONFIGS), "task_configs"), "utf-8")
            if path.suffix == ".json":
                write_json(output_path, select_reproducible_keys(read_json(output_path)))


def select_reproducible_keys(results):
    for config in results["configs"].values():
        del config["metadata"]["cost"]["seconds"], config["metadata"]["cost"]["device"]
    return {key: value for key, value in results.items() if key in _RESULT_KEYS}


def run_meta_tuning(output_directory, *arguments):
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        run_cli(
            *("meta-tune", "--model", "base_model", "--output", output_directory, "--cpu", "--no-dropout"),
            *("--include-path", "datasets", "--data-sets", "animals,colours", "--hold-out", "colours"),
            *("--steps", 6, "--warmup-steps", 2, "--batch-size", 4, "--learning-rate", 1e-2, *arguments),
        )
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def write_unfinished_run(output_directory):
    steps = count(1)

    def interrupt_training(*_):
        if next(steps) == INTERRUPTED_STEP:
            signal.raise_signal(signal.SIGINT)

    with register_optimizer_step_post_hook(interrupt_training), suppress(UserError):
        run_meta_tuning(output_directory)


def scan_leakage(output_path):
    run_cli("leakage", "corpus.txt", "--task", "structured_demo_pos", "--workers", 1, "--output", output_path)
    return read_json(output_path)


def compare_results():
    """Compare the stored results files, so that the output does not depend on the engine's rounding."""
    pairs = {
        "tagging": ("tagging", "tagging_generate", "--across", "variant", "--tasks", "structured_demo_pos"),
        "zsc": ("zsc", "zsc"),
    }
    with chdir(GOLDEN_DIRECTORY / "results"):
        return {name: json.loads(run_cli("compare", *arguments, "--json")) for name, arguments in pairs.items()}


def record_signatures():
    task_manager = TaskManager(include_defaults=False)
    signatures = {name: compute_signature(task_manager, name) for name in list_task_names()}
    write_json(GOLDEN_DIRECTORY / "signatures.json", signatures)


def record_results():
    shutil.rmtree(GOLDEN_DIRECTORY / "results", ignore_errors=True)
    for mode in MODES:
        write_results(mode, GOLDEN_DIRECTORY / "results" / mode)


def record_meta_tuning():
    shutil.rmtree(directory := GOLDEN_DIRECTORY / "meta_tuning", ignore_errors=True)
    write_unfinished_run(directory / "interrupted")
    run_meta_tuning(finished := Path("finished"))
    for name in ("meta_tuning.json", "loss.jsonl"):
        shutil.copy(finished / name, directory)


RECORDERS = {
    "help": lambda: write_json(
        GOLDEN_DIRECTORY / "help.json", {name: get_help_flags(name) for name in ["", *COMMANDS]}
    ),
    "leakage": lambda: write_json(GOLDEN_DIRECTORY / "leakage.json", scan_leakage(Path("leakage.json"))),
    "meta_tuning": record_meta_tuning,
    "results": record_results,
    "compare": lambda: write_json(GOLDEN_DIRECTORY / "compare.json", compare_results()),
    "signatures": record_signatures,
}


def main():
    parser = argparse.ArgumentParser(description="Record the files in tests/golden/ from the current code.")
    parser.add_argument("outputs", nargs="*", choices=RECORDERS, help="default: all")
    outputs = parser.parse_args().outputs or RECORDERS
    register()

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_inputs(Path())
        for name in outputs:
            RECORDERS[name]()


if __name__ == "__main__":
    main()
