"""End-to-end tests of custom data, and tests of the docs that describe datasets."""

import re
import subprocess
import sys
from pathlib import Path

import yaml
from builtin_datasets import DATASETS, MANY_LABELS_TASKS, ZSC_TASKS
from corpus_files import DEMO_FILES, write_file
from lm_eval.tasks import TaskManager
from reference_data import REPOSITORY_ROOT
from runners import evaluate_task
from tiny_models import build_tiny_lm

from lm_eval_structured.config.task_registry import TASK_CONFIGS, read_task_file


def test_dataset_config_imports_no_heavy_library():
    program = "import sys, lm_eval_structured.data.classification.dataset_config; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"torch", "datasets", "pandas", "pyarrow"} & set(modules) == set()


def test_docs_list_every_dataset_with_label_count_and_group():
    page = (REPOSITORY_ROOT / "docs" / "datasets.md").read_text("utf-8")
    rows = re.findall(r"^\| `(zsc_\w+)` \| (\d+) \|.* `(\w+)` \|$", page, re.MULTILINE)
    tasks = sorted([*ZSC_TASKS, *MANY_LABELS_TASKS, "zsc_clinc150_oos"])
    assert sorted(rows) == [(task, str(len(DATASETS[task].label_configs)), DATASETS[task].group) for task in tasks]


def test_custom_corpus_scores_equal_built_in_task():
    def evaluate_ner(task, **options):
        output = evaluate_task(build_tiny_lm(), task, {"structured": options | {"runs": 1}}, num_fewshot=2, limit=3)
        return output["results"][task]

    custom, built_in = evaluate_ner("structured_custom", **DEMO_FILES), evaluate_ner("structured_demo_ner")
    assert [custom[f"{name},none"] for name in ("acc", "f1")] == [built_in[f"{name},none"] for name in ("acc", "f1")]


def test_custom_table_scores_equal_built_in_task(tmp_path):
    labels = read_task_file(TASK_CONFIGS / "demo/zsc_demo.yaml")["data_set"]["labels"]
    options = {name: str(TASK_CONFIGS / f"demo/zsc_{name}.csv") for name in ("train", "test")}
    options["labels"] = str(write_file(tmp_path, yaml.dump(labels, sort_keys=False)))
    custom, built_in = (
        evaluate_task(build_tiny_lm(), task, {"zsc": options}, num_fewshot=2, limit=8)["results"][task]
        for task in ("zsc_custom", "zsc_demo")
    )
    assert [custom[f"{name},none"] for name in ("auc", "acc")] == [built_in[f"{name},none"] for name in ("auc", "acc")]


def test_documented_task_files_load(tmp_path):
    manual = (REPOSITORY_ROOT / "docs/own-data.md").read_text("utf-8")
    labels, tagging, _, classification, dataset_section, _ = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "data").mkdir()
    for name, file in DEMO_FILES.items():
        write_file(tmp_path, Path(file).read_bytes(), f"data/{name}.conll")
    write_file(tmp_path, "text;label\nToo dear;Billing\n", "data/tickets.csv")
    explicit = classification.partition("zsc:")[0].replace("task: tickets", "task: listed") + dataset_section
    for name, text in {"labels": labels, "a": tagging, "b": classification, "c": explicit}.items():
        write_file(tmp_path, text, f"{name}.yaml")
    manager = TaskManager(include_path=tmp_path, include_defaults=False)
    tasks = manager.load(["clinical_ner", "tickets", "listed"])["tasks"]
    assert len(tasks["clinical_ner"].test_docs()) == 8
    assert tasks["tickets"].test_docs() == tasks["listed"].test_docs()
    assert tasks["tickets"].test_docs() == [{"index": 0, "text": "Too dear", "labels": ["billing"]}]
