"""`--use_cache`: an entry is read only by the same model with the same options."""

import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM
from runners import evaluate_task
from tiny_models import OpaqueLM, build_tiny_lm, build_tiny_model, build_tiny_tokenizer

from lm_eval_structured.harness.model import StructuredHFLM


def test_cache_key_depends_on_model_and_options(tmp_path, log_capture):
    def is_cached(lm=None, template="{{ messages | map(attribute='content') | join('|') }}", options=None, **arguments):
        lm = lm or build_tiny_lm()
        lm.tokenizer.chat_template = template
        log_capture.clear()
        arguments = {
            "num_fewshot": 1,
            "limit": 1,
            "apply_chat_template": True,
            "use_cache": str(tmp_path / "c"),
        } | arguments
        evaluate_task(lm, "structured_demo_pos", {"structured": {"runs": 1} | (options or {})}, **arguments)
        return "come from the cache" in log_capture.text

    assert not is_cached()
    assert is_cached(build_tiny_lm(batch_size=8))
    tokenizer = build_tiny_tokenizer("byte-level")
    assert not is_cached(
        HFLM(build_tiny_model("llama", seed=1), tokenizer=tokenizer)
    )  # other weights under the same name
    assert not is_cached(HFLM(build_tiny_model("llama").bfloat16(), tokenizer=tokenizer))
    assert not is_cached(build_tiny_lm("llama-yarn"))
    assert not is_cached(OpaqueLM(build_tiny_model("llama"), tokenizer=tokenizer))
    assert is_cached(OpaqueLM(build_tiny_model("llama"), tokenizer=tokenizer))
    assert not is_cached(OpaqueLM(build_tiny_model("llama", seed=1), tokenizer=tokenizer))
    assert not is_cached(build_tiny_lm(tokenizer="sentencepiece"))
    assert not is_cached(build_tiny_lm(mixed_precision_dtype="bfloat16"))
    assert not is_cached(template="{{ messages | map(attribute='content') | join('#') }}")
    assert not is_cached(apply_chat_template=False)
    assert not is_cached(system_instruction="Tag.")
    assert not is_cached(num_fewshot=2)
    assert not is_cached(options={"score": "mean"})
    assert not is_cached(options={"delimiter": "/"})


@pytest.mark.parametrize("revision", ["main", "step10"])
def test_cache_key_depends_on_hub_commit(tmp_path, monkeypatch, log_capture, revision):
    """Identify a model by its commit, since a backend such as vLLM does not expose its weights."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--owner--name"
    (repository / "refs").mkdir(parents=True)

    def is_cached(commit):
        lm = build_tiny_lm(lm_type=OpaqueLM)
        lm._config.name_or_path, lm.revision = "owner/name", revision
        lm._config.save_pretrained(repository / "snapshots" / commit)
        (repository / "refs" / revision).write_text(commit)
        log_capture.clear()
        evaluate_task(
            lm, "structured_demo_pos", {"structured.runs": 1}, num_fewshot=1, limit=1, use_cache=str(tmp_path / "c")
        )
        return "come from the cache" in log_capture.text

    assert [is_cached(digit * 40) for digit in "112"] == [False, True, False]


def test_hf_structured_cache_key_depends_on_model(tmp_path):
    requests = [Instance("loglikelihood", {}, ("The dog ran to the house", " and"), 0)]

    def score_with_cache(seed, **arguments):
        lm = StructuredHFLM(build_tiny_model("llama", seed), tokenizer=build_tiny_tokenizer("byte-level"), **arguments)
        expected, calls = lm.loglikelihood(requests), []
        lm.loglikelihood = lambda requests: calls.append(1) or expected
        assert CachingLM(lm, str(tmp_path / "cache.db")).loglikelihood(requests) == expected
        return "computed" if calls else "cached"

    sources = [score_with_cache(0), score_with_cache(1), score_with_cache(0, max_length=4), score_with_cache(0)]
    assert sources == ["computed", "computed", "computed", "cached"]


class QuantizedWeight(torch.Tensor):
    """Like torchao's weights, it wraps plain tensors and implements no `flatten`."""

    def __new__(cls, values):
        weight = torch.Tensor._make_wrapper_subclass(cls, values.shape)
        weight.quantized_values = values
        return weight

    def __tensor_flatten__(self):
        return ["quantized_values"], None

    @staticmethod
    def __tensor_unflatten__(tensors, *_):
        return QuantizedWeight(tensors["quantized_values"])

    @classmethod
    def __torch_dispatch__(cls, function, *_, **__):
        raise NotImplementedError(function)


def test_cache_identifies_quantized_weights(tmp_path, log_capture):
    def is_cached(value):
        lm = build_tiny_lm()
        state = lm.model.state_dict() | {"quantized": QuantizedWeight(torch.full((4, 4), value, dtype=torch.int8))}
        lm.model.state_dict = lambda: state
        log_capture.clear()
        evaluate_task(lm, "zsc_demo", limit=1, use_cache=str(tmp_path / "cache"))
        return "come from the cache" in log_capture.text

    assert [is_cached(value) for value in (1, 1, 2)] == [False, True, False]
