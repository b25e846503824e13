"""Wrappers of lm_eval's internal APIs, and workarounds for its defects."""

import functools
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lm_eval._cli.run import Run
from lm_eval._cli.utils import MergeDictAction

from lm_eval_structured.utils.errors import UserError, install_user_error_hook
from lm_eval_structured.utils.patching import Patch, apply_patches

# Model arguments that locate a checkpoint's files, apart from `revision`.
HUB_ARGUMENTS = ("subfolder", "token", "cache_dir", "local_files_only")


def is_lm_instance(lm: Any, module: str, class_name: str) -> bool:
    """Return whether `lm` is a `module.class_name`, without importing `module`, whose dependencies may be missing."""
    return isinstance(lm, getattr(sys.modules.get(module), class_name, ()))


def is_api(lm: Any) -> bool:
    return is_lm_instance(lm, "lm_eval.models.api_models", "TemplateAPI")


def is_vllm(lm: Any) -> bool:
    return is_lm_instance(lm, "lm_eval.models.vllm_causallms", "VLLM")


def add_metadata_option(parser: ArgumentParser) -> None:
    help_text = "task options, as for lm_eval: structured.split=test"
    parser.add_argument("--metadata", nargs="+", action=MergeDictAction, default={}, metavar="OPTION", help=help_text)


def parse_model_arguments(text: str) -> dict[str, Any]:
    from lm_eval.utils import simple_parse_args_string  # slow to import

    return simple_parse_args_string(text)


def parse_run_arguments(arguments: Sequence[str]) -> Namespace:
    """Parse the `arguments` of `lm_eval run`, or print its help if there are none."""
    parser = ArgumentParser(prog="lm-eval")
    Run.create(parser.add_subparsers(dest="command"))
    return parser.parse_args(["run", *(arguments or ["--help"])])


def install_lm_eval_error_hook() -> None:
    """Print an uncaught `UserError` without a traceback if the program is `lm_eval`, which catches no exception."""
    main_spec = getattr(sys.modules["__main__"], "__spec__", None)
    is_module = main_spec is not None and main_spec.name == "lm_eval.__main__"
    is_script = bool(sys.argv) and Path(sys.argv[0]).stem in ("lm_eval", "lm-eval")
    if is_module or is_script:
        install_user_error_hook()


def add_request_type(request_type: str, handler: Callable[..., list[str]]) -> None:
    """Make `handler(lm, instances)` a method of every backend: the evaluator calls `getattr(lm, request_type)`."""
    from lm_eval.api.model import LM  # slow to import

    setattr(LM, request_type, functools.partialmethod(handler))


def add_metric_filter(task_type: Any) -> None:
    """Pass the aggregated metrics of every `task_type` task through its `filter_metrics` method. Call this once."""
    from lm_eval import evaluator_utils  # slow to import

    aggregate = getattr(evaluator_utils, "_compute_task_aggregations", None)
    if aggregate is None:  # further metrics are harmless, so an lm_eval release that renames this function still runs
        return

    @functools.wraps(aggregate)
    def aggregate_and_filter(task: Any, *arguments: Any, **keywords: Any) -> tuple[dict[str, Any], int]:
        metrics, sample_count = aggregate(task, *arguments, **keywords)
        if isinstance(task, task_type):
            metrics = task.filter_metrics(metrics)
        return metrics, sample_count

    evaluator_utils._compute_task_aggregations = aggregate_and_filter


def allow_empty_ranks(lm: Any) -> None:
    """Let the evaluator gather metrics from a process that has no document of a task.

    The evaluator looks up each metric of rank 0 in every rank's `{task: metrics}`, so `lm.gather_object` is wrapped.
    """

    def gather_object(obj: Any, dst: int = 0) -> Any:
        if isinstance(obj, dict):
            obj = {task_name: defaultdict(list) if values == {} else values for task_name, values in obj.items()}
        return type(lm).gather_object(lm, obj, dst)

    lm.gather_object = gather_object


@contextmanager
def override_task_manager(include_defaults: bool) -> Iterator[dict[str, Any]]:
    """Replace the `TaskManager` that lm_eval's CLI creates. Yield a dict that receives the loaded tasks, by name."""
    import lm_eval.tasks  # slow to import

    loaded_tasks: dict[str, Any] = {}

    class RecordingTaskManager(lm_eval.tasks.TaskManager):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **{"include_defaults": include_defaults} | keywords)

        def load(self, *arguments: Any, **keywords: Any) -> Any:
            loaded = super().load(*arguments, **keywords)
            loaded_tasks.update(loaded["tasks"])
            return loaded

    with apply_patches([Patch(lm_eval.tasks, "TaskManager", RecordingTaskManager)]):
        yield loaded_tasks


def get_load_arguments(lm: Any, model_arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments that loaded `lm`'s model: those recorded by the plugin, or else `model_arguments`."""
    return getattr(lm, "structured_load_arguments", model_arguments)


def reload_checkpoint(lm: Any, load_arguments: Mapping[str, Any], dtype: Any) -> Any:
    """Load the checkpoint of the `HFLM` `lm` again, on the CPU, in `dtype` and without adapters."""
    from lm_eval_structured.engine.model_utils import unwrap_peft_model  # deferred: it imports torch

    model = unwrap_peft_model(lm.model)
    names = (*HUB_ARGUMENTS, "gguf_file", "variant")
    source_arguments = {name: load_arguments[name] for name in names if load_arguments.get(name)}
    return type(model).from_pretrained(model.name_or_path, revision=lm.revision, dtype=dtype, **source_arguments)


def load_untied_weights(lm: Any, model_arguments: Mapping[str, Any]) -> list[Patch]:
    """Return patches that restore the weights that are separate in the checkpoint but tied in `lm.model`.

    transformers 5 marks every T5 as tied, and unties those whose checkpoint has a separate output layer (FLAN-T5,
    T5 1.1, mT5). `HFLM` then calls `tie_weights()`, which overwrites that layer with the input embedding.
    """
    import torch  # deferred: the CLI imports this module to parse arguments

    from lm_eval_structured.engine.model_utils import unwrap_peft_model

    model = unwrap_peft_model(lm.model)
    if not hasattr(model, "all_tied_weights_keys"):
        return []
    weights = dict(model.named_parameters(remove_duplicate=False))
    overwritten = {
        name: source
        for name, source in model.get_expanded_tied_weights_keys(all_submodels=True).items()
        if name not in model.all_tied_weights_keys and name in weights and weights[name] is weights.get(source)
    }
    if not overwritten:
        return []
    checkpoint = reload_checkpoint(lm, get_load_arguments(lm, model_arguments), model.dtype)
    patches = []
    for name, source in overwritten.items():
        if not torch.equal(checkpoint.get_parameter(source), weights[source].cpu()):
            raise UserError(
                f"lm_eval has overwritten {name}, and the model is no longer as saved in {model.name_or_path}. "
                "Save the model, and pass that directory as `pretrained`."
            )
        layer, _, attribute = name.rpartition(".")
        weight = torch.nn.Parameter(checkpoint.get_parameter(name).detach().to(weights[name].device))
        patches.append(Patch(model.get_submodule(layer), attribute, weight))
    return patches
