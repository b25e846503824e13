"""Times each feature through each interface, on one input, on the usual number and on ten times that number.

The model is the tiny one of `releases.py`, so that the time outside the model is visible, as it is on a GPU. The inputs
are sentences of Universal NER and texts of SIB-200. Commands run in this process, so their times exclude the imports.
"""

import argparse
import csv
import io
import json
import random
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from common import SMOLLM, time_call
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager
from releases import save_tiny_model
from report import write_evaluations
from tabulate import tabulate

from lm_eval_structured import Classifier, Tagger, cli
from lm_eval_structured.config.suites import read_suites
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.harness.plugin import register

type Document = dict[str, Any]
type Workload = Callable[[int], object]  # processes that many inputs

MODEL = "model"  # a directory
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
USUAL_SIZES = {"meta-tune": 20, "report": 5}  # training steps and evaluations; all other sizes count documents


def load_documents(suite: str) -> list[Document]:
    """Return the distinct documents of the members of `suite` that use the Latin script, shuffled."""
    names = [name for name, member in read_suites()[suite].items() if member.script == "Latin"]
    manager = TaskManager(include_defaults=False, metadata={"structured": {"size": 1000}})
    tasks = manager.load(names)["tasks"].values()
    documents = list({task.doc_to_text(document): document for task in tasks for document in task.test_docs()}.values())
    random.Random(0).shuffle(documents)
    return documents


def write_sentences(file: Path, sentences: list[Document]) -> None:
    file.write_text("".join(json.dumps({"words": row["words"], "tags": row["tags"]}) + "\n" for row in sentences))


