"""The leakage scan compared with `grep -ow`, on English text into which the task's sentences are inserted."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from lm_eval_structured.leakage.scanner import BLOCK_BYTES
from lm_eval_structured.leakage.targets import build_targets, load_tasks


def format_prose(words) -> str:
    return re.sub(r" (?=[.,;:!?)]|n't\b|'\w)|(?<=\() ", "", " ".join(words)) + "\n"


def format_conllu(words, tags) -> str:
    rows = enumerate(zip(words, tags, strict=True), start=1)
    return "".join(f"{word_id}\t{word}\t_\t{tag}\t_\t_\t0\tdep\t_\t_\n" for word_id, (word, tag) in rows) + "\n"


FORMATTERS = {  # by the `form` and `gold_tags` values that the scan must report
    ("running text", False): lambda words, _: format_prose(words),
    ("running text", True): lambda words, tags: " ".join(map("{}/{}".format, words, tags, strict=True)) + "\n",
    ("one word a line", False): lambda words, _: "\n".join(words) + "\n\n",
    ("one word a line", True): format_conllu,
}


def generate_paragraphs(task_data, generator: random.Random) -> list[bytes]:
    """Return paragraphs of random training sentences. Half are line-wrapped, and a few contain labels."""
    paragraphs = []
    for index in range(5000):
        sentences = generator.choices(task_data.training, k=generator.randint(1, 9))
        words = [word for sentence in sentences for word in sentence.words]
        if index % 10 == 0:
            words.insert(generator.randrange(len(words)), generator.choice(task_data.tag_set.labels))
        text = textwrap.fill(format_prose(words), 72) + "\n\n" if index % 2 else format_prose(words)
        paragraphs.append((format_conllu(*sentences[0]) if index % 200 == 1 else text).encode())
    return paragraphs


def write_corpus(file: Path, megabytes: int, task_data, targets) -> None:
    """Write a corpus that contains every target in every format, with one match across each block boundary."""
    generator = random.Random(0)
    paragraphs = generate_paragraphs(task_data, generator)
    matches = [formatter(target.words, target.tags).encode() for target in targets for formatter in FORMATTERS.values()]
    generator.shuffle(matches)
    num_blocks = max(megabytes * 10**6 // BLOCK_BYTES, 1)
    with file.open("wb") as stream:
        for block in range(num_blocks):
            inserted = matches[block::num_blocks]
            start = (block + 1) * BLOCK_BYTES - (len(inserted[0]) // 2 if inserted else 0)
            filler = b"".join(generator.choices(paragraphs, k=BLOCK_BYTES // 100))[: start - stream.tell() - 1]
            stream.write(filler.decode(errors="ignore").encode().ljust(len(filler)) + b"\n" + b"".join(inserted))


def run_scan(file: Path, task: str, num_workers: int) -> tuple[dict, float, float, float]:
    """Run the command, and return its report, wall seconds, CPU seconds and the peak RSS of any process in MB."""
    output = file.with_name(f"{time.time_ns()}.json")
    program = [sys.executable, "-c", "from lm_eval_structured.cli import main; main()", "leakage", file]
    arguments = ["--task", task, "--workers", str(num_workers), "--output", output]
    start, cpu_start, peak = time.perf_counter(), get_children_cpu_seconds(), 0
    with psutil.Popen([*program, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(child.memory_info().rss for child in [process, *process.children()]))
            time.sleep(0.05)
    return (
        json.loads(output.read_text()),
        time.perf_counter() - start,
        get_children_cpu_seconds() - cpu_start,
        peak / 1e6,
    )


def run_grep(file: Path, labels, locale: str) -> tuple[Counter, float]:
    command, start = ["grep", "-owF", "\n".join(labels), file], get_children_cpu_seconds()
    output = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": locale}).stdout
    return Counter(output.splitlines()), get_children_cpu_seconds() - start


def get_children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--task", default="structured_pos")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args(arguments)
    [task_data] = load_tasks(options.task, {})
    targets = [target for target in build_targets(task_data) if target.is_long_enough(5)]

    with tempfile.TemporaryDirectory() as directory:
        file, small_file = Path(directory, "full.txt"), Path(directory, "small.txt")
        write_corpus(file, options.megabytes, task_data, targets)
        write_corpus(small_file, options.megabytes // 10, task_data, targets)
        megabytes = file.stat().st_size / 1e6
        *_, small_peak = run_scan(small_file, options.task, 1)
        report, seconds, cpu_seconds, peak = run_scan(file, options.task, 1)
        parallel_report, parallel_seconds, _, parallel_peak = run_scan(file, options.task, options.workers)
        counts, grep_seconds = run_grep(file, task_data.tag_set.labels, "C.UTF-8")
        _, ascii_grep_seconds = run_grep(file, task_data.tag_set.labels, "C")

    sentences = report["sentences"]["found"]
    found = {(entry["index"], match["form"], match["gold_tags"]) for entry in sentences for match in entry["copies"]}
    inserted = {(target.index_in_split, *match_type) for target in targets for match_type in FORMATTERS}
    checks = {
        f"{len(inserted & found)} of {len(inserted)} inserted sentences are found": inserted <= found,
        f"{counts.total()} label hits equal grep's": counts
        == Counter({label: entry["count"] for label, entry in report["labels"].items()}),
        f"{options.workers} workers give the report of 1": report == parallel_report,
    }
    print(f"{megabytes:.0f} MB, with start-up")
    print(f"one worker: {megabytes / cpu_seconds:.0f} MB/s of CPU time, {megabytes / seconds:.0f} MB/s of wall time")
    for name, baseline in ("UTF-8", grep_seconds), ("ASCII", ascii_grep_seconds):
        baseline = max(baseline, 0.01)  # the timer's resolution
        print(f"grep -ow, {name}, labels only: {megabytes / baseline:.0f} MB/s; ratio {baseline / cpu_seconds:.2f}")
    scaling = seconds / parallel_seconds
    print(f"{options.workers} workers: {megabytes / parallel_seconds:.0f} MB/s, {scaling:.2f} times one worker")
    print(f"peak MB per process: {peak:.0f}; on a tenth of the text {small_peak:.0f}; in parallel {parallel_peak:.0f}")
    for text, has_passed in checks.items():
        print(f"{'ok' if has_passed else 'FAILED'}: {text}")
    if not all(checks.values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
