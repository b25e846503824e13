"""Out-of-memory errors and NaN logits during an evaluation."""

import pytest
import torch
from runners import build_demo_requests, run_requests
from tiny_models import build_tiny_lm

from lm_eval_structured.utils.errors import UserError


def limit_memory(lm, max_tokens):
    def raise_if_too_large(_, inputs):
        if inputs[0].shape[:-1].numel() > max_tokens:
            raise torch.OutOfMemoryError("CUDA out of memory")

    # In the last layer, when the others have already cached their keys and values.
    last = lm.model.encoder.block[-1] if lm.backend == "seq2seq" else lm.model.model.layers[-1].mlp
    last.register_forward_pre_hook(raise_if_too_large)
    return lm


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_out_of_memory_reduces_batch_size(name, log_capture):
    requests = build_demo_requests(num_sentences=8, num_fewshot=2, num_words=9)
    actual = run_requests(limit_memory(build_tiny_lm(name), 300), requests)
    assert "half the batch size" in log_capture.text
    assert [response["tags"] for response in actual] == [
        response["tags"] for response in run_requests(build_tiny_lm(name), requests)
    ]


def test_out_of_memory_at_minimum_batch_size_raises():
    with pytest.raises(UserError, match="at the minimum batch size"):
        run_requests(limit_memory(build_tiny_lm(), 0), build_demo_requests())


def test_nan_logits_raise():
    lm = build_tiny_lm()
    lm.model.lm_head.weight.data[5] = torch.nan
    with pytest.raises(UserError, match="NaN"):
        run_requests(lm, build_demo_requests())
