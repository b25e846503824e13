"""Tokenizes the (context, continuation) pairs of log-likelihood requests by the rules of the harness's `hf` backend."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lm_eval_structured.prompting.tokenizer import Tokenizer, encode_texts
from lm_eval_structured.scoring.token_tree import Tokens, count_common_tokens


class EncodedPair(NamedTuple):
    context: Tokens
    continuation: Tokens
    is_merged: bool  # a token spans the end of the context; it starts `continuation`, while `hf` leaves it unscored


class PairEncoder:
    def __init__(self, tokenizer: Tokenizer, prefix_token_id: int, add_bos_token: bool | None) -> None:
        """`prefix_token_id` stands for an empty context. With `add_bos_token=None`, the tokenizer decides."""
        self._tokenizer = tokenizer
        self._prefix = (prefix_token_id,)
        self._prefix_text = tokenizer.pretrained.decode(prefix_token_id)
        self._options = {} if add_bos_token is None else {"add_special_tokens": add_bos_token}

    def encode_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[EncodedPair]:
        """Encode `pairs`. Trailing whitespace of a context belongs to its continuation."""
        pairs = [(stripped := context.rstrip(), context[len(stripped) :] + suffix) for context, suffix in pairs]
        contexts = self._encode_prompts(context for context, _ in pairs if context)
        # Where no token can span the boundary, a context is encoded once, and not again with each continuation.
        can_split = [
            bool(context) and self._tokenizer.can_split(context, contexts[context], suffix) for context, suffix in pairs
        ]
        suffixes = list({suffix: None for (_, suffix), is_split in zip(pairs, can_split, strict=True) if is_split})
        suffix_tokens = dict(zip(suffixes, self._tokenizer.encode_after_word(suffixes), strict=True))
        joined_tokens = self._encode_prompts(
            context + suffix
            for (context, suffix), is_split in zip(pairs, can_split, strict=True)
            if context and not is_split
        )
        contextless = [suffix for context, suffix in pairs if not context]
        contextless_tokens = iter(encode_texts(self._tokenizer.pretrained, contextless, add_special_tokens=False))
        results = []
        for (context, suffix), is_split in zip(pairs, can_split, strict=True):
            if is_split:
                results.append(EncodedPair(contexts[context], suffix_tokens[suffix], False))
            elif context:
                results.append(self._split_tokens(contexts[context], joined_tokens[context + suffix], suffix))
            else:
                results.append(self._add_prefix_context(next(contextless_tokens)))
        return results

    def _encode_prompts(self, texts: Iterable[str]) -> dict[str, Tokens]:
        """Encode `texts` with special tokens, except those that start with the prefix token already."""
        distinct = dict.fromkeys(texts)
        prefixed = [text for text in distinct if text.startswith(self._prefix_text)]
        others = [text for text in distinct if not text.startswith(self._prefix_text)]
        pretrained = self._tokenizer.pretrained
        encodings = encode_texts(pretrained, prefixed, add_special_tokens=False)
        encodings += encode_texts(pretrained, others, **self._options)
        return dict(zip(prefixed + others, encodings, strict=True))

    def _split_tokens(self, context: Tokens, tokens: Tokens, continuation_text: str) -> EncodedPair:
        """Split `tokens`, which encode context and continuation together, at their first difference from `context`."""
        if not continuation_text:
            return EncodedPair(context, (), False)
        split = min(count_common_tokens(context, tokens), len(tokens) - 1)
        return EncodedPair(tokens[:split] or self._prefix, tokens[split:], split < len(context))

    def _add_prefix_context(self, tokens: Tokens) -> EncodedPair:
        return EncodedPair(self._prefix, tokens[1:] if tokens[:1] == self._prefix else tokens, False)
