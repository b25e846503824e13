"""Tests of the detection of columns, comments, headers and tag notations in users' tagged files."""

import json

import pytest
from corpus_files import (
    read_columns,
    read_conllu,
)
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.data.tagging.loader import load_tagged_sentences
from lm_eval_structured.tasks.tagging import load_tagging_task_data
from lm_eval_structured.utils.errors import UserError

SPANS = [(("Anna", "flew"), ("B-PER", "O")), (("Tom", "sells"), ("B-PER", "O"))]
PLAIN = [(("Anna", "flew"), ("PROPN", "VERB")), (("Tom", "sells"), ("PROPN", "VERB"))]
GERMEVAL = "1\tAnna\tB-PER\tO\n2\tflew\tO\tO\n\n1\tTom\tB-PER\tB-LOC\n2\tsells\tO\tO\n"
HASH_COMMENTS = "# sentence1\nAnna PROPN\nflew VERB\n\n# sentence2\nTom PROPN\nsells VERB\n"


def format_rows(template, sentences=SPANS, separator="\n"):
    """Fill `template` for each word, and join the sentences with `separator`."""
    return separator.join(
        "".join(
            template.format(sentence=sentence_index, id=word_id, word=word, tag=tag) + "\n"
            for word_id, (word, tag) in enumerate(zip(*sentence, strict=True), start=1)
        )
        for sentence_index, sentence in enumerate(sentences)
    )


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("layouts")

    def read_file(content, name="data.txt", **options):
        (directory / name).write_text(content, "utf-8")
        return load_tagged_sentences(directory / name, **options)

    return read_file


SPAN_LAYOUTS = {
    "Universal NER": "# newdoc id =a\n# text-en = Anna flew\n" + format_rows("{id}\t{word}\t{tag}\t-\tkim"),
    "confidence column": format_rows("{word} {tag} 0.9"),
    "CoNLL-2000": format_rows("{word} NN {tag}"),
    "CoNLL-2003": format_rows("{word} NN B-NP {tag}"),
    "free comments": "# made by hand\n#second note here\n" + format_rows("{word} {tag}"),
    "header and note": "word\ttag\tannotator\n" + format_rows("{word}\t{tag}\tkim"),
    "header and empty note": "word\ttag\tnote\n" + format_rows("{word}\t{tag}\t"),
    "header with sentence": "sentence\tword\ttag\n" + format_rows("s{sentence}\t{word}\t{tag}"),
    "header with tag first": "Label Token\n" + format_rows("{tag} {word}"),
    "header with word third": "doc part token ner_tag\n" + format_rows("d 0 {word} {tag}"),
    "repeated header": "word tag\n" + format_rows("{word} {tag}", separator="\nword tag\n"),
    "sentence IDs": "sentence_id\twords\tlabels\n" + format_rows("{sentence}\t{word}\t{tag}", separator=""),
    "sentence IDs on first rows": "Sentence #\tWord\tTag\nSentence: 1\tAnna\tB-PER\n\tflew\tO\n"
    "Sentence: 2\tTom\tB-PER\n\tsells\tO\n",
    "underscore": format_rows("{word} {tag}").replace("B-", "B_"),
    "lower-case prefix and O": format_rows("{word} {tag}").replace("B-", "b-").replace(" O", " o"),
    "suffix": format_rows("{word} {tag}").replace("B-PER", "PER-B"),
    "no-break space after tag": format_rows("{word} {tag}").replace("PER", "PER\u00a0", 1),
}


@pytest.mark.parametrize("layout", SPAN_LAYOUTS)
def test_layout_is_read_without_options(read_content, layout):
    assert read_content(SPAN_LAYOUTS[layout]) == SPANS


