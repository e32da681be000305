"""English text: tokenization and quantity detection."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from text_to_num import Token, find_numbers

from mwp_harness._base.cells import HALF_WIDTH, build_thousands_pattern
from mwp_harness.expressions.numerals import NUMERAL, format_decimal
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.quantities import Segmenter, build_problem

_WORD = re.compile(r"[^\W\d_]+(?=n't)|n't|'(?:s|re|ll|ve|d|m)\b|[^\W\d_]+(?:-[^\W\d_]+)*|\S")
_DIGITS, _DENOMINATOR = r"\d{1,200}", r"[1-9]\d{0,200}"
_QUANTITY = re.compile(
    rf"""
    (?=[-−–(.\d¼-¾⅐-⅞])                                                      # a fast rejection
    (?: (?<![^\s(\[=:]) (?<![\d%]\s) (?P<sign>[-−–]) (?P<money>[$£€]?) )?    # -4, -$6; not 3-9
    (?P<number>
        (?:{_DIGITS})?\(\s?{_DIGITS}\s?/\s?{_DENOMINATOR}\s?\)               # (1/2), 3(1/2)
      | (?<![\d/])(?:{_DIGITS}[ -])?{_DIGITS}\s?[/⁄]\s?{_DENOMINATOR}        # 3/4, 2 1/2,
        (?![\d/%]|\.\d)                                                      # but no date
      | (?:{_DIGITS}\s?)?[¼-¾⅐-⅞]
      | (?: (?: {build_thousands_pattern(",")} | {_DIGITS} )
            (?:\.{_DIGITS})?
          | (?<![\w.)])\.{_DIGITS} )                                         # $.75
        (?:\s?%|\s(?P<scale>hundred|thousand|million|billion)\b)?
    )
    """,
    re.VERBOSE,
)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_NUMBER_WORD = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand"
    "|[mb]illion|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_NUMBER_WORDS = re.compile(
    rf"\b(?=[zotfsenhmb][eniwhoul])(?:{_NUMBER_WORD})\b"  # their first letters, for speed
    rf"(?:(?:[ -]| and | point )(?:{_NUMBER_WORD})\b){{0,30}}",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\bnumber(\d{1,4})\b")
_TOKENIZATION_SPACE = re.compile(r" (?=[.,?!;:%)]|'(?:s|re|ll|ve|d|m)\b|n't)|(?<=[$(]) ")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.replace("’", "'"))


def read_english(identifier: str, text: str, cut: Segmenter = split_words) -> Problem:
    """Return the problem of raw English `text`, with each quantity spelled in plain digits."""
    normalized = (
        text if text.isascii() else unicodedata.normalize("NFC", text).translate(HALF_WIDTH)
    )
    pieces, end = [], 0
    for match in _QUANTITY.finditer(normalized):
        pieces += _split_at_number_words(normalized[end : match.start()] + (match["money"] or ""))
        sign = "-" if match["sign"] else ""
        pieces.append(sign + _normalize_quantity(match))
        end = match.end()
    pieces += _split_at_number_words(normalized[end:])
    return replace(build_problem(identifier, text, pieces, cut), prose=tuple(pieces[::2]))


def has_placeholders(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


def from_placeholders(identifier: str, text: str, numbers: Sequence[str]) -> Problem:
    """Return the problem of tokenized `text`, in which number0, number1, ... are `numbers`."""
    pieces = _PLACEHOLDER.split(text)
    if pieces[1::2] != [str(index) for index in range(len(numbers))]:
        raise ValueError(
            f"the text must name each of its {len(numbers)} numbers once, in order from number0, "
            f"but has {', '.join(f'number{index}' for index in pieces[1::2]) or 'none'}"
        )
    for number in numbers:
        if not NUMERAL.fullmatch(number.removeprefix("-")):
            raise ValueError(f"{number!r:.40} is not a number")
    pieces[1::2] = [re.sub(r"(?<=\d)\.0+$", "", number) for number in numbers]
    prose = tuple(_TOKENIZATION_SPACE.sub("", piece) for piece in pieces[::2])
    return replace(build_problem(identifier, "".join(pieces), pieces, str.split), prose=prose)


def convert_number_words(text: str, prefix: str = "") -> str:
    """Return `text` with each number word replaced by `prefix` and its digits."""
    pieces = _split_at_number_words(text)
    pieces[1::2] = [prefix + digits for digits in pieces[1::2]]
    return "".join(pieces)


def _normalize_quantity(match: re.Match[str]) -> str:
    spelling = match["number"]
    if spelling[-1].isnumeric() and not spelling[-1].isdecimal():  # 2½
        spelling = f"{spelling[:-1]} {unicodedata.normalize('NFKC', spelling[-1])}"
    if re.search("[/⁄]", spelling):
        *integer_part, numerator, denominator = re.findall(r"\d+", spelling)
        return f"{''.join(integer_part)}({numerator}/{denominator})"
    digits = re.sub(r"[\s,a-z]", "", spelling)
    if digits.startswith("."):
        digits = f"0{digits}"
    scaled = match["scale"] and format_decimal(Fraction(digits) * _SCALES[match["scale"]])
    return scaled or digits


class _Word(Token):  # type: ignore[misc]
    def __init__(self, word: str) -> None:
        self.word = word

    def text(self) -> str:
        return self.word


@cache
def _parse_number_word(word: str) -> str:
    return str(find_numbers([_Word(word)], "en", threshold=0)[0].text)


def _split_at_number_words(text: str) -> list[str]:
    """Return a list that alternates between other text and a number word's digits."""
    pieces: list[str] = []
    end = 0
    for run in _NUMBER_WORDS.finditer(text):
        if run[0].isalpha():  # the common case of one word
            pieces += (text[end : run.start()], _parse_number_word(run[0].lower()))
            end = run.end()
            continue
        words = list(re.finditer(r"\w+", run[0]))
        for number in find_numbers([_Word(word[0].lower()) for word in words], "en", threshold=0):
            pieces += (text[end : run.start() + words[number.start].start()], number.text)
            end = run.start() + words[number.end - 1].end()
    return [*pieces, text[end:]]
