"""Classification speed against each family's usual tool at its best batch size.

`nli` is compared with transformers' zero-shot pipeline, `choice` with the same requests on upstream `hf`, and
`embedding` and `reranker` with sentence-transformers.
"""

import argparse
from collections.abc import Callable, Sequence

import numpy as np
import torch
from common import SMOLLM, build_loglikelihood_requests, build_task_instances, time_call
from lm_eval.models.huggingface import HFLM
from transformers import pipeline

from lm_eval_structured import Classifier

type Peer = Callable[[Sequence[str], int], np.ndarray]  # maps texts and a batch size to [texts, descriptions] scores

DEFAULTS = {  # (model, task, texts, peer's texts, peer's batch sizes)
    "nli": ("facebook/bart-large-mnli", "zsc_tweet_emotion", 24, 24, [4, 8, 32]),
    "choice": (SMOLLM, "zsc_banking77", 20, 1, [1, 8]),
    "embedding": ("sentence-transformers/all-MiniLM-L6-v2", "zsc_banking77", 1000, 1000, [16, 64, 256]),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "zsc_tweet_emotion", 100, 100, [16, 64, 256]),
}


def build_pipeline_peer(model: str, statements: Sequence[str]) -> Peer:
    classify = pipeline("zero-shot-classification", model, device="cpu", dtype="float32")

    def score_texts(texts: Sequence[str], batch_size: int) -> np.ndarray:
        outputs = classify(texts, statements, hypothesis_template="{}", multi_label=True, batch_size=batch_size)
        probabilities = [[output["scores"][output["labels"].index(name)] for name in statements] for output in outputs]
        return np.log(probabilities) - np.log1p(-np.array(probabilities))

    return score_texts


def build_hf_peer(model: str, names: Sequence[str]) -> Peer:
    lm = HFLM(model, device="cpu", dtype="float32")

    def score_texts(texts: Sequence[str], batch_size: int) -> np.ndarray:
        lm.batch_size_per_gpu = batch_size
        pairs = [
            (f"Labels: {', '.join(names)}\n\nText: {text}\nLabel:", f" {name}\n") for text in texts for name in names
        ]
        results = lm.loglikelihood(build_loglikelihood_requests(pairs), disable_tqdm=True)
        return np.array([logprob for logprob, _ in results]).reshape(len(texts), -1)

    return score_texts


def build_embedding_peer(model: str, statements: Sequence[str]) -> Peer:
    from sentence_transformers import SentenceTransformer

    embedder = SentenceTransformer(model, device="cpu")
    queries = embedder.encode_query(list(statements))
    return lambda texts, size: embedder.similarity(embedder.encode_document(texts, batch_size=size), queries).numpy()


def build_reranker_peer(model: str, statements: Sequence[str]) -> Peer:
    from sentence_transformers import CrossEncoder

    reranker = CrossEncoder(model, device="cpu", activation_fn=torch.nn.Identity())

    def score_texts(texts: Sequence[str], batch_size: int) -> np.ndarray:
        pairs = [(statement, text) for text in texts for statement in statements]
        return reranker.predict(pairs, batch_size=batch_size).reshape(len(texts), -1)

    return score_texts


PEER_BUILDERS = {
    "nli": build_pipeline_peer,
    "choice": build_hf_peer,
    "embedding": build_embedding_peer,
    "reranker": build_reranker_peer,
}


def compare_with_peer(name: str, options: argparse.Namespace) -> str:
    model, task, num_texts, num_peer_texts, batch_sizes = DEFAULTS[name]
    mode = "choice" if name == "choice" else "score"
    instances = build_task_instances(task, num_texts, zsc={"mode": mode})
    texts = [instance.request.text for instance in instances]
    question_set = instances[0].request.question_set
    descriptions = question_set.questions if mode == "choice" else question_set.statements

    classifier = Classifier(model, {text: text for text in descriptions}, mode=mode, device="cpu", dtype="float32")
    classifier.classify(["Warm-up"])
    seconds, results = time_call(classifier.classify, texts)
    scores = np.array([list(result.scores.values()) for result in results])
    del classifier

    peer = PEER_BUILDERS[name](model, descriptions)
    if mode != "choice":  # one text takes `hf` a minute, against which its warm-up is negligible
        peer(["Warm-up"], 1)
    runs = {size: time_call(peer, texts[:num_peer_texts], size) for size in options.batch_sizes or batch_sizes}
    best_batch_size = min(runs, key=lambda size: runs[size][0])
    peer_seconds, peer_scores = runs[best_batch_size]
    speed, peer_speed = num_texts / seconds, num_peer_texts / peer_seconds
    return (
        f"{name}, {model}, {task}: {speed:.3g} texts/s, peer {peer_speed:.3g} at batch size {best_batch_size} "
        f"({speed / peer_speed:.1f}x); max score difference {np.abs(scores[:num_peer_texts] - peer_scores).max():.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=DEFAULTS, default=list(DEFAULTS))
    parser.add_argument("--batch-sizes", type=int, nargs="+", help="the peer's batch sizes")
    options = parser.parse_args()
    for name in options.cases:
        print(compare_with_peer(name, options), flush=True)


if __name__ == "__main__":
    main()
