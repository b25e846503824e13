"""The data-parallel optimizer step of meta-tuning."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from accelerate import Accelerator
from transformers import get_linear_schedule_with_warmup

from lm_eval_structured.engine.backends.training import configure_allocator, get_overhead_tokens
from lm_eval_structured.metatune.arguments import TrainingArguments
from lm_eval_structured.metatune.modeling import YesNoModel
from lm_eval_structured.methods.classification.prompt_builder import ClassificationPromptBuilder
from lm_eval_structured.methods.classification.schema import Example, QuestionSet
from lm_eval_structured.methods.classification.truncation import Prompt
from lm_eval_structured.prompting.formatter import PromptFormatter


class Trainer:
    """A model with its optimizer and learning rate schedule.

    `accumulation` sets gradient accumulation: a micro-batch has at most
    ceil(batch_size / num_processes / accumulation) examples.
    """

    def __init__(
        self,
        model: Any,
        formatter: PromptFormatter,
        training_args: TrainingArguments,
        accelerator: Accelerator,
        accumulation: int = 1,
    ) -> None:
        configure_allocator(accelerator.device)
        self._seed = training_args.seed
        self._accelerator = accelerator
        self._overhead_tokens = get_overhead_tokens(accelerator.device)
        self._max_micro_batch_size = math.ceil(training_args.batch_size / accelerator.num_processes / accumulation)
        self._get_prompt_builder = lru_cache(2048)(
            lambda question: create_prompt_builder(question, formatter, training_args)
        )
        yes_no_model = YesNoModel(model.to(accelerator.device)).train(training_args.dropout)
        self._parameters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        for parameter in self._parameters.values():
            # A preallocated gradient stays dense when sparse embedding gradients are accumulated into it.
            parameter.grad = torch.zeros_like(parameter)
        optimizer = _create_optimizer(self._parameters, training_args)
        self._lr_scheduler = get_linear_schedule_with_warmup(optimizer, training_args.warmup_steps, training_args.steps)
        self._model, self._optimizer = accelerator.prepare(yes_no_model, optimizer)

    @property
    def learning_rate(self) -> float:
        return self._lr_scheduler.get_last_lr()[0]

    def run_step(self, step: int, batch: Sequence[Example]) -> float:
        """Run optimizer step number `step` on `batch`, the examples of all processes, and return their mean loss."""
        accelerator = self._accelerator
        # Seeding each step makes dropout reproducible without an RNG state in the checkpoint.
        torch.manual_seed(random.Random(f"{self._seed} {step} {accelerator.process_index}").getrandbits(63))
        local_batch = batch[accelerator.process_index :: accelerator.num_processes]
        prompts = list(map(self.encode_prompt, local_batch))
        targets = torch.tensor([0 if example.is_yes else 1 for example in local_batch], device=accelerator.device)
        lengths = [len(prompt.tokens) for prompt in prompts]
        micro_batches = split_into_micro_batches(lengths, self._max_micro_batch_size, self._overhead_tokens)
        local_loss = torch.zeros((), device=accelerator.device)
        for indices in micro_batches:
            with nullcontext() if indices is micro_batches[-1] else accelerator.no_sync(self._model):
                logits = self._model([prompts[index] for index in indices])
                loss = torch.nn.functional.cross_entropy(logits, targets[indices], reduction="sum") / len(batch)
                accelerator.backward(loss * accelerator.num_processes)  # DDP divides gradients by `num_processes`.
            local_loss += loss.detach()
        self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=False)
        self._lr_scheduler.step()
        return accelerator.reduce(local_loss, "sum").item()

    def encode_prompt(self, example: Example) -> Prompt:
        return self._get_prompt_builder(example.question).encode_truncated_prompts(example.text)[0]

    def has_finite_weights(self) -> bool:
        return all(parameter.isfinite().all() for parameter in self._parameters.values())

    def get_state(self) -> dict[str, Any]:
        """Return the training state. Its keys are part of the checkpoint format."""
        scaler = self._accelerator.scaler
        return {
            "weights": {name: parameter.detach() for name, parameter in self._parameters.items()},
            "optimizer": self._optimizer.state_dict(),
            "schedule": self._lr_scheduler.state_dict(),
            "scaler": scaler.state_dict() if scaler else None,
        }

    @torch.no_grad()
    def load_state(self, state: dict[str, Any]) -> None:
        for name, parameter in self._parameters.items():
            parameter.copy_(state["weights"][name])
        self._optimizer.load_state_dict(state["optimizer"])
        self._lr_scheduler.load_state_dict(state["schedule"])
        if self._accelerator.scaler and state["scaler"]:
            self._accelerator.scaler.load_state_dict(state["scaler"])


def create_prompt_builder(
    question: str, formatter: PromptFormatter, training_args: TrainingArguments
) -> ClassificationPromptBuilder:
    """Return the prompt builder for `question`. Evaluation uses the same class, so the prompts are identical."""
    return ClassificationPromptBuilder(formatter, QuestionSet((question,), prompt=training_args.prompt))


def split_into_micro_batches(lengths: Sequence[int], max_size: int, overhead_tokens: int) -> list[list[int]]:
    """Partition the indices of `lengths` into micro-batches of at most `max_size` sequences, at minimum total cost.

    The cost of a micro-batch is `overhead_tokens` plus its number of tokens after padding.
    """
    sorted_indices = sorted(range(len(lengths)), key=lengths.__getitem__)
    # solutions[n] has the minimum cost of the n shortest sequences, and the start of their last micro-batch.
    solutions = [(0, 0)]
    for stop, index in enumerate(sorted_indices, start=1):
        candidates = (
            (solutions[start][0] + overhead_tokens + (stop - start) * lengths[index], start)
            for start in range(max(0, stop - max_size), stop)
        )
        solutions.append(min(candidates))
    micro_batches, stop = [], len(sorted_indices)
    while stop:
        _, start = solutions[stop]
        micro_batches.append(sorted_indices[start:stop])
        stop = start
    return micro_batches


def _create_optimizer(parameters: dict[str, Any], training_args: TrainingArguments) -> torch.optim.Optimizer:
    """Create AdamW, with no weight decay on biases and normalization weights."""
    decay_parameters: list[torch.Tensor] = []
    no_decay_parameters: list[torch.Tensor] = []
    for name, parameter in parameters.items():
        if parameter.ndim < 2 or "bias" in name:
            no_decay_parameters.append(parameter)
        else:
            decay_parameters.append(parameter)
    parameter_groups = [
        {"params": decay_parameters, "weight_decay": training_args.weight_decay},
        {"params": no_decay_parameters, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(parameter_groups, lr=training_args.learning_rate, fused=True)
