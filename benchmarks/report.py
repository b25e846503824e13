"""Time and page size of a report on synthetic logs of full evaluations, compared with `json.loads`.

Each evaluation covers the group `structured`, or with `--suites` every member of every suite.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from synthetic_logs import (
    TaskOutput,
    build_classification_output,
    build_tagging_output,
    convert_to_suite_member,
    generate_corpus,
    generate_label_scores,
    generate_predictions,
    write_results,
    write_sample_log,
)

from lm_eval_structured.config.suites import read_suites

# task: (number of labels or span types, is_bio, mean words per sentence), as in the paper's corpora
TASKS = {"structured_pos": (17, False, 18), "structured_chunk": (11, True, 24), "structured_ner": (4, True, 16)}
# The kind of suite, which is the second word of its name: the same three values, with 500 sentences in three runs.
SUITE_TASKS = {"pos": (17, False, 22), "ner": (4, True, 24), "slots": (34, True, 8)}
NUM_SUITE_SENTENCES = 500
NUM_SIB200_TEXTS = 204
NUM_ACCURACY_LEVELS = 8


def write_evaluations(directory: Path, num_evaluations: int, num_sentences: int) -> None:
    corpora = {
        task: generate_corpus([f"TAG{index}" for index in range(count)], is_bio, num_sentences, length)
        for task, (count, is_bio, length) in TASKS.items()
    }
    for index in range(num_evaluations):
        accuracy = 0.3 + 0.6 * index / num_evaluations
        outputs = {
            task: build_tagging_output(task, corpus, generate_predictions(corpus, accuracy, 5, index))
            for task, corpus in corpora.items()
        }
        model = f"family{index % 5}-{100 * (index + 1)}m"
        write_results(directory / model, model, outputs, model_num_parameters=10**8 * (index + 1))


def build_suite_outputs(kind: str, max_documents: int) -> list[TaskOutput]:
    """Return the outputs of a member of a suite of `kind`, in ascending order of accuracy."""
    accuracies = np.linspace(0.2, 0.9, NUM_ACCURACY_LEVELS)
    if kind not in SUITE_TASKS:
        labels = [f"topic {index}" for index in range(7)]
        gold = np.arange(min(NUM_SIB200_TEXTS, max_documents)) % len(labels)
        scores = [generate_label_scores(gold, len(labels), 3 * value, seed) for seed, value in enumerate(accuracies)]
        return [build_classification_output(kind, labels, gold, values, main_metric="acc") for values in scores]
    count, is_bio, length = SUITE_TASKS[kind]
    names = [f"TAG{index}" for index in range(count)]
    corpus = generate_corpus(names, is_bio, min(NUM_SUITE_SENTENCES, max_documents), length)
    predictions = (generate_predictions(corpus, accuracy, 3, seed) for seed, accuracy in enumerate(accuracies))
    return [build_tagging_output(kind, corpus, tags, score="sum") for tags in predictions]


def write_suite_evaluations(directory: Path, num_evaluations: int, max_documents: int) -> None:
    """Write evaluations of all suites. To save time and disk space, each log is a hard link to one of a few."""
    directory.mkdir(parents=True)
    outputs_by_kind = {kind: build_suite_outputs(kind, max_documents) for kind in [*SUITE_TASKS, "sib200"]}
    for kind, outputs in outputs_by_kind.items():
        for level, output in enumerate(outputs):
            write_sample_log(directory / f"{kind}-{level}.log", output)
    members = {task: member for suite in read_suites().values() for task, member in suite.items()}
    generator = np.random.default_rng(0)
    difficulties = dict(zip(members, generator.random(len(members)), strict=True))
    for index in range(num_evaluations):
        member_outputs, log_paths = {}, {}
        for task, member in members.items():
            kind, strength = member.group.split("_")[1], index / num_evaluations
            level = int(NUM_ACCURACY_LEVELS * (0.5 * strength + 0.3 * difficulties[task] + 0.2 * generator.random()))
            diagnostics = {}
            if kind in SUITE_TASKS and member.script not in (None, "Latin") and index % 5 == 0:
                diagnostics = {"shots": generator.uniform(2, 9), "unknown_words": generator.random()}
            output = outputs_by_kind[kind][level]
            member_outputs[task] = convert_to_suite_member(output, task, member.to_metadata(), **diagnostics)
            log_paths[task] = directory / f"{kind}-{level}.log"
        model, size = f"organization/family{index % 5}-{100 * (index + 1)}m", 10**8 * (index + 1)
        cost = {"seconds": size / 1e7 * generator.uniform(1, 2), "input_tokens": int(generator.integers(2e4, 6e4))}
        metadata = {"cost": cost | {"device": "cpu"}, "compute_dtype": "float32"}
        file = write_results(directory / model, model, member_outputs, False, metadata, model_num_parameters=size)
        for task, log_path in log_paths.items():
            file.with_name(f"samples_{task}_{file.stem.removeprefix('results_')}.jsonl").hardlink_to(log_path)


def parse_with_json(directory: Path) -> None:
    for file in directory.rglob("*.jsonl"):
        with file.open("rb") as lines:
            for line in lines:
                list(map(json.loads, json.loads(line)["filtered_resps"]))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=50)
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--suites", action="store_true", help="evaluate all suites instead of `structured`")
    parser.add_argument("--logs", type=Path, help="a directory that caches the generated logs")
    parser.add_argument("--output", type=Path, help="a directory that keeps the report")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary_directory:
        logs = options.logs or Path(temporary_directory, "logs")
        output = options.output or Path(temporary_directory, "report")
        if not logs.exists():
            write_logs = write_suite_evaluations if options.suites else write_evaluations
            write_logs(logs, options.evaluations, options.sentences)
        parse_start = time.process_time()
        parse_with_json(logs)
        parse_seconds, start = time.process_time() - parse_start, time.perf_counter()
        command = [Path(sys.executable).with_name("lm-eval-structured"), "report", logs, "--text", "--output", output]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        print(
            f"{len(list(logs.rglob('results_*')))} evaluations, "
            f"{sum(file.stat().st_size for file in logs.rglob('*.jsonl')) / 1e6:.0f} MB of logs: "
            f"report {seconds:.1f} s ({cpu_seconds:.1f} s of CPU, {usage.ru_maxrss / 1e3:.0f} MB), "
            f"{cpu_seconds / parse_seconds:.1f}x the {parse_seconds:.1f} s of CPU of json.loads alone; "
            f"page {(output / 'index.html').stat().st_size / 1e6:.1f} MB, "
            f"all files {sum(file.stat().st_size for file in output.rglob('*.*')) / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
