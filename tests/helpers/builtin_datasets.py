"""The configs of the built-in classification datasets."""

from collections import Counter

from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.data.classification.dataset_config import DatasetConfig

TASK_FILES = {file.stem: load_yaml(file, resolve_func=False) for file in sorted(TASK_CONFIGS.glob("*/zsc*.yaml"))}
DATASETS = {name: DatasetConfig(**config["data_set"]) for name, config in TASK_FILES.items() if "data_set" in config}
ZSC_TASKS = TASK_FILES["zsc"]["task"]
MANY_LABELS_TASKS = TASK_FILES["zsc_many_labels"]["task"]
YIN_TASKS = TASK_FILES["zsc_yin"]["task"]


def get_default_size(task):
    return TASK_FILES[task].get("zsc", {}).get("size", 1000)


def count_labels(texts):
    return Counter(label for text in texts for label in text.labels)
