"""Synthetic results, and functions that run `report`, `compare` and `export` on them."""

import contextlib
import csv
import io
import json

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score
from synthetic_logs import (
    SyntheticCorpus,
    TaskOutput,
    build_classification_output,
    build_sample,
    build_tagging_output,
    convert_to_suite_member,
    generate_corpus,
    generate_label_scores,
    generate_predictions,
    write_results,
)

from lm_eval_structured import cli
from lm_eval_structured.data.readers.conll import Sentence

# Strings that have a special meaning in HTML, spreadsheets, Markdown, LaTeX or Matplotlib.
MARKUP_STRINGS = [
    "<script>",
    "=1+1",
    "$x$",
    "a|b",
    "100%_",
    "[red]",
    "</script><img src=x onerror=alert(1)>",
    "_\\frac{",
]
MARKUP_TITLE = MARKUP_STRINGS[-2]
POS = generate_corpus(["ADJ", "NOUN", "VERB", "DET", "PUNCT"], False, 60)
CHUNK = generate_corpus(["NP", "VP", "PP"], True, 50, seed=1)
NER = generate_corpus(["PER", "LOC"], True, 40, seed=2)
QUESTIONS = {
    "red": ["Is it red?", "Is it crimson?", "Like blood?"],
    "green": ["Is it green?"],
    "blue": ["Blue?", "Sky?"],
}
# The language and the script of each member of a small suite. Two members have the same language.
SUITE_MEMBERS = {"de": ("de", "Latin"), "en_a": ("en", "Latin"), "en_b": ("en", "Latin"), "th": ("th", "Thai")}
# The model for which `write_study_results` also writes variants, other numbers of shots, and checkpoints.
STUDY_MODEL = "lab/tiny-410m"


def make_tagging_outputs(task="structured_pos", corpus=POS, accuracy=0.7, seed=0, num_runs=3, limit=None, **settings):
    """Return {task: output}. `settings` override fields of the signature."""
    predictions = generate_predictions(corpus, accuracy, num_runs, seed)[:limit]
    return {task: build_tagging_output(task, corpus, predictions, **settings)}


def make_structured_outputs(accuracy, seed, **settings):
    """Return the outputs of the three tasks of the group `structured`."""
    corpora = {"structured_pos": POS, "structured_chunk": CHUNK, "structured_ner": NER}
    return {task: make_tagging_outputs(task, corpora[task], accuracy, seed, **settings)[task] for task in corpora}


def make_generation_outputs(task, corpus, accuracy, seed):
    """Return free-generation outputs. In run 0, every third sentence has a tag for its first word only."""
    predictions = generate_predictions(corpus, accuracy, 3, seed)
    for runs in predictions[::3]:
        runs[0][1:] = [None] * len(runs[0][1:])
    output = build_tagging_output(task, corpus, predictions, variant="generate")
    main_metric = "f1" if corpus.is_bio else "acc"
    output.metrics.update({"format_errors": 0.11, "cut_off": 0.02, f"{main_metric}_well_formed": 0.66})
    return {task: output}


