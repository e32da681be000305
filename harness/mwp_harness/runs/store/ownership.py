"""Which files in a directory are ours. Only a readable record proves that a run wrote them."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mwp_harness._base.errors import NewerFormatError, UserError
from mwp_harness._base.formats import read_checked
from mwp_harness.runs.store.migrations import convert_pending
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import (
    BACKUP_FILE,
    CHECKPOINT_DIR,
    LOCAL_FILE,
    MODEL_DIR,
    PARTIAL_PREDICTIONS,
    PENDING_FILE,
    RECORD_FILE,
    WORDS_FILE,
    list_prediction_files,
    read_run,
    write_record,
)

_RESUME_STATE = (CHECKPOINT_DIR, PARTIAL_PREDICTIONS, PENDING_FILE)
_RESERVED_PATTERNS = (
    *(RECORD_FILE, BACKUP_FILE, MODEL_DIR, WORDS_FILE, LOCAL_FILE, *_RESUME_STATE),
    *("predictions*.jsonl*", "on_valid*.jsonl"),
)


def recover_record(run_directory: Path) -> RunRecord | None:
    """Return the record of the run in `run_directory`, finished or not; None if there is no run.

    Raises `UserError` if the directory has files that a run would overwrite, but no record.
    """
    errors = []
    for name, read in (
        (RECORD_FILE, RunRecord.read),
        (BACKUP_FILE, _read_backup),
        (PENDING_FILE, _read_pending),
    ):
        if (run_directory / name).exists():
            try:
                return read(run_directory / name)
            except NewerFormatError:
                raise
            except UserError as error:
                errors.append(f"{error} ")
    for pattern in _RESERVED_PATTERNS:
        for path in run_directory.glob(pattern):
            raise UserError(
                f"{''.join(errors)}{run_directory} contains {path.name}, but no valid "
                f"{RECORD_FILE} that says which run wrote it. Restore it, or pass another --out."
            )
    return None


def is_complete_run(run_directory: Path) -> bool:
    """Return True if `run_directory` has a finished run whose results are all readable."""
    try:
        for run in read_run(run_directory).split_by_solver():
            _ = run.verdicts
        if (run_directory / MODEL_DIR).exists():
            read_checked("words", run_directory / WORDS_FILE)
    except NewerFormatError:
        raise
    except UserError:
        return False
    return True


def has_checkpoints(run_directory: Path) -> bool:
    return any((run_directory / CHECKPOINT_DIR).glob("*"))


def delete_run(run_directory: Path, record: RunRecord) -> None:
    """Delete the files of the run that `record` describes, and no others.

    An interruption leaves an unfinished run without checkpoints, which any command may replace.
    """
    _delete_paths([run_directory / CHECKPOINT_DIR])
    write_record(run_directory, replace(record, status="training"))
    _delete_paths(run_directory / name for name in (MODEL_DIR, *_RESUME_STATE))
    _delete_paths(list_prediction_files(run_directory, record))
    _delete_paths(
        run_directory / name for name in (WORDS_FILE, LOCAL_FILE, BACKUP_FILE, RECORD_FILE)
    )


def delete_resume_state(run_directory: Path) -> None:
    _delete_paths(run_directory / name for name in _RESUME_STATE)


def delete_temporary_files(run_directory: Path) -> None:
    """Delete the partial files that a killed process left among checkpoints and weights."""
    for name in (CHECKPOINT_DIR, MODEL_DIR):
        _delete_paths((run_directory / name).glob(".*.part"))


def _read_backup(path: Path) -> RunRecord:
    record = RunRecord.read(path)
    # Format 2 had no status. It added the libraries to the backup when the run finished.
    return record if record.libraries else replace(record, status="training", solvers=[])


def _read_pending(path: Path) -> RunRecord:
    record = convert_pending(read_checked("pending", path)["started_with"])
    return RunRecord.from_json({"version": 2, **record}, path)


def _delete_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
