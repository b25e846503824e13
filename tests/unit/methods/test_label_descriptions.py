"""`label_descriptions` in prompts, tasks and `Tagger`."""

from dataclasses import replace

import oracle
import pytest
from runners import assert_matches_oracle, load_task, run_requests
from tiny_models import build_tiny_lm

from lm_eval_structured import Tagger
from lm_eval_structured.config.built_in_tasks import BuiltInTasks
from lm_eval_structured.data.bio import build_bio_labels
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod
from lm_eval_structured.methods.tagging.label_descriptions import format_label_descriptions
from lm_eval_structured.methods.tagging.label_variants import apply_variant
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.tasks.tagging import load_tagging_task_data
from lm_eval_structured.utils.errors import UserError

DESCRIPTIONS = {"PER": "a\n person\n", "LOC": "a city"}
HEADER = "Labels:\nO: a word outside any span\nB-LOC, I-LOC: a city\nB-PER, I-PER: a person\n\n"
TAG_SET = TagSet(build_bio_labels(["LOC", "PER"]), is_bio=True, score="sum", instruction=HEADER)
DEMONSTRATION = Sentence(("Ann", "ran"), ("B-PER", "O"))
CHAT_TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}<|end|>{% endfor %}"
EXAMPLE_LINES = "Context: Ann ran", "Tagged: Ann_B-PER ran_O"


def create_method(lm, request, method_type=TaggingScoringMethod, **settings):
    return LMAdapter(lm, RunSettings(**settings)).create_method(method_type, [request])


def test_format_follows_label_order_and_joins_lines():
    assert format_label_descriptions(TAG_SET, DESCRIPTIONS) == HEADER


def test_format_uses_aliases_and_prefers_label_to_type():
    tag_set = apply_variant(TAG_SET, "proxy", {})
    text = format_label_descriptions(tag_set, {"O": "other", "PER": "a person", "I-PER": "a surname"})
    assert text == "Labels:\nO: other\nB-12: a person\nI-12: a surname\n\n"


@pytest.mark.parametrize(
    ("num_fewshot", "settings", "expected"),
    [
        (0, {}, f" {HEADER}Context: Go home\n"),
        (1, {}, f" {HEADER}{'\n'.join(EXAMPLE_LINES)}\nContext: Go home\n"),
        (0, {"is_chat": True}, f"[user] {HEADER}Context: Go home<|end|>[assistant] "),
        (
            1,
            {"is_chat": True, "system_instruction": "Hi"},
            f"[system] Hi<|end|>[user] {HEADER}{'<|end|>[assistant] '.join(EXAMPLE_LINES)}<|end|>"
            "[user] Context: Go home<|end|>[assistant] ",
        ),
        (
            1,
            {"is_chat": True, "is_multiturn": False},
            f"[user] {HEADER}{'\n'.join(EXAMPLE_LINES)}\nContext: Go home<|end|>[assistant] ",
        ),
    ],
)
def test_descriptions_open_the_first_user_message(num_fewshot, settings, expected):
    lm, request = build_tiny_lm(), TaggingRequest(TAG_SET, (DEMONSTRATION,) * num_fewshot, ("Go", "home"))
    lm.tokenizer.chat_template = CHAT_TEMPLATE
    assert_matches_oracle(lm, [request], run_requests(lm, [request], **settings), prompt=expected)


def test_descriptions_open_a_generation_prompt():
    request = TaggingRequest(TAG_SET, (DEMONSTRATION,), ("Go",))
    prompt = create_method(build_tiny_lm(), request, TaggingGenerationMethod).format_prompt(request)
    assert prompt == f"<s> {HEADER}{'\n'.join(EXAMPLE_LINES)}\nContext: Go\nTagged:"


def test_special_token_string_in_definition_is_literal_text():
    lm, request = build_tiny_lm(), TaggingRequest(replace(TAG_SET, instruction="O: </s>\n"), (), ("Go",))
    [segment] = create_method(lm, request)._segments[request]
    assert lm.tokenizer.eos_token_id not in segment.template.prefix_tokens


def test_truncation_drops_demonstrations_and_keeps_descriptions():
    request = TaggingRequest(TAG_SET, (DEMONSTRATION,) * 3, ("Go", "home"))
    one_shot = request._replace(demonstrations=(DEMONSTRATION,))
    lm = build_tiny_lm(max_length=create_method(build_tiny_lm(), one_shot).max_sequence_length)
    responses = run_requests(lm, [request])
    assert responses[0]["shots"] == 1
    assert_matches_oracle(lm, [one_shot], responses, prompt=f" {HEADER}{oracle.format_prompt(one_shot)[1:]}")
    with pytest.raises(UserError, match="after the label descriptions does not fit max_length=40"):
        create_method(build_tiny_lm(max_length=40), request)


def test_tagger_takes_span_types_from_descriptions():
    lm = build_tiny_lm()
    [sentence] = Tagger(lm, label_descriptions=dict(sorted(DESCRIPTIONS.items())), scheme="spans").tag(["Go home"])
    request = TaggingRequest(TAG_SET, (), ("Go", "home"))
    assert_matches_oracle(lm, [request], [vars(sentence)], prompt=f" {HEADER}Context: Go home\n")


@pytest.mark.parametrize("descriptions", [True, ["PER"], {"PER": 1}])
def test_tagger_rejects_descriptions_of_wrong_type(descriptions):
    with pytest.raises(UserError, match="must map labels or span types to strings"):
        Tagger("unused", [DEMONSTRATION], label_descriptions=descriptions)


def test_task_uses_its_own_definitions_only_on_request():
    config = BuiltInTasks().configs["structured_demo_ner"]
    config["default_label_descriptions"] = {"PER": "a person", "gene": "a type of another task"}
    plain = load_tagging_task_data(config)
    described = load_tagging_task_data(config | {"structured.label_descriptions": True})
    assert plain.tag_set.instruction == ""
    assert described.tag_set.instruction == "Labels:\nO: a word outside any span\nB-PER, I-PER: a person\n\n"
    assert described.build_signature(1, 0, 0).startswith(plain.build_signature(1, 0, 0) + "|descriptions:")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (True, "has no definitions of its own"),
        ({"NOUM": "a noun"}, "defines `NOUM`, which is neither"),
        ({"NOUN": " "}, "empty definition for `NOUN`"),
        ("yes", "takes `true` for the task's own definitions"),
    ],
)
def test_task_rejects_invalid_descriptions(option, message):
    with pytest.raises(UserError, match=message):
        load_task("structured_demo_pos", structured={"label_descriptions": option})
