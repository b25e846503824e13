"""Functions that write and read small tagged files."""

import json

from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.data.readers.conll import read_conll

DEMO_FILES = {name: str(TASK_CONFIGS / f"demo/{name}.txt") for name in ("train", "test")}


def write_file(directory, content, name="data.txt"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def enumerate_words(sentence):
    return enumerate(zip(*sentence, strict=True), start=1)


def format_conllu(sentences):
    lines = (
        [f"{n}\t{word}\t_\t{tag}\t{n}" + "\t_" * 5 for n, (word, tag) in enumerate_words(sentence)]
        for sentence in sentences
    )
    return "".join("\n".join(["# sent_id = 1", *block]) + "\n\n" for block in lines)


def format_columns(sentences):
    return "\n".join(
        "".join(f"{word}\t{tag}\n" for _, (word, tag) in enumerate_words(sentence)) for sentence in sentences
    )


def format_json_lines(sentences):
    return "".join(json.dumps({"id": 0, "tokens": words, "ner": tags}) + "\n" for words, tags in sentences)


def read_conllu(file, tag_column):
    """Read a CoNLL-U file, without converting its tags."""
    return [sentence for sentence, _ in read_conll(file, tag_column, is_conllu=True)]


def read_columns(file, tag_column):
    """Read a file whose first column has the words, without converting its tags."""
    return [sentence for sentence, _ in read_conll(file, tag_column, word_column=0, is_conllu=False)]
