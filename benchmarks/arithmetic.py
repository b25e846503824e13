"""FLOP utilization: a lower bound on a workload's FLOPs, and the machine's matmul throughput."""

from itertools import takewhile
from operator import eq
from typing import Any

import torch
from common import format_example, format_prefix, time_call

_CPU_MATRIX_SIZE, _DEVICE_MATRIX_SIZE = 2048, 8192
_PRODUCTS_PER_DEVICE_TRIAL = 10


def measure_matmul_rates(device: torch.device, dtype: torch.dtype) -> dict[str, float]:
    """Return FLOP/s on large square matrices for each library, as the fastest of five trials."""
    size, count = (_CPU_MATRIX_SIZE, 1) if device.type == "cpu" else (_DEVICE_MATRIX_SIZE, _PRODUCTS_PER_DEVICE_TRIAL)
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    products = {"torch.mm": lambda: [matrix @ matrix for _ in range(count)][-1][0, 0].item()}
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(matrix, size)
        products["oneDNN"] = lambda: torch.ops.mkldnn._linear_pointwise(matrix, packed, None, "none", [], "")
    return {name: 2 * count * size**3 / min(time_call(run)[0] for _ in range(5)) for name, run in products.items()}


def count_tagging_flops(lm: Any, instances: list[Any], results: list[dict[str, Any]]) -> int:
    """Count each token of the prompts and the tagged text once, and logits for each token of a chosen label.

    Rejected labels are not counted, although an exact search must score some of them.
    """

    def count_tokens(texts: list[str]) -> list[int]:
        return list(map(len, lm.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids))

    pairs = list(zip(instances, results, strict=True))
    prefixes = [format_prefix(lm, instance, result["shots"]) for instance, result in pairs]
    distinct_prefixes = list(dict.fromkeys(prefixes))
    prefix_lengths = dict(zip(distinct_prefixes, count_tokens(distinct_prefixes), strict=True))
    lengths = count_tokens([format_example(instance.doc["words"], result["tags"]) for instance, result in pairs])
    spans = [range(length) for length in prefix_lengths.values()]
    spans += [
        range(prefix_lengths[prefix], prefix_lengths[prefix] + size)
        for prefix, size in zip(prefixes, lengths, strict=True)
    ]
    return _count_flops(lm.model, spans, sum(count_tokens([tag for result in results for tag in result["tags"]])))


def count_pair_flops(lm: Any, pairs: list[tuple[str, str]]) -> int:
    """Count each common prefix of (context, continuation) `pairs` once, and logits for each distinct scored prefix."""
    contexts = lm.tokenizer([context for context, _ in pairs], verbose=False).input_ids
    sequences = lm.tokenizer(["".join(pair) for pair in pairs], verbose=False).input_ids
    context_lengths = {tuple(tokens[:-1]): len(context) for tokens, context in zip(sequences, contexts, strict=True)}
    spans, num_logits, previous_tokens = [], 0, ()
    for tokens in sorted(context_lengths):
        num_shared = sum(takewhile(bool, map(eq, previous_tokens, tokens, strict=False)))
        spans.append(range(num_shared, len(tokens)))
        num_logits += len(tokens) - max(spans[-1].start, context_lengths[tokens] - 1)
        previous_tokens = tokens
    return _count_flops(lm.model, spans, num_logits)


def _count_flops(model: Any, spans: list[range], num_logits: int) -> int:
    """Count the FLOPs of every layer for the tokens at the positions in `spans`, and of `num_logits` rows of logits."""
    config = model.config
    lm_head = model.get_output_embeddings().weight
    excluded = {id(lm_head), *(id(layer.weight) for layer in model.modules() if isinstance(layer, torch.nn.Embedding))}
    num_weights = sum(
        weight.numel() for weight in model.parameters() if weight.ndim == 2 and id(weight) not in excluded
    )
    key_counts = torch.cat([torch.arange(span.start, span.stop) for span in spans]) + 1
    layer_types = getattr(config, "attention_layers", ["global"] * config.num_hidden_layers)  # GPT-Neo has local layers
    num_keys = 0
    for layer_type in layer_types:
        visible_counts = key_counts.clamp(max=config.window_size) if layer_type == "local" else key_counts
        num_keys += int(visible_counts.sum())
    return 2 * num_weights * len(key_counts) + 4 * config.hidden_size * num_keys + 2 * lm_head.numel() * num_logits
