"""The vLLM scorer. lm_eval's `loglikelihood` sends `prompt_logprobs`, which disables vLLM's prefix cache."""

from collections.abc import Callable
from itertools import batched
from typing import Any

import numpy as np
from more_itertools import map_reduce
from vllm import SamplingParams, TokensPrompt

from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoreBatch, Scorer, ScoringMode
from lm_eval_structured.utils.errors import UserError

_MAX_TOKEN_IDS = 128  # the maximum length of one request's `logprob_token_ids`


class VLLMScorer(Scorer):
    mode = ScoringMode.INCREMENTAL

    def __init__(self, lm: Any) -> None:
        super().__init__()
        if lm.data_parallel_size > 1:
            raise UserError(
                f"With data_parallel_size={lm.data_parallel_size}, vllm reloads the model in each step. "
                "Use tensor_parallel_size."
            )
        self._lm = lm
        # Tokens evicted from vLLM's KV cache are recomputed in every step. So the running sequences are limited to
        # half of its capacity, which leaves the other half for their shared prefixes.
        cache = lm.model.llm_engine.vllm_config.cache_config
        self.limits = BatchLimits(cache.num_gpu_blocks * cache.block_size // 2 if cache.num_gpu_blocks else 20_000)

    def submit(self, queries: QueryBatch, new_nodes: np.ndarray) -> Callable[[], ScoreBatch]:
        """Generate one token after each context node, and read the log-probabilities of that node's target tokens."""
        pairs = list(zip(queries.context_nodes.tolist(), queries.target_token_ids.tolist(), strict=True))
        targets = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1], set)
        requests = [
            (node, list(token_ids))
            for node, all_token_ids in targets.items()
            for token_ids in batched(sorted(all_token_ids), _MAX_TOKEN_IDS, strict=False)
        ]
        outputs = self._lm.model.generate(
            [TokensPrompt(prompt_token_ids=self.tree.get_token_ids(node)) for node, _ in requests],
            [
                SamplingParams(temperature=0, max_tokens=1, detokenize=False, logprob_token_ids=token_ids)
                for _, token_ids in requests
            ],
            use_tqdm=False,
            lora_request=self._lm.lora_request,
        )
        logprobs, greedy_token_ids = {}, {}
        for (node, token_ids), output in zip(requests, outputs, strict=True):
            [completion] = output.outputs
            greedy_token_ids[node] = completion.token_ids[0]
            for token_id in token_ids:
                logprobs[node, token_id] = completion.logprobs[0][token_id].logprob
        is_greedy = np.array([greedy_token_ids[node] == token_id for node, token_id in pairs])
        return lambda: ScoreBatch(np.array([logprobs[pair] for pair in pairs], np.float64), is_greedy)

    def reduce_batch_size(self) -> bool:
        return False  # vLLM manages its own memory
