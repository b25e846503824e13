"""The evaluation sentences that a scan searches for, and the text normalization that the matchers share."""

import re
import string
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from lm_eval_structured.data.readers.conll import read_conllu_texts
from lm_eval_structured.utils.errors import UserError, find_closest_match

if TYPE_CHECKING:
    from lm_eval_structured.tasks.tagging import TaggingTaskData

MAX_BYTES_PER_WORD = 512  # the maximum mean distance between the words of a match
_MIN_BYTES_PER_WORD = 3  # a target needs this many bytes of normalized text for each of `min_words`

# The UTF-8 bytes of typographic quotes, dashes, ellipses and spaces are deleted wherever they occur. That also alters
# other characters with these bytes, but identically in the sentence and in the corpus.
_TYPOGRAPHY = "\u00a0\u00ab\u00bb\u2009\u2010\u2011\u2013\u2014\u2018\u2019\u201c\u201d\u201e\u2026\u202f"
IGNORED_BYTES = bytes(byte for byte in range(128) if not chr(byte).isalnum()) + _TYPOGRAPHY.encode()
_LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_SPAN_PREFIX = re.compile(rb"[BELSU]-(?<!\w..)")

MatchForm = Literal["running text", "one word a line"]


class Target(NamedTuple):
    """An evaluation sentence."""

    index_in_split: int
    words: tuple[str, ...]
    tags: tuple[str, ...]
    text: str = ""  # the untokenized text, if the corpus has it: French `du` for the words `de le`
    task: str = ""  # the name of the task that evaluates the sentence

    def is_long_enough(self, min_words: int) -> bool:
        """Return whether the sentence has `min_words` words and enough letters to be distinctive.

        Sentences such as `Yes .` and `1 - 0 2 - 1 3` occur in any corpus by chance.
        """
        words = [normalize_text(word.encode()) for word in self.words if any(map(str.isalnum, word))]
        return len(words) >= min_words and sum(map(len, words)) >= _MIN_BYTES_PER_WORD * min_words

    @property
    def max_span_bytes(self) -> int:
        return MAX_BYTES_PER_WORD * len(self.words)

    @property
    def first_alphanumeric_index(self) -> int:
        """The index of the first word that has a letter or digit."""
        return next(index for index, word in enumerate(self.words) if normalize_text(word.encode()))


class SentenceMatch(NamedTuple):
    """An occurrence of a target in a block."""

    target_index: int  # an index into `ScanConfig.targets`
    start: int  # the block offset of the first letter or digit, whatever the `form`
    form: MatchForm
    has_gold_tags: bool


def normalize_text(text: bytes) -> bytes:
    """Keep only letters and digits, in lower case, so that `Don't.` and its tokenized form `Do n't .` are equal."""
    return text.translate(_LOWER_CASE, IGNORED_BYTES)


def list_unicode_forms(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the distinct spellings of `texts`: as given, and in the Unicode forms NFC and NFD."""
    composed = tuple(unicodedata.normalize("NFC", text) for text in texts)
    decomposed = tuple(unicodedata.normalize("NFD", text) for text in texts)
    return list(dict.fromkeys([tuple(texts), composed, decomposed]))


def normalize_span_prefixes(tags: bytes) -> bytes:
    """Replace every span prefix in `tags` with `I-`, so that IOB1, BIO, BIOES and BILOU are equal."""
    return _SPAN_PREFIX.sub(b"I-", tags) if b"-" in tags else tags


def has_subsequence(fields: list[bytes], expected: list[bytes]) -> bool:
    """Return whether `expected` is a contiguous subsequence of `fields`."""
    return b" %b " % b" ".join(expected) in b" %b " % b" ".join(fields)


def load_tasks(name: str, metadata: Mapping[str, Any]) -> list[TaggingTaskData]:
    """Load the tagging tasks of `name`, which is a built-in task or group, or the path of a task's YAML file."""
    # Deferred: worker processes import this module, and load no task.
    from lm_eval_structured.config.built_in_tasks import BuiltInTasks
    from lm_eval_structured.config.task_registry import is_tagging_task, read_task_config
    from lm_eval_structured.tasks.tagging import load_tagging_task_data

    built_in, file = BuiltInTasks(), Path(name).expanduser()
    configs: list[Mapping[str, Any]]
    if name in built_in.configs or name in built_in.groups:
        configs = [built_in.configs[task] for task in built_in.iterate_tasks(name)]
    elif file.is_file():
        configs = [read_task_config(file)]
    else:
        suggestion = find_closest_match(name, [*built_in.groups, *built_in.configs])
        raise UserError(f"`{name}` is neither a tagging task nor a YAML file. Did you mean `{suggestion}`?")
    if not all(map(is_tagging_task, configs)):
        raise UserError(f"{name} is neither a tagging task nor a built-in group of tagging tasks.")
    return [load_tagging_task_data({**config, "metadata": {**config["metadata"], **metadata}}) for config in configs]


def build_targets(task_data: TaggingTaskData) -> list[Target]:
    """Return the evaluation sentences of `task_data` in index order."""
    texts: dict[tuple[str, ...], str] = {}
    for file in task_data.files:
        if file.suffix == ".conllu":
            texts |= read_conllu_texts(file)
    targets = []
    for index, (words, tags) in sorted(task_data.sentences.items()):
        # Drop whitespace-only words, which cannot occur among the whitespace-separated fields of a corpus line.
        is_field = [bool(word.strip(string.whitespace)) for word in words]
        field_words, field_tags = tuple(compress(words, is_field)), tuple(compress(tags, is_field))
        targets.append(Target(index, field_words, field_tags, texts.get(words, ""), task_data.name))
    return targets
