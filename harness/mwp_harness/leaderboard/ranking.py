"""From runs to rankings: which rows may share a table, their order, and ties with the best."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median, stdev
from typing import NamedTuple

import numpy as np

from mwp_harness._base.memory import pause_garbage_collection
from mwp_harness.datasets.catalog import get_dataset_title
from mwp_harness.leaderboard.rows import LeaderboardRow, build_rows
from mwp_harness.runs.store.run_files import Run
from mwp_harness.runs.store.systems import SeedResult, group_by_system
from mwp_harness.scoring.seeds import Seeds, are_samples, compare_seeds
from mwp_harness.scoring.statistics import apply_holm_correction, compute_mcnemar_p

SIGNIFICANCE = 0.05


class Benchmark(NamedTuple):
    """The conditions that rows must have in common to appear in one table."""

    dataset: str
    protocol: str
    is_custom_data: bool
    split: str
    fold: int | None
    """Set only for one fold that is not pooled with the protocol's other folds."""
    limit: int | None
    """`--limit` truncates train too, which the signature does not show."""
    signature: str

    @property
    def is_complete(self) -> bool:
        return self.fold is None and not self.limit


@dataclass(frozen=True)
class Ranking:
    benchmark: Benchmark
    study: str | None
    rows: list[LeaderboardRow]
    """Best first."""
    median_deviation: float
    """Over the benchmark's rows with several seeds. Tests assume at least this for a lone seed."""

    @property
    def title(self) -> str:
        """The heading on its data set's page."""
        return f"Protocol {self.benchmark.protocol}{self._title_suffix}"

    @property
    def dataset_title(self) -> str:
        """The heading beside other data sets. It omits the standard protocol."""
        title = get_dataset_title(self.benchmark.dataset)
        if self.benchmark.protocol != "standard":
            title += f" {self.benchmark.protocol}"
        return title + self._title_suffix

    @property
    def _title_suffix(self) -> str:
        benchmark, suffix = self.benchmark, ""
        if benchmark.fold is not None:
            suffix += f", fold {benchmark.fold} alone"
        if benchmark.is_custom_data and get_dataset_title(benchmark.dataset) != benchmark.dataset:
            suffix += ", a user's folder of this name"
        if benchmark.split != "test":
            suffix += f", graded on {benchmark.split}"
        if benchmark.limit:
            suffix += f", first {benchmark.limit} problems"
        return f"{suffix}: {self.study}" if self.study else suffix

    @cached_property
    def tied_with_best(self) -> list[bool]:
        return find_ties([row.get_seeds() for row in self.rows], self.median_deviation)


def get_benchmark(trial: SeedResult) -> Benchmark:
    """Return the value that decides, by equality, which trials may share a table."""
    record = trial.runs[0].record
    has_all_folds = len(trial.runs) == (record.folds or 1)
    return Benchmark(
        dataset=record.dataset,
        protocol=record.protocol,
        is_custom_data=record.own_data,
        split=record.split,
        fold=None if has_all_folds else record.fold,
        limit=record.limit,
        signature=trial.signature,
    )


@pause_garbage_collection()
def rank_runs(runs: Iterable[Run]) -> list[Ranking]:
    """Return a ranking for each benchmark and study. A data set's main rankings come first."""
    systems: defaultdict[Benchmark, defaultdict[str | None, list[list[SeedResult]]]]
    systems = defaultdict(lambda: defaultdict(list))
    for trials in group_by_system(solver for run in runs for solver in run.split_by_solver()):
        systems[get_benchmark(trials[0])][_get_study(trials[0].runs[0])].append(trials)
    rankings = []
    for benchmark, systems_by_study in systems.items():
        rows_by_study = {study: build_rows(group) for study, group in systems_by_study.items()}
        deviation = _compute_median_deviation(
            row for rows in rows_by_study.values() for row in rows
        )
        for study, rows in rows_by_study.items():
            rankings.append(Ranking(benchmark, study, sort_rows(rows), deviation))
    return sorted(rankings, key=_get_page_order)


def sort_rows(rows: Iterable[LeaderboardRow]) -> list[LeaderboardRow]:
    """Return `rows` by descending accuracy, then by key."""
    return sorted(rows, key=lambda row: (-row.accuracy, str(row.key)))


def find_ties(systems: Sequence[Seeds], minimum_deviation: float) -> list[bool]:
    """Return whether each of `systems` ties with the first, on the first one's problems.

    Widely scattered seeds make any test inconclusive, so a tie also requires one pair of seeds
    that does not differ significantly. Both tests are Holm-corrected.
    """
    best, *others = systems
    system_p_values = [compare_seeds(best, other, minimum_deviation)["p"] for other in others]
    seed_p_values = [
        p_value if are_samples(best) or are_samples(other) else _test_closest_seeds(best, other)
        for other, p_value in zip(others, system_p_values, strict=True)
    ]
    corrected = zip(
        apply_holm_correction(system_p_values), apply_holm_correction(seed_p_values), strict=True
    )
    return [True, *(min(p_values) >= SIGNIFICANCE for p_values in corrected)]


def _test_closest_seeds(first: Seeds, second: Seeds) -> float:
    """Return the largest McNemar p-value between a seed of `first` and a seed of `second`."""
    problem_ids = [row.id for row in first[0]]

    def build_matrix(seeds: Seeds) -> np.ndarray:
        solved = {frozenset(row.id for row in rows if row.correct) for rows in seeds}
        return np.array([[key in ids for key in problem_ids] for ids in solved], np.float32)

    first_matrix, second_matrix = build_matrix(first), build_matrix(second)  # seed, problem
    only_first = (first_matrix @ (1 - second_matrix).T).astype(int).ravel()
    only_second = ((1 - first_matrix) @ second_matrix.T).astype(int).ravel()
    radix = len(problem_ids) + 1
    distinct_pairs = np.unique(only_first * radix + only_second).tolist()
    return max(compute_mcnemar_p(*divmod(pair, radix)) for pair in distinct_pairs)


def _compute_median_deviation(rows: Iterable[LeaderboardRow]) -> float:
    deviations = [
        stdev(trial.verdicts.accuracy for trial in row.trials)
        for row in rows
        if len(row.trials) > 1 and not are_samples(row.get_seeds())
    ]
    return median(deviations) if deviations else 0.0


def _get_study(run: Run) -> str | None:
    """Return the declared study, or the one that the run's training data implies."""
    record = run.record
    if record.study:
        return record.study
    if record.trained_on:
        return f"transfer, trained on {record.trained_on}"
    return "less training data" if record.train_share != 1 else None


def _get_page_order(ranking: Ranking) -> tuple[object, ...]:
    benchmark = ranking.benchmark
    return (
        benchmark.dataset,
        ranking.study or "",
        benchmark.protocol != "standard",
        benchmark.is_custom_data,
        not benchmark.is_complete,
        benchmark.signature,
        benchmark.limit or 0,
    )
