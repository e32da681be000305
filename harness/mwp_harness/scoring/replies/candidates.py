"""Step 2: the numbers of a passage that could be its answer, and their features."""

import re
from bisect import bisect_right
from functools import cached_property

from mwp_harness.scoring.numbers.formulas import Formula, find_formulas
from mwp_harness.scoring.numbers.notation import (
    BOLD,
    BOX,
    apply_rules,
    compile_rule,
    normalize_notation,
)
from mwp_harness.scoring.numbers.spellings import WORDED, normalize_numbers
from mwp_harness.scoring.replies.qualifiers import (
    has_rejection_cue,
    is_bound,
    is_denied,
    is_operand,
)
from mwp_harness.scoring.replies.questions import Question

_CLEANUP_RULES = [
    # Calculator annotations, citations and subscripts.
    compile_rule("<<|[|_", r"<<[^<>\n]{0,200}>>|\[\d\](?<=[\w.] \[\d\])|_(?<=[a-z]_)\d"),
    # The numbers of list items and steps.
    compile_rule("\n", r"(?m)^([ #>\x04]*)(?:\d{1,2}[.)] +(?=\S)|[-*•] +)", r"\1"),
    compile_rule(
        "(|tep|步|问", r"\((?<![^\s:;,。]\()\d\)(?= ?[^\W\d])|(?:[Ss]tep ?|步骤)\d+|第\d+(?=[步问])"
    ),
    compile_rule("位小数|decimal", r"\d+(?= ?(?:位小数|decimal place))"),
    compile_rule(" times ", r"\x06?\d+ times (?=that|as )"),
    # In a box, `!` is a factorial.
    compile_rule("!", r"(?<=\d)!+(?= ?\x03)", "*n"),
    # Equality, across a line break or in words.
    compile_rule("=", r"=\s*\n\s*(?=[-\d(])", "= "),
    compile_rule("equal", r"(?<=[\d)]),? (?:which )?(?:equals|is equal to) ", "= "),
    compile_rule(
        " is |, or |comes to|gives|是|等于",
        r"((?:[*+^]|[\dxyz]-| [-/] ) ?[\d.]+\)?)"
        r"(?: *(?:is|comes to|gives|是|等于)|, (?:which is|or))(?= *-?\d)",
        r"\1= ",
    ),
]
# An explanation, or the value in another form. "(or 60)" is a second answer.
_PARENTHETICAL = re.compile(
    r"\((?!(?:or|maybe|perhaps|possibly|或|也许)[^\d()]{0,12}[\d.]+ ?[^\W\d]*\))"
    r"(?=[^()\n]*\d)(?=[^()\n]*(?:[a-w]{2}|[\u3400-\u9fff]))[^()\n\x02]*\)"
)
_DELIMITER = re.compile(f"[{BOX}{BOLD}{WORDED}]")
_SENTENCE_END = re.compile(r"[。!?\n]|\.(?:\s|$)")


class Passage:
    """A span of a reply, normalized, with its candidate answers."""

    def __init__(self, raw_text: str, question: Question, is_marked: bool) -> None:
        self.raw_text, self.question, self.is_marked = raw_text, question, is_marked
        text = normalize_numbers(normalize_notation(raw_text), question.text)
        text = apply_rules(_CLEANUP_RULES, text)
        main_text = _PARENTHETICAL.sub("", text)
        self._annotated_text = main_text if re.search(r"\d", main_text) else text
        self.text = _DELIMITER.sub(" ", self._annotated_text)
        self.formulas = find_formulas(self.text)
        self.rejected: list[Formula] = []
        """The numbers that the text denies, or gives only as a bound."""
        may_reject = has_rejection_cue(self.text)
        numbers = []
        for formula in filter(self._is_standalone, self.formulas):
            if may_reject and self._is_rejected(formula):
                self.rejected.append(formula)
            else:
                numbers.append(formula)
        # The 两 of 两车 is no candidate beside a number in digits that could be the answer.
        in_digits = [number for number in numbers if not self._is_incidental_word(number)]
        prefer_digits = len(in_digits) < len(numbers) and any(
            not self.is_input(number) or self.has_target_unit(number) for number in in_digits
        )
        self.candidates = in_digits if prefer_digits else numbers

    def find_spans(self, delimiters: str) -> list[list[Formula]]:
        """Return the candidates in each box, or in each bold span that is not a heading."""
        opening, closing = delimiters[0], delimiters[1]
        if opening not in self._annotated_text:
            return []
        matches = re.finditer(
            f"{opening}[^{delimiters}]*(?<!:){closing}(?!:)", self._annotated_text
        )
        spans = ([c for c in self.candidates if m.start() < c.end <= m.end()] for m in matches)
        return [span for span in spans if span]

    def find_sentence(self, formula: Formula) -> tuple[int, int]:
        """Return the start and end offsets of the sentence that contains `formula`."""
        index = bisect_right(self._sentence_offsets, formula.start)
        return self._sentence_offsets[index - 1], self._sentence_offsets[index]

    def is_input(self, formula: Formula) -> bool:
        """Return True if the problem has this number, and it is not a calculation's result."""
        return not self.is_result(formula) and (
            formula.sides[-1] in self.question.numerals or formula.value in self.question.values
        )

    def is_input_with_unit(self, formula: Formula) -> bool:
        """Return True if the problem has this number followed by the same unit."""
        return bool(formula.unit) and self.question.has_quantity(formula.sides[-1], formula.unit)

    def is_result(self, formula: Formula) -> bool:
        preceding = self.text[max(0, formula.start - 4) : formula.start]
        return len(formula.sides) > 1 or preceding.rstrip().endswith("=")

    def has_target_unit(self, formula: Formula) -> bool:
        target_unit = self.question.target_unit
        unit = formula.unit.lower()
        if unit.startswith(("个小", "个月")):
            unit = unit[1:]
        if target_unit == "%":
            return bool(re.search("[%/]", formula.sides[-1]))
        if target_unit == "$":
            return unit.startswith(("元", "dollar")) or formula.sides[-1] in self._money_amounts
        if unit.isascii():
            stems = [word.rstrip("s") for word in target_unit.split()]
            return bool(unit) and unit.rstrip("s") in stems
        if len(target_unit) > 2 and target_unit[:3] in self.text and len(unit) > 1:
            return unit.startswith(target_unit[:3])  # 只奶羊 differs from 只奶牛
        return target_unit.startswith(unit[: 2 if unit[0] in "千平立厘毫公" else 1])

    def _is_standalone(self, formula: Formula) -> bool:
        if is_operand(self.text, formula.start, formula.end, len(formula.sides) > 1):
            return False
        return formula.sides[-1].isdecimal() or formula.value is not None

    def _is_rejected(self, formula: Formula) -> bool:
        if len(formula.sides) > 1:
            return False
        span = self.text, formula.start, formula.end
        return is_denied(*span) or is_bound(*span, self.question.text)

    def _is_incidental_word(self, formula: Formula) -> bool:
        if self._annotated_text[formula.start - 1 : formula.start] != WORDED:
            return False
        return not (formula.unit.isascii() and self.has_target_unit(formula))

    @cached_property
    def _sentence_offsets(self) -> list[int]:
        return [
            0,
            *(match.end() for match in _SENTENCE_END.finditer(self.text)),
            len(self.text) + 1,
        ]

    @cached_property
    def _money_amounts(self) -> list[str]:
        return re.findall(r"[$£€] ?(\d+(?:\.\d+)?+)(?![\d$])", self.raw_text.replace(",", ""))
