"""`fetch` and the data errors of `run`, on the CoNLL-2000 corpus."""

import shutil

import pytest
from runners import load_task, run_command


def test_fetch_copies_task_files(corpora, tmp_path):
    load_task("structured_chunk")  # downloads the files if they are missing
    run_command("lm-eval-structured", "fetch", "structured_chunk", "structured_demo", "--to", tmp_path)
    fetched = {file.relative_to(tmp_path): file.read_bytes() for file in tmp_path.rglob("*.txt")}
    assert len(fetched) == 4
    assert all(content == (corpora / path).read_bytes() for path, content in fetched.items())


@pytest.mark.parametrize(
    ("corruption", "option", "message"),
    [
        ("missing", "structured.runs=1", "test.txt, which is missing"),
        ("changed", "structured.runs=1", "test.txt has the wrong checksum"),
        (None, "structured.rnus=1", "Did you mean `runs`?"),
        (None, "structured.runs=[5]", "Run 5 is out of range"),
    ],
)
def test_invalid_data_or_option_prints_error_without_traceback(
    corpora, tiny_model_directory, tmp_path, corruption, option, message
):
    load_task("structured_chunk")  # downloads the files if they are missing
    for name in ("conll2000", "paper_indices"):
        shutil.copytree(corpora / "files" / name, tmp_path / "files" / name, copy_function=shutil.copyfile)
    (tmp_path / "files/conll2000").chmod(0o755)
    if corruption == "missing":
        (tmp_path / "files/conll2000/test.txt").unlink()
    elif corruption == "changed":
        (tmp_path / "files/conll2000/test.txt").write_text("a DT O\n")
    arguments = (
        "--model_args",
        f"pretrained={tiny_model_directory}",
        "--tasks",
        "structured_chunk",
        "--metadata",
        option,
    )
    program = ["lm_eval"] if corruption == "missing" else ["lm-eval-structured", "run"]
    stderr = run_command(*program, *arguments, expect_success=False, LM_EVAL_STRUCTURED_DATA=str(tmp_path)).stderr
    assert message in stderr.splitlines()[-1]
    assert "Traceback" not in stderr
