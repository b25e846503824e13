"""Real models on real corpora, compared with the tags of the authors' implementation and with the oracle."""

import functools
import json
import re
from collections import defaultdict

import oracle
import pytest
from golden_outputs import run_cli
from lm_eval.models.huggingface import HFLM
from reference_data import read_reference_tags
from runners import (
    assert_matches_oracle,
    evaluate_task,
    load_task,
    parse_responses,
    read_output,
    run_command,
    run_requests,
)
from transformers import AutoModelForSeq2SeqLM

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.utils.errors import UserError

MAIN_METRICS = {"structured_pos": "acc", "structured_chunk": "f1", "structured_ner": "f1"}
GPT_NEO, GPT2, SMOLLM = "EleutherAI/gpt-neo-125m", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
FLAN_T5 = "google/flan-t5-small"
# Chunking and NER share the BIO code path, so chunking runs only where its label names differ.
VARIANT_TASKS = [
    *(
        f"structured_{task}_{variant}"
        for task in ("pos", "ner")
        for variant in ("shuffled", "proxy", "words", "tags_only")
    ),
    "structured_chunk_words",
]


@functools.lru_cache(maxsize=1)
def load_lm(name):
    return HFLM(name, dtype="float32", device="cpu")


def group_reference_tags(model):
    """Return the reference rows of `model` by (task, run, shots)."""
    groups = defaultdict(list)
    for row in read_reference_tags():
        if row["model"] == model:
            groups[row["task"], row["run"], row["shots"]].append(row)
    assert groups
    return groups


def build_task_requests(name, num_fewshot, runs, limit):
    task = load_task(name, structured={"runs": runs})
    task.set_config("num_fewshot", num_fewshot)
    task.build_all_requests(limit=limit)
    return [instance.request for instance in task.instances]


def build_short_request(task, num_words):
    """Return a one-shot request with truncated sentences, because the oracle recomputes the prompt for each label."""
    [request] = build_task_requests(task, num_fewshot=1, runs=1, limit=1)
    demonstrations = tuple(Sentence(words[:5], tags[:5]) for words, tags in request.demonstrations)
    return request._replace(demonstrations=demonstrations, words=request.words[:num_words])


def test_lm_eval_command_matches_reference_tags_and_prints_metrics(corpora, tmp_path):
    groups = group_reference_tags(GPT_NEO)
    doc_ids = json.dumps({task: [row["doc_id"] for row in rows] for (task, _, _), rows in groups.items()})
    table = run_command(
        *("lm_eval", "--model", "hf", "--model_args", f"pretrained={GPT_NEO}", "--tasks", "structured"),
        *("--samples", doc_ids, "--metadata", "structured.runs=1", "--log_samples", "--output_path", tmp_path),
    ).stdout
    results, samples = read_output(tmp_path)
    for (task, _, _), rows in groups.items():
        actual = [
            (sample["doc"]["index"], response["tags"])
            for sample, [response] in zip(samples[task], parse_responses(samples[task]), strict=True)
        ]
        assert actual == [(row["index"], row["tags"]) for row in rows]
    scores = [results["results"][task][f"{metric},none"] for task, metric in MAIN_METRICS.items()]
    assert results["groups"]["structured"]["score,none"] == pytest.approx(sum(scores) / 3)
    assert table.count("|word_majority") == table.count("|majority") == 3
    assert f"{results['results']['structured_ner']['f1_stderr,none']:.4f}" in table


@pytest.mark.parametrize("model", ["EleutherAI/pythia-160m", GPT2, SMOLLM])
def test_tagging_matches_reference_tags(corpora, model, log_capture):
    for (task, run, num_fewshot), rows in group_reference_tags(model).items():
        doc_ids = {task: [row["doc_id"] for row in rows]}
        options = {"structured": {"runs": [run]}}
        results = evaluate_task(load_lm(model), task, options, num_fewshot=num_fewshot, samples=doc_ids)
        actual = [response["tags"] for [response] in parse_responses(results["samples"][task])]
        assert actual == [row["tags"] for row in rows]
    assert "Using the slower" not in log_capture.text


def test_tagging_is_independent_of_batch_composition(corpora):
    requests = build_task_requests("structured_pos", num_fewshot=3, runs=[2], limit=16)
    batched = run_requests(load_lm(SMOLLM), requests)
    for index in (4, 9):
        [unbatched] = run_requests(load_lm(SMOLLM), [requests[index]])
        assert unbatched["tags"] == batched[index]["tags"]
        assert unbatched["scores"] == pytest.approx(batched[index]["scores"], abs=1e-4)


@pytest.mark.parametrize("task", MAIN_METRICS)
def test_encoder_decoder_model_matches_oracle(corpora, task):
    lm, requests = load_lm(FLAN_T5), [build_short_request(task, num_words=3)]
    assert_matches_oracle(
        lm, requests, run_requests(lm, requests), model=AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5)
    )


def test_hf_structured_keeps_untied_lm_head():
    expected = AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5).lm_head.weight
    assert StructuredHFLM(FLAN_T5, device="cpu").model.lm_head.weight.equal(expected)
    is_overwritten_by_hf = not load_lm(FLAN_T5).model.lm_head.weight.equal(expected)
    assert is_overwritten_by_hf, "lm-eval no longer ties these weights: remove compat.load_untied_weights"


def test_hf_structured_rejects_unrecoverable_lm_head():
    model = AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5)
    model.shared.weight.data += 1
    with pytest.raises(UserError, match="no longer as saved"):
        StructuredHFLM(model)


@pytest.mark.parametrize("task", MAIN_METRICS)
def test_chat_model_matches_oracle(corpora, task):
    lm, request = load_lm(f"{SMOLLM}-Instruct"), build_short_request(task, num_words=2)
    [(words, tags)] = request.demonstrations
    messages = [
        {"role": "user", "content": f"Context: {' '.join(words)}"},
        {"role": "assistant", "content": oracle.format_tagged_line(words, tags, request.tag_set)},
        {"role": "user", "content": f"Context: {' '.join(request.words)}"},
    ]
    prompt = lm.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert_matches_oracle(lm, [request], run_requests(lm, [request], is_chat=True), prompt=prompt)


@pytest.mark.parametrize("task", VARIANT_TASKS)
def test_variant_matches_oracle(corpora, task):
    lm, requests = load_lm("distilbert/distilgpt2"), [build_short_request(task, num_words=2)]
    assert_matches_oracle(lm, requests, run_requests(lm, requests))


def test_check_reports_shots_that_fit_gpt2(corpora):
    report = run_cli("check", "--model_args", f"pretrained={GPT2}", "--tasks", "structured")
    mean_shots = [float(line.split()[1]) for line in report.splitlines() if line.startswith("  shots")]
    assert [round(mean, 1) for mean in mean_shots] == [8.0, 4.8, 8.7]
    assert report.count("  data  ") == 12


def test_check_reports_sentences_split_for_t5(corpora):
    report = run_cli(
        "check", "--model_args", "pretrained=google-t5/t5-small", "--tasks", "structured", "--num_fewshot", 0
    )
    assert sum(map(int, re.findall(r"(\d+) sentence\(s\) must be split", report))) == 8
