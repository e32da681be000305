import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from mwp_harness import Example, UserError, grade_reply
from support import run_program

USER = {"role": "user", "content": "Is it 9? The answer is 9."}
ASSISTANT = {"role": "assistant", "content": "The answer is 1250."}
PROGRAM = "```python\nprint({} * 2)\n```"


@pytest.mark.parametrize(
    "gold",
    [
        *(1250, 1250.0, np.int64(1250), np.float32(1250), Fraction(1250), Decimal("1.25e3")),
        *("1250", "$1,250", " 1,250 ", "1250 dollars", r"\boxed{1250}", [1250]),
        "625 * 2 = <<625*2=1250>>1250\n#### 1,250",
    ],
)
def test_gold_formats(gold):
    assert grade_reply("The answer is $1,250.", gold).correct
    assert grade_reply("The answer is 250.", gold).reason == "wrong_value"


@pytest.mark.parametrize("gold", ["", None, "many", "#### ", float("nan"), True, "3-5", [], "x"])
def test_invalid_gold_raises(gold):
    with pytest.raises(UserError, match="gold"):
        grade_reply("The answer is 1.", gold)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (ASSISTANT, "correct"),
        ([ASSISTANT], "correct"),
        ([USER, {"role": "assistant", "content": "7"}, USER, ASSISTANT], "correct"),
        (
            [{"role": "assistant", "content": "7"}, {"role": "tool", "content": "8"}, ASSISTANT],
            "correct",
        ),
        ({"role": "assistant", "content": [{"type": "text", "text": "1250"}]}, "correct"),
        ({"choices": [{"message": ASSISTANT, "finish_reason": "length"}]}, "cut"),
        ([ASSISTANT, {"role": "user", "content": "1250"}], "missing"),
        (None, "missing"),
        ("I do not know.", "unparsable"),
    ],
)
def test_reply_formats(reply, expected):
    verdict = grade_reply(reply, 1250)
    assert (verdict.reason, verdict.correct, bool(verdict)) == (
        expected,
        *[expected == "correct"] * 2,
    )


@pytest.mark.parametrize("reply", [["1250", "7"], 1250, {"foo": "1250"}])
def test_invalid_reply_raises(reply):
    with pytest.raises(UserError, match="reply"):
        grade_reply(reply, 1250)


def test_question_identifies_repeated_numbers():
    question = "Sam has 5 boxes of 12 pencils. He gives away 20. How many are left?"
    assert grade_reply("He has 40 left after giving away 20.", 40, question).correct


@pytest.mark.parametrize("answers", [("1,250",), ("7", "many"), ("",), "1250", (1250,)])
def test_example_rejects_unparsable_answers(demo, answers):
    with pytest.raises(UserError, match="listed_answers"):
        Example(demo.test[0].problem, "", answers)


def test_threads():
    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(grade_reply, map(PROGRAM.format, range(40)), range(0, 80, 2)))


def test_forked_workers_and_imports():
    code = f"""
import multiprocessing, sys
from mwp_harness import grade_reply
cases = [({PROGRAM!r}.format(n), 2 * n) for n in range(8)]
assert grade_reply(*cases[0]) and grade_reply("答：三个", 3, "有几个？")
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert all(pool.starmap_async(grade_reply, cases).get(60))
assert grade_reply(*cases[1])
print({{"torch", "pandas"}} & sys.modules.keys())
"""
    assert run_program(sys.executable, "-c", code, timeout=90) == "set()\n"


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        ("Tom spends 5*3 = 15 hours in 3 weeks.", 15),
        ("So Tom spends 5*3 = 15 hours over the 3 weeks.", 15),
        ("She pays 4*6 = 24 dollars for 6 pens.", 24),
        ("36/10 = 3.6, so they fit in 4 boxes.", 4),
        ("36/4 = 9. So she gets 4 pieces.", 4),
    ],
)
def test_operand_is_input_without_question(reply, gold):
    assert grade_reply(reply, gold).correct
