"""Confidence intervals and paired tests whose unit is the problem."""

from collections.abc import Sequence
from math import sqrt

_Z = 1.959963984540054  # two-sided 95%


def compute_wilson_interval(correct: float, n: float) -> tuple[float, float]:
    """Return the Wilson 95% interval of the proportion `correct / n`."""
    center = (correct + _Z**2 / 2) / (n + _Z**2)
    half_width = _Z * sqrt(correct * (n - correct) / n + _Z**2 / 4) / (n + _Z**2)
    return max(0.0, center - half_width), min(1.0, center + half_width)


def compute_clustered_interval(correct_counts: Sequence[int], k: int) -> tuple[float, float]:
    """Return the 95% interval of mean accuracy, from each problem's correct replies out of `k`.

    It is Wilson's interval at the effective sample size (Korn and Graubard, 1998): n if the
    replies to each problem agree, and at most n * k.
    """
    n, total = len(correct_counts), sum(correct_counts)
    sum_of_squares = n * sum(count**2 for count in correct_counts) - total**2
    maximum_sum_of_squares = total * (n * k - total)
    effective_size = float(n)
    if maximum_sum_of_squares:
        effective_size *= min(k, maximum_sum_of_squares / sum_of_squares) if sum_of_squares else k
    return compute_wilson_interval(effective_size * (total / (n * k)), effective_size)


def compute_mcnemar_p(only_first: int, only_second: int) -> float:
    """Return the exact two-sided p-value of McNemar's test."""
    n = only_first + only_second
    combinations = tail = 1
    for k in range(min(only_first, only_second)):
        combinations = combinations * (n - k) // (k + 1)
        tail += combinations
    return min(1.0, 2 * tail / (1 << n))


def compute_paired_interval(
    both: int, only_first: int, only_second: int, n: int
) -> tuple[float, float]:
    """Return Newcombe's 95% interval of the difference of two paired proportions."""
    first, second = both + only_first, both + only_second
    (low_1, high_1), (low_2, high_2) = (
        compute_wilson_interval(first, n),
        compute_wilson_interval(second, n),
    )
    spread = sqrt(first * (n - first) * second * (n - second))
    agreement = both * (n - first - only_second) - only_first * only_second
    corrected = max(agreement - n / 2, 0) if agreement > 0 else agreement
    correlation = corrected / spread if spread else 0.0

    def combine_errors(a: float, b: float) -> float:
        return sqrt(max(0.0, a * a - 2 * correlation * a * b + b * b))

    difference = (first - second) / n
    return (
        difference - combine_errors(first / n - low_1, high_2 - second / n),
        difference + combine_errors(high_1 - first / n, second / n - low_2),
    )


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, in the order of `p_values`."""
    adjusted, running_maximum = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_maximum = max(running_maximum, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = running_maximum
    return adjusted
