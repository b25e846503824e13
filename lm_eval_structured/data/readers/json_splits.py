"""Reader for a JSON object that maps each split's name to a list of rows, as in CLINC150."""

import json
from collections.abc import Sequence
from pathlib import Path

from lm_eval_structured.data.readers.table import Table, build_table, format_cell
from lm_eval_structured.data.readers.text_io import read_text
from lm_eval_structured.utils.errors import UserError


def read_json_split(file: Path, split: str, columns: Sequence[str], encoding: str) -> Table:
    """Read the rows under the key `split`. Each row is a list with one value for each of `columns`."""
    try:
        splits = json.loads(read_text(file, encoding))
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError) as error:  # the parser's limits on nesting and on integer length
        raise UserError(f"{file}: could not parse the JSON: {error}.") from None
    if not isinstance(splits, dict) or not isinstance(splits.get(split), list):
        raise UserError(f"{file}: expected a JSON object with a list of rows under the key `{split}`.")
    rows = []
    for row_number, values in enumerate(splits[split], start=1):
        if not isinstance(values, list) or len(values) != len(columns):
            raise UserError(f"{file}, row {row_number} of `{split}`: expected a list of {len(columns)} values.")
        rows.append((row_number, [format_cell(value) for value in values]))
    return build_table(file, columns, rows, "row")
