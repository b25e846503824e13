"""The arguments that the subcommands `tag` and `classify` share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from lm_eval_structured.cli.stream_io import STANDARD_INPUT
from lm_eval_structured.data.readers.text_io import DEFAULT_ENCODING
from lm_eval_structured.harness.compat import parse_model_arguments
from lm_eval_structured.utils.errors import UserError

_FLAG_NAMES = ("model", "labels", "examples", "shots", "mode", "prompt", "score", "scheme")


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"unknown text encoding: {name}") from None
    return name


def add_model_arguments(parser: ArgumentParser, input_format: str) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help=f"{input_format} (default: standard input)")
    parser.add_argument(
        "--encoding", type=_parse_encoding, default=DEFAULT_ENCODING, help="the encoding of FILE (default: UTF-8)"
    )
    parser.add_argument("--model", required=True, help="the model's name or directory")
    parser.add_argument(
        "--model-args", default="", metavar="A=1,B=2", help="model arguments, as for `lm_eval --model hf-structured`"
    )
    parser.add_argument("--chat", action="store_true", help="apply the model's chat template")
    parser.add_argument("--system-instruction", metavar="TEXT", help="text to put before every prompt")


def build_model_keywords(options: Namespace) -> dict[str, Any]:
    """Check that `options.files` exist, and return the keywords that `Tagger` and `Classifier` have in common."""
    for file in options.files:
        if file != STANDARD_INPUT and (not file.exists() or file.is_dir()):
            raise UserError(f"{file} is not a file.")
    keywords = {"chat": options.chat, "system_instruction": options.system_instruction}
    model_arguments = parse_model_arguments(options.model_args)
    for name in model_arguments:
        flag = "model" if name == "pretrained" else name
        if flag in _FLAG_NAMES and hasattr(options, flag):
            raise UserError(f"`{name}` cannot be set in --model-args. Use --{flag}.")
    return keywords | model_arguments