AMBIGUOUS_LAYOUTS = {
    "nested spans": (GERMEVAL, r"line 1: .*column 2 \(.*column 3 \(.*`column`", {"column": 2}, SPANS),
    "nested spans and comments": (
        "#\tsource\t[2010]\n" + GERMEVAL.replace("\n\n", "\n\n#\tsource\t[2011]\tb\n"),
        "line 2: .*column 2.*column 3",
        {"column": 2},
        SPANS,
    ),
    "two named columns": (
        "word pos ner note\n" + format_rows("{word} NN {tag} x"),
        "line 2: .*column 1.*column 2",
        {"column": "ner"},
        SPANS,
    ),
    "lemma last": (format_rows("{word} {tag} {word}", PLAIN), "line 1: .*column 1.*column 2", {"column": 1}, PLAIN),
    "note last": (format_rows("{word} {tag} ok", PLAIN), "line 1: .*column 1.*column 2", {"column": 1}, PLAIN),
    "upper-case tag first": (format_rows("{tag} {word}", PLAIN), "line 1: column 0 .*hold tags", {"column": 0}, PLAIN),
    "unknown headings": (
        "Wort Wortart\n" + format_rows("{word} {tag}", PLAIN),
        "line 1: .*a title or a header",
        {"word_column": "Wort", "column": "Wortart"},
        PLAIN,
    ),
    "comment with two fields": (HASH_COMMENTS, "line 1: .*a comment, or a word.*`comments`", {"comments": True}, PLAIN),
    "tag first": (format_rows("{tag}\t{word}"), "line 1: column 0 .*hold tags.*`column`", {"column": 0}, SPANS),
    "plain tag first": (
        "N cats\nV eat\nN fish\nV like\nN us\nV see\nN dogs\nV run\n",
        "line 1: column 0 .*hold tags",
        {"column": 0},
        [(("cats", "eat", "fish", "like", "us", "see", "dogs", "run"), tuple("NVNVNVNV"))],
    ),
    "document ID first": (
        format_rows("doc{sentence} {id} {word} {tag}"),
        "line 1: column 0 .*hold IDs.*`word_column`",
        {"word_column": 2},
        SPANS,
    ),
    "IO": ("Anna PER\nflew O\n\nTom PER\nsells O\n", "line 1: .*`scheme`", {"scheme": "spans"}, SPANS),
    "untyped spans": (
        "a B\nb I\nc B\nd O\n",
        "line 1: .*`scheme`",
        {"scheme": "spans"},
        [(tuple("abcd"), ("B-SPAN", "I-SPAN", "B-SPAN", "O"))],
    ),
    "plain labels with O": (
        "a O\nb COMMA\n",
        "line 2: .*`scheme`",
        {"scheme": "plain"},
        [(("a", "b"), ("O", "COMMA"))],
    ),
    "case of plain labels": (
        "a Ng\nb ng\n",
        "line 2: .*differ only in case",
        {"scheme": "plain"},
        [(("a", "b"), ("Ng", "ng"))],
    ),
}


@pytest.mark.parametrize("layout", AMBIGUOUS_LAYOUTS)
def test_ambiguous_layout_needs_an_option(read_content, layout):
    content, message, options, expected = AMBIGUOUS_LAYOUTS[layout]
    with pytest.raises(UserError, match=rf"data\.txt, {message}"):
        read_content(content)
    assert read_content(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Anna B-PER\nBerg I-per\nflew O\n", "line 2: `PER`, `per` differ only in case"),
        ("Anna B-PER\nflew 0\nto 0\nus 0\n", "line 2: most tags mark spans"),
        (format_rows("{sentence} {word} {tag}", separator=""), "line 1: column 0 has the IDs of several sentences"),
        (format_rows("{id} {word} {tag}", separator=""), "line 1: column 0 has the IDs of several sentences"),
        ("sent_id word tag\n0 a A\n\n0 b B\n1 c C\n", "line 4: the sentence ID continues after an empty line"),
        ("#tag\nAnna B-PER\nflew O\n", "line 1: expected 2 columns, found 1. Set the option `comments`"),
    ],
)
def test_inconsistent_file_is_rejected(read_content, content, message):
    with pytest.raises(UserError, match=message):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("# # B-NP\n5 CD I-NP\n", [(("#", "5"), ("B-NP", "I-NP"))]),
        ("#cats\tB-group\n#\tO\n", [(("#cats", "#"), ("B-group", "O"))]),
        ("# SYM\n5 NUM\n", [(("#", "5"), ("SYM", "NUM"))]),
        ("cats cat NOUN\nate eat VERB\n", [(("cats", "ate"), ("NOUN", "VERB"))]),
        ('""""\tX\n","\t","\n"\tX\n"Hi"\tX\n""\tX\n', [(('"', ",", '"', '"Hi"', '""'), ("X", ",", "X", "X", "X"))]),
    ],
)
def test_reader_keeps_special_characters_in_words(read_content, content, expected):
    assert read_content(content) == expected


