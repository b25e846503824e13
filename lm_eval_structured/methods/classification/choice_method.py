"""The method for `zsc.mode=choice`, which scores the name of every label after one prompt."""

from typing import Any

from lm_eval_structured.methods.classification.choice_prompt_builder import ChoicePromptBuilder
from lm_eval_structured.methods.classification.schema import ClassificationRequest, DescriptionScores
from lm_eval_structured.methods.classification.scoring_method import ClassificationScoringMethod


class ChoiceScoringMethod(ClassificationScoringMethod):
    """Scores the labels' names. In the token tree, all texts share the list of labels, and all names share a text."""

    prompt_builder_type = ChoicePromptBuilder

    def get_model_metadata(self, request: ClassificationRequest) -> dict[str, Any]:
        return super().get_model_metadata(request) | {"prompt": "default"}  # the Yes/No formats do not apply

    def _count_answers(self, request: ClassificationRequest) -> tuple[int, int]:
        return 1, len(request.question_set.questions)

    def _build_result(self, request: ClassificationRequest, logprobs: list[float]) -> DescriptionScores:
        return DescriptionScores(logprobs, self.get_num_fewshot(request), self._is_truncated(request))
