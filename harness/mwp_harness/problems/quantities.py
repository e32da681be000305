"""Quantity detection in Chinese text, both segmented and raw."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from fractions import Fraction

from mwp_harness._base.cells import HALF_WIDTH, build_thousands_pattern
from mwp_harness.expressions.numerals import parse_numeral
from mwp_harness.problems.problem import Problem, Quantity

Segmenter = Callable[[str], Iterable[str]]
"""Splits text that contains no quantity into words."""

_DIGITS = r"\d{1,200}"
_DENOMINATOR = r"0{0,9}[1-9]\d{0,200}"
_AT_WORD_START = re.compile(
    rf"(?<!\S)((?:{_DIGITS})?\({_DIGITS}/{_DENOMINATOR}\)|{_DIGITS}(?:\.{_DIGITS})?%?)"
)
_RAW_QUANTITY = re.compile(
    rf"""
      (?:{_DIGITS}\s?又?\s?)?\(\s?{_DIGITS}\s?/\s?{_DENOMINATOR}\s?\)    # (1/2), 3(1/2), ( 1 / 4 )
    | (?:{_DIGITS}\s?又\s?)?(?<!/)(?<!/\s){_DIGITS}\s?/\s?{_DENOMINATOR}  # 1/4 and 2 / 7,
      (?![\d/%]|\.\d|\s/)                                                # but no date
    | (?: {build_thousands_pattern(",")}                                 # 12,500, but not 3,4,5
        | {_DIGITS} )
      (?:\.{_DIGITS})?(?:\s?%)?
    """,
    re.VERBOSE,
)
# In Chinese text a full-width comma separates list items: 100，200 is two numbers.
_HALF_WIDTH_EXCEPT_COMMA = {
    wide: narrow for wide, narrow in HALF_WIDTH.items() if chr(narrow) != ","
}


def from_segmented(identifier: str, text: str, segmented: str) -> Problem:
    """Return the problem of `segmented` Chinese. Only a word's prefix can be a quantity."""
    return build_problem(identifier, text, _AT_WORD_START.split(segmented), str.split)


def parse_raw_chinese(identifier: str, text: str, segmenter: Segmenter) -> Problem:
    """Return the problem of raw `text`. Numbers may be full-width, grouped or contain spaces."""
    pieces: list[str] = []
    composed, end = unicodedata.normalize("NFC", text), 0
    for match in _RAW_QUANTITY.finditer(composed.translate(_HALF_WIDTH_EXCEPT_COMMA)):
        spelling = re.sub(r"[\s,]", "", match[0])
        if "/" in spelling:
            *integer_part, numerator, denominator = re.findall(r"\d+", spelling)
            spelling = f"{''.join(integer_part)}({numerator}/{denominator})"
        pieces += (composed[end : match.start()], spelling)
        end = match.end()
    return build_problem(identifier, text, [*pieces, composed[end:]], segmenter)


def build_problem(identifier: str, text: str, pieces: list[str], segmenter: Segmenter) -> Problem:
    """Return the problem whose `pieces` alternate between other text and a quantity."""
    tokens = list(segmenter(pieces[0]))
    quantities = []
    for index in range(1, len(pieces), 2):
        spelling = pieces[index]
        quantities.append(Quantity(spelling, _parse_signed_numeral(spelling), len(tokens)))
        tokens.append(spelling)
        tokens += segmenter(pieces[index + 1])
    # With interning, 200,000 problems share one copy of each word.
    return Problem(identifier, text, tuple(map(sys.intern, tokens)), tuple(quantities))


def _parse_signed_numeral(spelling: str) -> Fraction:
    return -parse_numeral(spelling[1:]) if spelling[0] == "-" else parse_numeral(spelling)
