"""`Tagger`: sequence tagging of your own sentences by structured prompting."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from lm_eval_structured.api.base import DEFAULT_NUM_FEWSHOT, batch_inputs, create_session, validate_count
from lm_eval_structured.api.tagged_text import TaggedText, TaggedWord, build_tagged_text
from lm_eval_structured.data.bio import OUTSIDE, build_bio_labels, find_spans
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.readers.span_records import read_span_records
from lm_eval_structured.data.segmentation import CharRange, segment_text
from lm_eval_structured.data.tag_schemes import Scheme
from lm_eval_structured.data.tagging.loader import MAX_WORDS, find_labels, is_valid_word, load_tagged_sentences
from lm_eval_structured.data.tagging.tag_conversion import convert_tags
from lm_eval_structured.methods.tagging.fewshot_sampler import sample_demonstrations
from lm_eval_structured.methods.tagging.label_descriptions import format_label_descriptions
from lm_eval_structured.methods.tagging.schema import Tagging, TaggingRequest, TagSet
from lm_eval_structured.methods.tagging.scoring_method import TaggingScoringMethod
from lm_eval_structured.tasks.tagging import TaggingOptions
from lm_eval_structured.utils.errors import UserError

type Words = str | Sequence[str]  # a string is split at whitespace
type Example = tuple[Words, Words] | Mapping[str, Any]  # words and their tags, or a raw `text` and its `spans`


@dataclass(frozen=True)
class Entity:
    type: str
    start: int  # the index of the first word
    stop: int  # the index after the last word
    text: str


@dataclass(frozen=True)
class TaggedSentence:
    words: list[str]
    tags: list[str]
    scores: list[float]  # the mean or summed log-probability of each chosen label's tokens
    entities: list[Entity]  # empty unless the labels are BIO
    shots: int  # the number of examples that fit the model's max_length


class Tagger:
    """A sequence tagger with the label search of the `structured` tasks.

    `model` is a Hub name, a directory, a loaded transformers model or an lm_eval `LM`. `examples` are (words, tags)
    pairs, dicts with a raw `text` and its `spans`, or the path of a tagged file. The prompt has all examples in order,
    or a sample if there are more than `shots`, which is 10 by default for a file. `labels` is needed only if some
    labels occur in no example. `column`, `word_column`, `scheme`, `comments`, `delimiter` and `score` are the options
    of the task `structured_custom`. Other keywords are those of `--model hf`.

    `label_descriptions` maps labels or span types to definitions, which open the prompt. Without `examples` and
    `labels`, its keys are the labels, or the span types if `scheme` is "spans".
    """

    def __init__(
        self,
        model: Any,
        examples: str | Path | Iterable[Example] = (),
        *,
        labels: Sequence[str] | None = None,
        label_descriptions: Mapping[str, str] | None = None,
        column: int | str | None = None,
        word_column: int | str | None = None,
        scheme: Scheme | None = None,
        comments: bool | None = None,
        shots: int | None = None,
        delimiter: str = "_",
        score: Literal["mean", "sum"] = "sum",
        chat: bool = False,
        system_instruction: str | None = None,
        **model_arguments: Any,
    ) -> None:
        reader_options = {"column": column, "word_column": word_column, "scheme": scheme, "comments": comments}
        # These two calls only validate the arguments.
        TaggingOptions.merge_layers({"structured": reader_options})
        TaggingOptions.merge_layers({"structured": {"delimiter": delimiter, "score": score}})
        descriptions = _parse_descriptions(label_descriptions)
        if isinstance(examples, str | Path):
            candidates = load_tagged_sentences(Path(examples), column, word_column, scheme=scheme, comments=comments)
            shots = DEFAULT_NUM_FEWSHOT if shots is None else shots
        else:
            candidates = _parse_examples(examples, scheme)
        if not candidates and not labels:
            names = list(descriptions)
            labels = build_bio_labels([name for name in names if name != OUTSIDE]) if scheme == "spans" else names
        tag_set = TagSet(*_build_label_set(candidates, labels, scheme), delimiter, score)
        self._tag_set = replace(tag_set, instruction=format_label_descriptions(tag_set, descriptions))
        validate_count("shots", shots)
        is_sampled = shots is not None and shots < len(candidates)
        # The seed has the format of `TaggingTaskData.get_demonstrations`: few-shot seed 0, run 0.
        self._fewshot_examples = tuple(
            islice(sample_demonstrations(candidates, "0 0"), shots) if is_sampled else candidates
        )

        self._session = create_session(model, chat, system_instruction, model_arguments)
        self._method = TaggingScoringMethod(self._session.prompt_formatter)

    def tag(self, sentences: Iterable[Words]) -> list[TaggedSentence]:
        return list(self.stream(sentences))

    def stream(self, sentences: Iterable[Words]) -> Iterator[TaggedSentence]:
        """Tag `sentences` lazily, 1,000 at a time, so that the input can have any size."""
        for batch in batch_inputs(sentences):
            requests = [TaggingRequest(self._tag_set, self._fewshot_examples, parse_words(words)) for words in batch]
            results = self._session.score_requests(self._method, [request for request in requests if request.words])
            for request in requests:
                tagging = results[request] if request.words else Tagging([], [], 0, 0, 0)
                yield self._build_tagged_sentence(request.words, tagging)

    def tag_text(self, texts: Iterable[str]) -> list[TaggedText]:
        """Split each of `texts` into sentences and words, and return its entities and tags with character offsets."""
        return list(self.stream_text(texts))

    def stream_text(self, texts: Iterable[str]) -> Iterator[TaggedText]:
        """Run `tag_text` lazily, on 1,000 of `texts` at a time."""
        for batch in batch_inputs(texts):
            if invalid_texts := [text for text in batch if not isinstance(text, str)]:
                raise UserError(f"Each text must be a string, not {reprlib.repr(invalid_texts[0])}.")
            segmentations = [segment_text(text) for text in batch]
            tagged_sentences = self._tag_ranges(
                (text, ranges) for text, sentences in zip(batch, segmentations, strict=True) for ranges in sentences
            )
            for text, segmentation in zip(batch, segmentations, strict=True):
                sentences = list(islice(tagged_sentences, len(segmentation)))
                yield build_tagged_text(text, sentences, self._tag_set.is_bio)

    def _tag_ranges(self, sentences: Iterable[tuple[str, list[CharRange]]]) -> Iterator[list[TaggedWord]]:
        """Tag `sentences`, each of which is a text and the offsets of the sentence's words in it."""
        for batch in batch_inputs(sentences):
            tagged = self.tag([text[start:end] for start, end in ranges] for text, ranges in batch)
            for (_, ranges), sentence, logprobs in zip(batch, tagged, self._compute_logprobs(tagged), strict=True):
                columns = zip(sentence.words, sentence.tags, ranges, logprobs, strict=True)
                yield [TaggedWord(word, tag, *offsets, math.exp(logprob)) for word, tag, offsets, logprob in columns]

    def _compute_logprobs(self, sentences: Sequence[TaggedSentence]) -> list[list[float]]:
        """Return the summed log-probability of each tag. A mean is no probability, so those tags are scored again."""
        if self._tag_set.score == "sum":
            return [sentence.scores for sentence in sentences]
        requests = [
            TaggingRequest(self._tag_set, self._fewshot_examples, tuple(sentence.words), tuple(sentence.tags))
            for sentence in sentences
        ]
        results = self._session.score_requests(self._method, requests)
        return [results[request].logprobs for request in requests]

    def _build_tagged_sentence(self, words: Sequence[str], tagging: Tagging) -> TaggedSentence:
        spans = find_spans(tagging.tags) if self._tag_set.is_bio else []
        entities = [Entity(*span, " ".join(words[span.start : span.stop])) for span in spans]
        return TaggedSentence(list(words), list(tagging.tags), list(tagging.scores), entities, tagging.shots)


