"""A model's prompt settings (special tokens, maximum length, chat template), and the formatter of scoring prompts.

*Meta-tuning* is fine-tuning on Yes/No questions about texts, as `lm-eval-structured meta-tune` does.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from lm_eval_structured.prompting.tokenizer import Tokenizer
from lm_eval_structured.scoring.token_tree import Tokens
from lm_eval_structured.utils.errors import UserError

type Message = dict[str, str]
type ModelType = Literal["causal", "encoder-decoder", "encoder"]

# Both are Unicode noncharacters, which ordinary text does not contain.
PLACEHOLDER = "\ufdd1"  # marks where a prompt template takes its input
_END_MARKER = "\ufdd2"  # ends the last turn, so that a chat template neither drops nor trims that turn
REASONING_TAGS = {"<think>": "</think>", "<seed:think>": "</seed:think>", "[THINK]": "[/THINK]"}


class Turn(NamedTuple):
    """A user message and the assistant's response. The field names are the chat roles."""

    user: str
    assistant: str


class Delimiters(NamedTuple):
    """The strings that join turns when no chat template does."""

    prefix: str  # before the first turn
    target_delimiter: str  # between a user message and its response
    fewshot_delimiter: str  # between turns

    def join_turns(self, turns: Sequence[Turn]) -> str:
        return self.fewshot_delimiter.join(map(self.target_delimiter.join, turns))


@dataclass(frozen=True, kw_only=True)
class PromptConfig:
    """The settings that determine a model's prompts, for both scoring and generation."""

    max_length: int  # the context window, in tokens
    model_type: ModelType = "causal"
    tokenizer: Tokenizer | None = None  # None for an API whose tokenizer is unknown
    bos_token_ids: Tokens = ()  # the BOS token, if any
    default_bos_token_ids: Tokens = ()  # the BOS token, if lm-eval would add it too; otherwise empty
    eos_token_ids: Tokens = ()  # appended to an encoder's input
    # Applies the chat template. For scoring, it leaves the last message open. For generation, it starts the
    # assistant's turn, or returns the messages if an API applies the template itself.
    render_chat: Callable[[list[Message]], Any] | None = None
    system_instruction: str | None = None
    is_multiturn: bool = True  # whether each few-shot example is a separate chat turn
    tuned_prompt: str | None = None  # the name of the Yes/No prompt format that the model was meta-tuned on
    groups_seen: Collection[str] = ()  # the similarity groups (sets of related datasets) in its meta-tuning data

    @classmethod
    def from_tokenizer(
        cls, pretrained: Any, max_length: int, model_type: ModelType, add_bos_token: bool | None = None
    ) -> Self:
        """Create a config with the special tokens of the transformers tokenizer `pretrained`, and no chat template."""
        if model_type == "encoder":
            bos_token_ids = default_bos_token_ids = _convert_to_token_ids(pretrained.cls_token_id)
            eos_token_ids = _convert_to_token_ids(pretrained.sep_token_id)
        else:
            bos_token_ids = () if add_bos_token is False else _convert_to_token_ids(pretrained.bos_token_id)
            is_bos_default = add_bos_token or pretrained.encode("a")[:1] == [pretrained.bos_token_id]
            default_bos_token_ids = bos_token_ids if is_bos_default else ()
            eos_token_ids = () if model_type == "causal" else _convert_to_token_ids(pretrained.eos_token_id)
        return cls(
            max_length=max_length,
            model_type=model_type,
            tokenizer=Tokenizer(pretrained),
            bos_token_ids=bos_token_ids,
            default_bos_token_ids=default_bos_token_ids,
            eos_token_ids=eos_token_ids,
        )

    def format_text(self, turns: Sequence[Turn], delimiters: Delimiters) -> str:
        """Format the system instruction and `turns` without a chat template."""
        return (self.system_instruction or "") + delimiters.prefix + delimiters.join_turns(turns)

    def format_messages(self, examples: Sequence[Turn], last_turn: Turn, delimiters: Delimiters) -> list[Message]:
        """Return the chat messages. Unless `is_multiturn` is set, `examples` become part of the last user message."""
        if examples and not self.is_multiturn:
            user_message = delimiters.join_turns(examples) + delimiters.fewshot_delimiter + last_turn.user
            examples, last_turn = [], Turn(user_message, last_turn.assistant)
        messages = [{"role": "system", "content": self.system_instruction}] if self.system_instruction else []
        for turn in [*examples, last_turn]:
            messages += [{"role": role, "content": content} for role, content in turn._asdict().items()]
        return messages


@dataclass(frozen=True, kw_only=True)
class PromptFormatter(PromptConfig):
    """Formats and tokenizes prompts whose continuations are scored."""

    tokenizer: Tokenizer = field()  # `field()` removes the inherited default: scoring requires a tokenizer

    def render_template(
        self, examples: Sequence[Turn], last_turn: Turn, delimiters: Delimiters, instruction: str = ""
    ) -> list[str]:
        """Render the prompt, and split it at each PLACEHOLDER of `last_turn.user`.

        The last part ends with `last_turn.assistant`, so the model continues the assistant's response. `instruction`
        precedes the first user message.
        """
        escape = self.tokenizer.escape
        examples = [Turn(escape(user), escape(assistant)) for user, assistant in examples]
        marked_turn = Turn(last_turn.user, last_turn.assistant + _END_MARKER)
        turns = prepend_instruction(escape(instruction), [*examples, marked_turn])
        if self.render_chat is None:
            text = self.format_text(turns, delimiters)
        else:
            text = self.render_chat(self.format_messages(turns[:-1], turns[-1], delimiters))
        num_placeholders = last_turn.user.count(PLACEHOLDER)
        *parts, suffix = text.rsplit(PLACEHOLDER, num_placeholders)
        if len(parts) < num_placeholders or not suffix.endswith(marked_turn.assistant):
            raise UserError(
                "The chat template modifies the last user or assistant message, so the assistant's response cannot "
                "be continued. Run without the chat template."
            )
        return [*parts, _close_reasoning_block(suffix.removesuffix(marked_turn.assistant)) + last_turn.assistant]

    def encode_prefixes(self, texts: Sequence[str]) -> list[Tokens]:
        """Encode `texts` that start a prompt. Prepend `bos_token_ids` unless a text already starts with them."""
        bos = self.bos_token_ids
        return [tokens if tokens[: len(bos)] == bos else bos + tokens for tokens in self.tokenizer.encode(texts)]


def prepend_instruction(instruction: str, turns: Sequence[Turn]) -> list[Turn]:
    """Return `turns` with `instruction` at the start of the first user message."""
    return [Turn(instruction + turns[0].user, turns[0].assistant), *turns[1:]]


def _convert_to_token_ids(token_id: int | None) -> Tokens:
    return () if token_id is None else (token_id,)


def find_open_reasoning_tag(text: str) -> str:
    """Return the start tag of a reasoning block that `text` does not close, or an empty string."""
    return next((tag for tag, end_tag in REASONING_TAGS.items() if text.rfind(tag) > text.rfind(end_tag)), "")


def _close_reasoning_block(text: str) -> str:
    tag = find_open_reasoning_tag(text)
    return f"{text}{REASONING_TAGS[tag]}\n\n" if tag else text
