"""A table for a paper: chosen rows, by data set or by the groups of a breakdown."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.leaderboard import tables
from mwp_harness.leaderboard.cells import (
    ABOVE,
    BELOW,
    ERROR_BREAKDOWN,
    Cell,
    ScoreColumn,
    build_accuracy_cells,
    build_error_cells,
)
from mwp_harness.leaderboard.lines import (
    CITED_PREFIX,
    CitedLine,
    MeasuredLine,
    build_cited_lines,
    build_measured_lines,
)
from mwp_harness.leaderboard.metrics import (
    METRICS,
    MISSING,
    compute_accuracies,
    convert_to_metric,
    format_deviation,
    format_interval,
    format_mean,
)
from mwp_harness.leaderboard.published import CitedScore
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow
from mwp_harness.leaderboard.selection import RowRequest, find_rows

COLUMNS = ("profile", *METRICS, "interval", "seeds", "encoder", "parameters", "cost", "notes")
_FIRST_DATASET_COLUMNS: dict[str, Callable[[LeaderboardRow], str]] = {
    "encoder": tables.format_encoder,
    "parameters": tables.format_parameter_count,
    "cost": tables.format_cost,
}


@dataclass(frozen=True)
class TableOptions:
    rows: Sequence[RowRequest] = ()
    """In order. If empty, all rows in rank order."""
    sort_rows: bool = False
    baseline: str | None = None
    breakdown: str | None = None
    metric: str = "answer"
    """The metric that is tested and marked."""
    columns: Sequence[str] = ()
    """Names from `COLUMNS`, in order. If empty, they depend on the table's shape."""
    cited_scores: Sequence[CitedScore] | None = None

    def __post_init__(self) -> None:
        check_name("metric", self.metric, METRICS)
        for column in self.columns:
            check_name("column", column, COLUMNS)
        if self.breakdown and self.cited_scores is not None:
            raise UserError(f"--cited cannot go with --by {self.breakdown}: papers give totals.")
        if self.breakdown == ERROR_BREAKDOWN and (self.baseline or self.metric != "answer"):
            raise UserError(f"--by {ERROR_BREAKDOWN} takes neither --against nor --metric.")


class Entry(NamedTuple):
    """The text of one cell."""

    text: str = MISSING
    marker: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.marker}" if self.marker else self.text


class TextColumn(NamedTuple):
    name: str
    heading: Sequence[str]
    """Its parts, which LaTeX stacks."""
    entries: list[Entry]
    """For the measured lines, then the cited lines."""


@dataclass(frozen=True)
class PaperTable:
    rankings: Sequence[Ranking]
    """One for each data set."""
    options: TableOptions
    measured_lines: Sequence[MeasuredLine]
    cited_lines: Sequence[CitedLine]
    baseline: MeasuredLine | None
    score_columns: Sequence[ScoreColumn]

    @property
    def lines(self) -> list[MeasuredLine | CitedLine]:
        return [*self.measured_lines, *self.cited_lines]

    @property
    def caption(self) -> str:
        datasets = "; ".join(ranking.dataset_title for ranking in self.rankings)
        breakdown = self.options.breakdown
        statistic = "in percent, mean ± standard deviation over seeds"
        if breakdown == ERROR_BREAKDOWN:
            return f"{datasets}. Problems by type of error, {statistic}."
        subject = f"{self.options.metric.title()} accuracy"
        if breakdown:
            subject += f" by {self.rankings[0].rows[0].score.heading(breakdown).title}"
        markers = f"{tables.TIED} cannot be told from the best"
        if self.baseline:
            markers = f"{ABOVE} and {BELOW} are above and below {self.baseline.title}"
        return f"{datasets}. {subject} {statistic}. {markers} (paired, Holm, 5%)."

    def build_columns(self) -> list[TextColumn]:
        """Return the columns after the system's, without those that no line fills."""
        return [
            column
            for name in self._get_column_names()
            for column in self._build_named_columns(name)
            if any(entry.text not in (MISSING, "") for entry in column.entries)
        ]

    def build_frame(self, exclude: Collection[str] = ()) -> pd.DataFrame:
        """Return the table as plain text, without the columns named in `exclude`."""
        columns = [column for column in self.build_columns() if column.name not in exclude]
        return pd.DataFrame(
            {"System": [line.title for line in self.lines]}
            | {" ".join(column.heading): list(map(str, column.entries)) for column in columns}
        )

    def _get_column_names(self) -> list[str]:
        metric, names = self.options.metric, list(self.options.columns)
        if not names:
            has_one_score = len(self.rankings) == 1 and not self.options.breakdown
            details = ["interval", *METRICS] if has_one_score else []
            names = ["profile", metric, *details, "seeds", "parameters", "cost", "notes"]
        elif metric not in names:
            names.insert(1 if names[0] == "profile" else 0, metric)
        return list(dict.fromkeys(names))

    def _build_named_columns(self, name: str) -> Iterator[TextColumn]:
        if name in METRICS or name == "interval":
            if name == self.options.metric or self.options.breakdown != ERROR_BREAKDOWN:
                for column in self.score_columns:
                    yield self._build_score_column(name, column)
            return
        heading = [name.title()]
        if name in _FIRST_DATASET_COLUMNS and len(self.rankings) > 1:
            heading.append(f"on {self.rankings[0].dataset_title}")
        texts = [_describe_measured_line(line, name) for line in self.measured_lines]
        texts += [
            format_citation(line) if name == "notes" else MISSING for line in self.cited_lines
        ]
        yield TextColumn(name, heading, list(map(Entry, texts)))

    def _build_score_column(self, name: str, column: ScoreColumn) -> TextColumn:
        index, heading = column.ranking_index, []
        if len(self.rankings) > 1:
            separator = "," if column.group else ""
            heading.append(self.rankings[index].dataset_title + separator)
        if self.options.breakdown == ERROR_BREAKDOWN:
            heading += (part.replace("_", " ") for part in column.group.split())
        elif column.group:
            heading += [column.group, f"(n={self._format_size(column)})"]
        if not heading or name != self.options.metric:
            heading.append("95% interval" if name == "interval" else name.title())
        entries = []
        for row in (line.rows[index] for line in self.measured_lines):
            entries.append(
                self._format_cell(name, column.cells[row]) if row in column.cells else Entry()
            )
        for score in (line.scores[index] for line in self.cited_lines):
            value = score.get_accuracy(name) if score else None
            entries.append(Entry() if value is None else Entry(f"{value:.1f}"))
        return TextColumn(name, heading, entries)

    def _format_cell(self, name: str, cell: Cell) -> Entry:
        if name == "interval":
            return Entry(format_interval(convert_to_metric(cell.seeds, self.options.metric)))
        if name != self.options.metric:
            return Entry(format_mean(compute_accuracies(cell.seeds, name)))
        text = format_mean(cell.values)
        if (deviation := format_deviation(cell.seeds, cell.values)) != MISSING:
            text += f" ± {deviation}"
        tie_marker = tables.TIED if cell.is_tied else ""
        return Entry(text, cell.arrow if self.baseline else tie_marker, cell.is_best)

    def _format_size(self, column: ScoreColumn) -> str:
        """Runs on fractions of train have seen different templates, so this may be a range."""
        sizes = {
            len(convert_to_metric(cell.seeds[:1], self.options.metric)[0])
            for cell in column.cells.values()
        }
        return f"{min(sizes)}–{max(sizes)}" if len(sizes) > 1 else str(min(sizes))


