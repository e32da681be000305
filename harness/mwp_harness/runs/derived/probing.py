"""`mwp probe`: a finished run's predictions on probed problems, stored in its directory."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.probes._registry import (
    EmptyProbeError,
    Probe,
    apply_probe,
    find_probe,
    list_probes,
)
from mwp_harness.problems.dataset import Dataset
from mwp_harness.runs.derived.inference import TrainedSolver, check_has_model, load_solver
from mwp_harness.runs.derived.outputs import check_problems_unchanged
from mwp_harness.runs.derived.sources import read_trial
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.locking import lock_run_directory
from mwp_harness.runs.store.run_files import Run, read_run, write_run
from mwp_harness.scoring.seeds import compare_paired
from mwp_harness.scoring.signature import compute_signature

_log = logging.getLogger(__name__)


def probe_run(
    source: str, names: Sequence[str], data_cache: DatasetCache, method: str | None
) -> dict[str, dict[str, Any]]:
    """Return, for each probe in `names`, the gap to the original score or why it covers nothing."""
    probes = list(map(find_probe, names) if names else list_probes().values())
    skip_reasons: dict[str, str] = {}
    for run in read_trial(source).runs:
        skip_reasons |= _probe_fold(run, probes, data_cache, method)
    score = read_trial(source).score
    results: dict[str, dict[str, Any]] = {}
    for probe in probes:
        if probe.name in skip_reasons:
            results[probe.name] = {"n": 0, "why": skip_reasons[probe.name]}
        else:
            after = score.probes[probe.name]
            results[probe.name] = {
                "signature": after.signature,
                **compare_paired(after.rows, score.rows),
            }
    return results


def _probe_fold(
    run: Run, probes: Sequence[Probe], data_cache: DatasetCache, method: str | None
) -> dict[str, str]:
    """Store each probe that `run` lacks. Return the reason for each that covers no problem."""
    dataset, split = data_cache.require_for_record(run, run.record), run.record.split
    check_problems_unchanged(run, dataset)

    @cache
    def load_cached(solver: str) -> TrainedSolver:
        return load_solver(f"{run.folder}:{solver}", method=method, data_dir=data_cache.data_dir)

    def is_stored(stored: Run, name: str, probed_dataset: Dataset) -> bool:
        return stored.record.probes.get(name) == compute_signature(probed_dataset, split)

    skip_reasons = {}
    for probe in probes:
        try:
            probed_dataset = apply_probe(dataset, split, probe)
        except EmptyProbeError as error:
            skip_reasons[probe.name] = str(error)
            continue
        if is_stored(run, probe.name, probed_dataset):
            continue
        check_has_model(run)
        with lock_run_directory(run.folder, blocking=True):
            current = read_run(run.folder)  # another process may have written it meanwhile
            if compare_runs(run.record, current.record):
                raise UserError(f"{run.folder} was replaced by another run during `mwp probe`.")
            if is_stored(current, probe.name, probed_dataset):
                continue
            _log.info("Probing with %s", probe.name)
            scores = {}
            for solver_run in current.split_by_solver():
                after = load_cached(solver_run.solver).score(probed_dataset, split)
                probe_scores = {**solver_run.score.probes, probe.name: after}
                scores[solver_run.solver] = replace(solver_run.score, probes=probe_scores)
            write_run(run.folder, current.record, scores)
    return skip_reasons
