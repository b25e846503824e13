"""Segmentation of raw text into sentences and words."""

from itertools import chain, pairwise

import pytest
from hypothesis import given, settings
from raw_texts import RAW_TEXTS

from lm_eval_structured.data.segmentation import MAX_SENTENCE_WORDS, MAX_WORD_LENGTH, CharRange, segment_text
from lm_eval_structured.data.tagging.loader import is_valid_word
from lm_eval_structured.utils.errors import UserError

LONG_LINE = "The delegation from the ministry of trade arrived in New"


def format_sentences(text, spans=()):
    return [" ".join(text[start:end] for start, end in words) for words in segment_text(text, spans)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Give 5 ml of amoxicillin. He denies pain.", ["Give 5 ml of amoxicillin .", "He denies pain ."]),
        ("Take amoxicillin.He left example.com", ["Take amoxicillin . He left example.com"]),
        ("Dr. Li met U.S. President J. A. Doe.", ["Dr. Li met U.S. President J . A . Doe ."]),
        (
            "She has hepatitis B. He is in the U.S. They met.",
            ["She has hepatitis B .", "He is in the U.S.", "They met ."],
        ),
        ("Norway's O'Neil didn\u2019t see L'Oréal or C's", ["Norway 's O'Neil did n\u2019t see L' Oréal or C 's"]),
        ("An Oslo-based side won 2-1 at 10:30 (3.5%).", ["An Oslo - based side won 2-1 at 10:30 ( 3.5 % ) ."]),
        ("我住在北京。他喜欢音乐。", ["我 住在 北京 。", "他 喜欢 音乐 。"]),
        ("👩\u200d👩\u200d👧 saw Jose\u0301. 𝔸 ok", ["👩\u200d👩\u200d👧 saw Jose\u0301 .", "𝔸 ok"]),  # noqa: RUF001
        (f"{LONG_LINE}\r\nYork today.", [f"{LONG_LINE} York today ."]),
        (f"{LONG_LINE}\n \nYork", [LONG_LINE, "York"]),
        ("Guests\nAnna Berg, Jr.\nTom and\nhis son", ["Guests", "Anna Berg , Jr.", "Tom and his son"]),
        ("\ufeffa\0b\u200b\xa0c", ["a b c"]),
        (" \n\t", []),
        ("", []),
    ],
)
def test_segment_text_finds_words_and_sentences(text, expected):
    assert format_sentences(text) == expected


@given(RAW_TEXTS)
@settings(max_examples=300, derandomize=True, deadline=None)
def test_segment_text_covers_every_visible_character_once(text):
    ranges = list(chain.from_iterable(segment_text(text)))
    words = [text[start:end] for start, end in ranges]
    assert all(first.end <= second.start for first, second in pairwise(ranges))
    assert all(is_valid_word(word) and word == word.strip() for word in words)
    assert "".join(words) == "".join(text.replace("\0", "").split())


def test_segment_text_splits_long_sentence_at_punctuation():
    clause = "one two three four five six,"
    sentences = format_sentences(" ".join([clause] * 1000))
    assert all(sentence.endswith(",") and len(sentence.split()) <= MAX_SENTENCE_WORDS for sentence in sentences)
    assert " ".join(sentences) == " ".join([clause.replace(",", " ,")] * 1000)
    assert len(sentences) == pytest.approx(7000 / MAX_SENTENCE_WORDS, rel=0.05)


def test_segment_text_splits_long_word():
    [words] = segment_text("x" * (2 * MAX_WORD_LENGTH + 1))
    assert [end - start for start, end in words] == [MAX_WORD_LENGTH, MAX_WORD_LENGTH, 1]


def test_segment_text_keeps_span_in_one_sentence():
    assert format_sentences("At Wham! Live. Fine", [CharRange(3, 13)]) == ["At Wham ! Live .", "Fine"]
    span = CharRange(2 * MAX_SENTENCE_WORDS - 2, 2 * MAX_SENTENCE_WORDS + 3)
    sentences = segment_text("a " * (MAX_SENTENCE_WORDS + 5), [span])
    assert list(map(len, sentences)) == [MAX_SENTENCE_WORDS + 2, 3]


def test_segment_text_rejects_unpaired_surrogate():
    with pytest.raises(UserError, match="surrogate at offset 3"):
        segment_text("caf\udce9")