def build_paper_table(rankings: Sequence[Ranking], options: TableOptions) -> PaperTable:
    """Return the table of `rankings`, one for each data set. Raise `UserError` on a bad name."""
    has_cited = options.cited_scores is not None
    cited_requests = [r for r in options.rows if has_cited and r.name.startswith(CITED_PREFIX)]
    lines = build_measured_lines(rankings, [r for r in options.rows if r not in cited_requests])
    if options.sort_rows:
        order = [row.key for ranking in rankings for row in ranking.rows]
        lines.sort(key=lambda line: order.index(line.present_rows[0].key))
    baseline = None
    if options.baseline:
        baseline_rows = tuple(find_rows(options.baseline, rankings))
        if all(line.rows != baseline_rows for line in lines):
            lines.insert(0, MeasuredLine(baseline_rows))
        baseline = next(line for line in lines if line.rows == baseline_rows)
    cited_lines = []
    if options.cited_scores is not None:
        scores = [s for s in options.cited_scores if s.get_accuracy(options.metric) is not None]
        cited_lines = build_cited_lines(rankings, scores, cited_requests)
    score_columns = list(_build_score_columns(rankings, lines, baseline, options))
    if not score_columns and options.breakdown != ERROR_BREAKDOWN:
        raise UserError(f"None of these rows has {options.metric} accuracy. Pass another --metric.")
    return PaperTable(rankings, options, lines, cited_lines, baseline, score_columns)


def format_citation(line: CitedLine) -> str:
    settings = dict.fromkeys(score.setting for score in line.present_scores)
    return f"cited from {line.present_scores[0].source}: {'; '.join(settings)}"


def _build_score_columns(
    rankings: Sequence[Ranking],
    lines: Sequence[MeasuredLine],
    baseline: MeasuredLine | None,
    options: TableOptions,
) -> Iterator[ScoreColumn]:
    for index, ranking in enumerate(rankings):
        rows = [row for line in lines if (row := line.rows[index])]
        baseline_row = baseline.rows[index] if baseline else None
        if baseline and not baseline_row:
            key = baseline.present_rows[0].key
            raise UserError(f"The baseline {key} has no run on {ranking.dataset_title}.")
        if options.breakdown == ERROR_BREAKDOWN:
            groups = build_error_cells(rows)
        else:
            groups = build_accuracy_cells(
                ranking, rows, baseline_row, options.breakdown, options.metric
            )
        for group, cells in groups:
            yield ScoreColumn(index, group, cells)


def _describe_measured_line(line: MeasuredLine, column_name: str) -> str:
    rows = line.present_rows
    if column_name == "profile":
        return rows[0].profile
    if column_name == "notes":
        return "; ".join(dict.fromkeys(filter(None, map(tables.format_notes, rows))))
    if column_name == "seeds":
        counts = list(map(tables.format_seed_count, rows))
        return ", ".join(counts) if len(set(counts)) > 1 else counts[0]
    first_row = line.rows[0]
    return _FIRST_DATASET_COLUMNS[column_name](first_row) if first_row else MISSING
