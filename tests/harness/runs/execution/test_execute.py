import json
import time
from pathlib import Path

import pytest
from filelock import FileLock

from mwp_harness import read_runs
from mwp_harness.runs.execution.timing import ClockReading, compute_cost
from mwp_harness.runs.store.record import CurvePoint, Seconds
from mwp_harness.runs.store.run_files import read_run
from mwp_harness.toolkit import Report
from support.plugins import interrupt_reader, write_reader


def test_force_replaces_only_files_of_run(mwp):
    mwp("run retrieval demo --out run")
    mwp("probe run --probe shuffled")
    assert "contains a finished run" in mwp.expect_error("run majority demo --out run")
    names = ["notes.txt", "predictions.fixed.jsonl", "predictions.jsonl.gz", "probe.a.b.c.jsonl"]
    for name in names:
        Path("run", name).write_text("user's")
    mwp("run majority demo --force --out run")
    assert not [*Path("run").glob("probe.shuffled*")]
    mwp("probe run --probe shuffled")
    assert read_runs("run")["method"].tolist() == ["majority"]
    assert {Path("run", name).read_text() for name in names} == {"user's"}


@pytest.mark.parametrize("name", ["model/weights.safetensors", "run.json", "predictions.jsonl"])
@pytest.mark.parametrize("command", ["run majority demo", "evaluate run", "vote run run"])
def test_other_programs_files_are_never_replaced(mwp, name, command):
    mwp("run majority demo --out run")
    path = Path("work", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"status": "COMPLETED"}')
    assert "but no valid run.json" in mwp.expect_error(command, "--out work --force")
    assert [file for file in Path("work").rglob("*") if file.is_file()] == [path]
    assert path.read_text() == '{"status": "COMPLETED"}'


def test_second_process_is_refused(mwp):
    Path("busy").mkdir()
    with FileLock("busy/.lock"):
        assert "Another process is running in busy" in mwp.expect_error(
            "run majority demo --out busy"
        )


def test_predicting_again_keeps_probes(mwp):
    mwp("run retrieval demo --limit 30 --out run")
    mwp("probe run --probe shuffled --probe numbers")
    expected = read_run("run").score
    mwp("run retrieval demo --limit 30 --out run --again")
    assert read_run("run").score == expected
    next(Path("run").glob("probe.numbers*")).write_text("{")
    mwp("run retrieval demo --limit 30 --out run")
    assert read_run("run").score.probes == {"shuffled": expected.probes["shuffled"]}


def test_checkpoints_refuse_another_configuration(mwp, reader):
    command = "run reader.py demo --out run --set"
    interrupt_reader(mwp, command, f"directory={reader[0]}")
    assert "mwp resume" in mwp.expect_error("score run")
    assert "content of directory was" in mwp.expect_error(command, f"directory={reader[1]}")
    assert "seed was 0, is 1" in mwp.expect_error(command, f"directory={reader[0]} --seed 1")
    mwp(command, f"directory={reader[0]}")


def test_dry_run_prints_plan_and_writes_nothing(mwp, caplog):
    command = "run mathsolver demo --profile smoke --limit 32 --set epochs=2"
    output = mwp(command, "--dry-run")
    assert not [*Path().iterdir()]
    for line in ("Device: cpu", "Encoder: tiny", "Stage teacher: 4 steps", "pretrain: 6 steps"):
        assert line in output
    mwp(command)
    assert output.strip() in caplog.text
    assert Path(output.rpartition("Output directory: ")[2].strip(), "run.json").exists()


def test_paper_profile_on_cpu_is_announced(mwp):
    assert "meant for a GPU" in mwp("run gts demo --profile paper --dry-run")


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [
        ({"device": "cpu", "threads": 2, "processes": 1}, (Seconds(30, 3), "processor")),
        ({"device": "cpu", "threads": 1, "processes": 2}, (Seconds(100, 10), "wall")),
        ({"device": "a GPU", "threads": 1, "processes": 1}, (Seconds(100, 10), "wall")),
        ({}, (Seconds(100, 10), "wall")),
    ],
)
def test_cost_clock(hardware, expected):
    readings = ClockReading(0, 0), ClockReading(100, 60), ClockReading(110, 66)
    assert compute_cost(*readings, Report(hardware=hardware)) == expected


def test_cpu_run_records_processor_time(mwp, monkeypatch):
    monkeypatch.setattr(time, "process_time", lambda: 0.0)
    mwp("run gts demo --profile smoke --limit 16 --set epochs=1 --out run")
    record = json.loads(Path("run/run.json").read_bytes())
    assert (record["clock"], record["seconds"]) == ("processor", {"train": 0, "decode": 0})


@pytest.mark.parametrize(
    ("line", "curve", "notes"),
    [
        ('curve.append({"epoch": 1, "loss": 0.5})', [CurvePoint("train", 1, 0.5)], []),
        ('curve.append({"loss": float("nan")})', [CurvePoint("train", 1)], []),
        ('curve.append({"loss": "low"})', [], ["unreadable_curve"]),
        ("curve = 3", [], ["unreadable_curve"]),
        ("notes[1, 2] = 3", [], ["unreadable_notes"]),
        ("notes['path'] = context.model_dir", [], ["path"]),
        ("encoder = 'bert'", [], ["unreadable_encoder"]),
        ("hardware['threads'] = 'two'", [], ["unreadable_hardware"]),
        ("earlier_seconds = None", [], ["unreadable_seconds"]),
    ],
)
def test_invalid_report_keeps_predictions(mwp, reader, line, curve, notes):
    write_reader('notes["lengths"] = [len(self.label), len(self.credential)]', line)
    assert mwp.json("run reader.py demo --out run")["n"] == 200
    record = read_run("run").record
    assert (record.curve, list(record.notes)) == (curve, notes)
    assert "Wrote" in mwp("submit run")
