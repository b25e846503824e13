"""Loading of embedding models and rerankers with sentence-transformers, and creation of the statement scorers."""

from collections.abc import Mapping
from typing import Any

import torch
from lm_eval.models.utils_hf import get_dtype

from lm_eval_structured.engine.backends.precision import HALF_DTYPES, should_use_float32
from lm_eval_structured.engine.model_state import compute_checksums, compute_model_state
from lm_eval_structured.engine.scorers.statements import (
    BatchingStatementScorer,
    EmbeddingScorer,
    NLIScorer,
    RerankerScorer,
)
from lm_eval_structured.harness.adapters.float32_model import is_auto_dtype
from lm_eval_structured.methods.classification.schema import Family
from lm_eval_structured.utils.errors import UserError

# Arguments of `HFLM._create_model`. The others are passed on to transformers' `from_pretrained`.
_UNSUPPORTED_ARGUMENTS = ("parallelize", "tp_plan", "peft", "delta", "autogptq", "gptqmodel", "gguf_file", "subfolder")
_IGNORED_ARGUMENTS = ("gpus", "max_memory_per_gpu", "max_cpu_memory", "offload_folder", "quantization_config")
_CONSTRUCTOR_ARGUMENTS = ("revision", "trust_remote_code", "token", "local_files_only")


def is_sentence_transformer(model: Any) -> bool:
    """Return whether `model` is a model of sentence-transformers, without importing that library."""
    return isinstance(model, torch.nn.Module) and hasattr(type(model), "transformers_model")


def load_sentence_transformer(family: Family, device: torch.device, arguments: Mapping[str, Any]) -> Any:
    """Load a `SentenceTransformer` or a `CrossEncoder`. `arguments` are those of `HFLM._create_model`."""
    from sentence_transformers import CrossEncoder, SentenceTransformer  # slow to import

    if unsupported := [name for name in _UNSUPPORTED_ARGUMENTS if arguments.get(name)]:
        raise UserError(f"The model argument `{unsupported[0]}` is not supported for the family `{family}`.")
    excluded = {"pretrained", "cache_dir", *_UNSUPPORTED_ARGUMENTS, *_IGNORED_ARGUMENTS, *_CONSTRUCTOR_ARGUMENTS}
    model_kwargs = {name: value for name, value in arguments.items() if name not in excluded}
    model_class = SentenceTransformer if family == "embedding" else CrossEncoder
    model = model_class(
        arguments["pretrained"],
        device=str(device),
        cache_folder=arguments.get("cache_dir"),
        model_kwargs=model_kwargs | {"dtype": get_dtype(arguments["dtype"])},
        **{name: arguments[name] for name in _CONSTRUCTOR_ARGUMENTS if name in arguments},
    )
    if model.tokenizer.pad_token is None:  # as in most language models; padded positions are masked
        model.tokenizer.pad_token = model.tokenizer.eos_token
    if is_auto_dtype(arguments) and _should_convert_to_float32(model.transformers_model):
        model.float()  # in place: unlike a language model, it is not shared with lm_eval's own tasks
    return model


def _should_convert_to_float32(model: Any) -> bool:
    if model.dtype not in HALF_DTYPES or getattr(model, "is_quantized", False):
        return False
    return should_use_float32({model.device: model.num_parameters()})


def get_statement_scorer(lm: Any) -> BatchingStatementScorer:
    """Return the scorer of the `StructuredHFLM` `lm`. It is cached on `lm` for as long as the model is unchanged."""
    key = compute_model_state(lm.model), _hash_other_modules(lm), describe_sentence_transformer(lm), lm.max_length
    cached = vars(lm).get("_statement_scorer")
    if cached is None or cached[0] != key:
        cached = lm._statement_scorer = None  # frees the repacked weights first
        cached = lm._statement_scorer = key, _create_statement_scorer(lm)
    return cached[1]


def _hash_other_modules(lm: Any) -> object:
    """Hash the weights of `lm`'s sentence-transformers model outside `lm.model`, such as those of a dense layer."""
    if lm.sentence_transformer is None:
        return None
    transformer_weights = set(lm.model.parameters())
    return compute_checksums(
        weight for weight in lm.sentence_transformer.parameters() if weight not in transformer_weights
    )


def describe_sentence_transformer(lm: Any) -> object:
    """Return the settings of `lm`'s sentence-transformers model that can change a score, such as its pooling."""
    if (model := getattr(lm, "sentence_transformer", None)) is None:
        return None
    module_configs = [(type(module).__name__, repr(module.get_config_dict())) for module in model]
    return module_configs, dict(model.prompts), model.default_prompt_name, getattr(model, "truncate_dim", None)


def _create_statement_scorer(lm: Any) -> BatchingStatementScorer:
    if lm.family == "nli":
        return NLIScorer(lm.model, lm.tokenizer, lm.mixed_precision_dtype, lm.max_length)
    if lm.family == "embedding":
        return EmbeddingScorer(lm.sentence_transformer, lm.mixed_precision_dtype)
    if (num_labels := lm.sentence_transformer.num_labels) != 1:
        raise UserError(f"A reranker has one output, but {lm.config.name_or_path} has {num_labels}.")
    return RerankerScorer(lm.sentence_transformer, lm.mixed_precision_dtype)
