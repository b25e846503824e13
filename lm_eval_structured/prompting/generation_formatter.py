"""Formats prompts for free generation, and strips reasoning from completions."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from lm_eval_structured.prompting.formatter import (
    REASONING_TAGS,
    Delimiters,
    Message,
    PromptConfig,
    Turn,
    find_open_reasoning_tag,
    prepend_instruction,
)

CHAT_EXTRA_TOKENS = 64  # for the prose or code fence that a chat model puts around its answer
REASONING_EXTRA_TOKENS = 4096  # added to the token limit when an empty chat completion is retried
_TEMPLATE_TOKENS_PER_MESSAGE = 8  # an estimate, for a chat template that an API applies

# gpt-oss generates `<|channel|>analysis<|message|>...<|end|><|start|>assistant<|channel|>final<|message|>ANSWER`.
# Most backends drop the special tokens, which leaves `analysis...assistantfinalANSWER`.
_CHANNEL_TOKENS = re.compile(r"<\|(?:start|channel|message|end|return|constrain)\|>")
_CHANNEL_PROMPT_END = "<|start|>assistant"
_FINAL_CHANNEL = "assistantfinal"


class GenerationRequest(NamedTuple):
    prompt: str | list[Message]  # messages are for an API that applies the chat template itself
    max_gen_toks: int  # the number of tokens that the longest valid answer needs
    remaining_tokens: int  # the number of tokens that can be generated within `max_length`


class Completion(NamedTuple):
    text: str  # without reasoning
    is_cut_off: bool | None  # whether generation stopped at the token limit; None if there is no tokenizer to tell


class GenerationFormatter(PromptConfig):
    """Builds generation requests, and parses their completions. It also works without a tokenizer."""

    def build_request(
        self,
        examples: Sequence[Turn],
        last_turn: Turn,
        delimiters: Delimiters,
        max_gen_toks: int,
        chat_instruction: str = "",
    ) -> GenerationRequest:
        """Build the request that generates the response of `last_turn`, after the few-shot `examples`.

        With a chat template, `chat_instruction` precedes the first user message, and the model generates the entire
        response. Without one, the model continues `last_turn.assistant`.
        """
        prompt: str | list[Message]
        turns = [*examples, last_turn]
        if self.render_chat is None:
            prompt = self._bos_text + self.format_text(turns, delimiters).removesuffix(" ")
        else:
            turns = prepend_instruction(chat_instruction, turns)
            prompt = self.render_chat(self.format_messages(turns[:-1], turns[-1], delimiters)[:-1])
            max_gen_toks += CHAT_EXTRA_TOKENS
        remaining_tokens = self.max_length
        if self.model_type == "causal":
            remaining_tokens -= self._count_prompt_tokens(prompt)
        return GenerationRequest(prompt, max_gen_toks, remaining_tokens)

    def is_within_max_length(self, request: GenerationRequest) -> bool:
        """Return whether the prompt of `request` and its longest valid answer fit `max_length`."""
        return (
            request.max_gen_toks <= request.remaining_tokens
            and self._count_prompt_tokens(request.prompt) <= self.max_length
        )

    def count_max_tokens(self, text: str) -> int:
        """Count the tokens of `text`. Without a tokenizer, count its bytes, which are an upper bound."""
        if self.tokenizer is None:
            return len(text.encode())
        return len(self.tokenizer.encode([text])[0])

    def parse_completion(self, request: GenerationRequest, text: str, max_gen_toks: int) -> Completion:
        """Strip the reasoning from `text`, which was generated for `request` with a limit of `max_gen_toks` tokens."""
        is_cut_off = None if self.tokenizer is None else self.count_max_tokens(text) >= max_gen_toks - 1
        if self.render_chat and _has_channels(request.prompt, text):
            _, final_channel, text = f"assistant{_CHANNEL_TOKENS.sub('', text).lstrip()}".rpartition(_FINAL_CHANNEL)
            return Completion(text, is_cut_off) if final_channel else Completion("", is_cut_off=True)
        if is_cut_off and self.render_chat and isinstance(request.prompt, str):
            # Some chat templates end the prompt with the start tag of the reasoning block.
            text = find_open_reasoning_tag(request.prompt.rstrip()[-20:]) + text
        if find_open_reasoning_tag(text):
            return Completion("", is_cut_off=True)
        for end_tag in REASONING_TAGS.values():
            text = text.rpartition(end_tag)[2]
        return Completion(text, is_cut_off)

    @cached_property
    def _bos_text(self) -> str:
        return "" if self.tokenizer is None else self.tokenizer.pretrained.decode(list(self.bos_token_ids))

    def _count_prompt_tokens(self, prompt: str | list[Message]) -> int:
        """Estimate the length of `prompt`. Without a tokenizer return 0, so that the prompt is never truncated."""
        if self.tokenizer is None:
            return 0
        if isinstance(prompt, str):
            return self.count_max_tokens(prompt) + 1  # the backend may add a BOS or EOS token
        num_template_tokens = _TEMPLATE_TOKENS_PER_MESSAGE * len(prompt) + CHAT_EXTRA_TOKENS
        return sum(self.count_max_tokens(message["content"]) for message in prompt) + num_template_tokens


def _has_channels(prompt: str | list[Message], completion: str) -> bool:
    """Return whether `completion` starts with the name of a gpt-oss channel."""
    completion = completion.lstrip()
    if completion.startswith("<|channel|>"):
        return True
    if isinstance(prompt, str) and prompt.endswith(_CHANNEL_PROMPT_END):
        return completion.startswith(("analysis", "commentary", "final"))
    return completion.startswith("analysis") and _FINAL_CHANNEL in completion
