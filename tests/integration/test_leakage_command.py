"""Tests of `lm-eval-structured leakage` on every source format, valid and corrupt."""

import gzip
import json
import lzma
from compression import zstd

import pyarrow
import pyarrow.parquet
import pytest

from lm_eval_structured.cli import run_command
from lm_eval_structured.config.task_registry import TASK_CONFIGS
from lm_eval_structured.leakage.corpus.discovery import find_sources
from lm_eval_structured.leakage.scanner import ScanConfig, scan_corpus
from lm_eval_structured.leakage.targets import build_targets, load_tasks
from lm_eval_structured.utils.errors import UserError

TASK = "structured_demo_pos"
[TASK_DATA] = load_tasks(TASK, {})
TARGET = build_targets(TASK_DATA)[0]
TAGGED = "".join(f"{word}\t{tag}\n" for word, tag in zip(TARGET.words, TARGET.tags, strict=True))
TEXTS = [f"Text {index} says “X”\nX\u00e3 and more." for index in range(300)]
TEXTS[199] = "A table:\n" + TAGGED
JSON_LINES = "".join(json.dumps({"id": 1, "text": text}) + "\n" for text in TEXTS).encode()


def write_corpus(file, texts=TEXTS):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.table({"id": range(len(texts)), "text": texts}), file, row_group_size=70)
    else:
        with pyarrow.output_stream(file) as stream:  # compresses by the suffix
            stream.write(JSON_LINES if ".json" in file.name else "\n".join(texts).encode())
    return file


@pytest.fixture
def run_leakage(tmp_path):
    output = tmp_path / "out" / "report.json"

    def run_scan(*arguments, error=None):
        output.unlink(missing_ok=True)
        arguments = ["leakage", "--task", TASK, "--output", str(output), "--workers", "1", *map(str, arguments)]
        if error:
            with pytest.raises(UserError, match=error):
                run_command(arguments)
        else:
            run_command(arguments)
        return json.loads(output.read_text("utf-8")) if output.exists() else None

    return run_scan


def get_only_match(report):
    [sentence] = report["sentences"]["found"]
    [match] = sentence["copies"]
    assert (sentence["index"], sentence["text"]) == (TARGET.index_in_split, " ".join(TARGET.words))
    return match


@pytest.mark.parametrize(
    ("name", "unit", "unit_number"),
    [
        ("a.txt", "line", 400),
        ("a.gz", "line", 400),
        ("a.txt.zst", "line", 400),
        ("a.jsonl", "line", 200),
        ("a.json.gz", "line", 200),
        ("a.jsonl.zst", "line", 200),
        ("a.jsonl.bz2", "line", 200),
        ("a.parquet", "row", 200),
    ],
)
def test_leakage_reads_every_format(run_leakage, tmp_path, capsys, name, unit, unit_number):
    report = run_leakage(file := write_corpus(tmp_path / name))
    first = {"source": str(file), unit: unit_number}
    assert get_only_match(report) == {"form": "one word a line", "gold_tags": True, "count": 1, "first": first}
    assert (report["labels"]["X"]["count"], report["labels"]["X"]["conll_share"]) == (299, 0)
    assert (report["labels"]["PROPN"]["count"], report["labels"]["PROPN"]["conll_share"]) == (TAGGED.count("PROPN"), 1)
    assert f"{file}, {unit} {unit_number}, with gold tags: {TARGET.words[0]}" in capsys.readouterr().out


@pytest.mark.parametrize("names", [["a.txt", "b.jsonl", "c.parquet"], ["a.jsonl.gz"], ["a.txt.zst"]])
def test_result_is_independent_of_workers_and_shard_size(tmp_path, names):
    files, config = [str(write_corpus(tmp_path / name)) for name in names], ScanConfig(["X", "PROPN"], [TARGET])
    expected = scan_corpus(find_sources(files, 1 << 20, ()), config, 1)
    assert scan_corpus(find_sources(files, 1500, ()), config, 2, block_bytes=211) == expected
    assert expected.label_counts[0] == 299 * len(names)


