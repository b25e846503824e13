"""The subcommand `classify`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from lm_eval_structured.cli.classify_output import CsvFormatter, format_json_row
from lm_eval_structured.cli.input_rows import InputRow, read_input_rows
from lm_eval_structured.cli.model_arguments import add_model_arguments, build_model_keywords
from lm_eval_structured.cli.stream_io import STANDARD_INPUT, batch_available_items, write_lines
from lm_eval_structured.methods.classification.schema import PromptName
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import configure_logging


def configure_classify(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_classify)
    add_model_arguments(parser, "one text per line, or a table: CSV, TSV, JSON Lines, Parquet or xlsx")
    parser.add_argument(
        "--labels", required=True, type=Path, metavar="FILE", help="YAML: the labels' names, or their descriptions"
    )
    parser.add_argument(
        "--text-column", metavar="NAME", help="a table's column of texts; with it, every FILE is read as a table"
    )
    parser.add_argument(
        "--mode",
        choices=["score", "choice"],
        default="score",
        help="score the labels' descriptions, or let a language model choose among their names (default: score)",
    )
    parser.add_argument("--prompt", choices=get_args(PromptName), help="the format of Yes/No prompts")
    parser.add_argument("--examples", type=Path, metavar="FILE", help="a table with the columns `text` and `label`")
    parser.add_argument(
        "--shots", type=int, metavar="N", help="few-shot examples (default: 10; in choice mode, at least one per label)"
    )
    calibration = parser.add_mutually_exclusive_group()
    calibration.add_argument(
        "--calibrate", action="store_true", help="subtract each label's mean score on the input, which is read first"
    )
    calibration.add_argument(
        "--calibration-file", type=Path, metavar="FILE", help="calibrate on these texts, which are read like the input"
    )
    parser.add_argument(
        "--format", choices=["jsonl", "csv"], default="jsonl", help="the output format (default: jsonl)"
    )


def handle_classify(options: Namespace) -> None:
    configure_logging()

    from lm_eval_structured.api.classifier import Classifier

    keywords = build_model_keywords(options)
    keywords |= {"mode": options.mode, "prompt": options.prompt, "examples": options.examples, "shots": options.shots}
    files = options.files or [STANDARD_INPUT]
    sources = [read_input_rows(file, options.text_column, options.encoding) for file in files]
    calibration_texts = _read_calibration_texts(options)
    rows = chain.from_iterable(sources)
    batches: Iterable[list[InputRow]] = [list(rows)] if options.calibrate else batch_available_items(rows)

    classifier = Classifier(options.model, options.labels, **keywords)
    if calibration_texts is not None:
        classifier.calibrate(calibration_texts)
    format_row: Callable[[InputRow, Any], str] = format_json_row
    if options.format == "csv":
        table_rows = chain.from_iterable(source for source in sources if isinstance(source, Sequence))
        formatter = CsvFormatter(table_rows, options.text_column, classifier.labels, has_file_column=len(files) > 1)
        write_lines([formatter.format_header()])
        format_row = formatter.format_row
    for batch in batches:
        results = classifier.classify([row.text for row in batch], calibrate=options.calibrate)
        write_lines([format_row(row, result) for row, result in zip(batch, results, strict=True)])


def _read_calibration_texts(options: Namespace) -> list[str] | None:
    if options.calibration_file is None:
        return None
    if not options.calibration_file.is_file():
        raise UserError(f"{options.calibration_file} is not a file.")
    return [row.text for row in read_input_rows(options.calibration_file, options.text_column, options.encoding)]
