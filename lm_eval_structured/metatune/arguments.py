"""The arguments of a meta-tuning run."""

from dataclasses import dataclass

from lm_eval_structured.methods.classification.schema import PromptName


@dataclass(frozen=True)
class TrainingArguments:
    """The arguments that determine the trained weights. The defaults are those of Zhong et al.

    The field names are stored in `meta_tuning.json`, `run.json` and `experiment.json`.
    """

    model: str
    revision: str | None = None
    prompt: PromptName = "unifiedqa"
    steps: int = 5000
    batch_size: int = 32  # The total over all processes and micro-batches.
    learning_rate: float = 1e-5
    weight_decay: float = 0.01
    warmup_steps: int = 100
    max_length: int = 128
    lora_rank: int | None = None
    dropout: bool = True
    seed: int = 0


@dataclass(frozen=True)
class RuntimeArguments:
    """The arguments that may change when a run is resumed."""

    mixed_precision: str | None = None
    accumulation: int = 1  # Gradient accumulation: the per-process batch size over the maximum micro-batch size.
    checkpoint_steps: int = 500
    on_cpu: bool = False
