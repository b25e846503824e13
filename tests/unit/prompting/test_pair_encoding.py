"""Batched tokenization of log-likelihood requests, against the harness's own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import build_tiny_lm

from lm_eval_structured.prompting.pair_encoding import PairEncoder
from lm_eval_structured.prompting.tokenizer import Tokenizer

fragments = st.sampled_from(["the", "Tagg", "ed", ":", "_DET", " ", " ", "  ", "\n", ".", "12", "é", "<s>", "<|end|>"])
texts = st.lists(fragments, min_size=1, max_size=6).map("".join)


@pytest.mark.parametrize("name", ["byte-level", "merges-underscore", "spans-spaces", "sentencepiece"])
def test_pair_encoder_equals_hf_unless_a_token_is_merged(name):
    lm = build_tiny_lm(tokenizer=name)
    encoder = PairEncoder(Tokenizer(lm.tokenizer), lm.prefix_token_id, lm.add_bos_token)

    @settings(max_examples=150)
    @given(st.lists(st.tuples(texts.filter(str.strip), texts), max_size=4))
    def check_pairs(pairs):
        for pair, (context, continuation, is_merged) in zip(pairs, encoder.encode_pairs(pairs), strict=True):
            expected_context, expected_continuation = lm._encode_pair(*pair)
            tokens = lm.tok_encode("".join(pair))
            assert is_merged == (expected_context + expected_continuation != tokens or not expected_continuation)
            assert list(context + continuation) in (tokens, [lm.prefix_token_id, *tokens])
            if not is_merged:
                assert list(continuation) == expected_continuation

    check_pairs()
