"""Checkpoints that are not language models are rejected before any work."""

import pytest
from lm_eval.models.huggingface import HFLM
from runners import build_demo_requests, run_requests
from tiny_models import build_tiny_model, build_tiny_tokenizer
from transformers import AutoConfig, AutoModelForSequenceClassification

from lm_eval_structured import Classifier
from lm_eval_structured.harness.adapters.model_validation import require_language_model
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.utils.errors import UserError


@pytest.mark.parametrize(
    ("model_type", "settings", "message"),
    [
        ("bart", {"architectures": ["BartForSequenceClassification"]}, "head would be dropped"),
        ("qwen2", {"architectures": ["Qwen2ForTokenClassification"]}, "head would be dropped"),
        ("bert", {"architectures": ["BertForMaskedLM"]}, "not a causal"),
        ("roberta", {}, "not a causal"),
        ("xlnet", {"architectures": ["XLNetLMHeadModel"]}, "not a causal"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "not a causal"),
        ("mistral", {"architectures": ["MistralModel"]}, "random weights"),
        ("t5", {"architectures": ["T5EncoderModel"]}, "random weights"),
    ],
)
def test_checkpoint_is_rejected_before_weights_load(tmp_path, model_type, settings, message):
    AutoConfig.for_model(model_type, **settings).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=message):
        StructuredHFLM(str(tmp_path), device="cpu")


@pytest.mark.parametrize(
    ("model_type", "settings", "backend"),
    [
        ("bert", {"architectures": ["BertLMHeadModel"], "is_decoder": True}, "causal"),
        ("gpt2", {"architectures": ["GPT2Model"]}, "causal"),
        ("gpt2", {"architectures": ["GPT2LMHeadModel"]}, "causal"),
        ("bart", {"architectures": ["BartModel"]}, "seq2seq"),
        ("gemma3", {"architectures": ["Gemma3ForConditionalGeneration"]}, "causal"),
    ],
)
def test_language_model_is_accepted(model_type, settings, backend):
    assert require_language_model(AutoConfig.for_model(model_type, **settings), backend) is None


def test_classification_checkpoint_is_rejected_on_hf_and_when_loaded(tmp_path):
    model, tokenizer = (
        AutoModelForSequenceClassification.from_config(build_tiny_model("bart").config),
        build_tiny_tokenizer("no-bos"),
    )
    with pytest.raises(UserError, match="BartForSequenceClassification"):
        Classifier(model, {"food": "Is it food?"}, tokenizer=tokenizer)
    model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="BartForSequenceClassification"):
        run_requests(HFLM(str(tmp_path), tokenizer=tokenizer, device="cpu"), build_demo_requests())
