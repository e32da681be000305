"""local.json: the paths, URLs and secrets that a record redacts. It is never submitted."""

from pathlib import Path
from typing import Any, NamedTuple

from mwp_harness._base.files import write_json
from mwp_harness._base.formats import read_checked, versioned
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import LOCAL_FILE


class LocalValues(NamedTuple):
    settings: dict[str, Any]
    dataset: str | None = None
    """The absolute path of a custom data set."""


def read_local_values(run_directory: Path) -> LocalValues:
    path = run_directory / LOCAL_FILE
    return LocalValues(**read_checked("local", path)) if path.exists() else LocalValues({})


def write_local_values(run_directory: Path, values: LocalValues, record: RunRecord) -> None:
    """Write `values` if there are any. A file with a secret is readable only by its owner."""
    path = run_directory / LOCAL_FILE
    if not values.settings and not values.dataset:
        path.unlink(missing_ok=True)
        return
    write_json(path, versioned("local", values._asdict()))
    if values.settings.keys() & record.secrets:
        path.chmod(0o600)
