"""Testing whether two trees are the same formula, by evaluation at seeded random points."""

from collections.abc import Collection, Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import permutations
from random import Random

from mwp_harness.expressions.limits import MAX_UNKNOWNS, ExpressionError
from mwp_harness.expressions.tree import Number, Operation, Tree, equations, is_equation, unknowns
from mwp_harness.expressions.values import apply_operator, evaluate, is_nearly_equal

REQUIRED_AGREEMENTS = 2
"""Different formulas agree at one random point with a probability of about their degree in 10⁶."""
MAX_TRIALS = 12
"""Points at which the gold has no value, as under a root, are skipped."""
_POINT_COUNT = 3

_Symbols = Mapping[Fraction, Fraction]


def is_equivalent(first: Tree, gold: Tree, quantities: Collection[Fraction]) -> bool:
    """Return whether `first` is `gold` in another form. Slots must be filled.

    Each of `quantities` other than 0 and 1 is a symbol, except in exponents. Equations may differ
    in order, in the names of the unknowns, and by a non-zero factor that contains no unknown.
    """
    if first == gold:
        return True
    as_systems = is_equation(first) or is_equation(gold)
    if as_systems and not _has_same_shape(first, gold):
        return False
    values = sorted(set(quantities) - {0, 1})
    agreement_count = 0
    for trial in range(MAX_TRIALS):
        symbols = {value: _sample_value(trial, index) for index, value in enumerate(values)}
        try:
            if as_systems:
                expected = _compute_residuals(gold, _list_unknowns(gold), symbols, trial)
            else:
                expected = [[_evaluate_symbolic(gold, symbols, {})]]
        except ExpressionError:
            continue
        if not _matches_residuals(first, expected, symbols, trial, as_systems):
            return False
        agreement_count += 1
        if agreement_count == REQUIRED_AGREEMENTS:
            break
    return agreement_count > 0


def _matches_residuals(
    tree: Tree, expected: list[list[Fraction]], symbols: _Symbols, trial: int, as_systems: bool
) -> bool:
    try:
        if not as_systems:
            return is_nearly_equal(_evaluate_symbolic(tree, symbols, {}), expected[0][0])
        return any(
            _match_equations(_compute_residuals(tree, names, symbols, trial), expected)
            for names in permutations(_list_unknowns(tree))
        )
    except ExpressionError:
        return False


def _has_same_shape(first: Tree, gold: Tree) -> bool:
    return (
        all(is_equation(tree) or not unknowns(tree) for tree in (first, gold))
        and len(equations(first)) == len(equations(gold))
        and len(_list_unknowns(first)) == len(_list_unknowns(gold)) <= MAX_UNKNOWNS
    )


def _list_unknowns(tree: Tree) -> list[str]:
    return unknowns(tree) if is_equation(tree) else ["x"]


def _compute_residuals(
    tree: Tree, names: Collection[str], symbols: _Symbols, trial: int
) -> list[list[Fraction]]:
    """Return, for each equation, left minus right at a few values of the unknowns."""
    points = [
        {name: _sample_value(trial, -1 - sample * MAX_UNKNOWNS - k) for k, name in enumerate(names)}
        for sample in range(_POINT_COUNT)
    ]
    return [
        [
            _evaluate_symbolic(equation.left, symbols, point)
            - _evaluate_symbolic(equation.right, symbols, point)
            for point in points
        ]
        for equation in equations(tree)
    ]


def _match_equations(actual: list[list[Fraction]], expected: list[list[Fraction]]) -> bool:
    unmatched = list(expected)
    for residuals in actual:
        match = next((other for other in unmatched if _are_proportional(residuals, other)), None)
        if match is None:
            return False
        unmatched.remove(match)
    return True


def _are_proportional(first: list[Fraction], second: list[Fraction]) -> bool:
    return bool(first[0]) == bool(second[0]) and all(
        is_nearly_equal(a * second[0], b * first[0]) for a, b in zip(first, second, strict=True)
    )


def _evaluate_symbolic(tree: Tree, symbols: _Symbols, point: Mapping[str, Fraction]) -> Fraction:
    if isinstance(tree, Number):
        return symbols.get(tree.value, tree.value)
    if not isinstance(tree, Operation):
        return evaluate(tree, point)
    left = _evaluate_symbolic(tree.left, symbols, point)
    if tree.operator != "^":
        return apply_operator(tree.operator, left, _evaluate_symbolic(tree.right, symbols, point))
    # An unknown exponent as large as our random values would exceed the limit on digits.
    scaled = {name: value / 10**6 for name, value in point.items()}
    return apply_operator("^", left, evaluate(tree.right, scaled))


@lru_cache(maxsize=4096)
def _sample_value(trial: int, index: int) -> Fraction:
    return Fraction(2 + int(Random(f"{trial} {index}").random() * 10**6))
