"""The result of a scan. Merging results is associative, and only a bounded sample of label contexts is kept."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from lm_eval_structured.leakage.targets import MatchForm


class SourceLocation(NamedTuple):
    source_index: int
    unit_number: int  # the 1-based line or row number; 0 denotes the entire source

    def add_units(self, num_units: int) -> Self:
        """Return the location `num_units` lines or rows later. A `unit_number` of 0 is unchanged."""
        if self.unit_number == 0:
            return self
        return self._replace(unit_number=self.unit_number + num_units)


class LabelContext(NamedTuple):
    """The text around one occurrence of a label."""

    sample_priority: int  # a hash of the seed and the position; bottom-k sampling keeps the lowest values
    location: SourceLocation
    text: str
    is_in_conll_line: bool


class Occurrence(NamedTuple):
    """The first location and the frequency of a match or an error."""

    location: SourceLocation
    frequency: int = 1


class MatchKey(NamedTuple):
    target_index: int
    form: MatchForm
    has_gold_tags: bool


@dataclass
class ScanResult:
    """What a scan found in one shard or in the entire corpus. Labels are identified by their index."""

    sample_size: int  # the maximum number of contexts per label
    num_text_bytes: int = 0
    num_units: int = 0  # the lines or rows that were searched or skipped
    label_counts: Counter[int] = field(default_factory=Counter)
    conll_counts: Counter[int] = field(default_factory=Counter)  # label occurrences in CoNLL-style lines
    contexts: defaultdict[int, list[LabelContext]] = field(default_factory=lambda: defaultdict(list))
    matches: dict[MatchKey, Occurrence] = field(default_factory=dict)
    errors: dict[tuple[int, str], Occurrence] = field(default_factory=dict)  # by source index and message

    def add_contexts(self, label_index: int, contexts: list[LabelContext]) -> None:
        self.contexts[label_index] = sorted(self.contexts[label_index] + contexts)[: self.sample_size]

    def add_match(self, key: MatchKey, location: SourceLocation, frequency: int = 1) -> None:
        _add_occurrence(self.matches, key, Occurrence(location, frequency))

    def add_error(self, location: SourceLocation, message: str, frequency: int = 1) -> None:
        _add_occurrence(self.errors, (location.source_index, message), Occurrence(location, frequency))

    def merge_shard(self, other: ScanResult, unit_offset: int) -> None:
        """Add `other`, the result of a shard that starts after `unit_offset` lines or rows of its source."""
        self.num_text_bytes += other.num_text_bytes
        self.label_counts += other.label_counts
        self.conll_counts += other.conll_counts
        for label_index, contexts in other.contexts.items():
            shifted = [context._replace(location=context.location.add_units(unit_offset)) for context in contexts]
            self.add_contexts(label_index, shifted)
        for key, (location, frequency) in other.matches.items():
            self.add_match(key, location.add_units(unit_offset), frequency)
        for (_, message), (location, frequency) in other.errors.items():
            self.add_error(location.add_units(unit_offset), message, frequency)


def _add_occurrence[Key](occurrences: dict[Key, Occurrence], key: Key, new: Occurrence) -> None:
    old = occurrences.get(key, Occurrence(new.location, 0))
    occurrences[key] = Occurrence(min(old.location, new.location), old.frequency + new.frequency)
