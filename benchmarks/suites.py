"""The suites' loading time, their cost at lm_eval's start, and their FLOP rate relative to `structured_pos`."""

import json
import time
from collections.abc import Callable
from typing import Any

from arithmetic import count_pair_flops, count_tagging_flops
from common import SMOLLM, build_model_parser, build_yes_no_pairs
from lm_eval.evaluator import evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from startup import LOADING_SCRIPT, run_timing_script

from lm_eval_structured.config.suites import read_suites
from lm_eval_structured.harness.plugin import register

# Times all that the suites add to a run that uses none of them.
INDEXING_SCRIPT = """
import time, lm_eval.tasks.manager
start = time.perf_counter()
from lm_eval_structured.harness.task_factory import SuiteTaskIndex
SuiteTaskIndex.build([])
print(time.perf_counter() - start)
"""


def measure_flop_rate(lm: Any, task_names: list[str], limit: int | None, clock: Callable[[], float]) -> float:
    """Return the FLOP/s of one evaluation of `task_names`, including its requests and metrics but not its loading."""
    tasks = TaskManager(include_defaults=False, metadata={"structured": {"runs": 1}}).load(task_names)["tasks"]
    start = clock()
    evaluate(lm, {"tasks": tasks}, limit=limit, log_samples=False)
    seconds = clock() - start
    return sum(count_task_flops(lm, task, limit) for task in tasks.values()) / seconds


def count_task_flops(lm: Any, task: Any, limit: int | None) -> int:
    if task.OUTPUT_TYPE == "structured_tagging":
        return count_tagging_flops(lm, task.instances, [json.loads(instance.resps[0]) for instance in task.instances])
    task.build_all_requests(limit=limit)  # the evaluation has replaced the instances
    return count_pair_flops(lm, build_yes_no_pairs(task.instances))


def select_members(names: list[str], count: int) -> list[str]:
    """Return `count` evenly spaced elements of `names`, or all of them if there are no more."""
    count = min(count, len(names))
    return [names[(2 * index + 1) * len(names) // (2 * count)] for index in range(count)]


def main() -> None:
    suites = read_suites()
    parser = build_model_parser(__doc__, [SMOLLM])
    parser.add_argument("--suites", nargs="+", default=list(suites), choices=list(suites), metavar="SUITE")
    parser.add_argument("--members", type=int, default=3, help="evenly spaced members of each suite")
    parser.add_argument("--documents", type=int, default=100, help="for each member")
    parser.add_argument("--cpu-time", action="store_true", help="use CPU time, for one thread on a busy machine")
    parser.add_argument("--only", choices=["loading", "rate"])
    options = parser.parse_args()
    register()

    if options.only != "rate":
        seconds = run_timing_script(INDEXING_SCRIPT, LM_EVAL_STRUCTURED_AUTOLOAD="0")
        print(f"indexing the suites adds {seconds:.2f} s to the start of lm_eval")
        for suite in [*options.suites, "structured_multilingual"]:
            print(f"{suite}: loading and building all requests take {run_timing_script(LOADING_SCRIPT, suite):.1f} s")
    if options.only == "loading":
        return
    clock = time.process_time if options.cpu_time else time.perf_counter
    for model in options.models:
        lm = HFLM(model, dtype=options.dtype, device=options.device)
        measure_flop_rate(lm, ["structured_demo_pos", "zsc_demo"], 2, clock)  # starts the engine
        baseline = measure_flop_rate(lm, ["structured_pos"], options.documents, clock)
        print(f"{model} structured_pos: {baseline / 1e9:.1f} GFLOP/s", flush=True)
        for suite in options.suites:
            members = select_members(list(suites[suite]), options.members)
            rate = measure_flop_rate(lm, members, options.documents, clock)
            suffixes = ", ".join(member.removeprefix(f"{suite}_") for member in members)
            print(f"{model} {suite} ({suffixes}): {rate / 1e9:.1f} GFLOP/s, {rate / baseline:.0%}", flush=True)


if __name__ == "__main__":
    main()
