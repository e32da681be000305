from fractions import Fraction

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.solving import solve, values_of
from support.algebra import numbers, solve_with_sympy, to_sympy, trees

small_integers = st.integers(-4, 4)


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("(8/27)^(2/3)", ["4/9"]),
        ("(0-8)^(1/3)", [-2]),
        ("3x+1=7", [2]),
        ("x^2=9", [-3, 3]),
        ("(x-2)^2=0", [2]),
        ("(x^2-1)/(x-1)=0", [-1]),
        ("1/x+1/6=1/2", [3]),
        ("x^3=27", [3]),
        ("x^0.5=x-2", [4]),
        ("2^x=32", [5]),
        ("x+y=10;x-y=2", [6, 4]),
        ("x+y=10;x-y=2;x=6", [6, 4]),
        ("x+y+z=6;x-y=1;y-z=1", [3, 2, 1]),
        ("x*y=6;x+y=5", [2, 3, 3, 2]),
        ("x^2+y^2=25;x*y=12", [-4, -3, -3, -4, 3, 4, 4, 3]),
    ],
)
def test_values_are_exact(source, values):
    assert values_of(parse(source)) == [Fraction(value) for value in values]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("x^2=0-1", "no_solution"),
        ("x+1=x", "no_solution"),
        ("x/x=0", "no_solution"),
        ("x^2/x=0", "no_solution"),
        ("x+y=1;x+y=2", "no_solution"),
        ("x=x", "underdetermined"),
        ("x+y=1", "underdetermined"),
        ("x*y=1;2x*y=2", "underdetermined"),
        ("x+1", "underdetermined"),
        ("2=2", "underdetermined"),
        ("x/0=1", "undefined"),
        ("x^13=2", "too_large"),
        ("x^x=4", "too_large"),
        ("a+b+c+d+e=1", "too_large"),
    ],
)
def test_failures(source, reason):
    with pytest.raises(ExpressionError) as error:
        values_of(parse(source))
    assert error.value.reason == reason


@given(trees(numbers))
def test_arithmetic_agrees_with_sympy(tree):
    try:
        (value,) = values_of(tree)
    except ExpressionError:
        reject()
    assert to_sympy(tree) == value


@pytest.mark.parametrize(
    "pattern",
    [
        "({})x+({})y=({});({})x+({})y=({})",
        "({})x^2+({})x=({})+({})x*(x+({}))",
        "(x+({}))*(({})x^2+({})x+({}))=0",
        "({})/(x+({}))+({})/(x+({}))=({})+9",
        "x*y+({})x=({})+9;({})x+y=({})",
        "x^2+y^2=({})+5;x*y=({})",
    ],
)
@settings(max_examples=15)
@given(st.lists(small_integers, min_size=6, max_size=6))
def test_solutions_agree_with_sympy(pattern, coefficients):
    tree = parse(pattern.format(*coefficients))
    try:
        actual = [tuple(map(float, point.values())) for point in solve(tree)]
    except ExpressionError as error:
        actual = {"no_solution": [], "underdetermined": None}[error.reason]
    expected = solve_with_sympy(tree)
    assert actual == (expected and [pytest.approx(point) for point in expected])
