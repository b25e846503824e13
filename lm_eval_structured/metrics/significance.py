"""Confidence intervals and significance tests, from a bootstrap standard error and a normal or t distribution.

An empirical two-sided p-value from 1,000 resamples would never be below 0.002, so it could not pass Bonferroni's
correction for the 42 built-in classification datasets (0.05 / 42 = 0.0012).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit  # not `scipy.stats`, which takes far longer to import

ALPHA = 0.05
_EPSILON = 1e-12  # a smaller difference is a rounding error

type Interval = tuple[float, float] | tuple[None, None]


class MetricEstimate(NamedTuple):
    """The value of a non-negative metric, and its uncertainty."""

    value: float
    stderr: float | None  # from the results file
    num_documents: int
    resamples: np.ndarray | None = None  # the value in each resample; the same documents give the same resamples
    max_value: float = 1.0  # infinite for a loss

    @property
    def interval(self) -> Interval:
        """The normal confidence interval at level `1 - ALPHA`."""
        if self.stderr is None:
            return None, None
        margin = float(ndtri(1 - ALPHA / 2)) * self.stderr
        return max(0.0, self.value - margin), min(self.max_value, self.value + margin)


class Difference(NamedTuple):
    """The difference between two estimates, and the result of its two-sided t-test."""

    value: float
    interval: Interval
    p: float | None
    is_paired: bool

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p < ALPHA


def average_estimates(estimates: Sequence[MetricEstimate]) -> MetricEstimate:
    """Return the unweighted mean of the `estimates` of independent tasks."""
    if len(estimates) == 1:
        return estimates[0]
    stderrs = [estimate.stderr for estimate in estimates if estimate.stderr is not None]
    resamples = [estimate.resamples for estimate in estimates if estimate.resamples is not None]
    return MetricEstimate(
        value=math.fsum(estimate.value for estimate in estimates) / len(estimates),
        stderr=float(np.linalg.norm(stderrs)) / len(stderrs) if len(stderrs) == len(estimates) else None,
        num_documents=sum(estimate.num_documents for estimate in estimates),
        resamples=np.mean(resamples, axis=0) if len(resamples) == len(estimates) else None,
        max_value=max(estimate.max_value for estimate in estimates),
    )


def average_correlated_estimates(estimates: Sequence[MetricEstimate], weights: np.ndarray) -> MetricEstimate:
    """Return the weighted mean of the `estimates` of tasks whose documents can be translations of each other.

    `weights` sum to 1. The tasks must have been resampled jointly, because their resamples supply the covariances
    between tasks. Without resamples, the standard error is its upper bound, which assumes perfect correlation.
    """
    stderrs = np.array([estimate.stderr for estimate in estimates], dtype=float)  # None becomes NaN.
    task_resamples = [estimate.resamples for estimate in estimates if estimate.resamples is not None]
    if len(task_resamples) == len(estimates):
        resamples = weights @ task_resamples
        # A task's own variance comes from `stderr`, which also includes the variance between runs.
        covariance_sum = np.nanvar(resamples, ddof=1) - weights**2 @ np.nanvar(task_resamples, axis=1, ddof=1)
        stderr = np.sqrt(np.maximum(weights**2 @ stderrs**2 + covariance_sum, 0))
    else:
        resamples, stderr = None, weights @ stderrs
    return MetricEstimate(
        value=float(weights @ [estimate.value for estimate in estimates]),
        stderr=None if np.isnan(stderr) else float(stderr),
        num_documents=max(estimate.num_documents for estimate in estimates),
        resamples=resamples,
        max_value=max(estimate.max_value for estimate in estimates),
    )


def compute_difference(first: MetricEstimate, second: MetricEstimate, num_tests: int = 1) -> Difference:
    """Test `second` minus `first`, with Bonferroni's correction for `num_tests` tests.

    The test is paired if both estimates have resamples.
    """
    value, sample_size = second.value - first.value, first.num_documents
    if first.stderr is None or second.stderr is None or sample_size < 2:
        return Difference(value, (None, None), None, is_paired=False)
    if first.resamples is None or second.resamples is None:
        stderr, is_paired = np.hypot(first.stderr, second.stderr), False
    else:
        variance = np.nanvar(second.resamples - first.resamples, ddof=1) * sample_size / (sample_size - 1)
        stderr, is_paired = np.sqrt(variance), True
    # Without variance, the t-test gives p = 0. A sign test on `sample_size` equal differences gives 2 ** (1 - n).
    if stderr <= _EPSILON < abs(value) and num_tests * 2.0 ** (1 - sample_size) >= ALPHA:
        return Difference(value, (None, None), None, is_paired=False)
    return Difference(value, *_run_t_test(value, float(stderr), sample_size, num_tests, first.max_value), is_paired)


def compute_mean_interval(values: np.ndarray, max_value: float) -> tuple[float, float] | None:
    """Return the t confidence interval of the mean of `values`, clipped to ±`max_value`, or None for one value."""
    if len(values) < 2:
        return None
    stderr = float(values.std(ddof=1) / np.sqrt(len(values)))
    interval, _ = _run_t_test(float(values.mean()), stderr, len(values), num_tests=1, max_value=max_value)
    return interval


def _run_t_test(
    value: float, stderr: float, sample_size: int, num_tests: int, max_value: float
) -> tuple[tuple[float, float], float]:
    """Return the confidence interval of `value`, clipped to ±`max_value`, and the p-value of its difference from 0."""
    degrees_of_freedom = sample_size - 1
    margin = float(stdtrit(degrees_of_freedom, 1 - ALPHA / 2 / num_tests)) * stderr  # `stdtrit` is the inverse CDF
    p_value = 1.0
    if abs(value) > _EPSILON:
        p_value = 2 * float(stdtr(degrees_of_freedom, -abs(value) / max(stderr, _EPSILON)))  # `stdtr` is the CDF
    return (max(-max_value, value - margin), min(max_value, value + margin)), min(1.0, p_value * num_tests)
