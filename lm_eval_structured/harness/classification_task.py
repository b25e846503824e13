"""The lm_eval task for classification."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from statistics import fmean
from typing import Any, NamedTuple

from pydantic_core import from_json

from lm_eval_structured.config.signature import compute_fingerprint
from lm_eval_structured.harness.base_task import Document, DocumentRequests, MainMetric, StructuredTask
from lm_eval_structured.methods.classification.schema import ClassificationRequest, Family
from lm_eval_structured.methods.classification.tuning_record import BASE_MODEL_KEY
from lm_eval_structured.metrics.classification import (
    MIN_ANSWER_MASS,
    ClassificationMetrics,
    DocumentResult,
    MetricSummary,
)
from lm_eval_structured.tasks.classification import (
    ClassificationOptions,
    load_classification_task_data,
    resolve_dataset_config,
)
from lm_eval_structured.utils.gc_control import pause_gc
from lm_eval_structured.utils.log import logger

_REQUEST_TYPES = {  # by mode
    "score": "structured_classification",
    "choice": "structured_choice",
    "generate": "structured_answer_generation",
}


class ClassificationTask(StructuredTask):
    @pause_gc()
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.task_data = task_data = load_classification_task_data(config)
        self.OUTPUT_TYPE = _REQUEST_TYPES[task_data.options.mode]
        sources = [file for split in task_data.splits for file in task_data.dataset_config.source.get_files(split)]
        self.files = [source.locate(self.task_name) for source in sources]
        self._get_documents = cache(self._build_documents)
        self._get_metrics = cache(self._build_metrics)
        self._summary: MetricSummary | None = None

    @property
    def _family(self) -> Family:
        """The model's family, which selects the descriptions. It is known once the requests have been handled."""
        return self.model_metadata.get("family", "lm")

    @property
    def _metrics(self) -> ClassificationMetrics:
        return self._get_metrics(self._family)

    def _build_metrics(self, family: Family) -> ClassificationMetrics:
        gold_labels = [document["labels"] for document in self.evaluated_documents]
        return ClassificationMetrics(self.task_data.dataset_config, gold_labels, self.task_data.options.mode, family)

    def test_docs(self) -> list[Document]:
        return self._get_documents(self.num_fewshot)

    def _build_documents(self, num_fewshot: int) -> list[Document]:
        texts = self.task_data.get_fewshot_split(num_fewshot).evaluated
        return [{"index": index, "text": text, "labels": list(labels)} for index, text, labels in texts]

    @staticmethod
    def get_data_files(config: Mapping[str, Any]) -> Sequence[Any]:
        return resolve_dataset_config(config, ClassificationOptions.from_task_config(config)).files

    def get_signature(self) -> str:
        prompt_name = self.model_metadata.get("prompt")
        return self.task_data.build_signature(self.VERSION, self.num_fewshot, self.seed, prompt_name, self._family)

    def get_main_metric(self) -> MainMetric:
        return MainMetric(self._metrics.main_metric, self._metrics.baseline_metric, self._metrics.chance_level)

    def doc_to_text(self, doc: Document) -> str:
        return doc["text"]

    def doc_to_target(self, doc: Document) -> str:
        return ", ".join(doc["labels"]) or self.task_data.dataset_config.none_label or ""

    def count_gold_classes(self) -> int:
        return len({frozenset(document["labels"]) for document in self.evaluated_documents})

    def build_requests(self, documents: Sequence[Document]) -> Iterator[DocumentRequests]:
        """Return one request for each of `documents`, which covers all descriptions."""
        self._get_metrics.cache_clear()
        self._summary = None
        question_set = self.task_data.get_question_set(self.num_fewshot, self.seed)
        texts = map(self.doc_to_text, documents)
        return ([((text,), ClassificationRequest(question_set, text))] for text in texts)

    def apply_filters(self) -> None:
        """Expand each instance into one view for each description, so that the sample log has a response for each."""
        descriptions = self._metrics.descriptions
        self._instances = [
            _DescriptionView(instance, index, description)
            for instance in self._instances
            for index, description in enumerate(descriptions)
        ]

    def compute_document_metrics(self, document: Document, responses: Sequence[str]) -> dict[str, Any]:
        """Return the `DocumentResult` under the first metric and None under the others, so that it is logged once."""
        answers = from_json(f"[{','.join(responses)}]".encode(errors="replace"))  # several times as fast as `json`
        scores = [answer["score"] for answer in answers]
        answer_mass = fmean([answer["answer_mass"] for answer in answers]) if "answer_mass" in answers[0] else None
        result = DocumentResult(
            document["index"], document["labels"], scores, answer_mass, answers[0]["truncated"], answers[0]["shots"]
        )
        names = self._get_metric_names()
        return dict.fromkeys(names) | {names[0]: result}

    def get_aggregators(self) -> dict[str, Callable[[Any], Any]]:
        return {name: partial(self._aggregate_metric, name) for name in self._get_metric_names()}

    def _get_metric_names(self) -> list[str]:
        """Return the names of the reported metrics.

        A dataset is *seen* if the model was meta-tuned on its similarity group. Only an unseen dataset reports
        `auc_unseen`, so the mean of that metric over a task group omits the seen ones.
        """
        names = self._metrics.names
        if (is_seen := self._get_seen_flag()) is None:
            return names
        if not is_seen and "auc" in names:
            return [*names, "auc_unseen", "auc_unseen_stderr", "seen"]
        return [*names, "seen"]

    def _get_seen_flag(self) -> int | None:
        """Return 1 if the model was meta-tuned on this dataset's similarity group, 0 if not, and None if unknown."""
        seen = self.model_metadata["seen"]
        if seen is None and self.config.metadata.get(BASE_MODEL_KEY):
            return 0
        return seen

    def _aggregate_metric(self, name: str, results: Sequence[DocumentResult]) -> float | str | None:
        """Return the metric `name`. The first call computes all metrics, since only the first metric has `results`."""
        if self._summary is None:
            self._summary = self._metrics.summarize(results)
            if "answer_mass" in self._metrics.names:
                self._warn_about_low_answer_mass(float(self._summary.metrics["answer_mass"]))
        if name == "seen":
            return self._get_seen_flag()
        return self._summary.metrics[name.replace("_unseen", "")]

    def _warn_about_low_answer_mass(self, answer_mass: float) -> None:
        if answer_mass < MIN_ANSWER_MASS:
            logger.warning(
                "%s: answer_mass is %.2g, so the model almost never answers Yes or No to this prompt, and its scores "
                "may be noise. Check the model type, --apply_chat_template and the option zsc.prompt.",
                self.task_name,
                answer_mass,
            )

    def higher_is_better(self) -> dict[str, bool]:
        directed_names = {*self._metrics.bootstrapped_metrics, "auc_unseen"}
        return {name: name != "log_loss" for name in self._get_metric_names() if name in directed_names}

    def dump_config(self) -> dict[str, Any]:
        """Return the config, with each description's score in its metadata.

        As metrics, the scores would add hundreds of rows to lm_eval's table. lm_eval calls this after the aggregation.
        """
        config = super().dump_config()
        metadata = config["metadata"]
        metadata["mode"] = self.task_data.options.mode
        if not self._summary:
            return config
        metrics = self._metrics
        metadata["main_metric"] = metrics.main_metric
        metadata["sample_fingerprint"] = self._compute_sample_fingerprint()
        metadata["descriptions"] = [
            {"label": label, "question": description, metrics.description_metric: value}
            for (label, description), value in zip(metrics.descriptions, self._summary.by_description, strict=True)
        ]
        return config

    def _compute_sample_fingerprint(self) -> str:
        """Hash the evaluated documents and the label set, without anything that depends on the family or the mode."""
        config = self.task_data.dataset_config
        documents = [(document["text"], document["labels"]) for document in self.evaluated_documents]
        return compute_fingerprint([documents, sorted(config.label_configs), config.none_label])


