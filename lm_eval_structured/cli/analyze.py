"""The subcommands `report`, `compare` and `export`."""

import json
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from lm_eval_structured.utils.atomic_io import write_atomically
from lm_eval_structured.utils.errors import UserError, convert_write_errors, require_writable


def _add_tasks_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tasks",
        type=lambda names: names.split(","),
        default=[],
        help="comma-separated tasks or groups",
    )


def configure_report(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_report)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS", help="lm_eval results files or directories")
    parser.add_argument(
        "--output", required=True, type=Path, metavar="DIR", help="the directory to write the report to"
    )
    _add_tasks_argument(parser)
    parser.add_argument("--models", type=Path, metavar="FILE", help="YAML with names, families, sizes and steps")
    parser.add_argument(
        "--text",
        action=BooleanOptionalAction,
        default=False,
        help="include the tagged sentences, whose license may forbid publishing them (default: --no-text)",
    )
    parser.add_argument("--title", default="Structured prompting report", help="the page's heading")
    parser.add_argument(
        "--figures",
        type=int,
        default=3,
        metavar="N",
        help="plot the errors of the N best results of each task (default: 3); all get tables",
    )


def handle_report(options: Namespace) -> None:
    if options.figures < 0:
        options.parser.error(f"--figures cannot be negative, but is {options.figures}")

    from lm_eval_structured.analysis.rendering.output_directory import OutputDirectory
    from lm_eval_structured.analysis.report.builder import write_report
    from lm_eval_structured.analysis.results.discovery import find_results, load_results, print_notes
    from lm_eval_structured.analysis.results.models_file import read_models_file

    notes: list[str] = []
    model_metadata = read_models_file(options.models) if options.models else {}
    discovered = find_results(options.results, notes, options.tasks, model_metadata)
    output_directory = OutputDirectory(options.output, "report")
    output_directory.require_writable_names(["index.html"])
    results = load_results(discovered, notes)
    print_notes(notes)
    print(write_report(results, output_directory, options.title, notes, options.figures, include_text=options.text))


def configure_compare(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_compare)
    parser.add_argument("a", type=Path, metavar="A", help="a system's results file or directory")
    parser.add_argument("b", type=Path, metavar="B", help="the other system's; differences are B minus A")
    parser.add_argument("--across", metavar="KEY", help="a key of the signature that may differ, such as shots")
    _add_tasks_argument(parser)
    parser.add_argument(
        "--metric",
        choices=["auc", "acc", "macro_f1", "log_loss"],
        help="compare classification tasks by this metric (default: each task's main metric)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--output", type=Path, metavar="DIR", help="also write the tables and zsc's scatter plot")


def handle_compare(options: Namespace) -> None:
    from lm_eval_structured.analysis.comparison import compare_paths
    from lm_eval_structured.analysis.comparison_format import format_comparison, write_comparison
    from lm_eval_structured.analysis.results.discovery import print_notes

    if options.output:
        require_writable(options.output.expanduser())
    comparison = compare_paths(options.a, options.b, options.across, options.tasks, options.metric)
    print(json.dumps(comparison, indent=2) if options.json else format_comparison(comparison))
    print_notes(comparison["notes"])
    if options.output:
        write_comparison(comparison, options.output)
    elif comparison["zsc"] and not options.json:
        print("\n--output DIR draws the scatter plot of the descriptions.")


def configure_export(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_export)
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a system's results file or directory")
    parser.add_argument("--task", help="the task to export; required if the results have several")
    parser.add_argument("--run", type=int, help="the run index (default: the first)")
    parser.add_argument("--format", choices=["conlleval", "conllu"], default="conlleval", help="default: conlleval")
    parser.add_argument("--gold", action="store_true", help="write CoNLL-U with the gold tags, to score against")
    parser.add_argument("--output", type=Path, metavar="FILE", help="a new file (default: standard output)")


def handle_export(options: Namespace) -> None:
    if options.gold and options.format != "conllu":
        options.parser.error("--gold needs --format conllu: conlleval input holds the gold tags already")

    from lm_eval_structured.analysis.conll_export import format_predictions, select_tagging_result
    from lm_eval_structured.analysis.results.discovery import print_notes

    notes: list[str] = []
    result = select_tagging_result(options.results, options.task, notes)
    content = "".join(format_predictions(result, options.format, options.run, options.gold)).encode()
    print_notes(notes)
    if not options.output:
        sys.stdout.buffer.write(content)
        return
    output_file = options.output.expanduser()
    with convert_write_errors(output_file):
        if output_file.exists(follow_symlinks=False):
            raise UserError(f"Cannot write to {output_file}: File exists. Give another --output.")
        with write_atomically(output_file) as temporary_path:
            temporary_path.write_bytes(content)
