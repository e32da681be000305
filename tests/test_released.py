"""The two promises. A release wrote each directory of released/, which is never edited."""

import json
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from mwp_harness import load_dataset, load_solver, read_runs
from mwp_harness.datasets.catalog import load_all_specs, resolve_dataset
from mwp_harness.problems.example import fingerprint
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.run_files import read_run
from mwp_harness.scoring.signature import compute_signature
from support import ROOT, read_lines, write_dataset
from support.plugins import count_seeds

RELEASED = ROOT / "tests/released"
PINS = json.loads((RELEASED / "pins.json").read_bytes())
RELEASES = ("603d79b", "cc77e43", "e57d985")
TEXT = "每箱装24个篮球，5箱一共装多少个？"


@pytest.fixture(params=RELEASES)
def record(request, isolated):
    """Copy a release's runs to runs/, and return the stored record of its finished GTS run."""
    shutil.copytree(RELEASED / request.param, "runs")
    return json.loads(Path("runs/finished/run.json").read_bytes())


def read_losses(run):
    return [point["loss"] for point in json.loads(Path(run, "run.json").read_bytes())["curve"]]


def test_finished_run_scores_solves_and_is_probed(mwp, demo, record):
    lines = read_lines("runs/finished/predictions.jsonl")
    result = mwp.json("score runs/finished")
    assert result["signature"] == record["signature"]
    assert result["answer_correct"] == sum(line["verdict"] == "correct" for line in lines)
    problems = [example.problem for example in demo.test[:60]]
    assert load_solver("runs/finished")(problems) == [line["prediction"] for line in lines]
    assert mwp.json("solve runs/finished", [TEXT])["expression"] == "24*24"
    assert read_runs("runs/finished")["train_seconds"].tolist() == [record["seconds"]["train"]]
    command = shlex.split(record["command"])[1:]
    assert "contains a finished run" in mwp.expect_error(command, "--out runs/finished")
    assert mwp.json("probe runs/finished --probe shuffled")["probes"]["shuffled"]["n"] == 60
    assert mwp.json("evaluate runs/finished --split valid --out evaluated")["n"] == 60
    assert read_runs("runs/finished")["train_seconds"].tolist() == [record["seconds"]["train"]]


def test_new_seed_joins_stored_row(mwp, record):
    mwp(shlex.split(record["command"])[1:], "--seed 1")
    assert count_seeds()[-1] == 2


@pytest.mark.parametrize("uses_resume", [True, False])
def test_interrupted_run_resumes_to_same_end(mwp, caplog, record, uses_resume):
    if uses_resume:
        mwp("resume runs/stopped")
    else:
        mwp(shlex.split(record["command"])[1:], "--out runs/stopped")
    assert "resuming at step 16 of 32" in caplog.text
    expected = pytest.approx(read_losses("runs/finished"), abs=2e-3)  # processors round differently
    assert read_losses("runs/stopped") == expected
    assert not compare_runs(read_run("runs/finished").record, read_run("runs/stopped").record)


def test_baseline_without_model_solves(mwp):
    assert mwp.json("solve", RELEASED / "603d79b/retrieval", [TEXT])["answer"] == ["120"]


@pytest.mark.parametrize("release", RELEASES[1:])
def test_custom_method_keeps_identity_until_edited(mwp, release):
    shutil.copytree(RELEASED / release / "custom", "runs/stored")
    source = (RELEASED / "custom.py").read_text("utf-8")
    Path("custom.py").write_text(source)
    mwp("probe runs/stored --probe shuffled --method custom.py")
    mwp("run custom.py demo --limit 5 --seed 1")
    assert count_seeds() == [2]
    Path("custom.py").write_text(source.replace("n0+n1", "n0"))
    assert "is not the code" in mwp.expect_error("probe runs/stored --method custom.py")


@pytest.mark.parametrize("module", PINS["names"])
def test_public_names_remain(module):
    assert set(PINS["names"][module]) <= set(import_module(module).__all__)


def test_export_is_unchanged(mwp):
    lines = mwp("export demo --split valid").splitlines()[:3]
    assert lines == (RELEASED / "export.jsonl").read_text("utf-8").splitlines()


@pytest.mark.parametrize("signature", PINS["signatures"])
def test_data_set_keeps_its_problems(data_dir, signature):
    parts = dict(part.split(":") for part in signature.split("|"))
    fold = int(parts["fold"]) if "fold" in parts else None
    dataset = load_dataset(parts["data"], parts["protocol"], fold=fold, data_dir=data_dir)
    assert compute_signature(dataset, "test") == signature
    assert fingerprint(dataset.train) == PINS["signatures"][signature]


def test_data_set_name_precedes_directory(mwp, demo):
    write_dataset("svamp", train=demo.train[:30], test=demo.test[:7])
    assert resolve_dataset("svamp").spec is not None
    assert mwp.json("run majority ./svamp --out run")["n"] == mwp.json("score run")["n"] == 7
    assert mwp.json("compare run run/predictions.jsonl")["n"] == 7
    mwp("submit run")
    assert "a user's folder of this name" in Path("leaderboards/svamp.md").read_text("utf-8")


def test_generic_modules_name_no_data_set():
    names = "|".join(rf"[\"']{name}[\"'/]" for name, spec in load_all_specs().items() if spec.files)
    sources = (
        path for top in ("harness", "methods", "baselines") for path in (ROOT / top).rglob("*.py")
    )
    naming = {
        p.name
        for p in sources
        if p.parent.name != "sets" and re.search(names, p.read_text("utf-8"))
    }
    assert naming == {"migrations.py"}  # whose migration knows the sets of version 1
