"""The base class of the scorers that run a transformers model."""

import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from lm_eval_structured.engine.backends.base import Backend
from lm_eval_structured.engine.distributed import synchronize_limits
from lm_eval_structured.engine.logprobs import LogprobGatherer, build_lm_head_patches
from lm_eval_structured.engine.model_utils import get_model_lock, is_out_of_memory
from lm_eval_structured.engine.model_wrappers import build_eager_patches
from lm_eval_structured.scoring.protocol import BatchLimits, QueryBatch, ScoreBatch, Scorer
from lm_eval_structured.scoring.token_tree import ROOT
from lm_eval_structured.utils.patching import Patch, apply_patches


class ModelScorer(Scorer):
    """A scorer with a weak reference to its model, so that the cache in `factory.py` keeps no model alive."""

    name: str

    def __init__(self, model: Any, backend: Backend, autocast_dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.backend = backend
        self.autocast_dtype = autocast_dtype
        self._model = weakref.ref(model)
        self._devices = {parameter.device for parameter in model.parameters() if not parameter.is_meta}
        self._patches = self._build_patches()

    @property
    def model(self) -> Any:
        return self._model()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Lock and patch the model, and fit the limits to the memory that is free now."""
        model = self.model
        with get_model_lock(model), apply_patches(build_eager_patches(model) + self._patches), super().activate():
            self.limits = synchronize_limits(model, self._compute_limits())
            yield

    def submit(self, queries: QueryBatch, new_nodes: np.ndarray) -> Callable[[], ScoreBatch]:
        gatherer = LogprobGatherer(self.backend, len(queries.context_nodes))
        try:
            with torch.inference_mode(), self.autocast():
                self._execute_model(queries, new_nodes, gatherer)
                return gatherer.start_transfer()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise MemoryError(str(error)) from error
            raise

    def measure_cache_sizes(self) -> None:
        """Run one token, from which the limits get the cache size of each layer. Validation does this too."""
        with self.activate():
            nodes = self.tree.extend_nodes(np.array([ROOT]), [(0,)], np.array([0]))
            self.submit(QueryBatch.from_tokens(nodes, np.array([0])), self.tree.take_new_nodes())()
            self.reset_kv_cache()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.backend.device.type, self.autocast_dtype, enabled=self.autocast_dtype is not None)

    @abstractmethod
    def _execute_model(self, queries: QueryBatch, new_nodes: np.ndarray, gatherer: LogprobGatherer) -> None:
        """Run the model, and pass all logits that `queries` need to `gatherer`."""

    def _build_patches(self) -> list[Patch]:
        patches = build_lm_head_patches(self.model, self.backend)
        excluded = [patch.target for patch in patches]
        return patches + self.backend.build_layer_patches(self.model, excluded, self.autocast_dtype)

    def _compute_limits(self) -> BatchLimits:
        return self.backend.compute_limits(self._get_hidden_size(), {}, self._get_free_bytes())

    def _get_free_bytes(self) -> dict[torch.device, int]:
        return {device: self.backend.get_free_bytes(device) for device in {self.backend.device, *self._devices}}

    def _get_hidden_size(self) -> int:
        return self.model.get_input_embeddings().weight.shape[-1]
