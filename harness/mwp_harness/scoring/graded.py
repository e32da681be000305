"""A graded prediction, and the metrics of a sequence of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mwp_harness.scoring.predictions import Prediction
from mwp_harness.scoring.statistics import compute_wilson_interval


@dataclass(frozen=True, slots=True)
class GradedPrediction:
    """One line of a run's predictions; see schemas/prediction.v4.json."""

    id: str
    prediction: Prediction
    verdict: str
    exact: bool | None
    """None, like `equivalent`, without a gold equation or when all predictions are numbers."""
    equivalent: bool | None
    labels: dict[str, str]
    lenient: bool | None = None
    mistake: str | None = field(default=None, compare=False)
    """The error category of an expression whose verdict is `wrong_value`."""
    confidence: float | None = field(default=None, compare=False)
    """The probability that the solver assigned to its prediction."""
    sample: int | None = field(default=None, compare=False)
    """The index of this reply, if the problem has several."""

    @property
    def correct(self) -> bool:
        return self.verdict == "correct"


def count_metrics(rows: Sequence[GradedPrediction]) -> dict[str, Any]:
    """Return the count of each metric over `rows`, and the interval of answer accuracy."""
    correct_count = sum(row.correct for row in rows)
    metrics: dict[str, Any] = {
        "n": len(rows),
        "answer_correct": correct_count,
        "answer_interval": [
            round(bound, 6) for bound in compute_wilson_interval(correct_count, len(rows))
        ],
        "equation_correct": _count_true(row.exact for row in rows),
        "equivalent_correct": _count_true(row.equivalent for row in rows),
        "correct_not_equivalent": _count_true(
            None if row.equivalent is None else row.correct and not row.equivalent for row in rows
        ),
    }
    if 0 < (equation_count := sum(row.exact is not None for row in rows)) < len(rows):
        metrics["equation_n"] = equation_count
    if rows[0].lenient is not None:
        metrics["lenient_correct"] = _count_true(row.lenient for row in rows)
    return metrics


def compute_rate(metrics: Mapping[str, Any], key: str) -> float | None:
    """Return `metrics[key]` as a fraction of the problems that the metric applies to."""
    if metrics[key] is None:
        return None
    if key in ("equation_correct", "equivalent_correct"):
        return float(metrics[key] / metrics.get("equation_n", metrics["n"]))
    return float(metrics[key] / metrics["n"])


def _count_true(flags: Iterable[bool | None]) -> int | None:
    """Return the number of true flags, or None if all are None."""
    defined_flags = [flag for flag in flags if flag is not None]
    return sum(defined_flags) if defined_flags else None