def compress_with_long_window(content):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(content) + compressor.flush()  # a stream, so the frame keeps its window size


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("part-00000", bytes),
        ("part-00000.gz", gzip.compress),
        ("a.txt", lambda content: b"\xef\xbb\xbf" + content),
        ("a.jsonl.xz", lzma.compress),
        ("a.zst", compress_with_long_window),
    ],
)
def test_json_lines_are_recognized_by_content_and_decompressed(run_leakage, tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(JSON_LINES))
    match = get_only_match(run_leakage(tmp_path / name))
    assert (match["gold_tags"], match["first"]["line"]) == (True, 200)


def test_text_that_starts_with_a_brace_stays_text(run_leakage, tmp_path):
    (tmp_path / "a.txt").write_text('{"open": braces\n' + TAGGED)
    assert get_only_match(run_leakage(tmp_path / "a.txt"))["first"]["line"] == 2


@pytest.mark.parametrize(("name", "template"), [("a.txt", "{}\n"), ("a.jsonl", '{{"text": "{}"}}\n')])
def test_undecodable_bytes_are_counted(run_leakage, tmp_path, name, template):
    lines = [" ".join(TARGET.words), "Zoë left the café", "Brücke"]
    (tmp_path / name).write_bytes("".join(map(template.format, lines)).encode("cp1252"))
    report = run_leakage(tmp_path / name, error="line 2: the first of 3 undecodable bytes")
    assert [(entry["line"], entry["count"]) for entry in report["faults"]] == [(2, 3)]
    assert get_only_match(report)["count"] == 1


def test_leakage_streams_hub_dataset(run_leakage, tmp_path):
    for name, texts in {"train-0": TEXTS[:150], "train-1": TEXTS[150:], "test-0": ["X"]}.items():
        write_corpus(tmp_path / "set" / f"{name}.parquet", texts)
    name = f"hub:{tmp_path / 'set'}"
    assert run_leakage(name)["labels"]["X"]["count"] == 300
    report = run_leakage(f"{name}:default:train", "--workers", 2)
    assert get_only_match(report)["first"] == {"source": f"{name}:default:train", "row": 200}
    assert report["labels"]["X"]["count"] == 299
    run_leakage(f"{name}::dev", error="no split `dev`. It has: train, test")
    run_leakage(name, "--field", "body", error="no column of text is named `body`")


def test_discovery_deduplicates_links_and_skips_hidden_files(run_leakage, tmp_path):
    file = write_corpus(tmp_path / "corpus/deep/a.txt")
    write_corpus(tmp_path / "corpus/.git/b.txt")
    (tmp_path / "corpus/empty.txt").touch()
    (tmp_path / "corpus/link.txt").symlink_to(file)
    (tmp_path / "corpus/deep/loop").symlink_to(tmp_path / "corpus")
    report = run_leakage(tmp_path / "corpus", file)
    assert (report["num_sources"], get_only_match(report)["count"]) == (2, 1)


