"""The generation methods: parsing completions, and generating them with a tiny model or a mock chat API."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.models.openai_completions import LocalChatCompletion
from oracle import format_prompt
from runners import UPOS, build_demo_requests, evaluate_task, parse_responses, run_requests
from sklearn.metrics import balanced_accuracy_score
from tiny_models import build_tiny_lm

from lm_eval_structured.harness.adapters.lm_adapter import LMAdapter
from lm_eval_structured.harness.adapters.prompt_config import RunSettings
from lm_eval_structured.methods.classification.generation_method import parse_answer
from lm_eval_structured.methods.classification.prompt_builder import DELIMITERS
from lm_eval_structured.methods.tagging.completion_parser import parse_tags
from lm_eval_structured.methods.tagging.generation_method import TaggingGenerationMethod
from lm_eval_structured.methods.tagging.schema import TagSet
from lm_eval_structured.prompting.formatter import Turn
from lm_eval_structured.prompting.generation_formatter import GenerationFormatter
from lm_eval_structured.utils.errors import UserError

WORDS = ["the", "cat", "saw", "the", "dog"]
TAGGED_LINE = "the_DET cat_NOUN saw_VERB the_PRON dog_X"


@pytest.mark.parametrize(
    ("completion", "tags", "is_well_formed"),
    [
        (f" {TAGGED_LINE}", "DET NOUN VERB PRON X", True),
        (
            f"Sure, the cat saw it:\n```text\nTagged: {TAGGED_LINE}\n```\nAsk me about the dog.",
            "DET NOUN VERB PRON X",
            True,
        ),
        (f"Context: the cat saw the dog\n**Tagged:** `{TAGGED_LINE}`", "DET NOUN VERB PRON X", True),
        (TAGGED_LINE.replace(" ", "\n"), "DET NOUN VERB PRON X", True),
        (f"Tagged:{TAGGED_LINE}\nContext: the end\nTagged: the_X end_X", "DET NOUN VERB PRON X", True),
        ("cat_NOUN saw_VERB the_PRON dog_X", "- NOUN VERB PRON X", False),
        ("the_DET cat_NOUN cat_ADJ saw_VERB the_PRON dog_X", "DET NOUN VERB PRON X", False),
        ("the_DET big_ADJ cat_NOUN saw_VERB the_PRON dog_X", "DET NOUN VERB PRON X", False),
        ("the_DET big cat_NOUN saw_VERB the_PRON dog_X", "DET NOUN VERB PRON X", False),
        ("the_ARTICLE cat_noun saw the_PRON dog_XY", "- - - PRON -", False),
        ("the_DET cat_NOUN sa", "DET NOUN - - -", False),
        ("DET NOUN VERB PRON X", "- - - - -", False),
        ("", "- - - - -", False),
    ],
)
def test_parse_tags_aligns_completion_to_sentence(completion, tags, is_well_formed):
    parsed = parse_tags(completion, WORDS, UPOS)
    assert ([tag or "-" for tag in parsed.tags], parsed.is_well_formed) == (tags.split(), is_well_formed)


UNUSUAL_TAG_SET = TagSet(("NN", "NNS", "proper noun", "proper", "B-creative-work", "``", "A_B", "B"))
UNUSUAL_WORDS = ["a", "a_NN", "_", "#", "``", "*", '"', "học sinh", "Context:", "Tagged:", "猫", "noun"]


@given(
    st.lists(st.tuples(st.sampled_from(UNUSUAL_WORDS), st.sampled_from(UNUSUAL_TAG_SET.labels)), min_size=1, max_size=8)
)
def test_parse_tags_recovers_well_formed_completion(pairs):
    words, tags = map(list, zip(*pairs, strict=True))
    assert parse_tags("Tagged: " + " ".join(map("_".join, pairs)), words, UNUSUAL_TAG_SET)[:2] == (tags, True)


@given(st.lists(st.sampled_from(["keep", "drop", "repeat", "add"]), min_size=1, max_size=12))
def test_alignment_error_affects_one_word(edits):
    templates = {"keep": "w{0}_NOUN", "drop": "", "repeat": "w{0}_NOUN w{0}_X", "add": "new_X w{0}_NOUN"}
    completion = " ".join(templates[edit].format(index) for index, edit in enumerate(edits))
    parsed = parse_tags(completion, [f"w{index}" for index in range(len(edits))], UPOS)
    assert parsed.tags == [None if edit == "drop" else "NOUN" for edit in edits]
    assert parsed.is_well_formed == (set(edits) == {"keep"})


@pytest.mark.parametrize("word", ["\u00a0", " ", "a\u00a0"])
def test_parse_tags_reads_tag_after_whitespace(word):
    parsed = parse_tags(f"Tagged: {word}_X cats_NOUN {word}_SYM sleep_VERB", [word, "cats", word, "sleep"], UPOS)
    assert (parsed.tags, parsed.is_well_formed) == (["X", "NOUN", "SYM", "VERB"], True)
    assert parse_tags("", [word], UPOS).tags == [None]


@pytest.mark.parametrize(
    ("answer", "completions"),
    [
        (True, [" Yes", "yes.", "**Answer:** YES", "```\nYes\n```", "Yes, no doubt.", "There is no doubt: yes."]),
        (False, ["No", "No, it is not. Yes would be wrong.", "You ask for Yes or No. My answer is **no**."]),
        (
            None,
            ["", "Nothing", "Yesterday", "Yes or No", "It has no topic.", "I say yes. Or rather no.", "No one knows"],
        ),
    ],
)
def test_parse_answer_detects_yes_and_no(answer, completions):
    assert [parse_answer(completion) for completion in completions] == [answer] * len(completions)


@contextmanager
def serve_chat_api(get_completion):
    """Yield a client of a mock chat API on loopback, and the list of requests that it receives.

    The API responds with `get_completion(request)`, or with status 400 if that returns `ValueError`.
    """
    api_requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            api_requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(400 if (content := get_completion(request)) is ValueError else 200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"index": 0, "message": {"content": content}}]}, default=str).encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield (
                LocalChatCompletion(base_url=f"http://127.0.0.1:{server.server_port}", model="scripted", max_retries=1),
                api_requests,
            )
        finally:
            server.shutdown()


def tag_five_words(tmp_path, get_completion, **arguments):
    (tmp_path / "train.txt").write_text("a DET\nb NOUN\nc VERB\n")
    (tmp_path / "test.txt").write_text("the DET\ncat NOUN\nsaw VERB\nthe DET\ndog NOUN\n")
    options = {
        "train": str(tmp_path / "train.txt"),
        "test": str(tmp_path / "test.txt"),
        "variant": "generate",
        "runs": 1,
    }
    with serve_chat_api(get_completion) as (lm, api_requests):
        output = evaluate_task(lm, "structured_custom", {"structured": options}, num_fewshot=1, **arguments)
    results = {name.removesuffix(",none"): value for name, value in output["results"]["structured_custom"].items()}
    return results, api_requests, output["configs"]["structured_custom"]["metadata"]["signature"]


@pytest.mark.parametrize(
    ("completion", "acc", "format_errors", "cut_off", "acc_well_formed"),
    [
        ("Tagged: the_DET cat_VERB saw_DET the_NOUN dog_DET", 0.2, 0, 0, 0.2),
        ("<think>the_DET cat_NOUN saw_VERB</think>the_DET cat_VERB saw_DET the_NOUN dog_DET", 0.2, 0, 0, 0.2),
        ("Tagged: the_DET ca", 0.2, 1, 1, 0),
        ("<think>the_DET cat_NOUN saw_VERB the_DET dog_NOUN", 0, 1, 1, 0),
        (None, 0, 1, 0, 0),
    ],
)
def test_chat_api_tagging_reports_format_metrics(tmp_path, completion, acc, format_errors, cut_off, acc_well_formed):
    results, api_requests, _ = tag_five_words(tmp_path, lambda _: completion, apply_chat_template=True)
    actual = [results[name] for name in ("acc", "format_errors", "cut_off", "acc_well_formed")]
    assert actual == [acc, format_errors, cut_off, acc_well_formed]
    first, answer, last = api_requests[0]["messages"]
    assert re.fullmatch(r"Tag every.*`word_LABEL`.*DET, NOUN, VERB\.\n\nContext: a b c", first["content"])
    assert (answer["content"], last["content"]) == ("Tagged: a_DET b_NOUN c_VERB", "Context: the cat saw the dog")


def test_reasoning_model_is_retried_with_more_tokens(tmp_path):
    def get_completion(request):
        if request["max_tokens"] > 4000:
            return "<think>Hm</think>the_DET cat_NOUN saw_VERB the_DET dog_NOUN"
        return "<think>Hm"

    results, api_requests, default_signature = tag_five_words(tmp_path, get_completion, apply_chat_template=True)
    assert (results["acc"], len(api_requests)) == (1, 2)
    _, [request], signature = tag_five_words(
        tmp_path, get_completion, apply_chat_template=True, gen_kwargs={"max_gen_toks": 9000}
    )
    assert request["max_tokens"] == 9000
    assert signature.startswith(f"{default_signature}|generation:")


def test_chat_api_requires_apply_chat_template(tmp_path):
    with pytest.raises(UserError, match="Pass --apply_chat_template"):
        tag_five_words(tmp_path, lambda _: "")


def test_balanced_accuracy_equals_scikit_learn():
    def get_completion(request):
        return ["Yes.", "The answer is no.", "Perhaps"][len(request["messages"][-1]["content"]) % 3]

    with serve_chat_api(get_completion) as (lm, _):
        output = evaluate_task(lm, "zsc_demo", {"zsc": {"mode": "generate"}}, apply_chat_template=True)
    samples, results = output["samples"]["zsc_demo"], output["results"]["zsc_demo"]
    expected = []
    for column in zip(*parse_responses(samples), strict=True):
        gold = [answer["label"] in sample["doc"]["labels"] for answer, sample in zip(column, samples, strict=True)]
        predicted = [
            {1: True, -1: False, 0: not is_gold}[answer["score"]] for answer, is_gold in zip(column, gold, strict=True)
        ]
        expected.append(balanced_accuracy_score(gold, predicted))
    metadata = output["configs"]["zsc_demo"]["metadata"]
    assert [description["balanced_acc"] for description in metadata["descriptions"]] == pytest.approx(expected)
    assert results["balanced_acc,none"] == pytest.approx(sum(expected) / len(expected))
    completions = [answer["reply"] for row in parse_responses(samples) for answer in row]
    assert results["format_errors,none"] == pytest.approx(completions.count("Perhaps") / len(completions))
    assert "mode:generate" in metadata["signature"]
    assert not any("auc" in name for name in results)


def test_generation_without_chat_template_continues_scoring_prompt():
    lm, [request] = build_tiny_lm("llama", max_length=2048), build_demo_requests(1)
    texts = [lm.tokenizer.decode([token]) for token in range(lm.model.config.vocab_size)]
    stop_token_ids = [token for token, text in enumerate(texts) if "\n" in text or text in ("", "<s>", "</s>")]
    lm.model.lm_head.weight.data[stop_token_ids] = 0  # so that generation continues to the token limit
    [response] = run_requests(lm, [request], TaggingGenerationMethod)
    tokens = lm.tokenizer.encode(f"<s>{format_prompt(request)}Tagged:")
    generated = lm.model.generate(torch.tensor([tokens]), max_new_tokens=8, do_sample=False)[0, len(tokens) :]
    assert response["reply"].startswith(lm.tokenizer.decode(generated).split("\n")[0].rstrip("\ufffd"))
    assert (response["is_cut_off"], response["is_well_formed"], response["shots"]) == (True, False, 3)


@pytest.mark.parametrize("max_length", [90, 200, 400])
def test_prompt_and_longest_tagging_fit_max_length(max_length):
    lm, requests = build_tiny_lm("llama", max_length=max_length), build_demo_requests(4, num_fewshot=6, num_words=30)
    method = LMAdapter(lm, RunSettings()).create_method(TaggingGenerationMethod, requests)
    for prompt, max_gen_toks, _ in chain.from_iterable(map(method.build_generation_requests, requests)):
        words = prompt.rpartition("Context: ")[2].removesuffix("\nTagged:").split()
        longest = max(len(lm.tok_encode("".join(f" {word}_{tag}" for word in words))) for tag in UPOS.labels)
        assert longest < max_gen_toks <= max_length - len(lm.tok_encode(prompt))
    assert max(map(method.get_num_fewshot, requests)) < 6


def parse_chat_completion(prompt, completion):
    """Parse `completion` as the response to the rendered `prompt`, with a limit of 128 one-character tokens."""
    tokenizer = SimpleNamespace(encode=lambda texts: [tuple(map(ord, text)) for text in texts])
    formatter = GenerationFormatter(max_length=999, tokenizer=tokenizer, render_chat=lambda _: prompt)
    return formatter.parse_completion(formatter.build_request([], Turn("a", ""), DELIMITERS, 8), completion, 128)


@pytest.mark.parametrize(
    ("completion", "expected"), [("hm</think>Yes", "Yes"), ("Yes", "Yes"), ("so yes, and then " * 50, "")]
)
def test_reasoning_opened_by_chat_template_is_stripped(completion, expected):
    """The backend has already stripped the second completion, and the third is cut off."""
    assert parse_chat_completion("user: a\nassistant: <think>\n", completion).text == expected


def test_rejected_retry_does_not_abort_evaluation(tmp_path, log_capture):
    def get_completion(request):
        return ValueError if request["max_tokens"] > 4000 else ""

    results, api_requests, _ = tag_five_words(tmp_path, get_completion, apply_chat_template=True)
    assert (results["format_errors"], len(api_requests)) == (1, 2)
    assert "1 completions stay empty" in log_capture.text


def test_generate_variant_scores_a_whitespace_word(tmp_path):
    (tmp_path / "train.tsv").write_text("Tom\tB-PER\nsat\tO\n")
    (tmp_path / "test.tsv").write_text("Anna\tB-PER\n\u00a0\tO\nflew\tO\n", "utf-8")
    options = {name: str(tmp_path / f"{name}.tsv") for name in ("train", "test")} | {"variant": "generate", "runs": 1}
    with serve_chat_api(lambda _: "Tagged: Anna_B-PER \u00a0_O flew_O") as (lm, _):
        output = evaluate_task(
            lm, "structured_custom", {"structured": options}, num_fewshot=1, apply_chat_template=True
        )
    results = output["results"]["structured_custom"]
    assert (results["acc,none"], results["f1,none"], results["format_errors,none"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("analysisNo, wait.assistantfinalYes", "Yes"),
        ("<|channel|>analysis<|message|>No.<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>", "Yes"),
        ("finalYes", "Yes"),
        ("analysisThe answer may be no.", ""),
        ("Yes", "Yes"),
    ],
)
def test_analysis_channel_is_stripped(completion, expected):
    parsed = parse_chat_completion("<|start|>user<|message|>a<|end|><|start|>assistant", completion)
    assert (parsed.text, parsed.is_cut_off) == (expected, not expected)
