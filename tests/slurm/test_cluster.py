"""`mwp sweep --on slurm` against a real Slurm: tox -e slurm."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mwp_harness.runs.store.run_files import find_runs
from support import MWP, find_free_port, run_program, skip_unavailable

SLOW = """import os, time
from dataclasses import dataclass
from pathlib import Path

@dataclass(frozen=True)
class Slow:
    starts: int = 1
    after: str = ""

    def fit(self, train, valid, context):
        assert not self.after or Path(self.after, "run.json").exists()
        with (context.checkpoint_dir / "starts").open("a+") as starts:
            print(os.environ["SLURM_JOB_ID"], file=starts)
            starts.seek(0)
            jobs = starts.read().split()
        while len(jobs) < self.starts or Path("hold").exists():
            time.sleep(0.2)
        assert not Path("fail").exists(), "asked to fail"
        context.report.notes["jobs"] = jobs
        return lambda problems: ["1"] * len(problems)
"""
SWEEP = [*MWP, "sweep", "plan.toml", "--on", "slurm"]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    if not shutil.which("slurmctld") or os.geteuid():
        skip_unavailable("needs root, and slurmctld on PATH")
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{directory}/slurm.conf")
        start = [
            Path(__file__).with_name("start.sh"),
            directory,
            str(find_free_port()),
            str(find_free_port()),
        ]
        with subprocess.Popen(start) as daemons:
            try:
                wait_until(Path(directory, "slurmd.pid").exists, 30)
                wait_until(lambda: "idle" in subprocess.getoutput("sinfo -h"), 60)
                yield
                run_program("scancel", "--user", "root")
            finally:
                daemons.terminate()


def write_plan(text):
    for name in ("slow", "first"):
        Path(f"{name}.py").write_text(SLOW)
    Path("plan.toml").write_text(f'dataset = "demo"\nmethods = ["slow.py"]\n{text}')


def read_queue(columns="%i"):
    return run_program("squeue", "-h", "-o", columns).splitlines()


def test_resources_dependencies_and_killed_submitter(mwp):
    write_plan('options.after = "@first.py"')
    Path("hold").touch()
    resources = ["partition=main", "time=0:10:00", "memory=1500M", "gpus=1"]
    with subprocess.Popen([*SWEEP, *(f"--resource={item}" for item in resources)]) as submitter:
        wait_until(lambda: sorted(read_queue("%T %r")) == ["PENDING Dependency", "RUNNING None"])
        submitter.kill()
    assert read_queue("%P %l %m") == ["main 10:00 1500M"] * 2
    assert all("gpu:1" in line for line in read_queue("%b"))
    submitted = read_queue()
    with subprocess.Popen(SWEEP, stderr=subprocess.PIPE, text=True) as again:
        assert all("is already job" in again.stderr.readline() for _ in submitted)
        Path("hold").unlink()
        assert again.wait(120) == 0
    assert sorted(
        job for run in find_runs(Path("runs")) for job in run.record.notes["jobs"]
    ) == sorted(submitted)


def test_failed_job_is_named_with_its_log(mwp):
    write_plan('options.after = "@first.py"')
    Path("fail").touch()
    outcome = mwp.run_command("sweep plan.toml --on slurm")
    assert (outcome.status, "a run that it needs has failed" in outcome.err) == (1, True)
    assert "asked to fail" in Path(re.search(r"finishing; see (\S+)", outcome.err)[1]).read_text()
    assert "Slurm refused" in mwp.expect_error(
        "sweep plan.toml --on slurm --resource partition=none"
    )


@pytest.mark.parametrize("why", ["time", "pre-emption"])
def test_stopped_job_is_requeued_and_resumes(why):
    write_plan("options.starts = 2")
    with subprocess.Popen([*SWEEP, "--resource", f"time={1 if why == 'time' else 30}"]) as sweep:
        try:
            wait_until(lambda: any(Path("runs").glob("*/checkpoints/starts")))
            if why == "pre-emption":
                run_program("sbatch", "--partition", "urgent", "--exclusive", "--wrap", "sleep 1")
            assert sweep.wait(400) == 0
        finally:
            sweep.kill()
    (run,) = find_runs(Path("runs"))
    first, second = run.record.notes["jobs"]
    assert first == second
