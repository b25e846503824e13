"""The subcommands `run`, `check`, `list` and `fetch`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lm_eval_structured.harness.compat import add_metadata_option

LM_EVAL_COMMANDS = ("run", "check")  # lm_eval parses their arguments, which are in `options.lm_eval_arguments`


def configure_run(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_run)


def handle_run(options: Namespace) -> None:
    from lm_eval_structured.harness.runner import run_evaluation

    run_evaluation(options.lm_eval_arguments)


def configure_check(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_check)


def handle_check(options: Namespace) -> None:
    from lm_eval_structured.harness.dry_run import print_dry_run

    print_dry_run(options.lm_eval_arguments)


def configure_list(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_list)
    parser.add_argument("names", nargs="*", metavar="GROUP", help="show the tasks of these groups")
    parser.add_argument("--members", action="store_true", help="show every task, including the members of groups")


def handle_list(options: Namespace) -> None:
    from lm_eval_structured.cli.task_list import TaskList

    task_list = TaskList()
    if options.names or options.members:
        print(task_list.format_tasks([part for name in options.names for part in name.split(",")]))
    else:
        print(task_list.format_overview())


def configure_fetch(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_fetch)
    parser.add_argument("tasks", nargs="+", metavar="TASK", help="a task, a group or a treebank")
    parser.add_argument("--to", required=True, type=Path, metavar="DIR", help="the data directory to download to")
    parser.add_argument("--include_path", metavar="DIR", help="a directory with your own task YAML files")
    add_metadata_option(parser)


def handle_fetch(options: Namespace) -> None:
    from lm_eval_structured.harness.runner import fetch_task_data

    fetch_task_data(options.tasks, options.to.expanduser(), options.include_path, options.metadata)
