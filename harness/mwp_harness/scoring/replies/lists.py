"""The numbers adjacent to the selected one: more answers, another form of it, a range, a hedge."""

import re
from fractions import Fraction
from itertools import pairwise

from mwp_harness.scoring.numbers.formulas import Formula
from mwp_harness.scoring.numbers.notation import BOX
from mwp_harness.scoring.predictions import Stated
from mwp_harness.scoring.replies.candidates import Passage

_HEDGE = (
    r"(?:maybe|perhaps|possibly|probably|(?:it\s)?(?:could|might|may)\s(?:also\s)?be|也许|也?可能)"
)
_DISJUNCTION = re.compile(rf"(?i)\bor\b|或|还是|{_HEDGE}")
_SEPARATOR = re.compile(
    rf"""(?ix) (?:\ {{0,3}}(?:[a-z°]{{1,12}}|[\u3400-\u9fff]{{1,4}})(?:/\w{{1,4}})?)?? [\s)]*
    (?: [,;]\s*(?:and)? | \band\b | [和与及] | \n
      | [,;.。]?[\s(]* (?: (?:\bor\b|或者?|还是),?\ ?(?:else|{_HEDGE})? | (?:but\ )?{_HEDGE} ) 是? )
    \s* (?:[a-z]\s?=\s*)?"""
)
_RANGE = re.compile(r"\d+(\.\d+)?%?-\d+(\.\d+)?%?")
_EQUATION_LABEL = re.compile("=|式|程|quation")


def build_stated_answer(passage: Passage, answer: Formula) -> Stated:
    """Return `answer` with the values that are listed beside it. A range states no value."""
    text = passage.text
    is_equation = _EQUATION_LABEL.search(text, max(0, answer.start - 12), answer.start)
    if _RANGE.fullmatch("=".join(answer.sides)) and not is_equation:
        return Stated(())
    candidates = passage.candidates
    first = last = candidates.index(answer)
    if any(_is_range(text, *pair) for pair in pairwise(candidates[max(0, first - 1) : last + 2])):
        return Stated(())
    while first > 0 and _are_listed_together(passage, *candidates[first - 1 : first + 1]):
        first -= 1
    while last + 1 < len(candidates) and _are_listed_together(
        passage, *candidates[last : last + 2]
    ):
        last += 1
    answers = candidates[first : last + 1]
    is_disjunction = bool(_DISJUNCTION.search(text[answers[0].end : answers[-1].start]))
    if is_disjunction:
        answers = _merge_equivalent_forms(passage, answers)
    elif len(answers) == 1 < len(passage.candidates) and passage.question.may_have_several_answers:
        answers = _find_parallel_answers(passage, answer) or answers
    values = tuple(formula.sides[-1] for formula in answers)
    return Stated(values, either=is_disjunction and len(values) > 1)


def _is_range(text: str, low: Formula, high: Formula) -> bool:
    before, between = text[: low.start], text[low.end : high.start].strip()
    if between == "and":
        return before.endswith("between ")
    return between in ("~", "to", "至", "到") and not before.endswith(("from ", "从"))


def _are_listed_together(passage: Passage, first: Formula, second: Formula) -> bool:
    """`18, and 2 are left over` and `72, 72-24=48` are not lists."""
    between = passage.text[first.end : second.start]
    if between.isspace() and not (first.equation or second.equation):
        boxed = [formula for span in passage.find_spans(BOX) for formula in span]
        if "\n" not in between or (first in boxed and second in boxed):
            return passage.is_marked or len(passage.candidates) == len(passage.text.split())
    if not _SEPARATOR.fullmatch(between):
        return False
    if _DISJUNCTION.search(between):
        return True
    unknowns = {f.sides[0] for f in (first, second) if len(f.sides) > 1 and not f.equation}
    if len(unknowns) == 2:  # x = 6, y = 4
        return passage.is_marked or passage.question.may_have_several_answers
    have_same_unit = first.unit[:1] == second.unit[:1] or not second.unit or "," not in between
    is_calculation = second.equation and len(second.sides) > 1
    return passage.is_marked and have_same_unit and "\n" not in between and not is_calculation


def _merge_equivalent_forms(passage: Passage, forms: list[Formula]) -> list[Formula]:
    """`3/4 or 75%`, and `270 minutes or 4.5 hours`, each state one answer."""
    values = sorted(form.value or Fraction() for form in forms)
    low, high = values[0], values[-1]
    in_target_unit = list(filter(passage.has_target_unit, forms))
    have_units = all(f in in_target_unit or f.unit or "%" in f.sides[-1] for f in forms)
    if len(in_target_unit) == 1 and (low == high or have_units):
        return in_target_unit
    units = {form.unit.rstrip("s") for form in forms} - {""}
    has_converted_form = passage.question.target_unit != "$" and units and not in_target_unit
    if len(units) == len(forms) or (has_converted_form and not forms[0].unit):
        return forms[:1]
    exact = max(forms, key=lambda form: "/" in form.sides[-1])
    is_rounded = "/" in exact.sides[-1] and 50 * (high - low) < min(abs(low), Fraction(1, 2))
    return [exact] if low == high or is_rounded else forms


def _find_parallel_answers(passage: Passage, answer: Formula) -> list[Formula]:
    """Return the answers of adjacent boxes, or of parallel clauses such as 甲有6个，乙有4个."""
    if len(boxes := passage.find_spans(BOX)) > 1:
        return list({box[-1].value: box[-1] for box in boxes}.values())
    text, asks_list, nearby = passage.text, passage.question.asks_list, passage.candidates
    if not passage.is_marked:  # Only the answer's own sentence counts.
        start, _ = passage.find_sentence(answer)
        nearby = [c for c in nearby if asks_list and start <= c.start <= answer.start + 30]
    new = [candidate for candidate in nearby if not passage.is_input(candidate)]
    answers = new if len(new) > 1 or not asks_list else nearby
    are_separated = all(
        re.search(r"[,;\n]| and ", text[first.end : second.start])
        for first, second in pairwise(answers)
    )
    have_same_unit = answer.unit and {formula.unit[:1] for formula in answers} == {answer.unit[0]}
    return answers if answer in answers and are_separated and have_same_unit else []