@pytest.mark.parametrize("word", ["\u00a0", " ", "\u3000"])
def test_whitespace_word_is_a_word_in_every_format(read_content, word):
    sentences = [(("Anna", word, "flew"), ("B-PER", "O", "O"))]
    assert read_content(format_rows("{word}\t{tag}", sentences)) == sentences
    assert read_content(format_rows("{id}\t{word}\t_\t{tag}" + "\t_" * 6, sentences)) == sentences
    assert read_content(json.dumps({"tokens": sentences[0][0], "tags": sentences[0][1]}), "a.jsonl") == sentences


@given(st.permutations(["word", "tag", "sentence", "id"]), st.sampled_from(" \t"), st.sampled_from(["", "\n"]))
def test_header_selects_columns_in_any_order(read_content, names, delimiter, separator):
    template = delimiter.join(f"{{{name}}}" for name in names)
    assert read_content(delimiter.join(names) + "\n" + format_rows(template, separator=separator)) == SPANS


def test_task_passes_reader_options_and_compares_spellings_across_files(tmp_path):
    def load_labels(train_content, test_content, **options):
        for name, content in {"train": train_content, "test": test_content}.items():
            (tmp_path / name).write_text(content)
            options[name] = str(tmp_path / name)
        tag_set = load_tagging_task_data({"task": "custom", "metadata": {"structured": options}}).tag_set
        return tag_set.labels, tag_set.is_bio

    assert load_labels("a PER\nb O\n", "# x\nc PER\n", scheme="spans", comments=True) == (("O", "B-PER", "I-PER"), True)
    assert load_labels("a B-X\nb O\n", "c B-X\n", scheme="plain") == (("B-X", "O"), False)
    with pytest.raises(UserError, match="`B-PER`, `B-per` differ only in case"):
        load_labels("a B-PER\nb O\n", "c B-per\nd O\n")


@pytest.mark.parametrize(
    "text",
    [
        "# A\nb B\n\nc C\n",
        "# A\rb B\r\rc C\r",
        "\ufeff# A\r\nb B\r\n\r\nc C",
        "-DOCSTART- -X- -X- O\n\n#\tA \nb\tB\n \t\n\n-DOCSTART-\nc C\n\n\n",
    ],
)
def test_column_reader_accepts_line_endings_and_document_markers(tmp_path, text):
    (file := tmp_path / "a.txt").write_bytes(text.encode())
    assert read_columns(file, 1) == [Sentence(("#", "b"), ("A", "B")), Sentence(("c",), ("C",))]


def test_conllu_reader_skips_multiword_tokens_and_empty_nodes(tmp_path):
    rows = [("1-2", "don't", "_"), ("1", "do", "AUX"), ("2", "n t", "PART"), ("2.1", "go", "VERB"), ("3", "#", "SYM")]
    lines = [f"{word_id}\t{form}\t_\t{tag}" + "\t_" * 6 for word_id, form, tag in rows]
    (file := tmp_path / "a.conllu").write_text("\n".join(["# text = don't", *lines]))
    assert read_conllu(file, 3) == [Sentence(("do", "n t", "#"), ("AUX", "PART", "SYM"))]


def test_column_count_error_names_line(tmp_path):
    (file := tmp_path / "a.txt").write_text("a A\n\nb B\nc\n")
    with pytest.raises(UserError, match=r"a\.txt, line 4: expected 2 columns, found 1"):
        read_columns(file, 1)
