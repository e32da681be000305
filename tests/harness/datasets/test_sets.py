"""The English sets and HMWP: known counts, folds, and the tokenization of English."""

import json
import shutil
from collections import Counter
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import Example, load_dataset, load_folds, load_solver, score
from mwp_harness._base.formats import check
from mwp_harness.datasets.audit import audit_dataset
from mwp_harness.datasets.catalog import load_all_specs
from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.problems.english import from_placeholders, read_english
from mwp_harness.runs.store.run_files import find_runs
from mwp_harness.scoring.grading import grade, is_gold_correct
from support import read_lines, write_lines


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A pen costs $.75 and a pad $1,250.50.", "3/4 2501/2"),
        ("She ran 2 1/2 miles, then 3/4 of a mile.", "5/2 3/4"),
        ("Ann has twelve pears and buys twenty-five more.", "12 25"),
        ("Zero, eleven, six, forty, a hundred, a million, a billion.", "0 11 6 40 100 1e6 1e9"),
        ("It was -4 degrees at 6, and pages 3-9 were left.", "-4 6 3 9"),
        ("Two hundred and five came first, and four and five next.", "205 4 5"),
        ("He lost -$6, 20 % of 2½ or 1.5 million. It ends.5 remain", "-6 1/5 5/2 1500000 5"),
        ("Take 5 - 3, then 1,2,3; someone often stones.", "5 3 1 2 3"),
    ],
)
def test_raw_text(text, values):
    assert read_english("1", text).values == [*map(Fraction, values.split())]


@given(
    st.text()
    | st.lists(st.sampled_from([*"019/().,%$- ½", "one ", "million", "and "])).map("".join)
)
def test_quantity_positions_match_tokens(text):
    problem = read_english("1", text)
    assert [
        problem.tokens[quantity.position] for quantity in problem.quantities
    ] == problem.spellings
    assert len(problem.between_quantities) == len(problem.quantities) + 1


def test_english_keeps_its_spaces_and_punctuation():
    raw = read_english("1", "Bo's got $3 and didn't eat two apples. How many, now?")
    tokenized = from_placeholders(
        "1", "Bo 's got $ number0 and did n't eat number1 apples . How many , now ?", ["3.0", "2"]
    )
    expected = ("Bo's got $", " and didn't eat ", " apples. How many, now?")
    assert raw.between_quantities == tokenized.between_quantities == expected
    assert raw.words == tokenized.words


@pytest.mark.parametrize("prediction", ["* number0 number1", "number0*number1", "(-4)*6", "* -4 6"])
def test_prefix_over_named_numbers_is_gold_and_prediction(prediction):
    gold = Example(read_english("1", "Multiply -4 by 6."), "* number0 number1", ("-24",))
    assert (gold.template, gold.tree_size) == ("n0*n1", 3)
    verdict = grade(prediction, gold)
    assert (verdict.answer, verdict.equivalent) == ("correct", True)


