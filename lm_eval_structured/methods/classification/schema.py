"""The request and result types of classification. Their field names and order are stored in logs and signatures."""

from typing import Literal, NamedTuple

PromptName = Literal["default", "unifiedqa"]
Mode = Literal["score", "choice", "generate"]
# A language model reads questions or the labels' names. The other model families read statements.
Family = Literal["lm", "nli", "embedding", "reranker"]


class Example(NamedTuple):
    """A few-shot example: a text, a question about it, and the correct answer."""

    text: str
    question: str  # in choice mode, the name of the text's label
    is_yes: bool


class QuestionSet(NamedTuple):
    """The questions and prompt settings that all texts of a dataset share."""

    questions: tuple[str, ...]  # the questions of all labels, or in choice mode their names
    examples: tuple[Example, ...] = ()
    prompt: PromptName | None = None  # None selects the format that the model was meta-tuned on, or else "default"
    group: str = ""  # the dataset's similarity group
    statements: tuple[str, ...] = ()  # the statements of all labels


class ClassificationRequest(NamedTuple):
    question_set: QuestionSet
    text: str


class DescriptionScores(NamedTuple):
    """The result of scoring the statements, or the labels' names, for one text."""

    scores: list[float]
    shots: int
    is_truncated: bool


class Answers(NamedTuple):
    """The result of scoring the questions about one text."""

    scores: list[float]  # for each question: the log-probability of Yes minus that of No
    masses: list[float]  # for each question: the probability of Yes plus that of No
    shots: int  # the number of few-shot examples after truncation
    is_truncated: bool  # whether the end of the text was dropped


class GeneratedAnswers(NamedTuple):
    """The result of generating the answers for one text."""

    scores: list[int]  # for each question: 1 for Yes, -1 for No, 0 for a completion that says neither
    replies: list[str]  # for each question: the completion
    shots: int
    is_truncated: bool
