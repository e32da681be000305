"""The measured cells of a paper's table: one data set's columns, with their significance tests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.leaderboard.metrics import (
    compute_accuracies,
    convert_to_metric,
    count_errors,
    format_percent,
    has_metric,
    sort_error_types,
)
from mwp_harness.leaderboard.ranking import SIGNIFICANCE, Ranking, find_ties
from mwp_harness.leaderboard.rows import LeaderboardRow
from mwp_harness.scoring.seeds import Seeds, compare_seeds
from mwp_harness.scoring.statistics import apply_holm_correction

ABOVE, BELOW = "↑", "↓"
ERROR_BREAKDOWN = "error_type"
"""Not a partition by a property of the problems: each column is a fraction of all of them."""


@dataclass(frozen=True)
class Cell:
    seeds: Seeds
    """The verdicts on the column's problems."""
    values: Sequence[float]
    """The fraction that the cell shows, for each seed."""
    is_best: bool = False
    is_tied: bool = False
    gap: Mapping[str, Any] | None = None
    """The gap to the baseline, with p corrected over the column."""

    @property
    def arrow(self) -> str:
        if self.gap is None or self.gap["p"] >= SIGNIFICANCE:
            return ""
        return ABOVE if self.gap["difference"] > 0 else BELOW


class ScoreColumn(NamedTuple):
    ranking_index: int
    group: str
    """The breakdown's group, or an empty string for all problems."""
    cells: dict[LeaderboardRow, Cell]


def build_accuracy_cells(
    ranking: Ranking,
    rows: Sequence[LeaderboardRow],
    baseline: LeaderboardRow | None,
    breakdown: str | None,
    metric: str,
) -> Iterator[tuple[str, dict[LeaderboardRow, Cell]]]:
    """Yield (group, cells by row). A row to which `metric` does not apply has no cell."""
    if baseline and not has_metric(baseline.get_seeds(), metric):
        raise UserError(f"The baseline {baseline.key} has no {metric} accuracy.")
    if breakdown and rows:
        names = dict.fromkeys(name for row in rows for name in row.score.breakdowns)
        check_name("breakdown", breakdown, [*names, ERROR_BREAKDOWN])
    groups: defaultdict[str, dict[LeaderboardRow, Cell]] = defaultdict(dict)
    for row in rows:
        for label in row.score.breakdowns.get(breakdown, ()) if breakdown else [""]:
            seeds = row.get_seeds(breakdown, label)
            if accuracies := compute_accuracies(seeds, metric):
                groups[row.score.format_label(label)][row] = Cell(seeds, accuracies)
    all_problems = {row: convert_to_metric(row.get_seeds(), metric) for row in rows}
    for group, cells in groups.items():
        yield group, _test_cells(cells, all_problems, baseline, metric, ranking.median_deviation)


def build_error_cells(
    rows: Sequence[LeaderboardRow],
) -> Iterator[tuple[str, dict[LeaderboardRow, Cell]]]:
    """Yield (error type, cells by row). A cell is the fraction of problems with that error."""
    counts = {row: list(map(count_errors, row.get_seeds())) for row in rows}
    error_types = (name for seeds in counts.values() for errors in seeds for name in errors)
    for name in sort_error_types(error_types):
        cells = {}
        for row in rows:
            fractions = [errors.get(name, 0) / len(row.score.rows) for errors in counts[row]]
            cells[row] = Cell(row.get_seeds(), fractions)
        yield name, cells


def _test_cells(
    cells: Mapping[LeaderboardRow, Cell],
    all_problems: Mapping[LeaderboardRow, Seeds],
    baseline: LeaderboardRow | None,
    metric: str,
    minimum_deviation: float,
) -> dict[LeaderboardRow, Cell]:
    """Return `cells` with the results of their tests against the best one and the baseline."""
    best, *others = sorted(cells, key=lambda row: -fmean(cells[row].values))
    # A test is on its first side's problems. The other side may group the problems differently.
    best_seeds = convert_to_metric(cells[best].seeds, metric)
    ties = find_ties([best_seeds, *(all_problems[row] for row in others)], minimum_deviation)
    gaps = {
        row: compare_seeds(
            convert_to_metric(cell.seeds, metric), all_problems[baseline], minimum_deviation
        )
        for row, cell in cells.items()
        if baseline and row is not baseline
    }
    p_values = apply_holm_correction([result["p"] for result in gaps.values()])
    for result, p_value in zip(gaps.values(), p_values, strict=True):
        result["p"] = p_value
    best_text = format_percent(fmean(cells[best].values))
    return {
        row: replace(
            cells[row],
            is_best=format_percent(fmean(cells[row].values)) == best_text,
            is_tied=is_tied,
            gap=gaps.get(row),
        )
        for row, is_tied in zip([best, *others], ties, strict=True)
    }
