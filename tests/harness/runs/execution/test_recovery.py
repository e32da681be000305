"""Each file of a run, empty, truncated, zeroed or missing: the same result, or a remedy."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from mwp_harness import UserError, load_solver
from mwp_harness.runs.store.run_files import read_run
from mwp_methods import Training
from support import ROOT, models

COMMAND = "demo --profile smoke --limit 32 --set epochs=3 --set layers=1 --set checkpoint_seconds=0"
TEXT = ["每箱装24个篮球，5箱一共装多少个？"]
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[: 3 * len(content) // 4].ljust(len(content), b"\0"),
    "missing": None,
}


def generate_corrupt_copies(run, pattern="."):
    files = (p.relative_to(run) for p in Path(run).rglob("*") if p.is_file())
    for path in sorted(file for file in files if re.search(pattern, str(file))):
        for corrupt in CORRUPTIONS.values():
            shutil.rmtree("copy", ignore_errors=True)
            shutil.copytree(run, "copy")
            corrupt_file(Path("copy", path), corrupt)
            yield path


def corrupt_file(path, corrupt):
    path.write_bytes(corrupt(path.read_bytes())) if corrupt else path.unlink()


@pytest.mark.parametrize(
    ("name", "files"), [("gts", "."), ("scl", "encoder|source"), ("laptop", "judge|reader/w")]
)
def test_finished_run(mwp, name, files, monkeypatch):
    command = f"run {name} {COMMAND} --out"
    mwp(command, "run")
    score, solved = mwp.json("score run"), mwp.json("solve run", TEXT)
    monkeypatch.delattr(Training, "run")  # nothing below may train
    for path in generate_corrupt_copies("run", files):
        for arguments, expected in ((["score", "copy"], score), (["solve", "copy", *TEXT], solved)):
            outcome = mwp.run_command([*arguments, "--json"])
            if outcome.status == 0:
                assert json.loads(outcome.out) == expected, path
                continue
            assert (outcome.status, str(Path("copy", path)) in outcome.err) == (2, True), (
                outcome.err
            )
            if path.parts[0] == "model":
                assert re.search("Restore a copy|Copy it from", outcome.err)
            else:
                assert "Repeat the run's command" in outcome.err
                mwp(command, "copy")
                assert mwp.json(arguments) == expected
                assert read_run("copy").record == read_run("run").record


def test_unfinished_run(mwp, interrupt):
    command = f"run gts {COMMAND} --out"
    mwp(command, "straight")
    interrupt(f"{command} stopped", "train", 5)
    for _ in generate_corrupt_copies("stopped"):
        mwp(command, "copy")
        models.assert_same_run("straight", "copy")


def test_corrupt_checkpoints_and_missing_records_are_named(mwp, interrupt):
    command = f"run gts {COMMAND} --out run"
    interrupt(command, "train", 5)
    Path("run/run.json").unlink()
    assert "dropout was 0.1" in mwp.expect_error(command, "--set dropout=0.2")
    for path in Path("run/checkpoints").iterdir():
        corrupt_file(path, CORRUPTIONS["zeroed"])
    shutil.copytree("run", "forced")
    assert mwp.json(command, "--out forced --force")["n"] == 32
    assert "train.safetensors is" in mwp.expect_error(command)
    for name in ("run.json", "backup.json"):
        Path("run", name).unlink()
    assert "no valid run.json" in mwp.expect_error(command)


def test_weights_without_record_are_never_relabelled(mwp):
    command = f"run gts {COMMAND} --out run"
    mwp(command)
    weights = Path("run/model/weights.safetensors").read_bytes()
    Path("run/run.json").unlink()
    assert "seed was 0, is 7" in mwp.expect_error(command, "--seed 7 --set epochs=1")
    Path("run/backup.json").unlink()
    for options in ("", "--seed 7 --set epochs=1"):
        assert "no valid run.json" in mwp.expect_error(command, options)
    assert Path("run/model/weights.safetensors").read_bytes() == weights


def test_encoder_file_without_checksum_is_validated():
    shutil.copytree(ROOT / "tests/released/603d79b/finished", "run")
    Path("run/model/encoder/words.json").write_text("")
    with pytest.raises(UserError, match=r"encoder/words\.json is"):
        load_solver("run")


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o027, 0o640)])
def test_every_file_follows_umask(mwp, interrupt, umask, mode):
    previous_umask = os.umask(umask)
    try:
        interrupt(f"run bert2tree {COMMAND} --out stopped", "train", 2)
        mwp(f"run bert2tree {COMMAND} --out run")
        mwp("run majority demo")
        mwp("submit runs")
    finally:
        os.umask(previous_umask)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {str(path): mode for path in files} == {str(p): p.stat().st_mode & 0o777 for p in files}
