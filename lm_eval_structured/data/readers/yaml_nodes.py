"""Parsing of a user's YAML file into nodes, which keep their line numbers and the spelling of their scalars."""

from pathlib import Path

import yaml

from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.yaml_depth import check_yaml_depth


def compose_yaml(file: Path, text: str) -> yaml.Node | None:
    """Return the root node of `text`, the content of `file`, or None if it is empty."""
    try:
        check_yaml_depth(text)
        return yaml.compose(text, yaml.CSafeLoader)  # the pure-Python loader rejects `[Is it so?]`
    except yaml.MarkedYAMLError as error:
        line_index = error.problem_mark.line if error.problem_mark else 0
        line_number = min(line_index, text.rstrip().count("\n")) + 1  # the end of the file is marked past its last line
        advice = "A value that holds a colon, or starts with a quotation mark, must be enclosed in quotation marks."
        raise UserError(f"{file}, line {line_number}: not valid YAML: {error.problem}. {advice}") from None
    except yaml.reader.ReaderError as error:
        line_number = text.encode().count(b"\n", 0, error.position) + 1
        raise UserError(f"{file}, line {line_number}: not valid YAML: {error.reason}.") from None


def locate_node(file: Path, node: yaml.Node) -> str:
    return f"{file}, line {node.start_mark.line + 1}"
