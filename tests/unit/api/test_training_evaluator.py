"""`TrainingEvaluator` on tiny models, against `simple_evaluate` and against training without evaluation."""

import copy
import json
import random
import weakref

import numpy as np
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from peft import LoraConfig, get_peft_model
from runners import evaluate_task
from tiny_models import build_tiny_model, build_tiny_tokenizer
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from lm_eval_structured import TrainingEvaluator
from lm_eval_structured.analysis.results.discovery import find_results, load_results
from lm_eval_structured.engine.scorers.base import ModelScorer
from lm_eval_structured.engine.validation import ScorerValidator
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.utils.errors import UserError

TASK = "structured_demo_pos"
OPTIONS = {"structured": {"mode": "likelihood", "runs": 1}}
LIMITS = {"limit": 3, "num_fewshot": 1}


def create_evaluator(model, tasks=TASK, **arguments):
    arguments = {"name": "run-a", "metadata": OPTIONS} | LIMITS | arguments
    return TrainingEvaluator(model, build_tiny_tokenizer("byte-level"), tasks=tasks, **arguments)


def evaluate_copy(model, task=TASK, metric="label_nll", options=OPTIONS):
    """Return `metric` from `simple_evaluate`, on a copy of `model` for which nothing is cached."""
    lm = HFLM(copy.deepcopy(model), tokenizer=build_tiny_tokenizer("byte-level"))
    return evaluate_task(lm, task, options, **LIMITS)["results"][task][f"{metric},none"]


def accumulate_gradients(model):
    input_ids = torch.randint(4, 100, (2, 12))
    model(input_ids=input_ids, labels=input_ids).loss.backward()


def train_step(model):
    accumulate_gradients(model)
    torch.optim.SGD([parameter for parameter in model.parameters() if parameter.requires_grad], lr=0.5).step()
    model.zero_grad()


@pytest.fixture
def process_group():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(("task", "metric", "options"), [(TASK, "label_nll", OPTIONS), ("zsc_demo", "answer_mass", {})])
def test_evaluate_follows_weight_updates(task, metric, options):
    model = build_tiny_model("llama").train()
    evaluator = create_evaluator(model, task, metadata=options)
    values = []
    for step in range(2):
        values.append(evaluator.evaluate(step)[f"{task}/{metric}"])
        assert values[-1] == pytest.approx(evaluate_copy(model, task, metric, options), rel=1e-5)
        train_step(model)
    assert values[0] != pytest.approx(values[1], rel=1e-4)


@pytest.mark.parametrize("variant", ["float32", "bfloat16", "lora"])
def test_evaluate_does_not_change_training(variant):
    def train(should_evaluate):
        model = build_tiny_model("gpt2", resid_pdrop=0.3).to(torch.bfloat16 if variant == "bfloat16" else torch.float32)
        if variant == "lora":
            model = get_peft_model(model, LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True))
        model.train().get_input_embeddings().eval()
        random.seed(1)
        np.random.seed(1)
        evaluator = create_evaluator(model) if should_evaluate else None
        for step in range(2):
            accumulate_gradients(model)
            if evaluator:
                with torch.autocast("cpu"):
                    value = evaluator.evaluate(step)[f"{TASK}/label_nll"]
                with torch.random.fork_rng():
                    states = random.getstate(), np.random.get_state()
                    assert value == pytest.approx(evaluate_copy(model), rel=1e-5)
                    random.setstate(states[0])
                    np.random.set_state(states[1])
            train_step(model)
        modules = [(module.training, sorted(vars(module))) for module in model.modules()]
        return model.state_dict(), modules, random.random(), np.random.random(), torch.rand(1).item()

    (weights, *state), (expected_weights, *expected_state) = train(True), train(False)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    assert state == expected_state


def test_evaluate_reuses_prompts_and_validation_and_frees_scorer(monkeypatch):
    model = build_tiny_model("llama")
    evaluator = create_evaluator(model)
    evaluator.evaluate(0)
    train_step(model)
    scorers, submit = [], ModelScorer.submit

    def record_scorer(scorer, *arguments):
        scorers.append(weakref.ref(scorer))
        return submit(scorer, *arguments)

    monkeypatch.setattr(ModelScorer, "submit", record_scorer)
    monkeypatch.delattr(ScorerValidator, "validate_scorer")
    monkeypatch.delattr(TaggingScoringMethod, "prepare_requests")
    evaluator.evaluate(1)
    assert {reference() for reference in scorers} == {None}


def test_evaluate_unwraps_ddp_and_does_not_compile(process_group):
    def reject_graph(*_):
        raise AssertionError("the evaluation compiled a graph")

    model = build_tiny_model("llama")
    expected = evaluate_copy(model)
    model.model.layers[0].compile(backend=reject_graph)
    wrapped = DistributedDataParallel(torch.compile(model, backend=reject_graph))
    assert create_evaluator(wrapped).evaluate(0)[f"{TASK}/label_nll"] == pytest.approx(expected, rel=1e-5)


def test_evaluate_rejects_sharded_model(process_group):
    model = build_tiny_model("llama")
    evaluator = create_evaluator(model)
    fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
    with pytest.raises(UserError, match="sharded across processes"):
        evaluator.evaluate(0)


def test_results_files_have_name_and_step(tmp_path):
    model = build_tiny_model("llama")
    evaluator = create_evaluator(model, output_path=tmp_path, log_samples=True, metadata={"structured.runs": 1})
    accuracies = {}
    for step in (0, 50):
        accuracies[step] = evaluator.evaluate(step)[f"{TASK}/acc"]
        train_step(model)
    files = [json.loads(file.read_text()) for file in tmp_path.glob("run-a/results_*.json")]
    assert {
        file["configs"][TASK]["metadata"]["step"]: file["results"][TASK]["acc,none"] for file in files
    } == accuracies
    assert {file["model_name"] for file in files} == {"run-a"}
    results = load_results(find_results([tmp_path], []), [])
    assert all(result.sample_log and result.system.model == "run-a" for result in results)


def test_truncation_warning_is_logged_once(log_capture):
    evaluator = create_evaluator(build_tiny_model("llama"), max_length=100, num_fewshot=5)
    evaluator.evaluate(0)
    evaluator.evaluate(1)
    assert log_capture.text.count("with max_length=100") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tasks": "structured_quik"}, "Did you mean `structured_quick`"),
        ({"tasks": []}, "at least one task"),
        ({"name": ".."}, "identifies the training run"),
        ({"tasks": f"{TASK}, zsc_demmo"}, "Unknown task `zsc_demmo`"),
        ({"limit": 0}, "positive number"),
        ({"limit": 1.5}, "positive number"),
        ({"num_fewshot": "2"}, "must be an integer"),
        ({"metadata": "structured.size=2"}, "must be a mapping"),
        ({"include_path": __file__}, "must be a directory"),
        ({"log_samples": True}, "needs an `output_path`"),
        ({"max_lenght": 5}, "Did you mean `max_length`"),
    ],
)
def test_invalid_argument_raises_user_error(arguments, message):
    with pytest.raises(UserError, match=message):
        create_evaluator(build_tiny_model("llama"), **arguments)


def test_invalid_model_or_step_raises_user_error():
    with pytest.raises(UserError, match="is a str"):
        create_evaluator("gpt2")
    with pytest.raises(UserError, match="non-negative integer"):
        create_evaluator(build_tiny_model("llama")).evaluate(1.5)
