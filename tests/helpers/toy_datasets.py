"""Classification datasets that a tiny model can learn, and tiny models whose vocabulary covers them."""

import csv
import json
import random

import torch
from tiny_models import ARCHITECTURES
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

# task: (similarity group, labels). The first word of a text is its label. The golden files store these names.
TOY_DATASETS = {
    "toy_pets": ("animals", ["cat", "dog"]),
    "toy_farm": ("animals", ["cow", "hen"]),
    "toy_paint": ("colours", ["red", "blue"]),
}
MODEL_CLASSES = {"t5": AutoModelForSeq2SeqLM, "llama": AutoModelForCausalLM, "bert": AutoModelForMaskedLM}
_FILLER_WORDS = [f"w{index}" for index in range(12)]


def write_toy_datasets(directory, num_texts=3000):
    """Create `directory` with the datasets of `TOY_DATASETS`, each with `num_texts` training texts, and return it."""
    directory.mkdir()
    generator = random.Random(0)

    def generate_row(label):
        return " ".join([label, *generator.choices(_FILLER_WORDS, k=generator.randint(2, 6))]), label

    for task, (group, labels) in TOY_DATASETS.items():
        split_sizes = {"train": num_texts, "test": 40}
        splits = {split: [generate_row(labels[i % 2]) for i in range(size)] for split, size in split_sizes.items()}
        write_dataset(directory, task, group, {label: [f"{label} ?"] for label in labels}, splits)
    return directory


def write_dataset(directory, task, group, labels, splits, **fields):
    """Write a task file, and one CSV file for each list of (text, label) rows in `splits`."""
    for split, rows in splits.items():
        with (directory / f"{task}_{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    source = {"format": "csv", "splits": {split: {"file": f"{task}_{split}.csv"} for split in splits}}
    config = {"citation": "made up", "licence": "MIT", "tags": [group], "group": group, "labels": labels}
    config |= {"source": source, "evaluation": ["test"], "training": ["train"], **fields}
    (directory / f"{task}.yaml").write_text(
        "class: !function lm_eval_structured.harness.classification_task.ClassificationTask\n"
        f"task: {task}\ndata_set: {json.dumps(config)}\n"
    )


def write_toy_model(directory, model_type):
    """Save a random model of `model_type`, a key of `MODEL_CLASSES`, with a word-level tokenizer."""
    special_tokens = {
        "pad_token": "<pad>",
        "unk_token": "<unk>",
        "eos_token": "</s>",
        "cls_token": "<c>",
        "sep_token": "<e>",
    }
    words = [*special_tokens.values(), "yes", "no", "Yes", "No", "?", *_FILLER_WORDS]
    words += [label for _, labels in TOY_DATASETS.values() for label in labels]
    backend = Tokenizer(models.WordLevel({word: token_id for token_id, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=backend, **special_tokens).save_pretrained(directory)
    _, _, dimensions = ARCHITECTURES["llama" if model_type == "bert" else model_type]
    config = AutoConfig.for_model(model_type, **dimensions | {"vocab_size": len(words), "initializer_range": 0.1})
    torch.manual_seed(0)
    MODEL_CLASSES[model_type].from_config(config).save_pretrained(directory)
    return directory


def collect_training_texts(descriptions_by_task):
    """Return the set of all Yes and No texts in the output of `TrainingData.collect_descriptions`."""
    texts = set()
    for descriptions in descriptions_by_task.values():
        for description in descriptions:
            texts.update(description.no_texts, description.yes_texts)
    return texts
