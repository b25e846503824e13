"""APIs that return incomplete or unusual responses, through a scripted server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lm_eval.models.anthropic_llms import AnthropicChat
from lm_eval.models.gguf import GGUFLM
from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI
from runners import build_demo_requests, evaluate_task, parse_responses, run_requests
from tokenizers.processors import TemplateProcessing

from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.utils.errors import UserError


@contextmanager
def serve_responses(build_response):
    """Yield a URL and the list of request bodies. `build_response` returns a response body, or None for HTTP 400."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            response = build_response(bodies[-1])
            self.send_response(400 if response is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()


def build_logprobs(count, value=-1.0):
    return {"token_logprobs": [value] * count, "top_logprobs": [{"a": -0.5}] * count}


@pytest.mark.parametrize("num_concurrent", [1, 2])
@pytest.mark.parametrize(
    ("get_logprobs", "message", "is_found_by_probe"),
    [
        (lambda _: build_logprobs(1), "ignores `echo`", True),
        (lambda length: build_logprobs(length + 2), r"returned \d+ log-probabilities for \d+ prompt tokens", True),
        (lambda length: build_logprobs(min(length + 1, 60)), "returned 60 log-probabilities", False),
        (lambda length: build_logprobs(length + 1, None), "null or NaN", True),
        (lambda length: build_logprobs(length + 1, 0.0), "the log-probability 0.0", True),
        (lambda length: build_logprobs(length + 1) | {"top_logprobs": None}, "top_logprobs", True),
        (lambda _: {"content": [{"id": 5, "token": "a", "logprob": -1.0}]}, "llama.cpp", True),
        (lambda _: None, "no `logprobs.token_logprobs`", True),
    ],
)
def test_api_scorer_rejects_invalid_logprobs(
    tiny_model_directory, get_logprobs, message, is_found_by_probe, num_concurrent
):
    def build_response(body):
        return {"choices": [{"index": 0, "logprobs": get_logprobs(len(body["prompt"][0]))}]}

    with serve_responses(build_response) as (url, bodies):
        lm = LocalCompletionsAPI(
            url, "huggingface", model=str(tiny_model_directory), max_retries=1, num_concurrent=num_concurrent
        )
        with pytest.raises(UserError, match=message):
            run_requests(lm, build_demo_requests(1))
    assert (len(bodies) == 1) == is_found_by_probe


@pytest.mark.parametrize(("response", "message"), [(None, "A test request.*400"), ({"choices": []}, "0 choices for 1")])
def test_api_scorer_reports_failed_probe(tiny_model_directory, response, message):
    with serve_responses(lambda _: response) as (url, _), pytest.raises(UserError, match=message):
        run_requests(
            LocalCompletionsAPI(url, "huggingface", model=str(tiny_model_directory), max_retries=1),
            build_demo_requests(1),
        )


@pytest.mark.parametrize("method_type", [TaggingScoringMethod, TaggingGenerationMethod])
def test_gguf_backend_is_rejected(method_type):
    with serve_responses(lambda _: {}) as (url, bodies), pytest.raises(UserError, match="gguf_file=NAME"):
        run_requests(GGUFLM(url), build_demo_requests(), method_type)
    assert not bodies


@pytest.mark.parametrize("add_bos_token", [False, True])
def test_generation_prompt_has_one_bos_token(tiny_model_directory, add_bos_token):
    with serve_responses(lambda _: {"choices": [{"index": 0, "text": "a"}]}) as (url, bodies):
        lm = LocalCompletionsAPI(url, "huggingface", model=str(tiny_model_directory), add_bos_token=add_bos_token)
        lm.tokenizer.backend_tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
        run_requests(lm, build_demo_requests(1), TaggingGenerationMethod)
    [token_ids] = bodies[0]["prompt"]
    assert (token_ids[0], token_ids.count(1)) == (1, 1)


@pytest.mark.parametrize("outage", [{"choices": []}, {"choices": [{"index": 0, "message": {"content": None}}]}, {}])
def test_cache_skips_empty_api_completions(tmp_path, outage):
    current = {"response": outage}

    def get_completions(url):
        lm, options = LocalChatCompletion(base_url=url, model="scripted"), {"zsc.mode": "generate"}
        output = evaluate_task(
            lm, "zsc_demo", options, apply_chat_template=True, limit=1, use_cache=str(tmp_path / "cache")
        )
        assert "compute_dtype" not in output["configs"]["zsc_demo"]["metadata"]
        return {response["reply"] for response in parse_responses(output["samples"]["zsc_demo"])[0]}

    with serve_responses(lambda _: current["response"]) as (url, _):
        assert get_completions(url) == {""}
        current["response"] = {"choices": [{"index": 0, "message": {"content": "Yes"}}]}
        assert get_completions(url) == {"Yes"}
        current["response"] = outage
        assert get_completions(url) == {"Yes"}


@pytest.mark.parametrize("num_concurrent", [1, 2])
def test_anthropic_completion_joins_text_blocks(monkeypatch, num_concurrent):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    requests = build_demo_requests(2)
    blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]

    def build_response(body):
        is_first = body["messages"][-1]["content"][0]["text"].endswith(" ".join(requests[0].words))
        return {"content": [] if is_first else blocks}

    with serve_responses(build_response) as (url, _):
        lm = AnthropicChat(base_url=url, model="scripted", num_concurrent=num_concurrent)
        with pytest.raises(UserError, match="Pass --apply_chat_template"):
            run_requests(lm, requests, TaggingGenerationMethod)
        results = run_requests(lm, requests, TaggingGenerationMethod, is_chat=True)
        assert [result["reply"] for result in results] == ["", "ab"]


def test_chat_api_is_rejected_for_scoring_before_any_request():
    with serve_responses(lambda _: {}) as (url, bodies):
        lm = LocalChatCompletion(base_url=url, model="scripted")
        with pytest.raises(UserError, match=r"cannot score text.*`_generate` tasks"):
            run_requests(lm, build_demo_requests(), is_chat=True)
    assert not bodies
