"""Majority voting over several predictions for one problem."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.grading import covers_answers
from mwp_harness.scoring.predictions import Prediction, evaluate_prediction


def vote(predictions: Sequence[Prediction], problem: Problem) -> Prediction:
    """Return the first prediction of the majority value. Of tied values, the first wins."""
    return _select_majority(predictions, _evaluate_predictions(predictions, problem))


def vote_unordered(predictions: Sequence[Prediction], problem: Problem) -> Prediction:
    """Return the majority prediction. The result does not depend on the order of `predictions`.

    A hash of the problem and the value breaks a tie, so each tied value is equally likely to win.
    """
    values = _evaluate_predictions(predictions, problem)

    def compute_sort_key(index: int) -> tuple[bytes, str]:
        digest = hashlib.sha256(ascii((problem.text, sorted(values[index]))).encode()).digest()
        return digest, repr(predictions[index])

    order = sorted(range(len(predictions)), key=compute_sort_key)
    return _select_majority([predictions[i] for i in order], [values[i] for i in order])


def group_by_value(values: Sequence[Sequence[Fraction]]) -> list[list[int]]:
    """Group the indices of `values` that the grader considers equal. Empty items are omitted."""
    groups: list[list[int]] = []
    for index, item in enumerate(values):
        if not item:
            continue
        for group in groups:
            first = values[group[0]]
            if first is item or (len(first) == len(item) and covers_answers(item, first)):
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def _evaluate_predictions(
    predictions: Sequence[Prediction], problem: Problem
) -> list[Sequence[Fraction]]:
    """Return each prediction's values, evaluating identical predictions once."""
    keys = list(map(repr, predictions))
    values: dict[str, Sequence[Fraction]] = dict.fromkeys(keys, ())
    for key, prediction in dict(zip(keys, predictions, strict=True)).items():
        with suppress(ExpressionError):
            values[key] = evaluate_prediction(prediction, problem)
    return [values[key] for key in keys]


def _select_majority(
    predictions: Sequence[Prediction], values: Sequence[Sequence[Fraction]]
) -> Prediction:
    return predictions[max(group_by_value(values), key=len, default=[0])[0]]
