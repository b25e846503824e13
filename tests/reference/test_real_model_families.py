"""A real embedding model and a real reranker on the Yin benchmark, compared with sentence-transformers."""

import math

import numpy as np
import pytest
import torch
from lm_eval.tasks import TaskManager
from runners import parse_responses, read_output, run_command
from sentence_transformers import CrossEncoder, SentenceTransformer

MEMBERS = ["zsc_yin_emotion", "zsc_yin_situation", "zsc_yin_topic"]


def compute_similarities(model, texts, statements):
    return model.similarity(model.encode_document(texts), model.encode_query(statements)).numpy()


def compute_relevance_logits(model, texts, statements):
    pairs = [(statement, text) for text in texts for statement in statements]
    return model.predict(pairs, activation_fn=torch.nn.Identity()).reshape(len(texts), -1)


@pytest.mark.parametrize(
    ("name", "family", "model_type", "compute_scores"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "embedding", SentenceTransformer, compute_similarities),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "reranker", CrossEncoder, compute_relevance_logits),
    ],
    ids=["embedding", "reranker"],
)
def test_lm_eval_scores_equal_sentence_transformers(name, family, model_type, compute_scores, corpora, tmp_path):
    # These raise the errors that skip the test if a dataset or the model is unavailable.
    TaskManager(include_defaults=False, metadata={"zsc.size": 4}).load("zsc_yin")
    model = model_type(name, device="cpu")
    arguments = ["--model", "hf-structured", "--model_args", f"pretrained={name}", "--device", "cpu"]
    arguments += ["--tasks", "zsc_yin", "--metadata", "zsc.size=4", "--log_samples", "--output_path", tmp_path]
    run_command("lm-eval-structured", "run", *arguments)
    results, samples = read_output(tmp_path)
    for task in MEMBERS:
        responses = parse_responses(samples[task])
        texts = [sample["doc"]["text"] for sample in samples[task]]
        expected = compute_scores(model, texts, [response["question"] for response in responses[0]])
        scores = np.array([[response["score"] for response in row] for row in responses])
        assert scores == pytest.approx(expected, abs=1e-4)
        assert results["configs"][task]["metadata"]["family"] == family
    assert math.isnan(results["results"]["zsc_yin"]["score,none"]) == (family == "embedding")
