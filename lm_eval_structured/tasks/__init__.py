"""The options, evaluation sample and signature of each task, independent of lm-eval.

A *signature* (`config.signature`) is a string of the task settings that can change a score. A *description* is a Yes/No
question that stands for a label, and *demonstrations* are few-shot examples.
"""
