"""Selection of the pairs of results, one of system A and one of system B, that `compare` tests."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from more_itertools import map_reduce

from lm_eval_structured.analysis.comparability import build_ranking_signatures, find_shared_metric
from lm_eval_structured.analysis.results.task_result import TaskResult
from lm_eval_structured.config.signature import SignatureFields, find_differing_keys, format_differences
from lm_eval_structured.utils.errors import UserError, find_closest_match

_KEYS_THAT_CHANGE_TASK_NAME = ("task", "variant")


class ResultPair(NamedTuple):
    a: TaskResult
    b: TaskResult

    @property
    def is_seen(self) -> bool | None:
        """Whether either system was meta-tuned on the dataset, or None if neither reports it."""
        if "seen" not in self.a.metrics and "seen" not in self.b.metrics:
            return None
        return self.a.is_seen or self.b.is_seen


def pair_results(
    results_a: Sequence[TaskResult],
    results_b: Sequence[TaskResult],
    across: str | None,
    metric: str | None,
    notes: list[str],
) -> list[ResultPair]:
    """Return the comparable pairs, sorted by task name. Report unpaired results in `notes`.

    `across` is a signature key whose value may differ. `metric` replaces the main metric of classification results.
    """
    keys = {key for result in [*results_a, *results_b] for key in result.signature}
    if across is not None and across not in keys:
        raise UserError(
            f"--across {across} is not a key of any signature. Did you mean `{find_closest_match(across, keys)}`?"
        )
    signatures = build_ranking_signatures([*results_a, *results_b])
    mismatch_reasons = {
        ResultPair(a, b): _get_mismatch_reason(ResultPair(a, b), signatures, across, metric)
        for a in results_a
        for b in results_b
        if a.task == b.task or across in _KEYS_THAT_CHANGE_TASK_NAME
    }
    pairs = sorted((pair for pair, reason in mismatch_reasons.items() if not reason), key=lambda pair: pair.b.task)
    pairs = _drop_redundant_pairs(pairs, across)
    paired_results = {result for pair in pairs for result in pair}
    skipped_pairs = {
        pair: reason
        for pair, reason in mismatch_reasons.items()
        if reason and pair.a.task == pair.b.task and not paired_results.issuperset(pair)
    }
    messages = list(_format_skip_notes(skipped_pairs, {result.task for result in paired_results}))
    for side, results, other_results in (("A", results_a, results_b), ("B", results_b, results_a)):
        unpaired_tasks = {result.task for result in results if result not in paired_results}
        if exclusive_tasks := unpaired_tasks - {result.task for result in other_results}:
            messages.append(f"Only {side} has {_format_task_names(results, exclusive_tasks)}.")
    if not pairs:
        hint = "`--across KEY` allows one signature key to differ, such as `shots` or `variant`."
        raise UserError(" ".join(["A and B have no comparable results.", *notes, *dict.fromkeys(messages), hint]))
    notes += dict.fromkeys(messages)
    return [_select_metric(pair, metric) for pair in pairs]


def _format_skip_notes(reasons: Mapping[ResultPair, str], paired_tasks: Set[str]) -> Iterator[str]:
    """Yield a note for each skipped pair in `reasons`, or one note for all skipped members of a suite."""
    for name, pairs in map_reduce(reasons, lambda pair: pair.a.suite.group if pair.a.suite else pair.a.task).items():
        tasks = {pair.a.task for pair in pairs}
        prefix = "Skipped other results of" if tasks <= paired_tasks else "Skipped"
        if len(tasks) > 1:
            yield f"{prefix} {len(tasks)} tasks of {name}. In {pairs[0].a.task}, {reasons[pairs[0]]}."
        else:
            yield from (f"{prefix} {pair.a.task}: {reasons[pair]}." for pair in pairs)


def _format_task_names(results: Sequence[TaskResult], tasks: Set[str]) -> str:
    """List `tasks`. The name of a suite replaces its members if `tasks` has all of them that are in `results`."""
    tasks_by_name = map_reduce(
        results, lambda result: result.suite.group if result.suite else result.task, lambda result: result.task, set
    )
    names: set[str] = set()
    for name, members in tasks_by_name.items():
        names |= {name} if len(members) > 1 and members <= tasks else members & tasks
    return ", ".join(sorted(names))


def _get_mismatch_reason(
    pair: ResultPair, ranking_signatures: Mapping[TaskResult, SignatureFields], across: str | None, metric: str | None
) -> str | None:
    """Return the reason why the results of `pair` are not comparable, or None if they are."""
    a, b = pair
    keys = find_differing_keys(a.signature, b.signature, across)
    if keys and find_differing_keys(ranking_signatures[a], ranking_signatures[b], across):
        return f"the signatures differ ({format_differences(a.signature, b.signature, keys)})"
    if metric and not a.is_tagging:
        for side, result in zip("AB", pair, strict=True):
            if not result.can_select_metric(metric):
                return f"{side} has no `{metric}`"
    elif not find_shared_metric(pair):
        return f"the main metric is `{a.main_metric}` in A and `{b.main_metric}` in B"
    if a.documents != b.documents:
        return f"A evaluated {a.documents}, but B evaluated {b.documents}"
    if a.sample_log and b.sample_log:
        has_same_data = a.sample_log.fingerprint == b.sample_log.fingerprint
    else:
        has_same_data = ranking_signatures[a]["data"] == ranking_signatures[b]["data"]
    return None if has_same_data else "the evaluated documents differ"


def _drop_redundant_pairs(pairs: Sequence[ResultPair], across: str | None) -> list[ResultPair]:
    """Drop each pair of different classification methods whose results are both paired within their own method."""
    exact_pairs = {pair for pair in pairs if not find_differing_keys(pair.a.signature, pair.b.signature, across)}
    exactly_paired_results = {result for pair in exact_pairs for result in pair}
    return [pair for pair in pairs if pair in exact_pairs or not exactly_paired_results.issuperset(pair)]


def _select_metric(pair: ResultPair, metric: str | None) -> ResultPair:
    if metric is None or pair.a.is_tagging:
        metric = find_shared_metric(pair) or pair.a.main_metric
    return ResultPair(pair.a.select_metric(metric), pair.b.select_metric(metric))
