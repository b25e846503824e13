"""The options and demonstrations of the tagging tasks, on the built-in data."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runners import UPOS, evaluate_task, load_task, run_requests
from tiny_models import build_tiny_lm, read_demo_sentences

from lm_eval_structured.methods.tagging.fewshot_sampler import sample_demonstrations
from lm_eval_structured.methods.tagging.schema import TaggingRequest
from lm_eval_structured.utils.errors import UserError


@given(st.text(max_size=3))
def test_sampler_yields_each_sentence_once(seed):
    sentences = read_demo_sentences("train")
    assert sorted(sample_demonstrations(sentences + sentences[:3], seed)) == sorted(sentences)


def test_demonstrations_exclude_evaluated_training_sentences():
    task_data = load_task("structured_demo_pos", structured={"split": "train", "size": 6}).task_data
    assert set(task_data.get_demonstrations(10, 0)[0]) == set(task_data.training) - set(task_data.sentences.values())


def test_unknown_words_are_counted():
    [response] = run_requests(
        build_tiny_lm("t5", "sentencepiece"), [TaggingRequest(UPOS, (), ("a", "日本", "x語", "<unk>"))]
    )
    assert response["unknown_words"] == 2


@pytest.mark.parametrize(
    ("metadata", "arguments", "message"),
    [
        ({"structured": {"run": 1}}, {}, "Unknown option `structured.run`. Did you mean `runs`?"),
        ({"structured.scoring": "sum"}, {}, "Did you mean `score`?"),
        ({"structured": "runs"}, {}, "must hold options by name"),
        ({"structured.runs": 0}, {}, "`structured.runs` takes a count from 1"),
        ({"structured.runs": [-1]}, {}, "`structured.runs` takes a count from 1"),
        ({"structured.runs": True}, {}, "not True"),
        ({"structured.size": "half"}, {}, "`structured.size` takes a number of sentences or `all`"),
        ({"structured.delimiter": ""}, {}, "`structured.delimiter` takes one or more characters"),
        ({"structured.split": "dev"}, {}, "has no split `dev`. It has: train, test."),
        ({}, {"num_fewshot": 99}, "has 16 training sentences that are not evaluated"),
        ({}, {"samples": {"structured_demo_pos": [8]}}, "--samples names 8"),
        ({}, {"samples": {"structured_demo_pos": [1, 1]}}, "twice"),
    ],
)
def test_invalid_input_raises_user_error(metadata, arguments, message):
    with pytest.raises(UserError) as error:
        evaluate_task(build_tiny_lm(), "structured_demo_pos", metadata, **arguments)
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["runs", "structure.runs", "Structured"])
def test_option_outside_its_key_logs_warning(name, log_capture):
    load_task("structured_demo_pos", **{name: 1, "pretrained": "a", "structured.size": 3})
    assert [record.args[0] for record in log_capture.records if "is ignored" in record.msg] == [name]
