"""`Tagger` and `Classifier`."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import peft
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from peft.helpers import rescale_adapter_scale
from runners import UPOS, assert_matches_oracle, evaluate_task, load_task, parse_responses
from seqeval.metrics.sequence_labeling import get_entities
from tiny_models import OpaqueLM, build_tiny_lm, build_tiny_model, build_tiny_tokenizer, read_demo_sentences

from lm_eval_structured import Classifier, Tagger
from lm_eval_structured.methods.tagging.schema import TaggingRequest
from lm_eval_structured.utils.errors import UserError

EXAMPLES = read_demo_sentences("train")[:3]
LABELS = {"cooking": ["Is this about cooking?", "Is it food?"], "no": "Is this about nothing?"}


@pytest.mark.parametrize("model_form", ["name", "loaded", "harness", "opaque"])
def test_tagger_matches_task(model_form, tiny_model_directory):
    options = {"structured": {"runs": 1, "score": "mean"}}  # with `sum`, the random model finds no entity
    output = evaluate_task(build_tiny_lm(), "structured_demo_ner", options, num_fewshot=2, limit=3)
    samples = output["samples"]["structured_demo_ner"]
    task = load_task("structured_demo_ner", **options)
    model, keywords = {
        "name": (tiny_model_directory, {}),
        "loaded": (build_tiny_model("llama"), {"tokenizer": build_tiny_tokenizer("byte-level")}),
        "harness": (build_tiny_lm(), {}),
        "opaque": (build_tiny_lm(lm_type=OpaqueLM), {}),
    }[model_form]
    examples, labels = task.task_data.get_demonstrations(2, task.seed)[0], task.task_data.tag_set.labels
    tagger = Tagger(model, examples, labels=labels, score="mean", **keywords)
    tagged = tagger.tag(sample["doc"]["words"] for sample in samples)
    assert any(sentence.entities for sentence in tagged)
    for sentence, [expected] in zip(tagged, parse_responses(samples), strict=True):
        assert sentence.tags == expected["tags"]
        assert sentence.scores == pytest.approx(expected["scores"], abs=1e-4)
        spans = [(entity.type, entity.start, entity.stop - 1) for entity in sentence.entities]
        assert spans == get_entities(sentence.tags)


def test_tagger_converts_bioes_labels_to_spans():
    lm = build_tiny_lm()
    outside = torch.tensor(lm.tokenizer.encode("O", add_special_tokens=False))
    tagger = Tagger(lm, [("a b c", "S-X B-Y E-Y")], labels=["O", "S-X", "B-Y", "I-Y", "E-Y"])
    with lm.model.lm_head.register_forward_hook(lambda *call: call[-1].index_fill(-1, outside, -50)):
        [actual] = tagger.tag(["one two three four"])
    assert set(actual.tags) <= {"B-X", "I-X", "B-Y", "I-Y"}
    assert len(actual.entities) == len(get_entities(actual.tags)) > 0


def test_tagger_reuses_prefix_until_weights_change():
    lm, token_counts = build_tiny_lm(), []
    tagger = Tagger(lm, EXAMPLES, labels=UPOS.labels, score=UPOS.score)
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: token_counts.append(inputs[0].numel()))
    tagger.tag(["A first one"])
    token_counts.clear()
    tagger.tag(["The cat"])
    assert (
        sum(token_counts)
        < 100
        < len(lm.tok_encode(" ".join(word for example in EXAMPLES for word in example.words * 3)))
    )
    for change in (0, 0.3):
        with torch.no_grad():
            lm.model.model.layers[0].mlp.up_proj.weight += change
        [actual] = tagger.tag(["The dog ran"])
        assert_matches_oracle(lm, [TaggingRequest(UPOS, tuple(EXAMPLES), ("The", "dog", "ran"))], [vars(actual)])


def test_tagger_uses_active_adapter():
    adapter = peft.LoraConfig("CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    model, tokenizer = peft.get_peft_model(build_tiny_model("llama"), adapter), build_tiny_tokenizer("byte-level")
    model.add_adapter("other", adapter)
    tagger, lm = (
        Tagger(model.eval(), EXAMPLES, labels=UPOS.labels, score=UPOS.score, tokenizer=tokenizer),
        HFLM(model, tokenizer=tokenizer),
    )

    def assert_tagger_matches_oracle():
        [actual] = tagger.tag(["The dog ran"])
        assert_matches_oracle(lm, [TaggingRequest(UPOS, tuple(EXAMPLES), ("The", "dog", "ran"))], [vars(actual)])

    assert_tagger_matches_oracle()
    model.set_adapter("other")
    assert_tagger_matches_oracle()
    with model.disable_adapter():
        assert_tagger_matches_oracle()
    with rescale_adapter_scale(model, 3):
        assert_tagger_matches_oracle()
    assert_tagger_matches_oracle()


def test_classifier_does_not_modify_loaded_model():
    model, tokenizer = build_tiny_model("t5").train(), build_tiny_tokenizer("byte-level")
    head = model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    classifier = Classifier(model, LABELS, tokenizer=tokenizer)
    assert classifier.classify(["Soup."]) == classifier.classify(["Soup."])  # so dropout is off
    assert (model.training, model.lm_head.weight is head, tokenizer.pad_token) == (True, True, None)


def test_stream_reads_input_lazily():
    counter = count()
    stream = Classifier(build_tiny_lm(), LABELS).stream("same" for _ in counter)
    assert len(list(islice(stream, 5))) == 5
    assert next(counter) == 1000


def test_tagger_keeps_order_of_empty_and_duplicate_sentences():
    tagger = Tagger(build_tiny_lm(), EXAMPLES)
    first, empty, repeated = tagger.tag(["a b", "", ["a", "b"]])
    assert (first, empty.tags, tagger.tag([])) == (repeated, [], [])


def test_classifier_matches_task():
    lm = build_tiny_lm()
    samples = evaluate_task(lm, "zsc_demo", limit=4)["samples"]["zsc_demo"]
    labels = load_task("zsc_demo").task_data.dataset_config.questions
    actual = Classifier(lm, labels).classify(sample["doc"]["text"] for sample in samples)
    for result, answers in zip(actual, parse_responses(samples), strict=True):
        probabilities = dict.fromkeys(labels, 0.0)
        for answer in answers:
            probabilities[answer["label"]] += 1 / (1 + math.exp(-answer["score"])) / len(labels[answer["label"]])
        assert result.scores == pytest.approx(
            {name: math.log(p / (1 - p)) for name, p in probabilities.items()}, abs=1e-4
        )
        assert (result.label, result.score) == (max(probabilities, key=probabilities.get), max(result.scores.values()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tagger("unused", [("a b", "X")]), "Example 1 has 2 words and 1 tags"),
        (lambda: Tagger("unused", [("a b", "X Y")], labels=["X", "Z"]), "`Y`, which is not among"),
        (lambda: Tagger("unused", [("a b c", "B-X O 0")]), "`0` does not"),
        (lambda: Tagger("unused", []), "at least two labels"),
        (lambda: Tagger("unused", EXAMPLES, score="max"), "`mean` or `sum`"),
        (lambda: Tagger(build_tiny_lm(), EXAMPLES).tag("one string"), "character by character"),
        (lambda: Tagger(build_tiny_lm(), EXAMPLES).tag(["a " * 2001]), "limit is 2,000"),
        (lambda: Classifier("unused", {"a": []}), "`a` has no description"),
        (lambda: Classifier("unused", {"a": 1}), "`a` has no description"),
        (lambda: Classifier(build_tiny_lm(), LABELS).classify([float("nan")]), "not nan"),
    ],
)
def test_api_rejects_invalid_input(call, message):
    with pytest.raises(UserError, match=message):
        call()


@pytest.mark.parametrize("word", ["\u00a0", " "])
def test_tagger_accepts_whitespace_words_in_files_pairs_and_input(tmp_path, word):
    words, tags = ["Anna", word, "flew"], ["B-PER", "O", "O"]
    (file := tmp_path / "examples.tsv").write_text(f"B-PER\tAnna\nO\t{word}\nO\tflew\n", "utf-8")
    from_file = Tagger(build_tiny_lm(), file, column=0).tag([words])
    assert from_file == Tagger(build_tiny_lm(), [(words, tags)]).tag([words])
    assert (from_file[0].words, len(from_file[0].tags)) == (words, 3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_lenght": 99}, "Did you mean `max_length`"),
        ({"shot": 1}, "Did you mean `shots`"),
        ({"dtype": "bfloat16"}, "cannot change a loaded model"),
        ({"peft": "adapter"}, "cannot change a loaded model"),
    ],
)
def test_api_rejects_ignored_keyword_for_loaded_model(keywords, message):
    model, valid = (
        build_tiny_model("llama"),
        {"tokenizer": build_tiny_tokenizer("byte-level"), "dtype": "float32", "device": "cpu"},
    )
    assert Tagger(model, EXAMPLES, **valid).tag(["a"])[0].words == ["a"]
    for create, second_argument in [(Tagger, EXAMPLES), (Classifier, LABELS)]:
        with pytest.raises(UserError, match=message):
            create(model, second_argument, **valid | keywords)


@pytest.mark.parametrize("shared_object", ["lm", "model", "tokenizer"])
def test_api_is_thread_safe(shared_object):
    first = second = build_tiny_lm()
    if shared_object != "lm":
        second = HFLM(first.model if shared_object == "model" else build_tiny_model("llama"), tokenizer=first.tokenizer)
    tagger, classifier = Tagger(first, EXAMPLES), Classifier(second, LABELS)

    def compute_scores(index):
        text = f"The </s> dog {index} ran <s>"  # special tokens in data need other tokenizer options
        return tagger.tag([text])[0].scores if index % 2 else list(classifier.classify([text])[0].scores.values())

    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(compute_scores, range(16)))
    assert actual == [pytest.approx(compute_scores(index), abs=1e-4) for index in range(16)]
    assert not first.tokenizer.backend_tokenizer.encode_special_tokens


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: Tagger(model, ["Tom left"]), "Example 1 must be a pair"),
        (lambda model: Tagger(model, EXAMPLES, shots="2"), "`shots` must be an integer"),
        (lambda model: Classifier(model, LABELS, examples=[("a", "no")], shots=1.5), "`shots` must be an integer"),
        (lambda model: Classifier(model, LABELS, examples=[("a", ["no"])]), "Example 1: the label"),
        (lambda model: Classifier(model, LABELS).classify(["a\ud800"]), "unpaired surrogate at offset 1"),
    ],
)
def test_value_of_wrong_type_raises_user_error(tiny_model_directory, call, message):
    with pytest.raises(UserError, match=message):
        call(tiny_model_directory)


def test_loaded_model_needs_output_layer_and_matching_tokenizer():
    model, tokenizer = build_tiny_model("llama"), build_tiny_tokenizer("byte-level")
    with pytest.raises(UserError, match="needs the argument `tokenizer`"):
        Tagger(model, EXAMPLES)
    with pytest.raises(UserError, match="LlamaModel, which has no output layer"):
        Tagger(model.model, EXAMPLES, tokenizer=tokenizer)
    with pytest.raises(UserError, match="the model's vocabulary has 50"):
        Tagger(build_tiny_model("llama", vocab_size=50), EXAMPLES, tokenizer=tokenizer)
