"""How time and memory grow: with ten times the sentences, with one very long sentence, and with a second process."""

import os
import re
import resource
import subprocess
import sys
from argparse import SUPPRESS, Namespace
from dataclasses import replace

from common import SMOLLM, build_model_parser, build_task_instances, count_words, run_tagging, time_call
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

from lm_eval_structured.harness.model import StructuredHFLM
from lm_eval_structured.harness.plugin import register

MODEL = "distilbert/distilgpt2"  # the smaller the model, the larger the fraction of time spent outside it


def get_peak_rss_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure_sentence_scaling(lm: StructuredHFLM, count: int) -> None:
    instances = build_task_instances("structured_pos", 20 * count, num_fewshot=3, structured={"runs": 2})
    runs, peaks = [], []
    for factor in (1, 10, 20):
        runs.append(run_tagging(lm, instances[: factor * count]))
        peaks.append(get_peak_rss_gigabytes())
    small_run, large_run, _ = runs
    print(
        f"{10 * count} sentences take {large_run.seconds / small_run.seconds:.1f} times as long as {count}, with "
        f"{len(large_run.tags) / len(small_run.tags):.1f} times the words; peaks {peaks[0]:.2f} and {peaks[1]:.2f} GB, "
        f"and {peaks[2]:.2f} for {len(instances)} sentences"
    )


def measure_long_sentence(lm: StructuredHFLM, count: int) -> None:
    short = build_task_instances("structured_pos", count, num_fewshot=3, structured={"runs": 1})
    words = tuple(word for instance in reversed(short) for word in instance.request.words)[:300]
    long = [replace(short[0], request=short[0].request._replace(words=words))]
    long_seconds, short_seconds, combined_seconds = (
        run_tagging(lm, instances).seconds for instances in (long, short, short + long)
    )
    print(
        f"{count_words(long)} words add {combined_seconds - short_seconds:.1f} s to {short_seconds:.1f} s, "
        f"and take {long_seconds:.1f} s in isolation"
    )


def measure_process_scaling(options: Namespace) -> None:
    seconds = []
    for num_processes in (1, 2):
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={num_processes}"]
        launcher += ["--master-addr=127.0.0.1", __file__, "--worker", "--models", options.models[0]]
        launcher += ["--sentences", str(options.sentences), "--device", options.device, "--dtype", options.dtype]
        output = subprocess.check_output(launcher, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
        seconds.append(max(map(float, re.findall(r"seconds=([\d.]+)", output))))
    speedup = seconds[0] / seconds[1]
    print(f"two single-threaded processes are {speedup:.2f} times as fast as one ({seconds[0]:.0f} s)")


def run_worker(lm: StructuredHFLM, count: int) -> None:
    """Print the seconds of an evaluation of `count` sentences, excluding the loading of the model and the data."""
    register()
    task = TaskManager(include_defaults=False, metadata={"structured": {"runs": 1}}).load("structured_pos")
    tasks = list(task["tasks"].values())
    seconds, _ = time_call(
        lambda: simple_evaluate(
            lm, tasks=tasks, num_fewshot=3, limit=count, task_manager=TaskManager(include_defaults=False)
        )
    )
    print(f"seconds={seconds:.2f} ")


def main() -> None:
    parser = build_model_parser(__doc__, [MODEL])
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--worker", action="store_true", help=SUPPRESS)
    options = parser.parse_args()
    lm = StructuredHFLM(options.models[0], dtype=options.dtype, device=options.device)
    if options.worker:
        run_worker(lm, 10 * options.sentences)
    else:
        measure_sentence_scaling(lm, options.sentences)
        measure_long_sentence(
            StructuredHFLM(SMOLLM, dtype=options.dtype, device=options.device), options.sentences // 2
        )
        measure_process_scaling(options)


if __name__ == "__main__":
    main()
