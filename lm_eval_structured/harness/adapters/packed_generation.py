"""A replacement for `HFLM.generate_until` that decodes greedily on the packed scorer, with the same output."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import postprocess_generated_text

from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.engine.model_types import get_packing_unsupported_reason
from lm_eval_structured.engine.scorers.packed import PackedScorer
from lm_eval_structured.harness.adapters.lm_adapter import get_torch_model
from lm_eval_structured.scoring.greedy_decoding import GreedyRequest, decode_greedily
from lm_eval_structured.scoring.protocol import Scorer

type GenerateUntil = Callable[[list[Instance]], Sequence[str | None]]

_REPLACED_METHODS = "generate_until", "_model_generate"
_GREEDY_ARGUMENTS = {"do_sample": False, "temperature": 0.0, "repetition_penalty": 1.0, "num_beams": 1}
# Keys of a checkpoint's `generation_config` that `hf` overrides, that affect only sampling, or that this module obeys.
_COMPATIBLE_SETTINGS = {
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "max_length", "bos_token_id", "eos_token_id"),
    *("pad_token_id", "use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config"),
}


def build_packed_generator(lm: Any, generation_kwargs: Mapping[str, Any]) -> GenerateUntil | None:
    """Return an equivalent of `lm.generate_until`, or None unless `lm` is an `HFLM` that would decode greedily.

    `generation_kwargs` are those of every request, without the token limit.
    """
    model = get_torch_model(lm)
    if model is None or lm.backend != "causal" or lm.think_end_token is not None:
        return None
    if any(getattr(getattr(lm, name), "__func__", None) is not getattr(HFLM, name) for name in _REPLACED_METHODS):
        return None
    checkpoint_settings = model.generation_config.to_diff_dict()
    settings = {name: value for name, value in checkpoint_settings.items() if name not in _COMPATIBLE_SETTINGS}
    settings |= generation_kwargs
    until = settings.pop("until")
    if not settings.items() <= _GREEDY_ARGUMENTS.items():
        return None
    if get_packing_unsupported_reason(model, lm.max_length):
        return None
    scorer = get_scorer(model, lm.max_length, lm.mixed_precision_dtype)
    if not isinstance(scorer, PackedScorer):
        return None
    stop_strings = [until] if isinstance(until, str) else list(until)
    stop_strings.append(lm.tok_decode(lm.eot_token_id, skip_special_tokens=False))
    return partial(_generate_until, lm, scorer, stop_strings)


def _generate_until(lm: Any, scorer: Scorer, stop_strings: list[str], instances: list[Instance]) -> list[str]:
    eos_token_id = lm.model.generation_config.eos_token_id
    eos_token_ids = set(eos_token_id) if isinstance(eos_token_id, list) else {eos_token_id}
    # The same number of trailing tokens as lm_eval's stopping criterion decodes.
    lookback_length = max(len(lm.tokenizer.encode(stop, add_special_tokens=False)) for stop in stop_strings) + 2

    def is_finished(token_ids: list[int]) -> bool:
        trailing_text = lm.tokenizer.decode(token_ids[-lookback_length:])
        return token_ids[-1] in eos_token_ids or any(stop in trailing_text for stop in stop_strings)

    requests = [_build_greedy_request(lm, *instance.args) for instance in instances]
    with scorer.activate():
        outputs = decode_greedily(scorer, requests, is_finished)
    return [postprocess_generated_text(lm.tok_decode(token_ids), stop_strings, None) for token_ids in outputs]


def _build_greedy_request(lm: Any, prompt: str, generation_kwargs: Mapping[str, Any]) -> GreedyRequest:
    max_gen_toks = generation_kwargs["max_gen_toks"]
    max_prompt_length = lm.max_length - max_gen_toks
    [token_ids], _ = lm.tok_batch_encode([prompt], left_truncate_len=max_prompt_length, truncation=lm.truncation)
    return GreedyRequest(tuple(token_ids.tolist()), max_gen_toks)