def make_classification_outputs(task, separation, seed, seen=0, is_generative=False, questions=QUESTIONS, size=80):
    """Return {task: output}, with metrics computed by scikit-learn.

    `separation` is the distance between the mean scores of positive and negative texts, in standard deviations.
    """
    generator, labels = np.random.default_rng([seed, *task.encode()]), list(questions)
    gold = np.array(labels)[np.random.default_rng(list(task.encode())).integers(len(labels), size=size)]
    descriptions = [(label, question) for label in labels for question in questions[label]]
    scores = np.array([separation * ((gold == label) - 0.5) + generator.normal(size=size) for label, _ in descriptions])
    metric, compute_metric = "auc", roc_auc_score
    if is_generative:
        scores, metric, compute_metric = np.sign(scores.round()), "balanced_acc", _compute_balanced_accuracy
    entries = [
        {"label": label, "question": question, metric: compute_metric(gold == label, row)}
        for (label, question), row in zip(descriptions, scores, strict=True)
    ]
    mean = np.mean([np.mean([entry[metric] for entry in entries if entry["label"] == label]) for label in labels])
    samples = []
    for index, text_scores in enumerate(scores.T):
        document = {"index": index, "text": f"secret {task} text {index}", "labels": [gold[index]]}
        responses = [
            {"label": label, "question": question, "score": score}
            for (label, question), score in zip(descriptions, text_scores, strict=True)
        ]
        samples.append(build_sample(index, document, gold[index], [], responses))
    signature = f"task:{task}|version:1|data:{task}|split:test|size:{size}|demonstrations:none|shots:0|labels:1"
    if is_generative:
        signature += "|mode:generate"
    metadata = {"signature": signature, "descriptions": entries}
    return {task: TaskOutput(metadata, {metric: mean, f"{metric}_stderr": 0.02, "seen": seen}, samples, size)}


def make_family_outputs(family, mode, separation, seed, num_labels=4, size=80, task="zsc_trec", **options):
    """Return {task: output} of a model of `family`. All calls with equal sizes have the same texts and labels."""
    labels, gold = [f"label {index}" for index in range(num_labels)], np.arange(size) % num_labels
    scores = generate_label_scores(gold, num_labels, separation, seed)
    return {task: build_classification_output(task, labels, gold, scores, family, mode, **options)}


def make_suite_outputs(accuracy, seed, members=tuple(SUITE_MEMBERS), diagnostics={}):  # noqa: B006
    """Return the outputs of `members` of the suite `structured_pos_pud`. `diagnostics` overrides theirs, by member."""
    outputs = {}
    for index, member in enumerate(members):
        [output] = make_tagging_outputs(accuracy=accuracy - 0.05 * index, seed=[seed, index]).values()
        language, script = SUITE_MEMBERS[member]
        task = f"structured_pos_pud_{member}"
        suite = {"group": "structured_pos_pud", "language": language, "script": script}
        outputs[task] = convert_to_suite_member(output, task, suite, **diagnostics.get(member, {}))
    return outputs


def make_likelihood_outputs(task, mean_nll, seed):
    """Return {task: output} of one run with `mode=likelihood`, in which a word's loss has the mean `mean_nll`."""
    [output] = make_tagging_outputs(task, num_runs=1, mode="likelihood").values()
    generator, samples = np.random.default_rng(seed), []
    for index, (words, tags) in enumerate(POS.sentences):
        logprobs = -generator.exponential(mean_nll, len(words))
        document = {"index": index, "words": words, "tags": tags}
        sample = build_sample(index, document, "", [], [{"logprobs": logprobs.tolist()}])
        samples.append(sample | {"label_nll": [(-logprobs.sum(), len(words))]})
    total_nll, num_words = np.sum([sample["label_nll"][0] for sample in samples], axis=0)
    metrics = {"label_nll": total_nll / num_words, "label_nll_stderr": mean_nll / np.sqrt(num_words)}
    return {task: output._replace(metrics=metrics, samples=samples)}


def _compute_balanced_accuracy(is_positive, answers):
    return recall_score(2 * is_positive - 1, answers, labels=[-1, 1], average="macro")


