"""The precision rule: `dtype=auto` computes in float32 where that fits, and leaves the loaded model as it is."""

import json

import peft
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from runners import build_demo_requests, evaluate_task, parse_responses, run_requests
from tiny_models import build_tiny_model, build_tiny_tokenizer, read_demo_sentences

from lm_eval_structured import Tagger
from lm_eval_structured.engine import factory
from lm_eval_structured.engine.backends.cpu import capabilities
from lm_eval_structured.engine.backends.precision import should_use_float32
from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.harness import dry_run
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod

TASK = "structured_demo_pos"


def save_checkpoint(directory, name="llama", stored_dtype=torch.bfloat16):
    """Save a model whose configuration says bfloat16, whatever `stored_dtype` is."""
    build_tiny_model(name).to(stored_dtype).save_pretrained(directory)
    build_tiny_tokenizer("byte-level").save_pretrained(directory)
    config_file = directory / "config.json"
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | {"dtype": "bfloat16"}))
    return str(directory)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("half"))


def run_task(lm, **arguments):
    output = evaluate_task(lm, TASK, {"structured.runs": 1}, num_fewshot=1, limit=1, **arguments)
    [[response]] = parse_responses(output["samples"][TASK])
    return output["configs"][TASK]["metadata"]["compute_dtype"], response["scores"]


def assert_same_scores(actual, expected):
    for actual_result, expected_result in zip(actual, expected, strict=True):
        assert actual_result["scores"] == pytest.approx(expected_result["scores"], abs=2e-5)


@pytest.mark.parametrize(
    ("name", "stored_dtype"),
    [("llama", torch.bfloat16), *((name, torch.float32) for name in ("llama", "gemma", "gptj", "t5", "m2m_100"))],
)
def test_auto_dtype_equals_explicit_float32(tmp_path, name, stored_dtype):
    checkpoint, requests = save_checkpoint(tmp_path, name, stored_dtype), build_demo_requests(1, 1, 3)
    lm = HFLM(checkpoint, device="cpu")
    assert_same_scores(
        run_requests(lm, requests), run_requests(HFLM(checkpoint, device="cpu", dtype="float32"), requests)
    )
    assert lm.model.dtype == torch.bfloat16


def test_auto_dtype_keeps_adapter(tmp_path):
    checkpoint = save_checkpoint(tmp_path / "base", stored_dtype=torch.float32)
    config = peft.LoraConfig("CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(build_tiny_model("llama"), config).save_pretrained(tmp_path / "adapter")
    lms = [HFLM(checkpoint, device="cpu", peft=str(tmp_path / "adapter"), dtype=dtype) for dtype in ("auto", "float32")]
    assert_same_scores(*(run_requests(lm, build_demo_requests(1, 1, 3)) for lm in lms))


def test_generation_computes_in_float32(checkpoint):
    lm, dtypes = HFLM(checkpoint, device="cpu"), set()
    lm.model.get_input_embeddings().register_forward_hook(lambda *call: dtypes.add(call[-1].dtype))
    run_requests(lm, build_demo_requests(1, 1, 2), TaggingGenerationMethod)
    assert dtypes == {torch.float32}


def test_explicit_dtype_is_honored(checkpoint):
    assert run_task(HFLM(checkpoint, device="cpu"))[0] == "float32"
    assert run_task(HFLM(checkpoint, device="cpu", dtype="bfloat16"))[0] == "bfloat16"
    assert run_task(HFLM(checkpoint, device="cpu", mixed_precision_dtype="bfloat16"))[0] == "bfloat16"
    assert run_task(HFLM(HFLM(checkpoint, device="cpu").model))[0] == "bfloat16"


@pytest.mark.parametrize("lm_type", [HFLM, StructuredHFLM])
def test_float32_copy_is_hidden_from_other_tasks(checkpoint, lm_type):
    lm, requests = lm_type(checkpoint, device="cpu"), [Instance("loglikelihood", {}, ("The dog", " ran off"), 0)]
    model, expected = lm.model, lm.loglikelihood(requests)
    run_task(lm)
    assert (lm.model, lm.model.config.dtype, lm.loglikelihood(requests)) == (model, torch.bfloat16, expected)


def test_scorer_is_reused_until_weights_change(checkpoint, monkeypatch):
    lm, scorers = HFLM(checkpoint, device="cpu"), []
    create_scorer = factory._create_scorer
    monkeypatch.setattr(factory, "_create_scorer", lambda *arguments: scorers.append(1) or create_scorer(*arguments))
    _, scores = run_task(lm)
    assert (run_task(lm)[1], len(scorers)) == (pytest.approx(scores, abs=1e-5), 1)
    lm.model.lm_head.weight.data.neg_()
    assert run_task(lm)[1] != pytest.approx(scores, abs=0.01)


def test_oversized_model_keeps_dtype_and_separate_cache_entries(checkpoint, tmp_path, monkeypatch, log_capture):
    monkeypatch.setattr(capabilities, "get_compute_dtype", lambda _: torch.float32)
    capabilities._log_slow_dtype_warning.cache_clear()
    assert run_task(StructuredHFLM(checkpoint, device="cpu"), use_cache=str(tmp_path / "cache"))[0] == "float32"
    assert "no fast bfloat16" not in log_capture.text
    monkeypatch.setattr("lm_eval_structured.engine.backends.precision._MAX_MEMORY_FRACTION", 0)
    assert run_task(StructuredHFLM(checkpoint, device="cpu"), use_cache=str(tmp_path / "cache"))[0] == "bfloat16"
    assert "come from the cache" not in log_capture.text


@pytest.mark.parametrize(
    ("device", "billions", "free_gigabytes", "expected"),
    [
        ("cpu", 7, 64, True),
        ("cpu", 7, 24, False),
        ("cuda", 0.9, 80, True),
        ("cuda", 1, 80, False),
        ("cuda", 0.9, 3, False),
    ],
)
def test_float32_depends_on_device_and_size(monkeypatch, device, billions, free_gigabytes, expected):
    monkeypatch.setattr(ReferenceBackend, "get_free_bytes", lambda *_: free_gigabytes * 10**9)
    assert should_use_float32({torch.device(device): int(billions * 10**9)}) is expected


def test_tagger_applies_precision_rule(tmp_path):
    checkpoint = save_checkpoint(tmp_path, stored_dtype=torch.float32)

    def compute_scores(model, **arguments):
        return Tagger(model, read_demo_sentences("train")[:1], **arguments).tag(["The dog ran"])[0].scores

    expected = pytest.approx(compute_scores(checkpoint, dtype="float32"), abs=2e-5)
    assert compute_scores(checkpoint) == expected
    assert compute_scores(HFLM(checkpoint, device="cpu")) == expected
    assert compute_scores(HFLM(checkpoint, device="cpu").model) != expected


@pytest.mark.parametrize(("dtype", "expected"), [("auto", "float32"), ("float16", "float16")])
def test_check_reports_the_compute_dtype(checkpoint, capsys, dtype, expected):
    dry_run.print_dry_run(["--model_args", f"pretrained={checkpoint},dtype={dtype}", "--tasks", TASK, "--limit", "1"])
    assert f"dtype       {expected}\n" in capsys.readouterr().out
