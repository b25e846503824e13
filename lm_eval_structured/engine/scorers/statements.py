"""The scorers of NLI, embedding and reranker models, which score a statement against a text."""

import gc
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lm_eval_structured.engine.backends.selection import create_backend
from lm_eval_structured.engine.layer_specs import describe_linear, is_standard_linear
from lm_eval_structured.engine.model_utils import (
    get_forward_parameter_names,
    get_model_lock,
    has_replaced_forward,
    is_out_of_memory,
)
from lm_eval_structured.prompting.tokenizer import encode_texts
from lm_eval_structured.utils.arrays import split_rows
from lm_eval_structured.utils.errors import UserError, format_names
from lm_eval_structured.utils.log import logger
from lm_eval_structured.utils.patching import Patch, apply_patches

_ENTAILMENT_PREFIX = "entail"
_CONTRADICTION_PREFIXES = ("contradict", "not_entail", "not entail", "non_entail", "non-entail", "refute")
_SUPPORT_PREFIX = "support"  # the entailment label of fact verification models
_UNNAMED_LABEL = re.compile(r"(LABEL_)?\d+")
_MAX_PADDING_FRACTION = 0.04  # of one input, in a batch that already has the minimum size
_MIN_BATCH_FRACTION = 0.125  # of `max_num_batched_tokens`; smaller matrix products are limited by memory bandwidth


def compute_batch_size(lengths: np.ndarray, max_num_batched_tokens: int) -> int:
    """Return how many of the inputs, whose `lengths` are in descending order, form the next padded batch."""
    max_size = max_num_batched_tokens // lengths[0]
    num_similar = np.count_nonzero(lengths[:max_size] >= (1 - _MAX_PADDING_FRACTION) * lengths[0])
    return int(max(1, _MIN_BATCH_FRACTION * max_size, num_similar))


def has_entailment_label(config: Any) -> bool:
    return _find_label_id(config, _ENTAILMENT_PREFIX) is not None and config.num_labels > 1


def _find_nli_label_ids(config: Any) -> tuple[int, int]:
    """Return the ids of entailment and contradiction. Unnamed labels get those of transformers' zero-shot pipeline."""
    names = [str(name) for name in config.id2label.values()]
    entailment_id = _find_label_id(config, _ENTAILMENT_PREFIX)
    if entailment_id is None:
        entailment_id = _find_label_id(config, _SUPPORT_PREFIX)
    if entailment_id is None:
        if not all(map(_UNNAMED_LABEL.fullmatch, names)):
            raise UserError(
                f"scorer=nli cannot identify entailment among the labels {format_names(names)}. In `id2label` of the "
                "model's config.json, name one label `entailment` and one `contradiction`."
            )
        logger.warning("No label of the model is named `entailment`. Using the last label as entailment.")
        entailment_id = len(names) - 1
    contradiction_id = _find_label_id(config, _CONTRADICTION_PREFIXES)
    if contradiction_id is None:
        other_ids = sorted(config.id2label.keys() - {entailment_id}, reverse=entailment_id == 0)
        neutral_id = _find_label_id(config, "neutral")
        contradiction_id = next((label_id for label_id in other_ids if label_id != neutral_id), other_ids[0])
    return entailment_id, contradiction_id


def _find_label_id(config: Any, prefixes: str | tuple[str, ...]) -> int | None:
    labels = config.id2label or {}
    return next((label_id for label_id, label in labels.items() if str(label).lower().startswith(prefixes)), None)


