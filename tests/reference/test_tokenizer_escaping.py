"""Escaping of special tokens, with real tokenizers."""

import pytest
from transformers import AutoTokenizer

from lm_eval_structured.prompting.tokenizer import Tokenizer


@pytest.mark.parametrize("name", ["google-t5/t5-small", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_tokenizer_encodes_only_unescaped_special_tokens(name):
    pretrained = AutoTokenizer.from_pretrained(name)
    tokenizer, end = Tokenizer(pretrained), pretrained.eos_token
    [tokens] = tokenizer.encode([f"a{end}" + tokenizer.escape(f" b {end} c") + end])
    assert tokens.count(pretrained.eos_token_id) == 2
    assert tokens[-1] == pretrained.eos_token_id
