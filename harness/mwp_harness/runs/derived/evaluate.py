"""`mwp evaluate`: a trained model's predictions on another split or data set, as a new run."""

import logging
import shlex
from dataclasses import fields, replace
from pathlib import Path

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.datasets.catalog import resolve_dataset
from mwp_harness.problems.languages import LANGUAGES
from mwp_harness.runs.derived.inference import load_solver
from mwp_harness.runs.derived.outputs import choose_directories, write_derived_run
from mwp_harness.runs.derived.sources import read_trial
from mwp_harness.runs.execution.request import redact_dataset
from mwp_harness.runs.execution.timing import read_clocks
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.runs.store.record import DataChoice, RunRecord
from mwp_harness.runs.store.redaction import redact_value
from mwp_harness.runs.store.run_files import Run
from mwp_harness.scoring.signature import compute_signature

_log = logging.getLogger(__name__)


def evaluate_run(
    source: str,
    target: Target,
    data_cache: DatasetCache,
    method: str | None,
    output_directory: Path | None,
    force: bool,
) -> list[Run]:
    """Store and return a run for each fold, of the model in `source` or of the `target` data."""
    runs = read_trial(source).runs
    if len(runs) > 1 and (target.dataset or target.protocol):
        raise UserError(f"{source} has a model for each fold. For other data, name one of them.")
    split = target.split or "test"
    check_name("split", split, ("test", "valid"))
    jobs = []
    for run in runs:
        for record in _build_records(replace(run.record, split=split), target):
            dataset = data_cache.require_for_record(run, record, target.dataset)
            jobs.append(
                (run, replace(record, signature=compute_signature(dataset, split)), dataset)
            )
    records = [record for _, record, _ in jobs]
    directories = choose_directories(records, output_directory, force, runs)
    results = []
    for (run, record, dataset), directory in zip(jobs, directories, strict=True):
        started = read_clocks()
        is_transfer = (record.dataset, record.own_data) != (run.record.dataset, run.record.own_data)
        resegment = is_transfer and record.language == "zh"  # each set has its own segmentation
        scores = {
            name: load_solver(
                f"{run.folder}:{name}", method=method, data_dir=data_cache.data_dir
            ).score(dataset, split, resegment)
            for name in record.solvers
        }
        record = replace(
            record,
            seconds=replace(record.seconds, decode=round(read_clocks().wall - started.wall, 1)),
            command=_format_command(source, target),
            notes=record.notes | {"training_command": run.record.command},
        )
        results.append(write_derived_run(directory, record, scores, force))
    return results


def _build_records(record: RunRecord, target: Target) -> list[RunRecord]:
    """Return `record` for each fold of the data that `target` names."""
    if not (target.dataset or target.protocol):
        return [record]
    choice = resolve_dataset(target.dataset or record.dataset, target.protocol)
    is_same_data = (choice.name, not choice.spec) == (record.dataset, record.own_data)
    if is_same_data and target.protocol in (None, record.protocol):
        return [record]
    language = choice.language()
    if language != record.language:
        _log.warning("The model learned from %s problems.", LANGUAGES[record.language].name)
    transfer = replace(
        record,
        dataset=choice.name,
        own_data=not choice.spec,
        language=language,
        protocol=choice.protocol,
        folds=choice.folds,
        trained_on=DataChoice(*(getattr(record, field.name) for field in fields(DataChoice))),
    )
    return [replace(transfer, fold=fold) for fold in choice.select_folds(None)]


def _format_command(source: str, target: Target) -> str:
    arguments = ["mwp", "evaluate", redact_value(source)]
    for name, value in target._asdict().items():
        if value is not None:
            arguments += (f"--{name}", redact_dataset(str(value)))
    return shlex.join(arguments)
