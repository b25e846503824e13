"""Analysis of the files that `lm_eval --output_path DIR --log_samples` writes. Imports neither torch nor lm_eval.

Terms:

- A *system* is a model together with every setting that affects its output (`results/systems.py`).
- A *signature* lists the task settings that can change a score (`config/signature.py`). Its *protocol* fields are
  those that tasks on different data can share.
- A *run* is one evaluation of a tagging task's sentences with one sample of demonstrations (few-shot examples).
- A *description* is a Yes/No question, statement or name that defines a label of a `zsc` (classification) task.
- A dataset is *seen* if the system was meta-tuned on its *similarity group*, a set of related datasets.
- A *suite* is a group whose *members* evaluate one task in several languages or domains (`groups.py`).
- A *sample log* is the `samples_*.jsonl` file of one task, with one line per document.
- A `notes` parameter collects messages for the user about skipped or ambiguous input.
"""
