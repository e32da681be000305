from fractions import Fraction

import pytest
import sympy
from hypothesis import given, reject
from hypothesis import strategies as st

from mwp_harness.expressions.equivalence import is_equivalent
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.tree import Number, Unknown, map_leaves
from support.algebra import to_sympy, trees

QUANTITIES = [Fraction(value) for value in (1, 2, 6, 10)]


@pytest.mark.parametrize(
    ("first", "gold", "expected"),
    [
        ("6*10", "10*6", True),
        ("6*(10-2)", "6*10-6*2", True),
        ("10/(6/2)", "10*2/6", True),
        ("6*1", "6", True),
        ("6*6", "6^2", True),
        ("60", "6*10", False),
        ("2+2", "2*2", False),
        ("6+6", "6*2", False),
        ("10=6+x", "x+6=10", True),
        ("3x+3*6=3*10", "x+6=10", True),
        ("10-6", "x+6=10", True),
        ("y-x=2;x+y=10", "x+y=10;x-y=2", True),
        ("x+y=10", "x+y=10;x-y=2", False),
        ("x*(x+6)=10x", "x+6=10", False),
        ("0x=0", "x+6=10", False),
        ("1/0", "6", False),
    ],
)
def test_known_pairs(first, gold, expected):
    assert is_equivalent(parse(first), parse(gold), QUANTITIES) is expected


formulas = trees(st.sampled_from([Number(Fraction(n)) for n in (1, 2, 6)]), "+-*", maximum=4)


@given(formulas, formulas)
def test_agrees_with_sympy(first, gold):
    def convert_to_symbolic(tree):
        names = {2: Unknown("a"), 6: Unknown("b")}
        return to_sympy(map_leaves(tree, lambda leaf: names.get(leaf.value, leaf)))

    if first == gold:
        reject()
    expected = sympy.expand(convert_to_symbolic(first) - convert_to_symbolic(gold)) == 0
    assert is_equivalent(first, gold, QUANTITIES) is expected
