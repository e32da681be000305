"""Predicting again for a finished run, from what it has stored."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.protocols import Solver, SupportsLoad
from mwp_harness.runs.execution.compatibility import check_code, check_same_configuration
from mwp_harness.runs.execution.preparation import PreparedRun
from mwp_harness.runs.execution.provenance import read_source_state
from mwp_harness.runs.execution.results import predict_results, store_results
from mwp_harness.runs.execution.solvers import name_solvers
from mwp_harness.runs.execution.timing import read_clocks
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.local import write_local_values
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import Run, list_prediction_files
from mwp_harness.scoring.score import Score

_log = logging.getLogger(__name__)


def predict_run(prepared: PreparedRun, previous: RunRecord) -> Run:
    """Replace the predictions of the finished run `previous`. The caller holds the lock.

    A method without `load` is fitted again. The record keeps the cost of the first predictions.
    Raises `UserError` if `prepared` has a different configuration or code.
    """
    directory = prepared.directory
    method, plugin = prepared.resolved.method, prepared.resolved.plugin
    check_same_configuration(directory, previous, prepared.record, prepared.resolved)
    check_code(directory, previous, plugin, type(method))
    _log.info("Predicting again in %s", directory)
    write_local_values(directory, prepared.resolved.local, prepared.record)
    started = read_clocks()
    solvers: Mapping[str, Solver]
    if isinstance(method, SupportsLoad):
        with plugin.wrap_errors("while loading its run"):
            solvers = name_solvers(method.load(prepared.context), method)
        record, scores = previous, predict_results(prepared, previous, solvers, started)[1]
    else:
        solvers = prepared.fit_solvers(prepared.context)
        record = replace(prepared.record, **read_source_state())
        record, scores = predict_results(prepared, record, solvers, started)
        record = replace(
            record,
            notes=previous.notes | record.notes,
            seconds=previous.seconds,
            clock=previous.clock,
            hardware=previous.hardware,
            peak_gb=previous.peak_gb,
        )
    if not compare_runs(previous, record):
        scores = _add_stored_probes(Run(directory, previous, previous.solvers[0]), scores)
    run = store_results(prepared, record, solvers, scores)
    current_files = list_prediction_files(directory, run.record)
    for path in set(list_prediction_files(directory, previous)).difference(current_files):
        path.unlink(missing_ok=True)
    return run


def _add_stored_probes(run: Run, scores: Mapping[str, Score]) -> dict[str, Score]:
    """Return `scores` with each probe of `run` whose files are readable for every solver."""
    scores = dict(scores)
    for name in run.record.probes:
        with suppress(UserError):
            scores = {
                solver: replace(
                    score,
                    probes={**score.probes, name: replace(run, solver=solver).read_probe(name)},
                )
                for solver, score in scores.items()
            }
    return scores
