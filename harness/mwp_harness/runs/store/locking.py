"""Exclusive access to a run's directory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mwp_harness._base.errors import UserError

_LOCK_FILE = ".lock"
_log = logging.getLogger(__name__)


@contextmanager
def lock_run_directory(run_directory: Path, blocking: bool = False) -> Iterator[None]:
    """Create `run_directory`, and hold its lock during the block.

    If another process has the lock, wait if `blocking`, and otherwise raise `UserError`.
    """
    run_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run_directory / _LOCK_FILE)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        if not blocking:
            raise UserError(
                f"Another process is running in {run_directory}. Wait, or pass another --out."
            ) from error
        _log.info("Waiting for another process to finish in %s.", run_directory)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
