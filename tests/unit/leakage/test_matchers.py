"""Tests of the leakage matchers, against grep and against sentences inserted at known lines."""

import os
import random
import subprocess
import unicodedata
from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lm_eval_structured.leakage.corpus.discovery import find_sources
from lm_eval_structured.leakage.matchers.aho_corasick import PatternMatcher
from lm_eval_structured.leakage.result_format import build_report
from lm_eval_structured.leakage.scanner import ScanConfig, scan_corpus
from lm_eval_structured.leakage.targets import Target

RUNNING, LINES = "running text", "one word a line"
WORDS = ('"', "We", "do", "n't", "know", "Ada", "Byron", "'s", "café", ".", '"')
TAGS = ("O", "O", "O", "O", "O", "B-PER", "I-PER", "O", "O", "O", "O")
IOB1 = tuple(tag.replace("B-", "I-") for tag in TAGS)
WRONG_TAGS = ("O",) * len(TAGS)


@pytest.fixture(scope="module")
def search_text(tmp_path_factory):
    file = tmp_path_factory.mktemp("leakage") / "corpus.txt"

    def scan_text(text, labels=("O",), targets=(), block_bytes=1 << 20, shard_bytes=1 << 20, **options):
        file.write_bytes(text.encode())
        config, sources = ScanConfig(labels, targets, **options), find_sources([str(file)], shard_bytes, ())
        return build_report(scan_corpus(sources, config, 1, block_bytes), config, sources, [])

    scan_text.file = file
    return scan_text


def list_matches(report):
    found = report["sentences"]["found"]
    matches = (match for sentence in found for match in sentence["copies"])
    return [(match["form"], match["gold_tags"], match["count"], match["first"]["line"]) for match in matches]


def format_lines(template, tags=TAGS, words=WORDS):
    rows = enumerate(zip(words, tags, strict=True), start=1)
    return "".join(template.format(n=line_number, word=word, tag=tag) for line_number, (word, tag) in rows)


LABELS = ["O", "X", "NN", "NNS", "B-1", "B-11", "B-PER", "PER", "PRP$", "名詞", "proper noun", ","]
OTHER_STRINGS = [" ", " ", "\n", "\r\n", "\t", "-", "_", "a", "7", "é", "ã", "字", "“", "—", "B-", "S", "proper"]


@settings(max_examples=150)
@example(text="O, ,", block_bytes=1)
@given(st.lists(st.sampled_from(LABELS + OTHER_STRINGS * 2), max_size=60).map("".join), st.integers(1, 40))
def test_label_counts_equal_grep_counts(search_text, text, block_bytes):
    report = search_text(text, LABELS, block_bytes=block_bytes, shard_bytes=50)
    # This is `grep -owF`, which itself ignores the left word boundary directly after a match, as for `,` in `O,`.
    alternatives = "|".join(rf"\Q{label}\E" for label in sorted(LABELS, key=len, reverse=True))
    word_character = r"[\p{L}\p{Nd}_]"
    command = ["grep", "-oP", f"(?<!{word_character})(?:{alternatives})(?!{word_character})", search_text.file]
    output = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C.UTF-8"}).stdout
    assert Counter({label: entry["count"] for label, entry in report["labels"].items()}) == Counter(output.splitlines())


