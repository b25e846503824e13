"""Functions that load a custom tagging corpus and score it with a tiny model."""

from runners import assert_matches_oracle, run_requests
from tiny_models import build_tiny_lm

from lm_eval_structured.methods.tagging.schema import TaggingRequest
from lm_eval_structured.tasks.tagging import load_tagging_task_data


def load_custom_corpus(**options):
    return load_tagging_task_data({"task": "custom", "metadata": {"structured": options}})


def assert_tags_match_oracle(task_data, tokenizer, num_fewshot, num_words):
    lm, [demonstrations] = build_tiny_lm(tokenizer=tokenizer), task_data.get_demonstrations(num_fewshot, 0).values()
    requests = [
        TaggingRequest(task_data.tag_set, demonstrations, next(iter(task_data.sentences.values())).words[:num_words])
    ]
    assert_matches_oracle(lm, requests, run_requests(lm, requests))
