"""Triton kernels for RoPE, SwiGLU and the argmax of log-softmax, each of which reads its input once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_SWIGLU_BLOCK = 2048
_VOCABULARY_BLOCK = 4096


def apply_rotary(heads: Tensor, num_rotary_heads: int, cos: Tensor, sin: Tensor) -> None:
    """Apply RoPE in place to `heads[:, :num_rotary_heads]`. `heads` is contiguous [num_tokens, heads, head_dim]."""
    num_tokens, num_heads, head_dim = heads.shape
    half = cos.shape[1] // 2
    blocks = triton.next_power_of_2(num_rotary_heads), triton.next_power_of_2(half)
    with torch.cuda.device_of(heads):
        _apply_rotary_kernel[(num_tokens,)](heads, cos, sin, num_heads, num_rotary_heads, head_dim, half, *blocks)


@triton.jit
def _apply_rotary_kernel(
    heads: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    NUM_HEADS: tl.constexpr,
    NUM_ROTARY_HEADS: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    HALF: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    head, dim = tl.arange(0, BLOCK_H)[:, None], tl.arange(0, BLOCK_D)[None, :]
    mask = (head < NUM_ROTARY_HEADS) & (dim < HALF)
    pointers = heads + (token * NUM_HEADS + head) * HEAD_DIM + dim
    c, s = tl.load(cos + token * 2 * HALF + dim, dim < HALF), tl.load(sin + token * 2 * HALF + dim, dim < HALF)
    x, y = tl.load(pointers, mask).to(tl.float32), tl.load(pointers + HALF, mask).to(tl.float32)
    tl.store(pointers, x * c - y * s, mask)
    tl.store(pointers + HALF, y * c + x * s, mask)


def apply_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """Overwrite `gate` with silu(gate) * up, and return it. Both are contiguous [num_tokens, width]."""
    if len(gate):
        with torch.cuda.device_of(gate):
            grid = len(gate), triton.cdiv(gate.shape[1], _SWIGLU_BLOCK)
            _apply_swiglu_kernel[grid](gate, up, gate.shape[1], _SWIGLU_BLOCK)
    return gate


@triton.jit
def _apply_swiglu_kernel(gate: tl.tensor, up: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> None:
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    offsets = tl.program_id(0).to(tl.int64) * WIDTH + columns
    x = tl.load(gate + offsets, columns < WIDTH, 0.0).to(tl.float32)
    y = tl.load(up + offsets, columns < WIDTH, 0.0).to(tl.float32)
    tl.store(gate + offsets, x * tl.sigmoid(x) * y, columns < WIDTH)


def compute_argmax_logprobs(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's argmax token ID (the lowest in a tie), and its log-probability."""
    token_ids, logprobs = logits.new_empty(len(logits), dtype=torch.long), logits.new_empty(len(logits))
    vocab_size = logits.shape[1]
    block = min(_VOCABULARY_BLOCK, triton.next_power_of_2(vocab_size))
    with torch.cuda.device_of(logits):
        _compute_argmax_logprobs_kernel[(len(logits),)](
            logits.contiguous(), token_ids, logprobs, vocab_size, block, num_warps=8
        )
    return token_ids, logprobs


@triton.jit
def _compute_argmax_logprobs_kernel(
    logits: tl.tensor, token_ids: tl.tensor, logprobs: tl.tensor, VOCAB_SIZE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    running_max, running_sum = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    running_argmax = tl.zeros([BLOCK], tl.int32)
    for start in range(0, VOCAB_SIZE, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(logits + row * VOCAB_SIZE + columns, columns < VOCAB_SIZE, -float("inf"))
        is_larger = values > running_max
        ratio = tl.exp(-tl.abs(values - running_max))  # exp(smaller - larger); propagates a NaN logit
        running_sum = tl.where(is_larger, running_sum * ratio + 1, running_sum + ratio)
        running_argmax = tl.where(is_larger, columns, running_argmax)
        running_max = tl.where(is_larger, values, running_max)
    row_max = tl.max(running_max)
    tl.store(token_ids + row, tl.min(tl.where(running_max == row_max, running_argmax, VOCAB_SIZE - 1)))
    tl.store(logprobs + row, -tl.log(tl.sum(running_sum * tl.exp(running_max - row_max))))
