"""Tokenizes ` word_LABEL` for every label, with the tokens that it has inside the complete prompt."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from lm_eval_structured.data.bio import can_follow
from lm_eval_structured.methods.tagging.label_trie import LabelTries
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.prompting.formatter import PromptFormatter
from lm_eval_structured.scoring.token_tree import Tokens
from lm_eval_structured.utils.errors import UserError

_TEXTS_PER_CALL = 20_000  # bounds the memory of one tokenizer call


class WordTokens(NamedTuple):
    """The tokens that one word adds to the `Tagged:` line, for each possible label."""

    num_rollback_tokens: int  # the preceding tokens that are replaced because they merge with the word (token healing)
    common_prefix: Tokens  # the common token prefix of ` word_` and of every ` word_LABEL`
    unlabeled_suffix: Tokens  # the rest of ` word_`
    source_suffix: Tokens  # what follows `common_prefix` in an encoder's input; empty for a causal model
    label_tokens: tuple[Tokens, ...]  # the rest of each ` word_LABEL`
    trie_id: int  # the ID of the trie of the label tokens that are scored
    max_length: int  # the number of tokens that the word adds with its longest label


class WordEncoder:
    """Tokenizes words with the labels of one tag set, and caches the results."""

    def __init__(self, formatter: PromptFormatter, tag_set: TagSet) -> None:
        if formatter.model_type == "encoder":
            raise UserError("An encoder with a Yes/No head cannot tag words. Use a `zsc` task, or another model.")
        self.tag_set = tag_set
        self.tries = LabelTries(len(tag_set.labels))
        # [previous label, label]. The last row is for the start of a sentence.
        self.allowed_transitions = np.array(
            [
                [not tag_set.is_bio or can_follow(label, previous) for label in tag_set.labels]
                for previous in (*tag_set.labels, None)
            ]
        )
        self._formatter = formatter
        self._tokenizer = tokenizer = formatter.tokenizer
        self._can_merge_with_next_word = [bool(tokenizer.get_boundary_text(name)) for name in tag_set.names]
        self._words: dict[tuple[str, str], WordTokens] = {}
        self._unknown_words: set[str] = set()
        self._label_tokens: dict[tuple[Tokens, ...], tuple[Tokens, ...]] = {}  # interned: most words have the same
        self._trie_ids: dict[tuple[Tokens, ...], int] = {}
        self._decoder_targets = None
        if formatter.model_type == "encoder-decoder":
            self._decoder_targets = tuple(tokenizer.encode([tokenizer.escape(name) for name in tag_set.names]))

    @property
    def num_cached_words(self) -> int:
        return len(self._words)

    def encode_word(self, boundary_text: str, word: str) -> WordTokens:
        """Return the tokens of `word` after `boundary_text`, the text whose tokens the word can change."""
        if (boundary_text, word) not in self._words:
            self._encode_batch(boundary_text, [word])
        return self._words[boundary_text, word]

    def cache_words(self, words: Iterable[str]) -> None:
        """Tokenize all new `words`, with no boundary text, in batched calls."""
        new_words = [word for word in dict.fromkeys(words) if ("", word) not in self._words]
        for batch in batched(new_words, _TEXTS_PER_CALL // len(self.tag_set.labels) + 1, strict=False):
            self._encode_batch("", batch)

    def get_scored_tokens(self, word: WordTokens, label: int) -> Tokens:
        """Return the tokens that are scored for `label` after `word`."""
        return (self._decoder_targets or word.label_tokens)[label]

    def get_boundary_text(self, previous_boundary_text: str, word: str, label: int) -> str:
        """Return the text after tagging `word` with `label` whose tokens the next word can change."""
        if not self._can_merge_with_next_word[label]:
            return ""
        text = previous_boundary_text + self._format_item(word, self.tag_set.names[label])
        return self._tokenizer.get_boundary_text(text)

    def count_unknown_words(self, words: Sequence[str]) -> int:
        """Count the `words` that have an unknown token. They must have been cached."""
        return sum(map(self._unknown_words.__contains__, words))

    def _format_item(self, word: str, name: str) -> str:
        return self._tokenizer.escape(self.tag_set.format_item(word, name))

    def _encode_batch(self, boundary_text: str, words: Sequence[str]) -> None:
        tokenizer, names = self._tokenizer, self.tag_set.names
        encodings = tokenizer.encode_continuations(
            [
                (boundary_text, self._format_item(word, ""), [self._format_item(word, name) for name in names])
                for word in words
            ]
        )
        for word, (num_rollback_tokens, common_prefix, suffix, label_tokens) in zip(words, encodings, strict=True):
            self._words[boundary_text, word] = WordTokens(
                num_rollback_tokens=num_rollback_tokens,
                common_prefix=common_prefix,
                unlabeled_suffix=suffix,
                source_suffix=suffix + self._formatter.eos_token_ids if self._decoder_targets else (),
                label_tokens=self._label_tokens.setdefault(label_tokens, label_tokens),
                trie_id=self._get_trie_id(self._decoder_targets or label_tokens),
                max_length=len(common_prefix) + max(map(len, label_tokens)) - num_rollback_tokens,
            )
        if boundary_text:
            return
        if not self.tag_set.includes_words:
            encodings = tokenizer.encode_continuations([("", tokenizer.escape(f" {word}"), ()) for word in words])
        unknown_token_id = tokenizer.pretrained.unk_token_id
        for word, encoding in zip(words, encodings, strict=True):
            if unknown_token_id in encoding.common_prefix + encoding.text_suffix:
                self._unknown_words.add(word)

    def _get_trie_id(self, label_tokens: tuple[Tokens, ...]) -> int:
        if label_tokens not in self._trie_ids:
            token_counts = None
            if self.tag_set.score == "mean":  # the mean's denominator excludes whitespace-only tokens
                decode = self._tokenizer.decode
                token_counts = [sum(bool(decode([token]).strip()) for token in tokens) for tokens in label_tokens]
            self._trie_ids[label_tokens] = self.tries.add_trie(label_tokens, token_counts)
        return self._trie_ids[label_tokens]
