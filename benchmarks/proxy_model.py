"""A Llama of real size with realistic label probabilities, built on the GPU in seconds without a download.

With a random model every label stays a candidate, so the search computes several times the tokens that a real model
needs. Here a small Llama is trained on the tagged training splits, and embedded in the top-left block of each large
weight. All other weights are random and are multiplied as usual, but their outputs are too small to change the logits.
"""

import random

import torch
from common import build_task_instances
from transformers import AutoModelForCausalLM, LlamaConfig

# hidden_size, intermediate_size, num_hidden_layers and head_dim of Llama 3.2 and 3.1.
SHAPES = {"1B": (2048, 8192, 16, 64), "8B": (4096, 14336, 32, 128)}
VOCAB_SIZE = 128_256


def build_config(hidden_size, intermediate_size, num_layers, head_dim, vocab_size):
    num_heads = hidden_size // head_dim
    return LlamaConfig(
        hidden_size=hidden_size,
        intermediate_size=intermediate_size,
        num_hidden_layers=num_layers,
        head_dim=head_dim,
        num_attention_heads=num_heads,
        num_key_value_heads=max(1, num_heads // 4),
        vocab_size=vocab_size,
        max_position_embeddings=8192,
        rms_norm_eps=1e-9,
    )


def load_tagged_texts(task):
    """Return a task's training sentences in the prompt's format, shuffled."""
    instances = build_task_instances(task, 3000, 0, structured={"runs": 1, "split": "train", "size": 3000})
    texts = []
    for instance in instances:
        words, tags = instance.doc["words"], instance.doc["tags"]
        tagged = " ".join(f"{word}_{tag}" for word, tag in zip(words, tags, strict=True))
        texts.append(f"Context: {' '.join(words)}\nTagged: {tagged}\n")
    return texts


def train_model(config, tokenizer, corpora, device, num_steps=400, batch_size=6, length=2048, learning_rate=2e-3):
    """Train a new model on `corpora`, each a list of texts."""
    torch.manual_seed(0)
    generator = random.Random(0)
    streams = [torch.tensor([token for row in tokenizer(texts).input_ids for token in row]) for texts in corpora]
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config)
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=num_steps)
    for _ in range(num_steps):
        batch_streams = [streams[index % len(streams)] for index in range(batch_size)]
        batch = torch.stack(
            [row.narrow(0, generator.randrange(len(row) - length), length) for row in batch_streams]
        ).to(device)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return model.eval()


def train_small_model(size, tokenizer):
    """Train the model that `build_proxy_model` embeds in one of `size`."""
    corpora = [load_tagged_texts(f"structured_{name}") for name in ("pos", "chunk", "ner")]
    return train_model(build_config(512, 1024, 2, SHAPES[size][3], len(tokenizer)), tokenizer, corpora, "cuda")


@torch.no_grad()
def build_proxy_model(size, small_model, dtype):
    """Return a model of `size` (a key of SHAPES) that computes approximately the logits of `small_model`."""
    torch.manual_seed(0)
    with torch.device(small_model.device):
        model = AutoModelForCausalLM.from_config(build_config(*SHAPES[size], VOCAB_SIZE), dtype=dtype).eval()
    small_weights, width = dict(small_model.named_parameters()), small_model.config.hidden_size
    for name, weight in model.named_parameters():
        small_weight = small_weights.get(name)
        if "norm" in name:
            weight[width:] = 1e3
            weight[:width] = (1 if small_weight is None else small_weight) * (width / len(weight)) ** 0.5
            continue
        if any(part in name for part in ("embed_tokens", "o_proj", "down_proj", "lm_head")):
            weight *= 1e-5
        if any(part in name for part in ("o_proj", "down_proj")):
            weight[:width] = 0
        if small_weight is not None:
            if not any(part in name for part in ("embed_tokens", "lm_head")):
                weight[: len(small_weight)] = 0
            weight[: len(small_weight), : small_weight.shape[1]] = small_weight
    # Tokens beyond the tokenizer's vocabulary copy a token that never occurs in the training text.
    model.lm_head.weight[small_model.config.vocab_size :, :width] = small_weights["lm_head.weight"][5]
    return model
