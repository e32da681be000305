import json
from pathlib import Path

import jsonschema
import pytest
from generate import SCHEMA_PATH

from mwp_harness import read_runs
from support import read_lines


@pytest.fixture
def run(mwp):
    mwp("run retrieval demo --seed 3 --set longest_ngram=2")
    return Path("runs/demo-standard-retrieval-longest_ngram=2-seed3")


def test_record_has_command_and_no_private_path(run, tmp_path):
    record = json.loads((run / "run.json").read_bytes())
    jsonschema.validate(record, json.loads(SCHEMA_PATH.read_bytes()))
    assert record["command"] == "mwp run retrieval demo --seed 3 --set longest_ngram=2"
    assert (record["status"], record["code"]) == ("finished", "v1")
    assert record["settings"] == {"longest_ngram": 2}
    assert str(tmp_path) not in json.dumps(record)
    keys = {"version", "id", "prediction", "verdict", "exact", "equivalent", "labels"}
    assert read_lines(run / "predictions.jsonl")[0].keys() == keys


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("run.json", '"version": 3', '"version": 99', "version 99 is from a newer release"),
        ("run.json", '"seed": 3', '"seed": 3, "extra": 1', "'extra' is from a newer release"),
        ("run.json", '"seed": 3', '"seed": "3"', "run.json: not a valid run: seed"),
        ("run.json", '"seed": 3', '"seed": -3', "run.json: not a valid run: seed"),
        ("run.json", '"seed": 3', '"seed": ', "run.json: Expecting value: line"),
        ("run.json", '"dataset": "demo"', '"dataset": "../demo"', "not a valid run: dataset"),
        ("run.json", '"main"', '"../main"', "not a valid run: solvers"),
        ("run.json", "|n:200|", "|", "needs solvers and a signature"),
        ("predictions.jsonl", '"correct"', '"fine"', "jsonl, line 1: not a valid prediction"),
        ("predictions.jsonl", "test-1", "test-0", "are not the problems of"),
    ],
)
def test_corrupt_file_is_named(mwp, run, file, old, new, message):
    (run / file).write_text((run / file).read_text("utf-8").replace(old, new, 1), "utf-8")
    assert message in mwp.expect_error("score", run)


def test_larger_train_fraction_contains_smaller(demo):
    small, large = (
        {example.problem.id for example in demo.share(fraction, 0).train} for fraction in (0.2, 0.6)
    )
    assert (len(small), len(large)) == (180, 540)
    assert small < large


def test_runs_as_data_frames(run):
    (accuracy,) = read_runs("runs")["accuracy"]
    problems = read_runs("runs", problems=True)
    assert problems["correct"].mean() == accuracy
    assert problems.groupby("template").size().to_dict() == {"seen": 180, "unseen": 20}
