"""Several CPU processes on loopback."""

import json
import socket

import pytest
from lm_eval.models.huggingface import HFLM
from runners import evaluate_task, parse_responses, read_output, start_command, wait_for_command
from statement_models import save_classifier

from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.harness.model import StructuredHFLM

SIZES = {"twenty": 20, "three": 3, "two": 2}


@pytest.fixture
def tasks(tmp_path):
    """A directory with one task YAML file for each of `SIZES`."""
    (directory := tmp_path / "tasks").mkdir()
    (tmp_path / "test.txt").write_text(
        "\n".join((TASK_CONFIGS / "demo" / name).read_text() for name in ("train.txt", "test.txt"))
    )
    for name, size in SIZES.items():
        splits = {"train": {"built_in": "demo/train.txt"}, "test": {"built_in": str(tmp_path / "test.txt")}}
        corpus = {"format": "columns", "tag_column": 3, "span_types": ["PER", "ORG", "LOC", "MISC"], "splits": splits}
        config = {"include": str(TASK_CONFIGS / "tagging/_base.yaml"), "task": name, "version": 1, "corpus": corpus}
        (directory / f"{name}.yaml").write_text(json.dumps(config | {"num_fewshot": 0, "structured": {"size": size}}))
    return directory


def launch_processes(model_directory, *arguments, num_machines=1, model="hf-structured", second_model_directory=None):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    model_directories = [model_directory, second_model_directory or model_directory]
    return [
        start_command(
            *("accelerate", "launch", "--multi_gpu", "--num_processes", 2, "--num_machines", num_machines),
            *("--machine_rank", machine, "--main_process_ip", "127.0.0.1", "--main_process_port", port),
            *("-m", "lm_eval", "--model", model, "--device", "cpu", *arguments),
            *("--model_args", f"pretrained={model_directories[machine]}"),
            ACCELERATE_USE_CPU="true",
            GLOO_SOCKET_IFNAME="lo",
            OMP_NUM_THREADS="1",
        )
        for machine in range(num_machines)
    ]


@pytest.mark.parametrize("num_machines", [1, 2])
def test_distributed_results_match_single_process(tiny_model_directory, tasks, tmp_path, num_machines):
    names = [*SIZES, "structured_demo_pos", "zsc_demo"]
    arguments = ["--tasks", *names, "--include_path", tasks, "--log_samples", "--output_path", tmp_path / "out"]
    stderrs = [
        wait_for_command(process).stderr
        for process in launch_processes(
            tiny_model_directory, *arguments, "--use_cache", tmp_path / "cache", num_machines=num_machines
        )
    ]
    assert "cache_rank1.db" in stderrs[-1]
    results, samples = read_output(tmp_path / "out")
    lm = HFLM(str(tiny_model_directory), device="cpu")
    for name in names:
        single_process = evaluate_task(lm, str(tasks / f"{name}.yaml") if name in SIZES else name)
        metrics, expected_metrics = results["results"][name], single_process["results"][name]
        for key in ("answer_mass,none", "log_loss,none", "log_loss_stderr,none"):  # not functions of decisions or ranks
            assert metrics.pop(key, 0) == pytest.approx(expected_metrics.pop(key, 0), rel=1e-4)
        assert metrics == expected_metrics
        actual, expected = parse_responses(samples[name]), parse_responses(single_process["samples"][name])
        assert [[run.get("tags") for run in runs] for runs in actual] == [
            [run.get("tags") for run in runs] for runs in expected
        ]
        assert {len(copies) for sample in samples[name] for copies in sample["resps"]} == {1}


def test_distributed_nli_model_matches_single_process(tmp_path):
    checkpoint = save_classifier(tmp_path / "model")
    arguments = ["--tasks", "zsc_demo", "--output_path", tmp_path / "out", "--use_cache", tmp_path / "cache"]
    wait_for_command(*launch_processes(checkpoint, *arguments))
    results, _ = read_output(tmp_path / "out")
    expected = evaluate_task(StructuredHFLM(checkpoint, device="cpu"), "zsc_demo")
    assert results["results"]["zsc_demo"] == pytest.approx(expected["results"]["zsc_demo"], abs=1e-3)
    cost, expected_cost = (output["configs"]["zsc_demo"]["metadata"]["cost"] for output in (results, expected))
    assert cost["input_tokens"] == expected_cost["input_tokens"]


def test_distributed_run_allows_fewer_documents_than_processes(tiny_model_directory, tmp_path):
    indices = {"structured_demo_pos": [3], "structured_demo_ner": [0, 1, 2], "zsc_demo": [5]}
    arguments = ["--tasks", *indices, "--samples", json.dumps(indices), "--log_samples", "--output_path", tmp_path]
    wait_for_command(*launch_processes(tiny_model_directory, *arguments))
    results, samples = read_output(tmp_path)
    lm = HFLM(str(tiny_model_directory), device="cpu")
    for name, expected_indices in indices.items():
        assert [sample["doc_id"] for sample in samples[name]] == expected_indices
        expected = evaluate_task(lm, name, samples=indices)["results"][name]
        assert results["results"][name] == pytest.approx(expected)


def test_upstream_hf_is_rejected_across_machines(tiny_model_directory):
    for process in launch_processes(tiny_model_directory, "--tasks", "structured_demo_pos", num_machines=2, model="hf"):
        assert "Use --model hf-structured" in wait_for_command(process, expect_success=False).stderr


def test_distributed_run_fails_if_one_process_fails(tiny_model_directory):
    model_with_short_max_length = f"{tiny_model_directory},max_length=5"
    healthy, failing = launch_processes(
        tiny_model_directory,
        "--tasks",
        "structured_demo_pos",
        num_machines=2,
        second_model_directory=model_with_short_max_length,
    )
    assert "does not fit max_length=5" in wait_for_command(failing, expect_success=False).stderr
    wait_for_command(healthy, expect_success=False)
