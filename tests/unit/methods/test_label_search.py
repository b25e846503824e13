"""Compares the branch-and-bound label search with an exhaustive search, on synthetic distributions."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_structured.methods.tagging.label_search import LabelSearch
from lm_eval_structured.methods.tagging.label_trie import LabelTries
from lm_eval_structured.scoring.protocol import ScoringMode

NUM_TOKENS = 4


def sample_distribution(seed, prefix):
    """Return peaked probabilities, with exact ties and exact zeros."""
    generator = random.Random(f"{seed} {prefix}")
    weights = [generator.choice([0, 1, 1, 1, 8, 8, 200]) for _ in range(NUM_TOKENS)] + [1]
    return [weight / sum(weights) for weight in weights]


def compute_logprob(seed, prefix, tokens):
    total = 0.0
    for depth, token in enumerate(tokens):
        probability = sample_distribution(seed, prefix + tokens[:depth])[token]
        total += math.log(probability) if probability else -math.inf
    return total


def compute_exhaustive_scores(seed, paths, is_mean):
    scores = []
    for path in paths:
        extensions = {other[len(path)] for other in paths if other != path and other[: len(path)] == path}
        stop_term = math.log(1 - sum(sample_distribution(seed, path)[token] for token in extensions))
        scores.append((compute_logprob(seed, (), path) + stop_term) / (len(path) + bool(extensions) if is_mean else 1))
    return scores


def run_search(seeds, label_sets, is_candidate, mode, is_mean, priorities):
    """Search one word for each seed, each in a separate trie. Return the search, and each word's scored nodes."""
    tries = LabelTries(len(label_sets[0]))
    trie_ids = [tries.add_trie(paths, list(map(len, paths)) if is_mean else None) for paths in label_sets]
    search, rows = LabelSearch(tries, len(seeds), mode), np.arange(len(seeds))
    search.start_words(rows, np.array(trie_ids), is_candidate, priorities)
    scored = [set() for _ in seeds]
    while len(rows := rows[~search.is_decided[rows]]):
        targets, _ = search.select_targets(rows)
        logprobs = []
        for row, node in zip(*targets, strict=True):
            tokens = tries.node_tokens[trie_ids[row]][node]
            assert tokens not in scored[row]
            scored[row].add(tokens)
            split = len(tokens) - 1 if mode is ScoringMode.INCREMENTAL else 0
            logprobs.append(compute_logprob(seeds[row], tokens[:split], tokens[split:]))
        search.update_bounds(targets, np.array(logprobs))
    return search, scored


label_tokens = st.lists(st.integers(0, NUM_TOKENS - 1), min_size=1, max_size=4).map(tuple)
label_set_batches = st.integers(1, 14).flatmap(
    lambda size: st.lists(st.lists(label_tokens, min_size=size, max_size=size), min_size=1, max_size=3)
)


@pytest.mark.parametrize("mode", ScoringMode)
def test_label_search_equals_exhaustive_search(mode):
    counts = {"pruned": 0, "tie": 0, "best label is a prefix": 0}

    @settings(max_examples=400)
    @given(label_set_batches, st.integers(0, 10**6), st.booleans())
    def check_batch(label_sets, seed, is_mean):
        generator, shape = np.random.default_rng(seed), (len(label_sets), len(label_sets[0]))
        is_candidate = generator.random(shape) < 0.8
        is_candidate[:, generator.integers(shape[1])] = True
        seeds = generator.integers(10**6, size=shape[0]).tolist()
        search, scored = run_search(seeds, label_sets, is_candidate, mode, is_mean, generator.integers(9, size=shape))
        for row, paths in enumerate(label_sets):
            scores, candidates = compute_exhaustive_scores(seeds[row], paths, is_mean), is_candidate[row].nonzero()[0]
            best_label, best_score = search.best_labels[row], max(scores[label] for label in candidates)
            assert search.best_scores[row] == pytest.approx(best_score, abs=1e-9)
            assert scores[best_label] == pytest.approx(best_score, abs=1e-9)
            tied = [label for label in candidates if scores[label] == scores[best_label]]
            assert best_label == tied[0]
            counts["pruned"] += any(paths[label] not in scored[row] for label in candidates)
            counts["tie"] += len({paths[label] for label in tied}) > 1
            counts["best label is a prefix"] += any(path[:-1] == paths[best_label] for path in paths)

    check_batch()
    assert counts["tie"] > 5
    assert counts["best label is a prefix"] > 5
    assert counts["pruned"] == 0 if mode is ScoringMode.PER_CONTEXT else counts["pruned"] > 50
