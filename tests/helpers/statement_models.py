"""Tiny random NLI, embedding and reranker checkpoints."""

import torch
from tiny_models import VOCAB_SIZE, build_tiny_tokenizer
from tokenizers import processors
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

MAX_LENGTH = 96
NLI_LABELS = ("contradiction", "neutral", "entailment")
_SIZES = {
    "bert": {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2},
    "bart": {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "encoder_layers": 1, "decoder_layers": 1}
    | {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "init_std": 0.3},
}


def save_classifier(directory, labels=NLI_LABELS, model_type="bert", dtype=torch.float32):
    """Save a sequence classifier: an NLI model, or a reranker if there is only one of `labels`."""
    config = _build_config(model_type, id2label=dict(enumerate(labels)))
    config.label2id = {label: index for index, label in enumerate(labels)}
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).to(dtype).save_pretrained(directory)
    _save_tokenizer(directory)
    return str(directory)


def save_embedding_model(directory, pooling="cls", dtype=torch.float32):
    """Save a sentence-transformers model with its own prompts, `pooling` and a dense layer."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    torch.manual_seed(0)
    AutoModel.from_config(_build_config("bert")).save_pretrained(directory)
    _save_tokenizer(directory)
    modules = [Transformer(str(directory)), Pooling(32, pooling), Dense(32, 16)]
    model = SentenceTransformer(modules=modules, prompts={"query": "query: ", "document": "passage: "}, device="cpu")
    model.to(dtype).save(str(directory), create_model_card=False)
    return str(directory)


def _build_config(model_type, **settings):
    token_ids = {"pad_token_id": 3, "bos_token_id": 1, "eos_token_id": 2}
    common = {"vocab_size": VOCAB_SIZE, "max_position_embeddings": MAX_LENGTH, "initializer_range": 0.3}
    return AutoConfig.for_model(model_type, **token_ids | common | _SIZES[model_type] | settings)


def _save_tokenizer(directory):
    tokenizer = build_tiny_tokenizer("byte-level")
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    tokenizer.pad_token, tokenizer.model_max_length = "<|end|>", MAX_LENGTH
    tokenizer.save_pretrained(directory)