@pytest.mark.parametrize(
    ("text", "count", "in_conll_lines"),
    [
        ("dogs NOUN\nbark VERB\n", 2, 2),
        ("dogs NOUN\r\n\r\nbark VERB", 2, 2),
        ("1\tdogs\tdog\tNOUN\tX\t_\n2\tbark\tbark\tVERB\tVBP\t_\n", 3, 3),
        ("con chó\tNOUN\nsủa\tVERB\n", 2, 2),
        ("    dogs   NOUN  a\n    bark   VERB  b c\n", 2, 2),
        ("dogs NOUN\rbark VERB\r", 2, 2),
        ("Planet X\nis far away\n", 1, 0),
        ("X marks it\nX again\n", 2, 0),
        ("an X ray\nis no NOUN I think\n", 2, 0),
        ("dogs NOUN,\nbark VERB,\n", 2, 0),
        (("a NOUN" + " word" * 30 + "\n") * 2, 2, 0),
    ],
)
def test_label_matcher_detects_conll_style_lines(search_text, text, count, in_conll_lines):
    entries = search_text(text, ["NOUN", "VERB", "X"], block_bytes=5)["labels"].values()
    assert sum(entry["count"] for entry in entries) == count
    assert sum(entry["in_conll_lines"] for entry in entries) == in_conll_lines


