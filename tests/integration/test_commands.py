"""The installed commands, in subprocesses."""

import json
import shutil

import pytest
from runners import read_output, run_command, start_command, wait_for_command

from lm_eval_structured import Tagger
from lm_eval_structured.config.task_registry import TASK_CONFIGS

NO_HOOK = {"LM_EVAL_STRUCTURED_AUTOLOAD": "0"}


def test_python_startup_imports_no_dependency():
    modules = run_command("python", "-c", "import sys; print(*sys.modules)").stdout.split()
    assert "lm_eval_structured.harness.startup" in modules
    assert not {"torch", "lm_eval", "numpy"} & set(modules)
    assert "lm_eval_structured" not in run_command("python", "-c", "import sys; print(sys.meta_path)", **NO_HOOK).stdout


def test_plugin_does_not_change_upstream_task(tiny_model_directory, tmp_path):
    rows = [{"question": f"Pick {index}:", "options": ["the ferry", "a hat"], "gold": index % 2} for index in range(6)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = {
        "task": "upstream_task",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}, "cache_dir": str(tmp_path / "cache")},
        "test_split": "test",
        "output_type": "multiple_choice",
        **{"doc_to_text": "question", "doc_to_choice": "options", "doc_to_target": "gold"},
    }
    (tmp_path / "upstream_task.yaml").write_text(json.dumps(task))
    outputs = []
    for output_directory, environment in [(tmp_path / "with", {}), (tmp_path / "without", NO_HOOK)]:
        arguments = (
            "--model_args",
            f"pretrained={tiny_model_directory}",
            "--tasks",
            "upstream_task",
            "--include_path",
            tmp_path,
        )
        run_command("lm_eval", *arguments, "--log_samples", "--output_path", output_directory, **environment)
        results, samples = read_output(output_directory)
        outputs.append((results["results"], samples))
    assert outputs[0] == outputs[1]
    assert len(outputs[0][1]["upstream_task"]) == 6


def test_run_works_without_hook_and_shows_word_progress(tiny_model_directory, tmp_path):
    arguments = ("--model", "hf-structured", "--model_args", f"pretrained={tiny_model_directory},max_length=200")
    process = run_command(
        "lm-eval-structured", "run", *arguments, "--tasks", "structured_demo", "--output_path", tmp_path, **NO_HOOK
    )
    results, _ = read_output(tmp_path)
    assert 0 < results["results"]["structured_demo_pos"]["shots,none"] < 10
    assert process.stderr.count("structured_demo_pos: with max_length=200, only") == 1
    assert "word/s]" in process.stderr
    assert [line.split()[:2] for line in process.stdout.splitlines()[-4:]] == [
        ["structured_demo_pos", "acc"],
        ["structured_demo_chunk", "f1"],
        ["structured_demo_ner", "f1"],
        ["structured_demo", "score"],
    ]
    assert "Using gen_kwargs" not in process.stderr


def test_check_needs_no_weights(tiny_model_directory, tmp_path):
    shutil.copytree(tiny_model_directory, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
    arguments = ("--model_args", f"pretrained={tmp_path}", "--tasks", "structured_demo_pos", "--num_fewshot", 0)
    report = run_command("lm-eval-structured", "check", *arguments, "--system_instruction", "\x1b[31m").stdout
    assert "words       61 to score" in report
    assert "--- first prompt\n<s>\\x1b[31m Context: " in report


def test_check_rejects_misspelled_model(tiny_model_directory):
    arguments = (
        "--model",
        "hf-structred",
        "--model_args",
        f"pretrained={tiny_model_directory}",
        "--tasks",
        "structured_demo",
    )
    assert (
        "Did you mean `hf-structured`?"
        in run_command("lm-eval-structured", "check", *arguments, expect_success=False).stderr
    )


@pytest.mark.parametrize("program", [["lm_eval"], ["python", "-m", "lm_eval"], ["lm-eval-structured", "run"]])
def test_user_error_is_printed_without_traceback(program):
    arguments = ("--model", "dummy", "--tasks", "structured_demo_pos", "--metadata", "structured.rnus=1")
    stderr = run_command(*program, *arguments, expect_success=False).stderr
    assert "Did you mean `runs`?" in stderr.splitlines()[-1]
    assert "Traceback" not in stderr


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_help_and_list_import_no_slow_dependency(argument):
    stderr = run_command("lm-eval-structured", argument, PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "lm_eval_structured.cli" in modules
    assert not {"torch", "transformers", "datasets", "numpy", "pydantic"} & modules


def test_tag_outputs_each_piped_line_before_reading_next(tiny_model_directory):
    examples = TASK_CONFIGS / "demo/train.txt"
    process = start_command(
        "lm-eval-structured", "tag", "--model", tiny_model_directory, "--examples", examples, "--shots", 2
    )
    tagger = Tagger(tiny_model_directory, examples, shots=2)
    for line in ("Anna lives in Oslo .", "\x1b[2J \x9b [red]"):
        process.stdin.write(line + "\n")
        process.stdin.flush()
        answer = process.stdout.readline()
        assert answer.rstrip("\n").isprintable()
        [expected] = tagger.tag([line])
        assert [json.loads(answer)[key] for key in ("words", "tags")] == [line.split(), expected.tags]
        assert json.loads(answer)["scores"] == pytest.approx(expected.scores, abs=1e-4)
    assert wait_for_command(process).stdout == ""
