"""The Triton kernels of cascade attention. A layer's KV cache is [num_kv_heads, num_slots, head_dim + value_dim].

Triton recompiles a kernel when an integer argument becomes 1 or a multiple of 16, so those that vary are listed in
`do_not_specialize`. `tile_planner.py` defines chain, prefix and tile. `lse` is a base-2 log-sum-exp.
`BLOCK_K` and `BLOCK_V` are `HEAD_DIM` and `VALUE_DIM`, padded to a power of two.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit(do_not_specialize=["num_paths"])
def build_block_table_kernel(
    parent_slots: tl.tensor, paths: tl.tensor, block_table: tl.tensor, num_paths: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Write each path's slots to `block_table`. A row of `paths` is (last slot, table start, length)."""
    path = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    slot = tl.load(paths + 3 * path, path < num_paths, 0)
    length = tl.load(paths + 3 * path + 2, path < num_paths, 0)
    last_index = tl.load(paths + 3 * path + 1, path < num_paths, 0) + length - 1
    for depth in range(tl.max(length).to(tl.int32)):
        tl.store(block_table + last_index - depth, slot.to(tl.int32), depth < length)
        slot = tl.load(parent_slots + slot, depth < length, 0)


@triton.jit(do_not_specialize=["num_slots"])
def write_cache_kernel(
    key: tl.tensor,
    value: tl.tensor,
    cache: tl.tensor,
    slots: tl.tensor,
    key_stride: tl.tensor,
    value_stride: tl.tensor,
    num_slots: tl.tensor,
    NUM_KV_HEADS: tl.constexpr,
    BLOCK_H: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_V: tl.constexpr,
) -> None:
    """Copy one token's keys and values to its slot."""
    token, heads = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_H)[:, None]
    rows = cache + (heads.to(tl.int64) * num_slots + tl.load(slots + token)) * (HEAD_DIM + VALUE_DIM)
    key_dims, value_dims = tl.arange(0, BLOCK_K)[None, :], tl.arange(0, BLOCK_V)[None, :]
    key_mask = (heads < NUM_KV_HEADS) & (key_dims < HEAD_DIM)
    value_mask = (heads < NUM_KV_HEADS) & (value_dims < VALUE_DIM)
    tl.store(rows + key_dims, tl.load(key + token * key_stride + heads * HEAD_DIM + key_dims, key_mask), key_mask)
    values = tl.load(value + token * value_stride + heads * VALUE_DIM + value_dims, value_mask)
    tl.store(rows + HEAD_DIM + value_dims, values, value_mask)


@triton.jit(do_not_specialize=["window", "num_slots"])
def attend_kernel(
    query: tl.tensor,
    cache: tl.tensor,
    output: tl.tensor,
    lse: tl.tensor,
    sinks: tl.tensor,
    positions: tl.tensor,
    tiles: tl.tensor,
    block_table: tl.tensor,
    scale: tl.tensor,
    window: tl.tensor,
    query_stride: tl.tensor,
    num_slots: tl.tensor,
    NUM_KV_HEADS: tl.constexpr,
    QUERIES_PER_KV: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_V: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    SOFTCAP: tl.constexpr,
    HAS_WINDOW: tl.constexpr,
    IS_PREFIX: tl.constexpr,
) -> None:
    """Attend with one tile and one KV head. The prefix pass continues from the chain pass's `output` and `lse`."""
    tile, kv_head = tiles + 5 * (tl.program_id(0) // NUM_KV_HEADS), tl.program_id(0) % NUM_KV_HEADS
    query_start, query_count = tl.load(tile).to(tl.int32), tl.load(tile + 1).to(tl.int32)
    table, key_count = block_table + tl.load(tile + 2), tl.load(tile + 3).to(tl.int32)
    rows = tl.arange(0, BLOCK_M)
    key_dims, value_dims = tl.arange(0, BLOCK_K)[None, :], tl.arange(0, BLOCK_V)[None, :]
    tokens, heads = query_start + rows // QUERIES_PER_KV, kv_head * QUERIES_PER_KV + rows % QUERIES_PER_KV
    row_mask = rows // QUERIES_PER_KV < query_count
    output_rows = tokens * (NUM_KV_HEADS * QUERIES_PER_KV) + heads
    output_pointers = output + output_rows[:, None] * VALUE_DIM + value_dims
    output_mask = row_mask[:, None] & (value_dims < VALUE_DIM)
    query_pointers = query + (tokens * query_stride + heads * HEAD_DIM)[:, None] + key_dims
    q = tl.load(query_pointers, row_mask[:, None] & (key_dims < HEAD_DIM), 0.0)
    last_visible = (tl.load(positions + tokens, row_mask, 0) - tl.load(tile + 4)).to(tl.int32)
    head_cache = cache + kv_head.to(tl.int64) * num_slots * (HEAD_DIM + VALUE_DIM)

    # The online softmax starts with weight 1 on the chain pass's result, on the sink, or on a negligible score.
    running_sum = tl.full([BLOCK_M], 1.0, tl.float32)
    if IS_PREFIX:
        running_max = tl.load(lse + output_rows, row_mask, 0.0)
        accumulator = tl.load(output_pointers, output_mask, 0.0).to(tl.float32)
    else:
        accumulator = tl.zeros([BLOCK_M, BLOCK_V], tl.float32)
        if sinks is None:
            running_max = tl.full([BLOCK_M], -1e30, tl.float32)
        else:
            running_max = tl.load(sinks + heads, row_mask, 0.0).to(tl.float32) * LOG2_E
    first_key = 0
    if HAS_WINDOW:
        first_key = tl.maximum(0, tl.min(tl.where(row_mask, last_visible, 1 << 30)) - window + 1)
    for start in range(first_key, key_count, BLOCK_N):
        keys = start + tl.arange(0, BLOCK_N)
        # Indices past key_count repeat the last slot, because an unwritten slot may hold NaN.
        slots = tl.load(table + tl.minimum(keys, key_count - 1)).to(tl.int64)
        cache_rows = head_cache + (slots * (HEAD_DIM + VALUE_DIM))[:, None]
        k = tl.load(cache_rows + key_dims, key_dims < HEAD_DIM, 0.0)
        scores = tl.dot(q, tl.trans(k), input_precision="tf32x3")
        if SOFTCAP is None:
            scores *= scale * LOG2_E
        else:
            scores = (SOFTCAP * LOG2_E) * (2 * tl.sigmoid(scores * (2 * scale / SOFTCAP)) - 1)
        if IS_PREFIX:
            scores += tl.where(keys < key_count, 0.0, -float("inf"))[None, :]
        else:
            scores = tl.where(keys[None, :] <= last_visible[:, None], scores, -float("inf"))
        if HAS_WINDOW:
            scores = tl.where(keys[None, :] > last_visible[:, None] - window, scores, -float("inf"))
        new_max = tl.maximum(running_max, tl.max(scores, 1))
        weights, rescale = tl.exp2(scores - new_max[:, None]), tl.exp2(running_max - new_max)
        v = tl.load(cache_rows + HEAD_DIM + value_dims, value_dims < VALUE_DIM, 0.0)
        accumulator = tl.dot(weights.to(v.dtype), v, accumulator * rescale[:, None], input_precision="tf32x3")
        running_max, running_sum = new_max, running_sum * rescale + tl.sum(weights, 1)
    tl.store(output_pointers, (accumulator / running_sum[:, None]).to(q.dtype), output_mask)
    if not IS_PREFIX:
        tl.store(lse + output_rows, running_max + tl.log2(running_sum), row_mask)