class _DescriptionView(NamedTuple):
    """The fields of a completed `Instance` that the evaluator reads, for one description, in a tenth of the memory."""

    instance: Any
    idx: int  # the index of the description
    description: tuple[str, str]  # (label, description)

    @property
    def doc_id(self) -> int:
        return self.instance.doc_id

    @property
    def doc(self) -> Document:
        return self.instance.doc

    @property
    def args(self) -> tuple[str, ...]:
        """Return the text and the question. Loggers show the first description's text, so the others omit it."""
        text = self.doc["text"] if self.idx == 0 else ""
        return text, self.description[1]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.args

    @property
    def resps(self) -> list[str]:
        result, (label, description) = _parse_result(self.instance.resps[0]), self.description
        response = {"label": label, "question": description, "score": result["scores"][self.idx]}
        if "replies" in result:
            response["reply"] = result["replies"][self.idx]
        if "masses" in result:
            response["answer_mass"] = result["masses"][self.idx]
        response |= {"shots": result["shots"], "truncated": result["is_truncated"]}
        return [json.dumps(response, ensure_ascii=False)]

    @property
    def filtered_resps(self) -> dict[str, str]:
        return {"none": self.resps[0]}


@lru_cache(maxsize=1)
def _parse_result(response: str) -> dict[str, Any]:
    """Return the fields of an `Answers`, a `GeneratedAnswers` or a `DescriptionScores`."""
    return json.loads(response)
