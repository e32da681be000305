"""The metrics of a score's JSON summary, averaged over the replies to each problem."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb
from statistics import fmean
from typing import Any

from mwp_harness.scoring.graded import GradedPrediction, count_metrics
from mwp_harness.scoring.predictions import Stated
from mwp_harness.scoring.statistics import compute_clustered_interval

Samples = Sequence[Sequence[GradedPrediction]]
"""For each sample index, the rows of the same problems in the same order."""


def compute_mean_metrics(samples: Samples) -> dict[str, Any]:
    """Return `count` averaged over `samples`, with an interval whose unit is the problem."""
    if len(samples) == 1:
        return count_metrics(samples[0])
    metrics = count_metrics([row for rows in samples for row in rows])
    interval = compute_clustered_interval(_count_correct_by_problem(samples), len(samples))
    metrics["answer_interval"] = [round(bound, 6) for bound in interval]
    return {
        key: _divide_count(value, samples) if isinstance(value, int) else value
        for key, value in metrics.items()
    }


def summarize_verdicts(samples: Samples) -> dict[str, Any]:
    """Return the mean counts of failures and mistakes, and the counts that follow from them."""
    rows = [row for rows in samples for row in rows]
    verdicts = Counter(row.verdict for row in rows)
    summary: dict[str, Any] = {
        "failures": _count_labels((row.verdict for row in rows if not row.correct), samples),
        "mistakes": _count_labels((row.mistake for row in rows if row.mistake), samples),
    }
    if verdicts["missing"]:
        summary["answered"] = _divide_count(len(rows) - verdicts["missing"], samples)
    if verdicts["program_not_run"]:
        upper_bound = verdicts["correct"] + verdicts["program_not_run"]
        summary["answer_upper_bound"] = _divide_count(upper_bound, samples)
    return summary


def count_unmarked(samples: Samples) -> dict[str, float]:
    """Return the mean count of replies graded without an answer marker, and of correct ones."""
    # The extractor returns a string only for an unsolved equation, which has no marker.
    rows = [
        row
        for rows in samples
        for row in rows
        if isinstance(row.prediction, str)
        or (isinstance(row.prediction, Stated) and row.prediction.unmarked)
    ]
    return {
        "n": _divide_count(len(rows), samples),
        "answer_correct": _divide_count(sum(row.correct for row in rows), samples),
    }


def summarize_samples(
    samples: Samples, majority_rows: Sequence[GradedPrediction]
) -> dict[str, Any]:
    """Return the mean and majority accuracy, and Chen et al.'s unbiased estimate of pass@j."""
    k = len(samples)
    correct_counts = _count_correct_by_problem(samples)
    return {
        "k": k,
        "mean": fmean(correct_counts) / k,
        "majority": fmean(row.correct for row in majority_rows),
        "pass": {
            str(j): fmean(1 - comb(k - c, j) / comb(k, j) for c in correct_counts)
            for j in (2**power for power in range(k.bit_length()))
        },
    }


def _count_correct_by_problem(samples: Samples) -> list[int]:
    return [sum(row.correct for row in rows) for rows in zip(*samples, strict=True)]


def _count_labels(labels: Iterable[str], samples: Samples) -> dict[str, float]:
    """Return each label's mean count, by descending count and then by name."""
    counts = sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0]))
    return {label: _divide_count(total, samples) for label, total in counts}


def _divide_count(total: int, samples: Samples) -> float:
    quotient, remainder = divmod(total, len(samples))
    return round(total / len(samples), 6) if remainder else quotient
