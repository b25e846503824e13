"""Tokenizes parts of a prompt separately, with the same result as tokenizing the complete prompt."""

import copy
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lm_eval_structured.scoring.token_tree import Tokens, count_common_tokens

_ESCAPE = "\ufdd0"  # a Unicode noncharacter, put before a special token's string to have it encoded as literal text
_SPACE_SYMBOLS = "Ġ▁ "  # the ways in which vocabularies represent a space

# Maps a tokenizer to its added token ids and its cross-word characters, which precede a space inside some token.
_vocabulary_scans: WeakKeyDictionary[Any, tuple[set[int], set[str]]] = WeakKeyDictionary()


class ContinuationTokens(NamedTuple):
    """The tokens of a text and of its alternative continuations, such as ` word_` and each ` word_LABEL`."""

    num_rollback_tokens: int  # preceding tokens that merge with the text, and so must be removed (token healing)
    common_prefix: Tokens  # the common token prefix of the text and all its continuations
    text_suffix: Tokens  # the tokens of the text alone after `common_prefix`
    suffixes: tuple[Tokens, ...]  # the tokens of each continuation after `common_prefix`; each has at least one


def is_mistral_common(pretrained: Any) -> bool:
    """Return whether `pretrained` wraps `mistral-common`, which encodes a special token's string as literal text."""
    return any(cls.__name__ == "MistralCommonBackend" for cls in type(pretrained).__mro__)


def encode_texts(pretrained: Any, texts: Sequence[str], **options: bool) -> list[Tokens]:
    """Return the token ids that the transformers tokenizer `pretrained` gives each of `texts` with `options`."""
    if not texts:
        return []
    # For an unmodified Rust tokenizer, transformers encodes the first text, which applies `options` to the backend.
    # The backend encodes the other texts directly, without the offsets and Python objects that transformers builds.
    encode_method = getattr(pretrained, "_encode_plus", None)
    is_unmodified = getattr(encode_method, "__qualname__", "") == "TokenizersBackend._encode_plus"
    wrapper_texts, backend_texts = (texts[:1], texts[1:]) if is_unmodified else (texts, [])
    rows = pretrained(list(wrapper_texts), return_attention_mask=False, verbose=False, **options)["input_ids"]
    if backend_texts:
        add_special_tokens = options.get("add_special_tokens", True)
        encodings = pretrained.backend_tokenizer.encode_batch_fast(backend_texts, add_special_tokens=add_special_tokens)
        rows += [encoding.ids for encoding in encodings]
    return list(map(tuple, rows))