def parse_words(sentence: Words) -> tuple[str, ...]:
    """Return the words of `sentence`. Reject an invalid word, or more than `MAX_WORDS` words."""
    words = tuple(sentence.split() if isinstance(sentence, str) else sentence)
    if len(words) > MAX_WORDS:
        raise UserError(f"A sentence has {len(words):,} words, and the limit is {MAX_WORDS:,}. Split it.")
    for word in words:
        if not is_valid_word(word):
            raise UserError(f"A word or tag must be text on one line, not {word!r}.")
    return words


def _parse_tags(tags: Words) -> tuple[str, ...]:
    """Return `tags` without surrounding whitespace, and reject a tag that has nothing else."""
    return parse_words([tag.strip() for tag in parse_words(tags)])


def _parse_descriptions(label_descriptions: object) -> dict[str, str]:
    if label_descriptions is None:
        return {}
    if isinstance(label_descriptions, Mapping):
        descriptions = dict(label_descriptions)
        if all(isinstance(text, str) for item in descriptions.items() for text in item):
            return descriptions
    raise UserError(f"`label_descriptions` must map labels or span types to strings, but is {label_descriptions!r}.")


def _parse_examples(examples: Iterable[Example], scheme: Scheme | None) -> list[Sentence]:
    items: list[Any] = list(examples)
    if any(isinstance(item, Mapping) for item in items):
        if not all(isinstance(item, Mapping) for item in items):
            raise UserError("`examples` must be either all (words, tags) pairs, or all dicts with `text` and `spans`.")
        items = [sentence for sentence, _ in read_span_records(enumerate(items, start=1), "Example") if sentence.words]
    for example_number, item in enumerate(items, start=1):
        if isinstance(item, str) or not isinstance(item, Sized) or len(item) != 2:
            raise UserError(
                f"Example {example_number} must be a pair of words and tags, or a dict with `text` and `spans`, "
                f"not {reprlib.repr(item)}."
            )
    sentences = [Sentence(parse_words(words), _parse_tags(tags)) for words, tags in items]
    for example_number, (words, tags) in enumerate(sentences, start=1):
        if not 0 < len(words) == len(tags):
            raise UserError(f"Example {example_number} has {len(words)} words and {len(tags)} tags.")
    return convert_tags(sentences, scheme, lambda _: "The examples")


def _build_label_set(
    examples: Sequence[Sentence], labels: Sequence[str] | None, scheme: Scheme | None
) -> tuple[tuple[str, ...], bool]:
    """Return the label set, and whether it is BIO. The order of `labels` is kept, since it breaks ties."""
    user_labels = tuple(dict.fromkeys(_parse_tags(labels or ())))
    label_sentences = convert_tags([Sentence(user_labels, user_labels)], scheme, lambda _: "`labels`")
    all_labels, is_bio = find_labels(label_sentences if user_labels else examples, scheme)
    if unknown_tags := {tag for example in examples for tag in example.tags} - set(all_labels):
        raise UserError(f"The examples have the tag `{min(unknown_tags)}`, which is not among `labels`.")
    if len(all_labels) < 2:
        raise UserError("A tagger needs at least two labels. Give more examples, or `labels`.")
    return tuple(dict.fromkeys([*filter(all_labels.__contains__, user_labels), *all_labels])), is_bio
