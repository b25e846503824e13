"""The interface of a backend: every op and limit that depends on the device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lm_eval_structured.engine.layer_specs import Activation, DecoderSpec, LinearSpec, NormSpec
from lm_eval_structured.scoring.protocol import BatchLimits
from lm_eval_structured.scoring.token_tree import TokenTree
from lm_eval_structured.utils.patching import Patch

type Op = Callable[[Tensor], Tensor]


class AttentionSpec(NamedTuple):
    device: torch.device
    dtype: torch.dtype  # the dtype of the queries, keys and values
    num_heads: int
    num_kv_heads: int
    head_dim: int  # the head dimension of queries and keys
    value_dim: int
    sliding_window: int | None  # the most keys that a query sees, counting its own
    softcap: float | None
    has_sinks: bool

    @property
    def num_queries_per_kv(self) -> int:
        return self.num_heads // self.num_kv_heads


class AttentionKernel(Protocol):
    """Attention for the tokens of one forward batch, in every layer with one `AttentionSpec`."""

    cache_dtype: torch.dtype

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Tensor, scale: float, sinks: Tensor | None
    ) -> Tensor:
        """Write `key` and `value` to `cache`, and return [num_tokens, num_heads, value_dim].

        The inputs are [num_tokens, heads, dim], `cache` is [num_kv_heads, num_slots, head_dim + value_dim], and
        `sinks` is [num_heads]. An unwritten slot may hold NaN.
        """


class Backend(ABC):
    """The ops for one model, whose first parameter is on `device` and has `dtype`.

    A `build_` method may copy and repack its weights. It never changes them.
    """

    name: str
    residual_dtype: torch.dtype  # the dtype of the fused decoder's hidden states, queries, keys and values

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype

    # Memory and transfers

    @abstractmethod
    def get_free_bytes(self, device: torch.device) -> int: ...

    @abstractmethod
    def compute_limits(
        self, hidden_size: int, slot_bytes: Mapping[torch.device, int], free_bytes: Mapping[torch.device, int]
    ) -> BatchLimits:
        """Return batch limits that fit in `free_bytes`. A token's keys and values take `slot_bytes` on each device."""

    @abstractmethod
    def limit_num_states(self, device: torch.device, state_bytes: int, max_bytes: int) -> int:
        """Return how many recurrent states of `state_bytes` each to cache on `device`, in at most `max_bytes`."""

    @abstractmethod
    def get_block_elements(self, device: torch.device) -> int:
        """Return the size limit of one temporary tensor on `device`."""

    @abstractmethod
    def upload(self, device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
        """Copy integer `arrays` to `device` as int64, in one transfer that does not wait for the device."""

    @abstractmethod
    def download(self, tensor: Tensor) -> Callable[[], np.ndarray]:
        """Start copying `tensor` to the host, and return a function that waits for it."""

    @abstractmethod
    def trim_memory(self) -> None:
        """Release unused memory to the operating system. Called after each forward batch, so it may be rate-limited."""

    @abstractmethod
    def report_compilation(self) -> AbstractContextManager[object]:
        """Return a context that logs one line if a kernel is compiled in it."""

    # Ops of every scorer

    @abstractmethod
    def build_attention(self, spec: AttentionSpec, tree: TokenTree, nodes: np.ndarray) -> AttentionKernel:
        """Plan attention for the tokens `nodes`, each of which attends to its path in `tree`."""

    @abstractmethod
    def build_lm_head(self, spec: LinearSpec) -> Op:
        """Return a linear layer whose outputs are float32, also under autocast."""

    @abstractmethod
    def compute_argmax_logprobs(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's argmax token ID (the lowest in a tie), and its float32 log-probability."""

    @abstractmethod
    def build_layer_patches(
        self, model: Any, excluded: Collection[nn.Module], autocast_dtype: torch.dtype | None = None
    ) -> list[Patch]:
        """Return patches that speed up `model`'s modules, for a model that runs without the fused decoder."""

    # Ops of the fused decoder, on [num_tokens, features]

    @abstractmethod
    def can_fuse(self, spec: DecoderSpec) -> bool:
        """Return whether the ops below support `spec`, and whether their copies of its weights fit in memory."""

    @abstractmethod
    def build_norm(self, spec: NormSpec) -> Op: ...

    @abstractmethod
    def build_head_norm(self, spec: NormSpec) -> Callable[[Tensor], None]:
        """Return an in-place RMS norm of the first `len(spec.weight)` heads of [num_tokens, heads, head_dim]."""

    @abstractmethod
    def build_linear(self, spec: LinearSpec) -> Op: ...

    @abstractmethod
    def build_residual_linear(self, spec: LinearSpec) -> Callable[[Tensor, Tensor], None]:
        """Return a function of (residual, inputs) that adds the layer's outputs to the residual, in place."""

    @abstractmethod
    def build_gated_linear(self, gate: LinearSpec, activation: Activation, up: LinearSpec | None) -> Op:
        """Return activation(gate(x)) * up(x), without the last factor if `up` is None."""

    @abstractmethod
    def apply_rotary(self, heads: Tensor, num_rotary_heads: int, cos: Tensor, sin: Tensor) -> None:
        """Apply RoPE in place to `heads[:, :num_rotary_heads]`, the query and key heads.

        `heads` is [num_tokens, heads, head_dim], and `cos` is [num_tokens, rotary_dim].
        """
