"""Zero-shot classification: prompts, scoring, generation and decision rules. Does not import torch.

A *description* stands for a label: a Yes/No question, a statement, or the label's name. *Meta-tuning* fine-tunes a
model on the questions. A *similarity group* is a set of related datasets that meta-tuning holds out together.
"""
