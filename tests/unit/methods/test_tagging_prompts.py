"""Tokenization, chat templates and truncation of tagging prompts, on tiny models."""

import oracle
import pytest
from lm_eval.models.sglang_causallms import SGLangLM
from runners import UPOS, assert_matches_oracle, build_demo_requests, run_requests
from tiny_models import build_tiny_lm, build_tiny_tokenizer, read_demo_sentences

from lm_eval_structured.data.bio import build_bio_labels
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.prompting.tokenizer import Tokenizer
from lm_eval_structured.utils.errors import UserError

TOKENIZERS = ["byte-level", "sentencepiece", "merges-underscore", "no-bos", "spans-spaces"]
NER_TAG_SET = TagSet(build_bio_labels(["PER", "ORG", "LOC", "MISC"]), is_bio=True)
UNUSUAL_WORDS = ("a</s>b", "<s>", "#", "x_y", "New York", "日本")


def format_first_prompt(lm, request, **settings):
    adapter = LMAdapter(lm, RunSettings(**settings))
    return TaggingScoringMethod(adapter.prompt_formatter, [request]).format_prompt(request)


@pytest.mark.parametrize("tokenizer_type", TOKENIZERS)
@pytest.mark.parametrize(("tag_set", "column", "num_fewshot"), [(UPOS, 1, 2), (NER_TAG_SET, 3, 2), (UPOS, 1, 0)])
def test_incremental_tokenization_matches_full_prompt(tokenizer_type, tag_set, column, num_fewshot):
    lm, requests = build_tiny_lm(tokenizer=tokenizer_type), build_demo_requests(2, num_fewshot, 7, tag_set, column)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_tiny_tokenizers_cover_token_boundary_cases():
    assert any(
        token.startswith("_N") for token in build_tiny_lm(tokenizer="merges-underscore").tokenizer.tokenize(" a_NOUN")
    )
    assert build_tiny_lm(tokenizer="sentencepiece").tokenizer.tokenize("X")[0].startswith("▁")
    assert Tokenizer(build_tiny_lm(tokenizer="spans-spaces").tokenizer).get_boundary_text("a bakery_NOUN")


@pytest.mark.parametrize("tokenizer_type", ["byte-level", "sentencepiece", "merges-underscore"])
def test_tagging_encodes_special_token_strings_as_literal_text(tokenizer_type):
    lm = build_tiny_lm(tokenizer=tokenizer_type)
    requests = [TaggingRequest(UPOS, (Sentence(UNUSUAL_WORDS, ("X",) * 6),), UNUSUAL_WORDS)]
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


@pytest.mark.parametrize("name", ["llama", "t5"])
@pytest.mark.parametrize("rule", ["mean", "sum"])
def test_tagging_supports_prefix_labels_and_labels_with_spaces(name, rule):
    tag_set = TagSet(("X", "X1", "X11", "NOUN", "NOUN X", "1"), delimiter="/", score=rule)
    lm = build_tiny_lm(name, "sentencepiece")
    requests = [TaggingRequest(tag_set, (), words) for words, _ in read_demo_sentences("test")[:3]]
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


DEMONSTRATION = Sentence(("I", "ran"), ("PRON", "VERB"))
REQUEST = TaggingRequest(UPOS, (DEMONSTRATION,), ("Go", "!"))
CHAT_TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content | trim }}<|end|>{% endfor %}"
REASONING_TEMPLATE = CHAT_TEMPLATE.replace("{{ m.content", "{% if loop.last %}<think>\n{% endif %}{{ m.content")
CHAT_PROMPT = (
    "[user] Context: I ran<|end|>[assistant] Tagged: I_PRON ran_VERB<|end|>[user] Context: Go !<|end|>[assistant] "
)
TEXT_PROMPT = "Context: I ran\nTagged: I_PRON ran_VERB\nContext: Go !"


@pytest.mark.parametrize(
    ("arguments", "settings", "expected"),
    [
        ({}, {}, f"<s> {TEXT_PROMPT}\n"),
        ({"tokenizer": "no-bos"}, {}, f" {TEXT_PROMPT}\n"),
        ({"add_bos_token": False}, {}, f" {TEXT_PROMPT}\n"),
        ({"prefix_token_id": 2}, {}, f"</s> {TEXT_PROMPT}\n"),
        ({}, {"system_instruction": "Tag."}, f"<s>Tag. {TEXT_PROMPT}\n"),
    ],
)
def test_prompt_without_chat_template_matches_expected_text(arguments, settings, expected):
    assert format_first_prompt(build_tiny_lm(**arguments), REQUEST, **settings) == expected + "Tagged: Go_"


