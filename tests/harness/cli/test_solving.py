import json
from pathlib import Path

import pytest

from mwp_harness import load_solver
from support import ROOT

RUN = ROOT / "tests/released/e57d985/finished"
TEXTS = ["每箱装24个篮球，5箱一共装多少个？", "有1,200个, 用去300个，还剩多少？", "一周有几天？"]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("\n".join(TEXTS), "utf-8"),
        ("\r\n\r\n".join(TEXTS) + "\r\n", "utf-16"),
        (json.dumps(TEXTS), "utf-8"),
        ("\n".join(json.dumps({"Question": text}) for text in TEXTS), "utf-8"),
        ("id;text\n" + "\n".join(f"{k};{text}" for k, text in enumerate(TEXTS, 1)), "utf-8-sig"),
    ],
)
def test_file_gives_same_solutions_as_single_calls(mwp, content, encoding):
    Path("problems.txt").write_bytes(content.encode(encoding))
    lines = [json.loads(line) for line in mwp("solve", RUN, "--file problems.txt").splitlines()]
    assert [line["id"] for line in lines] == ["1", "2", "3"]
    solver = load_solver(RUN)
    for line, solution in zip(lines, map(solver.solve, TEXTS[:2]), strict=False):
        assert line["answer"] == solution.answer
        assert 0 < line["confidence"] == pytest.approx(solution.confidence, abs=2e-4)
    assert (lines[2]["answer"], lines[2]["failure"].partition(":")[0]) == ([], "no_quantities")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["What is the capital of France?"], "has no quantities"),
        (["有三个和四个", "--candidates"], "numerals as digits"),
        (["q1.txt"], "--file q1.txt"),
        (["--file", "q1.txt"], "contains no problems"),
        ([], "either one text or --file"),
    ],
)
def test_input_without_problem_is_refused(mwp, arguments, message):
    Path("q1.txt").write_text("\n")
    assert message in mwp.expect_error("solve", RUN, arguments)
