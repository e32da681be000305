import contextlib
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwp_harness import extract_answer, score
from mwp_harness.scoring.grading import grade
from mwp_harness.scoring.replies import programs
from mwp_harness.scoring.replies.programs import limit_total_program_time, run_program
from support import example

GOLD = example("有7个和4个", "7*4", "28")
FRACTIONS = "from fractions import Fraction as F\nimport math\n"


def get_verdict(reply):
    return grade(extract_answer(reply, GOLD.problem), GOLD).answer


def fence_code(code):
    return f"```python\n{code}\n```"


def run_in_cpython(code):
    """The reference, for the programs of this file only."""
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        exec(code, {"exit": SystemExit})  # noqa: S102
    return output.getvalue().splitlines()[-1]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            'def solution():\n    """The answer is 5."""\n    jars = 7\n    return jars * 4',
            "correct",
        ),
        ("So:\n```python\nimport math\nprint('He earns', math.sqrt(784))\n```\nDone.", "correct"),
        ("```python\njars = 7\n```\nThen:\n```python\njars * 4\n```", "correct"),
        ("jars = 7\nans = jars * 4", "correct"),
        ("```python\nprint(7 * 4)\n```\nHe earns $30.", "wrong_value"),
        ("```python\nprint(7 * 5)\n```\n```output\n28\n```", "correct"),
    ],
)
def test_program_extraction(reply, expected):
    assert get_verdict(reply) == expected


PROGRAMS = {
    "correct": [
        "import numpy as np\nfrom sympy import solve\nimport os.path, math\nprint(math.isqrt(784))",
        "print(28)\nexit()\nprint(1)",
        "import sys\nprint(28)\nsys.exit(0)\nprint(1)",
        "from sys import exit\nanswer = 28\nexit(0)",
        "def main():\n    print(28)\n    return 0\nmain()",
        "for index in range(50000): print(index)\nprint(28)",
        "import time\ntime.sleep(100)\nprint(28)",
        "from fractions import Fraction\ndef solution():\n    return Fraction(56, 2)",
        "import fractions\nfractions.Fraction(84, 3)",
        "def solution():\n    print(28)",
        'print(f"{max({"a": 28}.values())}")',
    ],
    "wrong_value": ["print(7 + 4)  # 28", "print(11)\n28"],
    "program_failed": [
        "print(28 / 0)",
        "print(28",
        "print(jars)",
        "print([28].size)",
        "print(28 + 'a')",
        "print('no idea')",
        "from fractions import Fraction\nprint(Fraction(28, 0))",
    ],
    "program_not_run": [
        "import numpy as np\nprint(np.sum([28]))",
        "from sympy import *\nprint(sqrt(784))",
        "print(len(globals()) * 0 + 28)",
        "print((28).numerator)",
        "class Jar:\n    @property\n    def price(self): return 28\nprint(Jar().price)",
        "x = [28] * 10**9",
        "print(open('private').read())",
        "from pathlib import Path\nPath('private').unlink()\nprint(28)",
    ],
}


@pytest.mark.parametrize(
    ("code", "expected"), [(code, verdict) for verdict in PROGRAMS for code in PROGRAMS[verdict]]
)
def test_program_verdicts(code, expected):
    Path("private").write_text("28")
    assert get_verdict(fence_code(code)) == expected
    assert Path("private").read_text() == "28"


@pytest.mark.parametrize(
    "code",
    [
        "a = list(range(9)); d = {1: 2, 3: 4}; t = 1\ndel a[0], a[2:4], d[1], t\nprint(a, d)",
        "def f(n):\n    while n:\n        yield n\n        n -= 1\nprint(sum(f(700)), max(f(3)))",
        "def f():\n    a, b = 0, 1\n    while True:\n        yield a\n        a, b = b, a + b\n"
        "g = f()\nfor _ in range(99): next(g)\nprint(next(g), list(zip(range(3), f())))",
        "def f(n, *, k=2):\n    if not n: return\n    yield n * k\n    yield from f(n - 1)\n"
        "print(list(f(80)))",
        "def f(p):\n    for i in range(3):\n        p.append(i)\n        yield p\n        p.pop()\n"
        "print([sum(p) for p in f([5])])",
        "from functools import reduce\nfrom operator import mul\nprint(reduce(mul, [4, 7]))",
        FRACTIONS + "x = F(3)\nwhile x and x > -2: x -= F(1, 2)\nprint(x, not x, bool(x), x or 4)",
        FRACTIONS
        + "v = [F(1, 2), F(1, 3), 1]\nprint(min(v), sorted(v)[1], max(v, key=abs), sum(v))",
        FRACTIONS
        + "print(F('3/4'), F('0.125'), F(0.5), math.sqrt(F(9, 4)), F(math.pi) == math.pi)",
        FRACTIONS + "x = F(1, 3)\nx += 1\nx *= 3\nprint(x, x == 4, len({x, 4}), x.numerator)",
    ],
)
def test_rewritten_program_matches_cpython(code):
    assert run_program(code) == run_in_cpython(code)


@settings(max_examples=40)
@given(st.fractions(-50, 50, max_denominator=99), st.fractions(0.5, 9, max_denominator=9))
def test_fraction_matches_cpython(left, right):
    code = (
        f"{FRACTIONS}a, b = F('{left}'), F('{right}')\n"
        "print(a + b, 1 - a, a * 0.5, a / b, 3 / b, a // b, a % b, b ** -2, abs(-a), a < b, a >= 1,"
        " int(a), round(a), round(a, 1), math.floor(a), math.ceil(a), a.limit_denominator(7))"
    )
    assert run_program(code) == run_in_cpython(code)


def test_random_is_seeded():
    code = "import random\nprint(random.random())"
    assert run_program(code) == run_in_cpython(code.replace("\n", "\nrandom.seed(0)\n"))


def test_shared_budget_limits_only_slow_programs(monkeypatch):
    monkeypatch.setattr(programs, "SHARED_SECONDS", 0.1)
    slow_code = "for _ in range(8_000_000): pass\nprint(28)"
    with limit_total_program_time():
        assert get_verdict(fence_code("while True: print(28)")) == "program_not_run"
        assert get_verdict(fence_code(slow_code)) == "program_not_run"
        assert get_verdict(fence_code("print(28)")) == "correct"
    assert get_verdict(fence_code(slow_code)) == "correct"


def test_score_reports_upper_bound(demo):
    first, second, third = demo.test[:3]
    replies = {
        first.problem.id: fence_code(f"print({first.answers[0]})"),
        second.problem.id: fence_code("import sympy\nprint(sympy.S(1))"),
        third.problem.id: fence_code("print(1 / 0)"),
    }
    summary = score(replies, demo, replies=True).summary()
    assert (summary["answer_correct"], summary["answer_upper_bound"]) == (1, 2)
