"""The subcommand `leakage`."""

import json
import os
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from lm_eval_structured.harness.compat import add_metadata_option
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import escape_control_characters

_MAX_PRINTED_ERRORS = 10


def configure_leakage(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_leakage)
    cpu_count = os.process_cpu_count() or 1
    add_option = parser.add_argument
    add_option("corpora", nargs="+", metavar="CORPUS", help="a file, a directory, or hub:ID[:CONFIG[:SPLIT]]")
    add_option("--task", required=True, help="a tagging task or group, or the path of a task's YAML file")
    add_metadata_option(parser)
    add_option("--output", type=Path, metavar="FILE", help="the JSON file to write (default: leakage_<time>.json)")
    add_option("--field", action="append", default=[], help="search only this field of a record; may be repeated")
    add_option("--min-words", type=int, default=5, metavar="N", help="skip shorter sentences (default: 5)")
    add_option("--contexts", type=int, default=10, metavar="N", help="contexts to sample per label (default: 10)")
    add_option("--seed", type=int, default=0, help="the seed of the context sample (default: 0)")
    add_option("--workers", type=int, default=cpu_count, metavar="N", help="worker processes (default: one per CPU)")


def handle_leakage(options: Namespace) -> None:
    if min(options.min_words, options.workers) < 1 or options.contexts < 0:
        options.parser.error("--min-words and --workers must be at least 1, and --contexts at least 0")
    options.field = list(dict.fromkeys(options.field))
    output_path = _resolve_output_path(options.output)

    from lm_eval_structured.leakage.corpus.discovery import find_sources
    from lm_eval_structured.leakage.result_format import build_report, format_read_error, format_report
    from lm_eval_structured.leakage.scanner import SHARD_BYTES, ScanConfig, scan_corpus
    from lm_eval_structured.leakage.targets import build_targets, load_tasks

    tasks = load_tasks(options.task, options.metadata)
    sources = find_sources(options.corpora, SHARD_BYTES, options.field)
    targets = [target for task_data in tasks for target in build_targets(task_data)]
    searched_targets = [target for target in targets if target.is_long_enough(options.min_words)]
    short_targets = [target for target in targets if not target.is_long_enough(options.min_words)]
    labels = tuple(dict.fromkeys(label for task_data in tasks for label in task_data.tag_set.labels))
    scan_config = ScanConfig(labels, searched_targets, options.contexts, options.seed, options.field)

    splits = "+".join(dict.fromkeys(task_data.split for task_data in tasks))
    settings: dict[str, Any] = {"task": tasks[0].name if len(tasks) == 1 else options.task, "split": splits}
    settings |= {name: getattr(options, name) for name in ("metadata", "corpora", "field", "min_words", "seed")}
    scan_result = scan_corpus(sources, scan_config, options.workers)
    report = settings | build_report(scan_result, scan_config, sources, short_targets)
    report_text = format_report(report).encode(errors="replace").decode()  # a file name need not be UTF-8
    print(escape_control_characters(report_text))
    output_path.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n", "utf-8", "replace")
    print(escape_control_characters(f"\nThe contexts and all matches are in {output_path}"))
    if errors := report["faults"]:
        lines = "".join(f"\n  {format_read_error(error)}" for error in errors[:_MAX_PRINTED_ERRORS])
        raise UserError(f"The scan may have missed text. {output_path} lists {len(errors):,} error(s):{lines}")


def _resolve_output_path(requested_path: Path | None) -> Path:
    """Return the path of the JSON file, after checking that it is new and writable, since a scan can take hours."""
    output_path = (requested_path or Path(time.strftime("leakage_%Y-%m-%dT%H-%M-%S.json"))).expanduser()
    if output_path.exists():
        raise UserError(f"{output_path} exists. Remove it, or give --output another name.")
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.touch()
        output_path.unlink()
    except OSError as error:
        raise UserError(f"Could not write {output_path}: {error.strerror}.") from None
    return output_path