@pytest.mark.parametrize("tokenizer_type", ["byte-level", "merges-underscore", "spans-spaces"])
@pytest.mark.parametrize(
    ("template", "settings", "expected"),
    [
        (CHAT_TEMPLATE, {}, f"<s>{CHAT_PROMPT}"),
        ("{{ bos_token }}" + CHAT_TEMPLATE, {}, f"<s>{CHAT_PROMPT}"),
        (REASONING_TEMPLATE, {}, f"<s>{CHAT_PROMPT}<think>\n</think>\n\n"),
        (CHAT_TEMPLATE, {"system_instruction": "Use <think>."}, f"<s>[system] Use <think>.<|end|>{CHAT_PROMPT}"),
        (CHAT_TEMPLATE, {"is_multiturn": False}, f"<s>[user] {TEXT_PROMPT}<|end|>[assistant] "),
    ],
)
def test_prompt_with_chat_template_matches_expected_text(tokenizer_type, template, settings, expected):
    lm = build_tiny_lm(tokenizer=tokenizer_type)
    lm.tokenizer.chat_template = template
    assert format_first_prompt(lm, REQUEST, is_chat=True, **settings) == expected + "Tagged: Go_"
    assert_matches_oracle(lm, [REQUEST], run_requests(lm, [REQUEST], is_chat=True, **settings), prompt=expected)


def test_missing_chat_template_raises_user_error():
    with pytest.raises(UserError, match="has no chat template"):
        run_requests(build_tiny_lm(), [REQUEST], is_chat=True)


def count_longest_tagging_tokens(tokenizer, request):
    def count_tokens(text):
        return len(tokenizer.encode(text, add_special_tokens=False))

    tags = [max(UPOS.labels, key=lambda label, word=word: count_tokens(f" {word}_{label}")) for word in request.words]
    return 1 + count_tokens(
        oracle.format_prompt(request) + oracle.format_tagged_line(request.words, tags, request.tag_set)
    )


@pytest.mark.parametrize(("extra_tokens", "expected_num_fewshot"), [(0, 2), (-1, 1)])
def test_truncation_drops_last_demonstrations_per_sentence(extra_tokens, expected_num_fewshot, log_capture):
    [long_request] = build_demo_requests(1, num_fewshot=4, num_words=8)
    two_shot_request = long_request._replace(demonstrations=long_request.demonstrations[:2])
    lm = build_tiny_lm(
        "gpt2", max_length=count_longest_tagging_tokens(build_tiny_lm().tokenizer, two_shot_request) + extra_tokens
    )
    requests = [long_request, long_request._replace(words=("a",))]
    responses = run_requests(lm, requests)
    assert responses[0]["shots"] == expected_num_fewshot < responses[1]["shots"]
    truncated_requests = [
        request._replace(demonstrations=request.demonstrations[: response["shots"]])
        for request, response in zip(requests, responses, strict=True)
    ]
    assert_matches_oracle(lm, truncated_requests, responses)
    assert log_capture.text.count("max_length=") == 1


def test_long_sentence_is_split_into_fewest_segments():
    segment = TaggingRequest(UPOS, (), ("a",) * 4)
    lm = build_tiny_lm(max_length=count_longest_tagging_tokens(build_tiny_lm().tokenizer, segment))
    [sentence_result], [segment_result] = (
        run_requests(lm, [TaggingRequest(UPOS, (DEMONSTRATION,), ("a",) * 12)]),
        run_requests(lm, [segment]),
    )
    assert (sentence_result["pieces"], sentence_result["shots"], sentence_result["tags"]) == (
        3,
        0,
        segment_result["tags"] * 3,
    )


def test_word_longer_than_max_length_raises_user_error():
    with pytest.raises(UserError, match="alone does not fit max_length=40"):
        run_requests(build_tiny_lm(max_length=40), [TaggingRequest(UPOS, (), ("a", "q" * 100))])


def test_chat_template_exception_raises_user_error():
    lm = build_tiny_lm()
    lm.tokenizer.chat_template = "{{ raise_exception('No system role') }}" + CHAT_TEMPLATE
    with pytest.raises(UserError, match="No system role"):
        run_requests(lm, [REQUEST], is_chat=True, system_instruction="Tag.")


def test_chat_template_prints_a_fixed_date():
    lm = build_tiny_lm()
    lm.tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}|{{ messages | map(attribute='content') | join('|') }}"
    assert "26 Jul 2024|" in format_first_prompt(lm, build_demo_requests(1)[0], is_chat=True)
    assert "2024" not in lm.apply_chat_template([{"role": "user", "content": "a"}])


@pytest.mark.parametrize(("metadata", "expected"), [({}, "<s> Context"), ({"add_bos_token": False}, " Context")])
def test_sglang_default_keeps_the_bos_token(metadata, expected):
    lm = SGLangLM.__new__(SGLangLM)  # its constructor needs sglang
    vars(lm).update(tokenizer=build_tiny_tokenizer("byte-level"), add_bos_token=False, _max_length=2048)
    lm.loglikelihood = lambda _: []
    assert format_first_prompt(lm, build_demo_requests(1)[0], metadata=metadata).startswith(expected)
