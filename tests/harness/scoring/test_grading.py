from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwp_harness.expressions.limits import Reason
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.tree import Operation
from mwp_harness.scoring.grading import answer_is_correct, grade
from support import example
from support.algebra import letters, numbers, trees

SYSTEM = example("和是10，差是2", "x+y=10; x-y=2", "6", "4")
PLAIN = example("有10个，又来2个", "x=10+2", "12")
VERDICTS = {"correct", *get_args(Reason)}


@pytest.mark.parametrize(
    ("gold", "prediction", "verdict"),
    [
        ("((3)/(4))", "0.75", "correct"),
        ("((3)/(4))", 0.75, "correct"),
        ("((3)/(4))", "75%", "correct"),
        ("((3)/(4))", "3/4", "correct"),
        ("((3)/(4))", "0.7", "wrong_value"),
        ("((2)/(3))", "0.66667", "correct"),
        ("((2)/(3))", "0.67", "wrong_value"),
        ("3((1)/(2))", "3.5", "correct"),
        ("3((1)/(2))", "3(1/2)", "correct"),
        ("3((1)/(2))", "3", "wrong_value"),
        ("3((1)/(2))", "1.5", "wrong_value"),
        ("0.3", "0.1+0.2", "correct"),
        ("6", "05+1", "correct"),
        ("16", "2^4", "correct"),
        ("16", "2**4", "correct"),
        ("3", "9^0.5", "correct"),
        ("512", "2^3^2", "correct"),
        ("0.00005", "1/50000", "wrong_value"),
        ("0.00005", 5e-05, "correct"),
        ("0", "0.00009", "correct"),
        ("1", "1.0001", "wrong_value"),
        ("-3", -3, "correct"),
        ("2", "1/0", "undefined"),
        ("2", "(0-8)^0.5", "undefined"),
        ("2", "len('ab')", "unparsable"),
        ("2", ["2", "3"], "unparsable"),
        ("2", ["+", "2"], "unparsable"),
        ("2", float("nan"), "unparsable"),
        ("1", True, "unparsable"),
        ("2", None, "missing"),
        ("2", " ", "missing"),
        ("2", "n1", "unknown_slot"),
        ("2", "A", "underdetermined"),
        ("7", "n0", "correct"),
    ],
)
def test_values(gold, prediction, verdict):
    assert grade(prediction, example("有7个", f"x={gold}", gold)).answer == verdict


@pytest.mark.parametrize(
    ("gold", "prediction", "verdict", "exact", "equivalent", "lenient"),
    [
        (PLAIN, "n0+n1", "correct", True, True, True),
        (PLAIN, "x=10.0+2", "correct", True, True, True),
        (PLAIN, ["+", "n1", "n0"], "correct", False, True, True),
        (PLAIN, "12", "correct", False, False, True),
        (PLAIN, "(x-12)*(x-13)=0", "wrong_value", False, False, False),
        (SYSTEM, "x=6", "wrong_value", False, False, True),
        (SYSTEM, "x+y=10; y-x=2", "correct", False, True, True),
        (SYSTEM, "x+y=10", "underdetermined", False, False, False),
        (SYSTEM, "x+y=10; x+y=2", "no_solution", False, False, False),
        (example("", "x=y; x+y=6", "3", "3"), "3", "wrong_value", False, False, True),
        (example("", "100*(1+x)=120", "0.2"), "100*(1+x)=115", "wrong_value", False, False, True),
        (example("面积5", "x^2=5", "2.2361"), "x*x=5", "correct", False, True, True),
        (example("", "x=2+2", "5"), "2+2", "wrong_value", True, True, True),
        (example("", "x=(", "5"), "5", "correct", False, False, False),
    ],
)
def test_equations(gold, prediction, verdict, exact, equivalent, lenient):
    actual = grade(prediction, gold)
    assert (actual.answer, actual.exact) == (verdict, exact)
    assert (actual.equivalent, actual.lenient) == (equivalent, lenient)


@pytest.mark.parametrize(
    "prediction",
    [
        "9^9^9^9",
        "x^999999=2",
        "(" * 10_000 + "1" + ")" * 10_000,
        "(" * 2000 + "1" + ")" * 2000,
        "-" * 4000 + "1",
        "1" + "+1" * 2000,
        "9" * 4500,
        "1e999999999",
        "(x+y+z+1)^12*(x+y)=1",
        ["+", "1"] * 400 + ["1"],
        10**5000,
    ],
    ids=range(11),
)
def test_too_large_in_any_thread(prediction):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(grade, prediction, PLAIN).result().answer == "too_large"


pieces = st.sampled_from([*"0129+-*/^=;()%. xy", "n0", "n7", "e9", "(1/2)", "0.5", "**", "９", "²"])


@settings(max_examples=1500)
@given(st.text() | st.lists(pieces).map("".join) | st.lists(pieces) | st.floats() | st.integers())
def test_grader_never_raises(prediction):
    for gold in (PLAIN, SYSTEM):
        verdict = grade(prediction, gold)
        assert verdict.answer in VERDICTS
        assert answer_is_correct(prediction, gold) == (verdict.answer == "correct")


sides = trees(numbers | letters, "+-*/^", maximum=6)


@settings(max_examples=400)
@given(st.lists(st.builds(Operation, st.just("="), sides, sides), min_size=1, max_size=3))
def test_arbitrary_system_is_graded(system):
    assert grade(";".join(map(to_infix, system)), SYSTEM).answer in VERDICTS
