import shutil
from pathlib import Path

from mwp_harness.runs.store.run_files import find_runs, read_run
from support import read_lines, write_dataset
from support.plugins import interrupt_reader, write_reader


def test_resume_ignores_changed_profile(mwp, reader):
    Path("reader.toml").write_text('[cpu]\nlabel = "old"')
    interrupt_reader(mwp, "run reader.py demo --seed 3 --limit 9 --set sizes=[2,3] --out run")
    write_reader("    label:", "    added: int = 0\n    label:")
    Path("reader.toml").write_text('[cpu]\nlabel = "changed"\nrate = 0.5\nadded = 1')
    assert "label was 'old'" in mwp.expect_error("run reader.py demo --seed 3 --limit 9 --out run")
    assert mwp.json("resume run --method reader.py")["n"] == 9
    record = read_run("run").record
    assert record.options == {"added": 0, "label": "old", "rate": None, "sizes": [2, 3]}
    assert (record.seed, record.notes["lengths"]) == (3, [3, 0])


def test_resume_finds_paths_from_another_directory(mwp, reader, demo, monkeypatch):
    write_dataset("custom", train=demo.train[:9], test=demo.test[:4])
    shutil.copytree(reader[1], "inside")
    interrupt_reader(mwp, "run reader.py ./custom --set directory=inside --out run")
    monkeypatch.chdir("..")
    assert "--method FILE.py" in mwp.expect_error("resume work/run")
    command = "resume work/run --method work/reader.py"
    assert "label was ''" in mwp.expect_error(command, "--set label=other")
    mwp(command)
    assert [line["prediction"] for line in read_lines("work/run/predictions.jsonl")] == ["n1"] * 4
    assert "contains a finished run" in mwp.expect_error(command)


def test_resume_runs_remaining_folds(mwp, reader, data_dir):
    interrupt_reader(mwp, "run reader.py asdiv-a --limit 5 --out run --data-dir", data_dir)
    mwp("resume run --method reader.py --data-dir", data_dir)
    assert [run.record.fold for run in find_runs(Path("run"))] == [0, 1, 2, 3, 4]


def test_resume_without_run(mwp):
    assert "contains no run to resume" in mwp.expect_error("resume missing")
    assert not Path("missing").exists()


def test_resume_accepts_previous_default_of_new_setting(mwp, reader):
    interrupt_reader(mwp, "run reader.py demo --limit 9 --out run")
    declaration = 'cap: int = field(default=100, metadata={"previous_default": 0})'
    write_reader("    label:", f"    {declaration}\n    label:")
    assert "cap was None, is 5" in mwp.expect_error("resume run --method reader.py --set cap=5")
    mwp("resume run --method reader.py --set cap=0")
