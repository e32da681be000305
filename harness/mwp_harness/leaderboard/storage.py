"""The runs under `leaderboards/runs`, and the only code that changes them.

A change is a transaction. It is written to a staging directory, and is committed by renaming
that directory. If the writer is killed after that, the next reader or writer completes it.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from mwp_harness._base.errors import UserError
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import Run, find_runs, write_run
from mwp_harness.scoring.score import Score

RUNS_DIRECTORY = "runs"
_STAGING, _COMMITTED, _LOCK = ".mwp-staging", ".incoming", ".lock"
_SUBMITTED_FILE = re.compile(r"run\.json|(predictions|probe)(\..+)?\.jsonl(\.gz)?|\..+\.\d+\.part")


class RunContents(NamedTuple):
    record: RunRecord
    scores: dict[str, Score]
    """By solver."""


def read_submitted_runs(root: Path, strict: bool = True) -> list[Run]:
    """Return the runs of the leaderboards in `root`. If `strict`, a missing record is an error."""
    _recover_transaction(root)
    return find_runs(root / RUNS_DIRECTORY, strict)


def read_runs(directories: Sequence[Path]) -> list[Run]:
    """Return the finished runs below `directories`. Raise `UserError` if one contains none."""
    runs = []
    for directory in directories:
        for candidate in (directory / RUNS_DIRECTORY, directory.resolve()):
            if candidate.name == RUNS_DIRECTORY:
                _recover_transaction(candidate.parent)
        if not (directory_runs := find_runs(directory)):
            raise UserError(f"No finished run in {directory}.")
        runs += directory_runs
    return runs


@contextmanager
def lock_leaderboards(root: Path) -> Iterator[None]:
    """Hold the write lock of `root`, after completing an interrupted transaction."""
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / _LOCK):
        _apply_transaction(root)
        yield


def check_replaceable(run_directory: Path) -> None:
    """Raise `UserError` if `run_directory` contains anything that a submission does not write."""
    if not os.path.lexists(run_directory):
        return
    if run_directory.is_symlink() or not run_directory.is_dir():
        foreign_paths = [run_directory]
    else:
        foreign_paths = [
            path
            for path in sorted(run_directory.iterdir())
            if not (path.is_file() and _SUBMITTED_FILE.fullmatch(path.name))
        ]
    if foreign_paths:
        raise UserError(
            f"Cannot replace {run_directory}: `mwp submit` did not write "
            f"{', '.join(map(str, foreign_paths[:3]))}. Move that away, or pass --boards a "
            "directory that is used for leaderboards only."
        )


def store_runs(root: Path, runs: Mapping[Path, RunContents], removed: Iterable[Path] = ()) -> None:
    """Write `runs` and delete the run directories `removed`, all or nothing. Requires the lock."""
    staging = root / _STAGING
    try:
        staging.mkdir()
        for directory in {*removed, *runs}:
            check_replaceable(directory)
            (staging / directory.name).mkdir()  # if it stays empty, the run is deleted
        for directory, contents in runs.items():
            write_run(staging / directory.name, *contents, compressed=True)
        staging.rename(root / _COMMITTED)
    finally:
        _apply_transaction(root)


def _recover_transaction(root: Path) -> None:
    if (root / _COMMITTED).exists():
        with lock_leaderboards(root):
            pass


def _apply_transaction(root: Path) -> None:
    """Move the committed runs into place. It can be interrupted anywhere and repeated."""
    staging, committed, destination = root / _STAGING, root / _COMMITTED, root / RUNS_DIRECTORY
    shutil.rmtree(staging, ignore_errors=True)
    if not committed.exists():
        return
    sources = sorted(committed.iterdir())
    for source in sources:
        check_replaceable(source)
        check_replaceable(destination / source.name)
    staging.mkdir()
    destination.mkdir(exist_ok=True)
    # Every old run leaves before a new one arrives, so that no reader can pool the two.
    for source in sources:
        if (destination / source.name).exists():
            (destination / source.name).rename(staging / source.name)
    for source in sources:
        if any(source.iterdir()):
            source.rename(destination / source.name)
        else:
            source.rmdir()
    committed.rmdir()
    shutil.rmtree(staging)