class Tokenizer:
    """Wraps a transformers tokenizer. A special token's string encodes to that token unless `escape` has marked it."""

    def __init__(self, pretrained: Any) -> None:
        self.pretrained = pretrained
        self._is_mistral_common = is_mistral_common(pretrained)
        added_tokens = () if self._is_mistral_common else pretrained.added_tokens_decoder.values()
        special_tokens = {*pretrained.all_special_tokens, *(token.content for token in added_tokens if token.special)}
        alternatives = "|".join(map(re.escape, sorted(special_tokens, key=len, reverse=True))) or "(?!)"
        self._special_pattern = re.compile(alternatives)
        self._before_special_pattern = re.compile(f"(?={alternatives})")
        self._unescaped_special_pattern = re.compile(f"(?<!{_ESCAPE})(?:{alternatives})")
        self._special_ids = set(pretrained.convert_tokens_to_ids(list(special_tokens))) - {pretrained.unk_token_id}
        self._added_token_ids = set(() if self._is_mistral_common else pretrained.added_tokens_decoder)
        self._cross_word_characters = self._get_cross_word_characters()
        # A character that stands in for the preceding word, and never merges with the space after it.
        self._dummy_prefix = next(character for character in "0aZ§\u0663" if not self._can_merge_with_space(character))
        self._num_dummy_tokens = len(self._encode_raw([self._dummy_prefix])[0])

    def escape(self, text: str) -> str:
        """Mark every special token's string in `text`, so that `encode` treats it as literal text."""
        return self._before_special_pattern.sub(_ESCAPE, text) if self._special_pattern.search(text) else text

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Encode `texts` that start a prompt. No special token is added."""
        encodings = zip(texts, self._encode_raw(texts), strict=True)
        return [self._encode_escaped(text) if _ESCAPE in text else tokens for text, tokens in encodings]

    def encode_after_word(self, texts: Sequence[str]) -> list[Tokens]:
        """Encode `texts` that follow a word and start with a space.

        Many tokenizers treat the start of their input differently, so each text is encoded after a dummy prefix.
        """
        encodings = self.encode([self._dummy_prefix + text for text in texts])
        return [tokens[self._num_dummy_tokens :] for tokens in encodings]

    def encode_continuations(self, items: Sequence[tuple[str, str, Sequence[str]]]) -> list[ContinuationTokens]:
        """Encode (boundary text, text, continuations) triples in one tokenizer call.

        Each text starts with a space, and each continuation starts with its text. The boundary text is the result of
        `get_boundary_text` for the part of the prompt that precedes the text.
        """
        boundaries = list(dict.fromkeys(boundary for boundary, _, _ in items))
        texts = [boundary + variant for boundary, text, continuations in items for variant in (text, *continuations)]
        encodings = iter(self.encode_after_word(boundaries + texts))
        tokens_by_boundary = dict(zip(boundaries, encodings, strict=False))
        results = []
        for boundary, _, continuations in items:
            text_tokens, *continuation_tokens = sequences = list(islice(encodings, 1 + len(continuations)))
            num_common = len(text_tokens)
            if continuation_tokens:
                num_common = count_common_tokens(min(sequences), max(sequences))
                num_common = min(num_common, min(map(len, continuation_tokens)) - 1)
            boundary_tokens = tokens_by_boundary[boundary]
            num_kept = count_common_tokens(boundary_tokens, text_tokens[:num_common])
            num_rollback_tokens = len(boundary_tokens) - num_kept
            common_prefix, text_suffix = text_tokens[num_kept:num_common], text_tokens[num_common:]
            suffixes = tuple([tokens[num_common:] for tokens in continuation_tokens])
            results.append(ContinuationTokens(num_rollback_tokens, common_prefix, text_suffix, suffixes))
        return results

    def can_split(self, text: str, tokens: Tokens, continuation: str) -> bool:
        """Return whether `text + continuation` encodes to `text`'s `tokens`, followed by `encode_after_word`'s."""
        if not continuation.startswith(" ") or continuation.isspace() or _ESCAPE in continuation:
            return False
        if not tokens or self._is_mistral_common or self.pretrained.split_special_tokens:
            return False
        # An added token may absorb the space after it, or be a special token that the tokenizer appended.
        return tokens[-1] not in self._added_token_ids and not self._can_merge_with_space(text[-1])

    def get_boundary_text(self, text: str) -> str:
        """Return the last words of `text` whose tokens can change when another word is appended.

        The result is empty for most tokenizers, since none of their tokens spans two words.
        """
        start = len(text)
        while start > 0 and self._can_merge_with_space(text[start - 1]):
            start = max(text.rfind(" ", 0, start - 1), 0)
        return text[start:]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.pretrained.decode(list(tokens), clean_up_tokenization_spaces=False)

    def _encode_raw(self, texts: Sequence[str], is_literal: bool = False) -> list[Tokens]:
        """Encode `texts` without handling escapes. If `is_literal`, special tokens' strings are ordinary text."""
        if self._is_mistral_common:
            return [self._encode_with_mistral_common(text, is_literal) for text in texts]
        pretrained = self._literal_tokenizer if is_literal else self.pretrained
        return encode_texts(pretrained, texts, add_special_tokens=False, split_special_tokens=is_literal)

    @cached_property
    def _literal_tokenizer(self) -> Any:
        """A private copy: `split_special_tokens` changes the state of a tokenizer, which other threads may use."""
        return copy.deepcopy(self.pretrained)

    def _encode_with_mistral_common(self, text: str, is_literal: bool) -> Tokens:
        encode = self.pretrained.tokenizer.instruct_tokenizer.tokenizer.encode
        token_ids: list[int] = []
        start = 0
        if not is_literal:
            for match in self._special_pattern.finditer(text):
                token_ids += encode(text[start : match.start()], bos=False, eos=False)
                token_ids.append(self.pretrained.convert_tokens_to_ids(match[0]))
                start = match.end()
        return (*token_ids, *encode(text[start:], bos=False, eos=False))

    def _encode_escaped(self, text: str) -> Tokens:
        """Encode `text`. The span from its first escaped word to the next unescaped special token is literal text."""
        escape_offset = text.index(_ESCAPE)
        spans = [match.span() for match in self._unescaped_special_pattern.finditer(text)]
        start = max([0, text.rfind(" ", 0, escape_offset), *(end for _, end in spans if end <= escape_offset)])
        stop = min([len(text), *(begin for begin, _ in spans if begin > escape_offset)])
        before, after = self.encode([text[:start], text[stop:]])
        return before + self._encode_literal(text[start:stop].replace(_ESCAPE, ""), has_prefix=start > 0) + after

    def _encode_literal(self, text: str, has_prefix: bool) -> Tokens:
        """Encode `text` without any special token. `has_prefix` says whether other text precedes it in the prompt."""
        if has_prefix:
            tokens = self._encode_raw([self._dummy_prefix + text], is_literal=True)[0][self._num_dummy_tokens :]
        else:
            [tokens] = self._encode_raw([text], is_literal=True)
        token_ids: list[int] = []
        for token in tokens:
            if token in self._special_ids and len(token_text := self.decode([token])) > 1:
                # T5's vocabulary also has `</s>` as an ordinary token, so the string is encoded in two parts.
                token_ids += self._encode_literal(token_text[:1], has_prefix=True)
                token_ids += self._encode_literal(token_text[1:], has_prefix=True)
            else:
                token_ids.append(token)
        return tuple(token_ids)

    def _get_cross_word_characters(self) -> set[str]:
        """Return `_find_cross_word_characters()`, which is cached until the tokenizer gains tokens."""
        cached = _vocabulary_scans.get(self.pretrained)
        if cached is None or cached[0] != self._added_token_ids:
            cached = _vocabulary_scans[self.pretrained] = self._added_token_ids, self._find_cross_word_characters()
        return cached[1]

    def _find_cross_word_characters(self) -> set[str]:
        """Return the characters that precede a space inside any token of the vocabulary."""
        vocabulary = self.pretrained.get_vocab()
        inner_space = re.compile(f"[^{_SPACE_SYMBOLS}][{_SPACE_SYMBOLS}]")
        candidate_ids = [vocabulary[token] for token in filter(inner_space.search, vocabulary)]
        return {character for token_id in candidate_ids for character in re.findall(r"(\S) ", self.decode([token_id]))}

    def _can_merge_with_space(self, character: str) -> bool:
        # A token that starts inside a multi-byte character decodes to U+FFFD.
        characters = self._cross_word_characters
        return character in characters or ("\ufffd" in characters and not character.isascii())
