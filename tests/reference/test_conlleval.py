"""Compares the tagging metrics with the published output of the conlleval script."""

from corpus_files import read_columns

from lm_eval_structured.metrics.tagging import compute_mean_over_runs, count_matches

SUMMARY_FORMAT = "accuracy: {acc:6.2f}%; precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"


def test_span_scores_equal_conlleval(get_corpus_file):
    directory = get_corpus_file("files/conlleval")
    gold, predicted = ([tags for _, tags in read_columns(directory / "output.txt", column)] for column in (2, 3))
    counts = [count_matches(*pair, is_bio=True) for pair in zip(gold, predicted, strict=True)]
    percentages = {name: 100 * compute_mean_over_runs([[sentence[name]] for sentence in counts]) for name in counts[0]}
    assert SUMMARY_FORMAT.format(**percentages) == (directory / "result.txt").read_text().splitlines()[1]
