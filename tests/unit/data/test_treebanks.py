"""Tests of the option `treebank`, against a local server that mocks GitHub."""

import functools
import hashlib
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from corpus_files import format_conllu
from runners import evaluate_task, load_task
from tiny_models import build_tiny_lm, read_demo_sentences

from lm_eval_structured.data.storage import ud_archive
from lm_eval_structured.harness.runner import fetch_task_data
from lm_eval_structured.utils.errors import UserError

TRAINING, TEST = read_demo_sentences("train"), read_demo_sentences("test")


@pytest.fixture
def publish_treebank(monkeypatch, tmp_path):
    """A function that serves an archive of UD_Toy-A with the given sentences in each split."""
    monkeypatch.delenv("LM_EVAL_STRUCTURED_DATA", raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("LM_EVAL_STRUCTURED_CACHE", str(tmp_path / "cache"))

    def write_archive(splits, release="r2.10"):
        with zipfile.ZipFile(tmp_path / f"UD_Toy-A-{release}.zip", "w") as archive:
            archive.writestr("UD_Toy-A-r2.10/not-to-release/xx_a-ud-dev.conllu", "a draft")
            for split, sentences in splits.items():
                archive.writestr(f"UD_Toy-A-r2.10/xx_a-ud-{split}.conllu", format_conllu(sentences))
        return tmp_path / f"UD_Toy-A-{release}.zip"

    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setattr(
            ud_archive, "ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/{{name}}-{{release}}.zip"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield write_archive
        server.shutdown()


def load_treebank(name="UD_Toy-A"):
    return load_task("structured_pos", structured={"treebank": name}).task_data


def test_treebank_is_downloaded_once_and_hashed_in_signature(publish_treebank):
    archive = publish_treebank({"train-a": TRAINING[:5], "train-b": TRAINING[5:], "dev": TEST, "test": TEST[:1]})
    task_data = load_treebank()
    assert (task_data.training, task_data.sentences) == (TRAINING, dict(enumerate(TEST)))
    signature = task_data.build_signature(1, 10, 0)
    assert "|treebank:UD_Toy-A@r2.10|" in signature
    assert f"{hashlib.sha256(format_conllu(TEST).encode()).hexdigest()[:12]}|split:dev" in signature
    archive.unlink()
    assert load_treebank().build_signature(1, 10, 0) == signature


def test_treebank_with_only_test_split_holds_out_demonstrations(publish_treebank):
    publish_treebank({"test": TRAINING})
    task_data = load_treebank()
    assert (task_data.split, len(task_data.training), len(task_data.sentences)) == ("test", 3, 13)
    assert set(task_data.get_demonstrations(3, 0)[0]) == set(TRAINING) - set(task_data.sentences.values())


def test_treebank_with_withheld_words_is_rejected(publish_treebank):
    publish_treebank({"test": [(["_"] * len(tags), tags) for _, tags in TEST]})
    with pytest.raises(UserError, match=r"xx_a-ud-test\.conllu, line 2: .* the text is withheld"):
        load_treebank()


def test_failed_download_leaves_no_file(publish_treebank, tmp_path):
    publish_treebank({"test": TEST}).write_bytes(b"truncated")
    with pytest.raises(UserError, match="Could not fetch"):
        load_treebank()
    with pytest.raises(UserError, match=r"r2\.10 has no treebank UD_Toy-B"):
        load_treebank("UD_Toy-B")
    with pytest.raises(UserError, match="takes a name such as `UD_German-GSD`"):
        load_treebank("German")
    assert all(path.suffix == ".lock" for path in (tmp_path / "cache/files/ud/r2.10").iterdir())


def test_fetch_fills_offline_directory(publish_treebank, tmp_path, monkeypatch):
    archive = publish_treebank({"train": TRAINING, "dev": TEST})
    monkeypatch.setenv("LM_EVAL_STRUCTURED_DATA", str(directory := tmp_path / "offline"))
    with pytest.raises(UserError, match=f"lm-eval-structured fetch UD_Toy-A --to {directory}"):
        load_treebank()
    fetch_task_data(["UD_Toy-A"], directory)
    archive.unlink()
    assert load_treebank().training == TRAINING


def test_treebank_option_is_ignored_by_other_tasks(log_capture):
    assert load_task("structured_demo_pos", structured={"treebank": "UD_Toy-A"}).task_data.training == TRAINING
    assert "does not read the option `structured.treebank`" in log_capture.text


def test_release_suffix_selects_another_archive(publish_treebank):
    publish_treebank({"train": TRAINING, "dev": TEST[:2]})
    publish_treebank({"train": TRAINING, "dev": TEST}, release="r2.16")
    task_data = load_treebank("UD_Toy-A@r2.16")
    assert (len(task_data.sentences), len(load_treebank().sentences)) == (len(TEST), 2)
    assert "|treebank:UD_Toy-A@r2.16|" in task_data.build_signature(1, 10, 0)


def test_treebank_list_expands_to_group(publish_treebank, tmp_path):
    publish_treebank({"train": TRAINING, "dev": TEST[:2]})
    publish_treebank({"train": TRAINING, "dev": TEST}, release="r2.16")
    metadata = {"structured": {"treebank": ["UD_Toy-A", "UD_Toy-A@r2.16"], "runs": 1}}
    results = evaluate_task(build_tiny_lm(), "structured_pos", metadata, num_fewshot=1)["results"]
    old, new = results["structured_pos_UD_Toy-A"], results["structured_pos_UD_Toy-A@r2.16"]
    assert (old["sample_len"], new["sample_len"]) == (2, len(TEST))
    assert results["structured_pos"]["score,none"] == pytest.approx((old["acc,none"] + new["acc,none"]) / 2)
    fetch_task_data(["structured_pos"], tmp_path / "offline", metadata=metadata)
    assert sorted(path.name for path in (tmp_path / "offline/files/ud").iterdir()) == ["r2.10", "r2.16"]
    with pytest.raises(UserError, match="Name structured_pos itself"):
        evaluate_task(build_tiny_lm(), "structured", metadata)
