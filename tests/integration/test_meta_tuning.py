"""The `meta-tune` command, on tiny models and toy datasets."""

import json
import os
import resource
import shutil
import signal
import socket
import time

import pytest
import torch
from accelerate.state import AcceleratorState
from lm_eval.models.huggingface import HFLM
from runners import evaluate_task, read_output, run_command, start_command, wait_for_command
from safetensors.torch import load_file
from tiny_models import build_tiny_model, build_tiny_tokenizer
from toy_datasets import MODEL_CLASSES, TOY_DATASETS, write_toy_datasets, write_toy_model
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, get_linear_schedule_with_warmup

from lm_eval_structured import cli
from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.metatune.dataset_selection import DatasetSelection
from lm_eval_structured.metatune.sampler import draw_examples
from lm_eval_structured.metatune.trainer import Trainer
from lm_eval_structured.metatune.training_data import TrainingData
from lm_eval_structured.methods.classification.tuning_record import MetaTuningRecord
from lm_eval_structured.utils.errors import UserError


class ToyWorkspace:
    """The toy datasets and models on disk. A `model` argument is a key of `MODEL_CLASSES` or a directory."""

    def __init__(self, directory):
        self.dataset_directory = write_toy_datasets(directory / "datasets")
        self.model_directories = {name: write_toy_model(directory / name, name) for name in MODEL_CLASSES}

    def build_command(self, model, output_directory, *options):
        arguments = [
            *("meta-tune", "--model", self.model_directories.get(model, model), "--output", output_directory),
            *("--include-path", self.dataset_directory, "--data-sets", "animals,colours", "--cpu"),
            *("--warmup-steps", 3, "--learning-rate", 3e-3, "--steps", 12, *options),
        ]
        return list(map(str, arguments))

    def run_meta_tune(self, model, output_directory, *options):
        """Run `meta-tune` in this process, and return `output_directory`."""
        AcceleratorState._reset_state(reset_partial_state=True)
        try:
            cli.run_command(self.build_command(model, output_directory, *options))
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
        return output_directory

    def evaluate_model(self, lm, task, **options):
        """Return the metrics and the signature of `lm` on a toy dataset."""
        results = evaluate_task(lm, str(self.dataset_directory / f"{task}.yaml"), options)
        return results["results"][task], results["configs"][task]["metadata"]["signature"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return ToyWorkspace(tmp_path_factory.mktemp("toy"))


def read_losses(run_directory):
    return [json.loads(line)["loss"] for line in (run_directory / "loss.jsonl").read_text().splitlines()]


def assert_runs_equal(actual_directory, expected_directory):
    assert read_losses(actual_directory) == pytest.approx(read_losses(expected_directory), abs=1e-5)
    torch.testing.assert_close(
        load_file(actual_directory / "model.safetensors"), load_file(expected_directory / "model.safetensors")
    )


def register_step_hook(monkeypatch, target_step, hook):
    """Call `hook(trainer)` before the optimizer step `target_step`."""
    original_run_step = Trainer.run_step

    def run_step(trainer, step, batch):
        if step == target_step:
            hook(trainer)
        return original_run_step(trainer, step, batch)

    monkeypatch.setattr(Trainer, "run_step", run_step)


@pytest.mark.parametrize("model_type", MODEL_CLASSES)
def test_tuned_model_learns_and_is_evaluated_by_lm_eval(workspace, tmp_path, model_type):
    (workspace.dataset_directory / "toys.yaml").write_text(
        f"group: toys\ntask: {list(TOY_DATASETS)}\n"
        "aggregate_metric_list: [{metric: auc_unseen, weight_by_size: false}]"
    )
    options = "--hold-out", "toy_farm", "--steps", 120, "--no-dropout"
    model_directory = workspace.run_meta_tune(model_type, tmp_path / "model", *options)
    run_command(
        *("lm_eval", "--model", "hf-structured" if model_type == "bert" else "hf", "--device", "cpu"),
        *("--model_args", f"pretrained={model_directory}", "--include_path", workspace.dataset_directory),
        *("--tasks", "toys", "--output_path", tmp_path / "results"),
    )
    output, _ = read_output(tmp_path / "results")
    pets, farm, paint = (output["results"][task] for task in TOY_DATASETS)
    assert paint["auc,none"] > 0.95
    assert [pets["seen,none"], farm["seen,none"], paint["seen,none"]] == [0, 0, 1]
    assert output["results"]["toys"]["auc_unseen,none"] == pytest.approx((pets["auc,none"] + farm["auc,none"]) / 2)
    assert "prompt:unifiedqa" in output["configs"]["toy_pets"]["metadata"]["signature"]
    record = json.loads((model_directory / "meta_tuning.json").read_text())
    assert (record["data_sets_seen"], record["groups_held_out"], record["steps"]) == (["toy_paint"], ["animals"], 120)
    assert "toy_paint" in (model_directory / "README.md").read_text()
    assert not (model_directory / "unfinished").exists()


def test_training_matches_reference_loop(workspace, tmp_path):
    options = "--no-dropout", "--accumulation", 2, "--weight-decay", 0.5
    run_directory = workspace.run_meta_tune("t5", tmp_path / "output", *options)
    model = AutoModelForSeq2SeqLM.from_pretrained(workspace.model_directories["t5"])
    tokenizer = AutoTokenizer.from_pretrained(workspace.model_directories["t5"])
    no_decay = [weight for name, weight in model.named_parameters() if "bias" in name or "norm" in name]
    decay = [weight for name, weight in model.named_parameters() if "bias" not in name and "norm" not in name]
    optimizer = torch.optim.AdamW([{"params": no_decay, "weight_decay": 0}, {"params": decay}], 3e-3, weight_decay=0.5)
    lr_scheduler, expected_losses = get_linear_schedule_with_warmup(optimizer, 3, 12), []
    selection = DatasetSelection([workspace.dataset_directory], list(TOY_DATASETS))
    examples = draw_examples(TrainingData(selection).collect_descriptions([]), 12 * 32, seed=0)
    for start in range(0, len(examples), 32):
        texts, questions, answers = zip(*examples[start : start + 32], strict=True)
        prompts = [f"{question} \\n {text} </s>" for text, question in zip(texts, questions, strict=True)]
        inputs = tokenizer(prompts, padding="max_length", max_length=20, return_tensors="pt")
        logits = model(inputs.input_ids, inputs.attention_mask, torch.zeros(32, 1, dtype=torch.long)).logits
        answer_ids = tokenizer.convert_tokens_to_ids(["no", "yes"])
        loss = torch.nn.functional.cross_entropy(logits[:, 0, answer_ids], torch.tensor(answers).long())
        loss.backward()
        optimizer.step()
        lr_scheduler.step()
        optimizer.zero_grad()
        expected_losses.append(loss.item())
    assert read_losses(run_directory) == pytest.approx(expected_losses, abs=1e-4)
    torch.testing.assert_close(
        load_file(run_directory / "model.safetensors")["shared.weight"], model.shared.weight, atol=1e-4, rtol=0
    )


def test_resume_after_kill_matches_uninterrupted_run(workspace, tmp_path):
    run_directory, options = tmp_path / "interrupted", ("--steps", 60, "--checkpoint-steps", 7)
    process = start_command("lm-eval-structured", *workspace.build_command("t5", run_directory, *options))
    while process.poll() is None and not (run_directory / "unfinished/checkpoint.pt").exists():
        time.sleep(0.01)
    process.kill()
    wait_for_command(process, expect_success=False)
    assert 7 <= len(read_losses(run_directory)) < 60
    with pytest.raises(UserError, match=r"unfinished run. Pass --resume"):
        workspace.run_meta_tune("t5", run_directory, *options)
    with pytest.raises(UserError, match="its `seed` is 0, not 1"):
        workspace.run_meta_tune("t5", run_directory, *options, "--resume", "--seed", 1)
    workspace.run_meta_tune("t5", run_directory, *options, "--resume")
    assert_runs_equal(run_directory, workspace.run_meta_tune("t5", tmp_path / "expected", *options))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_stop_signal_saves_checkpoint(workspace, tmp_path, monkeypatch, signal_number):
    expected = workspace.run_meta_tune("bert", tmp_path / "expected", "--lora", 2)
    register_step_hook(monkeypatch, 5, lambda _: os.kill(os.getpid(), signal_number))
    with pytest.raises(UserError, match=r"Stopped after step 5.*--resume"):
        workspace.run_meta_tune("bert", tmp_path / "interrupted", "--lora", 2)
    assert_runs_equal(workspace.run_meta_tune("bert", tmp_path / "interrupted", "--lora", 2, "--resume"), expected)


def test_distributed_losses_match_single_process(workspace, tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    options = "--no-dropout", "--batch-size", 31
    run_command(
        *("torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port),
        *("-m", "lm_eval_structured"),
        *workspace.build_command("t5", tmp_path / "distributed", *options, "--accumulation", 2),
        GLOO_SOCKET_IFNAME="lo",
    )
    expected_losses = read_losses(workspace.run_meta_tune("t5", tmp_path / "single", *options))
    assert read_losses(tmp_path / "distributed") == pytest.approx(expected_losses, abs=1e-4)


def test_full_disk_keeps_last_checkpoint(workspace, tmp_path, monkeypatch):
    expected = workspace.run_meta_tune("llama", tmp_path / "expected")
    run_directory, limits = tmp_path / "output", resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        register_step_hook(patch, 6, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1])))
        try:
            with pytest.raises(UserError, match=r"(?s)Is the disk full.*checkpoint is intact"):
                workspace.run_meta_tune("llama", run_directory, "--checkpoint-steps", 4)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(file.name for file in (run_directory / "unfinished").iterdir()) == ["checkpoint.pt", "run.json"]
    assert_runs_equal(workspace.run_meta_tune("llama", run_directory, "--resume"), expected)


