"""Tests of the suites' index entries and groups, on a toy suite and a tiny model."""

import hashlib
import math
import shutil
from statistics import fmean

import pytest
from golden_outputs import read_json, run_cli
from lm_eval.tasks import TaskManager
from lm_eval.tasks._index import Entry, Kind
from runners import evaluate_task, load_task
from tiny_models import build_tiny_lm, read_demo_sentences

from lm_eval_structured.config import suites
from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.harness import suite_logging, task_factory
from lm_eval_structured.utils.errors import UserError

SENTENCES = read_demo_sentences("train")
# member: (language, sentences)
MEMBERS = {"aa_x": ("aa", SENTENCES[:10]), "aa_y": ("aa", SENTENCES[6:]), "bb_x": ("bb", SENTENCES[::-1])}
TOY_SUITE = f"""
group: toy
metadata: {{version: 1}}
member_config:
  include: [{TASK_CONFIGS}/tagging/_base.yaml]
  num_fewshot: 2
  structured: {{runs: 2}}
  corpus:
    format: columns
    tag_column: 1
    labels: {sorted({tag for _, tags in SENTENCES for tag in tags})}
member_overrides:
  aa_x: {{parallel_corpus: x}}
  bb_x: {{parallel_corpus: x}}
"""


@pytest.fixture
def toy_suite(tmp_path, monkeypatch):
    """Replace the built-in suites with the suite `toy`, whose files are in an offline directory."""
    rows = ["member\tlanguage\tlanguage_name\tscript\tsplit\tpath\turl\tsha256"]
    for member, (language, sentences) in MEMBERS.items():
        blocks = ("\n".join(map(" ".join, zip(*sentence, strict=True))) for sentence in sentences)
        (tmp_path / f"{member}.txt").write_bytes(content := "\n\n".join(blocks).encode())
        checksum = hashlib.sha256(content).hexdigest()
        rows.append(f"{member}\t{language}\tToy\tLatin\ttest\t{member}.txt\tunused\t{checksum}")
    (tmp_path / "toy.tsv").write_text("\n".join(rows))
    (tmp_path / "toy.yaml").write_text(TOY_SUITE)
    monkeypatch.setenv("LM_EVAL_STRUCTURED_DATA", str(tmp_path))
    for module in (suites, task_factory):
        monkeypatch.setattr(module, "SUITE_DIRECTORY", tmp_path)
    suites.read_suite_configs.cache_clear()
    yield
    suites.read_suite_configs.cache_clear()


def test_built_in_suites_are_indexed_with_their_member_counts():
    member_counts = {name: len(members) for name, members in suites.read_suites().items()}
    assert member_counts.pop("zsc_sib200") == 205
    assert sum(member_counts.values()) == 104
    manager = TaskManager(include_defaults=False)
    assert {*member_counts, "zsc_sib200", "structured_multilingual"} <= set(manager.all_groups)
    assert len(manager.match_tasks(["structured_pos_pud_*"])) == 21
    assert "structured_slots_xsid_de_ba" in manager.list_all_tasks(list_groups=False, list_tags=False)


def test_user_task_overrides_member(tmp_path):
    config = f"include: {TASK_CONFIGS}/demo/structured_demo_pos.yaml\ntask: structured_pos_pud_th\n"
    (tmp_path / "mine.yaml").write_text(config)
    tasks = TaskManager(include_path=tmp_path, include_defaults=False).load("structured_pos_pud_th")["tasks"]
    assert tasks["structured_pos_pud_th"].task_data.training == SENTENCES


def test_group_score_is_mean_over_languages(toy_suite):
    output = evaluate_task(build_tiny_lm(max_length=2000), "toy")
    results = output["results"]
    first, second, third = (results[f"toy_{member}"]["acc,none"] for member in MEMBERS)
    assert results["toy"]["score,none"] == pytest.approx(fmean([fmean([first, second]), third]))
    assert results["toy"]["score,none"] != pytest.approx(fmean([first, second, third]))
    first, second, third = (results[f"toy_{member}"]["acc_stderr,none"] for member in MEMBERS)
    assert results["toy"]["score_stderr,none"] == pytest.approx(math.hypot(first / 4 + third / 2, second / 4))
    assert "tasks_with_fewer_shots,none" not in results["toy"]

    reported = {key for key, value in results["toy_aa_x"].items() if isinstance(value, float)}
    assert reported == {"acc,none", "acc_stderr,none", "word_majority,none"}
    metadata = output["configs"]["toy_aa_x"]["metadata"]
    assert (metadata["suite"]["language"], metadata["suite"]["script"]) == ("aa", "Latin")
    assert (metadata["diagnostics"]["shots"], metadata["diagnostics"]["unknown_words"]) == (2, 0)