@pytest.mark.parametrize(
    ("name", "train", "test", "gold", "sizes"),
    [
        ("mawps", [1537] * 5, [384] * 5, [381, 381, 383, 381, 380], {3: 1133, 5: 733}),
        (
            "asdiv-a",
            [979, 979, 979, 980, 951],
            [238, 238, 238, 237, 266],
            [238, 238, 238, 236, 266],
            {3: 939, 5: 278},
        ),
        ("svamp", [3138], [1000], [1000], {1: 1, 3: 762, 5: 237}),
        ("gsm8k", [7473], [1319], [0], {None: 1319}),
    ],
)
def test_known_counts(data_dir, name, train, test, gold, sizes):
    folds = load_folds(name, data_dir=data_dir)
    assert [(len(f.train + f.valid), len(f.valid)) for f in folds] == [(n, n // 20) for n in train]
    assert [len(fold.test) for fold in folds] == test
    assert [sum(map(is_gold_correct, fold.test)) for fold in folds] == gold
    examples = [example for fold in folds for example in fold.test]
    assert sizes.items() <= Counter(example.tree_size for example in examples).items()
    assert len({example.problem.id for example in examples}) == sum(test)
    assert not any(example.flags for example in examples)


def test_hmwp(data_dir):
    folds = load_folds("hmwp", data_dir=data_dir)
    assert [len(fold.test) for fold in folds] == [1098, 1098, 1098, 1098, 1099]
    assert [example.problem.id for fold in folds for example in fold.test] == [
        *map(str, range(5491))
    ]
    assert sum(is_gold_correct(example) for fold in folds for example in fold.test) == 5384


def test_svamp_as_published(data_dir):
    test = load_dataset("svamp", "original", data_dir=data_dir).test
    assert [example.problem.id for example in test if not is_gold_correct(example)] == ["chal-680"]
    raw = json.loads((data_dir / "svamp/SVAMP.json").read_bytes())
    assert [example.problem.text for example in test] == [
        f"{r['Body'].strip()} {r['Question'].strip()}" for r in raw
    ]


def test_audit_counts_mawps_repeats(data_dir):
    test = audit_dataset(load_folds("mawps", data_dir=data_dir), [])["splits"]["test"]
    assert (test["breakdowns"]["repeated"]["in_train"], test["masked_texts_in_train"]) == (276, 585)


@pytest.mark.parametrize("name", ["mawps", "asdiv-a", "svamp", "gsm8k", "hmwp"])
def test_fetch_and_export(mwp, data_dir, name):
    assert mwp("fetch", name, "--data-dir", data_dir).count(": checked") == len(
        load_all_specs()[name].files
    )
    for line in mwp("export", name, "--split test --data-dir", data_dir).splitlines()[::25]:
        check("example", json.loads(line), name)


def test_folds_are_pooled_by_every_command(mwp, data_dir, monkeypatch):
    monkeypatch.setenv("MWP_DATA_DIR", str(data_dir))
    pooled = mwp.json("run majority asdiv-a")
    run_directory = Path(pooled.pop("run"))
    assert (pooled["n"], "|fold:all|" in pooled["signature"]) == (1217, True)
    assert {"type", "grade"} <= pooled["breakdowns"].keys()
    modified_time = (run_directory / "fold0/run.json").stat().st_mtime_ns
    shutil.rmtree(run_directory / "fold3")
    assert "only some of a system's folds" in mwp.expect_error("score", run_directory)
    assert "By fold" in mwp("run majority asdiv-a")
    assert (run_directory / "fold0/run.json").stat().st_mtime_ns == modified_time

    write_lines(
        "p.jsonl",
        (line for path in run_directory.glob("*/predictions.jsonl") for line in read_lines(path)),
    )
    assert mwp.json("score p.jsonl --dataset asdiv-a") == mwp.json("score", run_directory) == pooled
    assert score("p.jsonl", load_folds("asdiv-a")).summary() == pooled
    assert mwp.json("compare", run_directory, "p.jsonl")["difference"] == 0
    mwp("submit", run_directory)
    mwp("submit p.jsonl --dataset asdiv-a --name copy")
    (ranking,) = rank_runs(find_runs(Path("leaderboards")))
    assert [row.score.signature for row in ranking.rows] == [pooled["signature"]] * 2


def test_unsuitable_data_is_refused_before_training(mwp, data_dir):
    assert "gsm8k has answers only" in mwp.expect_error("run gts gsm8k --data-dir", data_dir)
    assert "no train split" in mwp.expect_error(
        "run gts svamp --protocol original --data-dir", data_dir
    )
    assert "gts, graph2tree, seq2seq" in mwp.expect_error(
        "run deduct hmwp --fold 0 --data-dir", data_dir
    )
    assert not Path("runs").exists()


def test_english_run_solves_raw_text(mwp, data_dir):
    mwp("run retrieval svamp --out run --data-dir", data_dir)
    text = "Ann has twelve pears. She buys 2 1/2 more pears. How many pears does she have in all?"
    solution = load_solver("run", data_dir=data_dir).solve(text)
    assert (solution.quantities, solution.answer) == (["12", "5/2"], ["29/2"])
