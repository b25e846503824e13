"""The request and result types of tagging. The field names of the results are the keys of the sample logs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lm_eval_structured.data.readers.conll import Sentence


@dataclass(frozen=True)
class TagSet:
    """The labels of a task, and how they are formatted in the prompt and scored."""

    labels: tuple[str, ...]
    is_bio: bool = False
    delimiter: str = "_"  # between a word and its label
    score: Literal["mean", "sum"] = "mean"  # how the log-probabilities of a label's tokens are combined
    label_aliases: tuple[str, ...] = ()  # if set, the prompt has these strings instead of `labels`
    includes_words: bool = True  # whether the `Tagged:` line repeats each word before its label
    instruction: str = ""  # the lines that open the prompt: the result of `format_label_descriptions`

    @property
    def names(self) -> tuple[str, ...]:
        """The string that represents each label in the prompt."""
        return self.label_aliases or self.labels

    def format_item(self, word: str, name: str) -> str:
        """Return the text that `word` with the label `name` adds to the `Tagged:` line.

        If `name` is empty, return the part of that text that precedes the label.
        """
        if self.includes_words:
            return f" {word}{self.delimiter}{name}"
        return f" {name}" if name else ""


class TaggingRequest(NamedTuple):
    tag_set: TagSet
    demonstrations: tuple[Sentence, ...]
    words: tuple[str, ...]
    gold_tags: tuple[str, ...] = ()  # if set, these tags are scored, and no label is searched


class Tagging(NamedTuple):
    """The result of constrained decoding for one sentence."""

    tags: list[str]
    scores: list[float]  # the scores of the predicted tags
    shots: int  # the number of demonstrations after truncation; the minimum over the segments of a split sentence
    pieces: int  # the number of segments that the sentence was split into
    unknown_words: int  # the number of words that contain the tokenizer's unknown token


class LabelLikelihoods(NamedTuple):
    """The result of scoring one sentence's gold tags. The last three fields are those of `Tagging`."""

    logprobs: list[float]  # for each word, the summed log-probability of its gold label's tokens
    shots: int
    pieces: int
    unknown_words: int


class GeneratedTagging(NamedTuple):
    """The result of free generation for one sentence."""

    tags: list[str | None]  # None where a tag is missing or invalid
    shots: int
    pieces: int
    is_well_formed: bool
    is_cut_off: bool  # whether generation stopped at the token limit before the tagging was complete
    reply: str  # the completion
