"""New quantities, with the answer that the gold equation then gives.

A quantity keeps its kind, its spelling and roughly its size, and all keep their order. Each
intermediate value keeps its sign and its side of 1, and gains no decimal places.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import gcd, inf
from random import Random

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.numerals import format_decimal, parse_numeral
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import (
    Leaf,
    Number,
    Operation,
    Tree,
    is_equation,
    map_leaves,
    preorder,
)
from mwp_harness.expressions.values import apply_operator
from mwp_harness.probes._editing import EditableProblem, make_placeholder
from mwp_harness.probes._notes import build_tree_from_notes
from mwp_harness.probes._registry import Probe
from mwp_harness.problems.example import Example
from mwp_harness.scoring.grading import covers_answers

_MAX_ATTEMPTS = 60
_LIKELY_CONSTANTS = {3, 4, 7, 10, 12, 24, 60, 100, 1000}
_FACTORS = [Fraction(factor) for factor in ("1/2", "2/3", "3/4", "5/4", "4/3", "3/2", "2")]
# Answers that depend on more than the gold equation: on a pattern, digits, or an optimal choice.
_EXCLUDED_PROBLEMS = re.compile(
    r"(?i)规律|数列|…|\.\.\.|余数|位数|[个十百]位|小数点|最[大小多少]|倍数|公[因约]|质数|[奇偶]数|□|看成|看作|写成|错"
    r"|优惠|[买满].{1,6}[送减]|超过|超出|以[内上下]|星期[一二三四五六日天几]|三角形.*周长|等腰"
    r"|remainder|digit|consecutive|rounde?d?\b|nearest|cheaper|best|maximum|minimum|whichever"
)
_IDENTIFIER_CONTEXT = re.compile(
    r"(?i)(?:第|grade|chapter|level) ?@|@ ?(?:年 ?级|月 ?[份\W\d]|日|号|点|折|成|[:：]|[ap]\.?m\b"
    r"|o'clock|st\b|nd\b|rd\b|th\b)|[:：] ?@"
)


def change(example: Example, random: Random, language: str) -> Example | None:
    tree, editable = (
        example.tree or build_tree_from_notes(example),
        EditableProblem.from_problem(example.problem),
    )
    if tree is None or _EXCLUDED_PROBLEMS.search(example.problem.text):
        return None
    try:
        steps, solutions = _evaluate_steps(tree)
    except ExpressionError:
        return None
    # The index of each listed answer among the solutions.
    listed = [
        next((k for k, v in enumerate(solutions) if covers_answers([v], [a])), -1)
        for a in example.answers
    ]
    free = _find_free_quantities(example, tree, editable, steps)
    if not free or not listed or -1 in listed:
        return None
    quantity_values = example.problem.values
    for run_command in range(_MAX_ATTEMPTS):
        new_spellings = _sample_spellings(editable, free, random, run_command)
        new = {
            quantity_values[index]: parse_numeral(spelling)
            for index, spelling in new_spellings.items()
        }
        if not _preserves_order(quantity_values, new, example.problem.text):
            continue
        try:
            new_steps, new_solutions = _evaluate_steps(changed := _substitute_values(tree, new))
        except ExpressionError:
            continue
        if len(new_solutions) != len(solutions) or not all(map(_is_similar, steps, new_steps)):
            continue
        answers = [new_solutions[index] for index in listed]
        if not covers_answers(new_solutions, example.answers):
            return _rewrite_example(example, editable, new_spellings, changed, answers)
    return None


def _find_free_quantities(
    example: Example, tree: Tree, editable: EditableProblem, steps: Sequence[Fraction]
) -> list[int]:
    """Return the indices that may change: none if an unused quantity derives from the others."""
    quantity_values = example.problem.values
    uses = Counter(node.value for node in preorder(tree) if isinstance(node, Number))
    used, unused = (
        [v for v in quantity_values if v in uses],
        [v for v in quantity_values if v not in uses and v != 1],
    )
    derivable = {*steps, *(c for a, b in combinations(used, 2) for c in (a + b, abs(a - b), a * b))}
    # Without an equation, an unused number may have been used in a step that has no note.
    if any(value in derivable or not example.equation for value in unused):
        return []
    return [
        index
        for index, value in enumerate(quantity_values)
        if uses[value]
        and quantity_values.count(value) == 1
        and value > 0
        and value
        not in (1, 2, Fraction("3.14"), len(quantity_values) - 1)  # the last counts a list
        and not (value in _LIKELY_CONSTANTS and uses[value] > 1)
        and re.fullmatch(r"[\d.,/()%]+", editable.written[index])
        and not _IDENTIFIER_CONTEXT.search(
            editable.text.replace("@", "").replace(make_placeholder(index), "@")
        )
    ]


def _sample_spellings(
    editable: EditableProblem, free: Sequence[int], random: Random, run_command: int
) -> dict[int, str]:
    """Return new spellings by index. Odd attempts use one factor, to keep divisions exact.

    Early attempts change all `free` quantities, and later ones a random subset.
    """
    chosen = [index for index in free if run_command < _MAX_ATTEMPTS // 4 or random.random() < 0.6]
    common = _FACTORS[int(random.random() * len(_FACTORS))]
    return {
        index: _scale_spelling(
            editable.spellings[index],
            common if run_command % 2 else 2 ** random.uniform(-1, 1),
            random,
        )
        for index in chosen
    }


def _scale_spelling(spelling: str, factor: float | Fraction, random: Random) -> str:
    if fraction := re.fullmatch(r"(\d*)\((\d+)/(\d+)\)", spelling):
        denominator = max(2, int(fraction[3]) + int(random.random() * 3) - 1)
        numerator = max(1, round(int(fraction[2]) * factor))
        is_proper = gcd(numerator, denominator) == 1 and (numerator < denominator) == (
            int(fraction[2]) < int(fraction[3])
        )
        return f"{fraction[1]}({numerator}/{denominator})" if is_proper else spelling
    integer_part, _, decimal_part = spelling.removesuffix("%").partition(".")
    digits = int(integer_part + decimal_part)
    # A round number stays round, with two leading digits to choose.
    step = max(1, min(gcd(digits, 10**20), 10 ** (len(str(digits)) - 2)))
    step = 10 ** (len(str(step)) - 1) if step > 5 else 5 if digits % 5 == 0 and digits > 10 else 1
    drawn = str(max(1, round(digits * factor / step)) * step).zfill(len(decimal_part) + 1)
    if decimal_part and drawn[-1] == "0" != decimal_part[-1]:
        return spelling
    numeral = (
        f"{drawn[: -len(decimal_part)]}.{drawn[-len(decimal_part) :]}" if decimal_part else drawn
    )
    return f"{numeral}%" if "%" in spelling else numeral


def _preserves_order(
    quantity_values: Sequence[Fraction], new: Mapping[Fraction, Fraction], text: str
) -> bool:
    """Return True if `new` preserves the order of the values, of 1, and of 7 days and 24 hours."""
    bounds = {1}
    if re.search("week|周|星期", text):
        bounds.add(7)
    if re.search("hour|小时", text):
        bounds.add(24)
    ordered = [
        new.get(value, value) for value in sorted({*quantity_values, *map(Fraction, bounds)})
    ]
    return ordered == sorted(set(ordered))


def _evaluate_steps(tree: Tree) -> tuple[list[Fraction], list[Fraction]]:
    """Return the values of all subtrees without unknowns plus the solutions, and the solutions."""
    steps: list[Fraction] = []

    def evaluate_node(node: Tree) -> Fraction | None:
        if not isinstance(node, Operation):
            return node.value if isinstance(node, Number) else None
        left, right = evaluate_node(node.left), evaluate_node(node.right)
        if left is None or right is None or is_equation(node):
            return None
        steps.append(apply_operator(node.operator, left, right))
        return steps[-1]

    value = evaluate_node(tree)
    solutions = values_of(tree) if value is None else [value]
    return steps + solutions, solutions


def _is_similar(old: Fraction, new: Fraction) -> bool:
    if any(
        (old > threshold) != (new > threshold) or (old == threshold) != (new == threshold)
        for threshold in (0, 1)
    ):
        return False
    if _count_decimals(old) == inf:
        return new.denominator <= 4 * old.denominator
    return _count_decimals(new) <= _count_decimals(old)


def _count_decimals(value: Fraction) -> float:
    digits = "" if value.denominator == 1 else format_decimal(abs(value))
    return inf if digits is None else len(digits.partition(".")[2])


def _substitute_values(tree: Tree, new: Mapping[Fraction, Fraction]) -> Tree:
    def substitute_leaf(leaf: Leaf) -> Tree:
        return Number(new.get(leaf.value, leaf.value)) if isinstance(leaf, Number) else leaf

    return map_leaves(tree, substitute_leaf)


def _rewrite_example(
    example: Example,
    editable: EditableProblem,
    new_spellings: Mapping[int, str],
    tree: Tree,
    answers: Sequence[Fraction],
) -> Example:
    spellings, written = list(editable.spellings), list(editable.written)
    for index, spelling in new_spellings.items():
        spellings[index], old = spelling, written[index]
        plain = spelling if "(" in old else spelling.replace("(", " ").strip(" )")
        written[index] = re.sub(r"^\d+", lambda m: f"{int(m[0]):,}", plain) if "," in old else plain
    problem = editable._replace(spellings=spellings, written=written).to_problem(example.problem.id)
    equation = to_infix(tree, problem.fractions) if example.equation else ""
    listed = tuple(format_decimal(answer) if answer >= 0 else None for answer in answers)
    answer_texts = tuple(a or str(b) for a, b in zip(listed, answers, strict=True))
    return replace(
        example, problem=problem, equation=equation, listed_answers=answer_texts, solution=""
    )


PROBE = Probe(
    name="numbers",
    version=1,
    change=change,
    needs="a gold equation, or calculator notes, that gives the answer from the text's numbers",
)
