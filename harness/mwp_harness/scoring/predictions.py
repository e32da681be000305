"""The types of a prediction, its parsing into a tree, and its JSON form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, get_args

from mwp_harness._base.cells import HALF_WIDTH
from mwp_harness.expressions.limits import MAX_CHARACTERS, ExpressionError, check_digits
from mwp_harness.expressions.numerals import NUMERAL
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import Tree, fill_slots
from mwp_harness.problems.problem import Problem

Failure = Literal["program_failed", "program_not_run", "cut"]


@dataclass(frozen=True, slots=True)
class Stated:
    """The final answer of a reply. Only `values` is graded for answer accuracy."""

    values: tuple[str, ...]
    """One expression without unknowns for each answer; none where no answer was found."""
    equation: str | None = None
    """The reply's equation, if its value agrees. It counts only toward equation accuracy."""
    either: bool = False
    """The values were joined by "or"."""
    failure: Failure | None = None
    """Why there is no answer, if the reason is not that the reply has no number."""
    unmarked: bool = field(default=False, compare=False)
    """The values were selected from prose, without an answer marker."""

    def __str__(self) -> str:
        values = (" or " if self.either else ", ").join(self.values) or self.failure or "no answer"
        return f"{values}, from {self.equation}" if self.equation else values


Prediction = str | Sequence[str] | int | float | Fraction | Stated | None
"""Infix, prefix tokens, a bare number, a reply's answer, or None for no answer."""


def parse_prediction(prediction: Prediction, problem: Problem) -> Tree:
    """Return the tree of `prediction`, with its slots unfilled, or raise `ExpressionError`."""
    if prediction is None or (isinstance(prediction, str) and not prediction.strip()):
        raise ExpressionError("missing", "no prediction")
    if isinstance(prediction, Stated):
        if prediction.equation or len(prediction.values) == 1:
            return parse(prediction.equation or prediction.values[0], problem.fractions)
        raise ExpressionError("unparsable", f"the reply states {prediction}")
    if isinstance(prediction, str):
        return parse(prediction, problem.fractions)
    if isinstance(prediction, list | tuple):
        return parse(
            [token if isinstance(token, str) else _format_number(token) for token in prediction]
        )
    return parse([_format_number(prediction)])


def is_bare_number(prediction: Prediction) -> bool:
    """Return whether `prediction` is only a value, with no calculation or equation."""
    if isinstance(prediction, Stated):
        return prediction.equation is None
    if not isinstance(prediction, str):
        return isinstance(prediction, int | float | Fraction)
    compact = "".join(prediction[:MAX_CHARACTERS].translate(HALF_WIDTH).split())
    # Data frames write an undefined result as "nan" or "inf".
    return bool(_BARE_NUMBER.fullmatch(compact) or re.fullmatch("(?i)nan|-?inf(inity)?", compact))


def _format_number(number: object) -> str:
    if isinstance(number, bool) or not isinstance(number, int | float | Fraction):
        raise ExpressionError("unparsable", f"a {type(number).__name__} is no expression")
    return str(number if isinstance(number, float) else check_digits(Fraction(number)))


_BARE_NUMBER = re.compile(rf"[-+]?(?:{NUMERAL.pattern}|\(\(\d+\)/\(\d+\)\))")


def evaluate_prediction(prediction: Prediction, problem: Problem) -> list[Fraction]:
    """Return the values that answer accuracy grades, or raise `ExpressionError`."""
    if isinstance(prediction, Stated):
        if not prediction.values:
            raise ExpressionError(prediction.failure or "unparsable", "the reply states no answer")
        return [value for text in prediction.values for value in evaluate_prediction(text, problem)]
    if isinstance(prediction, str) and prediction.isdecimal() and len(prediction) < 20:
        return [Fraction(int(prediction))]
    return values_of(fill_slots(parse_prediction(prediction, problem), problem.values))


def prediction_to_json(prediction: Prediction) -> Any:
    """Return `prediction` as a JSON value."""
    if not isinstance(prediction, Stated):
        return prediction
    optional_fields = {
        key: getattr(prediction, key) for key in ("equation", "either", "failure", "unmarked")
    }
    return {
        "stated": list(prediction.values),
        **{key: value for key, value in optional_fields.items() if value},
    }


def is_stated_json(value: object) -> bool:
    """Return whether `value` is a `Stated` as `prediction_to_json` writes it."""
    return (
        isinstance(value, dict)
        and isinstance(values := value.get("stated"), list)
        and all(isinstance(text, str) for text in (*values, value.get("equation") or ""))
        and value.get("failure") in (None, *get_args(Failure))
    )


def prediction_from_json(value: Any) -> Prediction:
    """Return the prediction that `prediction_to_json` converted to `value`."""
    if isinstance(value, dict):
        optional_fields = value.get("equation"), value.get("either", False), value.get("failure")
        return Stated(tuple(value["stated"]), *optional_fields, value.get("unmarked", False))
    prediction: Prediction = value
    return prediction
