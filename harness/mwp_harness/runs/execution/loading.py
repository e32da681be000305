"""Finding the method of a stored run, and the settings with which it ran."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.registry import Plugin, find_plugin
from mwp_harness.plugins.settings import get_metadata
from mwp_harness.runs.store.local import read_local_values
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.redaction import is_hashed_secret
from mwp_harness.runs.store.run_files import LOCAL_FILE


def find_run_plugin(run_directory: Path, record: RunRecord, method_file: str | None) -> Plugin:
    """Return the method of `record`. Only the user, through `method_file`, can name a file."""
    if method_file is None and record.method.endswith(".py"):
        raise UserError(f"{run_directory}: {record.method!r} is not a method's name.")
    try:
        return find_plugin(method_file or record.method)
    except UserError as error:
        raise UserError(f"{error} For a run of your own file, add --method FILE.py.") from error


def read_settings(
    run_directory: Path,
    record: RunRecord,
    method_class: type[Any],
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the run's unredacted settings that `method_class` has, and `overrides`.

    Raises `UserError` if only the hash of a secret is left.
    """
    names = {field.name for field in dataclasses.fields(method_class)}
    settings = {name: value for name, value in record.settings.items() if name in names}
    for name, value in read_local_values(run_directory).settings.items():
        metadata = get_metadata(method_class, name)
        # Version 1 of local.json has a path for any value that matched a file, such as `muon`.
        is_path = metadata.get("path") or metadata.get("run")
        is_path = is_path and settings.get(name) not in metadata.get("keywords", ())
        if name in names and (is_path or name in record.shortened + record.secrets):
            settings[name] = value
    settings |= overrides or {}
    for name in record.secrets:
        if is_hashed_secret(settings.get(name)):
            raise UserError(
                f"{run_directory / LOCAL_FILE} lacks the secret setting {name}. Restore it, or "
                "repeat the run's command."
            )
    return settings
