"""The base class of the plugin's lm_eval tasks. A task has no access to the model, so its requests are untokenized."""

import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval.api.metrics import bypass_agg
from lm_eval.api.task import Task
from lm_eval.config.task import TaskConfig
from lm_eval.defaults import DEFAULT_OTHER_SEED
from lm_eval.filters import build_filter_ensemble

from lm_eval_structured.config.signature import compute_fingerprint
from lm_eval_structured.config.suites import SuiteMember
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.harness.compat import (
    add_metric_filter,
    add_request_type,
    allow_empty_ranks,
    install_lm_eval_error_hook,
)
from lm_eval_structured.harness.request_handler import METHOD_TYPES, StructuredInstance, handle_requests
from lm_eval_structured.methods.base import GenerationMethod, Method
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.gc_control import pause_gc
from lm_eval_structured.utils.log import logger

type Document = dict[str, Any]
type DocumentRequests = list[tuple[tuple[str, ...], Any]]  # (arguments to log, the method's request) pairs

_MODEL_METADATA_KEYS = ("compute_dtype", "family", "cost")  # recorded by `handle_requests`


class MainMetric(NamedTuple):
    """The metric that summarizes a task, and its baseline: another reported metric, a constant, or neither."""

    name: str
    baseline_metric: str | None
    chance_level: float | None


@cache
def _extend_evaluator() -> None:
    """Apply, once per process, the changes to lm_eval that a `StructuredTask` needs."""
    install_lm_eval_error_hook()
    add_metric_filter(StructuredTask)
    for request_type, method_type in METHOD_TYPES.items():
        add_request_type(request_type, partial(_handle_evaluator_requests, method_type=method_type))


def _handle_evaluator_requests(
    lm: Any, instances: Sequence[StructuredInstance], method_type: type[Method]
) -> list[str]:
    if lm.world_size > 1:
        allow_empty_ranks(lm)
    try:
        return handle_requests(lm, instances, method_type)
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot use the database of --use_cache: {error}.") from None


