"""The notations of one number: 12, 0.5, 25%, 1e-5, (3/5), 2(1/4), 2((1)/(4))."""

import re
from fractions import Fraction
from functools import lru_cache

from mwp_harness.expressions.limits import (
    MAX_DIGITS,
    ExpressionError,
    build_limit_error,
    check_digits,
)

DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
FRACTION = r"\(\s*\d+\s*/\s*\d+\s*\)"
MIXED = rf"\d+\s*(?:{FRACTION}|\(\(\d+\)/\(\d+\)\))"
NUMERAL = re.compile(rf"{MIXED}|{FRACTION}|\d+/\d+|{DECIMAL}%?")


@lru_cache(maxsize=1 << 16)
def parse_numeral(numeral: str) -> Fraction:
    """Return the exact value of a `NUMERAL`. Raise `ExpressionError` if it has none."""
    if len(numeral) > MAX_DIGITS:
        raise build_limit_error("digits")
    if "/" in numeral:
        *integer_part, numerator, denominator = map(int, re.findall(r"\d+", numeral))
        if denominator == 0:
            raise ExpressionError("undefined", "division by zero")
        return sum(integer_part) + Fraction(numerator, denominator)
    decimal = numeral.removesuffix("%")
    if abs(int(decimal.lower().partition("e")[2] or 0)) > MAX_DIGITS:
        raise build_limit_error("digits")
    return check_digits(Fraction(decimal) / (100 if numeral.endswith("%") else 1))


def format_decimal(value: Fraction) -> str | None:
    """Return the non-negative `value` in decimal notation, or None if that does not terminate."""
    decimal_count = value.denominator.bit_length()
    scaled, remainder = divmod(value.numerator * 10**decimal_count, value.denominator)
    if remainder:
        return None
    integer_part, fractional_part = divmod(scaled, 10**decimal_count)
    return (
        f"{integer_part}.{fractional_part:0{decimal_count}d}".rstrip("0").rstrip(".")
        if fractional_part
        else str(integer_part)
    )
