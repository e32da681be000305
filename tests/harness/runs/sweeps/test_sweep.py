import os
import re
import shlex
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest

from mwp_harness import read_runs
from mwp_harness.runs.store.run_files import find_runs
from mwp_harness.runs.sweeps.slurm import parse_resources
from support import ROOT

FLAKY = """from dataclasses import dataclass
from pathlib import Path

@dataclass(frozen=True)
class Flaky:
    def fit(self, train, valid, context):
        assert Path("fixed").exists()
        return lambda problems: ["1"] * len(problems)
"""


def write_plan(text):
    Path("plan.toml").write_text(f'dataset = "demo"\n{text}')
    return "plan.toml"


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("boards", 6),
        ("math23k-5fold", 10),
        ("mathsolver-data", 10),
        ("mathsolver-encoders", 4),
        ("mathsolver-gru", 2),
        ("mathsolver-key-dropout", 6),
        ("mathsolver-losses", 8),
        ("scl-ablations", 3),
        ("scl-alpha", 3),
        ("scl-pruning", 5),
    ],
)
def test_shipped_plans_expand(mwp, name, runs):
    listed = mwp("sweep", ROOT / f"leaderboards/plans/{name}.toml", "--dry-run")
    commands = [shlex.split(line)[1:] for line in listed.splitlines()]
    plan = tomllib.loads((ROOT / f"leaderboards/plans/{name}.toml").read_text("utf-8"))
    assert len({arguments[-1] for arguments in commands}) == len(commands) == runs
    assert {arguments[2] for arguments in commands} == {plan["dataset"]}
    assert {arguments[1] for arguments in commands} - {"bert2tree", "gts"} <= set(plan["methods"])
    assignments = {
        pair for arguments in commands for flag, pair in pairwise(arguments) if flag == "--set"
    }
    for key, values in plan.get("options", {}).items():
        for value in values if isinstance(values, list) else [values]:
            assert f"{key}={value}" in assignments or str(value).startswith("@")
    for variant in plan.get("variants", ()):
        expected = {f"{key}={value}" for key, value in variant.items()}
        assert any(expected <= set(arguments) for arguments in commands)
    directories = set()
    for arguments in commands:  # a teacher is a run of the same data, listed before its student
        for teacher in (w.removeprefix("teacher=") for w in arguments if w.startswith("teacher=")):
            assert teacher in directories
            assert re.findall("share[\\d.]+|seed\\d+", teacher) == re.findall(
                "share[\\d.]+|seed\\d+", arguments[-1]
            )
        directories.add(arguments[-1])
    assert not Path("runs").exists()


def test_failure_does_not_stop_sweep_and_rerun_skips_finished(mwp):
    Path("flaky.py").write_text(FLAKY)
    write_plan('methods = ["flaky.py", "majority"]\nseeds = [0, 1]')
    outcome = mwp.run_command("sweep plan.toml --jobs 2")
    assert (outcome.status, outcome.err.count("exit status 2")) == (1, 2)
    assert "24.0 0.0" in " ".join(outcome.out.split())
    finished = Path("runs/demo-standard-majority-seed0/run.json")
    written = finished.stat().st_mtime_ns
    assert mwp("sweep plan.toml --dry-run").count("# finished") == 2

    Path("fixed").touch()
    assert "flaky" in mwp("sweep plan.toml --jobs 2 --submit")
    assert finished.stat().st_mtime_ns == written
    assert len(read_runs()) == 4


def test_ends_with_one_table(mwp):
    output = mwp("sweep", write_plan('methods = ["majority"]\ntrain_shares = [0.5, 1]'))
    assert (output.count("System"), output.count("majority")) == (1, 2)


def test_referenced_run_is_trained_first(mwp):
    write_plan('methods = ["mathsolver"]\n[options]\nteacher = "@bert2tree"\nepochs = 1')
    mwp("sweep plan.toml --profile smoke --limit 40 --jobs 2 --set encoder=gru")
    seconds = read_runs("runs").set_index("method")["train_seconds"]
    assert seconds["mathsolver"] > seconds["bert2tree"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('methods = ["majority"]\nseed = [1]', "'seed' was unexpected"),
        ('methods = "majority"', "methods: 'majority' is not of type 'array'"),
        ('methods = ["majority"\nseeds = [1]', "line 3"),
        ('methods = ["retrieval"]\noptions.longest = 1', "Did you mean 'longest_ngram'?"),
    ],
)
def test_invalid_plan_is_refused(mwp, text, message):
    output = mwp.expect_error("sweep", write_plan(text))
    assert output.startswith("plan.toml: ")
    assert message in output


def test_jobs_divide_gpus_and_threads(mwp, monkeypatch):
    names = "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"
    line = f"context.report.notes |= {{name: os.environ[name] for name in {names}}}"
    Path("spy.py").write_text("import os\n" + FLAKY.replace('assert Path("fixed").exists()', line))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(6), raising=False)
    mwp("sweep", write_plan('methods = ["spy.py"]\nseeds = [0, 1]'), "--jobs 2")
    notes = {tuple(run.record.notes.values()) for run in find_runs(Path("runs"))}
    assert notes == {("4", "3"), ("7", "3")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--on slurm --resource memroy=4G", "Did you mean 'memory'?"),
        ("--on slurm --resource time=soon", "time takes minutes"),
        ("--on slurm --resource partition=a;b", "partition cannot be 'a;b'"),
        ("--resource time=5", "--resource goes with --on slurm"),
    ],
)
def test_invalid_resource_is_refused(mwp, options, message):
    assert message in mwp.expect_error("sweep", write_plan('methods = ["majority"]'), options)


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("1:30:00", 90), ("2-3", 3060), ("0:30", 1)]
)
def test_times_are_read_as_slurm_reads_them(text, minutes):
    assert parse_resources({"time": text})["time"] == minutes


def test_slurm_gets_user_defaults_but_not_filters(mwp, monkeypatch):
    Path("bin").mkdir()
    for name, output in (("sbatch", "echo Submitted batch job 7"), ("squeue", ""), ("srun", "")):
        Path("bin", name).write_text(f"#!/bin/sh\nenv > {Path.cwd()}/{name}.env\n{output}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    for name in ("SBATCH_ACCOUNT", "SBATCH_PARTITION", "SLURM_CLUSTERS", "SQUEUE_STATES"):
        monkeypatch.setenv(name, "mine")
    Path("plan.toml").write_text('dataset = "demo"\nmethods = ["majority"]')
    assert (
        "job 7 ended" in mwp.run_command("sweep plan.toml --on slurm --resource partition=gpu").err
    )
    variables = {
        line
        for line in Path("sbatch.env").read_text().splitlines()
        if line.startswith(("SB", "SL"))
    }
    assert variables == {"SBATCH_ACCOUNT=mine", "SLURM_CLUSTERS=mine"}
    assert "SQUEUE_STATES" not in Path("squeue.env").read_text()
