"""Argument dispatch and error reporting of `lm-eval-structured`."""

import sys
from unittest.mock import Mock

import pytest

from lm_eval_structured import cli


def test_main_prints_user_error_and_keeps_excepthook(tmp_path, capsys):
    excepthook = sys.excepthook
    with pytest.raises(SystemExit, match="1"):
        cli.main(["fetch", "structured_dmeo", "--to", str(tmp_path)])
    assert "error: Unknown task `structured_dmeo`" in capsys.readouterr().err
    assert sys.excepthook is excepthook


@pytest.mark.parametrize("command", ["run", "check"])
def test_lm_eval_arguments_are_forwarded_in_order(monkeypatch, command):
    monkeypatch.setattr(cli.evaluate, f"handle_{command}", handler := Mock())
    arguments = ["--tasks", "a", "b", "-h", "--limit=3", "--seed", "-1", "--system_instruction", "- Tag it."]
    cli.run_command([command, *arguments])
    assert handler.call_args.args[0].lm_eval_arguments == arguments


def test_subcommand_rejects_unknown_argument(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["list", "--all"])
    assert "unrecognized arguments: --all" in capsys.readouterr().err
