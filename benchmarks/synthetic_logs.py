"""Results files and sample logs of synthetic systems, in the format that `lm_eval --log_samples` writes."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import f1_score, roc_auc_score

from lm_eval_structured.config.signature import compute_fingerprint, format_signature, parse_signature
from lm_eval_structured.data.bio import build_bio_labels, convert_to_bio
from lm_eval_structured.data.readers.conll import Sentence
from lm_eval_structured.metrics.tagging import (
    compute_bootstrap_stderr,
    compute_mean_over_runs,
    compute_run_stderr,
    count_matches,
)

_timestamps = (datetime(2026, 1, 1) + timedelta(seconds=tick, microseconds=1) for tick in count())


class TaskOutput(NamedTuple):
    metadata: dict[str, Any]
    metrics: dict[str, Any]
    samples: list[dict[str, Any]]
    size: int  # number of documents in the task, without `--limit`


class SyntheticCorpus(NamedTuple):
    labels: Sequence[str]
    sentences: Sequence[Sentence]

    @property
    def is_bio(self) -> bool:
        return self.labels[0] == "O"


def generate_corpus(
    names: Sequence[str], is_bio: bool, size: int, mean_length: int = 8, seed: int = 0
) -> SyntheticCorpus:
    generator, labels = np.random.default_rng(seed), build_bio_labels(names) if is_bio else names
    sentences = []
    for length in generator.poisson(mean_length - 1, size) + 1:
        words = tuple(f"word{index}" for index in generator.integers(9000, size=length))
        tags = tuple(labels[index] for index in generator.integers(len(labels), size=length))
        sentences.append(Sentence(words, convert_to_bio(tags) if is_bio else tags))
    return SyntheticCorpus(labels, sentences)


def generate_predictions(
    corpus: SyntheticCorpus, accuracy: float, num_runs: int, seed: int
) -> list[list[list[str | None]]]:
    """Return tags by sentence and run. Each sentence has one accuracy for all runs, drawn with mean `accuracy`."""
    generator, predictions = np.random.default_rng(seed), []
    for _, gold in corpus.sentences:
        is_kept = generator.random((num_runs, len(gold))) < generator.beta(5 * accuracy, 5 * (1 - accuracy))
        random_tags = np.array(corpus.labels, dtype=object)[generator.integers(len(corpus.labels), size=is_kept.shape)]
        predictions.append(np.where(is_kept, np.array(gold, dtype=object), random_tags).tolist())
    return predictions


def build_tagging_output(
    task: str,
    corpus: SyntheticCorpus,
    predictions: Sequence[Any],
    shots: int = 10,
    fitted_shots: int | None = None,
    **settings: str,
) -> TaskOutput:
    """Return the logged output of a tagging task.

    Fewer `predictions` than sentences simulate `--limit`. `fitted_shots` of the `shots` fit in the context window.
    """
    runs, main_metric, samples = range(len(predictions[0])), "f1" if corpus.is_bio else "acc", []
    fitted_shots = shots if fitted_shots is None else fitted_shots
    scores = np.random.default_rng(0).random(200).tolist()
    for index, ((words, gold), tags) in enumerate(zip(corpus.sentences, predictions, strict=False)):
        outside = "O" if corpus.is_bio else ""
        matches = [count_matches(gold, [tag or outside for tag in run], corpus.is_bio) for run in tags]
        counts = {name + suffix: [run[name] for run in matches] for name in matches[0] for suffix in ("", "_stderr")}
        counts |= {
            "score": counts[main_metric],
            "score_stderr": counts[main_metric],
            "shots": [(fitted_shots, 1)] * len(runs),
        }
        counts |= {"majority": [(1, 6)] * len(runs), "word_majority": [(7, 8)] * len(runs)}
        responses = [{"tags": run, "scores": scores[: len(run)], "shots": fitted_shots, "pieces": 1} for run in tags]
        arguments = [(" ".join(words), f"run {run}") for run in runs]
        document = {"index": index, "words": words, "tags": gold}
        samples.append(build_sample(index, document, " ".join(gold), arguments, responses) | counts)
    metrics = {
        name: compute_mean_over_runs([sample[name] for sample in samples]) for name in counts if "stderr" not in name
    }
    metrics[f"{main_metric}_stderr"] = compute_bootstrap_stderr([sample[main_metric] for sample in samples])
    if len(runs) > 1:
        metrics[f"{main_metric}_run_se"] = compute_run_stderr([sample[main_metric] for sample in samples])
    defaults = {
        "task": task,
        "version": 1,
        "data": compute_fingerprint(corpus),
        "split": "dev",
        "size": len(corpus.sentences),
        "demonstrations": f"paper-{compute_fingerprint([shots, len(runs)])}" if shots else "none",
        "runs": ",".join(map(str, runs)),
        "shots": shots,
        "labels": f"{'bio' if corpus.is_bio else 'plain'}-{compute_fingerprint(corpus.labels)}",
        "delimiter": '"_"',
        "score": "mean",
    }
    return TaskOutput({"signature": format_signature(**defaults | settings)}, metrics, samples, len(corpus.sentences))


def generate_label_scores(gold: np.ndarray, num_labels: int, separation: float, seed: int) -> np.ndarray:
    """Return [texts, labels] normal scores, in which the label id `gold` of each text has the mean `separation`."""
    noise = np.random.default_rng(seed).normal(size=(len(gold), num_labels))
    return noise + separation * np.eye(num_labels)[gold]


def build_classification_output(
    task: str,
    labels: Sequence[str],
    gold: np.ndarray,
    scores: np.ndarray,
    family: str = "lm",
    mode: str = "score",
    main_metric: str = "auc",
) -> TaskOutput:
    """Return the logged output of a classification task with one description for each label.

    `gold` has the label id of each text, and `scores` is [texts, labels]. scikit-learn computes the metrics.
    """
    questions = [f"The {family} description of {label} in mode {mode}" for label in labels]
    samples = []
    for index, (label_id, text_scores) in enumerate(zip(gold, scores.tolist(), strict=True)):
        text = f"Text {index}. " + "It has the length of a sentence. " * 4
        responses = [
            {"label": label, "question": question, "score": score, "answer_mass": 0.5, "shots": 0, "truncated": False}
            for label, question, score in zip(labels, questions, text_scores, strict=True)
        ]
        arguments = [("" if label_index else text, question) for label_index, question in enumerate(questions)]
        document = {"index": index, "text": text, "labels": [labels[label_id]]}
        samples.append(build_sample(index, document, labels[label_id], arguments, responses))
    auc_scores = log_softmax(scores, axis=1) if mode == "choice" else scores
    aucs = {label_id: roc_auc_score(gold == label_id, auc_scores[:, label_id]) for label_id in np.unique(gold)}
    predicted = scores.argmax(axis=1)
    metrics = {
        "auc": np.mean(list(aucs.values())),
        "acc": np.mean(predicted == gold),
        "macro_f1": f1_score(gold, predicted, average="macro"),
    }
    metrics |= {f"{name}_stderr": np.sqrt(value * (1 - value) / len(gold)) for name, value in metrics.items()}
    fingerprint = compute_fingerprint([gold.tolist(), labels])
    fields = {"task": task, "version": 1, "data": fingerprint, "split": "test", "size": len(gold)}
    fields |= {"demonstrations": "none", "shots": 0, "labels": compute_fingerprint(questions)}
    fields["prompt"] = "default" if family == "lm" else "statements"
    if mode != "score":
        fields["mode"] = mode
    metadata = {
        "signature": format_signature(**fields),
        "family": family,
        "main_metric": main_metric,
        "sample_fingerprint": fingerprint,
        "descriptions": [
            {"label": label, "question": question, "auc": aucs.get(label_id)}
            for label_id, (label, question) in enumerate(zip(labels, questions, strict=True))
        ],
    }
    return TaskOutput(metadata, metrics, samples, len(gold))


def convert_to_suite_member(
    output: TaskOutput, task: str, suite: Mapping[str, str], **diagnostics: float
) -> TaskOutput:
    """Return `output` as that of the member `task` of a suite. `suite` is the member's metadata of that name."""
    fields = dict(parse_signature(output.metadata["signature"])) | {"task": task}
    main_metric = output.metadata.get("main_metric") or ("f1" if "f1" in output.metrics else "acc")
    reported_names = {main_metric, f"{main_metric}_stderr", "word_majority"} & output.metrics.keys()
    metadata = output.metadata | {
        "signature": format_signature(**fields),
        "suite": dict(suite),
        "diagnostics": {name: output.metrics[name] for name in output.metrics.keys() - reported_names} | diagnostics,
    }
    return output._replace(metadata=metadata, metrics={name: output.metrics[name] for name in reported_names})


