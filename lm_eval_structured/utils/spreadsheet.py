"""Escaping of text for CSV files that are opened in a spreadsheet."""

import re

_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # including the full-width forms


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA_START.match(text) else text
