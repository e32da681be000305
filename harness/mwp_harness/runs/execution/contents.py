"""Hashes for the settings whose value alone does not identify them: paths and runs."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.settings import get_metadata, select_settings
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.record import RunRecord, compute_short_hash
from mwp_harness.runs.store.run_files import read_run

_SAME_RECIPE = "own recipe"


def resolve_paths(method_class: type[Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return those `settings` that are declared as paths or runs and exist, as absolute paths."""

    def resolve_item(name: str, item: Any) -> Any:
        return str(Path(item).resolve()) if _is_existing_path(method_class, name, item) else item

    return {
        name: [resolve_item(name, item) for item in value]
        if isinstance(value, list)
        else resolve_item(name, value)
        for name, value in settings.items()
        if _has_existing_path(method_class, name, value)
    }


def hash_paths(method_class: type[Any], settings: Mapping[str, Any]) -> dict[str, str]:
    """Return a hash of the content of each of `settings` that is a declared, existing path."""
    incidental = select_settings(method_class, "incidental")
    return {
        name: compute_short_hash(
            [
                _hash_path(Path(item)) if _is_existing_path(method_class, name, item) else item
                for item in _to_list(value)
            ]
        )
        for name, value in settings.items()
        if name not in incidental and _has_existing_path(method_class, name, value)
    }


def hash_referenced_runs(method: Any, record: RunRecord) -> dict[str, str]:
    """Return, for each setting that names a run, a hash of how its recipe differs from `record`'s.

    With an empty value the method trains that run itself. A run that is unfinished has no entry.
    """
    hashes = {}
    for name in select_settings(type(method), "run"):
        with suppress(UserError):
            run_directory = getattr(method, name)
            other = read_run(run_directory).record if run_directory else record
            shared = other.settings.keys() & record.settings.keys()
            changes = {
                difference.label: difference.previous
                for difference in compare_runs(other, record)
                if difference.key in shared
            }
            hashes[name] = compute_short_hash(changes) if changes else _SAME_RECIPE
    return hashes


def _has_existing_path(method_class: type[Any], name: str, value: Any) -> bool:
    return any(_is_existing_path(method_class, name, item) for item in _to_list(value))


def _is_existing_path(method_class: type[Any], name: str, item: Any) -> bool:
    """`keywords` in a field's metadata are values that the method never reads from disk."""
    metadata = get_metadata(method_class, name)
    is_path = (metadata.get("path") or metadata.get("run")) and isinstance(item, str)
    # Unlike Path.exists, os.path.exists accepts any text, and is False for an empty one.
    return bool(is_path and item not in metadata.get("keywords", ()) and os.path.exists(item))  # noqa: PTH110


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _hash_path(path: Path) -> str:
    """Hidden files, such as a repository's, are not part of a directory's content."""
    path = path.resolve()
    if path.is_file():
        return _hash_file(path)
    if Path.cwd().is_relative_to(path):  # such as `.` or `/`, which contain the run itself
        return path.name
    names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    visible = (name for name in names if not any(p.startswith((".", "__")) for p in name.parts))
    return compute_short_hash({name.as_posix(): _hash_file(path / name) for name in visible})


def _hash_file(path: Path) -> str:
    status = path.stat()
    return _compute_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _compute_digest(path: Path, *cache_key: int) -> str:
    """Cached, since every run of a sweep may name one large encoder."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
