"""Mistral's `tekken.json`, which transformers loads through `mistral-common`."""

import json
from dataclasses import replace
from importlib.resources import files

import pytest
from lm_eval.models.huggingface import HFLM
from oracle import format_prompt
from runners import UPOS, build_demo_requests, run_requests
from tiny_models import build_tiny_model

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod
from lm_eval_structured.methods.tagging.schema import TaggingRequest
from lm_eval_structured.prompting.tokenizer import Tokenizer, is_mistral_common

pytest.importorskip("mistral_common")
VOCAB_SIZE = 3000


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mistral")
    tekken = json.loads((files("mistral_common") / "data" / "tekken_240718.json").read_text("utf-8"))
    tekken["vocab"] = tekken["vocab"][:VOCAB_SIZE]
    tekken["config"] |= {"num_vocab_tokens": VOCAB_SIZE, "default_vocab_size": VOCAB_SIZE}
    (directory / "tekken.json").write_text(json.dumps(tekken))
    build_tiny_model("mistral", vocab_size=VOCAB_SIZE).save_pretrained(directory)
    lm = HFLM(str(directory), device="cpu")
    assert is_mistral_common(lm.tokenizer)
    return lm


def test_label_scores_match_loglikelihood(lm):
    [request] = build_demo_requests(1, 1, 1, replace(UPOS, score="sum"))
    [result] = run_requests(lm, [request])
    context = lm.tokenizer.encode(f"{format_prompt(request)}Tagged: {request.words[0]}_")
    tokens = lm.tokenizer.encode(f"{format_prompt(request)}Tagged: {request.words[0]}_{result['tags'][0]}")
    [(expected, _)] = lm._loglikelihood_tokens([(None, context, tokens[len(context) :])])
    assert result["scores"] == pytest.approx([expected], abs=1e-4)


def test_chat_prompt_has_the_tokens_of_mistral_common(lm):
    messages = [{"role": "user", "content": "Context: a"}, {"role": "assistant", "content": "Tagged: a"}]
    prompt_formatter = LMAdapter(lm, RunSettings(is_chat=True)).prompt_formatter
    [tokens] = prompt_formatter.encode_prefixes([prompt_formatter.render_chat(messages)])
    assert list(tokens) == lm.tokenizer.apply_chat_template(messages, continue_final_message=True, return_dict=False)
    assert len(run_requests(lm, build_demo_requests(1, 1, 2), is_chat=True)[0]["tags"]) == 2


def test_tokenizer_encodes_special_token_in_data_as_text(lm):
    tokenizer, text = Tokenizer(lm.tokenizer), "a </s> [INST] b"
    assert list(tokenizer.encode([tokenizer.escape(text)])[0]) == lm.tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(("is_chat", "expected"), [(False, ["<s>"]), (True, ["<s>", "[INST]", "[/INST]"])])
def test_generation_prompt_has_special_tokens(lm, monkeypatch, is_chat, expected):
    prompts = []
    monkeypatch.setattr(lm, "_model_generate", lambda context, **_: prompts.append(context[0].tolist()) or context)
    run_requests(lm, [TaggingRequest(UPOS, (), ("a",))], TaggingGenerationMethod, is_chat=is_chat)
    special_ids = [token_id for token_id in prompts[0] if token_id in lm.tokenizer.all_special_ids]
    assert lm.tokenizer.convert_ids_to_tokens(special_ids) == expected
