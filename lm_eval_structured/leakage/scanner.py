"""Parallel search of a corpus's shards for labels and sentences."""

import math
import multiprocessing
import random
import signal
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from lm_eval_structured.leakage.corpus.discovery import READ_ERRORS, CorpusSource
from lm_eval_structured.leakage.corpus.shard_readers import ReadOptions, Shard
from lm_eval_structured.leakage.corpus.text_block import CorpusBlock, Offsets
from lm_eval_structured.leakage.matchers.label_matcher import MAX_LINE_BYTES, LabelMatcher
from lm_eval_structured.leakage.matchers.sentence_matchers import RunningTextMatcher, WordLineMatcher
from lm_eval_structured.leakage.scan_result import LabelContext, MatchKey, ScanResult, SourceLocation
from lm_eval_structured.leakage.targets import SentenceMatch, Target

CONTEXT_BYTES = 100  # on either side of a label
_MAX_PRIORITY = 2**64 - 1

BLOCK_BYTES = 4 << 20
SHARD_BYTES = 32 << 20
_MAX_WORKERS_PER_SHARD = 8  # each of them decompresses the entire shard, so more give no speedup


class ScanConfig(NamedTuple):
    """What to search for, and how to sample the contexts of labels."""

    labels: Sequence[str]
    targets: Sequence[Target]
    sample_size: int = 10  # contexts per label
    seed: int = 0
    fields: Sequence[str] = ()  # the record fields to search; empty means all


class ShardTask(NamedTuple):
    """One worker's part of a shard.

    A compressed shard cannot be split, so each of its `num_workers` tasks reads all of it, and searches the chunks
    whose index modulo `num_workers` is `worker_index`.
    """

    source_index: int
    shard: Shard
    worker_index: int
    num_workers: int


class ShardScanner:
    """Runs the label matcher and the sentence matchers on shards. Each process has one instance."""

    def __init__(self, config: ScanConfig, block_bytes: int) -> None:
        self._config = config
        self._label_matcher = LabelMatcher(config.labels)
        self._sentence_matchers = RunningTextMatcher(config.targets), WordLineMatcher(config.targets)
        # The margin exceeds what any matcher reads around a match, so no result depends on block boundaries.
        max_span_bytes = max((target.max_span_bytes for target in config.targets), default=0)
        margin_bytes = max_span_bytes * 9 // 8 + 4 * MAX_LINE_BYTES
        self._read_options = ReadOptions(block_bytes, margin_bytes, config.fields)

    def scan_shard(self, task: ShardTask) -> ScanResult:
        """Search the chunks of `task`. Line and row numbers are relative to the start of the shard."""
        result = ScanResult(self._config.sample_size)
        try:
            for chunk_index, chunk in enumerate(task.shard.read_chunks(self._read_options)):
                if chunk_index % task.num_workers == task.worker_index:
                    start = SourceLocation(task.source_index, result.num_units + 1)
                    self._search_block(chunk.build_block(), start, result)
                result.num_units += chunk.num_units
        except READ_ERRORS as error:
            result.add_error(SourceLocation(task.source_index, 0), str(error))
        return result

    def _search_block(self, block: CorpusBlock, start: SourceLocation, result: ScanResult) -> None:
        result.num_text_bytes += block.num_text_bytes
        self._add_label_matches(block, start, result)
        for match in self._find_sentence_matches(block):
            key = MatchKey(match.target_index, match.form, match.has_gold_tags)
            result.add_match(key, start.add_units(block.count_units_before(match.start)))
        for error in block.errors:
            result.add_error(start.add_units(error.unit_offset), error.message, error.num_occurrences)

    def _find_sentence_matches(self, block: CorpusBlock) -> Iterable[SentenceMatch]:
        """Return the matches that start in `block.search_range`.

        Untagged words on separate lines also match as running text. They count once, as `WordLineMatcher` matches.
        """
        matches: dict[tuple[int, int], SentenceMatch] = {}
        for matcher in self._sentence_matchers:
            for match in matcher.find_matches(block):
                if match.start in block.search_range:
                    key = match.target_index, match.start
                    duplicate = matches.get(key, match)
                    matches[key] = match._replace(has_gold_tags=match.has_gold_tags or duplicate.has_gold_tags)
        return matches.values()

    def _add_label_matches(self, block: CorpusBlock, start: SourceLocation, result: ScanResult) -> None:
        """Count the labels in `block`, which begins at `start`, and update the context samples of `result`.

        This is bottom-k sampling: the *priority* of a match is a hash of its position, and the sample of a label
        consists of the `sample_size` matches with the lowest priorities.
        """
        matches = self._label_matcher.find_matches(block)
        seed = f"{self._config.seed} {start.source_index}"
        priorities = _compute_sample_priorities(block.compute_position_ids(matches.starts), seed)
        for label_index in np.unique(matches.label_indices).tolist():
            indices = np.flatnonzero(matches.label_indices == label_index)
            result.label_counts[label_index] += len(indices)
            result.conll_counts[label_index] += int(matches.is_in_conll_line[indices].sum())
            sample = result.contexts[label_index]
            is_sample_full = len(sample) == result.sample_size > 0
            threshold = sample[-1].sample_priority if is_sample_full else _MAX_PRIORITY
            candidates = indices[priorities[indices] < np.uint64(threshold)]
            contexts = [
                LabelContext(
                    int(priorities[index]),
                    start.add_units(block.count_units_before(matches.starts[index])),
                    block.extract_context(matches.starts[index], matches.stops[index], CONTEXT_BYTES),
                    bool(matches.is_in_conll_line[index]),
                )
                for index in candidates[priorities[candidates].argsort()[: result.sample_size]]
            ]
            result.add_contexts(label_index, contexts)


