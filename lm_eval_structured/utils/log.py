"""The package logger, and escaping of control characters in printed text."""

import functools
import logging
import os
import re

# A child of lm-eval's logger, so that it inherits that logger's format and level.
logger = logging.getLogger("lm_eval.structured")


def configure_logging() -> None:
    """Print log messages to stderr, for commands that do not run lm-eval. Ranks other than 0 print only errors."""
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


@functools.cache
def log_compilation(kernel_type: str) -> None:
    """Explain, once per process, the delay while kernels of `kernel_type`, such as "Triton", compile."""
    logger.warning("Compiling %s kernels, which can take a minute. Later runs load them from disk.", kernel_type)


def escape_control_characters(text: str) -> str:
    """Escape the control characters of `text` except tab and newline, so that the terminal does not interpret them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
