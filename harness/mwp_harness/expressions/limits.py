"""The failure reasons of an expression, and the size limits of its evaluation.

Work is bounded by size, never by a timeout, so a verdict is the same on any machine and thread.
"""

from fractions import Fraction
from typing import Literal

MAX_CHARACTERS = 5_000
MAX_NODES = 1_000
MAX_DEPTH = 200
MAX_DIGITS = 1_000
MAX_UNKNOWNS = 4
MAX_DEGREE = 12
MAX_COEFFICIENT_DIGITS = 200
MAX_TERM_PRODUCTS = 10_000

Reason = Literal[
    "wrong_value",
    "missing",
    "unparsable",
    "unknown_slot",
    "undefined",
    "no_solution",
    "underdetermined",
    "too_large",
    "program_failed",
    "program_not_run",
    "cut",
]


class ExpressionError(Exception):
    """An expression that has no value. `reason` is its verdict."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason: Reason = reason


def build_limit_error(quantity: str) -> ExpressionError:
    """Return the error for an expression that exceeds the limit on `quantity`."""
    return ExpressionError("too_large", f"past the limit on {quantity}")


def count_bits(value: Fraction) -> int:
    """Return the bit length of the larger of the numerator and the denominator."""
    return (abs(value.numerator) | value.denominator).bit_length()


def check_digits(value: Fraction, max_digits: int = MAX_DIGITS) -> Fraction:
    """Return `value`. Raise `ExpressionError` if it needs more than `max_digits` digits."""
    if count_bits(value) * 0.30103 > max_digits:
        raise build_limit_error("digits")
    return value
