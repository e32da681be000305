"""Random trees, and sympy as the plain reference for our algebra."""

import operator
from fractions import Fraction

import sympy
from hypothesis import strategies as st

from mwp_harness.expressions.tree import Number, Operation, Slot, Unknown, equations, unknowns

_OPERATORS = dict(
    zip("+-*/^", (operator.add, operator.sub, operator.mul, operator.truediv, pow), strict=True)
)
numbers = st.builds(Fraction, st.integers(0, 30), st.sampled_from([1, 1, 1, 2, 3, 10])).map(Number)
slots = st.integers(0, 12).map(Slot)
letters = st.sampled_from("xy").map(Unknown)


def trees(leaves, operators="+-*/", maximum=8):
    def build_operations(children):
        return st.builds(Operation, st.sampled_from(operators), children, children)

    return st.recursive(leaves, build_operations, max_leaves=maximum)


def to_sympy(tree):
    if isinstance(tree, Number):
        return sympy.Rational(tree.value.numerator, tree.value.denominator)
    if isinstance(tree, Unknown):
        return sympy.Symbol(tree.name)
    return _OPERATORS[tree.operator](to_sympy(tree.left), to_sympy(tree.right))


def solve_with_sympy(tree):
    """The real solutions, as sorted tuples of floats; None if there are infinitely many."""
    symbols = [sympy.Symbol(name) for name in unknowns(tree) or "x"]
    zeros = [to_sympy(equation.left) - to_sympy(equation.right) for equation in equations(tree)]
    if all(sympy.expand(zero) == 0 for zero in zeros):
        return None
    solutions = sympy.solve(zeros, symbols, dict=True)
    if any(len(point) < len(symbols) for point in solutions):
        return None
    points = [[complex(point[symbol].evalf(30)) for symbol in symbols] for point in solutions]
    return sorted(tuple(v.real for v in p) for p in points if all(abs(v.imag) < 1e-12 for v in p))
