"""Functions that run requests, tasks, commands and scorers from a test."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import lm_eval
import numpy as np
import oracle
import pytest
from lm_eval.tasks import TaskManager
from tiny_models import SLIDING_WINDOW, VOCAB_SIZE, read_demo_sentences

from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.harness.request_handler import StructuredInstance, handle_requests
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.scoring.loglikelihood import score_pairs
from lm_eval_structured.scoring.protocol import QueryBatch, ScoringMode
from lm_eval_structured.scoring.token_tree import ROOT
from lm_eval_structured.utils.arrays import flatten_rows

COMMAND_TIMEOUT_SECONDS = 400
UPOS = TagSet(tuple("ADJ ADV INTJ NOUN PROPN VERB ADP AUX CCONJ DET NUM PART PRON SCONJ PUNCT SYM X".split()))  # noqa: SIM905


def build_demo_requests(num_sentences=2, num_fewshot=3, num_words=4, tag_set=UPOS, column=1):
    demonstrations = tuple(read_demo_sentences("train", column)[:num_fewshot])
    return [
        TaggingRequest(tag_set, demonstrations, words[:num_words])
        for words, _ in read_demo_sentences("test")[:num_sentences]
    ]


def run_requests(lm, requests, method=TaggingScoringMethod, **settings):
    """Return the parsed responses of `lm` to `requests`. `settings` are fields of `RunSettings`."""
    instances = [
        StructuredInstance("", {}, ("",), 0, ("task", index, 1), request=request, settings=RunSettings(**settings))
        for index, request in enumerate(requests)
    ]
    return [json.loads(response) for response in handle_requests(lm, instances, method)]


def assert_matches_oracle(lm, requests, responses, prompt=None, model=None):
    for request, response in zip(requests, responses, strict=True):
        tags, scores = oracle.tag_sentence(model or lm.model, lm.tokenizer, request, prompt)
        assert response["tags"] == tags
        assert response["scores"] == pytest.approx(scores, abs=1e-4)


def load_task(name, **metadata):
    return TaskManager(include_defaults=False, metadata=metadata).load(name)["tasks"][name]


def evaluate_task(lm, task, options=None, **arguments):
    manager = TaskManager(include_defaults=False, metadata=options)
    return lm_eval.simple_evaluate(lm, tasks=[task], task_manager=manager, **arguments)


def parse_responses(samples):
    return [[json.loads(response) for response in sample["filtered_resps"]] for sample in samples]


def start_command(program, *arguments, **environment):
    return subprocess.Popen(
        [Path(sys.executable).parent / program, *map(str, arguments)],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_command(process, expect_success=True):
    try:
        stdout, stderr = process.communicate(timeout=COMMAND_TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert (process.returncode == 0) == expect_success, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_command(program, *arguments, expect_success=True, **environment):
    return wait_for_command(start_command(program, *arguments, **environment), expect_success)


def read_output(output_directory):
    """Return the parsed results file, and each task's logged samples in document order."""
    [results] = [json.loads(file.read_text()) for file in output_directory.rglob("results_*.json")]
    logs = {task: next(output_directory.rglob(f"samples_{task}_2*.jsonl"), None) for task in results["configs"]}
    samples = {task: list(map(json.loads, file.read_text().splitlines())) for task, file in logs.items() if file}
    return results, {task: sorted(rows, key=lambda row: row["doc_id"]) for task, rows in samples.items()}


def compute_loglikelihoods(scorer, pairs):
    logprobs = {}
    with scorer.activate():
        score_pairs(scorer, pairs, lambda index, logprob, _: logprobs.update({index: logprob}))
        assert scorer.tree.num_nodes == 0
    return [logprobs[index] for index in range(len(pairs))]


def assert_tree_scores_match_oracle(scorer, model, seed=0, tolerance=1e-4, prefix_length=300, **limits):
    """Score a random token tree in steps, and release branches so that their KV cache slots are reused.

    `limits` override fields of `scorer.limits`.
    """
    generator, tree = random.Random(seed), scorer.tree
    max_target_length = 1 if scorer.mode is ScoringMode.INCREMENTAL else 4

    def sample_tokens(count):
        return tuple(generator.randrange(4, VOCAB_SIZE) for _ in range(count))

    def extend_nodes(parents, lengths):
        chains = list(map(sample_tokens, lengths))
        return tree.extend_nodes(np.array(parents), chains, np.zeros(len(parents), int)).tolist()

    pairs, logprobs = [], []
    with scorer.activate():
        scorer.limits = scorer.limits._replace(**limits)
        [prefix_end] = tree.pin_prefixes([sample_tokens(prefix_length)]).values()
        running = extend_nodes([prefix_end, prefix_end, ROOT], [SLIDING_WINDOW + 9, 2, 70])
        for _ in range(3):
            queried = extend_nodes(generator.choices(running, k=3), [generator.randint(0, 6) for _ in range(3)])
            context_nodes = np.repeat(queried, 2)
            targets = [sample_tokens(generator.randint(1, max_target_length)) for _ in context_nodes]
            pairs += zip(map(tree.get_token_ids, context_nodes), targets, strict=True)
            queries = QueryBatch(context_nodes, *flatten_rows(targets))
            logprobs += scorer.submit(queries, tree.take_new_nodes())().logprobs.tolist()
            running += queried
            generator.shuffle(running)
            tree.release(running[4:])
            del running[4:]
        tree.release(running)
        tree.unpin_prefixes()
        assert tree.num_nodes == 0
    assert logprobs == pytest.approx([oracle.compute_loglikelihood(model, *pair) for pair in pairs], abs=tolerance)
