"""Examples per second of meta-tuning, compared with a reference transformers loop on the same batches."""

import argparse
from dataclasses import replace
from typing import Any

import torch
from accelerate import Accelerator
from common import time_call
from transformers import get_linear_schedule_with_warmup

from lm_eval_structured.metatune.arguments import TrainingArguments
from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.metatune.modeling import load_formatter, load_model
from lm_eval_structured.metatune.sampler import draw_examples
from lm_eval_structured.metatune.trainer import Trainer
from lm_eval_structured.metatune.training_data import TrainingData

BATCH_SIZE = 32


class ReferenceTrainer:
    """A training loop that pads to `max_length` and computes all logits. It receives encoded prompts."""

    def __init__(self, training_args: TrainingArguments, device: torch.device) -> None:
        self.training_args, self.device = training_args, device
        self.model = load_model(training_args).to(device).train(training_args.dropout)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), training_args.learning_rate, fused=True)
        self.schedule = get_linear_schedule_with_warmup(self.optimizer, training_args.warmup_steps, training_args.steps)

    def run_step(self, prompts: list[Any], is_yes: list[bool]) -> float:
        max_length, rows = self.training_args.max_length, range(len(prompts))
        tokens = torch.tensor([[*prompt.tokens, *[0] * (max_length - len(prompt.tokens))] for prompt in prompts])
        lengths = torch.tensor([len(prompt.tokens) for prompt in prompts])
        inputs = {"input_ids": tokens, "attention_mask": (torch.arange(max_length) < lengths[:, None]).long()}
        if self.model.config.is_encoder_decoder:
            inputs["decoder_input_ids"], lengths = tokens[:, :1] * 0, lengths * 0 + 1
        logits = self.model(**{name: value.to(self.device) for name, value in inputs.items()}).logits
        if logits.ndim == 3:
            logits = logits[rows, lengths - 1]
        (yes,), (no,) = prompts[0].answers
        loss = torch.nn.functional.cross_entropy(logits[:, [no, yes]], torch.tensor(is_yes).long().to(self.device))
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return loss.item()


def time_trainers(
    training_args: TrainingArguments, batches: list[Any], accelerator: Accelerator
) -> tuple[float, float, float]:
    """Return the seconds of `Trainer` and of `ReferenceTrainer` without the first step, and the max loss difference."""
    trainer = Trainer(load_model(training_args), load_formatter(training_args), training_args, accelerator)
    reference, timings, reference_timings = ReferenceTrainer(training_args, accelerator.device), [], []
    for step, batch in enumerate(batches, start=1):
        timings.append(time_call(trainer.run_step, step, batch))
        reference_timings.append(
            time_call(
                reference.run_step, list(map(trainer.encode_prompt, batch)), [example.is_yes for example in batch]
            )
        )
    max_difference = max(
        abs(loss - expected) for (_, loss), (_, expected) in zip(timings, reference_timings, strict=True)
    )
    return (
        sum(seconds for seconds, _ in timings[1:]),
        sum(seconds for seconds, _ in reference_timings[1:]),
        max_difference,
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["google-t5/t5-small"])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    accelerator = Accelerator(cpu=options.device == "cpu")
    examples = draw_examples(
        TrainingData(DatasetSelection()).collect_descriptions([]), BATCH_SIZE * (options.steps + 1), seed=0
    )
    batches = [examples[start : start + BATCH_SIZE] for start in range(0, len(examples), BATCH_SIZE)]
    for model in options.models:
        training_args = TrainingArguments(model, warmup_steps=0, learning_rate=1e-4)
        seconds, reference_seconds, _ = time_trainers(training_args, batches, accelerator)
        *_, max_difference = time_trainers(replace(training_args, dropout=False), batches[:3], accelerator)
        print(
            f"meta-tune {model}: {BATCH_SIZE * options.steps / seconds:.1f} examples/s; "
            f"reference loop {BATCH_SIZE * options.steps / reference_seconds:.1f} "
            f"({reference_seconds / seconds:.2f}x); "
            f"with dropout off, three steps' losses differ by at most {max_difference:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
