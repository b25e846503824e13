"""Execution of the tasks' requests: build the prompts, compute the uncached results, and cache each immediately."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

from lm_eval.api.instance import Instance
from more_itertools import map_reduce
from tqdm import tqdm

from lm_eval_structured.harness.adapters.generation import prepare_generation
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.harness.cost import CostMeter, compute_task_costs
from lm_eval_structured.harness.result_cache import ResultCache
from lm_eval_structured.methods.base import GenerationMethod, Method
from lm_eval_structured.methods.classification.choice_method import ChoiceScoringMethod
from lm_eval_structured.methods.classification.generation_method import ClassificationGenerationMethod
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.scoring.protocol import ScoringMode
from lm_eval_structured.utils.gc_control import freeze_gc
from lm_eval_structured.utils.log import logger


@dataclass
class StructuredInstance(Instance):
    """An `Instance` with the request's data in separate fields, since lm_eval logs all of `arguments`."""

    request: Any = None
    settings: RunSettings = RunSettings()  # noqa: RUF009 (it is immutable)
    model_metadata: dict[str, Any] = field(default_factory=dict)  # shared with the task; `handle_requests` fills it


METHOD_TYPES: dict[str, type[Method]] = {  # by request type
    "structured_tagging": TaggingScoringMethod,
    "structured_tag_generation": TaggingGenerationMethod,
    "structured_classification": ClassificationScoringMethod,
    "structured_choice": ChoiceScoringMethod,
    "structured_answer_generation": ClassificationGenerationMethod,
}


@freeze_gc()
def handle_requests(
    lm: Any,
    instances: Sequence[StructuredInstance],
    method_type: type[Method],
    create_adapter: Callable[[Any, RunSettings], LMAdapter] = LMAdapter,
) -> list[str]:
    """Return the JSON response to each of `instances`."""
    responses = []
    # A task's YAML can set `generation_kwargs`.
    for _, group in groupby(instances, key=lambda instance: instance.settings.generation_kwargs):
        group_instances = list(group)
        responses += _handle_group(create_adapter(lm, group_instances[0].settings), group_instances, method_type)
    return responses


def _handle_group(adapter: LMAdapter, instances: Sequence[StructuredInstance], method_type: type[Method]) -> list[str]:
    """Return the JSON response to each of `instances`, which have equal `generation_kwargs`."""
    requests = list(dict.fromkeys(instance.request for instance in instances))
    requests_by_task = map_reduce(instances, lambda instance: instance.task_name, lambda instance: instance.request)
    method = adapter.create_method(method_type, requests)
    _log_truncation_warnings(method, requests_by_task)
    meter = CostMeter()
    with adapter.patch_model():
        metadata = {"compute_dtype": adapter.get_compute_dtype(), "family": adapter.family}
        responses = _get_responses(adapter, method, requests, meter)
    costs = compute_task_costs(adapter, method, meter, requests_by_task)
    for task_name, instance in {instance.task_name: instance for instance in instances}.items():
        instance.model_metadata |= metadata | method.get_model_metadata(instance.request)
        instance.model_metadata["cost"] = costs.get(task_name)
    return [responses[instance.request] for instance in instances]


def _get_responses(adapter: LMAdapter, method: Method, requests: Sequence[Any], meter: CostMeter) -> dict[Any, str]:
    """Return each request's response as JSON, from the cache or else from the model."""
    cache = ResultCache(adapter, method)
    responses = {request: response for request in requests if (response := cache.get_response(request))}
    if responses:
        logger.info("%d of %d results come from the cache.", len(responses), len(requests))
    uncacheable_requests = []

    def store_result(request: Any, result: Any, is_cacheable: bool = True) -> None:
        responses[request] = json.dumps(result._asdict(), ensure_ascii=False)
        if is_cacheable:
            cache.store_response(request, responses[request])
        else:
            uncacheable_requests.append(request)

    if remaining := [request for request in requests if request not in responses]:
        if adapter.scoring_mode is ScoringMode.PER_CONTINUATION:
            num_tokens, num_requests = method.estimate_cost(remaining, adapter.scoring_mode)
            logger.warning(f"This backend will receive about {num_requests:,} requests with {num_tokens:,} tokens.")
        _compute_results(adapter, method, remaining, store_result, meter)
    if uncacheable_requests:
        logger.warning(
            "%d of %d results have an empty completion, which counts as a format error and is not cached.",
            len(uncacheable_requests),
            len(requests),
        )
    return responses


def _compute_results(
    adapter: LMAdapter, method: Any, requests: Sequence[Any], on_result: Callable[..., object], meter: CostMeter
) -> None:
    """Run `requests`. The progress bar and `meter` start once the scorer is ready, to exclude compilation time."""
    total = sum(map(method.count_progress_units, requests))
    is_quiet = adapter.lm.rank != 0
    create_progress_bar = partial(tqdm, total=total, unit=method.progress_unit, disable=is_quiet, smoothing=0)
    if isinstance(method, GenerationMethod):
        generate_results = prepare_generation(adapter.lm, method, adapter.settings.generation_kwargs)
        with create_progress_bar(desc="Generating") as progress, meter.measure_time(requests):
            for request, result, is_cacheable in generate_results(requests):
                progress.update(method.count_progress_units(request))
                on_result(request, result, is_cacheable)
        return
    if adapter.family != "lm":
        statement_scorer = adapter.get_statement_scorer()
        with create_progress_bar(desc="Scoring") as progress, meter.measure_time(requests):
            method.score_requests(statement_scorer, requests, on_result, progress.update)
        return
    scorer = adapter.get_scorer(method.max_sequence_length)
    with scorer.activate(), create_progress_bar(desc="Scoring") as progress:
        with meter.measure_time(requests), meter.count_tokens(scorer):
            method.score_requests(scorer, requests, on_result, progress.update)
        scorer.tree.unpin_prefixes()


def _log_truncation_warnings(method: Method, requests_by_task: Mapping[str, Sequence[Any]]) -> None:
    for task_name, requests in requests_by_task.items():
        if warning := " and ".join(method.get_truncation_warnings(requests)):
            logger.warning("%s: with max_length=%d, %s.", task_name, method.prompt_config.max_length, warning)
