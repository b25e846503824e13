"""The label variants of the paper's ablations, and their agreement with the exhaustive oracle."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runners import assert_matches_oracle, evaluate_task, load_task, parse_responses, run_requests
from tiny_models import build_tiny_lm

from lm_eval_structured.data.bio import build_bio_labels
from lm_eval_structured.methods.tagging.label_variants import apply_variant
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.utils.errors import UserError

NER = TagSet(build_bio_labels(["PER", "ORG", "LOC", "MISC"]), is_bio=True)


def test_variants_rename_labels():
    assert apply_variant(NER, "proxy", {}).names[:4] == ("O", "B-11", "I-11", "B-12")
    assert apply_variant(NER, "words", {"ORG": "firm"}).names[:4] == ("O", "B-person", "I-person", "B-firm")
    assert apply_variant(TagSet(("O", "B-x")), "proxy", {}).names == ("11", "12")


@given(st.integers(2, 40))
def test_shuffled_variant_changes_every_span_type(num_types):
    tag_set = apply_variant(
        TagSet(build_bio_labels([f"type-{index}" for index in range(num_types)]), is_bio=True), "shuffled", {}
    )
    assert sorted(tag_set.names) == sorted(tag_set.labels)
    assert [label for label, name in zip(tag_set.labels, tag_set.names, strict=True) if label == name] == ["O"]
    assert [name[:2] for name in tag_set.names] == [label[:2] for label in tag_set.labels]
    assert [name[2:] for name in tag_set.names[1::2]] == [name[2:] for name in tag_set.names[2::2]]


@pytest.mark.parametrize(
    ("labels", "variant", "words", "message"),
    [
        (("A",), "shuffled", {}, "at least two"),
        (("NOUN", "NNS"), "words", {}, "no word for NNS"),
        (("PART", "PRT"), "words", {}, "Two labels have the word `particle`"),
        (("NOUN",), "words", {"NUON": "thing"}, "names `NUON`"),
    ],
)
def test_invalid_variant_raises_user_error(labels, variant, words, message):
    with pytest.raises(UserError, match=message):
        apply_variant(TagSet(labels), variant, words)


@pytest.mark.parametrize("variant", ["shuffled", "proxy", "words", "tags_only"])
@pytest.mark.parametrize(
    ("model", "tokenizer", "task"),
    [
        ("llama", "merges-underscore", "pos"),
        ("gpt2", "spans-spaces", "ner"),
        ("mistral", "sentencepiece", "chunk"),
        ("t5", "byte-level", "pos"),
    ],
)
def test_variant_tags_match_oracle(variant, model, tokenizer, task):
    task = load_task(f"structured_demo_{task}", structured={"variant": variant, "runs": 1})
    task.set_config("num_fewshot", 2)
    task.build_all_requests(limit=2)
    requests = [instance.request._replace(words=instance.request.words[:4]) for instance in task.instances]
    lm = build_tiny_lm(model, tokenizer, max_length=2048)
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_reverted_metric_counts_errors_with_original_label():
    options = {"structured": {"variant": "shuffled", "runs": 1}}
    output = evaluate_task(build_tiny_lm("gpt2"), "structured_demo_pos", options)
    tag_set = load_task("structured_demo_pos", **options).task_data.tag_set
    samples = output["samples"]["structured_demo_pos"]
    pairs = [
        pair
        for sample, [run] in zip(samples, parse_responses(samples), strict=True)
        for pair in zip(sample["doc"]["tags"], run["tags"], strict=True)
    ]
    errors = [(gold, tag_set.names[tag_set.labels.index(tag)]) for gold, tag in pairs if gold != tag]
    expected = sum(gold == name for gold, name in errors) / len(errors)
    assert 0 < expected == pytest.approx(output["results"]["structured_demo_pos"]["reverted,none"])
    assert "|variant:shuffled" in output["configs"]["structured_demo_pos"]["metadata"]["signature"]
