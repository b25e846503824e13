"""`structured.mode=likelihood`, against one plain forward pass for each word."""

import math
from dataclasses import replace

import oracle
import pytest
from lm_eval.models.huggingface import HFLM
from runners import UPOS, evaluate_task, parse_responses, run_requests
from tiny_models import OpaqueLM, build_tiny_lm, read_demo_sentences

from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.utils.errors import UserError


def build_requests(tag_set=UPOS, num_fewshot=2, num_sentences=3):
    demonstrations = tuple(read_demo_sentences("train")[:num_fewshot])
    return [
        TaggingRequest(tag_set, demonstrations, *sentence) for sentence in read_demo_sentences("test")[:num_sentences]
    ]


def compute_expected_logprobs(lm, request):
    """Return each gold label's summed log-probability, from the complete text that precedes it."""
    tokenizer, tag_set = lm.tokenizer, request.tag_set

    def encode_text(text):
        bos = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        return bos + tokenizer.encode(text, add_special_tokens=False)

    logprobs = []
    for index, (word, tag) in enumerate(zip(request.words, request.gold_tags, strict=True)):
        history = oracle.format_tagged_line(request.words, request.gold_tags[:index], tag_set)
        text = oracle.format_prompt(request) + history + (f" {word}_" if tag_set.includes_words else " ")
        if lm.backend == "seq2seq":
            context = [*encode_text(text), tokenizer.eos_token_id]
            target = tokenizer.encode(tag, add_special_tokens=False)
        else:
            encodings = [encode_text(text + label) for label in tag_set.labels]
            context = oracle.find_common_prefix([encode_text(text.removesuffix(" ")), *encodings])
            target = encode_text(text + tag)[len(context) :]
        logprobs.append(oracle.compute_loglikelihood(lm.model, context, target))
    return logprobs


def assert_matches_forward_passes(lm, requests):
    for request, response in zip(requests, run_requests(lm, requests), strict=True):
        assert response["logprobs"] == pytest.approx(compute_expected_logprobs(lm, request), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "tokenizer_type", "lm_type"),
    [
        ("llama", "byte-level", HFLM),
        ("llama", "sentencepiece", HFLM),
        ("llama", "merges-underscore", HFLM),
        ("gpt2", "spans-spaces", HFLM),
        ("mamba", "no-bos", HFLM),
        ("t5", "sentencepiece", HFLM),
        ("llama", "spans-spaces", OpaqueLM),
    ],
)
def test_likelihood_equals_forward_passes(name, tokenizer_type, lm_type):
    assert_matches_forward_passes(build_tiny_lm(name, tokenizer_type, lm_type), build_requests(num_sentences=2))


def test_likelihood_supports_several_tag_sets_in_one_step():
    prefix_labels = TagSet(("X", "X1", "X11"))
    requests = [
        *build_requests(replace(UPOS, includes_words=False), num_fewshot=1, num_sentences=1),
        TaggingRequest(prefix_labels, (), ("a", "b", "c"), ("X", "X11", "X1")),
        TaggingRequest(prefix_labels, (), ("a", "b", "c"), ("X1", "X", "X")),
    ]
    assert_matches_forward_passes(build_tiny_lm(), requests)


def test_likelihood_scores_segments_separately():
    lm, [request] = build_tiny_lm(max_length=70), build_requests(num_sentences=1)
    [response] = run_requests(lm, [request])
    assert response["pieces"] == 2
    words, tags = request.words, request.gold_tags
    splits = [
        [
            logprob
            for part in (slice(index), slice(index, None))
            for logprob in compute_expected_logprobs(lm, TaggingRequest(UPOS, (), words[part], tags[part]))
        ]
        for index in range(1, len(words))
    ]
    assert any(response["logprobs"] == pytest.approx(expected, abs=1e-4) for expected in splits)


def test_likelihood_computes_each_token_once(monkeypatch):
    lm, requests = build_tiny_lm(), build_requests()
    run_requests(lm, requests[:1])  # validates the scorer
    steps, submit = [], ModelScorer.submit

    def record_step(scorer, queries, new_nodes):
        steps.append(len(new_nodes))
        return submit(scorer, queries, new_nodes)

    monkeypatch.setattr(ModelScorer, "submit", record_step)
    run_requests(lm, requests)
    texts = [
        oracle.format_prompt(request) + oracle.format_tagged_line(request.words, request.gold_tags, UPOS)
        for request in requests
    ]
    inputs = [(lm.tokenizer.bos_token_id, *lm.tokenizer.encode(text)[:-1]) for text in texts]
    assert steps == [len({tokens[:length] for tokens in inputs for length in range(1, len(tokens) + 1)})]


def test_task_reports_mean_over_words_and_runs():
    options = {"structured": {"mode": "likelihood", "runs": 2}}
    results = evaluate_task(build_tiny_lm(), "structured_demo_pos", options, num_fewshot=1)
    metrics = results["results"]["structured_demo_pos"]
    responses = parse_responses(results["samples"]["structured_demo_pos"])
    logprobs = [logprob for runs in responses for run in runs for logprob in run["logprobs"]]
    assert metrics["label_nll,none"] == pytest.approx(-sum(logprobs) / len(logprobs))
    assert "acc,none" not in metrics
    assert results["higher_is_better"]["structured_demo_pos"]["label_nll"] is False

    training, test = ([tag for _, tags in read_demo_sentences(split) for tag in tags] for split in ("train", "test"))
    probabilities = [(training.count(tag) + 1) / (len(training) + len(UPOS.labels)) for tag in test]
    assert metrics["unigram_nll,none"] == pytest.approx(-sum(map(math.log, probabilities)) / len(test))
    metadata = results["configs"]["structured_demo_pos"]["metadata"]
    assert metadata["mode"] == "likelihood"
    assert "|mode:likelihood" in metadata["signature"]


def test_likelihood_rejects_generate_variant():
    options = {"structured": {"mode": "likelihood", "variant": "generate"}}
    with pytest.raises(UserError, match="generates its tags"):
        evaluate_task(build_tiny_lm(), "structured_demo_pos", options)
