"""Choice mode, compared with plain forward passes over the complete prompt."""

import numpy as np
import oracle
import pytest
from classification_helpers import TEXTS
from runners import evaluate_task, load_task, parse_responses, run_requests
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from tiny_models import OpaqueLM, build_tiny_lm

from lm_eval_structured import Classifier
from lm_eval_structured.methods.classification.choice_method import ChoiceScoringMethod
from lm_eval_structured.methods.classification.schema import ClassificationRequest, Example, QuestionSet
from lm_eval_structured.utils.errors import UserError

NAMES = ("card", "card arrival", "the ferry", "other")
EXAMPLES = (Example("The bridge held .", "other", True), Example("Tomas left", "the ferry", True))
CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}:\n{{ m.content }}<|end|>\n{% endfor %}"


def score_names(lm, texts=TEXTS, examples=EXAMPLES, names=NAMES, **settings):
    requests = [ClassificationRequest(QuestionSet(names, examples), text) for text in texts]
    return run_requests(lm, requests, ChoiceScoringMethod, **settings)


def format_prompt(text, examples=EXAMPLES):
    shots = "".join(f"Text: {example}\nLabel: {name}\n\n" for example, name, _ in examples)
    return f"Labels: {', '.join(NAMES)}\n\n{shots}Text: {text}\nLabel:"


def compute_reference_scores(lm, prompt, answer_format=" {}\n", split_special_tokens=True):
    def encode_text(text):
        return lm.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=split_special_tokens)

    if lm.model.config.is_encoder_decoder:
        context, *answers = ([*encode_text(text), lm.tokenizer.eos_token_id] for text in (prompt, *NAMES))
    else:
        sequences = [encode_text(prompt + answer_format.format(name)) for name in NAMES]
        context = oracle.find_common_prefix([encode_text(prompt), *sequences])
        answers = [sequence[len(context) :] for sequence in sequences]
    return [oracle.compute_loglikelihood(lm.model, context, answer) for answer in answers]


@pytest.mark.parametrize(
    "arguments",
    [
        *({"tokenizer": name} for name in ("byte-level", "merges-underscore", "spans-spaces", "sentencepiece")),
        {"name": "t5"},
        {"lm_type": OpaqueLM},
    ],
    ids=str,
)
def test_choice_scores_equal_plain_forward_pass(arguments):
    lm = build_tiny_lm(**arguments)
    texts = TEXTS
    if arguments.get("tokenizer") == "spans-spaces":  # no token spans the space before a special token's string
        texts = [text for text in TEXTS if "</s>" not in text]
    for text, response in zip(texts, score_names(lm, texts), strict=True):
        assert response["scores"] == pytest.approx(compute_reference_scores(lm, format_prompt(text)), abs=2e-4)


def test_chat_answer_ends_with_end_of_turn_token():
    lm = build_tiny_lm()
    lm.tokenizer.chat_template = CHAT_TEMPLATE
    lm.tokenizer.add_special_tokens({"extra_special_tokens": ["<|end|>"]})
    [response] = score_names(lm, TEXTS[:1], EXAMPLES[:1], is_chat=True)
    prompt = (
        f"user:\nLabels: {', '.join(NAMES)}\n\nText: The bridge held .\nLabel:<|end|>\nassistant:\nother<|end|>\n"
        f"user:\nText: {TEXTS[0]}\nLabel:<|end|>\nassistant:\n"
    )
    assert response["scores"] == pytest.approx(compute_reference_scores(lm, prompt, "{}<|end|>", False), abs=2e-4)


def test_truncation_drops_examples_before_text():
    tokenizer = build_tiny_lm().tokenizer
    lm = build_tiny_lm(max_length=len(tokenizer.encode(format_prompt("Soup", EXAMPLES[:1]) + " card arrival\n")))
    short, long = score_names(lm, ["Soup", "Soup and bread . " * 50])
    assert (short["shots"], short["is_truncated"], long["shots"], long["is_truncated"]) == (1, False, 0, True)
    assert short["scores"] == pytest.approx(compute_reference_scores(lm, format_prompt("Soup", EXAMPLES[:1])), abs=2e-4)
    with pytest.raises(UserError, match="list of 4 labels does not fit"):
        score_names(build_tiny_lm(max_length=20))


