"""One process of the tensor-parallel test. `torchrun` starts it with the directory of a saved tiny Llama."""

import sys

import torch
from lm_eval.models.huggingface import HFLM
from runners import assert_matches_oracle, build_demo_requests, run_requests
from transformers import AutoModelForCausalLM, AutoTokenizer

from lm_eval_structured.engine.backends.reference.backend import ReferenceBackend
from lm_eval_structured.engine.factory import get_scorer
from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings


def main(directory):
    expected_model = AutoModelForCausalLM.from_pretrained(directory)
    model = AutoModelForCausalLM.from_pretrained(directory, tp_plan="auto")
    assert model.tp_size == 2
    if torch.distributed.get_rank() == 1:  # on its own, this process would choose smaller batches
        ReferenceBackend.get_free_bytes = lambda *_: 2_000_000
    lm = HFLM(model, tokenizer=AutoTokenizer.from_pretrained(directory))
    assert LMAdapter(lm, RunSettings()).get_scorer(400) is get_scorer(model, 400)
    assert get_scorer(model, 400).name == "packed"
    requests = build_demo_requests(num_fewshot=2, num_words=2)
    assert_matches_oracle(lm, requests, run_requests(lm, requests), model=expected_model)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
