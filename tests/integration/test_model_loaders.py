"""Tests that a tensor-parallel model and the `hf-mistral3` backend get the packed scorer."""

import socket
from importlib.util import find_spec

from lm_eval.models.mistral3 import Mistral3LM
from runners import assert_matches_oracle, build_demo_requests, run_command, run_requests
from tiny_models import build_tiny_model, build_tiny_tokenizer

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings


def test_tensor_parallel_scores_match_oracle(tiny_model_directory):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    run_command(
        *("torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port),
        *(find_spec("tensor_parallel_worker").origin, tiny_model_directory),
        GLOO_SOCKET_IFNAME="lo",
        CUDA_VISIBLE_DEVICES="",
    )


def test_mistral3_backend_uses_the_packed_scorer(tmp_path):
    build_tiny_model("mistral3").save_pretrained(tmp_path)
    build_tiny_tokenizer("byte-level").save_pretrained(tmp_path)
    lm, requests = Mistral3LM(pretrained=str(tmp_path), device="cpu"), build_demo_requests(num_fewshot=1, num_words=2)
    assert LMAdapter(lm, RunSettings()).get_scorer(400).name == "packed"
    assert_matches_oracle(lm, requests, run_requests(lm, requests))
