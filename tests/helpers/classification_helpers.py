"""Inputs, a reference implementation and assertions that the classification tests share."""

import oracle
from runners import load_task, run_requests

from lm_eval_structured.data.classification.splits import load_training_texts
from lm_eval_structured.methods.classification.schema import ClassificationRequest, Example, QuestionSet
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod

QUESTIONS = ("Is the ferry late?", "Is the coffee very strong?", "Did Tomas leave?")
EXAMPLES = (Example("The bridge held .", "Did it hold?", True), Example("Tomas left", "Is this about bees?", False))
TEXTS = ["The train from Vienna was late .", "", "a </s> b<s>", "He smiled\n", "  Two  divers"]


def classify_texts(lm, texts=TEXTS, examples=(), prompt="default", **settings):
    question_set = QuestionSet(QUESTIONS, examples, prompt)
    return run_requests(
        lm, [ClassificationRequest(question_set, text) for text in texts], ClassificationScoringMethod, **settings
    )


def format_reference_prompt(text, question, prompt="default", examples=()):
    yes, no = get_reference_answers(prompt)
    fewshot_prefix = "".join(
        f"{format_reference_prompt(*example[:2], prompt)} {yes if example.is_yes else no}\n\n" for example in examples
    )
    if prompt == "unifiedqa":
        return fewshot_prefix + f"{question} \\n {text}".lower()
    return f"{fewshot_prefix}{text}\nAnswer Yes or No.\nQuestion: {question}\nAnswer:"


def get_reference_answers(prompt):
    return ("yes", "no") if prompt == "unifiedqa" else ("Yes", "No")


def compute_reference_score(model, tokenizer, text, prompt="default", is_chat=False):
    def encode_text(text):
        return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not is_chat)

    if model.config.is_encoder_decoder:
        context, answers = (
            [*encode_text(text), tokenizer.eos_token_id],
            list(map(encode_text, get_reference_answers(prompt))),
        )
    else:
        sequences = [encode_text(text + ("" if is_chat else " ") + answer) for answer in get_reference_answers(prompt)]
        context = oracle.find_common_prefix([encode_text(text), *sequences])
        answers = [sequence[len(context) :] for sequence in sequences]
    yes, no = (oracle.compute_loglikelihood(model, context, answer) for answer in answers)
    return yes - no


def assert_examples_are_valid(name):
    """Assert that the few-shot examples of the task `name` are balanced, correctly labeled and not evaluated."""
    task_data = load_task(name).task_data
    examples = task_data.get_question_set(12, seed=3).examples
    assert (
        examples[:5] == task_data.get_question_set(5, seed=3).examples != task_data.get_question_set(5, seed=4).examples
    )
    assert [sum(example.is_yes for example in examples[:count]) for count in (2, 6, 12)] == [1, 3, 6]
    assert len({example.text for example in examples} - {text.text for text in task_data.texts}) == 12
    labels = {text.text: text.labels for text in load_training_texts(name, task_data.dataset_config, [])}
    label_by_question = {question: label for label, question in task_data.descriptions}
    assert all((label_by_question[question] in labels[text]) == is_yes for text, question, is_yes in examples)