@pytest.mark.parametrize("options", [[], ["--resume"], ["--hold-out", "each"]])
def test_output_lock_rejects_concurrent_run(workspace, tmp_path, monkeypatch, options):
    def start_second_run(_):
        with pytest.raises(UserError, match="Another meta-tune process is writing to"):
            cli.run_command(workspace.build_command("t5", tmp_path, "--steps", 3, *options))

    register_step_hook(monkeypatch, 2, start_second_run)
    assert len(read_losses(workspace.run_meta_tune("t5", tmp_path, "--steps", 3))) == 3
    assert not list(tmp_path.glob(".*"))


def test_nan_loss_keeps_last_checkpoint(workspace, tmp_path, monkeypatch):
    def corrupt_weights(trainer):
        trainer.get_state()["weights"]["model.norm.weight"].fill_(torch.nan)

    register_step_hook(monkeypatch, 8, corrupt_weights)
    with pytest.raises(UserError, match=r"NaN at step 8.*checkpoint is intact"):
        workspace.run_meta_tune("llama", tmp_path / "output", "--checkpoint-steps", 4)
    checkpoint = torch.load(tmp_path / "output/unfinished/checkpoint.pt")
    assert len(checkpoint["log"]) == 4
    assert all(weight.isfinite().all() for weight in checkpoint["weights"].values())


