"""Atomic file writes."""

import gzip
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds.

    A symbolic link is followed, and an existing file keeps its permissions. A FIFO or a device
    cannot be replaced, so it is yielded itself. Raises `UserError`, naming `path`, on an OSError.
    """
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            temporary_path.touch()
            # Read before the block, in which a library may recreate the file with mode 0600.
            mode = (target if target.exists() else temporary_path).stat().st_mode
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.chmod(mode)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with replacing(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically, compressed if the name ends in .gz."""
    # A lone surrogate, which JSON input can contain, is written back as its JSON escape.
    content = text.encode("utf-8", "backslashreplace")
    write_bytes(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_json(path: Path, value: Any) -> None:
    """Writes JSON atomically."""
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def format_json_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    write_text(path, "".join(map(format_json_line, values)))
