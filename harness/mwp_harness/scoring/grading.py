"""The grader: the verdict on a prediction for an example."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from mwp_harness.expressions.equivalence import is_equivalent
from mwp_harness.expressions.limits import ExpressionError, Reason
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import Tree, fill_slots
from mwp_harness.problems.example import Example
from mwp_harness.scoring.predictions import (
    Prediction,
    Stated,
    evaluate_prediction,
    parse_prediction,
)

GRADER_VERSION = 1
"""Part of every signature. Increment it if the verdict on a parsable prediction may change."""


Outcome = Literal["correct"] | Reason

_ASKS_PERCENT = re.compile(r"(?i)percent|probab|chance|likel|\brate\b|\b(what|in) %")
_ABSOLUTE_TOLERANCE = Fraction(1, 10_000)
_RELATIVE_TOLERANCE = Fraction(1, 100)
_LENIENT_TOLERANCE = Fraction(1, 10)


@dataclass(frozen=True, slots=True)
class Verdict:
    answer: Outcome
    exact: bool = False
    equivalent: bool = False
    lenient: bool = False
    """The tree equals the gold's, or every value is within 0.1 of a gold equation's value."""


def grade(prediction: Prediction, example: Example) -> Verdict:
    """Return the verdict on the answer and on the equation of `prediction`."""
    if isinstance(prediction, Stated):
        answer, values = _grade_stated(prediction, example)
        expression = prediction.equation or (prediction.values[0] if len(values) == 1 else None)
        equation_verdict = grade(expression if example.equation else None, example)
        return Verdict(
            answer,
            equation_verdict.exact,
            equation_verdict.equivalent,
            _is_lenient(values, example),
        )
    try:
        tree = fill_slots(parse_prediction(prediction, example.problem), example.problem.values)
    except ExpressionError as error:
        return Verdict(error.reason)
    answer, values = _grade_tree(tree, example)
    gold = example.tree
    if tree == gold:
        return Verdict(answer, exact=True, equivalent=True, lenient=True)
    if gold is None or answer == "too_large":
        return Verdict(answer)
    equivalent = is_equivalent(tree, gold, example.problem.values)
    return Verdict(answer, equivalent=equivalent, lenient=_is_lenient(values, example))


def answer_is_correct(prediction: Prediction, example: Example) -> bool:
    """Return True if `prediction` has the answer of `example`."""
    return grade_answer(prediction, example) == "correct"


def grade_answer(prediction: Prediction, example: Example) -> Outcome:
    """Return the `answer` of `grade`, without comparing equations."""
    if isinstance(prediction, Stated):
        return _grade_stated(prediction, example)[0]
    try:
        values = evaluate_prediction(prediction, example.problem)
    except ExpressionError as error:
        return error.reason
    return "correct" if _match_answers(values, example) else "wrong_value"


def is_gold_correct(example: Example) -> bool:
    """Return True if the gold equation evaluates to the listed answers."""
    return covers_answers(example.gold_values, example.answers)


def _grade_tree(tree: Tree, example: Example) -> tuple[Outcome, list[Fraction]]:
    try:
        values = values_of(tree)
    except ExpressionError as error:
        return error.reason, []
    return "correct" if _match_answers(values, example) else "wrong_value", values


def _grade_stated(stated: Stated, example: Example) -> tuple[Outcome, list[Fraction]]:
    try:
        values = evaluate_prediction(stated, example.problem)
    except ExpressionError as error:
        return error.reason, []
    if stated.either and len(values) > len(example.answers):  # a hedge
        return "wrong_value", values
    if _match_answers(values, example):
        return "correct", values
    interpretations = [sorted(set(values))] if len(values) > 1 else []  # "5 figs and 5 nuts" is 5
    if all(value.endswith("%") for value in stated.values) and _ASKS_PERCENT.search(
        example.problem.text
    ):
        interpretations.append([100 * value for value in values])  # English sets list 20 for 20%
    is_correct = any(_match_answers(candidate, example) for candidate in interpretations)
    return "correct" if is_correct else "wrong_value", values


def _match_answers(values: Sequence[Fraction], example: Example) -> bool:
    # Without a bound on their count, a product of many guesses would pass.
    is_within_count = len(values) <= len(example.answers) or len(values) <= len(example.gold_values)
    return is_within_count and covers_answers(values, example.answers)


def _is_lenient(values: Sequence[Fraction], example: Example) -> bool:
    gold = example.gold_values
    return bool(values) and all(any(abs(v - g) <= _LENIENT_TOLERANCE for g in gold) for v in values)


def covers_answers(values: Sequence[Fraction], answers: Sequence[Fraction]) -> bool:
    """Return True if each of `answers` is close to a distinct one of `values`."""
    if answers and tuple(values) == tuple(answers):
        return True
    unused = sorted(values)
    for answer in sorted(answers):  # in this order the lowest close value is always a best choice
        match = next((value for value in unused if _is_close(value, answer)), None)
        if match is None:
            return False
        unused.remove(match)
    return bool(answers)


def _is_close(value: Fraction, gold: Fraction) -> bool:
    if value == gold:
        return True
    error = abs(value - gold)
    return error < _ABSOLUTE_TOLERANCE and (not gold or error <= _RELATIVE_TOLERANCE * abs(gold))