@pytest.mark.parametrize("options", [[], ["--resume"], ["--hold-out", "each"]])
def test_meta_tune_rejects_non_empty_output_directory(workspace, tmp_path, options):
    (tmp_path / "notes.txt").write_text("user content")
    with pytest.raises(UserError, match="is not an empty directory"):
        workspace.run_meta_tune("t5", tmp_path, *options)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("model_type", MODEL_CLASSES)
def test_lora_adapter_matches_merged_model(workspace, tmp_path, model_type):
    options = "--lora", 4, "--hold-out", "animals", "--mixed-precision", "bf16"
    model_directory = workspace.run_meta_tune(model_type, tmp_path / "output", *options)
    merged_lm = StructuredHFLM(str(model_directory), device="cpu")
    merged_metrics, signature = workspace.evaluate_model(merged_lm, "toy_paint")
    assert merged_metrics["seen,none"] == 1
    assert "prompt:unifiedqa" in signature
    adapter_weights = load_file(model_directory / "adapter/adapter_model.safetensors")
    assert any(weight.any() for name, weight in adapter_weights.items() if "lora_B" in name)
    if model_type != "bert":
        base_directory = workspace.model_directories[model_type]
        lm = StructuredHFLM(str(base_directory), peft=str(model_directory / "adapter"), device="cpu")
        adapter_metrics, _ = workspace.evaluate_model(lm, "toy_paint")
        assert adapter_metrics["seen,none"] == 1
        assert adapter_metrics["answer_mass,none"] == pytest.approx(merged_metrics["answer_mass,none"], rel=1e-4)
        assert "prompt:default" in workspace.evaluate_model(lm, "toy_paint", zsc={"prompt": "default"})[1]


def test_record_inherits_seen_groups_of_base_model(workspace, tmp_path):
    base_directory = workspace.run_meta_tune("t5", tmp_path / "first", "--hold-out", "animals")
    with pytest.raises(UserError, match="colours cannot be held out"):
        workspace.run_meta_tune(base_directory, tmp_path / "second", "--hold-out", "colours")
    record = MetaTuningRecord.find_in_model(str(workspace.run_meta_tune(base_directory, tmp_path / "second")))
    assert record.groups_seen == ("animals", "colours")


