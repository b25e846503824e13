"""The integration with lm_eval. This file must have no code, because `startup.py` is imported at interpreter startup.

A *method* (`methods.base`) builds a task's prompts and predictions, and a *scorer* (`scoring.protocol`) computes
log-probabilities for it. A *signature* (`config.signature`) is a string of the task settings that can change a score.
A *description* is a Yes/No question that stands for a label. A *run* of a tagging task uses one list of
demonstrations (few-shot examples).
"""
