"""The `cost` metadata of a result, compared with the tokens that reach the model."""

import time

import lm_eval
import pytest
import torch
from lm_eval.tasks import TaskManager
from runners import evaluate_task
from tiny_models import build_tiny_lm


def test_costs_of_tasks_that_share_steps_sum_to_total():
    lm, token_counts = build_tiny_lm(), []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: token_counts.append(inputs[0].numel()))
    tasks, manager = ["structured_demo_pos", "structured_demo_ner"], TaskManager(include_defaults=False)
    for _ in range(2):  # the first evaluation also validates the scorer
        token_counts.clear()
        start = time.perf_counter()
        output = lm_eval.simple_evaluate(lm, tasks=tasks, task_manager=manager, limit=2, num_fewshot=1)
    costs = [output["configs"][task]["metadata"]["cost"] for task in tasks]
    assert sum(cost["input_tokens"] for cost in costs) == pytest.approx(sum(token_counts), abs=1)
    assert 0 < sum(cost["seconds"] for cost in costs) < time.perf_counter() - start
    assert {cost["device"] for cost in costs} == {torch.cpu.get_capabilities()["cpu_name"]}


def test_partly_cached_result_has_no_cost(tmp_path):
    lm = build_tiny_lm()
    outputs = [evaluate_task(lm, "zsc_demo", limit=limit, use_cache=str(tmp_path / "cache")) for limit in (2, 4)]
    assert ["cost" in output["configs"]["zsc_demo"]["metadata"] for output in outputs] == [True, False]
