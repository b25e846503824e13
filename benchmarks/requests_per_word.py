"""Counts the harness scorer's requests per word. The packed scorer computes their scores, which is much faster."""

import argparse

import numpy as np
from common import SMOLLM, build_task_instances
from lm_eval.models.huggingface import HFLM

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.loglikelihood_scorer import HarnessScorer
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.scoring.protocol import QueryBatch, ScoreBatch, Scorer
from lm_eval_structured.utils.arrays import compute_offsets


class CountingScorer(Scorer):
    """A scorer with the limits and mode of the harness scorer, which delegates the computation to `inner`."""

    mode, limits = HarnessScorer.mode, HarnessScorer.limits

    def __init__(self, inner) -> None:
        self.inner, self.tree, self.num_requests = inner, inner.tree, 0

    def submit(self, queries, new_nodes):
        """Append each target below its context, so that `inner` can score it token by token."""
        tree, (context_nodes, token_ids, lengths) = self.tree, queries
        self.num_requests += len(context_nodes)
        chains = [target[:-1] for target in queries.get_targets()]
        last_nodes = tree.extend_nodes(context_nodes, chains, tree.sequence_ids[context_nodes])
        paths = [[start, *tree.get_subpath(start, end)] for start, end in zip(context_nodes, last_nodes, strict=True)]
        token_queries = QueryBatch.from_tokens(np.concatenate(paths), token_ids)
        scores = self.inner.submit(token_queries, np.concatenate([new_nodes, tree.take_new_nodes()]))()
        tree.release(last_nodes)
        logprobs = np.add.reduceat(scores.logprobs, compute_offsets(lengths))
        return lambda: ScoreBatch(logprobs, np.zeros(len(logprobs), bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM)
    parser.add_argument("--task", default="structured_pos")
    parser.add_argument("--sentences", type=int, default=20)
    options = parser.parse_args()
    requests = [
        instance.request for instance in build_task_instances(options.task, options.sentences, structured={"runs": 1})
    ]
    adapter = LMAdapter(HFLM(options.model, dtype="float32", device="cpu"), RunSettings())
    method = TaggingScoringMethod(adapter.prompt_formatter, requests)
    scorer = CountingScorer(adapter.get_scorer(method.max_sequence_length))
    with scorer.inner.activate():
        method.score_requests(scorer, requests, lambda *_: None, lambda _: None)
    num_words = sum(len(request.words) for request in requests)
    print(f"{scorer.num_requests / num_words:.2f} labels per word, on {num_words} words")


if __name__ == "__main__":
    main()
