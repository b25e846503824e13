"""Selects the descriptions that a model scores for each label: questions, statements or the label's name."""

from collections.abc import Mapping

from lm_eval_structured.data.classification.label_config import LabelConfig, get_choice_names
from lm_eval_structured.methods.classification.schema import Example, Family, Mode, PromptName, QuestionSet
from lm_eval_structured.utils.errors import UserError


def build_question_set(
    labels: Mapping[str, LabelConfig],
    mode: Mode,
    examples: tuple[Example, ...],
    prompt: PromptName | None,
    group: str = "",
) -> QuestionSet:
    """Build the question set of `mode`. It has the statements too, since a task does not know the model's family."""
    if mode == "choice" and prompt not in (None, "default"):
        raise UserError(f"`{prompt}` is a format of Yes/No prompts, so it does not apply to choice mode.")
    questions = tuple(question for _, question in select_descriptions(labels, mode))
    statements = tuple(statement for config in labels.values() for statement in config.statements)
    return QuestionSet(questions, examples, prompt, group, statements)


def select_descriptions(labels: Mapping[str, LabelConfig], mode: Mode, family: Family = "lm") -> list[tuple[str, str]]:
    """Return the (label, description) pair of each score that a text gets in `mode` from a model of `family`."""
    if mode == "choice":
        if len(labels) < 2:
            raise UserError(f"Choice mode needs at least two labels, but there is only `{next(iter(labels))}`.")
        return list(get_choice_names(labels).items())
    if family == "lm":
        return [(label, question) for label, config in labels.items() for question in config.questions]
    return [(label, statement) for label, config in labels.items() for statement in config.statements]
