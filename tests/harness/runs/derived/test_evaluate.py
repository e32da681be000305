"""`mwp evaluate` and `mwp vote`."""

from pathlib import Path

import pytest

from mwp_harness import read_runs
from support import read_lines, write_dataset

CONSTANT_SOURCE = """from dataclasses import dataclass

@dataclass(frozen=True)
class Constant:
    expression: str = ""

    def fit(self, train, valid, context):
        return lambda problems: [self.expression] * len(problems)
"""


def test_evaluate_scores_test_without_training(mwp, monkeypatch):
    command = "run seq2seq demo --profile smoke --limit 60 --set epochs=2"
    straight = mwp.json(command, "--out straight")
    mwp(command, "--split valid --out tuned")
    assert read_lines("straight/on_valid.jsonl") == read_lines("tuned/predictions.jsonl")
    monkeypatch.delattr("mwp_methods.training.trainer.Training.run")
    assert mwp.json("evaluate tuned --out tested") == straight | {"run": "tested"}
    assert read_lines("tested/predictions.jsonl") == read_lines("straight/predictions.jsonl")
    assert read_runs("tested", problems=True)["confidence"].between(0, 1, "right").all()
    assert "must be kept" in mwp.expect_error("evaluate tuned --out straight --force")
    assert "contains a run." in mwp.expect_error("evaluate tuned --out tested")


def test_transfer_has_separate_table_and_overlap_breakdown(mwp, demo):
    write_dataset("custom", train=demo.valid[:9], test=demo.train[:5] + demo.test[:20])
    mwp("run retrieval demo --out run")
    result = mwp.json("evaluate run --dataset custom --out transfer_run")
    assert {label: cell["n"] for label, cell in result["breakdowns"]["trained_on"].items()} == {
        "in_train": 5,
        "new": 20,
    }
    mwp("run majority custom --out trained")
    mwp("submit transfer_run trained")
    *main, transfer = Path("leaderboards/custom.md").read_text("utf-8").split("<details>")
    assert "transfer, trained on demo standard" in transfer
    assert "(n=5)" in transfer.partition("By problem that the model was trained on")[2]
    assert ("| Retrieval" in "".join(main), "| Retrieval" in transfer) == (False, True)
    assert "up to date" in mwp("leaderboard --check --rescore")


def test_vote_counts_values_and_ties_go_to_first(mwp):
    Path("constant.py").write_text(CONSTANT_SOURCE)
    for name, expression in {"a": "n0+n1", "b": "n0*n1", "c": "n1*n0*1", "d": "1/0"}.items():
        mwp(f"run constant.py demo --set expression={expression} --out {name}")
    correct_counts = {name: mwp.json("score", name)["answer_correct"] for name in "ab"}
    assert correct_counts["a"] != correct_counts["b"]
    assert mwp.json("vote a b c --out v")["answer_correct"] == correct_counts["b"]
    assert mwp.json("vote d d a b --out w")["answer_correct"] == correct_counts["a"]
    assert mwp.json("vote a b c --split valid --out x")["n"] == 100
    seconds = read_runs(".").set_index("run")["decode_seconds"]
    assert seconds["v"] == pytest.approx(seconds[["a", "b", "c"]].sum())
    Path("README.md").write_text("<!-- overview -->\n<!-- end of overview -->\n")
    mwp("submit v")
    assert "| Vote of 3 " in Path("README.md").read_text("utf-8")
    assert "a vote of constant seed 0, constant seed 0" in Path("leaderboards/demo.md").read_text(
        "utf-8"
    )
    assert "split test against valid" in mwp.expect_error("vote a x")
    frame = read_runs("v", problems=True)
    assert ((frame["value"] == frame["answer"]) == frame["correct"]).all()
