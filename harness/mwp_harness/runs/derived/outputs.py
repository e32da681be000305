"""Storing a run that is derived from other runs without training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness.problems.dataset import Dataset
from mwp_harness.runs.execution.preparation import DEFAULT_RUNS_DIRECTORY
from mwp_harness.runs.store.locking import lock_run_directory
from mwp_harness.runs.store.ownership import delete_run, recover_record
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import MODEL_DIR, Run, write_run
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.signature import Signature, compute_signature


def check_problems_unchanged(run: Run, dataset: Dataset) -> None:
    """Raise `UserError` if `dataset` no longer has the problems on which `run` was graded."""
    signature = compute_signature(dataset, run.record.split)
    if Signature.parse(signature).hash != Signature.parse(run.record.signature).hash:
        raise UserError(f"The problems of {dataset.name} have changed since {run.folder} was made.")


def choose_directories(
    records: Sequence[RunRecord], output_directory: Path | None, force: bool, sources: Sequence[Run]
) -> list[Path]:
    """Return a directory for each fold in `records`. Raises `UserError` if one is not writable."""
    first, has_folds = records[0], len(records) > 1
    name = replace(first, fold=None if has_folds else first.fold).build_directory_name()
    parent_directory = output_directory or DEFAULT_RUNS_DIRECTORY / (
        name if first.members else f"{name}-evaluated"
    )
    directories = [parent_directory]
    if has_folds:
        directories = [parent_directory / f"fold{record.fold}" for record in records]
    source_directories = {run.folder.resolve() for run in sources}
    for directory in directories:
        if directory.resolve() in source_directories:
            raise UserError(f"{directory} contains a run that must be kept. Pass another --out.")
        _check_replaceable(directory, force)
    return directories


def write_derived_run(
    directory: Path, record: RunRecord, scores: Mapping[str, Score], force: bool
) -> Run:
    """Write a run to `directory` under its lock. With `force`, it replaces a derived run."""
    with lock_run_directory(directory):
        if previous := _check_replaceable(directory, force):
            delete_run(directory, previous)
        return write_run(directory, record, scores)


def _check_replaceable(directory: Path, force: bool) -> RunRecord | None:
    previous = recover_record(directory)
    if previous and (directory / MODEL_DIR).exists():
        raise UserError(f"{directory} contains a run that must be kept. Pass another --out.")
    if previous and not force:
        raise UserError(f"{directory} contains a run. Pass another --out, or --force.")
    return previous
