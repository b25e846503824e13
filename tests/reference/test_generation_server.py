"""The generation methods against `transformers serve` with a real chat model."""

import socket
import time
from contextlib import suppress

from lm_eval.models.openai_completions import LocalChatCompletion
from runners import evaluate_task, parse_responses, start_command


def test_generation_modes_run_against_transformers_server():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = start_command("transformers", "serve", name, "--host", "127.0.0.1", "--port", port, "--dtype", "float32")
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        lm = LocalChatCompletion(base_url=f"http://127.0.0.1:{port}/v1/chat/completions", model=name)
        options = {"structured": {"variant": "generate", "runs": 1}, "zsc": {"mode": "generate"}}
        tagging_output = evaluate_task(
            lm, "structured_demo_pos", options, apply_chat_template=True, limit=1, num_fewshot=4
        )
        classification_output = evaluate_task(lm, "zsc_demo", options, apply_chat_template=True, limit=1, num_fewshot=2)
    finally:
        server.kill()
        server.communicate()
    [sample] = tagging_output["samples"]["structured_demo_pos"]
    [[answer]] = parse_responses([sample])
    tagged_words = [f"{word}_{tag}" for word, tag in zip(sample["doc"]["words"], answer["tags"], strict=True) if tag]
    assert tagged_words  # a model this small follows the format only for some words
    assert all(pair in answer["reply"] for pair in tagged_words)
    assert classification_output["results"]["zsc_demo"]["format_errors,none"] < 0.5
