"""Cells of users' files: ids, lists, and numbers with either decimal separator."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import Any, Self

from mwp_harness._base.errors import UserError

# Not NFKC, which would turn 3² into 32.
HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def build_thousands_pattern(separator: str) -> str:
    """Return the regex of an integer grouped by `separator`: 12,500, but not the list 3,4,500.

    `separator` is a regex that matches one character. The result has no capturing group.
    """
    return (
        rf"[1-9](?<!\d\d)(?<!\d\.\d)(?<!\d{separator}\d)\d{{0,2}}"
        rf"(?:{separator}\d{{3}}){{1,20}}(?!{separator}?\d)"
    )


def split_worked_solution(text: str) -> tuple[str, str]:
    """Split `text` at its last `####` into (steps, answer). Without one, steps is empty."""
    steps, _, answer = text.rpartition("####")
    return steps.strip(), answer.strip()


# A full-width comma separates the items of a list.
_HALF_WIDTH_EXCEPT_COMMA = HALF_WIDTH | {ord("，"): ord("，")}
_GROUPED_BY_SPACE = build_thousands_pattern("['’ \xa0\u202f]")
_NUMERALS = {  # by decimal separator
    ".": re.compile(rf"(\d+|{_GROUPED_BY_SPACE}|{build_thousands_pattern(',')})(\.\d+)?"),
    ",": re.compile(rf"(\d+|{_GROUPED_BY_SPACE}|{build_thousands_pattern('[.]')})(,\d+)?"),
}
_SINGLE_VALUE = re.compile(
    r"(?P<prefix>[-+−]? ?(?:[A-Z][A-Za-z]{1,2}\.?)?[$£€¥￥]? ?-?)"
    r"(?P<numeral>\d[\d.,'’ \xa0\u202f]{1,60}\d)"
    r"(?P<suffix>[eE][-+]?\d+|(?! ?[xyz]\b)[^-+*^=\d]*)"
)
_UNAMBIGUOUS_DECIMAL = re.compile(r"\d+(\.\d\d?)?")
_NUMBER_PAIR = re.compile(r"[1-9]\d*,(?!0)\d+")
_DECIMAL = re.compile(r"(?<![\d.,])(\d+)([.,])(\d+)(?![.,]?\d)")
# A spreadsheet adds a recent year to a fraction. 2000/4/5 is an expression.
_YEAR, _MONTH, _DAY = r"20(?!00)[0-3]\d", r"(0?[1-9]|1[0-2])", r"([0-2]?\d|3[01])"
_CONVERTED_CELLS = {
    "a date; a spreadsheet has probably converted a fraction": re.compile(
        rf"{_MONTH}月{_DAY}日|[A-Z][a-z]{{2}}-\d\d|{_DAY}[./]{_DAY}[./]{_YEAR}"
        rf"|{_YEAR}(-{_MONTH}-|/{_MONTH}/){_DAY}( \d\d?:.*)?"
        rf"|{_DAY}(-|\. ?)(J[au][nl]|Feb|M[aä][ryi]|Mrz|Apr|Aug|Sep|O[ck]t|Nov|De[cz])(-\d\d)?"
    ),
    "a number that a spreadsheet has rounded": re.compile(r"-?\d[.,]\d{2,5}E\+(1[1-9]|[2-9]\d)"),
    "a spreadsheet's error value": re.compile(r"#(DIV/0!|NAME\?|VALUE!|REF!|NUM!)"),
}
_QUOTED_AS_TEXT = re.compile(r"""'([^']+)|="(.*)\"""")
_STRING_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""")


class Exact(str):
    """The digits of a value that its file stores as a number, so no locale applies to them."""

    __slots__ = ()


class InvalidCell(str):
    """A cell that is an error only if its column is read. `cause` completes that message."""

    __slots__ = ("cause",)
    cause: str

    def __new__(cls, text: str, cause: str) -> Self:
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


def parse_id(value: object, location: str) -> str:
    """Return `value` as an id. Spreadsheets and data frames write the id 35 as 35.0."""
    if isinstance(value, bool) or not isinstance(value, str | Real) or not str(value).strip():
        raise UserError(f"{location}: the id must be a text or a number, not {value!r:.40}.")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(value).translate(HALF_WIDTH).strip())


def parse_list_cell(cell: Any) -> Any:
    """Return the list that `cell` holds in JSON, Python or NumPy notation, or else `cell`."""
    if not (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]")):
        return cell
    try:
        return json.loads(cell, parse_int=Exact, parse_float=Exact)
    except (ValueError, RecursionError):
        # NumPy prints no commas, and Python would concatenate the adjacent strings.
        literal = _STRING_LITERAL.sub(lambda match: f"{match[1]}," if match[2] else match[1], cell)
    try:
        with warnings.catch_warnings(action="ignore"):  # of invalid escape sequences
            return list(ast.literal_eval(literal))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


class NumberFormat:
    """The decimal separator of a table, which is inferred from all of its `cells` on demand."""

    def __init__(self, delimiter: str | None, cells: Iterable[str]) -> None:
        self._delimiter, self._cells = delimiter, cells

    def normalize_cell(self, cell: str, location: str) -> str:
        """Return `cell` with a decimal point. Raise `UserError` if its value is ambiguous."""
        if _UNAMBIGUOUS_DECIMAL.fullmatch(cell) or isinstance(cell, Exact):
            return cell
        text = (cell if cell.isascii() else cell.translate(_HALF_WIDTH_EXCEPT_COMMA)).strip()
        for cause, pattern in _CONVERTED_CELLS.items():
            if pattern.fullmatch(text):
                raise UserError(
                    f"{location}: {cell!r} is {cause}. Format the column as text and enter it "
                    "again."
                )
        if quoted := _QUOTED_AS_TEXT.fullmatch(text):
            cell = text = quoted[1] or quoted[2]
        interpretations = _interpret_value(text)
        if len(interpretations) == 1:
            return interpretations.popitem()[1]
        if interpretations:
            return self._select_interpretation(text, interpretations, location)
        if "," in cell and not cell.startswith("[") and self._decimal_separator == ",":
            return _DECIMAL.sub(r"\1.\3", cell)
        return cell

    def _select_interpretation(
        self, cell: str, interpretations: dict[str, str], location: str
    ) -> str:
        if self._decimal_separator:
            return interpretations[self._decimal_separator]
        has_comma, is_round = "," in cell, re.search(r"00(?!\d)", cell)
        if not has_comma and (self._delimiter == "," or (self._delimiter != ";" and not is_round)):
            return cell
        separator, decimal = ("comma", interpretations[","]) if has_comma else ("point", cell)
        alternative = interpretations["." if has_comma else ","]
        if alternative == cell:
            meanings, spellings = "decimals or a list", f"{decimal} or [{cell.replace(',', ', ')}]"
        else:
            padded = _DECIMAL.sub(r"\g<0>0", decimal)
            meanings, spellings = "thousands or decimals", f"{alternative} or {padded}"
        raise UserError(
            f"{location}: the {separator} in {cell!r} may mark {meanings}, and no other cell "
            f"determines which. Write {spellings}."
        )

    @cached_property
    def _decimal_separator(self) -> str | None:
        """None if the cells do not determine it, or disagree."""
        certain: set[str] = set()
        probable: Counter[str] = Counter()
        for cell in {cell for cell in self._cells if "," in cell or "." in cell}:
            interpretations = _interpret_value(split_worked_solution(cell)[1])
            if len(interpretations) == 1:
                certain.update(interpretations)
            # In a sentence, a list or a system of equations, a comma has other uses.
            is_formula = not re.search(r"[^\W\d]{2}|\[|=.*=", split_worked_solution(cell)[1])
            for _, separator, decimals in _DECIMAL.findall(cell):
                if len(decimals) != 3 and (separator == "." or is_formula):
                    probable[separator] += 1
        if certain:
            return certain.pop() if len(certain) == 1 else None
        if self._delimiter == ";":  # which spreadsheets use where the comma is the separator
            return "," if probable[","] > 1 else None
        return "." if probable.keys() == {"."} else None


def _interpret_value(cell: str) -> dict[str, str]:
    """Map each decimal separator under which `cell` is one value to its normalized text."""
    match = _SINGLE_VALUE.fullmatch(cell)
    if not match or not re.search("[.,]", match["numeral"]):
        return {}
    prefix, numeral, suffix = match.groups()
    interpretations = {
        decimal: prefix + numeral.replace(thousands, "").replace(",", ".") + suffix
        for decimal, thousands in (".,", ",.")
        if _NUMERALS[decimal].fullmatch(numeral)
    }
    if "$" in prefix and "." in interpretations:
        return {".": interpretations["."]}
    if _NUMBER_PAIR.fullmatch(numeral) and not re.match(r" ?[%€]|[eE][-+]?\d", suffix):
        interpretations.setdefault(".", cell)  # 6,4 is a list where the separator is a point
    return interpretations
