"""The default scoring rule, and the metrics that a task omits or flags."""

import json
import sqlite3
from unittest.mock import MagicMock

import pytest
from lm_eval.loggers import WandbLogger
from runners import evaluate_task, load_task
from tiny_models import build_tiny_lm

from lm_eval_structured import Tagger
from lm_eval_structured.config.signature import parse_signature
from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.harness import classification_task
from lm_eval_structured.utils.errors import UserError


@pytest.fixture(scope="module")
def lm():
    return build_tiny_lm("llama")


def get_rule_and_version(task_name, **options):
    fields = parse_signature(load_task(task_name, structured=options).get_signature())
    return fields["score"], fields["version"]


def test_custom_task_defaults_to_sum():
    files = {split: str(TASK_CONFIGS / f"demo/{split}.txt") for split in ("train", "test")}
    assert get_rule_and_version("structured_custom", **files, column=3) == ("sum", "2")
    assert get_rule_and_version("structured_custom", **files, column=3, score="mean") == ("mean", "2")


def test_tagger_defaults_to_sum(lm):
    examples = [("Maria moved", "proper_name past_verb")]
    taggers = [Tagger(lm, examples, **keywords) for keywords in ({}, {"score": "sum"}, {"score": "mean"})]
    default, summed, averaged = (tagger.tag(["Tomas left"])[0].scores for tagger in taggers)
    assert default == pytest.approx(summed)
    assert default != pytest.approx(averaged)


def test_seen_is_omitted_without_training_record(lm):
    metrics = evaluate_task(lm, "zsc_demo", limit=6)["results"]["zsc_demo"]
    assert "auc,none" in metrics
    assert not [name for name in metrics if "seen" in name]


def test_one_class_classification_omits_undefined_metrics(lm, log_capture):
    documents = load_task("zsc_demo").test_docs()
    indices = [index for index, document in enumerate(documents) if document["labels"] == documents[0]["labels"]][:3]
    metrics = evaluate_task(lm, "zsc_demo", samples={"zsc_demo": indices})["results"]["zsc_demo"]
    assert "the 3 evaluated document(s) have only one class" in log_capture.text
    assert (metrics["acc_stderr,none"], metrics["majority,none"]) == ("N/A", 1)
    assert not {"auc,none", "acc_calibrated,none", "macro_f1,none"} & metrics.keys()


def test_one_class_tagging_omits_standard_errors(lm, log_capture):
    documents = load_task("structured_demo_ner").test_docs()
    indices = [index for index, document in enumerate(documents) if set(document["tags"]) == {"O"}]
    output = evaluate_task(lm, "structured_demo_ner", samples={"structured_demo_ner": indices}, num_fewshot=0)
    assert "only one class" in log_capture.text
    assert output["results"]["structured_demo_ner"]["f1_stderr,none"] == "N/A"


def test_low_answer_mass_is_logged_once(lm, log_capture, monkeypatch):
    answer_mass = evaluate_task(lm, "zsc_demo", limit=6)["results"]["zsc_demo"]["answer_mass,none"]
    assert log_capture.text.count(f"zsc_demo: answer_mass is {answer_mass:.2g}") == 1
    assert "one class" not in log_capture.text
    log_capture.clear()
    monkeypatch.setattr(classification_task, "MIN_ANSWER_MASS", answer_mass / 2)
    evaluate_task(lm, "zsc_demo", limit=6)
    assert "answer_mass" not in log_capture.text


def test_wandb_table_shows_texts(lm):
    output = evaluate_task(lm, "zsc_demo", limit=3)
    samples = output["samples"]["zsc_demo"]
    frame = WandbLogger._generate_dataset(None, samples, output["configs"]["zsc_demo"])
    assert list(frame["data"]) == [sample["doc"]["text"] for sample in samples]
    questions = [json.loads(response)["question"] for response in samples[0]["filtered_resps"]]
    assert [question for _, question in samples[0]["arguments"]] == questions


def test_full_result_cache_raises_user_error(lm, monkeypatch):
    database = MagicMock(**{"get.return_value": None})
    database.__setitem__.side_effect = sqlite3.OperationalError("database or disk is full")
    monkeypatch.setattr(lm.cache_hook, "dbdict", database)
    with pytest.raises(UserError, match="--use_cache: database or disk is full"):
        evaluate_task(lm, "zsc_demo", limit=1)
