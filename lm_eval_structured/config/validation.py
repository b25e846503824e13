"""Formats pydantic's validation errors for messages."""

from pydantic import ValidationError


def format_validation_error(error: ValidationError, *prefix: str) -> str:
    """Format the first error as `path.to.field: message`. `prefix` holds the keys above the validated value."""
    details = error.errors()[0]
    path = ".".join(map(str, (*prefix, *details["loc"])))
    return f"{path}: {details['msg']}" if path else details["msg"]


def get_invalid_field(error: ValidationError) -> str:
    """Return the name of the top-level field that has the first error."""
    return str(error.errors()[0]["loc"][0])