class BatchingStatementScorer(ABC):
    """Runs a model's inputs in batches of similar length, with the backend's linear layers."""

    def __init__(self, model: Any, tokenizer: Any, autocast_dtype: torch.dtype | None) -> None:
        """`model` is the transformers model, which may be part of a sentence-transformers model."""
        self._model = model
        self._tokenizer = tokenizer
        self._autocast_dtype = autocast_dtype
        self._backend = backend = create_backend(model.device, model.dtype)
        with backend.report_compilation():
            self._patches = self._build_head_patches()
            if autocast_dtype is None:
                self._patches += backend.build_layer_patches(model, excluded=[patch.target for patch in self._patches])
        hidden_size = model.config.get_text_config().hidden_size
        limits = backend.compute_limits(hidden_size, {}, {model.device: backend.get_free_bytes(model.device)})
        self._max_num_batched_tokens = limits.max_num_batched_tokens

    def score_statements(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> list[list[float]]:
        """Return, for each index i, the score of `texts[i]` for each of `statements[i]`."""
        autocast = torch.autocast(self._model.device.type, self._autocast_dtype, self._autocast_dtype is not None)
        with get_model_lock(self._model), apply_patches(self._patches), torch.inference_mode(), autocast:
            scores = self._compute_scores(texts, statements)
        if not np.isfinite(scores).all():
            raise UserError("The model returned NaN scores. If it runs in float16, pass dtype=bfloat16 or float32.")
        return split_rows(scores.tolist(), np.array(list(map(len, statements))))

    @abstractmethod
    def _compute_scores(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> np.ndarray:
        """Return the concatenated rows of `score_statements`."""

    def _build_head_patches(self) -> list[Patch]:
        """Return the patches that make a classification head return float32, whatever its weights' dtype."""
        return [
            Patch(module, "forward", self._backend.build_lm_head(describe_linear(module)))
            for module in self._model.modules()
            if isinstance(module, nn.Linear)
            and module.out_features == self._model.config.num_labels
            and is_standard_linear(module)
            and not has_replaced_forward(module)
        ]

    def _count_tokens(self, texts: Sequence[str]) -> dict[str, int]:
        """Return the token count of each distinct text of `texts`, without special tokens."""
        distinct_texts = list(dict.fromkeys(texts))
        encodings = encode_texts(self._tokenizer, distinct_texts, add_special_tokens=False)
        return dict(zip(distinct_texts, map(len, encodings), strict=True))

    def _run_batches[Input](
        self, forward: Callable[[list[Input]], Tensor], inputs: Sequence[Input], lengths: Sequence[int]
    ) -> np.ndarray:
        """Return `forward`'s float32 row for each of `inputs`, whose token counts are `lengths`."""
        order = np.argsort(-np.array(lengths), kind="stable")
        sorted_lengths = np.maximum(1, lengths)[order]
        outputs, start = [], 0
        while start < len(order):
            length = int(sorted_lengths[start])
            indices = order[start : start + compute_batch_size(sorted_lengths[start:], self._max_num_batched_tokens)]
            try:
                outputs.append(forward([inputs[index] for index in indices]).float())
                start += len(indices)
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if len(indices) == 1:
                raise UserError(f"Out of memory for one input of {length} tokens. Reduce max_length.")
            gc.collect()
            self._max_num_batched_tokens = len(indices) * length // 2
            logger.warning("Out of memory: continuing with half the batch size.")
        return torch.cat(outputs).cpu().numpy()[np.argsort(order)]


class NLIScorer(BatchingStatementScorer):
    """Scores the entailment logit minus the contradiction logit, with the text as the premise."""

    def __init__(self, model: Any, tokenizer: Any, autocast_dtype: torch.dtype | None, max_length: int) -> None:
        super().__init__(model, tokenizer, autocast_dtype)
        self._max_length = max_length
        self._entailment_id, self._contradiction_id = _find_nli_label_ids(model.config)
        self._forward_arguments = {"use_cache": False} if "use_cache" in get_forward_parameter_names(model) else {}

    def _compute_scores(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> np.ndarray:
        pairs = [(text, statement) for text, row in zip(texts, statements, strict=True) for statement in row]
        encodings = self._tokenizer(
            pairs, truncation="only_first", max_length=self._max_length, split_special_tokens=True
        )
        inputs = [dict(zip(encodings, values, strict=True)) for values in zip(*encodings.values(), strict=True)]
        logits = self._run_batches(self._compute_logits, inputs, list(map(len, encodings["input_ids"])))
        return logits[:, self._entailment_id] - logits[:, self._contradiction_id]

    def _compute_logits(self, inputs: list[dict[str, list[int]]]) -> Tensor:
        batch = self._tokenizer.pad(inputs, padding_side="right", return_attention_mask=True, return_tensors="pt")
        return self._model(**batch.to(self._model.device), **self._forward_arguments).logits


class RerankerScorer(BatchingStatementScorer):
    """Scores the relevance logit of a sentence-transformers `CrossEncoder`, with the statement as the query."""

    def __init__(self, cross_encoder: Any, autocast_dtype: torch.dtype | None) -> None:
        super().__init__(cross_encoder.transformers_model, cross_encoder.tokenizer, autocast_dtype)
        self._cross_encoder = cross_encoder

    def _compute_scores(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> np.ndarray:
        pairs = [(statement, text) for text, row in zip(texts, statements, strict=True) for statement in row]
        counts, max_length = (
            self._count_tokens([part for pair in pairs for part in pair]),
            self._cross_encoder.max_seq_length,
        )
        lengths = [min(counts[statement] + counts[text], max_length) for statement, text in pairs]
        predict = partial(self._cross_encoder.predict, activation_fn=nn.Identity())
        return self._run_batches(partial(_call_on_one_batch, predict), pairs, lengths)


class EmbeddingScorer(BatchingStatementScorer):
    """Scores the cosine similarity of a `SentenceTransformer`, with the statement as the query."""

    def __init__(self, embedder: Any, autocast_dtype: torch.dtype | None) -> None:
        super().__init__(embedder.transformers_model, embedder.tokenizer, autocast_dtype)
        self._embedder = embedder
        self._statement_embeddings: dict[str, np.ndarray] = {}  # kept between steps and calls

    def _compute_scores(self, texts: Sequence[str], statements: Sequence[Sequence[str]]) -> np.ndarray:
        distinct_rows = dict.fromkeys(map(tuple, statements))
        known = self._statement_embeddings
        if new_statements := [statement for row in distinct_rows for statement in row if statement not in known]:
            known |= self._embed(self._embedder.encode_query, new_statements)
        matrices = {row: np.stack([known[statement] for statement in row]) for row in distinct_rows}
        text_embeddings = self._embed(self._embedder.encode_document, texts)
        return np.concatenate(
            [matrices[tuple(row)] @ text_embeddings[text] for text, row in zip(texts, statements, strict=True)]
        )

    def _embed(self, encode: Callable[..., Tensor], texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the unit-length embedding of each distinct text of `texts`."""
        counts, max_length = self._count_tokens(texts), self._embedder.max_seq_length
        lengths = [min(count, max_length) for count in counts.values()]
        embeddings = self._run_batches(partial(_call_on_one_batch, encode), list(counts), lengths)
        return dict(zip(counts, nn.functional.normalize(torch.from_numpy(embeddings)).numpy(), strict=True))


def _call_on_one_batch(method: Callable[..., Tensor], inputs: list[Any]) -> Tensor:
    """Call a sentence-transformers model's inference `method` with `inputs` as one batch."""
    return method(inputs, batch_size=len(inputs), show_progress_bar=False, convert_to_tensor=True)
