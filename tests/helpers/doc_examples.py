"""Extracts the examples of the README and the manual, runs their commands on a tiny model, and checks the output."""

import csv
import functools
import json
import re
import shlex
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pyarrow
from accelerate.state import AcceleratorState
from golden_outputs import read_json, run_cli
from lm_eval.tasks import TaskManager
from reference_data import REPOSITORY_ROOT
from tiny_models import read_demo_sentences

from lm_eval_structured.config.built_in_tasks import BuiltInTasks
from lm_eval_structured.config.task_registry import TASK_CONFIGS

PAGES = {
    path.relative_to(REPOSITORY_ROOT).as_posix(): path.read_text("utf-8")
    for path in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
}
MODEL_PATTERN = re.compile(r"(HuggingFaceTB|EleutherAI|google|google-t5|openai-community|distilbert)/[\w.-]+")

_UNRUNNABLE_PATTERN = re.compile(r"mmlu|base_url|hub[:=]|UD_German| fetch |TASK")  # needs a network, or a placeholder
_LIMIT = 2
# Appended to each command to make it fast. They override earlier arguments.
_EXTRA_ARGUMENTS = {
    "run": ["--limit", _LIMIT, "--device", "cpu"],
    "meta-tune": ["--steps", 2, "--batch-size", 2, "--data-sets", "spam", "finance", "--cpu"],
    "leakage": ["--workers", 1],
}
_TASK_NAMES = {*BuiltInTasks().configs, *BuiltInTasks().groups}


def find_code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def find_commands(page):
    """Return the runnable `lm_eval` and `lm-eval-structured` command lines of `page`, in order."""
    if page == "docs/reports.md":  # The tests of `compare` run these on synthetic results.
        return []
    blocks = [block for language in ("bash", "console") for block in find_code_blocks(PAGES[page], language)]
    lines = [line.removeprefix("$ ") for line in "".join(blocks).replace("\\\n", "").splitlines()]
    return [
        line
        for line in lines
        if re.match(r"(lm_eval|lm-eval-structured) ", line) and not _UNRUNNABLE_PATTERN.search(line)
    ]


def needs_corpora(page):
    """Tell whether `page` runs `meta-tune`, which trains on real datasets. Other commands run on built-in data."""
    return any(" meta-tune " in line for line in find_commands(page))


def substitute_demo_tasks(line):
    """Replace each task of `line` that reads a real corpus by a task on built-in data."""

    def get_demo_task(name):
        if name not in _TASK_NAMES or re.search("_demo|_custom", name):
            return name  # A misspelled name is kept, so that the command fails.
        if name.startswith("zsc"):
            return "zsc_demo"
        match = re.match("structured_(pos|chunk|ner)", name)
        return f"structured_demo_{match[1]}" if match else "structured_demo"

    def replace_task_list(match):
        return match[1] + ",".join(dict.fromkeys(map(get_demo_task, match[2].split(","))))

    return re.sub(r"(--tasks? )(\S+)", replace_task_list, line)


def write_example_files():
    """Write the input files that the examples name to the working directory."""
    for split, names in ("train", ["a.conllu"]), ("test", ["b.conllu", "mine.conllu"]):
        for name in names:
            Path(name).write_text("\n".join(map(_format_conllu, read_demo_sentences(split))))
    for directory in ("pile", "web", "my_tasks"):
        shutil.copytree(TASK_CONFIGS / "demo", f"{directory}/data", ignore=shutil.ignore_patterns("*.yaml"))
    for split in ("train", "test"):
        Path(f"my_tasks/data/{split}.txt").rename(f"my_tasks/data/{split}.conll")
    yaml_blocks = find_code_blocks(PAGES["docs/own-data.md"], "yaml")
    for path, marker in {"labels.yaml": "billing:", "my_tasks/clinical_ner.yaml": "task: clinical_ner"}.items():
        Path(path).write_text(next(block for block in yaml_blocks if re.search(f"(?m)^{marker}", block)))
    Path("tickets.csv").write_text("text,label\nToo dear,billing\nIt never came,delivery\n")
    Path("sentences.txt").write_text("It rains .\n")
    with pyarrow.output_stream("crawl.jsonl.zst") as stream:
        stream.write(json.dumps({"text": "A NOUN"}).encode())


