"""Rewriting LaTeX, markdown and Unicode symbols into the plain notation of the parser."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from mwp_harness._base.cells import HALF_WIDTH

BOX, BOLD = "\x02\x03", "\x04\x05"
"""The opening and closing delimiters of a box and of bold text, in normalized text."""


class Rule(NamedTuple):
    """A substitution that is tried only if the text contains one of `cues`, a cheaper test."""

    cues: list[str]
    pattern: re.Pattern[str]
    replacement: str | Callable[[re.Match[str]], str]


def compile_rule(
    cues: str, pattern: str, replacement: str | Callable[[re.Match[str]], str] = ""
) -> Rule:
    return Rule(cues.split("|"), re.compile(pattern), replacement)


_SYMBOLS = HALF_WIDTH | str.maketrans(
    {"，": ", ", "、": ", ", "×": "*", "·": "*", "⋅": "*", "÷": "/", "⁄": "/", "≈": "="}
    | dict.fromkeys("−–﹣", "-")
    | dict.fromkeys("\xa0\u2009\u202f", " ")
    | dict.fromkeys("$£€¥￥`\r\x06" + BOX + BOLD, "")
    | {"²": "^2", "³": "^3", "～": "~", "—": " - ", "∶": ":"}
    | {c: f" {unicodedata.normalize('NFKC', c).replace('⁄', '/')}" for c in "¼½¾⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
)
_GROUP, _ARGUMENT = r"\s?\{([^{}]{0,500})\}", r"\s?(\{[^{}]{0,500}\}|\d|π)"
_COMMANDS = (
    dict.fromkeys(("left", "right", "displaystyle", "!"), "")
    | dict.fromkeys(("quad", "qquad", *"()[],;: "), " ")
    | {"times": "*", "cdot": "*", "div": "/", "approx": "=", "pi": "π", "%": "%", "sim": "~"}
    | {"pm": "±", "circ": "°", "\\": "\n", "fbox": "\\boxed", "framebox": "\\boxed"}
)


def _convert_fraction(match: re.Match[str]) -> str:
    numerator, denominator = (part.strip("{ }") for part in match.groups())
    return (
        f"({numerator}/{denominator})"
        if (numerator + denominator).isdecimal()
        else f"(({numerator})/({denominator}))"
    )


_LATEX_RULES = [
    compile_rule(r",}|\!|\,", r"(?<=\d)(?:\{,\}|,\\!|\\,)\s?(?=\d{3}(?!\d))"),
    compile_rule("sqrt(", r"\\sqrt(?=\()", "√"),
    compile_rule(
        r"\begin|\end|color|&", r"\\(?:begin|end|(?:text)?color)\{\w+\*?\}(?:\{[lcr]+\})?|&", " "
    ),
    compile_rule("\\", r"\\([a-zA-Z]+|.)", lambda match: _COMMANDS.get(match[1], match[0])),
    compile_rule("\\", r"\\(?![a-zA-Z])"),
]
_BRACE_RULES = [
    compile_rule("\\", r"\\(?:text|math|operatorname|mbox)[a-z]{0,6}" + _GROUP, r" \1 "),
    compile_rule("frac", r"\\[dtc]?frac" + _ARGUMENT * 2, _convert_fraction),
    compile_rule("sqrt", r"\\sqrt\[(\d)\]" + _GROUP, r"((\2)^(1/\1))"),
    compile_rule("sqrt", r"\\sqrt" + _ARGUMENT, lambda match: f"√({match[1].strip('{}')})"),
    compile_rule("_|^", r"([_^])" + _GROUP, lambda m: f"^({m[2]})" if m[1] == "^" else f"_{m[2]}"),
    compile_rule("boxed", rf"\\boxed(?:{_GROUP}|\s+([^\s{{]+))", rf"{BOX[0]}\1\2{BOX[1]}"),
    compile_rule("{", r"\{(?<![\w}^]\{)(?<![a-z}^] \{)([^{}]{0,500})\}", r"\1"),
]
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*(?![\d(])|(?<![\d)\s])\*\*|\*\*(?!\s?[\d(])")


def normalize_notation(text: str) -> str:
    """Return `text` in plain notation, with `BOX` and `BOLD` delimiters."""
    text = text.translate(_SYMBOLS)
    if "\\" in text or "{,}" in text:
        text = apply_rules(_LATEX_RULES, text)
        for _ in range(8):  # from the innermost braces outwards
            text, previous_text = apply_rules(_BRACE_RULES, text), text
            if text == previous_text or "{" not in text:
                break
    if "**" in text:
        text = _BOLD.sub(lambda m: m[1].join(BOLD) if m[1] else "", text).replace("**", "^")
    return text


def apply_rules(rules: list[Rule], text: str) -> str:
    for cues, pattern, replacement in rules:
        if any(map(text.__contains__, cues)):
            text = pattern.sub(replacement, text)
    return text
