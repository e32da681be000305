"""Numbers, calculations and equations in plain text."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.numerals import NUMERAL
from mwp_harness.expressions.parsing import parse_infix
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import fill_slots

_PI = "3.14159265358979323846"
_DECIMAL = r"(?:\d+(?:\.\d+)?|(?<![\w.)])\.\d+)(?:e[-+]?\d+)?"
_FORMULA = re.compile(
    rf"""(?=[-\d(√π.xyz]) (?: (?<![\w)%])-\s? )?
        (?: \( | √ | π | (?<![A-Za-z\d])(?<![A-Za-z]_){_DECIMAL} | (?<![A-Za-z])[xyz](?![A-Za-z]) )
        (?: \ ?[-+*/^=)%√π] | \( | (?<=[-+*/^=(√)])\ {{0,2}}(?:{_DECIMAL}|\()
          | \ ?(?<![A-Za-z])[xyz](?![A-Za-z]|-[a-z]{{2}}) | \ (?=\ +[-+*/^=]) ){{0,400}}""",
    re.VERBOSE | re.ASCII,
)
_X_AS_TIMES = re.compile(r"(?<=\d)\s?x\s?(?=\.?\d)")
_UNIT = re.compile(
    r"""\ {0,3} \(? (?:(?:more|fewer|additional|extra)\ (?!than))?
    (?!(?:and|or|respectively|maybe|perhaps|possibly)\b) ([a-zA-Z°]*[\u3400-\u9fff]{0,4})""",
    re.VERBOSE,
)
_SINGLE_NUMBER = re.compile(rf"-?(?:{NUMERAL.pattern})")
UNKNOWN = re.compile("[xyz]")


class Formula(NamedTuple):
    """A number or a chain of equalities such as `x = 80/4 = 20`. `unit` is the word after it."""

    start: int
    end: int
    sides: list[str]
    unit: str

    @property
    def value(self) -> Fraction | None:
        """The value of the last side."""
        values = evaluate_or_none(self.sides[-1])
        return values[0] if values else None

    @property
    def equation(self) -> str | None:
        """The calculation or the equation, without the result. None for `6` and for `x = 6`."""
        first, *rest = self.sides
        if UNKNOWN.search("".join(self.sides[:2])):
            is_solved = len(first) == len(rest) == 1 and _SINGLE_NUMBER.fullmatch(rest[0])
            return None if not rest or is_solved else f"{first}={rest[0]}"
        is_number = _SINGLE_NUMBER.fullmatch(first) and not (
            rest and re.fullmatch(r"\d+/\d+", first)
        )
        return None if is_number else first


def find_formulas(text: str) -> list[Formula]:
    """Return the formulas of normalized `text`, in order."""
    formulas = []
    for match in _FORMULA.finditer(_X_AS_TIMES.sub(lambda sign: sign[0].replace("x", "*"), text)):
        sides = [cleaned for side in match[0].split("=") if (cleaned := _clean_side(side))]
        if sides and sides != ["π"]:  # a π that is only mentioned is no number
            end = match.start() + len(match[0].rstrip("-+*/^=(√ "))
            unit = _UNIT.match(text, end)
            sides = [
                re.sub(r"(?<=[\d)])π", "*π", s).replace("π", _PI) if "π" in s else s for s in sides
            ]
            formulas.append(Formula(match.start(), end, sides, unit[1] if unit else ""))
    return formulas


@lru_cache(maxsize=1 << 14)
def evaluate_or_none(expression: str) -> list[Fraction] | None:
    """Return the values of an infix expression or equation, or None if it has none."""
    if expression.isdecimal() and len(expression) < 20:
        return [Fraction(int(expression))]
    try:
        return values_of(fill_slots(parse_infix(expression), ()))
    except ExpressionError:
        return None


def _clean_side(side: str) -> str:
    """Remove the operators and parentheses that belong to the surrounding sentence."""
    if (side := "".join(side.split()).rstrip("-+*/^(√")).isdecimal():
        return side
    while side.count(")") > side.count("("):
        side = side[: side.rindex(")")]
    while side.count("(") > side.count(")"):
        index = side.rindex("(") if not side.startswith("(") else 0
        side = side[:index] or side[1:]
    side = re.sub(r"√(\([^()]*\)|[\d.]+)", r"(\1^0.5)", side)
    side = re.sub(r"(?<=[xyz)])(?=\()|(?<=\d)(?=\((?!\d+/\d+\)))", "*", side)
    return side.strip("*/^").lstrip("+")