def _format_conllu(sentence):
    rows = enumerate(zip(*sentence, strict=True), start=1)
    return "".join(f"{word_id}\t{word}\t_\t{tag}\t{tag}\t_\t_\t_\t_\t_\n" for word_id, (word, tag) in rows)


def assert_command_works(line, model_directory):
    """Run the command `line` in process, with every model replaced by `model_directory`, and check its output."""
    line = line.replace(" ... ", " --model hf --model_args pretrained=google/any ")
    program, *arguments = shlex.split(MODEL_PATTERN.sub(str(model_directory), line), comments=True)
    command = "run" if program == "lm_eval" else arguments.pop(0)
    arguments += _EXTRA_ARGUMENTS.get(command, [])
    if "each" in arguments:
        arguments += ["--evaluation-size", 20]
    if command == "run" and "--output_path" not in arguments:
        arguments += ["--output_path", tempfile.mkdtemp(dir=".")]
    if command == "leakage":
        arguments += ["--output", Path(tempfile.mkdtemp(dir="."), "leakage.json")]
    AcceleratorState._reset_state(reset_partial_state=True)
    # Indexing the harness's own tasks takes seconds.
    with patch.object(TaskManager, "__init__", functools.partialmethod(TaskManager.__init__, include_defaults=False)):
        stdout = run_cli(command, *arguments)
    AcceleratorState._reset_state(reset_partial_state=True)
    _OUTPUT_CHECKS[command](stdout, dict(pairwise(arguments)))


# Each check receives the standard output, and a map from each flag to its first value.


def _check_run(stdout, flags):
    results = read_json(max(Path(flags["--output_path"]).rglob("results_*.json"), key=lambda path: path.name))
    assert set(flags["--tasks"].split(",")) <= results["results"].keys()
    for task, num_samples in results["n-samples"].items():
        assert task in stdout
        assert num_samples["effective"] == _LIMIT
        assert results["configs"][task]["metadata"]["signature"].startswith(f"task:{task}|")
        assert any(isinstance(value, float) for value in results["results"][task].values())


def _check_dry_run(stdout, flags):
    assert "first prompt" in stdout
    assert all(task in stdout for task in flags["--tasks"].split(","))


def _check_list(stdout, _):
    assert {"structured_pos_pud", "zsc"} <= set(stdout.split())


def _check_leakage(_, flags):
    report = read_json(flags["--output"])
    assert sum(label["count"] for label in report["labels"].values()) > 0
    if "crawl.jsonl.zst" not in flags:  # The other corpora contain the evaluated sentences.
        assert report["sentences"]["found"]


def _check_meta_tune(_, flags):
    loss_files = list(Path(flags["--output"]).rglob("loss.jsonl"))
    assert loss_files
    for loss_file in loss_files:
        assert read_json(loss_file)[-1]["step"] == flags["--steps"]
        assert loss_file.with_name("meta_tuning.json").is_file()


def _check_compare(stdout, _):
    assert re.search(r"(zsc|structured)\w* .*\d\.\d", stdout)


def _check_tag(stdout, _):
    assert all(word in stdout for word in Path("sentences.txt").read_text().split())
    assert any(tag in stdout for _, tags in read_demo_sentences("train") for tag in tags)


def _check_classify(stdout, flags):
    if flags.get("--format") == "csv":
        rows, label_key = list(csv.DictReader(stdout.splitlines())), "predicted_label"
    else:
        rows, label_key = [json.loads(line) for line in stdout.splitlines()], "label"
    assert [row["text"] for row in rows] == ["Too dear", "It never came"]
    assert {row[label_key] for row in rows} <= {"billing", "delivery"}


_OUTPUT_CHECKS = {
    "run": _check_run,
    "check": _check_dry_run,
    "list": _check_list,
    "leakage": _check_leakage,
    "meta-tune": _check_meta_tune,
    "compare": _check_compare,
    "tag": _check_tag,
    "classify": _check_classify,
}