class StructuredTask(Task):
    OUTPUT_TYPE: str  # the request type: a key of `METHOD_TYPES`
    files: Sequence[Path]  # the data files that were read
    _documents: list[Document]

    def __init__(self, config: Mapping[str, Any]) -> None:
        # Task.__init__ is not called: it loads a dataset from the Hub and misreads `config`.
        _extend_evaluator()
        known_keys = {field.name for field in fields(TaskConfig)}
        defaults = {"generation_kwargs": {"until": []}, "metric_list": [], "metadata": {}}
        self._config = TaskConfig(**defaults | {key: value for key, value in config.items() if key in known_keys})
        self._filters = [build_filter_ensemble("none", [["take_first", None]])]
        self._instances: list[Any] = []
        self.evaluated_documents: list[Document] = []  # the documents of all processes
        self.model_metadata: dict[str, Any] = {}  # filled by `handle_requests`
        suite = self.config.metadata.get("suite")
        self.suite_member = SuiteMember(**suite) if isinstance(suite, dict) and "language_name" in suite else None
        self.diagnostics: dict[str, Any] = {}  # the metrics that a suite's member records in its metadata
        self.VERSION = config.get("version", 1)
        self.seed = DEFAULT_OTHER_SEED
        self._is_predict_only = False
        self._has_one_class = False

    @property
    def num_fewshot(self) -> int:
        if (num_fewshot := self.config.num_fewshot or 0) < 0:
            raise UserError(f"--num_fewshot cannot be negative, but is {num_fewshot}.")
        return num_fewshot

    @property
    def is_generative(self) -> bool:
        return issubclass(METHOD_TYPES[self.OUTPUT_TYPE], GenerationMethod)

    @property
    def generation_kwargs(self) -> dict[str, Any]:
        """The user's `--gen_kwargs`. Empty for a task that generates nothing."""
        if not self.is_generative:
            return {}
        return {name: value for name, value in sorted(self.config.generation_kwargs.items()) if value != []}

    @staticmethod
    @abstractmethod
    def get_data_files(config: Mapping[str, Any]) -> Sequence[Any]:
        """Return every file that the task of `config` can read. Each has a `fetch` method."""

    @abstractmethod
    def get_signature(self) -> str: ...

    @abstractmethod
    def get_main_metric(self) -> MainMetric:
        """Return the main metric. Call this after `build_all_requests`."""

    @abstractmethod
    def count_gold_classes(self) -> int:
        """Return the number of distinct gold answers in the evaluated documents."""

    @abstractmethod
    def build_requests(self, documents: Sequence[Document]) -> Iterator[DocumentRequests]:
        """Return the requests of each of `documents`."""

    @abstractmethod
    def compute_document_metrics(self, document: Document, responses: Sequence[str]) -> dict[str, Any]:
        """Return `document`'s input to each metric's aggregator. `responses` are JSON objects."""

    @abstractmethod
    def get_aggregators(self) -> dict[str, Callable[[Any], Any]]: ...

    def get_config(self, key: str) -> Any:
        """Return the config value of `key`. For a non-generative task, `output_type` gives `OUTPUT_TYPE` instead.

        The evaluator sets and logs `gen_kwargs` where `output_type` is `generate_until`. The stored config has that
        value in every task, so that lm_eval's loggers show the responses as text.
        """
        if key == "output_type" and not self.is_generative:
            return self.OUTPUT_TYPE
        return super().get_config(key)

    @pause_gc()
    def build_all_requests(
        self,
        *,
        limit: int | None = None,
        samples: list[int] | None = None,
        rank: int = 0,
        world_size: int = 1,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        **_: Any,  # `cache_requests` is ignored: it would return stale requests after an option changes
    ) -> None:
        self.evaluated_documents = [document for _, document in self.doc_iterator(limit=limit, samples=samples)]
        if not self.evaluated_documents:
            raise UserError(f"{self.task_name} has no document to evaluate.")
        self._has_one_class = self.count_gold_classes() == 1
        if self._has_one_class and rank == 0 and not self._is_predict_only:
            logger.warning(
                "%s: the %d evaluated document(s) have only one class, so a constant answer cannot be outscored. "
                "Metrics that need two classes and standard errors are omitted. Evaluate more documents.",
                self.task_name,
                len(self.evaluated_documents),
            )
        settings = RunSettings(
            system_instruction=system_instruction,
            is_chat=apply_chat_template,
            is_multiturn=bool(fewshot_as_multiturn),
            metadata=self.config.metadata,
            generation_kwargs=self.generation_kwargs,
        )
        documents = dict(self.doc_iterator(rank=rank, limit=limit, world_size=world_size, samples=samples))
        if not documents:
            # The evaluator needs requests on every rank. It does not score these, as `doc_iterator` yields nothing.
            documents = {0: self.evaluated_documents[0]}
        self._instances = [
            StructuredInstance(
                request_type=self.OUTPUT_TYPE,
                doc=documents[doc_id],
                arguments=logged_arguments,
                idx=index,
                metadata=(self.task_name, doc_id, 1),
                request=request,
                settings=settings,
                model_metadata=self.model_metadata,
            )
            for doc_id, requests in zip(documents, self.build_requests(list(documents.values())), strict=True)
            for index, (logged_arguments, request) in enumerate(requests)
        ]

    def doc_iterator(
        self, *, rank: int = 0, limit: int | None = None, world_size: int = 1, samples: list[int] | None = None
    ) -> Iterator[tuple[int, Document]]:
        """Iterate over `rank`'s (doc_id, document) pairs in the order of `samples`, which the evaluator assumes."""
        documents = self.test_docs()
        if samples:
            if invalid_indices := [index for index in samples if index not in range(len(documents))]:
                raise UserError(
                    f"--samples names {invalid_indices[0]}, but {self.task_name} has 0 to {len(documents) - 1}."
                )
            if len(set(samples)) < len(samples):
                raise UserError(f"--samples names a document of {self.task_name} twice.")
            documents = [documents[index] for index in samples]
        return iter(list(enumerate(documents[: int(limit) if limit else None]))[rank::world_size])

    def apply_filters(self) -> None:
        for instance in self._instances:
            del instance.resps[1:]  # the evaluator pads a rank that has fewer requests by repeating its last one
        super().apply_filters()

    def process_results(self, doc: Document, results: Sequence[str]) -> dict[str, Any]:
        return {"bypass": None} if self._is_predict_only else self.compute_document_metrics(doc, results)

    def aggregation(self) -> dict[str, Callable[[Any], Any]]:
        if self._is_predict_only:
            return {"bypass": bypass_agg}
        aggregators = self.get_aggregators()
        if self._has_one_class:
            aggregators |= {name: lambda _: "N/A" for name in aggregators if name.endswith("_stderr")}
        return aggregators

    def filter_metrics(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Return the aggregated `metrics` to report, whose keys are `name,filter`.

        A suite's member reports its main metric and baseline, and stores the other metrics in `diagnostics`.
        """
        # A task supplies its standard errors as metrics, and the evaluator adds a `_stderr` key to every metric.
        reported = {key: value for key, value in metrics.items() if "_stderr_stderr," not in key}
        if self.suite_member is None or self._is_predict_only:
            return reported
        main_metric = self.get_main_metric()
        names = {main_metric.name, main_metric.baseline_metric}
        selected, self.diagnostics = {}, {}
        for key, value in reported.items():
            name = key.partition(",")[0]
            if name.removesuffix("_stderr") in names:
                selected[key] = value
            elif name.removesuffix("_stderr") != "score" and value != "N/A":  # `score` repeats the main metric
                self.diagnostics[name] = value
        return selected

    def override_metric(self, metric_name: str) -> None:
        """Disable the metrics. lm_eval calls this only for `--predict_only`."""
        self._is_predict_only = True

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.seed = DEFAULT_OTHER_SEED if seed is None else seed  # all processes must sample the same examples

    def dump_config(self) -> dict[str, Any]:
        config = super().dump_config()
        signature = self.get_signature()
        if self.generation_kwargs:
            signature += f"|generation:{compute_fingerprint(self.generation_kwargs)}"
        config["metadata"] |= {"version": self.VERSION, "signature": signature}
        for key in _MODEL_METADATA_KEYS:
            config["metadata"].pop(key, None)  # --metadata must not set it
            if value := self.model_metadata.get(key):
                config["metadata"][key] = value
        if self.diagnostics:
            config["metadata"]["diagnostics"] = self.diagnostics
        return config

    def construct_requests(self, doc: Document, ctx: str, **_: Any) -> None:
        raise NotImplementedError("build_all_requests constructs the requests")

    def test_docs(self) -> list[Document]:
        return self._documents

    def has_training_docs(self) -> bool:
        return False

    def has_validation_docs(self) -> bool:
        return False

    def has_test_docs(self) -> bool:
        return True
