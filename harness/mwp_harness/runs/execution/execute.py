"""`mwp run`: deciding from a directory's record whether to train, resume or predict again."""

from dataclasses import replace
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import resolve_dataset
from mwp_harness.runs.execution.predict import predict_run
from mwp_harness.runs.execution.predicting import is_main_process
from mwp_harness.runs.execution.preparation import DEFAULT_RUNS_DIRECTORY, prepare_run
from mwp_harness.runs.execution.request import (
    Request,
    ResolvedRequest,
    add_data_hashes,
    resolve_request,
)
from mwp_harness.runs.execution.train import train_as_worker, train_run
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.identity import compare_runs, format_differences
from mwp_harness.runs.store.locking import lock_run_directory
from mwp_harness.runs.store.ownership import delete_run, is_complete_run, recover_record
from mwp_harness.runs.store.run_files import Run, read_run


def execute_run(
    request: Request,
    output_directory: Path | None = None,
    force: bool = False,
    data_dir: Path | None = None,
    again: bool = False,
) -> Run | None:
    """Start, resume or repair a run, and return it. A process of rank above 0 returns None.

    `force` deletes the run in the directory first; `again` makes a finished run predict again.
    """
    prepared = prepare_run(request, output_directory, data_dir, force)
    directory = prepared.directory
    if not is_main_process():
        previous = recover_record(directory)
        if force or previous is None or previous.status == "training":
            train_as_worker(prepared)
        return None
    with lock_run_directory(directory):
        previous = recover_record(directory)
        if previous and force:
            delete_run(directory, previous)
            previous = None
        if previous is None or previous.status == "training":
            return train_run(prepared, previous)
        if not again and is_complete_run(directory):
            raise UserError(
                f"{directory} contains a finished run. `mwp score` shows it, and --force "
                "replaces it."
            )
        return predict_run(prepared, previous)


def execute_folds(
    request: Request,
    output_directory: Path | None = None,
    force: bool = False,
    data_dir: Path | None = None,
    again: bool = False,
) -> list[Run]:
    """Call `execute_run` for each unfinished fold of `request`, and return all the folds."""
    folds = list_folds(request, output_directory)
    if len(folds) == 1:
        run = execute_run(request, output_directory, force, data_dir, again)
        return [run] if run else []
    # Decided before any training, so that all the processes of a run agree.
    remaining = [
        (fold, directory)
        for fold, directory in folds
        if force
        or again
        or not (
            directory and is_finished_run(directory, resolve_request(fold), DatasetCache(data_dir))
        )
    ]
    for fold, directory in remaining:
        execute_run(fold, directory, force, data_dir, again)
    return [read_run(directory) for _, directory in folds if directory and is_main_process()]


def list_folds(
    request: Request, output_directory: Path | None
) -> list[tuple[Request, Path | None]]:
    """Return the request and the directory of each run that `request` stands for."""
    folds = resolve_dataset(request.dataset, request.protocol).select_folds(request.fold)
    if len(folds) == 1:
        return [(request, output_directory)]
    record = resolve_request(replace(request, fold=0)).record
    parent_directory = (
        output_directory
        or DEFAULT_RUNS_DIRECTORY / replace(record, fold=None).build_directory_name()
    )
    if recover_record(parent_directory):
        raise UserError(f"{parent_directory} contains a single run, not folds. Pass another --out.")
    return [(replace(request, fold=fold), parent_directory / f"fold{fold}") for fold in folds]


def is_finished_run(
    run_directory: Path, resolved: ResolvedRequest, data_cache: DatasetCache
) -> bool:
    """Return True if `run_directory` contains a finished run with the identity of `resolved`.

    Raises `UserError` if it contains a finished run whose identity differs.
    """
    if not is_complete_run(run_directory):
        return False
    previous, record = read_run(run_directory).record, resolved.record
    previous = replace(previous, code=previous.code and previous.code.rpartition("+")[2])
    dataset = data_cache.load(resolved.data, record.fold, record.language).limit_examples(
        record.limit
    )
    if differences := compare_runs(previous, add_data_hashes(record, dataset)):
        raise UserError(
            f"{run_directory} contains a finished run with a different configuration: "
            f"{format_differences(differences)}. Move it, or pass another --out."
        )
    return True
