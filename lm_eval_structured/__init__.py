"""Exact and fast structured prompting for lm-evaluation-harness.

The import hook in `harness/startup.py` imports this package at interpreter startup, so its exports are lazy.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lm_eval_structured.api.classifier import Classification, Classifier
    from lm_eval_structured.api.tagged_text import TaggedText, TaggedWord, TextEntity
    from lm_eval_structured.api.tagger import Entity, TaggedSentence, Tagger
    from lm_eval_structured.api.training_evaluator import TrainingEvaluator

__all__ = [
    "Classification",
    "Classifier",
    "Entity",
    "TaggedSentence",
    "TaggedText",
    "TaggedWord",
    "Tagger",
    "TextEntity",
    "TrainingEvaluator",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lm_eval_structured.api import classifier, tagged_text, tagger, training_evaluator

    modules = classifier, tagged_text, tagger, training_evaluator
    return next(getattr(module, name) for module in modules if hasattr(module, name))
