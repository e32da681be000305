"""Training a run, from the start or from its checkpoints."""

import logging
from dataclasses import replace

from mwp_harness._base.progress import hide_progress
from mwp_harness.runs.execution.compatibility import check_same_configuration, has_same_code
from mwp_harness.runs.execution.predicting import predict_as_worker
from mwp_harness.runs.execution.preparation import PreparedRun, describe_run
from mwp_harness.runs.execution.provenance import read_source_state
from mwp_harness.runs.execution.results import predict_results, store_results
from mwp_harness.runs.execution.timing import read_clocks
from mwp_harness.runs.store.local import write_local_values
from mwp_harness.runs.store.ownership import delete_temporary_files, has_checkpoints
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import PENDING_FILE, Run, write_record

_log = logging.getLogger(__name__)


def train_run(prepared: PreparedRun, previous: RunRecord | None) -> Run:
    """Fit the method, predict, and return the stored run. The caller holds the directory's lock.

    `previous` is the unfinished run in the directory, if any. Raises `UserError` if it has
    checkpoints and a different configuration.
    """
    directory, record = prepared.directory, prepared.record
    if previous and has_checkpoints(directory):
        check_same_configuration(directory, previous, record, prepared.resolved)
        record = _merge_code(previous, prepared)
    plan = prepared.plan_training()
    _log.info("%s", describe_run(prepared, plan))
    record = replace(record, **read_source_state())
    write_record(directory, record)
    (directory / PENDING_FILE).unlink(missing_ok=True)
    write_local_values(directory, prepared.resolved.local, record)
    delete_temporary_files(directory)

    started = read_clocks()
    solvers = prepared.fit_solvers(replace(prepared.context, plan=plan))
    record, scores = predict_results(prepared, record, solvers, started, distributed=True)
    return store_results(prepared, record, solvers, scores, distributed=True)


def train_as_worker(prepared: PreparedRun) -> None:
    """Do the part of `train_run` that falls to a process of rank above 0."""
    solvers = prepared.fit_solvers(replace(prepared.context, progress=hide_progress))
    splits = [prepared.record.split]
    if prepared.stores_valid:
        splits.append("valid")
    predict_as_worker(solvers, prepared.resolved.plugin, map(prepared.dataset.split, splits))


def _merge_code(previous: RunRecord, prepared: PreparedRun) -> RunRecord:
    """A bug that stopped a run may be fixed before it resumes. The record then names both codes."""
    record, resolved = prepared.record, prepared.resolved
    history = previous.code or previous.source
    if history is None:
        return record
    if has_same_code(previous, resolved.plugin, type(resolved.method)):
        history = history.rpartition("+")[0]
    else:
        _log.warning("The code has changed since this run began. Its record names both.")
    prefix = f"{history}+" if history else ""
    return replace(
        record,
        code=f"{prefix}{record.code}",
        code_aliases=[f"{prefix}{alias}" for alias in record.code_aliases],
    )
