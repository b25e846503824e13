"""`Tagger.tag_text` and `tag --raw`."""

import json
import math
from dataclasses import asdict
from itertools import chain

import oracle
import pytest
import torch
from hypothesis import example, given, settings
from raw_texts import RAW_TEXTS
from seqeval.metrics.sequence_labeling import get_entities
from tiny_models import build_tiny_lm

from lm_eval_structured import Tagger, cli
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.tagging.loader import MAX_WORDS, load_tagged_sentences
from lm_eval_structured.methods.tagging.schema import TaggingRequest, TagSet
from lm_eval_structured.utils.errors import UserError

EXAMPLE = {"text": "Tom Berg left.", "spans": [{"start": 0, "end": 8, "label": "X"}]}
DEMONSTRATION = Sentence(("Tom", "Berg", "left", "."), ("B-X", "I-X", "O", "O"))


@pytest.fixture(scope="module")
def lm():
    """A tiny model that predicts entities of several words: its logits favor `B`, `I`, `-` and `X`."""
    lm = build_tiny_lm()
    token_ids = [lm.tokenizer.convert_tokens_to_ids(token) for token in ("B", "I", "-", "X")]

    def add_bias(_module, _inputs, logits):
        logits[..., token_ids] += torch.tensor([8, 9, 12, 12])
        return logits

    lm.model.lm_head.register_forward_hook(add_bias)
    return lm


def test_tag_text_offsets_slice_the_text(lm):
    tagger, entity_texts = Tagger(lm, [EXAMPLE]), []

    @given(RAW_TEXTS, RAW_TEXTS)
    @example("Jose\u0301   Berg\nvon  👩\u200d👩\u200d👧 北京大学", "😀 Kim\n\n😀  Li")
    @settings(max_examples=25, derandomize=True, deadline=None)
    def check_texts(first, second):
        texts = [first, "", second, first]
        for text, result in zip(texts, tagger.tag_text(texts), strict=True):
            assert result.text == text
            for item in chain(result.entities, *result.sentences):
                assert text[item.start_char : item.end_char] == item.text
            assert [(entity.type, entity.start_char, entity.end_char) for entity in result.entities] == [
                (span_type, words[start].start_char, words[last].end_char)
                for words in result.sentences
                for span_type, start, last in get_entities([word.tag for word in words])
            ]
            entity_texts.extend(entity.text for entity in result.entities)

    check_texts()
    for fragment in ("  ", "\n", "\u0301", "👩", "北京"):
        assert any(fragment in text for text in entity_texts)


@pytest.mark.parametrize("score", ["sum", "mean"])
def test_tag_text_probability_matches_forward_pass(lm, score):
    [result] = Tagger(lm, [EXAMPLE], score=score).tag_text(["Anna  Maria flew. So did 北京"])
    tag_set, expected = TagSet(("O", "B-X", "I-X"), True, score=score), []
    for words, sentence in zip([("Anna", "Maria", "flew", "."), ("So", "did", "北京")], result.sentences, strict=True):
        request = TaggingRequest(tag_set, (DEMONSTRATION,), words)
        tags, _ = oracle.tag_sentence(lm.model, lm.tokenizer, request)
        logprobs = []
        for index, word in enumerate(words):
            prompt = f"{oracle.format_prompt(request)}{oracle.format_tagged_line(words, tags[:index], tag_set)} {word}_"
            context, label = (lm.tokenizer.encode(text, add_special_tokens=False) for text in (prompt, tags[index]))
            logprobs.append(oracle.compute_loglikelihood(lm.model, [lm.tokenizer.bos_token_id, *context], label))
        assert [word.tag for word in sentence] == tags
        assert [math.log(word.probability) for word in sentence] == pytest.approx(logprobs, abs=1e-4)
        expected += [sum(logprobs[start : last + 1]) for _, start, last in get_entities(tags)]
    assert [math.log(entity.probability) for entity in result.entities] == pytest.approx(expected, abs=1e-3)
    assert any(" " in entity.text for entity in result.entities)


def test_tag_text_accepts_text_beyond_sentence_limit(lm):
    text = "a " * (MAX_WORDS + 1)
    [result] = Tagger(lm, [("a b", "N V")]).tag_text([text])
    assert [word.start_char for word in chain(*result.sentences)] == list(range(0, len(text), 2))
    assert result.entities == []


def test_tag_text_rejects_invalid_input(lm):
    tagger = Tagger(lm, [EXAMPLE])
    with pytest.raises(UserError, match="list of texts"):
        tagger.tag_text("One text.")
    with pytest.raises(UserError, match="must be a string, not nan"):
        tagger.tag_text(["One text.", math.nan])
    with pytest.raises(UserError, match=r"Example 2: the span .* is outside the text"):
        Tagger(lm, [EXAMPLE, EXAMPLE | {"text": "Tom"}])
    with pytest.raises(UserError, match="either all"):
        Tagger(lm, [EXAMPLE, DEMONSTRATION])


def test_tag_raw_reads_lines_tables_and_whole_files(tiny_model_directory, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "  Anna flew.\r\n\r\nSo did 😀 Kim."
    (tmp_path / "examples.jsonl").write_text(json.dumps(EXAMPLE))
    (tmp_path / "in.txt").write_bytes(text.encode())
    (tmp_path / "in.jsonl").write_text(json.dumps({"id": 7, "text": text}))
    (tmp_path / "in.csv").write_text('id,note\n7," Hi, Kim"\n')

    def run_tag(*arguments):
        cli.run_command(["tag", *arguments, "--model", str(tiny_model_directory), "--examples", "examples.jsonl"])
        return capsys.readouterr().out

    def read_rows(*arguments):
        return [json.loads(line) for line in run_tag("--raw", *arguments).splitlines()]

    def list_tags(row):
        return [[(word["text"], word["start_char"], word["tag"]) for word in words] for words in row["sentences"]]

    [expected] = map(asdict, Tagger(tiny_model_directory, "examples.jsonl").tag_text([text]))
    rows = read_rows("in.txt", "--whole-file") + read_rows("in.jsonl")
    assert [(row["text"], list_tags(row)) for row in rows] == [(text, list_tags(expected))] * 2
    assert [row["columns"] for row in rows] == [{}, {"id": 7}]
    [row] = read_rows("in.csv", "--text-column", "note")
    assert (row["text"], row["row"], row["columns"]) == (" Hi, Kim", 2, {"id": "7"})
    assert [(row["row"], row["text"]) for row in read_rows("in.txt")] == list(enumerate(text.splitlines(), start=1))

    # Both output formats can be read as examples.
    (tmp_path / "out.jsonl").write_text(json.dumps(rows[0]))
    (tmp_path / "out.conll").write_text(run_tag("--raw", "in.txt", "--format", "conll"), "utf-8")
    sentences = load_tagged_sentences(tmp_path / "out.conll")
    assert [" ".join(words) for words, _ in sentences] == ["Anna flew .", "So did 😀 Kim ."]
    assert load_tagged_sentences(tmp_path / "out.jsonl") == sentences

    with pytest.raises(UserError, match="need --raw"):
        run_tag("in.txt", "--whole-file")
