"""Parsing a gold answer as users write it: a number, `$1,250`, a list, a worked solution."""

import re
from collections.abc import Callable, Sequence

from mwp_harness._base.cells import Exact, split_worked_solution
from mwp_harness.scoring.numbers.formulas import evaluate_or_none
from mwp_harness.scoring.numbers.values import parse_values

_DECIMAL = re.compile(r"-?\d{1,200}(\.\d{1,200})?")
_AMBIGUITIES = {
    r"[$£€]?\([$£€]?[\d.,]+\)": "may be an accountant's negative number",
    r"\d+ ?[-–] ?\d+|\d+-\d+-\d+|\d+/\d+/(19|20)\d\d": "may be a range or a date",
    r"\d+:[0-5]\d(:\d\d)?.*": "may be a time or a ratio",
}


def parse_gold(
    gold: object,
    question: str = "",
    normalize_cell: Callable[[str], str] = str,
    *,
    is_expression: bool = False,
) -> tuple[str, ...]:
    """Return `gold` as the `listed_answers` of an `Example`. Raise ValueError if it is invalid.

    `question` tells whether `3 million` is 3 or 3000000. `normalize_cell` applies a table's
    decimal separator to one value. With `is_expression`, `100-15` is a difference, not a range.
    """
    if isinstance(gold, list | tuple):
        parts = list(map(str, gold))
    elif isinstance(gold, Exact):
        parts = [gold]
    else:
        answer = split_worked_solution("" if gold is None else str(gold))[1]
        if answer.startswith("[") and answer.endswith("]"):
            parts = [part.strip(" '\"") for part in re.split("[,;]", answer[1:-1])]
        else:
            parts = [normalize_cell(part.strip()) for part in re.split("[;；、]|, ", answer)]
    return tuple(
        value for part in parts or [""] for value in _parse_value(part, question, is_expression)
    )


def _parse_value(text: str, question: str, is_expression: bool) -> Sequence[str]:
    """An expression keeps its spelling, since the signature's hash depends on it."""
    if _DECIMAL.fullmatch(text):
        return [str(text)]
    causes = (cause for pattern, cause in _AMBIGUITIES.items() if re.fullmatch(pattern, text))
    cause = None if is_expression else next(causes, None)
    if text and not cause:
        for values in ([str(text)], parse_values(text, question)):
            if values and all(map(_is_constant, values)):
                return values
    raise ValueError(
        f"the answer {text[:60]!r} {cause or ('cannot be parsed' if text else 'is empty')}. "
        "Write a number, such as 7, -0.5, 3/4 or 25%, or several with ; between them."
    )


def _is_constant(expression: str) -> bool:
    right_side = expression.partition("=")[2] or expression
    return not re.search("[xyz]", right_side) and bool(evaluate_or_none(expression))
