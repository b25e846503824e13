"""The lm_eval task for sequence tagging by structured prompting."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.harness.base_task import Document, DocumentRequests, MainMetric, StructuredTask
from lm_eval_structured.methods.tagging.schema import GeneratedTagging, LabelLikelihoods, Tagging, TaggingRequest
from lm_eval_structured.metrics.tagging import LikelihoodMetrics, TaggingMetrics
from lm_eval_structured.tasks.tagging import TaggingOptions, load_tagging_task_data, resolve_corpus
from lm_eval_structured.utils.gc_control import pause_gc

_RESPONSE_TYPES = {"search": Tagging, "likelihood": LabelLikelihoods, "generate": GeneratedTagging}  # by mode


class TaggingTask(StructuredTask):
    @pause_gc()
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.task_data = task_data = load_tagging_task_data(config)
        self.files = task_data.files
        if task_data.options.treebank:
            self.VERSION = config.get("treebank_version", self.VERSION)
        variant = task_data.options.variant
        self.OUTPUT_TYPE = "structured_tag_generation" if variant == "generate" else "structured_tagging"
        self._mode = "generate" if variant == "generate" else task_data.options.mode
        self._metrics: TaggingMetrics | LikelihoodMetrics
        if self._mode == "likelihood":
            self._metrics = LikelihoodMetrics(task_data.training, task_data.tag_set, len(task_data.runs))
        else:
            self._metrics = TaggingMetrics(task_data.training, task_data.tag_set, len(task_data.runs), variant)
        self._documents = [
            {"index": index, "words": list(words), "tags": list(tags)}
            for index, (words, tags) in task_data.sentences.items()
        ]

    @staticmethod
    def get_data_files(config: Mapping[str, Any]) -> Sequence[Any]:
        return resolve_corpus(config, TaggingOptions.from_task_config(config)).files

    def get_signature(self) -> str:
        return self.task_data.build_signature(self.VERSION, self.num_fewshot, self.seed)

    def get_main_metric(self) -> MainMetric:
        return MainMetric(self._metrics.main_metric, self._metrics.baseline_metric, None)

    def doc_to_text(self, doc: Document) -> str:
        return " ".join(doc["words"])

    def doc_to_target(self, doc: Document) -> str:
        return " ".join(doc["tags"])

    def count_gold_classes(self) -> int:
        return len({tag for document in self.evaluated_documents for tag in document["tags"]})

    def build_requests(self, documents: Sequence[Document]) -> Iterator[DocumentRequests]:
        demonstrations_by_run = self.task_data.get_demonstrations(self.num_fewshot, self.seed)
        for document in documents:
            text, words = self.doc_to_text(document), tuple(document["words"])
            gold_tags = tuple(document["tags"]) if self._mode == "likelihood" else ()
            yield [
                ((text, f"run {run}"), TaggingRequest(self.task_data.tag_set, demonstrations, words, gold_tags))
                for run, demonstrations in demonstrations_by_run.items()
            ]

    def compute_document_metrics(self, document: Document, responses: Sequence[str]) -> dict[str, Any]:
        runs = [_RESPONSE_TYPES[self._mode](**json.loads(response)) for response in responses]
        return self._metrics.count_sentence(Sentence(document["words"], document["tags"]), runs)

    def get_aggregators(self) -> dict[str, Callable[[Any], Any]]:
        return {name: metric.aggregate for name, metric in self._metrics.metrics.items()}

    def higher_is_better(self) -> dict[str, bool]:
        directions = {name: metric.higher_is_better for name, metric in self._metrics.metrics.items()}
        return {name: direction for name, direction in directions.items() if direction is not None}

    def dump_config(self) -> dict[str, Any]:
        config = super().dump_config()
        config["metadata"]["mode"] = self._mode
        return config
