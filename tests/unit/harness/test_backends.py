"""Backends other than `hf`, as fakes that wrap a tiny model. `benchmarks/vllm_routes.py` runs the real ones."""

import importlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import oracle
import pytest
import torch
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI
from runners import build_demo_requests, evaluate_task, parse_responses, run_requests
from tiny_models import OpaqueLM, build_tiny_lm, build_tiny_tokenizer

from lm_eval_structured.utils.errors import UserError


@pytest.fixture(scope="module")
def model_name(tiny_model_directory):
    return str(tiny_model_directory)


@pytest.fixture(scope="module")
def hf(model_name):
    return HFLM(model_name, device="cpu")


def assert_same_results(actual, expected):
    for actual_result, expected_result in zip(actual, expected, strict=True):
        assert actual_result["tags"] == expected_result["tags"]
        assert actual_result["scores"] == pytest.approx(expected_result["scores"], abs=1e-3)


class CompletionsHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        prompts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
        self.server.prompts += prompts
        if len(self.server.prompts) == 1:
            return self.send_error(503)  # the backend must retry
        choices = []
        for index, tokens in enumerate(prompts):
            rows = oracle.compute_token_logprobs(self.server.model, tokens[:-6], tokens[-6:])
            logprobs = [None] * (len(tokens) - 6) + [rows[row, token].item() for row, token in enumerate(tokens[-6:])]
            details = {"token_logprobs": [*logprobs, 0.0], "top_logprobs": [{"": 0.0}] * (len(tokens) + 1)}
            choices.append({"index": index, "logprobs": details})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": choices}).encode())


@pytest.mark.parametrize("num_concurrent", [1, 2])
def test_completions_api_matches_hf(model_name, log_capture, tmp_path, num_concurrent):
    # The label search can prune only if the model prefers one label, so the logit of `O` is raised.
    hf = HFLM(model_name, device="cpu")
    [outside_token_id] = hf.tokenizer.encode("O", add_special_tokens=False)
    bias = torch.zeros(hf.model.config.vocab_size).index_fill(0, torch.tensor(outside_token_id), 8)
    hf.model.lm_head.bias = torch.nn.Parameter(bias)
    arguments = {"options": {"structured.runs": 1}, "num_fewshot": 1, "limit": 1}
    with ThreadingHTTPServer(("127.0.0.1", 0), CompletionsHandler) as server:
        server.model, server.prompts = hf.model, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1/completions"
        lm = LocalCompletionsAPI(url, "huggingface", model=model_name, num_concurrent=num_concurrent)
        results = evaluate_task(lm, "structured_demo_ner", use_cache=str(tmp_path / "cache"), **arguments)
        server.shutdown()
    [actual] = parse_responses(results["samples"]["structured_demo_ner"])
    expected_results = evaluate_task(hf, "structured_demo_ner", **arguments)
    [expected] = parse_responses(expected_results["samples"]["structured_demo_ner"])
    assert_same_results(actual, expected)
    assert "This backend will receive about" in log_capture.text
    assert len(server.prompts) < 5 * len(actual[0]["tags"])  # five labels are always allowed


class TextOnlyLM(LM):
    """A backend that implements only lm_eval's public interface."""

    generate_until = loglikelihood_rolling = None

    def __init__(self, inner):
        super().__init__()
        self.loglikelihood = inner.loglikelihood

    loglikelihood = None


def test_text_only_backend_matches_hf(hf, model_name):
    requests = build_demo_requests(num_fewshot=1, num_words=2)
    assert_same_results(
        run_requests(TextOnlyLM(hf), requests, metadata={"tokenizer": model_name}), run_requests(hf, requests)
    )
    with pytest.raises(UserError, match="--metadata tokenizer=NAME"):
        run_requests(TextOnlyLM(hf), requests)


def test_overridden_model_call_is_not_bypassed():
    class NegatedLM(HFLM):
        def _model_call(self, *arguments, **keywords):
            return -super()._model_call(*arguments, **keywords)

    negated_head_lm = build_tiny_lm()
    negated_head_lm.model.lm_head.weight.data.neg_()
    assert_same_results(
        run_requests(build_tiny_lm(lm_type=NegatedLM), build_demo_requests()),
        run_requests(negated_head_lm, build_demo_requests()),
    )


def test_vllm_scorer_matches_hf(hf, monkeypatch):
    def generate(prompts, all_parameters, use_tqdm, lora_request):
        for prompt, parameters in zip(prompts, all_parameters, strict=True):
            assert parameters.max_tokens == 1
            assert not hasattr(parameters, "prompt_logprobs")  # it would disable the prefix cache
            [row] = oracle.compute_token_logprobs(hf.model, prompt["prompt_token_ids"], [])
            logprobs = {token: SimpleNamespace(logprob=row[token].item()) for token in parameters.logprob_token_ids}
            yield SimpleNamespace(outputs=[SimpleNamespace(token_ids=[row.argmax().item()], logprobs=[logprobs])])

    class VLLM(SimpleNamespace):
        pass

    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(SamplingParams=SimpleNamespace, TokensPrompt=dict))
    monkeypatch.setitem(sys.modules, "lm_eval.models.vllm_causallms", SimpleNamespace(VLLM=VLLM))
    importlib.reload(importlib.import_module("lm_eval_structured.harness.adapters.vllm_scorer"))
    engine = SimpleNamespace(
        vllm_config=SimpleNamespace(
            cache_config=SimpleNamespace(num_gpu_blocks=99, block_size=16),
            model_config=SimpleNamespace(dtype=hf.model.dtype),
        )
    )
    lm = VLLM(model=SimpleNamespace(generate=generate, llm_engine=engine), data_parallel_size=1, lora_request=None)
    vars(lm).update(tokenizer=hf.tokenizer, max_length=1024, rank=0, world_size=1, cache_hook=hf.cache_hook)
    assert_same_results(run_requests(lm, build_demo_requests()), run_requests(hf, build_demo_requests()))


def test_cache_is_disabled_for_unnamed_model(hf, model_name, tmp_path, log_capture):
    options = {"tokenizer": model_name, "structured.runs": 1}
    evaluate_task(TextOnlyLM(hf), "structured_demo_ner", options, num_fewshot=0, limit=1, use_cache=str(tmp_path / "c"))
    assert "no setting identifies the model" in log_capture.text


def test_harness_scorer_rejects_mismatched_tokenizer(tmp_path):
    build_tiny_tokenizer("sentencepiece").save_pretrained(tmp_path)
    lm = build_tiny_lm(lm_type=OpaqueLM)
    lm.tok_encode, lm.tokenizer = lm.tokenizer.encode, SimpleNamespace(model_max_length=99)
    with pytest.raises(UserError, match="does not match this backend's tokenizer"):
        run_requests(lm, build_demo_requests(), metadata={"tokenizer": str(tmp_path)})