def write_inputs(sentences: list[Document], texts: list[Document], sizes: list[int]) -> None:
    """Write the files that the commands read to the working directory."""
    write_sentences(Path("train.jsonl"), sentences[-100:])
    Path("labels.yaml").write_text(json.dumps(sorted({row["labels"][0] for row in texts})))
    for size in sizes:
        write_sentences(Path(f"{size}.jsonl"), sentences[:size])
        Path(f"{size}.txt").write_text("".join(" ".join(row["words"]) + "\n" for row in sentences[:size]), "utf-8")
        with Path(f"{size}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((row["text"], row["labels"][0]) for row in texts[:size])])
    for size in list_sizes(USUAL_SIZES["report"]):
        write_evaluations(Path(f"results-{size}"), size, 1000)


def list_sizes(usual_size: int) -> list[int]:
    return [1, usual_size, 10 * usual_size]


def run_lm_eval(arguments: list[str]) -> None:
    with patch.object(sys, "argv", ["lm_eval", *arguments]):
        cli_evaluate()


def evaluate_custom_task(interface: str, family: str, mode: str, model: str, size: int) -> None:
    if family == "structured":
        options = {"train": "train.jsonl", "test": f"{size}.jsonl", "runs": 1}
    else:
        options = {"test": f"{size}.csv", "labels": "labels.yaml"}
    metadata = json.dumps({family: options | {"mode": mode, "size": "all"}})
    arguments = ["run", "--model", "hf-structured", "--model_args", f"pretrained={model}", "--device", "cpu"]
    arguments += ["--tasks", f"{family}_custom", "--metadata", metadata, "--log_samples", "--output_path", "output"]
    if interface == "lm_eval":
        run_lm_eval(arguments)
    else:
        cli.run_command(arguments)


def run_command(template: str, size: int) -> None:
    cli.run_command(template.format(size=size, output=tempfile.mkdtemp(dir=".")).split())


def build_workloads(sentences: list[Document], texts: list[Document]) -> dict[tuple[str, str], Workload]:
    """Map each pair of interface and feature to its workload."""
    workloads: dict[tuple[str, str], Workload] = {}
    tasks = {
        "tagging": ("structured", "search", MODEL),
        "likelihood": ("structured", "likelihood", MODEL),
        "Yes/No": ("zsc", "score", MODEL),
        "choice": ("zsc", "choice", MODEL),
    }
    for interface, features in {"lm_eval": ["tagging", "Yes/No"], "run": list(tasks)}.items():
        for feature in features:
            workloads[interface, feature] = partial(evaluate_custom_task, interface, *tasks[feature])

    tagger = Tagger(MODEL, "train.jsonl", device="cpu")
    words, strings = [row["words"] for row in sentences], [row["text"] for row in texts]
    workloads["Tagger", "tagging"] = lambda size: tagger.tag(words[:size])
    workloads["Tagger", "one raw text"] = lambda size: tagger.tag_text([" ".join(map(" ".join, words[:size]))])
    classifiers = {
        "Yes/No": Classifier(MODEL, "labels.yaml", device="cpu"),
        "choice": Classifier(MODEL, "labels.yaml", mode="choice", device="cpu"),
        "embedding": Classifier(EMBEDDING_MODEL, "labels.yaml", device="cpu"),
    }
    for feature, classifier in classifiers.items():
        workloads["Classifier", feature] = lambda size, classifier=classifier: classifier.classify(strings[:size])

    model_flags = f"--model {MODEL} --model-args device=cpu"
    tag = f"tag {{size}}.txt --examples train.jsonl {model_flags}"
    classify = f"classify {{size}}.csv --labels labels.yaml {model_flags}"
    meta_tune = f"meta-tune --model {MODEL} --cpu --data-sets spam finance --hold-out finance --output {{output}}"
    commands = {
        ("tag", "tagging"): tag,
        ("tag", "raw texts"): f"{tag} --raw",
        ("classify", "Yes/No"): classify,
        ("classify", "choice, to CSV"): f"{classify} --mode choice --format csv",
        ("meta-tune", "steps of 16 examples"): f"{meta_tune} --batch-size 16 --steps {{size}}",
        ("report", "evaluations of `structured`"): "report results-{size} --output {output}",
    }
    return workloads | {key: partial(run_command, template) for key, template in commands.items()}


def time_workload(workload: Workload, sizes: list[int]) -> list[float]:
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")  # left open, because log handlers keep it
    with redirect_stdout(output), redirect_stderr(output):
        workload(1)  # imports the modules and loads the kernels
        return [time_call(workload, size)[0] for size in sizes]


def measure_tagger_latency(sentences: list[Document]) -> str:
    """Time single sentences through a warm `Tagger` on a real model, and subtract the time of its model calls."""
    tagger, submit, model_seconds = Tagger(SMOLLM, "train.jsonl", device="cpu"), ModelScorer.submit, []

    def submit_and_time(*arguments: Any) -> Any:
        seconds, wait_for_scores = time_call(submit, *arguments)
        model_seconds.append(seconds)
        return wait_for_scores

    tagger.tag([sentences[0]["words"]])
    overheads = []
    with patch.object(ModelScorer, "submit", submit_and_time):
        for row in sentences[1:10]:
            model_seconds.clear()
            overheads.append(time_call(tagger.tag, [row["words"]])[0] - sum(model_seconds))
    return f"a warm Tagger needs {1e3 * median(overheads):.0f} ms beyond its model calls for one sentence (median of 9)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=500, help="the usual number of sentences or texts")
    parser.add_argument("--interfaces", nargs="+", help="default: all")
    options = parser.parse_args()
    register()
    sentences, texts = load_documents("structured_ner_uner"), load_documents("zsc_sib200")
    if 10 * options.documents + 100 > len(sentences):
        parser.error(f"--documents must be at most {(len(sentences) - 100) // 10}")
    rows = []
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        save_tiny_model(Path(MODEL))
        write_inputs(sentences, texts, list_sizes(options.documents))
        for (interface, feature), workload in build_workloads(sentences, texts).items():
            if options.interfaces and interface not in options.interfaces:
                continue
            usual_size = USUAL_SIZES.get(interface, options.documents)
            seconds = time_workload(workload, list_sizes(usual_size))
            rows.append((f"`{interface}`", feature, usual_size, *seconds, seconds[2] / seconds[1]))
            print(rows[-1], file=sys.stderr, flush=True)
        header = ("interface", "feature", "usual size", "one (s)", "usual (s)", "ten times (s)", "ratio")
        print(tabulate(rows, header, "github", floatfmt=("", "", "", ".2f", ".1f", ".1f", ".1f")))
        print(measure_tagger_latency(sentences))


if __name__ == "__main__":
    main()