def test_records_are_searched_recursively_and_separately(run_leakage, tmp_path):
    halves = [{"text": " ".join(words)} for words in (TARGET.words[:3], TARGET.words[3:])]
    records = [*halves, {"text": "\ud800 X", "meta": {"tokens": TARGET.words, "tags": TARGET.tags, "n": None}}]
    file = tmp_path / "a.jsonl"
    file.write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    match = get_only_match(run_leakage(file))
    assert (match["gold_tags"], match["count"], match["first"]["line"]) == (True, 1, 5)
    report = run_leakage(file, "--field", "text")
    assert (report["sentences"]["found"], report["labels"]["X"]["count"]) == ([], 1)
    run_leakage(file, "--field", "meta", error=r"a.jsonl, line 1: a field .* is missing \(2 lines in all\)")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.jsonl", b'{"text": "a"}\n{"text": "b\n', "bad.jsonl, line 2: not valid JSON Lines"),
        ("bad.jsonl.gz", gzip.compress(b'"a"\n' * 9999)[:-20], "bad.jsonl.gz: Truncated"),
        ("bad", b'{"text": "a"}\r{"text": "b"}\r', "bad, line 1: not valid JSON Lines"),
        ("bad.zst", b"no zstd", "bad.zst: Unable to decompress"),
        ("bad.xz", lzma.compress(b"a\n" * 9999)[:-20], "bad.xz: Compressed file ended"),
        ("bad.parquet", b"no Parquet", "bad.parquet: Parquet"),
        ("bad.txt", "text".encode("utf-16"), "bad.txt: not UTF-8"),
    ],
)
def test_corrupt_file_is_reported_and_others_are_scanned(run_leakage, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    report = run_leakage(tmp_path / name, write_corpus(tmp_path / "good.txt"), error=message)
    assert [error["source"] for error in report["faults"]] == [str(tmp_path / name)]
    assert get_only_match(report)["gold_tags"]


def test_leakage_applies_metadata_and_min_words(run_leakage, tmp_path):
    file = write_corpus(tmp_path / "a.txt")
    sentences = run_leakage(file, "--metadata", "structured.size=3", "--min-words", 1)["sentences"]
    assert (sentences["num_searched"], sentences["too_short"]) == (3, [])
    report = run_leakage(file, "--min-words", 99, "--contexts", 0)
    assert report["sentences"] == {"num_searched": 0, "too_short": sorted(TASK_DATA.sentences), "found": []}
    assert report["labels"]["X"]["contexts"] == []


def test_custom_corpus_matches_untokenized_text(run_leakage, tmp_path):
    words, tags = "Le chat de le voisin dort encore".split(), "D N P D N V A".split()  # noqa: SIM905
    rows = "".join(f"{index + 1}\t{words[index]}\t_\t{tags[index]}" + "\t_" * 6 + "\n" for index in range(len(words)))
    uncommented = rows.replace("chat", "chien")
    (tmp_path / "custom.conllu").write_text(f"{uncommented}\n# text = Le chat du voisin dort encore\n{rows}")
    (tmp_path / "web.txt").write_text("Chut !\nLe chat du voisin dort encore.")
    (tmp_path / "custom.yaml").write_text(
        f"include: {TASK_CONFIGS}/tagging/structured_custom.yaml\ntask: custom\n"
        "structured: {train: custom.conllu, test: custom.conllu}"
    )
    options = json.dumps({"structured": dict.fromkeys(["train", "test"], str(tmp_path / "custom.conllu"))})
    for task in [tmp_path / "custom.yaml"], ["structured_custom", "--metadata", options]:
        report = run_leakage(tmp_path / "web.txt", "--task", *task)
        assert set(report["labels"]) == set(tags)
        assert [
            (sentence["index"], sentence["copies"][0]["first"]["line"]) for sentence in report["sentences"]["found"]
        ] == [(1, 2)]


def test_invalid_arguments_fail_before_scan(run_leakage, tmp_path):
    file = write_corpus(tmp_path / "a.txt")
    content = file.read_bytes()
    assert run_leakage(file, tmp_path / "b.txt", error="b.txt is not a file or a directory") is None
    assert run_leakage(file, "--task", "structured_poss", error="Did you mean `structured_pos`") is None
    assert run_leakage(file, "--task", file, error="Could not read .* as a task's YAML") is None
    assert run_leakage(file, "--output", file / "x.json", error="Could not write") is None
    assert run_leakage(file, "--output", file, error="exists") is None
    assert file.read_bytes() == content


def test_control_characters_in_file_name_are_escaped(run_leakage, tmp_path, capsys):
    run_leakage(write_corpus(tmp_path / "\x1b[2J.txt"))
    assert "\\x1b[2J.txt" in capsys.readouterr().out
