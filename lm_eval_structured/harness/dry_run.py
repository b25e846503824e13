"""`lm-eval-structured check`: a dry run that builds the requests and prompts without loading model weights."""

import sys
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from lm_eval.api.registry import get_model, model_registry
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.evaluator_utils import get_sample_size
from lm_eval.models.huggingface import HFLM
from tabulate import tabulate
from transformers import AutoModel

from lm_eval_structured.engine.backends.precision import should_use_float32
from lm_eval_structured.engine.model_utils import is_yes_no_encoder
from lm_eval_structured.harness.adapters.float32_model import format_dtype, is_auto_dtype
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.model_family import resolve_family
from lm_eval_structured.harness.base_task import StructuredTask
from lm_eval_structured.harness.compat import override_task_manager
from lm_eval_structured.harness.request_handler import METHOD_TYPES
from lm_eval_structured.harness.runner import prepare_run, should_index_default_tasks
from lm_eval_structured.scoring.protocol import ScoringMode
from lm_eval_structured.utils.errors import UserError, find_closest_match
from lm_eval_structured.utils.log import escape_control_characters

_LOCAL_BACKENDS = {"hf", "hf-auto", "huggingface", "hf-structured", "vllm"}
_PROMPT_ARGUMENTS = {
    *("pretrained", "revision", "subfolder", "tokenizer", "trust_remote_code", "use_fast_tokenizer", "gguf_file"),
    *("backend", "max_length", "add_bos_token", "prefix_token_id"),
    *("chat_template_args", "enable_thinking", "think_end_token"),
}
_SUITE_COLUMNS = ("documents", "shots", "tokens")


class _WeightlessLM(HFLM):
    """An `HFLM` that loads only the model's configuration and tokenizer."""

    loads_encoders = True

    def _create_model(self, **_: Any) -> None:
        self._model = _WeightlessModel(self.config)


class _WeightlessModel(torch.nn.Module):
    dtype = None

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def tie_weights(self) -> None:
        """Do nothing. `HFLM` calls this on every model."""


def print_dry_run(arguments: Sequence[str]) -> None:
    """Print the data, signature, cost and first prompt of each task in `arguments`, which are those of `lm_eval`."""
    options = prepare_run(arguments)
    try:
        config = EvaluatorConfig.from_cli(options)
        with override_task_manager(should_index_default_tasks(options)):
            task_manager = config.process_tasks(config.metadata)
    except ValueError as error:  # how lm_eval reports invalid arguments and unknown tasks
        raise UserError(f"{error} (`lm-eval-structured list` shows the plugin's tasks.)") from None
    if config.model not in model_registry:
        suggestion = find_closest_match(config.model, model_registry)
        raise UserError(f"Unknown --model `{config.model}`. Did you mean `{suggestion}`?")
    loaded = task_manager.load(config.tasks)
    lm = _create_weightless_lm(config.model, config.model_args)
    compute_dtype = _predict_compute_dtype(lm, config)
    suite_rows: dict[str, list[tuple[str, ...]]] = {}
    for name, task in loaded["tasks"].items():
        if not isinstance(task, StructuredTask):
            print(f"{name}: not a tagging or Yes/No task, so not checked\n")
            continue
        _build_requests(task, config)
        fields, prompt = _describe_task(task, lm, config.model, compute_dtype)
        suite = task.suite_member.group if task.suite_member else None
        if suite not in suite_rows:  # of a suite, only the first member is printed in full
            lines = [name, *(f"  {key:<11} {value}" for key, value in fields), "--- first prompt", prompt, "---"]
            print(escape_control_characters("\n".join(lines)), end="\n\n")
        if suite is not None and suite in loaded["groups"]:
            suite_rows.setdefault(suite, []).append((name, *(dict(fields)[key] for key in _SUITE_COLUMNS)))
    for suite, rows in suite_rows.items():
        print(tabulate(rows, (suite, *_SUITE_COLUMNS), disable_numparse=True), end="\n\n")


