"""Tests of the scheduler and the token tree, without a model."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_structured.scoring.greedy_decoding import GreedyRequest, decode_greedily
from lm_eval_structured.scoring.loglikelihood import score_pairs
from lm_eval_structured.scoring.prefix_sharing import append_prompts
from lm_eval_structured.scoring.protocol import BatchLimits, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.scoring.token_tree import ROOT, TokenTree, count_tree_tokens

token_sequences = st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple)
# A long common prefix makes the tree detect a shared prefix.
prompts = st.tuples(st.sampled_from([(), (7,) * 70, (7,) * 140]), token_sequences).map(lambda parts: sum(parts, ()))


@pytest.fixture(scope="module", autouse=True)
def skip_garbage_collection():
    """With torch imported, the collection after each out-of-memory error takes a fifth of a second."""
    with mock.patch("gc.collect"):
        yield


def hash_tokens(tokens):
    return hash(tuple(tokens)) % 101


class HashScorer(Scorer):
    """A scorer whose scores are hashes of the full sequence. The steps in `failing_steps` run out of memory."""

    def __init__(self, mode, limits, failing_steps):
        super().__init__()
        self.mode, self.limits, self.failing_steps = mode, limits, failing_steps
        self.num_steps = self.num_computed_tokens = 0

    def submit(self, queries, new_nodes):
        self.num_steps += 1
        if self.num_steps in self.failing_steps:
            raise MemoryError
        self.num_computed_tokens += len(new_nodes)
        contexts = [self.tree.get_token_ids(node) for node in queries.context_nodes]
        logprobs = list(map(compute_logprob, contexts, queries.get_targets(), strict=True))
        greedy_token_ids = np.array([hash_tokens(context) for context in contexts])
        return lambda: ScoreBatch(np.array(logprobs, float), np.ones(len(logprobs), bool), greedy_token_ids)


def compute_logprob(context, target):
    return -sum(hash_tokens([*context, *target[: end + 1]]) for end in range(len(target)))


batch_limits = st.builds(
    lambda size, count: BatchLimits(size, num_micro_batches=count), st.integers(16, 400), st.integers(1, 2)
)
failing_steps = st.sets(st.integers(1, 8), max_size=3)


@given(
    st.lists(st.tuples(prompts, token_sequences), max_size=12),
    st.sampled_from(ScoringMode),
    batch_limits,
    failing_steps,
)
def test_scheduler_routes_scores_after_oom(pairs, mode, limits, failures):
    scorer, results = HashScorer(mode, limits, failures), []
    score_pairs(scorer, pairs, lambda index, logprob, _: results.append((index, logprob)))
    assert sorted(results) == [(index, compute_logprob(*pair)) for index, pair in enumerate(pairs)]
    assert scorer.tree.num_nodes == 0
    if mode is ScoringMode.INCREMENTAL and not failures:
        assert scorer.num_computed_tokens == count_tree_tokens(context + target[:-1] for context, target in pairs)


@given(st.lists(st.builds(GreedyRequest, prompts, st.integers(1, 5)), max_size=12), batch_limits, failing_steps)
def test_greedy_decoding_equals_one_sequence_at_a_time(requests, limits, failures):
    def is_finished(tokens):
        return tokens[-1] % 5 == 0

    expected = []
    for prompt, max_new_tokens in requests:
        output = [hash_tokens(prompt)]
        while len(output) < max_new_tokens and not is_finished(output):
            output.append(hash_tokens([*prompt, *output]))
        expected.append(output)
    scorer = HashScorer(ScoringMode.INCREMENTAL, limits, failures)
    assert decode_greedily(scorer, requests, is_finished) == expected
    assert scorer.tree.num_nodes == 0


@given(st.lists(prompts, min_size=1))
def test_token_tree_stores_each_prefix_once(sequences):
    tree = TokenTree()
    last_nodes, _ = append_prompts(tree, sequences)
    assert [tuple(tree.get_token_ids(node)) for node in last_nodes] == sequences
    prefixes = {tokens[: end + 1] for tokens in sequences for end in range(len(tokens))}
    assert tree.num_nodes == len(prefixes) == count_tree_tokens(sequences)
    tree.release(last_nodes.tolist())
    tree.pin_node(ROOT)
    assert tree.num_nodes == 0


def test_token_tree_returns_a_reallocated_new_node_once():
    tree = TokenTree()
    tree.pin_prefixes([(1, 2, 3)])
    [prefix_end] = tree.pin_prefixes([(4, 5, 6, 7)]).values()  # reuses the slots of the first prefix
    assert tree.take_new_nodes().tolist() == tree.get_path(prefix_end).tolist()


def test_token_tree_evicts_cache_entries_of_freed_nodes():
    tree = TokenTree()
    cache = tree.create_node_cache()
    first, second = append_prompts(tree, [(1, 2), (1, 3)]).last_nodes.tolist()
    cache |= {first: "first", second: "second"}
    tree.release([first])
    assert cache == {second: "second"}
