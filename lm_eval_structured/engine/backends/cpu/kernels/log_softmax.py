"""The argmax of each row of logits and its log-softmax value, with each row read from memory once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lm_eval_structured.engine.backends.cpu.intrinsics.bfloat16 import load, view_as_numpy
from lm_eval_structured.engine.backends.cpu.intrinsics.jit import can_run_kernels, compile_kernel, compile_parallel
from lm_eval_structured.engine.backends.cpu.intrinsics.pointers import get_float_pointer, stack_alloc_tile
from lm_eval_structured.engine.backends.cpu.intrinsics.simd import TILE_WIDTH, apply_mask, exp, maximum

_VECTORS_PER_PARTIAL_SUM = 32


def can_compute_argmax_logprobs(logits: Tensor) -> bool:
    return logits.dtype != torch.float64 and logits.shape[1] >= TILE_WIDTH and can_run_kernels()


def compute_argmax_logprobs(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the argmax of each row of `logits` [num_rows, vocab_size] and its log-probability.

    A tie goes to the lowest token id.
    """
    token_ids, logprobs = (logits.new_empty(len(logits), dtype=dtype) for dtype in (torch.long, torch.float32))
    if logits.dtype != torch.bfloat16:
        logits = logits.float()
    _reduce_rows(view_as_numpy(logits.contiguous()), token_ids.numpy(), logprobs.numpy())
    return token_ids, logprobs


@compile_kernel
def _reduce_rows(logits: Any, token_ids: Any, logprobs: Any) -> None:
    _reduce_row(len(logits), (logits, token_ids, logprobs))


@compile_parallel
def _reduce_row(row: int, logits: Any, token_ids: Any, logprobs: Any) -> None:
    row_logits, vocab_size, accumulator = logits[row], logits.shape[1], stack_alloc_tile(1)
    num_vectors = vocab_size // TILE_WIDTH
    # The third argument of `load` only selects the type of the result.
    accumulator[0] = tail = load(row_logits, vocab_size - TILE_WIDTH, accumulator[0])
    for index in range(num_vectors):
        accumulator[0] = maximum(accumulator[0], load(row_logits, index * TILE_WIDTH, tail))
    max_logit = get_float_pointer(accumulator, 0)[0]
    for lane in range(TILE_WIDTH):
        max_logit = max(max_logit, get_float_pointer(accumulator, lane)[0])

    exp_sum = 0.0  # in float64, since float32 would lose small terms next to the largest one
    # The mask removes the lanes in which `tail` overlaps the last full vector.
    accumulator[0] = exp(apply_mask(tail, -1 << (TILE_WIDTH - vocab_size % TILE_WIDTH)) - max_logit)
    for start in range(0, num_vectors, _VECTORS_PER_PARTIAL_SUM):
        for index in range(start, min(start + _VECTORS_PER_PARTIAL_SUM, num_vectors)):
            accumulator[0] += exp(load(row_logits, index * TILE_WIDTH, tail) - max_logit)
        for lane in range(TILE_WIDTH):
            exp_sum += get_float_pointer(accumulator, lane)[0]
        accumulator[0] = 0

    token_id = 0
    while token_id < vocab_size - 1 and load(row_logits, token_id, max_logit) != max_logit:
        token_id += 1
    token_ids[row], logprobs[row] = token_id, -np.log(exp_sum)
