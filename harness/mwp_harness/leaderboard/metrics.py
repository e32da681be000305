"""The accuracy metrics that tables show, averaged over seeds and formatted."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import fmean, stdev

from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.seeds import Seeds, are_samples, compute_interval

MISSING = "-"
METRICS: dict[str, Callable[[GradedPrediction], bool | None]] = {
    "answer": attrgetter("correct"),
    "equation": attrgetter("exact"),
    "equivalent": attrgetter("equivalent"),
    "lenient": attrgetter("lenient"),
}
"""Each gives None for a problem to which the metric does not apply."""
MISTAKE_PREFIX = "wrong_value: "


def compute_accuracies(seeds: Seeds, metric: str = "answer") -> list[float]:
    """Return each seed's accuracy, or an empty list if `metric` does not apply to some seed."""
    accuracies = []
    for rows in seeds:
        outcomes = list(map(METRICS[metric], rows))
        if not (problem_count := len(outcomes) - outcomes.count(None)):
            return []
        accuracies.append(outcomes.count(True) / problem_count)
    return accuracies


def has_metric(seeds: Seeds, metric: str) -> bool:
    return all(any(METRICS[metric](row) is not None for row in rows) for rows in seeds)


def convert_to_metric(seeds: Seeds, metric: str) -> Seeds:
    """Return the rows to which `metric` applies, with its outcome as their verdict."""
    if metric == "answer":
        return seeds
    return [
        [
            replace(row, verdict="correct" if outcome else "wrong_value")
            for row in rows
            if (outcome := METRICS[metric](row)) is not None
        ]
        for rows in seeds
    ]


def count_errors(rows: Iterable[GradedPrediction]) -> dict[str, int]:
    """Count the wrong rows by verdict, and those with `wrong_value` also by type of mistake."""
    counts = Counter[str]()
    for row in rows:
        if not row.correct:
            counts[row.verdict] += 1
        if row.mistake:
            counts[MISTAKE_PREFIX + row.mistake] += 1
    return counts


def sort_error_types(error_types: Iterable[str]) -> list[str]:
    """Return the distinct `error_types`: `wrong_value`, its subtypes, then the other verdicts."""
    return sorted(set(error_types), key=lambda name: (not name.startswith("wrong_value"), name))


def format_percent(fraction: float) -> str:
    # Rounded twice, so that the order of a summation cannot change the last digit.
    return f"{round(100 * fraction, 8):.1f}"


def format_mean(fractions: Sequence[float]) -> str:
    return format_percent(fmean(fractions)) if fractions else MISSING


def format_deviation(seeds: Seeds, fractions: Sequence[float]) -> str:
    """Return the standard deviation of `fractions`, one for each of `seeds`, in points."""
    if len(fractions) < 2 or are_samples(seeds):
        return MISSING
    return format_percent(stdev(fractions))


def format_interval(seeds: Seeds) -> str:
    """Return the 95% interval of the mean accuracy."""
    return "–".join(f"{100 * bound:.1f}" for bound in compute_interval(seeds))