def build_sample(index: int, document: Any, target: str, arguments: Sequence[Any], responses: Sequence[Any]) -> dict:
    texts = [json.dumps(response) for response in responses]
    logged = {
        f"gen_args_{i}": {f"arg_{j}": text for j, text in enumerate(request)} for i, request in enumerate(arguments)
    }
    hashes = dict.fromkeys(["doc_hash", "prompt_hash", "target_hash"], "0" * 64)
    line = {"doc_id": index, "doc": document, "target": target, "arguments": logged}
    return line | {"resps": [[text] for text in texts], "filtered_resps": texts, "filter": "none"} | hashes


def write_sample_log(path: Path, output: TaskOutput) -> None:
    path.write_text("".join(json.dumps(sample, ensure_ascii=False) + "\n" for sample in output.samples), "utf-8")


def write_results(
    output_directory: Path,
    model: str,
    outputs: Mapping[str, TaskOutput],
    has_logs: bool = True,
    metadata: Mapping[str, Any] = {},
    arguments: Mapping[str, Any] = {},
    **config: Any,
) -> Path:
    """Write a results file and its sample logs, and return the path of the former. Each call has a later timestamp."""
    output_directory.mkdir(parents=True, exist_ok=True)
    time = next(_timestamps)
    timestamp = time.isoformat().replace(":", "-")
    results = {
        "results": {task: {f"{k},none": v for k, v in output.metrics.items()} for task, output in outputs.items()},
        "configs": {task: {"metadata": {**output.metadata, **metadata}} for task, output in outputs.items()},
        "n-samples": {
            task: {"original": output.size, "effective": len(output.samples)} for task, output in outputs.items()
        },
        "config": {"model": "hf", "model_args": {"pretrained": model, **arguments}, "limit": None} | config,
        "date": time.timestamp(),
        "model_name": model,
    }
    for task, output in outputs.items() if has_logs else ():
        write_sample_log(output_directory / f"samples_{task}_{timestamp}.jsonl", output)
    (file := output_directory / f"results_{timestamp}.json").write_text(json.dumps(results, indent=2), "utf-8")
    return file
