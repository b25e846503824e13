"""Compile the CUDA backend's kernels for one GPU architecture, on a machine that may have none. Print their names.

Usage: python compile_cuda_kernels.py CAPABILITY
"""

import sys
from unittest import mock

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lm_eval_structured.engine.backends.base import AttentionSpec
from lm_eval_structured.engine.backends.cuda import fused_ops
from lm_eval_structured.engine.backends.cuda.backend import CUDABackend
from lm_eval_structured.scoring.token_tree import TokenTree

SHARED_MEMORY_BYTES = {86: 99 << 10, 90: 227 << 10}  # per thread block
TYPE_NAMES = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
    int: "i32",
    float: "fp32",
}


def compile_launch(kernel, *arguments, grid, warmup, **options):
    """Compile `kernel` instead of launching it. This replaces `JITFunction.run`."""
    capability = int(sys.argv[1])
    signature, constants, attributes = {}, {}, {}
    for index, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=True)):
        if parameter.is_constexpr or value is None:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
            continue
        is_tensor = isinstance(value, torch.Tensor)
        signature[parameter.name] = TYPE_NAMES[value.dtype if is_tensor else type(value)]
        if is_tensor or (isinstance(value, int) and value % 16 == 0 and not parameter.do_not_specialize):
            attributes[index,] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, signature, constants, attributes)
    shared_bytes = triton.compile(source, GPUTarget("cuda", capability, 32), options).metadata.shared
    assert shared_bytes <= SHARED_MEMORY_BYTES[capability], f"{shared_bytes} bytes of shared memory: {constants}"
    print(kernel.__name__)


def launch_attention(dtype, head_dim, num_queries_per_kv, has_options):
    """Launch the passes for short chains, long chains and a shared prefix."""
    device, tree = torch.device("cpu"), TokenTree()
    options = (24, 5.0, True) if has_options else (None, None, False)
    spec = AttentionSpec(device, dtype, 2 * num_queries_per_kv, 2, head_dim, head_dim, *options)
    tree.extend_nodes(np.array(list(tree.pin_prefixes([(0,) * 70]).values())), [(0, 0)], np.zeros(1, int))
    nodes = tree.take_new_nodes()
    query, key = (torch.zeros(len(nodes), count, head_dim, dtype=dtype) for count in (spec.num_heads, 2))
    cache, sinks = key.new_zeros(2, tree.num_slots, 2 * head_dim), key.new_zeros(spec.num_heads)
    kernel = CUDABackend(device, dtype).build_attention(spec, tree, nodes)
    kernel.attend(query, key, key, cache, 0.1, sinks if has_options else None)


if __name__ == "__main__":
    with mock.patch.object(triton.JITFunction, "run", compile_launch):
        # The widest head of each branch of `select_config`.
        launch_attention(torch.bfloat16, 128, 4, has_options=False)
        launch_attention(torch.float16, 256, 2, has_options=True)
        launch_attention(torch.float32, 256, 1, has_options=False)
        states = torch.zeros(4, 4096, dtype=torch.bfloat16)
        fused_ops.apply_rotary(states.view(4, 32, 128), 24, torch.zeros(4, 128), torch.zeros(4, 128))
        fused_ops.apply_swiglu(states, states)
        fused_ops.compute_argmax_logprobs(torch.zeros(4, 50257))
