from dataclasses import replace
from pathlib import Path

import pytest

from mwp_harness import Stated, score
from mwp_harness.runs.store.prediction_rows import (
    read_graded_predictions,
    serialize_graded_prediction,
)
from mwp_harness.scoring.error_analysis import classify_mistake
from mwp_harness.scoring.signature import compute_signature
from support import example, write_gold, write_lines


@pytest.mark.parametrize(
    ("system", "answers", "exact", "seen", "by_size"),
    [
        ("gts", 745, 619, 706, [147, 417, 132, 29, 20]),
        ("graph2tree", 775, 661, 740, [148, 438, 136, 33, 20]),
        ("tsnmd", 767, 643, 728, [156, 429, 132, 31, 19]),
        ("gpt35", 604, None, 554, [118, 343, 98, 23, 22]),
    ],
)
def test_published_predictions(
    mwp, data_dir, outside_predictions, system, answers, exact, seen, by_size
):
    path = outside_predictions / f"math23k_{system}.jsonl"
    summary = mwp.json("score", path, "--dataset math23k --data-dir", data_dir)
    assert (summary["n"], summary["answer_correct"]) == (1000, answers)
    assert summary["equation_correct"] == exact
    assert summary["breakdowns"]["template"]["seen"]["answer_correct"] == seen
    assert [
        cell["answer_correct"] for cell in summary["breakdowns"]["tree_size"].values()
    ] == by_size


def test_missing_predictions_count_in_denominator(mwp, demo):
    summary = mwp.json("score", write_gold("p.jsonl", demo.test[:150]), "--dataset demo")
    assert (summary["n"], summary["answer_correct"], summary["failures"]) == (
        200,
        150,
        {"missing": 50},
    )
    assert summary["breakdowns"]["template"]["unseen"]["n"] == 20
    assert all(
        sum(c["n"] for c in cells.values()) == 200 for cells in summary["breakdowns"].values()
    )


def test_bare_numbers_have_no_equation_accuracy_unless_mixed(demo):
    numbers = {item.problem.id: float(item.answers[0]) for item in demo.test}
    numbers_only = score(numbers, demo).summary()
    assert (numbers_only["answer_correct"], numbers_only["equation_correct"]) == (200, None)
    mixed = score(numbers | {demo.test[0].problem.id: demo.test[0].equation}, demo).summary()
    assert (mixed["equation_correct"], mixed["correct_not_equivalent"]) == (1, 199)


def test_signature_depends_on_problems(demo):
    changed = replace(demo, test=[replace(demo.test[0], listed_answers=("1",)), *demo.test[1:]])
    assert compute_signature(changed, "test") != compute_signature(demo, "test")
    assert compute_signature(demo, "test").startswith(
        "data:demo|protocol:standard|split:test|n:200|"
    )


@pytest.mark.parametrize(
    ("prediction", "kind"),
    [
        ("(n1-n0)*n2", "operands_swapped"),
        ("n2*(n0+n1)", "wrong_operator"),
        ("(n0-n1)/n2", "wrong_operator"),
        ("n2*(n0-1)", "wrong_quantity"),
        ("n0-n1", "wrong_shape"),
        ("n0*n2-n1", "wrong_shape"),
        ("7", None),
    ],
)
def test_error_categories(prediction, kind):
    assert classify_mistake(prediction, example("9和4和3", "(9-4)*3", "15")) == kind


def test_summary_counts_unmarked_verdicts(mwp, demo):
    templates = ("答案：{}", "所以一共{}个。", "一共{}1个。")
    records = [
        {"id": gold.problem.id, "reply": template.format(gold.answers[0])}
        for gold, template in zip(demo.test, templates, strict=False)
    ]
    path = write_lines("replies.jsonl", records)
    assert "2 verdicts, 1 of them right, rest on no answer marker" in mwp(
        "score", path, "--dataset demo"
    )
    mwp("submit", path, "--dataset demo --name M")
    (run_directory,) = Path("leaderboards/runs").iterdir()
    assert mwp.json("score", run_directory)["unmarked"] == {"n": 2, "answer_correct": 1}


def test_version_3_predictions_are_migrated():
    line = {"id": "1", "verdict": "program_failed", "exact": None, "equivalent": None, "labels": {}}
    line |= {"version": 3, "prediction": {"stated": [], "failure": "program_failed"}}
    (row,) = read_graded_predictions(write_lines("predictions.jsonl", [line]))
    assert (row.verdict, row.sample, row.prediction.unmarked) == ("program_failed", None, False)
    new_row = replace(
        row,
        verdict="program_not_run",
        sample=2,
        prediction=Stated((), None, False, "program_not_run", True),
    )
    (row,) = read_graded_predictions(
        write_lines("predictions.jsonl", [serialize_graded_prediction(new_row)])
    )
    assert (row, row.sample, row.prediction.unmarked) == (new_row, 2, True)
