"""`--model hf-structured` against the upstream `hf`."""

import random

import oracle
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tiny_models import build_tiny_lm, read_demo_sentences
from tokenizers.processors import TemplateProcessing

from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.scoring.loglikelihood import score_pairs

TEXTS = [" ".join(words) for words, _ in read_demo_sentences("train")]


def build_mixed_requests():
    generator = random.Random(0)
    examples = "\n".join(TEXTS * 2)
    pairs = [(f"{examples}\n{text}\nAnswer:", f" {letter}") for text in TEXTS[:5] for letter in "ABC"]
    pairs += [(text, " " + generator.choice(TEXTS)) for text in TEXTS[:4] for _ in range(3)]
    pairs += [("", TEXTS[0]), (TEXTS[0], " ."), (TEXTS[0], " ."), (TEXTS[0] + " .", " a"), (TEXTS[1] + " ", "b")]
    generator.shuffle(pairs)
    return [Instance("loglikelihood", {}, pair, 0) for pair in pairs]


def record_input_token_counts(lm):
    counts = []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.parametrize("name", ["llama", "gpt_neo", "falcon-alibi", "t5", "bart"])
@pytest.mark.parametrize("max_length", [None, 60])
def test_loglikelihood_matches_upstream(name, max_length):
    structured, upstream = (
        build_tiny_lm(name, lm_type=StructuredHFLM, max_length=max_length),
        build_tiny_lm(name, max_length=max_length),
    )
    structured_token_counts, upstream_token_counts = (
        record_input_token_counts(structured),
        record_input_token_counts(upstream),
    )
    upstream.logits_cache = name != "falcon-alibi"
    actual, expected = structured.loglikelihood(build_mixed_requests()), upstream.loglikelihood(build_mixed_requests())
    assert [score for score, _ in actual] == pytest.approx([score for score, _ in expected], abs=1e-3)
    assert [is_greedy for _, is_greedy in actual] == [is_greedy for _, is_greedy in expected]
    if name == "llama" and max_length is None:
        assert sum(structured_token_counts) < sum(upstream_token_counts) / 2


def test_is_greedy_is_true_only_for_argmax_continuation():
    lm = build_tiny_lm(lm_type=StructuredHFLM)
    greedy = lm.model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=4, do_sample=False)[0, 3:].tolist()
    continuations = [greedy, greedy[:1], [*greedy[:-1], greedy[-1] + 1], [greedy[0] + 1, *greedy[1:]]]
    scores = lm._loglikelihood_tokens([(None, [5, 6, 7], continuation) for continuation in continuations])
    assert [is_greedy for _, is_greedy in scores] == [True, True, False, False]


def test_perplexity_matches_upstream():
    requests = [Instance("loglikelihood_rolling", {}, (" ".join(TEXTS * count),), 0) for count in (1, 3)]
    expected = build_tiny_lm(max_length=600).loglikelihood_rolling(requests)
    assert build_tiny_lm(lm_type=StructuredHFLM, max_length=600).loglikelihood_rolling(requests) == pytest.approx(
        expected
    )


def test_score_pairs_limits_cached_continuations():
    generator, lm = random.Random(0), build_tiny_lm()
    pairs = [((1,), tuple(generator.choices(range(4, 400), k=12))) for _ in range(300)]
    scorer, node_counts, logprobs = get_scorer(lm.model, 100), [], {}

    def record_result(index, logprob, _):
        logprobs[index] = logprob
        node_counts.append(scorer.tree.num_nodes)

    with scorer.activate():
        scorer.limits = scorer.limits._replace(max_num_cached_tokens=500)
        score_pairs(scorer, pairs, record_result)
        assert scorer.tree.num_slots <= 1000
    assert max(node_counts) <= 12
    for index in (0, 150, 299):
        assert logprobs[index] == pytest.approx(oracle.compute_loglikelihood(lm.model, *pairs[index]), abs=1e-3)


@pytest.mark.parametrize("name", ["llama", "falcon-alibi"])
def test_loglikelihood_scores_token_across_context_boundary(name, log_capture):
    lm = build_tiny_lm(name, lm_type=StructuredHFLM)
    pairs = [("The dog\nTagg", "ed: the_DET"), ("The dog\nTagg", "ed"), ("The dog", " Context")]
    scores = lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs])
    context = lm.tok_encode("The dog\n")
    for pair, (score, _) in zip(pairs[:2], scores, strict=False):
        tokens = lm.tok_encode("".join(pair))
        assert lm.tok_decode(tokens[len(context)]) == "Tagged"
        assert score == pytest.approx(oracle.compute_loglikelihood(lm.model, context, tokens[len(context) :]), abs=1e-4)
    assert "In 2 of 3 requests, a token spans the end of the context" in log_capture.text


@pytest.mark.parametrize("add_bos_token", [None, True, False])
def test_batched_tokenization_matches_upstream(add_bos_token):
    pairs = [("a dog", " ran"), ("<s>a dog ", "ran"), ("", "a dog"), ("", "<s>a dog"), ("a dog\n", "the cat")]
    encoded = []
    for lm_type in (StructuredHFLM, HFLM):
        lm = build_tiny_lm(lm_type=lm_type, add_bos_token=add_bos_token)
        lm.tokenizer.backend_tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        lm._loglikelihood_tokens = lambda requests, *_, **__: [list(map(list, request[1:])) for request in requests]
        encoded.append(lm.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs]))
    assert encoded[0] == encoded[1]