def test_group_counts_members_with_fewer_shots(toy_suite, log_capture):
    output = evaluate_task(build_tiny_lm(max_length=160), "toy", limit=3)
    num_short = sum(config["metadata"]["diagnostics"]["shots"] < 2 for config in output["configs"].values())
    assert output["results"]["toy"]["tasks_with_fewer_shots,none"] == num_short > 0
    assert f"toy: {num_short} of 3 tasks showed fewer demonstrations" in log_capture.text


def test_suite_limits_repeated_warnings(toy_suite, log_capture, monkeypatch):
    monkeypatch.setattr(suite_logging, "MAX_LOGGED_MEMBERS", 1)
    lm = build_tiny_lm(max_length=60)
    evaluate_task(lm, "toy", limit=2)
    assert log_capture.text.count("few-shot examples fit") == 1
    assert log_capture.text.count("toy: omitting this message") == 1
    assert "toy: 3 of 3 tasks showed fewer demonstrations" in log_capture.text

    log_capture.clear()
    evaluate_task(lm, "toy_bb_x", limit=2)
    assert "toy_bb_x: with max_length=60" in log_capture.text


def test_factory_accepts_corpus_that_is_not_a_mapping():
    entry = Entry("other", Kind.PY_TASK, None, {"task": "other", "corpus": "train.conll"})
    [config] = task_factory.SuiteTaskFactory().load_configs(entry)
    assert config["corpus"] == "train.conll"


def test_group_reports_loss_under_its_own_name(toy_suite):
    results = evaluate_task(build_tiny_lm(), "toy", {"structured.mode": "likelihood"}, limit=2)["results"]
    first, second, third = (results[f"toy_{member}"]["label_nll,none"] for member in MEMBERS)
    assert results["toy"]["label_nll,none"] == pytest.approx((first + second) / 4 + third / 2)
    assert "score,none" not in results["toy"]


def test_group_has_no_score_with_predict_only(toy_suite):
    output = evaluate_task(build_tiny_lm(), "toy", limit=1, predict_only=True)
    assert "score,none" not in output["results"]["toy"]
    assert len(output["samples"]["toy_bb_x"]) == 1


def test_fetch_copies_every_member(toy_suite, tmp_path):
    run_cli("fetch", "toy", "--to", tmp_path / "copy")
    assert sorted(file.stem for file in (tmp_path / "copy").glob("*.txt")) == list(MEMBERS)
    (tmp_path / "bb_x.txt").unlink()
    with pytest.raises(UserError, match="fetch toy_bb_x --to"):
        load_task("toy_bb_x")


def test_check_prints_one_prompt_and_one_row_for_each_member(toy_suite, tiny_model_directory):
    stdout = run_cli("check", "--model_args", f"pretrained={tiny_model_directory}", "--tasks", "toy")
    assert stdout.count("--- first prompt") == 1
    rows = [line.split()[:2] for line in stdout.strip().splitlines()[-3:]]
    assert rows == [["toy_aa_x", "8"], ["toy_aa_y", "8"], ["toy_bb_x", "13"]]


def test_leakage_counts_sentences_for_each_member(toy_suite, tmp_path):
    shutil.copy(tmp_path / "aa_x.txt", corpus := tmp_path / "corpus.txt")
    run_cli("leakage", corpus, "--task", "toy", "--workers", 1, "--min-words", 2, "--output", tmp_path / "scan.json")
    report = read_json(tmp_path / "scan.json")
    for member in MEMBERS:
        evaluated = load_task(f"toy_{member}").task_data.sentences
        expected = sorted(index for index, sentence in evaluated.items() if sentence in SENTENCES[:10])
        found = [sentence["index"] for sentence in report["sentences"]["found"] if sentence["task"] == f"toy_{member}"]
        assert found == expected
        assert report["tasks"][f"toy_{member}"]["num_with_gold_tags"] == len(expected) > 0


def test_list_fits_one_screen_unless_members_are_requested():
    overview = run_cli("list").splitlines()
    assert len(overview) <= 30
    assert ["structured_ner_uner", "18", "13", "languages"] in [line.split() for line in overview]
    assert len(run_cli("list", "structured_multilingual").splitlines()) == 1 + 21 + 18 + 20 + 20
    with pytest.raises(UserError, match="Did you mean `zsc_sib200`"):
        run_cli("list", "zsc_sib20")
