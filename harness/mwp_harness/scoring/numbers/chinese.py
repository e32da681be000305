"""Chinese numerals, also mixed with digits: 三十, 四点五, 3万2千, 2万5000, 一亿二千万."""

import re
from decimal import Decimal
from functools import lru_cache

_DIGIT = "[零一二两三四五六七八九]"
_SMALL_UNIT = "(?:[十百]|千(?![米克瓦卡]))"
_WORDED_SECTION = rf"(?:{_DIGIT}|十)(?:{_DIGIT}|{_SMALL_UNIT})*(?:点{_DIGIT}+)?"
_DECIMAL = r"\d{1,30}(?:\.\d{1,30})?"
_MIXED_SECTION = rf"(?:{_DECIMAL}{_SMALL_UNIT}(?!分之))+(?:零?\d{{1,3}}(?![\d.]))?"
_SECTION = rf"(?:{_MIXED_SECTION}|{_DECIMAL}|{_WORDED_SECTION})"
CHINESE_NUMERAL = re.compile(
    rf"""(?=[\d零一二两三四五六七八九十百千]) (?<![第期周\d一二三四五六七八九十百千万]) (?<!\d\.)
    (?!四舍|五入|十分[^之钟]|[一二三四五六]年级|三角|四边)
    (?: (?:{_SECTION}\ ?(?:万亿|[万亿])(?:零|\ (?=\d{{4}}))?){{1,3}} {_SECTION}?
      | {_MIXED_SECTION} | [百千](?=分之) | (?<=分之)一
      # 一 is mostly part of a word. It is a number before a numeral, or a sentence's last word.
      | (?!一(?![十百千点零又]|分之|个半|(?![共样下些致起遍步定半])\w{{0,2}}(?:[。.\n]|$)))
        {_WORDED_SECTION} )""",
    re.VERBOSE,
)
_SCALES = {"万亿": 10**12, "亿": 10**8, "万": 10**4}
_SMALL_UNITS = {"千": 1000, "百": 100, "十": 10}


@lru_cache(maxsize=1024)
def parse_chinese_numeral(numeral: str) -> Decimal | None:
    """Return the value of a match of `CHINESE_NUMERAL`, or None if it is malformed."""
    try:
        return _parse_units(numeral.replace(" ", ""), _SCALES | _SMALL_UNITS)
    except (ValueError, KeyError, ArithmeticError):
        return None


def _parse_units(numeral: str, units: dict[str, int]) -> Decimal:
    """Split `numeral` at its largest unit, and parse both sides recursively."""
    for unit, factor in units.items():
        multiplier, separator, remainder = numeral.partition(unit)
        if separator:
            value = _parse_units(remainder or "0", units)
            if len(remainder) == 1 and remainder not in units:  # 2万5 abbreviates 2万5千
                value *= factor // 10
            return _parse_units(multiplier or "1", units) * factor + value
    digits = numeral.translate(str.maketrans("零一二两三四五六七八九点", "01223456789."))
    integer_part = numeral.partition("点")[0].lstrip("零")
    if len(integer_part) > 1 and not integer_part.isascii() and "零" not in integer_part:
        raise ValueError(f"{numeral} is an approximate number, such as 三四.")
    return Decimal(digits)
