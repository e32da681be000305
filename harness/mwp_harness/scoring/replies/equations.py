"""The equation of a reply, which is kept if its value agrees with the stated answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import islice

from mwp_harness.scoring.grading import covers_answers
from mwp_harness.scoring.numbers.formulas import UNKNOWN, evaluate_or_none, find_formulas
from mwp_harness.scoring.numbers.notation import normalize_notation
from mwp_harness.scoring.predictions import Stated
from mwp_harness.scoring.replies.candidates import Passage

_LABEL = re.compile(r"(?i)(?:方程组?|算式|列式|equations?)\s?[是为]?\s?:")
_MAX_EQUATION_COUNT = 6
_MAX_LINE_COUNT = 30


def attach_equation(stated: Stated, text: str) -> Stated:
    """Return `stated` with the last equation of `text` that has its values, if there is one."""
    values = [evaluate_or_none(expression) for expression in stated.values]
    if not values or None in values:
        return stated
    expected = [value for group in values for value in group or ()]
    for equation in islice(_find_equations(text), _MAX_EQUATION_COUNT):
        if (actual := evaluate_or_none(equation)) and _match_values(
            actual, expected, stated.values
        ):
            return replace(stated, equation=equation)
    return stated


def find_unsolved_equation(passage: Passage) -> str | None:
    """Return the equation or system that `passage` ends in, if it states no result."""
    formulas = [f for f in passage.formulas if f.equation or f in passage.candidates[-1:]]
    if not formulas or len((last := formulas[-1]).sides) != 2:
        return None
    if not UNKNOWN.search(last.equation or ""):
        return None
    # `7x-4 = 31` evaluates an expression that the question asks for.
    question = re.sub(r"[\s*]", "", normalize_notation(passage.question.text))
    left_side = re.escape(last.sides[0].replace("*", ""))
    if len(last.sides[0]) > 1 and re.search(rf"{left_side}(?!=?[-+/\d(xyz])", question):
        return None
    return next(_find_equations(passage.text), last.equation)


def _match_values(actual: list[Fraction], expected: list[Fraction], written: Sequence[str]) -> bool:
    """An answer with two or more decimal places may be the equation's value, rounded."""
    decimal_count = min(len(numeral.partition(".")[2]) for numeral in written)
    return covers_answers(actual, expected) or (
        decimal_count > 1
        and covers_answers([round(value, decimal_count) for value in actual], expected)
    )


def _find_equations(text: str) -> Iterator[str]:
    """Yield labelled equations first, then from the end. Adjacent ones may form a system."""
    lines = [line for line in text.split("\n") if line.strip()][-_MAX_LINE_COUNT:]
    labelled_indices = [index for index, line in enumerate(lines) if _LABEL.search(line)]

    @cache
    def parse_line(index: int) -> list[str]:
        equations = []
        for formula in find_formulas(lines[index]) if 0 <= index < len(lines) else ():
            if formula.equation:
                equations.append(formula.equation)
            elif index in labelled_indices and "/" in formula.sides[0]:
                equations.append(formula.sides[0])
        return equations

    for index in dict.fromkeys([*reversed(labelled_indices), *reversed(range(len(lines)))]):
        if equations := parse_line(index):
            for parts in (
                equations,
                parse_line(index - 1) + equations,
                equations + parse_line(index + 1),
            ):
                system = [part for part in parts if "=" in part]
                if 1 < len(system) == len(set(UNKNOWN.findall("".join(system)))):
                    yield ";".join(system)
            yield from reversed(equations)
