"""The part-of-speech tags of any Universal Dependencies treebank."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lm_eval_structured.config.task_registry import find_treebank_corpus
from lm_eval_structured.data.storage.files import DataFile, compute_sha256
from lm_eval_structured.data.storage.ud_archive import DEFAULT_RELEASE, Treebank
from lm_eval_structured.data.tagging.corpus import Corpus, CorpusSplits, find_split, partition_sentences
from lm_eval_structured.utils.log import logger


class TreebankCorpus(NamedTuple):
    name: str  # with an optional release, as in `UD_German-GSD@r2.16`
    base_corpus: Corpus  # provides the tag column and the labels

    @property
    def files(self) -> Sequence[DataFile | Treebank]:
        return list(self._find_pinned_splits().values()) or [self._treebank]

    @property
    def _treebank(self) -> Treebank:
        return Treebank.parse_name(self.name)

    def load_splits(self, task: str, split: str) -> CorpusSplits:
        pinned = self._find_pinned_splits()
        unpinned = {} if pinned else self._treebank.locate(self.name)
        available = pinned or unpinned
        if split == "dev" and "dev" not in available:
            logger.warning("%s has no dev split, so %s evaluates its test split.", self.name, task)
            split = "test"
        split = find_split(self.name, split, available)
        names = [name for name in dict.fromkeys(["train", split]) if name in available]
        files_by_split = {name: unpinned.get(name) or [pinned[name].locate(self.name)] for name in names}
        sentences = {
            name: [sentence for file in files for sentence in self.base_corpus.read_sentences(file)]
            for name, files in files_by_split.items()
        }
        files = [file for name in names for file in files_by_split[name]]
        training, evaluated = partition_sentences(self.name, sentences.get("train"), sentences[split])
        return CorpusSplits(
            self.base_corpus.labels, False, split, training, evaluated, files, provenance=self._build_provenance(files)
        )

    def _find_pinned_splits(self) -> dict[str, DataFile]:
        """Return the pinned files of the built-in task that uses this treebank, if there is such a task."""
        corpus = find_treebank_corpus(self._treebank.name) if self._treebank.release == DEFAULT_RELEASE else None
        return Corpus(**corpus).splits if corpus else {}

    def _build_provenance(self, files: Sequence[Path]) -> dict[str, str]:
        return {"treebank": "@".join(self._treebank), "sha256": "+".join(compute_sha256(file)[:12] for file in files)}
