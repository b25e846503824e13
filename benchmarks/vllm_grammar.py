"""Tagging with compiled vLLM, by structured outputs with one grammar per sentence and prefix caching.

It runs in vLLM's environment (see README.md here). It reads a JSON workload, and overwrites it with seconds and tags.
It decodes greedily by token, which is not the paper's rule, so its tags differ from this package's.
"""

import json
import re
import sys
import time
from pathlib import Path

from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams


def tag_sentences(engine: LLM, workload: dict, sentences: list[list[str]]) -> list[str]:
    labels = " | ".join(map(json.dumps, workload["labels"]))
    prompts, sampling_params = [], []
    for words in sentences:
        line = " ".join(f"{json.dumps(f' {word}_', ensure_ascii=False)} label" for word in words)
        grammar = StructuredOutputsParams(grammar=f"root ::= {line}\nlabel ::= {labels}")
        prompts.append(f"{workload['prefix']}Context: {' '.join(words)}\nTagged:")
        sampling_params.append(SamplingParams(temperature=0, max_tokens=1000, structured_outputs=grammar))
    outputs = engine.generate(prompts, sampling_params, use_tqdm=False)
    return [tag for output in outputs for tag in re.findall(r"_([A-Z-]+)(?= |$)", output.outputs[0].text)]


def main() -> None:
    workload = json.loads((file := Path(sys.argv[1])).read_text())
    engine = LLM(
        workload["model"], dtype=workload["dtype"], max_model_len=4096, max_num_seqs=128, enable_prefix_caching=True
    )
    tag_sentences(engine, workload, [["Warm", "up"]])  # Compile and cache the prefix before timing.
    start = time.perf_counter()
    tags = tag_sentences(engine, workload, workload["sentences"])
    file.write_text(json.dumps({"seconds": time.perf_counter() - start, "tags": tags}))


if __name__ == "__main__":
    main()
