import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mwp_harness.runs.store.run_files import read_run
from support import MWP, ROOT
from support.plugins import write_reader


@pytest.mark.parametrize(
    "command",
    [
        "probe run --method reader.py",
        "evaluate run --split valid --method reader.py",
        "solve run 有3个 --method reader.py",
        "run reader.py demo --limit 20 --out run --again",
    ],
)
def test_edited_method_cannot_use_stored_run(mwp, reader, command):
    mwp("run reader.py demo --limit 20 --out run")
    write_reader('"n0"', '"n1"')
    assert "is not the code that made run" in mwp.expect_error(command)
    write_reader("Predicts the content", "Returns the content")
    mwp(command)


def test_builtin_method_loads_after_upgrade_but_not_after_edit(mwp):
    mwp("run majority demo --limit 20 --out run")
    record_path = Path("run/run.json")
    record_path.write_text(record_path.read_text("utf-8").replace('"v1"', '"v0"'), "utf-8")
    mwp("probe run --probe shuffled")
    mwp("evaluate run --split valid")
    shutil.copytree(ROOT / "baselines", "baselines")
    with Path("baselines/mwp_baselines/majority.py").open("a") as file:
        file.write("\nEDITED = True\n")
    python_path = os.pathsep.join(["baselines", os.environ.get("PYTHONPATH", "")])
    process = subprocess.run(
        [*MWP, "probe", "run"], env=os.environ | {"PYTHONPATH": python_path}, capture_output=True
    )
    assert (process.returncode, b"is not the code that made run" in process.stderr) == (2, True)


def test_concurrent_probes_are_all_stored(mwp, reader):
    write_reader("# a comment", "__import__('time').sleep(0.5)")
    mwp("run reader.py demo --limit 20 --out run")
    names = ["numbers", "shuffled", "distractor"]
    processes = [
        subprocess.Popen([*MWP, "probe", "run", "--method", "reader.py", "--probe", name])
        for name in names
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(read_run("run").score.probes) == sorted(names)
