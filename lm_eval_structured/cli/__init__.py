"""The `lm-eval-structured` command. Each subcommand defers its slow imports until its arguments are parsed."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from importlib.metadata import version

from lm_eval_structured.cli import analyze, classify, evaluate, leakage, meta_tune, tag
from lm_eval_structured.utils.errors import UserError, is_storage_error, print_user_error

_PROGRAM = "lm-eval-structured"


def build_parser() -> ArgumentParser:
    """Build the parser. Each subparser's default `handler` is the function that takes the parsed options."""
    parser = ArgumentParser(prog=_PROGRAM, description="Tagging and Yes/No classification for lm_eval.")
    parser.add_argument("--version", action="version", version=version(_PROGRAM))
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, configure_parser: Callable[[ArgumentParser], None]) -> None:
        forwards_arguments = name in evaluate.LM_EVAL_COMMANDS  # including --help
        subparser = subparsers.add_parser(name, help=summary, description=summary, add_help=not forwards_arguments)
        subparser.set_defaults(parser=subparser)
        configure_parser(subparser)

    add_command("run", "run lm_eval with the plugin's tasks; takes lm_eval's arguments", evaluate.configure_run)
    add_command(
        "check",
        "show what a run would do, without loading weights; takes lm_eval's arguments",
        evaluate.configure_check,
    )
    add_command("list", "show the groups and tasks, or the members of a group", evaluate.configure_list)
    add_command("fetch", "download task data to a directory, for offline use", evaluate.configure_fetch)
    add_command("meta-tune", "train a model to answer Yes/No questions about texts", meta_tune.configure_meta_tune)
    add_command("report", "turn results into one HTML page, with figures and tables", analyze.configure_report)
    add_command("compare", "test whether two systems differ", analyze.configure_compare)
    add_command("export", "write a result's predictions as conlleval input or CoNLL-U", analyze.configure_export)
    add_command("leakage", "search pretraining data for a task's labels and sentences", leakage.configure_leakage)
    add_command("tag", "tag the words of your own sentences", tag.configure_tag)
    add_command("classify", "label your own texts", classify.configure_classify)
    return parser


def run_command(arguments: Sequence[str]) -> None:
    """Run the subcommand of `arguments`, the command line without the program. Invalid input raises a `UserError`."""
    options, unknown_arguments = build_parser().parse_known_args(arguments)
    if options.command in evaluate.LM_EVAL_COMMANDS:
        options.lm_eval_arguments = unknown_arguments
    elif unknown_arguments:
        options.parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    try:
        options.handler(options)
        sys.stdout.flush()
    except OSError as error:
        if is_storage_error(error):
            raise UserError(f"`{options.command}` failed: {error}") from None
        raise


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `arguments`, by default those of `sys.argv`, and print a `UserError` without a traceback."""
    try:
        run_command(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        print_user_error(error)
        sys.exit(1)
    except BrokenPipeError:  # a reader such as `head` has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
