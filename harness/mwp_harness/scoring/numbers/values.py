"""Parsing of a gold or a prediction that is a value: `$1,250`, `3 1/2`, `7 figs`, `6, 4`."""

import re
from decimal import Decimal
from numbers import Integral, Rational, Real

from mwp_harness._base.cells import build_thousands_pattern
from mwp_harness.expressions.numerals import NUMERAL
from mwp_harness.scoring.numbers.notation import BOLD, BOX, normalize_notation
from mwp_harness.scoring.numbers.spellings import WORDED, normalize_numbers
from mwp_harness.scoring.predictions import Prediction, Stated

_EXPRESSION = re.compile(r"(?:[-+*/^().=%\d]|n\d|[xyz])*|[-+*/^=;] \S+ .*|.*[xyz].*=.*")
_NOT_A_UNIT = (
    r"[xyz]|B|bn|mn|mio|mil|trillion|lakh|crore|dozen|pi|π|squared|cubed|or|to|and|[ap]\.?m"
)
_VALUE = re.compile(
    rf"""\s* (?:(?:US|USD|RMB|EUR|CNY|Rs\.?)\ ?)? ([-+]?)\ ?((?:{NUMERAL.pattern})(?:\ %)?)
    (?: \ {{0,3}} \(? (?!(?:{_NOT_A_UNIT})\b) (?:[^\W\d_]|[°℃])+
        (?:[\ /](?!(?:{_NOT_A_UNIT})\b)[^\W\d_]+){{0,2}} \)? )? [.。]? \s*""",
    re.VERBOSE,
)
_SWISS_THOUSANDS = re.compile(build_thousands_pattern("['’]"))
_MAX_LENGTH = 200


def parse_values(text: str, question: str = "") -> tuple[str, ...] | None:
    """Return the plain numerals of a value or a list of values, or None for any other `text`."""
    if len(text) > _MAX_LENGTH:
        return None
    if text.startswith("[") and text.endswith("]"):  # In a list, no comma separates thousands.
        text = re.sub(r"['\"]", "", text[1:-1]).replace(",", ", ")
    text = _SWISS_THOUSANDS.sub(lambda match: re.sub("['’]", "", match[0]), text)
    normalized = re.sub(
        f"[{BOX}{BOLD}{WORDED}]", "", normalize_numbers(normalize_notation(text), question)
    )
    # 0,75 has a decimal comma. Only a table's other cells can confirm that.
    if re.search(r"(?<![\d.])0,\d|,0\d|\.\d{3},\d", normalized):
        return None
    matches = [_VALUE.fullmatch(part) for part in re.split(r"[,;]| and |和", normalized)]
    values = tuple(match[1].strip("+") + match[2].replace(" ", "") for match in matches if match)
    return values if len(values) == len(matches) else None


def normalize_prediction(value: object, question: str = "") -> Prediction:
    """Return `value`, a text or a Python or NumPy number, as a JSON-serializable prediction.

    Raises TypeError for any other type.
    """
    if isinstance(value, str):
        is_expression = _EXPRESSION.fullmatch(value[: _MAX_LENGTH + 1])
        if is_expression or not (values := parse_values(value, question)):
            return str(value)
        return Stated(values) if len(values) > 1 else values[0]
    if value is None or isinstance(value, Stated):
        return value
    if isinstance(value, Rational) and not isinstance(value, bool):
        if max(abs(int(value.numerator)), int(value.denominator)) > 10**1000:
            return "1e9999"  # graded too_large; Python refuses to format so many digits
        return int(value) if isinstance(value, Integral) else str(value)
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        # Use its decimal digits, because widening a float32 would add rounding noise.
        is_plain = isinstance(value, float) and abs(value) < float("inf")
        return float(value) if is_plain else str(value)
    if hasattr(value, "tolist"):  # an array or a tensor
        items = value.tolist()
        return normalize_prediction(
            items[0] if isinstance(items, list) and len(items) == 1 else items, question
        )
    if isinstance(value, list | tuple) and all(isinstance(t, str | Real) for t in value):
        return [str(token) for token in value]
    raise TypeError(type(value).__name__)