def write_study_results(directory):
    """Write results that produce every section of a report."""
    models = [("lab/tiny-70m", 70, 0.35), (STUDY_MODEL, 410, 0.75), ("other/big-160m", 160, 0.74)]
    for seed, (model, size_in_millions, accuracy) in enumerate(models):
        outputs = make_structured_outputs(accuracy, seed, fitted_shots=7 if seed == 2 else 10)
        outputs |= make_classification_outputs("zsc_cola", 3 * accuracy, seed)
        outputs |= make_classification_outputs("zsc_imdb", 2 * accuracy, seed)
        outputs |= make_classification_outputs("zsc_yelp", 4 * accuracy, seed, seen=int(model == STUDY_MODEL))
        write_results(directory / model, model, outputs, model_num_parameters=size_in_millions * 10**6)

    def write_extra_results(outputs, **options):
        write_results(directory / STUDY_MODEL, STUDY_MODEL, outputs, model_num_parameters=410 * 10**6, **options)

    write_extra_results(make_tagging_outputs("structured_ner", NER, 0.2, 4, num_runs=1, shots=0))
    write_extra_results(make_tagging_outputs("structured_ner", NER, 0.5, 5, shots=5))
    for seed, variant in enumerate(["shuffled", "proxy", "words", "tags_only"], 6):
        task = f"structured_ner_{variant}"
        write_extra_results(make_tagging_outputs(task, NER, seed / 15, seed, variant=variant, labels=f"bio-{variant}"))
    write_extra_results(make_generation_outputs("structured_ner_generate", NER, 0.6, 10))
    for step, accuracy in [(0, 0.1), (1000, 0.5)]:
        write_extra_results(make_tagging_outputs(accuracy=accuracy, seed=11), arguments={"revision": f"step{step}"})


def read_study_tags(directory, task, log_index=0):
    """Return `read_logged_tags` of a log of `STUDY_MODEL`. `log_index` counts the logs of `task`, oldest first."""
    return read_logged_tags(sorted((directory / STUDY_MODEL).glob(f"samples_{task}_2*"))[log_index])


def write_markup_report(directory):
    """Write results and a report in which words, tags, questions, models, a task and the title contain markup."""
    corpus = SyntheticCorpus(MARKUP_STRINGS, [Sentence(tuple(MARKUP_STRINGS), tuple(MARKUP_STRINGS))] * 3)
    questions = {text: [text] for text in MARKUP_STRINGS}
    for index, model in enumerate(MARKUP_STRINGS):
        outputs = make_tagging_outputs("<b>$t$", corpus, 0.5, index)
        outputs |= make_classification_outputs("zsc_cola", 1, index, questions=questions)
        for member_index, text in enumerate(MARKUP_STRINGS[-2:] if index < 2 else []):
            suite = dict.fromkeys(["language", "language_name", "script"], text) | {"group": "<b>suite"}
            task = f"<b>member{member_index}"
            outputs[task] = convert_to_suite_member(outputs["<b>$t$"], task, suite)
        metadata = {"cost": {"seconds": index + 1, "device": MARKUP_TITLE}} if index < 2 else {}
        output_directory = directory / "results" / str(index)
        write_results(output_directory, model, outputs, metadata=metadata, model_num_parameters=index + 1)
    options = "--figures", 1, "--title", MARKUP_TITLE, "--text"
    run_analysis("report", directory / "results", "--output", directory, *options)
    return directory


def run_analysis(command, *arguments):
    """Run a subcommand in this process, and return its standard output and standard error."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        cli.run_command([command, *map(str, arguments)])
    return stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode()


def run_compare(*arguments):
    """Return the parsed output of `compare --json`."""
    return json.loads(run_analysis("compare", *arguments, "--json")[0])


def read_report_table(report_directory, name):
    """Return the rows of a report's CSV file as dicts, with numbers as floats and empty cells as None."""
    with (report_directory / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [{column: _parse_cell(text) for column, text in row.items()} for row in csv.DictReader(file)]


def _parse_cell(text):
    try:
        return float(text)
    except ValueError:
        return text or None


def read_logged_tags(log_path):
    """Return the gold tags as [sentence][word], and the predicted tags as [run][sentence][word]."""
    rows = [json.loads(line) for line in log_path.read_text("utf-8").splitlines()]
    runs = zip(*([json.loads(response)["tags"] for response in row["filtered_resps"]] for row in rows), strict=True)
    return [row["doc"]["tags"] for row in rows], [list(run) for run in runs]


def flatten_tags(sentences):
    """Concatenate the tags of `sentences`, replacing a missing tag by its label in reports."""
    return [tag or "(no tag)" for tags in sentences for tag in tags]
