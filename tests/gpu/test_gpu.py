"""Tests of every scorer against the upstream model's forward pass, on a CUDA device."""

import oracle
import peft
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from runners import (
    assert_matches_oracle,
    assert_tree_scores_match_oracle,
    build_demo_requests,
    compute_loglikelihoods,
    run_requests,
)
from tiny_models import ARCHITECTURES, build_tiny_model, build_tiny_tokenizer

from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.scoring.prefix_sharing import append_prompts
from lm_eval_structured.scoring.protocol import QueryBatch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.5), (torch.float16, 0.06)])
def test_scorer_matches_reference_forward_pass(name, dtype, tolerance):
    model = build_tiny_model(name).to("cuda", dtype)
    scorer = get_scorer(model, 400)
    assert (scorer.name, scorer.backend.name) == (ARCHITECTURES[name][1], "cuda")
    assert_tree_scores_match_oracle(scorer, model, tolerance=tolerance)


@pytest.mark.parametrize("name", ["llama", "gpt_neo", "gemma2", "gpt_oss", "bloom", "t5"])
def test_label_scores_match_oracle(name):
    lm = HFLM(build_tiny_model(name).cuda(), tokenizer=build_tiny_tokenizer("byte-level"))
    requests = build_demo_requests(num_sentences=3, num_words=3)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_scorer_supports_autocast():
    model = build_tiny_model("llama").cuda()
    scorer = get_scorer(model, 400, autocast_dtype=torch.bfloat16)
    assert scorer.name == "packed"
    assert_tree_scores_match_oracle(scorer, model, tolerance=0.3)


def test_scorer_supports_lora_adapter():
    adapter = peft.LoraConfig("CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    model = peft.get_peft_model(build_tiny_model("llama"), adapter).eval().cuda()
    scorer = get_scorer(model, 400)
    assert scorer.name == "packed"
    assert_tree_scores_match_oracle(scorer, model)


def test_gpu_tags_match_cpu_tags():
    requests = [
        request
        for num_words in range(2, 8)
        for num_fewshot in range(1, 4)
        for request in build_demo_requests(8, num_fewshot, num_words)
    ]
    cpu_responses, gpu_responses = (
        run_requests(HFLM(build_tiny_model("llama").to(device), tokenizer=build_tiny_tokenizer("byte-level")), requests)
        for device in ("cpu", "cuda")
    )
    for actual, expected in zip(gpu_responses, cpu_responses, strict=True):
        assert actual["tags"] == expected["tags"]
        assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-4)


def test_scheduler_halves_batch_size_after_oom(log_capture):
    model = build_tiny_model("llama", num_key_value_heads=4, head_dim=256).cuda()
    scorer = get_scorer(model, 400)
    pairs = [((5, 6, token), tuple(range(7, 207))) for token in range(200)]  # their KV cache takes 720 MB
    torch.cuda.empty_cache()
    total_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 400e6) / total_bytes)
    try:
        logprobs = compute_loglikelihoods(scorer, pairs)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory" in log_capture.text
    assert logprobs[::20] == pytest.approx(
        [oracle.compute_loglikelihood(model, *pair) for pair in pairs[::20]], abs=1e-2
    )


@pytest.mark.parametrize("name", ["llama", "gemma2"])
def test_submit_does_not_synchronize(name):
    model = build_tiny_model(name).cuda()
    scorer = get_scorer(model, 400)
    with scorer.activate():
        nodes = append_prompts(scorer.tree, [(token, 5, 6) * 40 for token in range(100)]).last_nodes
        torch.cuda.set_sync_debug_mode("error")
        try:
            wait_for_scores = scorer.submit(QueryBatch.from_tokens(nodes, nodes % 7), scorer.tree.take_new_nodes())
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert (wait_for_scores().logprobs < 0).all()
        scorer.reset_kv_cache()
