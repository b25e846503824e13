"""Discovery of results, identification of their systems, and their grouping into leaderboards."""

import json

import pytest
from reporting import make_classification_outputs, make_structured_outputs, make_tagging_outputs
from synthetic_logs import TaskOutput, write_results

from lm_eval_structured.analysis.ranking import build_leaderboards
from lm_eval_structured.analysis.results.discovery import find_results, load_results
from lm_eval_structured.analysis.results.models_file import read_models_file
from lm_eval_structured.utils.errors import UserError

MMLU_OUTPUTS = {"mmlu": TaskOutput({"version": 1}, {"acc": float("nan")}, [{"doc_id": 0}], 1)}


def read_results(*paths, **options):
    """Return the results in `paths`, and the notes as one string."""
    notes = []
    return load_results(find_results(paths, notes, **options), notes), " ".join(notes)


def get_systems_by_leaderboard(directory):
    leaderboards = build_leaderboards(read_results(directory)[0])
    return {
        leaderboard.title: sorted(entry.system.name for entry in leaderboard.entries) for leaderboard in leaderboards
    }


def test_find_results_rejects_directory_without_supported_results(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_results(tmp_path / "missing")
    with pytest.raises(UserError, match="contains no results file"):
        read_results(tmp_path)
    write_results(tmp_path, "model", MMLU_OUTPUTS)
    with pytest.raises(UserError, match=r"no result of a tagging or zsc task.*mmlu"):
        read_results(tmp_path)


def test_find_results_skips_unusable_input_with_notes(tmp_path):
    unscored_output = make_tagging_outputs("unscored")["unscored"]._replace(metrics={"bypass": 999})
    write_results(tmp_path, "model", make_tagging_outputs() | MMLU_OUTPUTS | {"unscored": unscored_output})
    truncated_file = write_results(tmp_path, "other", make_tagging_outputs())
    truncated_file.write_text(truncated_file.read_text()[:200])
    results, notes = read_results(tmp_path, tmp_path)
    assert [(result.system.name, result.task) for result in results] == [("model", "structured_pos")]
    assert "Skipped tasks that are not from lm-eval-structured: mmlu" in notes
    assert f"Skipped {truncated_file.name}" in notes
    assert "Skipped unscored of model: it has no `acc`" in notes


@pytest.mark.parametrize(
    ("corrupt_lines", "expected_note"),
    [
        (lambda lines: [*lines[:9], lines[9][:100]], "line 10, is truncated"),
        (lambda lines: lines[:9], "has 9 documents, but its results file reports 60"),
        (lambda lines: [], "has 0 documents"),
        (lambda lines: [lines[0].replace('"words": [', '"words": ["x", '), *lines[1:]], "line 1, has an incorrect"),
        (lambda lines: [lines[1], *lines[1:]], "but its results file reports 0."),
    ],
)
def test_load_results_ignores_corrupt_sample_log(tmp_path, corrupt_lines, expected_note):
    write_results(tmp_path, "model", make_tagging_outputs())
    [log_path] = tmp_path.glob("samples_*")
    log_path.write_text("".join(corrupt_lines(log_path.read_text().splitlines(keepends=True))))
    [result], notes = read_results(tmp_path)
    assert result.sample_log is None
    assert log_path.name in notes
    assert expected_note in notes


def test_load_results_is_independent_of_line_order_and_line_endings(tmp_path):
    write_results(tmp_path, "model", make_tagging_outputs())
    [expected], _ = read_results(tmp_path)
    [log_path] = tmp_path.glob("samples_*")
    log_path.write_text("\r\n".join([*reversed(log_path.read_text().splitlines()), "", ""]))
    [actual], _ = read_results(tmp_path)
    assert actual.bootstrap_estimate.resamples.tolist() == expected.bootstrap_estimate.resamples.tolist()


def test_load_results_keeps_newest_duplicate_with_sample_log(tmp_path):
    files = [write_results(tmp_path, "model", make_tagging_outputs(seed=seed), has_logs=seed < 2) for seed in range(3)]
    [result], notes = read_results(tmp_path)
    assert result.results_file.path == files[1]
    assert "was run 3 times" in notes


def test_system_registry_merges_only_files_with_equal_attributes(tmp_path):
    for index, (task, output) in enumerate(make_structured_outputs(0.7, 0).items()):
        commit = "1111111111" if index else ""  # The first evaluation ran offline.
        write_results(tmp_path, "m", {task: output}, arguments={"device": index, "token": "secret"}, model_sha=commit)
    outputs = make_tagging_outputs()
    write_results(tmp_path, "m", outputs, arguments={"revision": "step5"})
    for dtype in ("torch.float16", "torch.float32"):
        write_results(tmp_path, "n", outputs, model_dtype=dtype)
    for commit in ("aaaaaaaaaa", "bbbbbbbbbb"):
        write_results(tmp_path, "o", outputs, model_sha=commit)
    chat_file = write_results(tmp_path, "p", outputs)
    content = json.loads(write_results(tmp_path, "p", outputs).read_text())
    chat_file.write_text(json.dumps(content | {"chat_template_sha": "cccccccccc", "fewshot_as_multiturn": True}))
    systems = get_systems_by_leaderboard(tmp_path)
    assert systems["structured"] == ["m"]
    assert systems["structured_pos"] == [
        *["m", "m@step5", "n (dtype float16)", "n (dtype float32)"],
        *["o (commit aaaaaaaa)", "o (commit bbbbbbbb)", "p", "p (chat template cccccccc)"],
    ]


def test_leaderboards_separate_different_signatures_and_documents(tmp_path):
    [output] = make_tagging_outputs(limit=20).values()
    shifted = output._replace(samples=[sample | {"doc_id": sample["doc_id"] + 1} for sample in output.samples])
    write_results(tmp_path, "first", {"structured_pos": output}, limit=20)
    write_results(tmp_path, "first, no log", {"structured_pos": output}, has_logs=False, limit=20)
    write_results(tmp_path, "subset", {"structured_pos": shifted})
    write_results(tmp_path, "subset, no log", {"structured_pos": shifted}, has_logs=False)
    write_results(tmp_path, "all", make_tagging_outputs())
    write_results(tmp_path, "newer", make_tagging_outputs(future="key"))
    systems = get_systems_by_leaderboard(tmp_path)
    assert sorted(systems.values()) == [["all"], ["first", "first, no log"], ["newer"], ["subset"], ["subset, no log"]]
    assert systems["structured_pos (future key, 60 documents)"] == ["newer"]


def test_group_leaderboard_omits_system_tuned_on_every_dataset(tmp_path):
    for model, seen in (("base", 0), ("tuned", 1)):
        outputs = {task: make_classification_outputs(task, 1, 0, seen)[task] for task in ("zsc_cola", "zsc_imdb")}
        write_results(tmp_path, model, outputs)
    expected = {"zsc": ["base"], "zsc_cola": ["base", "tuned"], "zsc_imdb": ["base", "tuned"]}
    assert get_systems_by_leaderboard(tmp_path) == expected


def test_models_file_overrides_inferred_metadata(tmp_path):
    outputs = make_tagging_outputs()
    write_results(tmp_path, "org/gpt2-medium", outputs, model_num_parameters=-1)
    for revision in ("early", "step30"):
        write_results(tmp_path, "org/Pythia-1.4B", outputs, arguments={"revision": revision}, model_num_parameters=7)
    path = tmp_path / "models.yaml"
    path.write_text(
        "\ufefforg/gpt2-medium: {name: 2.0, size: 355M}\norg/Pythia-1.4B@early: {step: 1e3, family: no}\ntypo: {}\n"
    )
    results, notes = read_results(tmp_path, model_metadata=read_models_file(path))
    systems = [result.system for result in results]
    assert [(system.name, system.family, system.size, system.step) for system in systems] == [
        ("2.0", "gpt2", 355_000_000, None),
        ("org/Pythia-1.4B@early", "no", 7, 1000),
        ("org/Pythia-1.4B@step30", "Pythia", 7, 30),
    ]
    assert "The key `typo`" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m: {size: big}", "m: size.*70M"),
        ("m: {sise: 1}", "sise"),
        ("m: [", "line 1"),
        ("m: {}\nn: {size: [1M]}", "line 2: `size` takes a single value"),
        ("m: {size: 1M}\nm: {size: 2M}", "line 2: the key `m` occurs twice"),
        pytest.param("m: " + "[" * 5000 + "]" * 5000, "line 1: .*nesting depth", id="deep-nesting"),
        ("- m", "maps"),
    ],
)
def test_read_models_file_rejects_invalid_content(tmp_path, text, message):
    path = tmp_path / "models.yaml"
    path.write_text(text)
    with pytest.raises(UserError, match=message):
        read_models_file(path)
