"""The model card of a meta-tuned model."""

import json
from pathlib import Path

import yaml

from lm_eval_structured.methods.classification.prompt_builder import PROMPT_FORMATS
from lm_eval_structured.methods.classification.tuning_record import RECORD_FILE, MetaTuningRecord


def format_model_card(record: MetaTuningRecord) -> str:
    tags = ["zero-shot-classification", "meta-tuning"]
    front_matter: dict[str, object] = {"library_name": "transformers", "tags": tags}
    if not Path(record.base_model).exists():
        front_matter["base_model"] = record.base_model
    # Indented as a code block, so that user-defined names are not parsed as Markdown.
    record_fields = "\n".join(f"    {name}: {json.dumps(value)}" for name, value in record.model_dump().items())
    prompt = PROMPT_FORMATS[record.prompt].format_question("{text}", "{question}").replace("\n", "\n    ")
    return f"""---
{yaml.safe_dump(front_matter)}---

# A meta-tuned model

`lm-eval-structured meta-tune` trained this model to answer Yes/No questions about texts, by the method of Zhong, Lee,
Zhang and Klein (arXiv 2104.04670). The questions of the built-in datasets are model-written. The base model and each
dataset have their own terms of use.

{record_fields}

It was trained with this prompt:

    {prompt}

A result is zero-shot only on a similarity group that is not among `groups_seen`, and only with respect to
meta-tuning: the base model may have been pretrained on any dataset. The `zsc` tasks read `{RECORD_FILE}`, and report
`seen`:

    lm_eval --model hf-structured --model_args pretrained=MODEL_DIRECTORY --tasks zsc
"""