def _compute_sample_priorities(position_ids: Offsets, seed: str) -> NDArray[np.uint64]:
    """Hash `position_ids` with three multiply-xorshift rounds, whose odd multipliers are drawn from `seed`."""
    generator = random.Random(seed)
    priorities = position_ids.astype(np.uint64)
    priorities += np.uint64(generator.getrandbits(64))
    for _ in range(3):
        priorities *= np.uint64(generator.getrandbits(64) | 1)
        priorities ^= priorities >> np.uint64(32)
    return priorities


_worker_scanner: ShardScanner  # set in each worker process


def scan_corpus(
    sources: Sequence[CorpusSource], config: ScanConfig, num_workers: int, block_bytes: int = BLOCK_BYTES
) -> ScanResult:
    """Search `sources` in up to `num_workers` processes. The result depends on neither that nor `block_bytes`."""
    total = ScanResult(config.sample_size)
    for source_index, source in enumerate(sources):
        if source.error:
            total.add_error(SourceLocation(source_index, 0), source.error)
    tasks = list(_plan_tasks(sources, num_workers, block_bytes))
    results = _run_tasks(tasks, config, min(num_workers, len(tasks)), block_bytes)
    unit_offsets: Counter[int] = Counter()
    for task, result in zip(tasks, tqdm(results, total=len(tasks), unit="shard", delay=2, disable=None), strict=True):
        total.merge_shard(result, unit_offsets[task.source_index])
        if task.worker_index == task.num_workers - 1:
            unit_offsets[task.source_index] += result.num_units
    return total


def _plan_tasks(sources: Sequence[CorpusSource], num_workers: int, block_bytes: int) -> Iterator[ShardTask]:
    """Yield one task per shard, or several for a shard that is larger than the mean number of bytes per worker."""
    total_bytes = sum(shard.size for source in sources for shard in source.shards)
    bytes_per_worker = max(total_bytes / num_workers, block_bytes)
    for source_index, source in enumerate(sources):
        for shard in source.shards:
            num_shard_workers = min(max(math.floor(shard.size / bytes_per_worker + 0.5), 1), _MAX_WORKERS_PER_SHARD)
            for worker_index in range(num_shard_workers):
                yield ShardTask(source_index, shard, worker_index, num_shard_workers)


def _run_tasks(
    tasks: Sequence[ShardTask], config: ScanConfig, num_workers: int, block_bytes: int
) -> Iterator[ScanResult]:
    if num_workers <= 1:
        yield from map(ShardScanner(config, block_bytes).scan_shard, tasks)
        return
    context = multiprocessing.get_context("spawn")  # forking is unsafe while pyarrow has threads
    with ProcessPoolExecutor(num_workers, context, _initialize_worker, (config, block_bytes)) as pool:
        yield from pool.map(_scan_in_worker, tasks)


def _initialize_worker(config: ScanConfig, block_bytes: int) -> None:
    global _worker_scanner
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # otherwise Ctrl-C would cancel only the worker's current task
    _worker_scanner = ShardScanner(config, block_bytes)


def _scan_in_worker(task: ShardTask) -> ScanResult:
    return _worker_scanner.scan_shard(task)
