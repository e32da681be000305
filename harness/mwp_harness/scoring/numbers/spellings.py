"""Rewriting each spelling of a number as one numeral: 3万2千, $70k, two-fifths, 4小时30分钟."""

import re
from decimal import Decimal
from functools import partial

from mwp_harness._base.cells import build_thousands_pattern
from mwp_harness.problems.english import convert_number_words
from mwp_harness.scoring.numbers.chinese import CHINESE_NUMERAL, parse_chinese_numeral
from mwp_harness.scoring.numbers.notation import apply_rules, compile_rule

WORDED = "\x06"
"""The prefix of a number that was written in words."""

_DECIMAL = r"(?<![\d.])(\d{1,30}(?:\.\d{1,30})?)"
_DENOMINATORS = (
    *("hal", "third", "(?:fourth|quarter)", "fifth", "sixth"),
    *("seventh", "eighth", "ninth", "tenth"),
)
_SCALE_EXPONENTS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "k": 3, "K": 3, "M": 6}
# A letter is a scale only if it is not the start of a name, such as M&Ms or K-cups.
_SCALED_NUMBER = re.compile(
    rf"{_DECIMAL}\s?(hundred|thousand|[mb]illion|[kKM](?! ?&|[-'’][a-zA-Z]| and M))(?![a-zA-Z])"
)
_TARGET_CHINESE_SCALE = re.compile("(?:多少|几)([万亿])")
_UNIT_PAIRS = [  # the larger unit, the smaller unit, and their ratio
    ("hours?|hrs?|h|个?小时|时", "minutes?|mins?|分钟?", 60),
    ("feet|foot|ft", "inches|inch", 12),
    ("minutes?|mins?|分钟?", "seconds?|秒", 60),
    ("dollars?", "cents?", 100),
    ("元", "角", 10),
    ("米", "厘米", 100),
    ("千米", "米", 1000),
    ("千克", "克", 1000),
    ("吨", "千克", 1000),
]
_COMPOUND_MEASURES = [
    (re.compile(rf"(\d+) ?({larger}),? ?(?:and |又|零)?(\d+) ?({smaller})"), ratio)
    for larger, smaller, ratio in _UNIT_PAIRS
]
_COMPOUND_MEASURE_CUE = re.compile(
    r"\d ?[hmfd个小时分元米千吨][a-z钟时小米克]{0,6},? ?(?:and |又|零)?\d"
)
_NUMBER_WORD_CUE = re.compile(
    r"(?i)\b(?:zero|one|two|twe|thir|three|fo[ur][rt]|fi[vf]|six|seven|eight|nine|ten\b|eleven)"
)
_PRONOUN_ONE = re.compile(
    r"(?i)(?:each|every|this|that|the|no|which) one\b|\bone(?= of\b| [a-z]+,? [a-z])(?! hundred"
    r"| thousand| million| and a| half| third| quarter| fourth| fifth)"
)
_WORDED_FRACTION = (
    rf"(\d+)[ -](?:{'|'.join(f'({word})' for word in _DENOMINATORS)})(?:f|ves|s)?\b(?![- ]grade)"
)
_MIXED_NUMBER = (
    r"(?<![\d./])(\d+)(?: {1,2}| and | ?\w{0,2}?又 *)\x06?(?:(\d+/\d+)(?!\.?\d)|\((\d+/\d+)\))"
)
_SEPARATOR_RULES = [
    compile_rule(",", build_thousands_pattern(","), lambda match: match[0].replace(",", "")),
    compile_rule(
        " ",
        rf"(?<![./]){build_thousands_pattern(' ')}(?!/)",
        lambda match: match[0].replace(" ", ""),
    ),
]
_SPELLING_RULES = [
    compile_rule(
        "分之",
        rf"(?<!\d)(\d+)分之\x06?{_DECIMAL}",
        lambda match: f"{match[2]}%" if match[1] == "100" else f"({match[2]}/{match[1]})",
    ),
    compile_rule("half|半", r"(?<=\d) ?(?:and (?:a|\x06?1)[ -]half|个半)", "(1/2)"),
    compile_rule("小时半", r"(?<=\d)个?小时半", "(1/2)小时"),
    compile_rule("half", r"^\W*(?:a )?half\W*$", "(1/2)"),
    compile_rule(
        "twice|once",
        r"(?<!at )\b(?:(twice)|once)(?=\**(?:[.!]|$| (?:in total|a day)))",
        lambda match: f"{WORDED}{2 if match[1] else 1} times",
    ),
    compile_rule(WORDED, _WORDED_FRACTION, lambda match: f"({match[1]}/{match.lastindex})"),
    compile_rule("/", _MIXED_NUMBER, r"\1(\2\3)"),
    compile_rule("cent", r"(?<=\d) *per ?cent\b", "%"),
    compile_rule(
        "egative|负|minus", r"(?:[Nn]egative |负|(?:^ ?|(?<=is ))minus )(\x06?)(?=\d)", r"\1-"
    ),
    compile_rule(  # a time of day
        ":",
        r":(?<=\d:)(?:00\b|(\d\d)(?= ?(?i:[ap]\.?m)))",
        lambda match: f"({match[1]}/60)" if match[1] else "",
    ),
    compile_rule(":", r":(?<=\d:)(?=\d)", "/"),  # a ratio
    compile_rule("±", r"±\s?([\d.]+)", r"\1, -\1"),
    compile_rule("^", r"\^\(?°\)?|(?<=[m米tns])\s{0,2}\^\(?[23]\)?"),  # the exponent of cm^2
]


