"""The last steps of a run: predicting its split, and storing the results."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from mwp_harness._base.errors import UserError
from mwp_harness._base.files import write_json, write_json_lines
from mwp_harness._base.formats import versioned
from mwp_harness.plugins.protocols import Solver
from mwp_harness.problems.languages import count_words
from mwp_harness.runs.execution import provenance
from mwp_harness.runs.execution.predicting import predict_split, score_solver
from mwp_harness.runs.execution.preparation import PreparedRun
from mwp_harness.runs.execution.reports import merge_report
from mwp_harness.runs.execution.timing import ClockReading, compute_cost, read_clocks
from mwp_harness.runs.store.ownership import delete_resume_state
from mwp_harness.runs.store.prediction_rows import serialize_graded_prediction
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import (
    PARTIAL_PREDICTIONS,
    WORDS_FILE,
    Run,
    add_scores,
    get_valid_path,
    write_run,
)
from mwp_harness.scoring.score import Score

_log = logging.getLogger(__name__)


def predict_results(
    prepared: PreparedRun,
    record: RunRecord,
    solvers: Mapping[str, Solver],
    started: ClockReading,
    distributed: bool = False,
) -> tuple[RunRecord, dict[str, Score]]:
    """Return `record` with its cost and provenance, and the score of each of `solvers`.

    `started` was read before fitting. With `distributed`, the run's other processes take part.
    """
    dataset, report = prepared.dataset, prepared.context.report
    problems = [example.problem for example in dataset.split(record.split)]
    partial_path = prepared.directory / PARTIAL_PREDICTIONS
    fitted = read_clocks()
    predictions = {
        name: predict_split(solver, prepared.resolved.plugin, problems, partial_path, distributed)
        for name, solver in solvers.items()
    }
    cost = compute_cost(started, fitted, read_clocks(), report)
    scores = {
        name: score_solver(solver, predictions[name], dataset, record.split)
        for name, solver in solvers.items()
    }
    record = replace(
        add_scores(record, scores),
        seconds=cost.seconds,
        clock=cost.clock,
        peak_gb=provenance.measure_peak_gb(),
        libraries=provenance.list_libraries(),
        hardware=provenance.describe_hardware(),
    )
    return merge_report(record, report), scores


def store_results(
    prepared: PreparedRun,
    record: RunRecord,
    solvers: Mapping[str, Solver],
    scores: Mapping[str, Score],
    distributed: bool = False,
) -> Run:
    """Write the finished run and its predictions on valid, and delete its checkpoints."""
    counts = count_words(example.problem for example in prepared.dataset.train)
    write_json(prepared.directory / WORDS_FILE, versioned("words", {"counts": counts}))
    run = write_run(prepared.directory, record, scores)
    if prepared.stores_valid:
        try:
            for solver_run in run.split_by_solver():
                _store_valid(prepared, solver_run, solvers[solver_run.solver], distributed)
        except UserError as error:  # the run is finished already
            _log.warning("No predictions on valid are stored: %s", error)
    delete_resume_state(prepared.directory)
    return run


def _store_valid(prepared: PreparedRun, run: Run, solver: Solver, distributed: bool) -> None:
    problems = [example.problem for example in prepared.dataset.valid]
    predictions = predict_split(solver, prepared.resolved.plugin, problems, None, distributed)
    rows = score_solver(solver, predictions, prepared.dataset, "valid").rows
    write_json_lines(get_valid_path(run), map(serialize_graded_prediction, rows))
