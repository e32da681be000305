"""Which runs are seeds of one system, as settings, files, data and code change."""

import dataclasses
import json
import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mwp_baselines import retrieval
from mwp_harness import load_solver
from mwp_harness.runs.execution.request import Request, resolve_request
from mwp_harness.runs.store.identity import (
    build_identities,
    compare_systems,
    partition_by_system,
)
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import find_runs, read_run
from mwp_harness.runs.sweeps.plan import expand_plan
from support import ROOT, write_dataset
from support.plugins import count_seeds, interrupt_reader, write_reader


@pytest.fixture
def redeclare(monkeypatch):
    """Give the retrieval baseline a new field, or a new default, as a later release might."""

    def declare_field(name, default):
        later = dataclasses.make_dataclass(
            "Later", [(name, int, default)], bases=(retrieval.Retrieval,), frozen=True
        )
        later.__module__ = retrieval.__name__
        monkeypatch.setattr(retrieval, "Retrieval", later)

    return declare_field


def test_new_setting_at_default_keeps_row(mwp, redeclare, caplog):
    shutil.copytree(
        ROOT / "tests/released/603d79b/retrieval", "runs/demo-standard-retrieval-limit15-seed0"
    )
    mwp("run retrieval demo --limit 15 --seed 1")
    redeclare("added", 0)
    mwp("run retrieval demo --limit 15 --seed 2")
    assert count_seeds() == [3]
    assert len({run.record.recipe for run in find_runs(Path("runs"))[1:]}) == 1
    Path("plan.toml").write_text('dataset = "demo"\nmethods = ["retrieval"]\nseeds = [0, 1, 2]')
    mwp("sweep plan.toml --limit 15")
    assert "Output directory" in caplog.text  # so the log is captured
    assert "Starting" not in caplog.text
    mwp("run retrieval demo --limit 15 --seed 3 --set added=1")
    assert count_seeds() == [1, 3]


def test_changed_default_splits_row(mwp, redeclare):
    mwp("run retrieval demo --limit 15")
    redeclare("longest_ngram", 2)
    mwp("run retrieval demo --limit 15 --seed 1")
    assert count_seeds() == [1, 1]


def test_custom_method_counts_by_source_without_docstrings(mwp, reader, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    edits = [
        ("", "", 0),
        ("a comment", "another comment", 0),
        ("Predicts the content", "Returns the content", 0),
        ("# a comment", "pass", 0),
        ("# a comment", "import helper", 0),
        ("# a comment", "import helper", 1),
    ]
    for seed, (old, new, value) in enumerate(edits):
        write_reader(old, new)
        Path("helper.py").write_text(f"VALUE = {value}")
        mwp(f"run reader.py demo --limit 5 --seed {seed}")
    del sys.modules["helper"]
    assert count_seeds() == [1, 1, 1, 3]


def test_resume_after_edit_joins_neither_row(mwp, reader):
    mwp("run reader.py demo --seed 1")
    interrupt_reader(mwp, "run reader.py demo")
    write_reader('"stop"', '"never"')
    mwp("run reader.py demo")
    mwp("run reader.py demo --seed 2")
    assert count_seeds() == [1, 1, 1]
    mwp("solve runs/demo-standard-reader-seed0 有3个 --method reader.py")


def test_declared_path_counts_by_content(mwp, reader):
    copy = shutil.copytree(reader[0], reader[0].with_name("copy"))
    for seed, directory in enumerate((*reader, copy)):
        mwp(f"run reader.py demo --seed {seed} --set directory={directory} --out runs/{seed}")
    assert count_seeds() == [1, 2]
    assert load_solver("runs/1", method="reader.py").solve("有3个和4个").answer == ["4"]
    (reader[1] / "slot").write_text("n0+n1")
    assert "has changed or is gone" in mwp.expect_error("solve runs/1 有3个 --method reader.py")


def test_undeclared_setting_is_never_path(mwp, reader):
    mwp("run reader.py demo --set label=muon")
    Path("muon").mkdir()
    Path("muon/notes.txt").touch()
    mwp("run reader.py demo --set label=muon --seed 1 --out runs/beside")
    assert count_seeds() == [2]
    assert read_run("runs/beside").record.contents == {}
    assert not Path("runs/beside/local.json").exists()


def test_keywords_are_never_paths():
    for name in ("muon", "gru"):
        Path(name).mkdir()
    resolved = resolve_request(Request("gts", "demo", options={"optimizer": "muon"}))
    assert (resolved.record.contents, resolved.local.settings) == ({}, {})


def test_paths_of_one_name_are_two_sweep_jobs(reader):
    for method, name, values in (
        ("reader.py", "directory", list(map(str, reader))),
        ("llm", "model", ["/x/qwen/final", "/x/llama/final"]),
    ):
        plan = {"dataset": "demo", "methods": [method], "options": {name: values}}
        first, second = expand_plan(plan, Path("runs"))
        assert compare_systems(first.record, second.record)
        assert str(Path(values[0]).parent) not in json.dumps(first.record.to_json())


def test_teacher_counts_by_recipe(mwp):
    def build_record(**options):
        options |= {"epochs": 1}
        return resolve_request(
            Request("mathsolver", "demo", profile="smoke", options=options)
        ).record

    for epochs in (1, 2):
        mwp(f"run bert2tree demo --profile smoke --limit 8 --set epochs={epochs} --out t{epochs}")
    assert not compare_systems(build_record(), build_record(teacher="t1"))
    (difference,) = compare_systems(build_record(), build_record(teacher="t2"))
    assert (difference.field, difference.key) == ("contents", "teacher")


def test_changed_training_file_splits_row(mwp, demo):
    Path("plan.toml").write_text('dataset = "./custom"\nmethods = ["majority"]')
    write_dataset("custom", train=demo.train[:30], test=demo.test[:9])
    mwp("run majority ./custom")
    mwp("sweep plan.toml")
    write_dataset("custom", train=demo.train[:31])
    mwp("run majority ./custom --seed 1")
    assert count_seeds() == [1, 1]
    outcome = mwp.run_command("sweep plan.toml")
    assert (outcome.status, outcome.out) == (1, "")
    assert "train_hash was" in outcome.err


BASE = RunRecord(method="m", dataset="demo", protocol="standard", code="c", train_hash="t")


def test_unknown_field_is_no_difference():
    first, second = build_identities([BASE, replace(BASE, code=None, data_hash="d")])
    assert first == second
    first, second = build_identities([BASE, replace(BASE, code="other")])
    assert first != second


@pytest.mark.parametrize("seed", range(20))
def test_partition_matches_pairwise_reference(seed):
    choice = random.Random(seed).choice
    choices = {
        "seed": range(3),
        "fold": (0, 1),
        "code": ("c", "d", None if seed % 2 else "c"),
        "data_hash": ("x", "y"),
        "train_share": (1.0, 0.5),
        "settings": ({"rate": 1}, {"rate": 1.0}, {"rate": 2}, {"rate": 1, "added": 0}),
        "contents": ({}, {"rate": "p"}, {"rate": "q"}) if seed % 3 == 0 else ({},),
    }
    records = [
        replace(BASE, at_default=["added"], **{k: choice(values) for k, values in choices.items()})
        for _ in range(30)
    ]
    expected = []
    for index, record in enumerate(records):
        for group in expected:
            if not any(compare_systems(records[other], record) for other in group):
                group.append(index)
                break
        else:
            expected.append([index])
    assert partition_by_system(records) == expected
