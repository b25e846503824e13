"""Loading and validation of a tagged file in any supported format."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, filterfalse
from pathlib import Path

from more_itertools import spy

from lm_eval_structured.data.bio import OUTSIDE, build_bio_labels, convert_to_bio
from lm_eval_structured.data.readers.conll import LocatedSentence, Sentence, read_conll
from lm_eval_structured.data.readers.conll_columns import Column
from lm_eval_structured.data.readers.records import RecordStream, open_records, read_token_lists
from lm_eval_structured.data.readers.span_records import is_span_record, read_span_records
from lm_eval_structured.data.tag_schemes import Scheme
from lm_eval_structured.data.tagging.tag_conversion import (
    convert_tags,
    reject_ambiguous_scheme,
    reject_suspected_header,
)
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import logger

MAX_WORDS = 2000  # per sentence
MAX_LABELS = 2000

_UNSPECIFIED = "_"  # CoNLL's marker for an empty field
_INVALID_FIELD = re.compile(r"\A\Z|[\r\n\x00]")


class TaggedFile:
    """The validated sentences of a file, with the line or row of each word for error messages.

    `unit` is the noun that precedes a position in those messages, such as "line" or "row".
    """

    def __init__(self, file: Path, unit: str, located_sentences: Sequence[LocatedSentence]) -> None:
        self._location_prefix = f"{file}, {unit}"
        self._located_sentences = located_sentences
        self.sentences = [sentence for sentence, _ in located_sentences if sentence.words]
        if not self.sentences:
            raise UserError(f"{self._location_prefix} 1: the file has no sentences.")
        if num_empty := len(located_sentences) - len(self.sentences):
            logger.warning("%s: skipped %d row(s) with no words.", file, num_empty)
        self._check_lengths()
        self._check_words()
        self._check_tags()

    def locate_word(self, word: str) -> str:
        """Return the file and the line or row of the first occurrence of `word`."""
        return next(
            f"{self._location_prefix} {line_numbers[words.index(word)]}"
            for (words, _), line_numbers in self._located_sentences
            if word in words
        )

    def locate_tag(self, tag: str) -> str:
        """Return the file and the line or row of the first occurrence of `tag`."""
        return next(
            f"{self._location_prefix} {line_numbers[tags.index(tag)]}"
            for (_, tags), line_numbers in self._located_sentences
            if tag in tags
        )

    def _check_lengths(self) -> None:
        for _, line_numbers in self._located_sentences:
            if len(line_numbers) > MAX_WORDS:
                raise UserError(
                    f"{self._location_prefix} {line_numbers[0]}: this sentence has {len(line_numbers):,} words, "
                    f"and the limit is {MAX_WORDS:,}. Split it. In a CoNLL file, an empty line ends each sentence."
                )

    def _check_words(self) -> None:
        counts = Counter(chain.from_iterable(sentence.words for sentence in self.sentences))
        if invalid_words := list(filterfalse(is_valid_word, counts)):
            word = invalid_words[0]
            raise UserError(f"{self.locate_word(word)}: the word {word!r} is empty, or is not text on one line.")
        if 2 * counts[_UNSPECIFIED] > counts.total():
            location = self.locate_word(_UNSPECIFIED)
            raise UserError(f"{location}: most words are `_`, so the text is withheld and there is nothing to tag.")

    def _check_tags(self) -> None:
        tags = list(dict.fromkeys(chain.from_iterable(sentence.tags for sentence in self.sentences)))
        advice = "Is the option `column` right?"
        if invalid_tags := list(filter(_INVALID_FIELD.search, tags)):
            tag = invalid_tags[0]
            raise UserError(f"{self.locate_tag(tag)}: the tag {tag!r} is empty, or is not text on one line.")
        if tags == [_UNSPECIFIED]:
            raise UserError(f"{self.locate_tag(_UNSPECIFIED)}: every tag is `_`. {advice}")
        if all(len(tag) > 2 and tag[0] == tag[-1] == '"' for tag in tags):
            raise UserError(f"{self.locate_tag(tags[0])}: every tag is in quotation marks. Save it without them.")
        if len(tags) > MAX_LABELS:
            tag = tags[MAX_LABELS]
            raise UserError(f"{self.locate_tag(tag)}: `{tag}` exceeds the limit of {MAX_LABELS:,} labels. {advice}")


def read_tagged_file(
    file: Path,
    column: Column | None = None,
    word_column: Column | None = None,
    label_names: Sequence[str] = (),
    is_conllu: bool | None = None,
    comments: bool | None = None,
    skips_empty_words: bool = False,
) -> TaggedFile:
    """Read and validate `file`, without converting its tags."""
    if records := open_records(file):
        return TaggedFile(file, records.unit, list(_read_records(file, records, column, word_column, label_names)))
    sentences = read_conll(file, column, word_column, is_conllu, comments)
    return TaggedFile(file, "line", list(map(_drop_empty_words, sentences)) if skips_empty_words else sentences)


def _read_records(
    file: Path, records: RecordStream, column: Column | None, word_column: Column | None, label_names: Sequence[str]
) -> Iterator[LocatedSentence]:
    """Read `records` as raw texts with spans, or as lists of words and tags, depending on the first record."""
    first_rows, rows = spy(records.rows)
    if first_rows and is_span_record(first_rows[0][1], column, word_column):
        return read_span_records(rows, f"{file}, {records.unit}", column, word_column, label_names)
    return read_token_lists(file, records._replace(rows=rows), column, word_column, label_names)


def _drop_empty_words(located: LocatedSentence) -> LocatedSentence:
    (words, tags), line_numbers = located
    sentence = Sentence(tuple(compress(words, words)), tuple(compress(tags, words)))
    return LocatedSentence(sentence, tuple(compress(line_numbers, words)))


def load_tagged_sentences(
    file: Path,
    column: Column | None = None,
    word_column: Column | None = None,
    label_names: Sequence[str] = (),
    scheme: Scheme | None = None,
    comments: bool | None = None,
) -> list[Sentence]:
    """Read CoNLL-U, CoNLL columns, JSON Lines or Parquet, and convert spans in any notation to BIO."""
    tagged = read_tagged_file(file, column, word_column, label_names, comments=comments)
    if scheme is None:
        reject_suspected_header(tagged.sentences, tagged.locate_tag)
        reject_ambiguous_scheme(tagged.sentences, tagged.locate_tag)
    return convert_tags(tagged.sentences, scheme, tagged.locate_tag)


def is_valid_word(word: object) -> bool:
    """Return whether `word` is a non-empty string on one line. It may consist of whitespace."""
    return isinstance(word, str) and not _INVALID_FIELD.search(word)


def convert_sentences_to_bio(sentences: Iterable[Sentence]) -> list[Sentence]:
    return [Sentence(words, convert_to_bio(tags)) for words, tags in sentences]


def find_labels(sentences: Iterable[Sentence], scheme: Scheme | None = None) -> tuple[tuple[str, ...], bool]:
    """Return the sorted labels of `sentences`, and whether they are BIO. Each span type gets both `B-` and `I-`."""
    tags = {tag for sentence in sentences for tag in sentence.tags}
    span_types = sorted({tag[2:] for tag in tags - {OUTSIDE}})
    is_bio = scheme != "plain" and bool(span_types) and tags <= set(build_bio_labels(span_types))
    labels = build_bio_labels(span_types) if is_bio else tuple(sorted(tags))
    if len(labels) > MAX_LABELS:
        raise UserError(f"The sentences need {len(labels):,} labels, and the limit is {MAX_LABELS:,}.")
    return labels, is_bio
