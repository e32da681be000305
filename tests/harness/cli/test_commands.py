import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from mwp_harness.cli import app
from mwp_harness.datasets.catalog import load_all_specs
from support import models, run_program, write_gold


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run gst demo", "Did you mean 'gts'?"),
        ("run majority math32k", "Did you mean 'math23k'?"),
        ("run majority cm17k --protocol lowrez", "Did you mean 'lowres'?"),
        ("run gts demo --profile smok", "Did you mean 'smoke'?"),
        ("run gts demo --set epoch=1", "Did you mean 'epochs'?"),
        ("run gts demo --set epochs=many", "takes a whole number"),
        ("run gts demo --set epochs=0", "epochs must be at least 1"),
        ("run gts demo --set dropout=nan", "dropout must be at least 0"),
        ("run gts demo --set epochs", "takes KEY=VALUE"),
        ("run majority demo --train-share 2", "--train-share must be"),
        ("run majority math23k --protocol 5fold --fold 5", "needs --fold, from 0 to 4"),
        ("export mawps --split train", "needs --fold"),
        ("run ./none.py demo", "no such file"),
        ("export demo --split tset", "Did you mean 'test'?"),
        ("score none.jsonl --dataset demo", "none.jsonl: no such file"),
        ("score .", "with --dataset NAME"),
        ("leaderboard", "no such directory"),
        ("report", "No finished run"),
    ],
)
def test_user_error_prints_one_message(mwp, command, message):
    assert message in mwp.expect_error(command)
    assert not Path("runs").exists()


def test_empty_name_is_not_working_directory(mwp):
    assert "Unknown data set, directory or file ''" in mwp.expect_error("audit", [""])


def test_list_and_version(mwp):
    assert re.search("asdiv-a .*non-commercial", mwp("list"))
    assert all(word in mwp("list") for word in ("train+valid", "mathsolver", "paper, cpu, smoke"))
    assert mwp("--version") == f"mwp-harness {version('mwp-harness')}\n"


def test_help_groups_every_command(mwp):
    groups = re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", mwp("--help"), re.MULTILINE)
    group_titles = {n: title for title, text in groups for n in re.findall(r"(?m)^  (\w+)", text)}
    assert sorted(group_titles) == sorted(command.name for command in app.registered_commands)
    assert group_titles["score"] == group_titles["compare"] != group_titles["evaluate"]


def test_shell_completion(mwp, monkeypatch):
    monkeypatch.setenv("_MWP_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "mwp lead")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert mwp().split() == ["leaderboard"]


def test_scoring_loads_no_heavy_library(demo):
    write_gold("p.jsonl", demo.test)
    command = "-X", "importtime", "-m", "mwp_harness", "score", "p.jsonl", "--dataset", "demo"
    imports = run_program("sh", "-c", '"$@" 2>&1', "sh", sys.executable, *command)
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "pandas", "sympy", "sklearn", "numpy"}


def test_demo_prints_leaderboard_and_writes_nothing(mwp):
    output = mwp("demo")
    lines = [line.split() for line in output.splitlines() if line.startswith(("gts", "majority"))]
    assert [line[:2] for line in lines[:2]] == [["gts", "smoke"], ["majority", "default"]]
    gts, retrieval = (
        float(re.search(rf"{n} \D+([\d.]+)", output)[1]) for n in ("gts", "retrieval")
    )
    assert gts > retrieval + 30
    assert "generated" in output
    assert output.split()[-4:] == ["mwp", "run", "retrieval", "math23k"]
    assert not [*Path().iterdir()]


def test_every_published_set_and_method_has_citation(mwp):
    names = [name for name, spec in load_all_specs().items() if spec.files] + models.METHODS
    entries = mwp("cite", names)
    assert len(set(re.findall(r"^@\w+\{(\w+),$", entries, re.MULTILINE))) == len(names)
    assert entries.count("{") == entries.count("}")
