"""Session creation and input batching for `Tagger` and `Classifier`."""

from collections.abc import Iterable, Iterator
from itertools import batched
from numbers import Integral
from typing import TYPE_CHECKING, Any

from lm_eval_structured.utils.errors import UserError

if TYPE_CHECKING:
    from lm_eval_structured.harness.adapters.session import Session

BATCH_SIZE = 1000  # the number of inputs that `Tagger.stream` and `Classifier.stream` read at a time
DEFAULT_NUM_FEWSHOT = 10  # the number of few-shot examples that are sampled from a file


def create_session(model: Any, chat: bool, system_instruction: str | None, model_arguments: dict[str, Any]) -> Session:
    # Deferred, so that invalid arguments are rejected before torch is imported.
    from lm_eval_structured.harness.adapters.session import Session

    return Session(model, chat, system_instruction, model_arguments)


def validate_count(name: str, value: object) -> None:
    """Reject the `value` of the argument `name` unless it is None or a non-negative integer."""
    if value is None:
        return
    if not isinstance(value, Integral):
        raise UserError(f"`{name}` must be an integer, but is {value!r}.")
    if int(value) < 0:
        raise UserError(f"`{name}` cannot be negative, but is {value}.")


def batch_inputs[Item](items: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
    if isinstance(items, str):
        raise UserError("Pass a list of texts, not a string, which would be read character by character.")
    return batched(items, BATCH_SIZE, strict=False)
