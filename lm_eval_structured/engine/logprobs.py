"""Patches the LM head to return float32 logits, and gathers the log-probabilities of target tokens from them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.backends.reference.backend import compute_float32_logits
from lm_eval_structured.engine.layer_specs import describe_linear, is_standard_linear
from lm_eval_structured.engine.model_utils import has_replaced_forward, is_yes_no_encoder
from lm_eval_structured.scoring.protocol import ScoreBatch
from lm_eval_structured.utils.patching import Patch


class LogprobTargets(NamedTuple):
    """The logits to gather. The score of a query is the sum of its *terms*, one log-probability for each token.

    Term `i` is the log-probability of `token_ids[i]` in logits row `rows[i]`, and belongs to query `query_indices[i]`.
    """

    rows: np.ndarray
    token_ids: np.ndarray
    query_indices: np.ndarray


class LogprobGatherer:
    """Collects one step's log-probabilities on the device, and copies them to the host in one transfer."""

    def __init__(self, backend: Backend, num_queries: int) -> None:
        self._backend = backend
        self._num_queries = num_queries
        self._targets: list[LogprobTargets] = []
        self._terms: list[Tensor] = []

    def gather(self, logits: Tensor, targets: LogprobTargets) -> None:
        """Read `targets` from `logits` [num_rows, vocab_size]. A query's terms must be in token order."""
        if len(targets.rows) == 0:
            return
        rows, token_ids = self._backend.upload(logits.device, targets.rows, targets.token_ids)
        greedy_token_ids, greedy_logprobs = self._backend.compute_argmax_logprobs(logits)
        greedy_token_ids = greedy_token_ids[rows]
        # logprob = (logit - max logit) + logprob of the argmax. `logit - logsumexp` would lose float32 precision for
        # large logits, such as Pythia's, which are near 800.
        differences = logits[rows, token_ids].float() - logits[rows, greedy_token_ids].float()
        self._terms.append(torch.stack([differences + greedy_logprobs[rows], greedy_token_ids.float()]))
        self._targets.append(targets)

    def start_transfer(self) -> Callable[[], ScoreBatch]:
        """Start the copy to the host, and return a function that waits for the scores."""
        wait_for_terms = self._backend.download(torch.cat(self._terms, 1))
        _, token_ids, query_indices = np.concatenate(self._targets, axis=1)

        def wait_for_scores() -> ScoreBatch:
            logprobs, argmax_token_ids = wait_for_terms()
            greedy_token_ids = np.zeros(self._num_queries, np.int64)
            greedy_token_ids[query_indices] = argmax_token_ids  # for a repeated query index, the last value is kept
            num_mismatches = np.bincount(query_indices, argmax_token_ids != token_ids)
            return ScoreBatch(np.bincount(query_indices, logprobs), num_mismatches == 0, greedy_token_ids)

        return wait_for_scores


def build_lm_head_patches(model: Any, backend: Backend) -> list[Patch]:
    """Return the patches that make `model`'s output layer return float32, whatever its weights' dtype."""
    if is_yes_no_encoder(model.config):
        layers = [module for module in model.modules() if isinstance(module, nn.Linear) and module.out_features == 2]
    else:
        head = model.get_output_embeddings()
        layers = [getattr(head, "base_layer", head)]  # inside a PEFT layer
    patches = []
    for layer in filter(is_standard_linear, layers):
        if "_old_forward" in vars(layer):  # accelerate's hook, which may load the weights for each call
            patches.append(Patch(layer, "_old_forward", partial(_call_dispatched_head, layer)))
        elif not has_replaced_forward(layer):
            patches.append(Patch(layer, "forward", backend.build_lm_head(describe_linear(layer))))
    return patches


def _call_dispatched_head(layer: nn.Module, hidden_states: Tensor) -> Tensor:
    return compute_float32_logits(hidden_states, describe_linear(layer))
