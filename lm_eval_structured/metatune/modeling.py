"""Loading and saving of the model to train, and the computation of its Yes/No logits."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.models.auto import modeling_auto

from lm_eval_structured.engine.backends.cpu.onednn import build_training_patches
from lm_eval_structured.engine.model_utils import (
    YES_NO_CLASS_NAMES,
    is_yes_no_encoder,
    pad_sequences,
    unwrap_peft_model,
)
from lm_eval_structured.engine.scorers.encoder_decoder import get_decoder_start_token_id
from lm_eval_structured.metatune.arguments import TrainingArguments
from lm_eval_structured.methods.classification.truncation import Prompt
from lm_eval_structured.prompting.formatter import ModelType, PromptFormatter
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.patching import Patch, apply_patches

_ADAPTER_DIRECTORY = "adapter"
_IGNORE_INDEX = -100
# Arbitrary token ids on which `_run_sliced_head` is compared with `_run_full_head`.
_VALIDATION_PROMPTS = [Prompt((11, 12, 13), ((21,), (22,))), Prompt((14, 15), ((23,), (21,)))]


def load_formatter(training_args: TrainingArguments) -> PromptFormatter:
    config = _load_pretrained(transformers.AutoConfig, training_args)
    max_length = training_args.max_length
    num_positions = getattr(config, "max_position_embeddings", max_length)
    if max_length > num_positions:
        raise UserError(f"--max-length is {max_length}, but {training_args.model} has only {num_positions} positions.")
    tokenizer = _load_pretrained(transformers.AutoTokenizer, training_args)
    return PromptFormatter.from_tokenizer(tokenizer, max_length, _get_model_type(config))


def load_model(training_args: TrainingArguments) -> Any:
    """Load the model in float32. New weights (an encoder's head, a LoRA adapter) are initialized from the seed."""
    config = _load_pretrained(transformers.AutoConfig, training_args)
    torch.manual_seed(training_args.seed)
    match _get_model_type(config):
        case "encoder-decoder":
            model = _load_pretrained(transformers.AutoModelForSeq2SeqLM, training_args, dtype=torch.float32)
        case "causal":
            model = _load_pretrained(transformers.AutoModelForCausalLM, training_args, dtype=torch.float32)
        case "encoder":
            model = _load_pretrained(
                transformers.AutoModelForSequenceClassification,
                training_args,
                dtype=torch.float32,
                id2label=dict(enumerate(YES_NO_CLASS_NAMES)),
                label2id={name: label_id for label_id, name in enumerate(YES_NO_CLASS_NAMES)},
                ignore_mismatched_sizes=True,
            )
            model.config.architectures = [type(model).__name__]
    return _add_lora_adapter(model, training_args.lora_rank) if training_args.lora_rank else model


def save_model(model: Any, formatter: PromptFormatter, directory: Path) -> list[Path]:
    """Save `model` and its tokenizer, and return the directories that contain weights.

    A LoRA adapter is saved in a subdirectory, and is also merged into the model that is saved in `directory`.
    """
    directories = [directory]
    if hasattr(model, "merge_and_unload"):
        directories.append(directory / _ADAPTER_DIRECTORY)
        model.save_pretrained(directory / _ADAPTER_DIRECTORY, save_embedding_layers=False)
        model = model.merge_and_unload()
    model.save_pretrained(directory)
    formatter.tokenizer.pretrained.save_pretrained(directory)
    return directories


def _load_pretrained(auto_class: Any, training_args: TrainingArguments, **kwargs: Any) -> Any:
    try:
        return auto_class.from_pretrained(training_args.model, revision=training_args.revision, **kwargs)
    except (OSError, ValueError) as error:
        raise UserError(f"Could not load the model {training_args.model}: {error}") from None


def _get_model_type(config: Any) -> ModelType:
    if config.is_encoder_decoder:
        return "encoder-decoder"
    is_masked_lm = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return "encoder" if is_masked_lm and not getattr(config, "is_decoder", False) else "causal"


def _add_lora_adapter(model: Any, rank: int) -> Any:
    import peft

    task_type = "SEQ_CLS" if is_yes_no_encoder(model.config) else None  # SEQ_CLS also trains the classification head.
    config = peft.LoraConfig(task_type=task_type, r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return peft.get_peft_model(model, config)


class YesNoModel(nn.Module):
    """A wrapper that maps prompts to Yes and No logits, for causal, encoder-decoder and encoder models."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        # Sparse embedding gradients avoid allocating a dense [vocab_size, hidden_size] gradient per micro-batch.
        embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding)]
        self._patches = [Patch(embedding, "sparse", True) for embedding in embeddings] + build_training_patches(model)
        self._is_encoder = is_yes_no_encoder(model.config)
        self._can_slice_head = not self._is_encoder and self._is_sliced_head_exact()

    def forward(self, prompts: Sequence[Prompt]) -> Tensor:
        """Return the Yes and No logits, of shape [prompts, 2]. Their difference is the score used in evaluation."""
        with apply_patches(self._patches):
            if self._is_encoder:
                logits = self.model(**self._build_inputs([prompt.tokens for prompt in prompts])).logits
                return logits.gather(1, self._stack_answer_ids(prompts)).float()
            if self._can_slice_head and all(len(answer) == 1 for prompt in prompts for answer in prompt.answers):
                return self._run_sliced_head(prompts)
            return self._run_full_head(prompts)

    def _run_sliced_head(self, prompts: Sequence[Prompt]) -> Tensor:
        """Compute the logits of single-token answers from only their rows of the LM head.

        The softmax denominator cancels in the difference between the two answers, so the other rows are not needed.
        """
        token_ids, answer_columns = self._stack_answer_ids(prompts).unique(return_inverse=True)
        inputs = self._build_inputs([prompt.tokens for prompt in prompts])
        if self.model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = self._pad_rows([[get_decoder_start_token_id(self.model)]] * len(prompts))
            positions = [0] * len(prompts)
        else:
            positions = [len(prompt.tokens) - 1 for prompt in prompts]
        lm_head = unwrap_peft_model(self.model).get_output_embeddings()
        with apply_patches([Patch(lm_head, "forward", partial(_project_onto_tokens, lm_head, token_ids))]):
            logits = self.model(**inputs, use_cache=False).logits
        return logits[range(len(prompts)), positions].gather(1, answer_columns).float()

    def _run_full_head(self, prompts: Sequence[Prompt]) -> Tensor:
        """Compute the log-probabilities of the answers over the full vocabulary, with one sequence per answer.

        The result has shape [prompts, 2]. This supports multi-token answers, and output layers that are more than a
        linear projection.
        """
        pairs = [(prompt.tokens, answer) for prompt in prompts for answer in prompt.answers]
        if self.model.config.is_encoder_decoder:
            inputs = self._build_inputs([tokens for tokens, _ in pairs])
            inputs["labels"] = self._pad_rows([answer for _, answer in pairs], _IGNORE_INDEX)
            start_positions = [0] * len(pairs)
        else:
            inputs = self._build_inputs([tokens + answer[:-1] for tokens, answer in pairs])
            start_positions = [len(tokens) - 1 for tokens, _ in pairs]
        logits = self.model(**inputs, use_cache=False).logits
        targets = [
            (row, start_positions[row] + offset, token_id)
            for row, (_, answer) in enumerate(pairs)
            for offset, token_id in enumerate(answer)
        ]
        rows, positions, token_ids = self._pad_rows(list(zip(*targets, strict=True)))
        losses = nn.functional.cross_entropy(logits[rows, positions].float(), token_ids, reduction="none")
        return losses.new_zeros(len(pairs)).index_add(0, rows, -losses).view(-1, 2)

    @torch.no_grad()
    def _is_sliced_head_exact(self) -> bool:
        """Return whether `_run_sliced_head` and `_run_full_head` give the same log-odds on `_VALIDATION_PROMPTS`."""
        self.model.eval()
        try:
            sliced, full = self._run_sliced_head(_VALIDATION_PROMPTS), self._run_full_head(_VALIDATION_PROMPTS)
            return torch.allclose(sliced.diff(), full.diff(), atol=1e-2)
        except RuntimeError, AttributeError:  # For example, BART adds a bias of shape [vocab_size] to the logits.
            return False

    def _build_inputs(self, sequences: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        inputs = {"input_ids": self._pad_rows(sequences)}
        # A causal model needs no mask, because no token attends to the padding on its right.
        if self._is_encoder or self.model.config.is_encoder_decoder:
            inputs["attention_mask"] = self._pad_rows([[1] * len(sequence) for sequence in sequences])
        return inputs

    def _stack_answer_ids(self, prompts: Sequence[Prompt]) -> Tensor:
        """Return the ids of single-token answers (class ids for an encoder), of shape [prompts, 2]."""
        return self._pad_rows([sum(prompt.answers, ()) for prompt in prompts])

    def _pad_rows(self, rows: Sequence[Sequence[int]], padding_value: int = 0) -> Tensor:
        return pad_sequences(rows, self.model.device, padding_value)


def _project_onto_tokens(lm_head: Any, token_ids: Tensor, hidden_states: Tensor) -> Tensor:
    """Return the logits of `token_ids` only. The gradient of `lm_head.weight` is sparse."""
    weight = nn.functional.embedding(token_ids, lm_head.weight, sparse=True)
    return nn.functional.linear(hidden_states, weight, None if lm_head.bias is None else lm_head.bias[token_ids])
