"""Grouping runs into systems: a protocol's folds are pooled, and a system's seeds are collected."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from mwp_harness.runs.store.identity import partition_by_system
from mwp_harness.runs.store.run_files import Run
from mwp_harness.scoring.score import Score, pool_scores
from mwp_harness.scoring.signature import pool_signatures

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SeedResult:
    """One seed of one system: a single run, or a run for each fold."""

    runs: list[Run]

    @cached_property
    def score(self) -> Score:
        return pool_scores([run.score for run in self.runs])

    @cached_property
    def verdicts(self) -> Score:
        """`score` without predictions and confidences, which takes far less memory."""
        return pool_scores([run.verdicts for run in self.runs])

    @property
    def signature(self) -> str:
        signatures = [run.record.signature for run in self.runs]
        return pool_signatures(signatures) if len(signatures) > 1 else signatures[0]


def group_by_system(runs: Iterable[Run]) -> list[list[SeedResult]]:
    """Return a list for each system and signature, with its trials in the order of their seeds."""
    runs_by_name: defaultdict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=_get_seed):
        runs_by_name[run.name].append(run)
    groups: list[list[SeedResult]] = []
    for named_runs in runs_by_name.values():
        for indices in partition_by_system([run.record for run in named_runs]):
            trials_by_signature = defaultdict(list)
            for _, seed_runs in groupby((named_runs[index] for index in indices), key=_get_seed):
                for trial in _build_trials(list(seed_runs)):
                    trials_by_signature[trial.signature].append(trial)
            groups += trials_by_signature.values()
    return groups


def _get_seed(run: Run) -> int:
    return -1 if run.record.seed is None else run.record.seed


def _build_trials(runs: Sequence[Run]) -> list[SeedResult]:
    """Return one trial if `runs`, of one system and seed, cover every fold; else one for each."""
    runs_by_signature: dict[str, Run] = {}
    for run in runs:
        duplicate = runs_by_signature.get(run.record.signature)
        if duplicate and duplicate.verdicts.rows != run.verdicts.rows:
            _logger.warning(
                "%s is left out: %s is the same system and seed.", duplicate.folder, run.folder
            )
        runs_by_signature[run.record.signature] = run
    runs_by_fold, folds = {run.record.fold: run for run in runs}, range(runs[0].record.folds or 0)
    if folds and runs_by_fold.keys() == set(folds):
        return [SeedResult([runs_by_fold[fold] for fold in folds])]
    return [SeedResult([run]) for run in runs_by_signature.values()]