def test_untied_lm_head_is_preserved(workspace, tmp_path):
    """FLAN-T5 has an untied LM head, which lm_eval overwrites with the embeddings."""
    model = AutoModelForSeq2SeqLM.from_pretrained(workspace.model_directories["t5"])
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    model.save_pretrained(tmp_path / "untied")
    AutoTokenizer.from_pretrained(workspace.model_directories["t5"]).save_pretrained(tmp_path / "untied")
    model_directory = workspace.run_meta_tune(tmp_path / "untied", tmp_path / "output")
    tuned_model = StructuredHFLM(str(model_directory), device="cpu").model
    assert 0 < (tuned_model.lm_head.weight - model.lm_head.weight).abs().max() < 0.1


@pytest.mark.parametrize("model_type", ["t5", "bert"])
def test_leave_one_out_evaluates_unseen_groups_and_resumes(workspace, tmp_path, model_type):
    options = "--hold-out", "each", "--evaluation-size", 10
    output_directory = workspace.run_meta_tune(model_type, tmp_path / "output", *options)
    base, _ = read_output(output_directory / "results/base")
    assert set(base["configs"]) == set(TOY_DATASETS)
    for metrics in base["results"].values():
        assert (metrics["seen,none"], metrics["auc_unseen,none"]) == (0, metrics["auc,none"])
    systems = set()
    for group in ("animals", "colours"):
        tuned, samples = read_output(output_directory / "results/tuned" / group)
        assert set(samples) == {task for task, (task_group, _) in TOY_DATASETS.items() if task_group == group}
        for task, config in tuned["configs"].items():
            assert config["metadata"]["signature"] == base["configs"][task]["metadata"]["signature"]
            assert (tuned["results"][task]["seen,none"], len(samples[task])) == (0, 10)
            systems.add(config["metadata"]["system"])
    assert len(systems) == 1

    group_results = output_directory / "results/tuned/colours"
    group_results.rename(tmp_path / "removed")
    modification_times = {file: file.stat().st_mtime_ns for file in output_directory.rglob("*.*")}
    workspace.run_meta_tune(model_type, output_directory, *options)
    assert read_output(group_results)[0]["results"] == read_output(tmp_path / "removed")[0]["results"]
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}


def test_encoder_is_rejected_by_hf_backend_and_tagging_tasks(workspace, tmp_path):
    model_directory = str(workspace.run_meta_tune("bert", tmp_path / "output"))
    with pytest.raises(UserError, match="--model hf-structured"):
        workspace.evaluate_model(HFLM(model_directory, device="cpu"), "toy_pets")
    with pytest.raises(UserError, match="cannot tag"):
        evaluate_task(StructuredHFLM(model_directory, device="cpu"), "structured_demo_pos")


@pytest.mark.parametrize(("text", "message"), [('{"format_version": 2}', "format version 2"), ("{", "corrupt")])
def test_evaluation_rejects_unreadable_tuning_record(tmp_path, text, message):
    build_tiny_model("llama").save_pretrained(tmp_path)
    build_tiny_tokenizer("byte-level").save_pretrained(tmp_path)
    (tmp_path / "meta_tuning.json").write_text(text)
    with pytest.raises(UserError, match=message):
        evaluate_task(StructuredHFLM(str(tmp_path), device="cpu"), "zsc_demo")


def test_missing_metadata_does_not_mark_dataset_as_unseen(workspace, tmp_path):
    model_directory = workspace.run_meta_tune("t5", tmp_path / "output")
    (model_directory / "meta_tuning.json").unlink()  # `from_pretrained` does not download this file to the cache.
    lm = StructuredHFLM(str(model_directory), device="cpu")
    assert workspace.evaluate_model(lm, "toy_pets")[0]["seen,none"] == 1
    labels_path = tmp_path / "labels.yaml"
    labels_path.write_text("cat: cat ?\ndog: dog ?\n")
    options = {"test": str(workspace.dataset_directory / "toy_pets_train.csv"), "labels": str(labels_path), "size": 9}
    metrics = evaluate_task(lm, "zsc_custom", {"zsc": options})["results"]["zsc_custom"]
    assert [name in metrics for name in ("auc,none", "seen,none", "auc_unseen,none")] == [True, False, False]


def test_model_load_failure_leaves_no_output_directory(workspace, tmp_path):
    ignore_weights = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(workspace.model_directories["t5"], tmp_path / "model", ignore=ignore_weights)
    with pytest.raises(UserError, match="Could not load the model"):
        workspace.run_meta_tune(tmp_path / "model", tmp_path / "output")
    assert not (tmp_path / "output").exists()