def normalize_numbers(text: str, question: str = "") -> str:
    """Rewrite each number of `text` in digits.

    `3 million` becomes 3000000, unless `question` counts in millions.
    """
    text = apply_rules(_SEPARATOR_RULES, text)
    if not text.isascii():
        text = CHINESE_NUMERAL.sub(partial(_convert_chinese_numeral, question), text)
    if _NUMBER_WORD_CUE.search(text):
        text = convert_number_words(_PRONOUN_ONE.sub("", text), WORDED)
    text = _SCALED_NUMBER.sub(partial(_apply_scale, question), apply_rules(_SPELLING_RULES, text))
    if _COMPOUND_MEASURE_CUE.search(text):
        for pattern, ratio in _COMPOUND_MEASURES:
            text = pattern.sub(partial(_merge_units, question, ratio), text)
    return text


def _convert_chinese_numeral(question: str, match: re.Match[str]) -> str:
    numeral = match[0]
    if len(numeral) > 40 or (value := parse_chinese_numeral(numeral)) is None:
        return numeral
    unit = ""
    if scales := re.findall("[万亿]", numeral):
        if target_scales := _TARGET_CHINESE_SCALE.findall(question):
            unit = target_scales[-1]
        elif scales[0] in question:  # Data sets list such an answer in the problem's scale.
            unit = scales[0]
        value /= parse_chinese_numeral(f"1{unit}") or 1
    prefix = "" if numeral[0].isdecimal() else WORDED
    return f"{prefix}{value.normalize():f}{unit}"


def _apply_scale(question: str, match: re.Match[str]) -> str:
    number, scale = match.groups()
    if len(scale) > 1 and scale in question:
        return match[0]
    return f"{Decimal(number).scaleb(_SCALE_EXPONENTS[scale]):f}"


def _merge_units(question: str, ratio: int, match: re.Match[str]) -> str:
    """Express a compound measure in the smaller unit if `question` asks for it, else the larger."""
    larger_count, larger_unit, smaller_count, smaller_unit = match.groups()
    if re.search(f"(?:many |多少|几){smaller_unit[:3]}", question):
        return f"{int(larger_count[:30]) * ratio + int(smaller_count[:30])} {smaller_unit}"
    return f"{larger_count}({smaller_count}/{ratio}) {larger_unit}"
