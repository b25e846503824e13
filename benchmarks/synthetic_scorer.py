"""A packed scorer at a GPU's batch limits that does the host's work, and generates peaked log-probabilities.

`install_synthetic_scorer` works on this version and on release 0.3.0, whose engine has another protocol.
"""

import time
from importlib.util import find_spec

import numpy as np
import torch

VOCAB_SIZE = 128_256  # decides how many rows of logits fit in a forward batch


class ScorerCounters:
    num_calls = num_tokens = 0
    sampling_seconds = 0.0  # in `sample_terms`, which replaces the device's work


def sample_terms(rows, context_keys, token_ids):
    """Return [log-probability, argmax] for each target: a softmax over hashed logits, among the targets of a row."""
    start = time.perf_counter()
    hashes = (context_keys * 1_000_003 + token_ids).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    weights = np.exp(-3 * np.log(-np.log(((hashes >> np.uint64(40)) + 0.5) / 2**24)))
    logprobs = np.log(0.98 * weights / np.bincount(rows, weights)[rows])
    terms = torch.from_numpy(np.stack([logprobs, token_ids]).astype(np.float32))
    ScorerCounters.sampling_seconds += time.perf_counter() - start
    return terms


def install_synthetic_scorer():
    """Make every `hf` and `hf-structured` model of this process use the synthetic scorer."""
    from lm_eval_structured.harness import model

    if find_spec("lm_eval_structured.driver"):
        from lm_eval_structured.harness import backend

        backend.choose_scorer = model.choose_scorer = _build_release_scorer
    else:
        from lm_eval_structured.harness.adapters import lm_adapter

        lm_adapter.get_scorer = model.get_scorer = _build_scorer


def _build_scorer(model, *_):
    from lm_eval_structured.engine.backends.reference.backend import ACCELERATOR_LIMITS, ReferenceBackend
    from lm_eval_structured.engine.backends.tile_planner import plan_cascade, split_into_tiles
    from lm_eval_structured.engine.forward_batch import split_into_forward_batches
    from lm_eval_structured.engine.scorers.packed import PackedScorer

    class SyntheticScorer(PackedScorer):
        def _compute_limits(self):
            return ACCELERATOR_LIMITS

        def _execute_model(self, queries, new_nodes, gatherer):
            tree, limits = self.tree, (self.limits.max_num_batched_tokens, self.limits.max_num_logits // VOCAB_SIZE)
            for nodes, logits_indices, targets in split_into_forward_batches(tree, queries, new_nodes, *limits):
                plan = plan_cascade(tree, nodes)
                split_into_tiles(plan.chains, plan.positions, 4)
                split_into_tiles(plan.prefixes, plan.positions, 32)
                keys = (plan.positions * VOCAB_SIZE + tree.token_ids[nodes])[logits_indices][targets.rows]
                gatherer._terms.append(sample_terms(targets.rows, keys, targets.token_ids))
                gatherer._targets.append(targets)
                ScorerCounters.num_calls += 1
                ScorerCounters.num_tokens += len(nodes)

    return SyntheticScorer(model, ReferenceBackend(model.device, model.dtype))


def _build_release_scorer(model, *_):
    """Unlike the scorer above, this one plans no attention, so its time is a lower bound."""
    from lm_eval_structured.engine import packed

    class SyntheticScorer(packed.PackedScorer):
        def _run_pass(self, contexts, reads, readout):
            logits_indices, located = packed.locate_reads(contexts, reads)
            slots = self._table.allocate(contexts)
            token_ids = np.array([token for context in contexts for token in context.tokens])
            if located:
                rows, targets, score_indices = zip(*located, strict=True)
                rows, targets = np.array([rows, targets])
                keys = (self._table.positions[slots] * VOCAB_SIZE + token_ids)[logits_indices][rows]
                logprobs, argmax = sample_terms(rows, keys, targets)
                readout._terms.append(torch.stack([logprobs, argmax > 0, argmax], 1))
                readout._score_indices += score_indices
            ScorerCounters.num_calls += 1
            ScorerCounters.num_tokens += len(slots)

    packed.trim_heap = lambda: None
    scorer = SyntheticScorer(model, torch.bfloat16)  # with autocast, it repacks no weights
    scorer.capacity, scorer._pass_tokens = packed._CAPACITY[1], packed._PASS_TOKENS[1]
    scorer._pass_rows = packed._PASS_LOGITS[1] // VOCAB_SIZE
    scorer._forget()
    return scorer
