import re
from itertools import product

import pytest
from scipy.stats import binomtest

from mwp_harness import read_runs
from support import write_gold


def test_two_files(mwp, demo):
    files = write_gold("a.jsonl", demo.test[:120]), write_gold("b.jsonl", demo.test[20:125])
    result = mwp.json("compare", *files, "--dataset demo")
    assert (result["only_first"], result["only_second"], result["difference"]) == (20, 5, 0.075)
    assert result["p"] == pytest.approx(binomtest(20, 25).pvalue)
    assert 0 < result["interval"][0] < 0.075 < result["interval"][1]
    assert sum(cell["only_first"] for cell in result["breakdowns"]["tree_size"].values()) == 20
    output = mwp("compare", *files, "--dataset demo")
    assert demo.test[0].problem.text in output
    assert f"gold:   {demo.test[0].equation[2:]}" in output


def test_file_inherits_split_from_run(mwp, demo):
    correct_count = mwp.json("run majority demo --split valid --out a")["answer_correct"]
    result = mwp.json("compare a", write_gold("b.jsonl", demo.valid))
    assert (result["only_first"], result["only_second"]) == (0, 100 - correct_count)


def test_unequal_signatures_are_refused(mwp):
    mwp("run majority demo --out a")
    mwp("run majority demo --out b --split valid")
    assert "split test against valid; n 200 against 100" in mwp.expect_error("compare a b")


def test_seed_directories(mwp):
    for name, seed in product(("majority", "retrieval"), range(3)):
        mwp(f"run {name} demo --train-share 0.02 --seed {seed} --out {name}/{seed}")
    result, means = (
        mwp.json("compare retrieval majority"),
        read_runs(".").groupby("method")["accuracy"].mean(),
    )
    assert (result["seeds"], result["difference"]) == ([3, 3], pytest.approx(means.diff().iloc[1]))
    assert not re.search(r"(first|second): +.*n\d", mwp("compare retrieval majority/0"))
    assert "several systems" in mwp.expect_error("compare . majority")
