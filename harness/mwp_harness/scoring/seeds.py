"""Intervals and significance tests over seeds, or over several replies to each problem.

Over seeds, the variance is the sum of two components, between problems and between seeds, with
the Welch-Satterthwaite degrees of freedom. Replies have only the first: their order is arbitrary.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.statistics import (
    compute_clustered_interval,
    compute_mcnemar_p,
    compute_paired_interval,
    compute_wilson_interval,
)

Seeds = Sequence[Sequence[GradedPrediction]]
"""For each seed or sample index, the rows of the same problems."""


class _Variance(NamedTuple):
    """The variance of a mean."""

    value: float
    degrees_of_freedom: int


def are_samples(seeds: Seeds) -> bool:
    """Return True if `seeds` are several replies to each problem rather than separate runs."""
    return all(rows[0].sample is not None for rows in seeds)


def select_cell(scores: Sequence[Score], breakdown: str, label: str) -> Seeds:
    """Return the rows of the problems that have `label` in all of `scores`.

    Labels can differ between seeds, because each seed draws its own fraction of train.
    """
    cells = [score.breakdowns.get(breakdown, {}).get(label, []) for score in scores]
    shared_ids = set.intersection(*({row.id for row in rows} for rows in cells))
    return [[row for row in rows if row.id in shared_ids] for rows in cells]


def compute_interval(seeds: Seeds) -> tuple[float, float]:
    """Return the 95% interval of mean answer accuracy; Wilson's if all seeds agree."""
    counts = list(_count_correct_by_problem(seeds).values())
    if _are_unanimous(counts, seeds):
        return compute_wilson_interval(sum(counts) // len(seeds), len(counts))
    if are_samples(seeds):
        return compute_clustered_interval(counts, len(seeds))
    mean = sum(counts) / (len(seeds) * len(counts))
    variances = [_compute_variance(counts, len(seeds)), _compute_seed_variance(seeds)]
    half_width, _ = _run_t_test(mean, variances)
    return max(0.0, mean - half_width), min(1.0, mean + half_width)


def compare_seeds(first: Seeds, second: Seeds, minimum_deviation: float = 0.0) -> dict[str, Any]:
    """Return `paired` for any number of seeds, on the problems of `first`. Counts are means.

    If only one side has several seeds, the other side's single seed is assumed to have their
    standard deviation, or `minimum_deviation` if that is larger.
    """
    first_counts = _count_correct_by_problem(first)
    second = [[row for row in rows if row.id in first_counts] for rows in second]
    second_counts = _count_correct_by_problem(second)
    seeded_sides = [side for side in (first, second) if len(side) > 1 and not are_samples(side)]
    has_single_seed = len(seeded_sides) == 1 and min(len(first), len(second)) == 1
    if (
        _are_unanimous(first_counts.values(), first)
        and _are_unanimous(second_counts.values(), second)
        and not (has_single_seed and minimum_deviation)
    ):
        return compare_paired(first[0], second[0])
    variances = list(map(_compute_seed_variance, seeded_sides))
    if has_single_seed:
        variance, degrees_of_freedom = variances[0]
        single_variance = max(variance * (degrees_of_freedom + 1), minimum_deviation**2)
        variances = [_Variance(variance + single_variance, degrees_of_freedom)]
    # Integer counts over a common denominator are exact, so the order of seeds has no effect.
    pairs = [(a, second_counts[problem_id]) for problem_id, a in first_counts.items()]
    scale = len(first) * len(second)
    differences = [a * len(second) - b * len(first) for a, b in pairs]
    difference = sum(differences) / (scale * len(pairs))
    half_width, p = _run_t_test(difference, [_compute_variance(differences, scale), *variances])
    return {
        "n": len(pairs),
        "first_correct": sum(first_counts.values()) / len(first),
        "second_correct": sum(second_counts.values()) / len(second),
        "only_first": sum(a * (len(second) - b) for a, b in pairs) / scale,
        "only_second": sum(b * (len(first) - a) for a, b in pairs) / scale,
        "difference": difference,
        "interval": [max(-1.0, difference - half_width), min(1.0, difference + half_width)],
        "p": p,
    }


def compare_paired(
    first: Sequence[GradedPrediction], second: Sequence[GradedPrediction]
) -> dict[str, Any]:
    """Return the answer accuracy of `first` minus `second`, with its interval and p-value."""
    second_correct_ids = {row.id for row in second if row.correct}
    pairs = Counter((row.correct, row.id in second_correct_ids) for row in first)
    both, only_first, only_second = pairs[True, True], pairs[True, False], pairs[False, True]
    return {
        "n": len(first),
        "first_correct": both + only_first,
        "second_correct": both + only_second,
        "only_first": only_first,
        "only_second": only_second,
        "difference": (only_first - only_second) / len(first),
        "interval": list(compute_paired_interval(both, only_first, only_second, len(first))),
        "p": compute_mcnemar_p(only_first, only_second),
    }


def format_gap(comparison: Mapping[str, Any]) -> list[str]:
    """Format both accuracies, their difference and its interval, in percentage points."""
    return [
        f"{100 * comparison['first_correct'] / comparison['n']:.1f}",
        f"{100 * comparison['second_correct'] / comparison['n']:.1f}",
        f"{100 * comparison['difference']:+.1f}",
        " to ".join(f"{100 * bound:+.1f}" for bound in comparison["interval"]),
    ]


def _count_correct_by_problem(seeds: Seeds) -> dict[str, int]:
    counts = Counter([row.id for rows in seeds for row in rows if row.verdict == "correct"])
    return {row.id: counts.get(row.id, 0) for row in seeds[0]}


def _are_unanimous(correct_counts: Collection[int], seeds: Seeds) -> bool:
    return set(correct_counts) <= {0, len(seeds)}


def _compute_seed_variance(seeds: Seeds) -> _Variance:
    correct_counts = [[row.verdict for row in rows].count("correct") for rows in seeds]
    return _compute_variance(correct_counts, len(seeds[0]))


def _compute_variance(numerators: Sequence[int], denominator: int) -> _Variance:
    """Return the variance of the mean of the fractions `numerators[i] / denominator`."""
    n = len(numerators)
    if n == 1:
        return _Variance(0.25, 1)  # the maximum variance of a proportion
    sum_of_squares = n * sum(x * x for x in numerators) - sum(numerators) ** 2
    return _Variance(sum_of_squares / (n * (n - 1) * denominator**2) / n, n - 1)


def _run_t_test(mean: float, variances: Sequence[_Variance]) -> tuple[float, float]:
    """Return the half-width of the 95% interval, and the two-sided p-value."""
    from scipy.special import stdtr, stdtrit  # slow to import

    if not (total := math.fsum(variance.value for variance in variances)):
        return 0.0, float(mean == 0)
    degrees_of_freedom = total**2 / math.fsum(value**2 / degrees for value, degrees in variances)
    standard_error = math.sqrt(total)
    half_width = float(stdtrit(degrees_of_freedom, 0.975)) * standard_error
    return half_width, 2 * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error))
