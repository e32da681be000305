"""Two real processes, over gloo on loopback."""

import json
import sys
from pathlib import Path

import pytest

from mwp_harness.runs.execution.execute import execute_run
from mwp_harness.runs.store.run_files import find_runs, read_run
from support import find_free_port, models, read_lines, run_program, two_processes, write_dataset


def run_torchrun(*command):
    options = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {find_free_port()}"
    return run_program(sys.executable, "-m", "torch.distributed.run", *options.split(), *command)


def test_every_method_trains_and_resumes_as_in_one_process():
    run_torchrun("--no-python", sys.executable, two_processes.__file__, *models.METHODS)
    for name in models.METHODS:
        one = execute_run(two_processes.build_request(name), Path("one", name)).record
        two = read_run(Path("two", name)).record
        assert two.hardware["processes"] == 2
        # Each loss rests on all the steps before it; MathSolver's also on every process's keys.
        for expected, actual in zip(one.curve, two.curve, strict=True):
            assert actual.loss == pytest.approx(expected.loss, abs=2e-4)
            assert actual.valid == expected.valid


def test_parallel_members_match_single_process(mwp):
    command = "run laptop demo --profile smoke --limit 45 --device cpu --set members=2"
    command += " --set reader_layers=2 --set tuned_layers=1 --set tuned_epochs=2 --out"
    run_torchrun("-m", "mwp_harness", *command.split(), "two")
    mwp(command, "one")
    models.assert_same_run("one", "two")
    one, two = read_run(Path("one")), read_run(Path("two"))
    assert (one.record.hardware["processes"], two.record.hardware["processes"]) == (1, 2)
    assert (one.record.parameters, one.record.notes) == (two.record.parameters, two.record.notes)
    assert {point.stage for point in two.record.curve} == {"train", "train2"}
    assert read_lines("one/predictions.jsonl") == read_lines("two/predictions.jsonl")


def test_both_processes_predict(mwp, demo):
    write_dataset("custom", train=demo.train[:45], test=demo.train[:300])
    Path("loud.py").write_text(
        "import os\nfrom dataclasses import dataclass\nfrom mwp_methods import Seq2Tree\n"
        "from mwp_methods.gts import GTS\nclass Model(Seq2Tree):\n"
        "    def decode(self, items, *rest):\n"
        "        open('rank' + os.environ['RANK'], 'a').write('.' * len(items))\n"
        "        return super().decode(items, *rest)\n"
        "@dataclass(frozen=True, kw_only=True)\nclass Loud(GTS):\n    MODEL = Model"
    )
    run_torchrun(
        *["-m", "mwp_harness", "run", "loud.py", "custom", "--profile", "smoke", "--out", "two"]
    )
    assert [len(Path(f"rank{rank}").read_text()) for rank in (0, 1)] == [250, 50]
    assert all(row.prediction and row.confidence for row in read_run("two").score.rows)


def test_command_writes_and_prints_one_run():
    command = "-m mwp_harness run gts demo --profile smoke --limit 45 --device cpu --json"
    assert json.loads(run_torchrun(*command.split()))["n"] == 45
    (run,) = find_runs(Path("runs"))
    assert len({row.id for row in run.score.rows}) == 45
