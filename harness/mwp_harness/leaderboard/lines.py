"""The lines of a paper's table: a system's rows, or its cited scores, across the data sets."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.leaderboard.published import CitedScore
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import (
    LeaderboardRow,
    RowKey,
    describe_training_data,
    format_title,
    qualify_name,
)
from mwp_harness.leaderboard.selection import RowRequest, find_rows, normalize_name

CITED_PREFIX = "cited:"
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeasuredLine:
    rows: tuple[LeaderboardRow | None, ...]
    """One for each ranking."""
    label: str = ""
    qualifiers: tuple[str, ...] = ()
    """What the label or the row's title must not hide."""

    @property
    def present_rows(self) -> list[LeaderboardRow]:
        return [row for row in self.rows if row]

    @property
    def title(self) -> str:
        return qualify_name(self.label or self.present_rows[0].title, self.qualifiers)


@dataclass(frozen=True)
class CitedLine:
    scores: tuple[CitedScore | None, ...]
    """One for each ranking."""
    label: str = ""

    @property
    def present_scores(self) -> list[CitedScore]:
        return [score for score in self.scores if score]

    @property
    def title(self) -> str:
        return qualify_name(self.label or self.present_scores[0].system, ["cited"])


def build_measured_lines(
    rankings: Sequence[Ranking], requests: Sequence[RowRequest]
) -> list[MeasuredLine]:
    """Return a line for each of `requests`, or, if there are none, for every row in rank order."""
    if not requests:
        rows_by_key: dict[RowKey, list[LeaderboardRow | None]] = {}
        for index, ranking in enumerate(rankings):
            for row in ranking.rows:
                rows_by_key.setdefault(row.key, [None] * len(rankings))[index] = row
        return [MeasuredLine(tuple(rows)) for rows in rows_by_key.values()]
    lines = [_build_requested_line(rankings, request) for request in requests]
    for rows, count in Counter(line.rows for line in lines).items():
        if count > 1:
            raise UserError(f"--rows names one row twice: {next(filter(None, rows)).key}.")
    title_counts = Counter(format_title(line.present_rows[0]) for line in lines if not line.label)
    for index, line in enumerate(lines):
        row = line.present_rows[0]
        if not line.label and title_counts[format_title(row)] > 1 and row.run.record.study:
            lines[index] = replace(line, qualifiers=(row.run.record.study,))
    return lines


def build_cited_lines(
    rankings: Sequence[Ranking], scores: Sequence[CitedScore], requests: Sequence[RowRequest]
) -> list[CitedLine]:
    """Return the `scores` that are comparable with `rankings`: those requested, or all."""
    scores_by_key: dict[tuple[object, ...], list[CitedScore | None]] = {}
    for index, ranking in enumerate(rankings):
        occurrences = Counter[tuple[object, ...]]()
        for score in scores:
            if score.is_comparable(ranking.benchmark):
                system = score.system, score.source, score.pretrained
                occurrences[system] += 1
                key = *system, occurrences[system]
                scores_by_key.setdefault(key, [None] * len(rankings))[index] = score
        if not occurrences:
            _logger.warning("No cited score is comparable with %s.", ranking.dataset_title)
    lines = [CitedLine(tuple(line_scores)) for line_scores in scores_by_key.values()]
    requested_lines = []
    for name, label in requests:
        names = [CITED_PREFIX + line.present_scores[0].system for line in lines]
        matches = [
            replace(line, label=label)
            for line, line_name in zip(lines, names, strict=True)
            if normalize_name(line_name) == normalize_name(name)
        ]
        if not matches:
            check_name("row", name, dict.fromkeys(names))
        requested_lines += matches
    return requested_lines or lines


def _build_requested_line(rankings: Sequence[Ranking], request: RowRequest) -> MeasuredLine:
    line = MeasuredLine(tuple(find_rows(request.name, rankings)), request.label)
    if not request.label:
        return line
    # A label replaces the title, but hides other training data only if the name mentions it.
    qualifiers = tuple(
        qualifier
        for qualifier in describe_training_data(line.present_rows[0].run.record)
        if normalize_name(qualifier) not in normalize_name(request.name)
    )
    return replace(line, qualifiers=qualifiers)
