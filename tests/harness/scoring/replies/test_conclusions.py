import tomllib
from pathlib import Path

import pytest

from mwp_harness import grade_reply
from mwp_harness.scoring.replies import candidates
from support import read_lines

PROBLEMS = tomllib.loads(Path(__file__).with_name("conclusions.toml").read_text("utf-8"))
CASES = [
    (problem["text"], problem["gold"], reply, label == "correct")
    for problem in PROBLEMS["problems"]
    for label in ("correct", "incorrect")
    for reply in problem.get(label, ())
]


def find_failures(cases):
    return [
        (reply, verdict.prediction)
        for question, gold, reply, expected in cases
        if (verdict := grade_reply(reply, gold, question)).correct != expected
    ]


def test_conclusions():
    assert find_failures(CASES) == []


@pytest.mark.parametrize("name", ["hard_cases.jsonl", "closing_cases.jsonl"])
def test_external_cases(outside_replies, name):
    records = read_lines(outside_replies / name)
    assert find_failures((r["text"], r["answer"], r["reply"], r["right"]) for r in records) == []


def test_rejection_cue_does_not_change_answers(monkeypatch):
    def extract_answers():
        return [grade_reply(reply, gold, question).prediction for question, gold, reply, _ in CASES]

    actual = extract_answers()
    monkeypatch.setattr(candidates, "has_rejection_cue", lambda text: True)
    assert actual == extract_answers()
