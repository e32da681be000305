"""`mwp resume`: reconstructing the request of an unfinished run from its directory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import get_data_directory
from mwp_harness.plugins.settings import select_settings
from mwp_harness.runs.execution.loading import find_run_plugin, read_settings
from mwp_harness.runs.execution.request import Request, resolve_request, serialize_settings
from mwp_harness.runs.store.local import read_local_values
from mwp_harness.runs.store.ownership import recover_record
from mwp_harness.runs.store.record import RunRecord


def reconstruct_request(
    directory: Path,
    method_file: str | None,
    dataset: str | None,
    overrides: Mapping[str, Any],
    data_dir: Path | None,
) -> Request:
    """Return the request that continues the run, or the folds, in `directory`.

    Its settings are those that the run began with, whatever its profile says today; a setting that
    was added since has its default. `overrides` supplies what the run did not store.
    """
    has_folds = not recover_record(directory)
    run_directory = directory / "fold0" if has_folds else directory
    record = recover_record(run_directory)
    if record is None:
        raise UserError(f"{directory} contains no run to resume. Expected the --out of `mwp run`.")
    if record.origin != "harness" or record.members or record.trained_on:
        raise UserError(f"{directory} contains predictions only, so there is nothing to resume.")
    method_class = find_run_plugin(run_directory, record, method_file).load()
    request = Request(
        method=method_file or record.method,
        dataset=dataset or _locate_dataset(run_directory, record, data_dir),
        protocol=record.protocol,
        profile=record.profile,
        seed=record.seed or 0,
        split=record.split,
        fold=record.fold,
        train_share=record.train_share,
        limit=record.limit,
    )
    profile_settings = serialize_settings(resolve_request(request, record.language).method)
    incidental = select_settings(method_class, "incidental")
    defaults = serialize_settings(method_class())
    settings = {name: value for name, value in defaults.items() if name not in incidental}
    settings |= read_settings(run_directory, record, method_class, overrides)
    options = {
        name: value for name, value in settings.items() if value != profile_settings.get(name)
    }
    return replace(request, options=options, fold=None if has_folds else record.fold)


def _locate_dataset(run_directory: Path, record: RunRecord, data_dir: Path | None) -> str:
    if not record.own_data:
        return record.dataset
    stored_path = read_local_values(run_directory).dataset
    for path in (stored_path, f"./{record.dataset}", get_data_directory(data_dir) / record.dataset):
        if path and Path(path).exists():
            return str(path)
    raise UserError(f"Cannot find {record.dataset}, the data of {run_directory}. Pass --dataset.")
