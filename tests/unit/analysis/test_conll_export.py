"""The `export` command, checked with the parsers and scorers that read its formats."""

import conllu
import pytest
from reporting import (
    NER,
    POS,
    make_classification_outputs,
    make_generation_outputs,
    make_structured_outputs,
    make_tagging_outputs,
    read_logged_tags,
    run_analysis,
)
from seqeval.metrics import f1_score
from synthetic_logs import SyntheticCorpus, write_results

from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.utils.errors import UserError


def test_conlleval_export_reproduces_reported_score(tmp_path):
    outputs = make_generation_outputs("free", NER, 0.7, 0)
    write_results(tmp_path, "model", outputs)
    scores = []
    for run in range(3):
        blocks = run_analysis("export", tmp_path, "--run", run)[0].strip().split("\n\n")
        words, gold, predicted = zip(
            *(zip(*map(str.split, block.split("\n")), strict=True) for block in blocks), strict=True
        )
        assert list(words) == [sentence.words for sentence in NER.sentences]
        scores.append(f1_score(list(map(list, gold)), list(map(list, predicted))))
    assert sum(scores) / 3 == pytest.approx(outputs["free"].metrics["f1"])


def test_conllu_export_is_parsed_by_conllu_library(tmp_path):
    write_results(tmp_path, "model", make_structured_outputs(0.7, 0))

    def export_field(field, task, *options):
        sentences = conllu.parse(run_analysis("export", tmp_path, "--task", task, "--format", "conllu", *options)[0])
        return [[word[field] for word in sentence] for sentence in sentences]

    gold, runs = read_logged_tags(next(tmp_path.glob("samples_structured_pos*")))
    assert export_field("upos", "structured_pos") == runs[0]
    assert export_field("upos", "structured_pos", "--gold") == gold
    _, runs = read_logged_tags(next(tmp_path.glob("samples_structured_ner*")))
    assert export_field("misc", "structured_ner", "--run", 2) == [[{"BIO": tag} for tag in tags] for tags in runs[2]]


def test_export_keeps_words_with_whitespace_in_one_field(tmp_path):
    corpus = SyntheticCorpus(["Np", "V"], [Sentence(("Hà Nội", "#", "\x1b[2J"), ("Np", "V", "V"))])
    write_results(tmp_path, "model", make_tagging_outputs(corpus=corpus))
    lines = run_analysis("export", tmp_path)[0].strip().split("\n")
    assert [line.split()[:2] for line in lines] == [["Hà_Nội", "Np"], ["#", "V"], [r"\x1b[2J", "V"]]
    [sentence] = conllu.parse(run_analysis("export", tmp_path, "--format", "conllu", "--gold")[0])
    assert (sentence[0]["form"], sentence[0]["xpos"]) == ("Hà Nội", "Np")


def test_export_rejects_ambiguous_or_missing_result(tmp_path):
    write_results(tmp_path / "three_tasks", "model", make_structured_outputs(0.7, 0))
    write_results(tmp_path / "zsc", "model", make_classification_outputs("zsc_cola", 1, 0))
    write_results(tmp_path / "no_logs", "model", make_tagging_outputs(), has_logs=False)
    files = [write_results(tmp_path / "two_files", "model", make_tagging_outputs(shots=shots)) for shots in (1, 2)]
    for arguments, message in [
        ([tmp_path / "three_tasks"], "Select one with --task"),
        ([tmp_path / "three_tasks", "--task", "pos"], "Available tasks: structured_chunk"),
        ([tmp_path / "zsc"], "Only tagging results"),
        ([tmp_path / "no_logs"], "--log_samples"),
        ([tmp_path / "two_files"], "Specify one of the results files"),
        ([files[1], "--run", 7], "has no run 7"),
    ]:
        with pytest.raises(UserError, match=message):
            run_analysis("export", *arguments)


def test_export_does_not_overwrite_output_file(tmp_path):
    files = [write_results(tmp_path, "model", make_tagging_outputs(shots=shots)) for shots in (1, 2)]
    run_analysis("export", files[1], "--output", tmp_path / "tags.txt")
    assert (tmp_path / "tags.txt").read_text().count("\n\n") == len(POS.sentences)
    with pytest.raises(UserError, match="exists"):
        run_analysis("export", files[1], "--output", tmp_path / "tags.txt")
