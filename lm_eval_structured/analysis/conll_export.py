"""Export of tagging predictions in the conlleval and CoNLL-U formats."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lm_eval_structured.analysis.rendering.tables import format_single_line
from lm_eval_structured.analysis.results.discovery import find_results, require_single_system
from lm_eval_structured.analysis.results.sample_log import TaggingSample, read_samples
from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.data.bio import OUTSIDE
from lm_eval_structured.utils.errors import UserError

_UPOS_TAGS = set("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split())  # noqa: SIM905
_CONLLU_FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_EMPTY_FIELD = "_"


def select_tagging_result(path: Path, task: str | None, notes: list[str]) -> TaskResult:
    """Return the only tagging result in `path`, or the only one of `task` if it is given."""
    results = [result for result in find_results([path], notes, [task] if task else []) if result.is_tagging]
    if not results:
        task_suffix = f" for --task {task}" if task else ""
        raise UserError(f"Only tagging results can be exported, and {path} contains none{task_suffix}.")
    require_single_system(results, path)
    tasks = sorted({result.task for result in results})
    if len(tasks) > 1:
        raise UserError(f"{path} contains several tasks. Select one with --task: {', '.join(tasks)}.")
    if len(results) > 1:
        files = ", ".join(str(result.results_file.path) for result in results)
        raise UserError(f"{tasks[0]} was run {len(results)} times. Specify one of the results files: {files}.")
    return results[0]


def format_predictions(result: TaskResult, output_format: str, run: int | None, use_gold_tags: bool) -> Iterator[str]:
    """Yield the lines of each sentence as one string, in the order of the split.

    `output_format` is "conlleval" or "conllu". `run` is a run number, or None for the first run. `use_gold_tags`
    replaces the predictions in CoNLL-U output.
    """
    if result.is_loss:
        raise UserError(f"{result.task} was evaluated with mode=likelihood, which predicts no tags to export.")
    runs = [int(run_number) for run_number in result.signature["runs"].split(",")]
    if run is not None and run not in runs:
        raise UserError(f"{result.task} has no run {run}. Valid values of --run: {result.signature['runs']}.")
    run_index = 0 if run is None else runs.index(run)
    log_path = result.results_file.find_sample_log(result.task)
    if not log_path:
        raise UserError(
            f"{result.results_file.path} has no sample log of {result.task}. Run lm_eval with --log_samples."
        )
    samples = read_samples(log_path, TaggingSample, result.num_documents)
    if result.is_bio:
        tag_field = "MISC"
    elif all(_UPOS_TAGS.issuperset(sample.doc.tags) for sample in samples):
        tag_field = "UPOS"
    else:
        tag_field = "XPOS"
    default_tag = OUTSIDE if result.is_bio else _EMPTY_FIELD
    for sample in samples:
        predicted_tags = [tag or default_tag for tag in sample.responses[run_index].tags]
        if output_format == "conlleval":
            rows = zip(sample.doc.words, sample.doc.tags, predicted_tags, strict=True)
            lines = [" ".join(map(_replace_whitespace, row)) for row in rows]
        else:
            tags = sample.doc.tags if use_gold_tags else predicted_tags
            lines = _format_conllu_lines(sample.doc.index, sample.doc.words, tags, tag_field)
        yield "\n".join(lines) + "\n\n"


def _format_conllu_lines(sentence_id: int, words: Sequence[str], tags: Sequence[str], tag_field: str) -> list[str]:
    lines = [f"# sent_id = {sentence_id}", f"# text = {format_single_line(' '.join(words))}"]
    for word_id, (word, tag) in enumerate(zip(words, map(_replace_whitespace, tags), strict=True), 1):
        fields = dict.fromkeys(_CONLLU_FIELDS, _EMPTY_FIELD) | {"ID": str(word_id), "FORM": format_single_line(word)}
        fields[tag_field] = f"BIO={tag}" if tag_field == "MISC" else tag
        lines.append("\t".join(fields.values()))
    return lines


def _replace_whitespace(text: str) -> str:
    return re.sub(r"\s", "_", format_single_line(text))
