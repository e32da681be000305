from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.printing import draw_tree, to_infix, to_prefix
from mwp_harness.expressions.tree import Operation, size
from support.algebra import letters, numbers, slots, trees

terms = trees(numbers | slots | letters, "+-*/^")


@pytest.mark.parametrize(
    ("source", "prefix"),
    [
        ("1+2*3", "+ 1 * 2 3"),
        ("1-2-3", "- - 1 2 3"),
        ("2^3^2", "^ 2 ^ 3 2"),
        ("2**3", "^ 2 3"),
        ("-2^2", "- 0 ^ 2 2"),
        ("2*-3", "* 2 - 0 3"),
        ("[1+2]×3÷4", "/ * + 1 2 3 4"),
        ("（１＋ｎ０）", "+ 1 n0"),
        ("3:4", "/ 3 4"),
        ("3(1/2)", "3.5"),
        ("3((1)/(2))", "3.5"),
        ("(2/5)%", "/ / 2 5 100"),
        ("25 %", "0.25"),
        ("x=n0*2", "* n0 2"),
        ("50.0 x = 2y", "= * 50 x * 2 y"),
        ("- 50 x", "- 50 x"),
        ("- 50 + 1", "+ - 0 50 1"),
        ("x + y = n0 ; x - y = n1", "; = + x y n0 = - x y n1"),
        (["*", "-3", "(1/4)"], "* - 0 3 0.25"),
    ],
)
def test_valid_sources(source, prefix):
    assert " ".join(to_prefix(parse(source))) == prefix


@pytest.mark.parametrize(
    "source", ["", "1+", "(1", "1)", "2(3)", "2 3", "1=2=3", "1;2", "(x=1)+2", "sin(1)", ["+"], []]
)
def test_invalid_sources(source):
    with pytest.raises(ExpressionError) as error:
        parse(source)
    assert error.value.reason == "unparsable"


def test_bracketed_fraction_is_leaf_only_if_in_text():
    quarters = [Fraction(3, 4)]
    assert [size(parse("(3/4)", quarters)), size(parse("(3/4)"))] == [1, 3]
    assert size(parse("3/4", quarters)) == 3


@settings(max_examples=300)
@given(terms, terms, st.booleans(), st.lists(numbers, max_size=4))
def test_print_parse_round_trip(left, right, as_equation, in_text):
    tree = Operation("=", Operation("+", left, left), right) if as_equation else left
    fractions = [number.value for number in in_text]
    assert parse(to_infix(tree, fractions), fractions) == tree
    assert parse(to_prefix(tree)) == tree
    assert parse(" ".join(to_prefix(tree)), [Fraction(n, 3) for n in range(31)]) == tree


def test_diagram_uses_text_spellings():
    assert draw_tree(parse("n0*(1-n1)"), ["80", "5%"]) == "*\n├─ 80\n└─ -\n   ├─ 1\n   └─ 5%"
