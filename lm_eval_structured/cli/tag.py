"""The subcommand `tag`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from lm_eval_structured.api.base import DEFAULT_NUM_FEWSHOT
from lm_eval_structured.cli.classify_output import format_json_row
from lm_eval_structured.cli.input_rows import InputRow, read_input_rows
from lm_eval_structured.cli.model_arguments import add_model_arguments, build_model_keywords
from lm_eval_structured.cli.stream_io import STANDARD_INPUT, batch_available_items, format_json, read_lines, write_lines
from lm_eval_structured.data.readers.text_io import read_text
from lm_eval_structured.data.tag_schemes import Scheme
from lm_eval_structured.utils.errors import UserError
from lm_eval_structured.utils.log import configure_logging, escape_control_characters


def configure_tag(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=handle_tag)
    add_model_arguments(parser, "one sentence per line, with spaces between all words and punctuation marks")
    parser.add_argument(
        "--raw",
        action="store_true",
        help="split ordinary text into sentences and words, and give character offsets; "
        "FILE has one text per line, or is a table",
    )
    text_source = parser.add_mutually_exclusive_group()
    text_source.add_argument("--text-column", metavar="NAME", help="with --raw: a table's column of texts")
    text_source.add_argument("--whole-file", action="store_true", help="with --raw: read each FILE as one text")
    parser.add_argument("--examples", required=True, type=Path, metavar="FILE", help="a tagged file, such as CoNLL-U")
    parser.add_argument("--column", type=_parse_column, help="the examples' column of tags: a name, or an index from 0")
    parser.add_argument("--word-column", type=_parse_column, help="the examples' column of words")
    parser.add_argument("--scheme", choices=get_args(Scheme), help="whether the examples' tags mark spans")
    parser.add_argument("--comments", choices=["true", "false"], help="whether `#` starts a comment in the examples")
    parser.add_argument(
        "--shots", type=int, default=DEFAULT_NUM_FEWSHOT, metavar="N", help="few-shot examples (default: %(default)s)"
    )
    parser.add_argument(
        "--score",
        choices=["mean", "sum"],
        default="sum",
        help="how to combine a label's token log-probabilities (default: sum)",
    )
    parser.add_argument(
        "--format", choices=["jsonl", "conll"], default="jsonl", help="the output format (default: jsonl)"
    )


def handle_tag(options: Namespace) -> None:
    configure_logging()

    from lm_eval_structured.api.tagger import Tagger
    from lm_eval_structured.data.tagging.loader import load_tagged_sentences

    if not options.raw and (options.text_column is not None or options.whole_file):
        raise UserError("--text-column and --whole-file need --raw.")
    comments = None if options.comments is None else options.comments == "true"
    examples = load_tagged_sentences(
        options.examples, options.column, options.word_column, (), options.scheme, comments
    )
    keywords = build_model_keywords(options) | {"scheme": options.scheme}
    read_inputs = _read_texts if options.raw else _read_sentences
    sources = [read_inputs(file, options) for file in options.files or [STANDARD_INPUT]]
    batches = batch_available_items(chain.from_iterable(sources))
    tagger = Tagger(options.model, examples, shots=options.shots, score=options.score, **keywords)
    process_inputs = _tag_texts if options.raw else _tag_sentences
    for batch in batches:
        for lines in _locate_errors(lambda inputs: process_inputs(tagger, inputs, options.format), batch):
            write_lines(lines)


def _read_sentences(file: Path, options: Namespace) -> Iterable[tuple[str, Any]]:
    """Return the location and the words of each line of `file`."""
    from lm_eval_structured.api.tagger import parse_words

    return read_lines(file, options.encoding, parse_words)


def _read_texts(file: Path, options: Namespace) -> Iterable[tuple[str, Any]]:
    """Return the location and the `InputRow` of each text of `file`."""
    if not options.whole_file:
        rows = read_input_rows(file, options.text_column, options.encoding, normalize=False)
        return ((f"{file}, row {row.row_number}", row) for row in rows)
    if file == STANDARD_INPUT:
        raise UserError("--whole-file needs a FILE. Standard input is read as one text per line.")
    text = read_text(file, options.encoding)
    if "\0" in text:
        raise UserError(f"{file} has NUL characters. If it is UTF-16 text, pass `--encoding utf-16`.")
    return [(str(file), InputRow(file, 1, text, {}))]


def _tag_sentences(tagger: Any, sentences: Sequence[tuple[str, ...]], output_format: str) -> list[str]:
    results = tagger.tag(sentences)
    if output_format == "conll":
        return [_format_conll(zip(result.words, result.tags, strict=True)) for result in results]
    return [format_json(asdict(result)) for result in results]


def _tag_texts(tagger: Any, rows: Sequence[InputRow], output_format: str) -> list[str]:
    results = tagger.tag_text([row.text for row in rows])
    if output_format == "conll":
        sentences = chain.from_iterable(result.sentences for result in results)
        return [_format_conll((word.text, word.tag) for word in sentence) for sentence in sentences]
    return list(map(format_json_row, rows, results, strict=True))


def _locate_errors(
    process: Callable[[list[Any]], list[str]], located_inputs: Sequence[tuple[str, Any]]
) -> Iterator[list[str]]:
    """Yield the output lines that `process` returns for `located_inputs`, which are (location, input) pairs.

    If an input is rejected, bisect them to yield the output of those before it, and add its location to the error.
    """
    try:
        yield process([item for _, item in located_inputs])
    except UserError as error:
        if len(located_inputs) == 1:
            raise UserError(f"{located_inputs[0][0]}: {error}") from None
        middle = len(located_inputs) // 2
        yield from _locate_errors(process, located_inputs[:middle])
        yield from _locate_errors(process, located_inputs[middle:])


def _parse_column(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _format_conll(tagged_words: Iterable[tuple[str, str]]) -> str:
    return escape_control_characters("".join(f"{word}\t{tag}\n" for word, tag in tagged_words))
