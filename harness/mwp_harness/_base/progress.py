"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Advance = Callable[[int, str], None]
"""Takes the amount done so far, and a remark."""

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def show_progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield _create_line_writer(title, total, done)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left {task.fields[remark]}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total or None, completed=done, remark="")
        yield lambda amount, remark: bar.update(task, completed=amount, remark=remark)


@contextmanager
def hide_progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    yield lambda amount, remark: None


def _create_line_writer(title: str, total: int, first: int) -> Advance:
    started = written = time.monotonic()

    def advance(done: int, remark: str) -> None:
        nonlocal written
        now = time.monotonic()
        if now - written >= _SECONDS_BETWEEN_LINES and first < done <= total:
            written = now
            remaining = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            print(
                f"{title}: {done / total:.0%}, {remaining} left {remark}",
                file=sys.stderr,
                flush=True,
            )

    return advance
