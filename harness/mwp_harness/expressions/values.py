"""Evaluating expressions: exactly if the value is rational, otherwise to 60 digits."""

from collections.abc import Mapping
from decimal import Context, Decimal
from fractions import Fraction

from mwp_harness.expressions.limits import (
    MAX_DIGITS,
    ExpressionError,
    build_limit_error,
    check_digits,
    count_bits,
)
from mwp_harness.expressions.tree import Number, Operation, Tree, Unknown

PRECISION = 60
NEGLIGIBLE = Fraction(1, 10**40)
"""A relative difference below this is attributed to the rounding of irrational values."""


def evaluate(tree: Tree, point: Mapping[str, Fraction] | None = None) -> Fraction:
    """Return the value of a `tree` without slots or `=`, with its unknowns taken from `point`."""
    if isinstance(tree, Number):
        return tree.value
    if isinstance(tree, Operation):
        return apply_operator(
            tree.operator, evaluate(tree.left, point), evaluate(tree.right, point)
        )
    if point and isinstance(tree, Unknown):
        return point[tree.name]
    raise ExpressionError("underdetermined", "an unknown without an equation")


def apply_operator(operator: str, left: Fraction, right: Fraction) -> Fraction:
    """Return `left operator right`. Raise `ExpressionError` if it is undefined or too large."""
    if operator == "*":
        return check_digits(left * right)
    if operator == "+":
        return check_digits(left + right)
    if operator == "-":
        return check_digits(left - right)
    if operator == "^":
        return compute_power(left, right)
    if not right:
        raise ExpressionError("undefined", "division by zero")
    return check_digits(left / right)


def compute_power(base: Fraction, exponent: Fraction) -> Fraction:
    """Return the real value of `base ^ exponent`, or raise `ExpressionError`."""
    if not base:
        if exponent < 0:
            raise ExpressionError("undefined", "division by zero")
        return Fraction(exponent == 0)
    if base < 0:
        if exponent.denominator % 2 == 0:
            raise ExpressionError("undefined", "an even root of a negative number")
        return compute_power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
    if base == 1:
        return base
    if (count_bits(base) - 1) * abs(exponent) > 4 * MAX_DIGITS:
        raise build_limit_error("digits")
    if exponent.denominator == 1:
        return check_digits(base**exponent.numerator)
    numerator_root = _find_integer_root(base.numerator, exponent.denominator)
    denominator_root = _find_integer_root(base.denominator, exponent.denominator)
    if numerator_root and denominator_root:
        return check_digits(Fraction(numerator_root, denominator_root) ** exponent.numerator)
    return check_digits(
        Fraction(Context(PRECISION).power(_convert_to_decimal(base), _convert_to_decimal(exponent)))
    )


def compute_logarithm(value: Fraction, base: Fraction) -> Fraction:
    """Return the logarithm of `value` to `base`, both of which are positive."""
    context = Context(PRECISION + 5)
    divisor = context.ln(_convert_to_decimal(base))
    if not divisor:  # the base differs from 1 only past our precision
        raise build_limit_error("digits")
    return Fraction(Context(PRECISION - 5).divide(context.ln(_convert_to_decimal(value)), divisor))


def is_nearly_equal(first: Fraction, second: Fraction) -> bool:
    """Return whether the relative difference is at most `NEGLIGIBLE`."""
    return first == second or abs(first - second) <= NEGLIGIBLE * abs(first)


def _find_integer_root(number: int, degree: int) -> int | None:
    if degree >= number.bit_length():
        return 1 if number == 1 else None
    root: int = 1 << -(-number.bit_length() // degree)
    while (next_root := ((degree - 1) * root + number // root ** (degree - 1)) // degree) < root:
        root = next_root
    return root if root**degree == number else None


def _convert_to_decimal(value: Fraction) -> Decimal:
    return Context(PRECISION + 10).divide(value.numerator, value.denominator)