def test_contexts_are_seeded_uniform_sample_with_line_numbers(search_text):
    text = "".join(f"line {line_number} has an O in it{'.' * 250}\n" for line_number in range(1, 401))

    def sample_contexts(**options):
        return search_text(text, sample_size=100, **options)["labels"]["O"]["contexts"]

    contexts = sample_contexts()
    line_numbers = [context["line"] for context in contexts]
    assert len(set(line_numbers)) == 100
    assert all(f"line {context['line']} has an O" in context["text"] for context in contexts)
    assert all(12 < count < 38 for count in Counter((line_number - 1) // 100 for line_number in line_numbers).values())
    assert sample_contexts(block_bytes=777, shard_bytes=10_000) == contexts != sample_contexts(seed=1)


@pytest.mark.parametrize(
    ("text", "form", "has_gold_tags"),
    [
        (" ".join(WORDS), RUNNING, False),
        ("He said: \"We don't know Ada Byron's café.\"", RUNNING, False),
        ("“WE DON\u2019T KNOW\r\n   Ada\u00a0Byron\u2019s café…”", RUNNING, False),
        (format_lines("{word}_{tag} "), RUNNING, True),
        (format_lines("('{word}', '{tag}'), "), RUNNING, True),
        (f"Sentence: {' '.join(WORDS)} Tags: {list(IOB1)}", RUNNING, True),
        (f"Sentence: {' '.join(WORDS)} Tags: {list(WRONG_TAGS)}", RUNNING, False),
        (format_lines("{word}\n"), LINES, False),
        (format_lines("{word}\n") + format_lines("{tag}\n"), LINES, True),
        (format_lines("{word} {tag}\n"), LINES, True),
        (format_lines("{word} {tag}\n", WRONG_TAGS), LINES, False),
        (format_lines("{word} NN {tag}\r", (*TAGS[1:], "O")), LINES, False),
        (format_lines("  {word}  NN  I-NP  {tag}\r\n\r\n", IOB1), LINES, True),
        (format_lines("{n}\t{word}\t_\t{tag}\t_\n").replace("3\tdo", "3-4\tdon't\t_\n3\tdo"), LINES, True),
        (format_lines("{n} {word} _ NN\n").replace("6 Ada", "5.1 it _ _\n6 Ada"), LINES, False),
    ],
)
def test_sentence_is_matched_once_at_its_line(search_text, text, form, has_gold_tags):
    report = search_text(f"one\ntwo\n{text}", targets=[Target(7, WORDS, TAGS)], block_bytes=9, shard_bytes=31)
    line = 3 if form == RUNNING else 3 + text[: text.index("We")].count("\n")
    assert list_matches(report) == [(form, has_gold_tags, 1, line)]


@pytest.mark.parametrize(
    "text",
    [
        "Awe don't know Ada Byron's café.",
        "We don't know Ada Byron's cafés.",
        "We don't know Ida Byron's café.",
        "We don't know" + " " * 10_000 + "Ada Byron's café.",
        format_lines("{word} {tag}\n").replace("know", "knows"),
        format_lines("{word} {tag}\n").replace("Ada", "not O\nAda"),
    ],
)
def test_similar_sentence_is_not_matched(search_text, text):
    assert list_matches(search_text(text, targets=[Target(7, WORDS, TAGS)])) == []


@pytest.mark.parametrize("corpus_form", ["NFC", "NFD"])
@pytest.mark.parametrize("target_form", ["NFC", "NFD"])
def test_unicode_normalization_does_not_affect_matches(search_text, corpus_form, target_form):
    words, tags = ("Über", "Zoë", "liegt", "한국", "café"), ("A", "B", "C", "D", "E")
    text = unicodedata.normalize(corpus_form, " ".join(words) + "\n" + format_lines("{word} {tag}\n", tags, words))
    target = Target(0, tuple(unicodedata.normalize(target_form, word) for word in words), tags)
    assert list_matches(search_text(text, targets=[target])) == [(LINES, True, 1, 2), (RUNNING, False, 1, 1)]


@given(st.lists(st.sampled_from([b"a", b"\n", b"\xe9", b"\x80", "é".encode(), "😀".encode()])), st.integers(1, 9))
def test_undecodable_byte_count_is_independent_of_block_size(search_text, chunks, block_bytes):
    search_text.file.write_bytes(content := b"".join(chunks))
    result = scan_corpus(find_sources([str(search_text.file)], 20, ()), ScanConfig(["O"], []), 1, block_bytes)
    expected = sum("\udc80" <= character <= "\udcff" for character in content.decode(errors="surrogateescape"))
    assert sum(occurrence.frequency for occurrence in result.errors.values()) == expected


def test_sentence_matchers_handle_digits_spaces_brackets_and_bom(search_text):
    words, tags = ("1996", "học sinh", "-LRB-", "东京", "#", "-RRB-", "đến"), ("NUM", "N", "(", "N p", "#", ")", "V")
    text = "\ufeff" + format_lines("{word}\t{tag}\n", tags, words) + "1996 học sinh (东京 #) đến\n"
    assert list_matches(search_text(text, targets=[Target(0, words, tags)])) == [
        (LINES, True, 1, 1),
        (RUNNING, False, 1, 8),
    ]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(500, 9000), st.integers(3000, 40_000))
def test_report_is_independent_of_block_and_shard_size(search_text, seed, block_bytes, shard_bytes):
    generator = random.Random(seed)
    expected_matches = {
        "We don't know Ada Byron's café.\n": (RUNNING, False),
        format_lines("{n} {word} " + "_" * 300 + " {tag}\n"): (LINES, True),
    }
    parts = generator.choices([*expected_matches, "O dear, " * 300 + "\n", "short O\n"], k=60)
    arguments = "".join(parts), ["O", "B-PER"], [Target(0, WORDS, TAGS)]
    report = search_text(*arguments, block_bytes, shard_bytes)
    assert report == search_text(*arguments)
    assert {match[:2]: match[2] for match in list_matches(report)} == Counter(
        expected_matches[part] for part in parts if part in expected_matches
    )


@given(st.text("ab", max_size=200), st.lists(st.tuples(st.integers(0, 200), st.integers(1, 40)), max_size=8))
def test_pattern_matcher_equals_naive_search(text, ranges):
    data = text.encode()
    patterns = [data[start : start + length] or b"ab" * length for start, length in ranges]
    expected = [
        (index, start, start + len(pattern))
        for index, pattern in enumerate(patterns)
        for start in range(len(data))
        if data.startswith(pattern, start)
    ]
    assert sorted(PatternMatcher(patterns).find_matches(data)) == expected


@pytest.mark.parametrize(
    ("text", "is_long_enough"),
    [
        ("Yes .", False),
        ('" Thank you very much , " ...', False),
        ("1 2 3 4 5 6", False),
        ("Thank you very much Ada", True),
    ],
)
def test_target_length_filter_rejects_short_sentences(text, is_long_enough):
    assert Target(0, tuple(text.split()), ()).is_long_enough(5) == is_long_enough