def _create_weightless_lm(model: str, arguments: dict[str, Any]) -> Any:
    if "pretrained" in arguments and "base_url" not in arguments:
        prompt_arguments = {name: value for name, value in arguments.items() if name in _PROMPT_ARGUMENTS}
        return _WeightlessLM(device="cpu", **{"max_length": arguments.get("max_model_len")} | prompt_arguments)
    if model in _LOCAL_BACKENDS:
        raise UserError(f"--model {model} needs --model_args pretrained=NAME.")
    return get_model(model).create_from_arg_obj(arguments)  # an API's client holds no weights


def _predict_compute_dtype(lm: Any, config: Any) -> str | None:
    """Predict from the model's configuration the dtype that it will compute in, or return None unless `hf` runs it."""
    if config.model not in _LOCAL_BACKENDS - {"vllm"} or not isinstance(lm, _WeightlessLM):
        return None
    arguments = config.model_args
    if not is_auto_dtype(arguments):
        dtypes = (arguments.get(name) for name in ("mixed_precision_dtype", "dtype", "torch_dtype"))
        return format_dtype(next(dtype for dtype in dtypes if dtype not in (None, "auto")))
    stored_dtype = format_dtype(lm.config.dtype) if lm.config.dtype else None
    if stored_dtype == "float32" or hasattr(lm.config, "quantization_config"):
        return stored_dtype
    family = resolve_family(lm.config, lm.pretrained, arguments)
    is_language_model = family == "lm" and not is_yes_no_encoder(lm.config)
    auto_class = lm.AUTO_MODEL_CLASS if is_language_model else AutoModel  # only its parameter count is used
    with torch.device("meta"):
        model = auto_class.from_config(lm.config, trust_remote_code=arguments.get("trust_remote_code", False))
    device = torch.device(arguments.get("device", config.device) if torch.accelerator.is_available() else "cpu")
    # Neither the half-precision weights nor their float32 copy are in memory yet.
    return "float32" if should_use_float32({device: model.num_parameters()}, bytes_per_parameter=6) else stored_dtype


def _build_requests(task: StructuredTask, config: Any) -> None:
    if config.num_fewshot is not None:
        task.set_config("num_fewshot", config.num_fewshot)
    task.set_fewshot_seed(config.seed[3] if config.seed else None)
    task.build_all_requests(
        limit=get_sample_size(task, config.limit),
        samples=(config.samples or {}).get(task.task_name),
        system_instruction=config.system_instruction,
        apply_chat_template=bool(config.apply_chat_template),
        fewshot_as_multiturn=config.fewshot_as_multiturn,
    )


def _describe_task(
    task: StructuredTask, lm: Any, model: str, compute_dtype: str | None
) -> tuple[list[tuple[str, str]], str]:
    """Return the (name, value) fields of `task`'s report, and its first prompt. `model` is the value of --model."""
    adapter = LMAdapter(lm, task.instances[0].settings)
    requests = [instance.request for instance in task.instances]
    unique_requests = list(dict.fromkeys(requests))
    method = adapter.create_method(METHOD_TYPES[task.OUTPUT_TYPE], unique_requests)
    task.model_metadata |= method.get_model_metadata(requests[0]) | {"family": adapter.family}

    scoring_mode = adapter.scoring_mode if model in _LOCAL_BACKENDS else ScoringMode.PER_CONTINUATION
    num_tokens, num_requests = method.estimate_cost(unique_requests, scoring_mode)
    cost = f"about {num_tokens:,} input tokens"
    if num_requests:
        cost += f", in about {num_requests:,} requests"
    fewshot_summary = f"{fmean(map(method.get_num_fewshot, requests)):.2f} of {task.num_fewshot} fit"
    if (max_length := method.prompt_config.max_length) < sys.maxsize:
        fewshot_summary += f" max_length={max_length}"

    rows = [
        *(("data", str(file)) for file in task.files),
        ("signature", task.dump_config()["metadata"]["signature"]),
        ("documents", f"{len({instance.doc_id for instance in task.instances}):,}"),
        (f"{method.progress_unit}s", f"{sum(map(method.count_progress_units, unique_requests)):,} to score"),
        ("shots", fewshot_summary),
        ("truncation", " and ".join(method.get_truncation_warnings(requests)) or "none"),
        ("tokens", cost),
    ]
    if compute_dtype:
        rows.append(("dtype", compute_dtype))
    return rows, method.format_prompt(requests[0])
