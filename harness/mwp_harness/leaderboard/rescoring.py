"""Grading the submitted predictions again, on the problems that they were made for."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

from mwp_harness.leaderboard.storage import RunContents, read_submitted_runs, store_runs
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import fingerprint
from mwp_harness.runs.derived.sources import apply_stored_probe, regrade_run
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import Run
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.signature import Signature, compute_signature

_logger = logging.getLogger(__name__)


@dataclass
class RescoringResult:
    stale_runs: list[Path] = field(default_factory=list)
    """The runs whose stored verdicts differed from the new ones."""
    mismatches: list[str] = field(default_factory=list)
    """A message for each run that was skipped because its problems have changed."""


def rescore_runs(root: Path, data_cache: DatasetCache, write: bool) -> RescoringResult:
    """Regrade the runs of the leaderboards in `root`. If `write`, the caller holds the lock."""
    result = RescoringResult()
    for run in read_submitted_runs(root):
        dataset = data_cache.load_for_run(run, download=True)
        if dataset is None:
            _logger.warning("%s is not graded again: its data directory is missing.", run.folder)
            continue
        probed_datasets = {
            name: probed
            for name in run.record.probes
            if (probed := apply_stored_probe(run, dataset, name))
        }
        if mismatch := _find_mismatch(run.record, dataset, probed_datasets):
            result.mismatches.append(f"{run.folder}: {mismatch}")
            continue
        solvers = run.split_by_solver()
        scores = {
            solver.solver: _regrade_run(solver, dataset, probed_datasets) for solver in solvers
        }
        if any(scores[solver.solver] != solver.score for solver in solvers):
            result.stale_runs.append(run.folder)
            if write:
                store_runs(root, {run.folder: RunContents(run.record, scores)})
    return result


def _find_mismatch(
    record: RunRecord, dataset: Dataset, probed_datasets: dict[str, Dataset]
) -> str | None:
    """Describe how the data differs from what `record` was graded on. The grader may differ."""
    pairs = [(record.signature, dataset)]
    pairs += [(record.probes[name], probed) for name, probed in probed_datasets.items()]
    for stored_signature, current_dataset in pairs:
        stored = Signature.parse(stored_signature)
        current = Signature.parse(compute_signature(current_dataset, record.split))
        if (stored.n, stored.hash) != (current.n, current.hash):
            return f"its signature is {stored}, and the data's is {current}"
    # The labels seen and unseen are computed from train. A vote has no single train split.
    if record.train_hash and not record.members and record.train_hash != fingerprint(dataset.train):
        return f"the train split of {dataset.name} is not the one that it was trained on"
    return None


def _regrade_run(run: Run, dataset: Dataset, probed_datasets: dict[str, Dataset]) -> Score:
    probes = {
        name: regrade_run(run, probed_datasets[name], stored) if name in probed_datasets else stored
        for name, stored in run.score.probes.items()
    }
    return replace(regrade_run(run, dataset), probes=probes)