def test_names_with_equal_tokens_are_rejected():
    with pytest.raises(UserError, match="same tokens"):
        score_names(build_tiny_lm(tokenizer="sentencepiece"), examples=(), names=("\u732b", "\u72ac"))


def test_task_metrics_equal_scikit_learn():
    output = evaluate_task(build_tiny_lm(), "zsc_demo", {"zsc.mode": "choice"}, limit=20, num_fewshot=2)
    samples, metrics = output["samples"]["zsc_demo"], output["results"]["zsc_demo"]
    responses = parse_responses(samples)
    labels = np.array([response["label"] for response in responses[0]])
    scores = np.array([[response["score"] for response in row] for row in responses])
    gold = np.array([sample["doc"]["labels"][0] for sample in samples])
    expected = {
        "acc": accuracy_score(gold, labels[scores.argmax(axis=1)]),
        "acc_calibrated": accuracy_score(gold, labels[(scores - scores.mean(axis=0)).argmax(axis=1)]),
        "macro_f1": f1_score(gold, labels[scores.argmax(axis=1)], average="macro"),
        "auc": np.mean(
            [roc_auc_score(gold == label, column) for label, column in zip(labels, softmax(scores, 1).T, strict=True)]
        ),
    }
    assert {name: metrics[f"{name},none"] for name in expected} == pytest.approx(expected)
    assert not {"log_loss,none", "answer_mass,none"} & metrics.keys()
    assert output["configs"]["zsc_demo"]["metadata"]["mode"] == "choice"


def test_examples_cover_labels_and_exclude_evaluated_texts():
    task_data = load_task("zsc_demo", zsc={"mode": "choice"}).task_data
    question_set = task_data.get_question_set(len(task_data.descriptions), 0)
    assert sorted(example.question for example in question_set.examples) == sorted(question_set.questions)
    assert task_data.get_question_set(2, 0).examples == question_set.examples[:2]
    assert not {example.text for example in question_set.examples} & {text.text for text in task_data.texts}


def test_custom_table_splits_off_examples(tmp_path):
    rows = [f"text {index},{'ab'[index % 2]}" for index in range(20)]
    (tmp_path / "table.csv").write_text("\n".join(["text,label", *rows]))
    (tmp_path / "labels.yaml").write_text("[a, b]")
    options = {"test": str(tmp_path / "table.csv"), "labels": str(tmp_path / "labels.yaml"), "mode": "choice"}
    output = evaluate_task(build_tiny_lm(), "zsc_custom", {"zsc": options}, num_fewshot=2)
    evaluated = {sample["doc"]["text"] for sample in output["samples"]["zsc_custom"]}
    examples = load_task("zsc_custom", zsc=options).task_data.get_question_set(2, 1234).examples
    assert 10 <= len(evaluated) == output["n-samples"]["zsc_custom"]["effective"] <= 18
    assert output["results"]["zsc_custom"]["shots,none"] == 2
    assert not evaluated & {example.text for example in examples}
    with pytest.raises(UserError, match="several labels"):
        load_task("zsc_custom", zsc=options | {"multi_label": True})


def test_classifier_uses_examples_and_calibration():
    lm, texts = build_tiny_lm(), ["Soup", "The ferry left .", "Two divers"]
    classifier = Classifier(lm, NAMES, mode="choice", examples=[example[:2] for example in EXAMPLES])
    expected = np.array([compute_reference_scores(lm, format_prompt(text)) for text in texts])
    for mean_scores in (0, expected[:2].mean(axis=0)):
        scores = np.array([list(result.scores.values()) for result in classifier.classify(texts)])
        assert scores == pytest.approx(expected - mean_scores, abs=2e-4)
        classifier.calibrate(iter(texts[:2]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "generate"}, "`mode` must be"),
        ({"shots": 2}, "no `examples`"),
        ({"examples": [("Soup", "food")]}, "Example 1: the label `food`"),
        ({"examples": ["ab"]}, "must be a pair"),
        ({"examples": [("Soup", "card")]}, "at least two labels"),
        ({"examples": "missing.csv"}, "not a file"),
        ({"mode": "choice", "prompt": "unifiedqa"}, "does not apply"),
    ],
)
def test_classifier_rejects_invalid_arguments_before_loading(arguments, message):
    with pytest.raises(UserError, match=message):
        Classifier("missing/model", NAMES, **arguments)
