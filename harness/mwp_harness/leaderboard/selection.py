"""Selecting rankings and rows by the names that a user types."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.leaderboard.ranking import Benchmark, Ranking, rank_runs, sort_rows
from mwp_harness.leaderboard.rows import LeaderboardRow, qualify_name
from mwp_harness.leaderboard.storage import read_runs
from mwp_harness.runs.store.data import Target
from mwp_harness.runs.store.run_files import Run

_logger = logging.getLogger(__name__)
_PARENTHESES, _MATH = r"\([^()]*\)", r"\$[^$]*\$"


class RowRequest(NamedTuple):
    """One item of `--rows`."""

    name: str
    label: str = ""


def parse_rows(text: str, allow_math: bool = False) -> list[RowRequest]:
    """Parse `NAME[=LABEL],...`. Parentheses, and `$...$` if `allow_math`, protect `,` and `=`."""
    protected = f"{_PARENTHESES}|{_MATH}" if allow_math else _PARENTHESES
    items = re.findall(f"((?:{_PARENTHESES}|[^,=])*)(?:=((?:{protected}|[^,])*))?", text)
    return [
        RowRequest(name.strip(), label.strip()) for name, label in items if name.strip() or label
    ]


def rank_datasets(runs: Sequence[Run], datasets: Sequence[str], split: str) -> list[Ranking]:
    """Rank the runs of `datasets` on `split`, without reading the predictions of other runs."""
    check_name("split", split, ("test", "valid"))
    selected = []
    for dataset in _get_dataset_names(datasets):
        check_name("data set", dataset, sorted({run.record.dataset for run in runs}))
        matches = [
            run for run in runs if (run.record.dataset, run.record.split) == (dataset, split)
        ]
        if not matches:
            other_split = "valid" if split == "test" else "test"
            raise UserError(
                f"No run of {dataset} was graded on {split}. Did you mean --split {other_split}?"
            )
        selected += matches
    return rank_runs(selected)


def select_rankings(
    rankings: Sequence[Ranking],
    datasets: Sequence[str],
    protocol: str | None = None,
    study: str | None = None,
    include_studies: bool = False,
) -> list[list[Ranking]]:
    """Return, for each of `datasets`, one ranking per benchmark.

    `protocol` applies to the data sets that have it. Without `study`, a ranking has every row
    that declares no study, and with `include_studies` the other rows too.
    """
    rankings_by_dataset = defaultdict(list)
    for ranking in rankings:
        rankings_by_dataset[ranking.benchmark.dataset].append(ranking)
    groups = []
    for dataset in _get_dataset_names(datasets):
        check_name("data set", dataset, sorted(rankings_by_dataset))
        groups.append(rankings_by_dataset[dataset])
    if protocol:
        protocols = {ranking.benchmark.protocol for group in groups for ranking in group}
        check_name("protocol", protocol, sorted(protocols))
    groups = [_select_complete(group, protocol) for group in groups]
    if study:
        return [_select_study(group, study) for group in groups]
    return [_merge_studies(group, include_studies) for group in groups]


def get_single_ranking(rankings: Sequence[Ranking]) -> Ranking:
    """Return the only element of `rankings`. Raise `UserError` if there are several."""
    if len(rankings) > 1:
        listing = "".join(
            f"\n  {ranking.dataset_title}: {ranking.benchmark.signature}" for ranking in rankings
        )
        raise UserError(
            f"These runs were trained or graded on different problems:{listing}\n"
            "Pass --runs a directory that contains one kind."
        )
    return rankings[0]


def find_named_rows(
    directory: Path, names: Sequence[str], target: Target
) -> tuple[Ranking, list[LeaderboardRow]]:
    """Return the ranking of `target` among the runs in `directory`, and its rows called `names`."""
    runs = [run for run in read_runs([directory]) if target.fold in (None, run.record.fold)]
    datasets = [target.dataset] if target.dataset else sorted({run.record.dataset for run in runs})
    if len(datasets) != 1:
        raise UserError(
            f"Say which data set, with --dataset: {', '.join(datasets) or 'none fits'}."
        )
    rankings = rank_datasets(runs, datasets, target.split or "test")
    (selected,) = select_rankings(rankings, datasets, target.protocol, include_studies=True)
    ranking = get_single_ranking(selected)
    return ranking, [find_row(name, ranking) for name in names]


def find_row(name: str, ranking: Ranking) -> LeaderboardRow:
    """Return the row of `ranking` that `name` refers to. See `find_rows`."""
    (row,) = find_rows(name, [ranking])
    assert row is not None
    return row


def find_rows(name: str, rankings: Sequence[Ranking]) -> list[LeaderboardRow | None]:
    """Return the row called `name` in each of `rankings`, or None where it has no such row.

    `name` is a row's key or title. It may omit the qualifiers, the profile and the first solver,
    and may end in `@STUDY`. Raise `UserError` if it matches no row, or two rows equally well.
    """
    rows = [row for ranking in rankings for row in ranking.rows]
    distances = {row: min(_match_name(name, row), default=None) for row in rows}
    matches = {row: distance for row, distance in distances.items() if distance is not None}
    if not matches:
        check_name("row", name, dict.fromkeys(str(row.key) for row in rows))
    best_distance = min(matches.values())
    keys = dict.fromkeys(row.key for row in matches if matches[row] == best_distance)
    _check_unambiguous(name, list(map(str, keys)))
    selected = []
    for ranking in rankings:
        candidates = [row for row in ranking.rows if row in matches and row.key in keys]
        candidates = [row for row in candidates if not row.run.record.study] or candidates
        _check_unambiguous(name, [f"{row.key}@{row.run.record.study}" for row in candidates])
        selected.append(candidates[0] if candidates else None)
    return selected


def normalize_name(name: str) -> str:
    """Return `name` without letter case and whitespace."""
    return "".join(name.casefold().split())


class _Distance(NamedTuple):
    """How loosely a name matches a row. The smallest distance wins."""

    omits_qualifiers: bool
    is_in_study: bool
    differs_in_case: bool
    is_title: bool
    omits_profile: bool


def _match_name(name: str, row: LeaderboardRow) -> Iterator[_Distance]:
    """Yield a distance for each spelling of `row` that equals `name`."""
    key, record = row.key, row.run.record
    names = [key.name]
    if row.run.solver == record.solvers[0]:
        names.append(record.name or record.method)
    spellings = [(row.title, False, True)]
    for stem in names:
        spellings += [(qualify_name(stem, key.qualifiers), False, False), (stem, True, False)]
    suffixes = ["", f"@{record.study}"] if record.study else [""]
    normalized = normalize_name(name)
    for (stem, omits_qualifiers, is_title), profile, suffix in product(
        spellings, (key.profile, None), suffixes
    ):
        spelling = qualify_name(stem, profile=profile) + suffix
        if normalize_name(spelling) == normalized:
            differs_in_case = "".join(spelling.split()) != "".join(name.split())
            yield _Distance(
                omits_qualifiers,
                bool(record.study),
                differs_in_case,
                is_title,
                profile != key.profile,
            )


def _check_unambiguous(name: str, candidates: Sequence[str]) -> None:
    if len(candidates) > 1:
        raise UserError(f"{name!r} could be {' or '.join(map(repr, candidates))}. Name one.")


def _get_dataset_names(datasets: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(Path(dataset).name for dataset in datasets))


def _select_complete(rankings: Sequence[Ranking], protocol: str | None) -> list[Ranking]:
    """Return one protocol's complete rankings, or its incomplete ones if it has no other."""
    rankings = [r for r in rankings if r.benchmark.protocol == protocol] or rankings
    first = next((ranking for ranking in rankings if ranking.benchmark.is_complete), rankings[0])
    rankings = [r for r in rankings if r.benchmark.protocol == first.benchmark.protocol]
    selected = []
    for ranking in rankings:
        if ranking.benchmark.is_complete == first.benchmark.is_complete:
            selected.append(ranking)
        else:
            keys = ", ".join(str(row.key) for row in ranking.rows)
            _logger.warning("Left out: %s on %s.", keys, ranking.dataset_title)
    return selected


def _select_study(rankings: Sequence[Ranking], study: str) -> list[Ranking]:
    check_name("study", study, [ranking.study for ranking in rankings if ranking.study])
    return [ranking for ranking in rankings if ranking.study == study]


def _merge_studies(rankings: Sequence[Ranking], include_studies: bool) -> list[Ranking]:
    """Return one ranking per benchmark. A benchmark that only studies use is a last resort."""
    groups: defaultdict[Benchmark, list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        groups[ranking.benchmark].append(ranking)
    main_rankings: list[Ranking] = []
    study_rankings: list[Ranking] = []
    for group in groups.values():
        rows = [row for ranking in group for row in ranking.rows]
        main_rows = [row for row in rows if not row.run.record.study]
        merged = replace(
            group[0], study=None, rows=sort_rows(rows if include_studies else main_rows)
        )
        (main_rankings if main_rows else study_rankings).append(merged)
    if not main_rankings and not include_studies:
        studies = " or ".join(dict.fromkeys(repr(ranking.study) for ranking in rankings))
        raise UserError(
            f"Every run of {rankings[0].benchmark.dataset} belongs to a study. "
            f"Pass --study {studies}."
        )
    return main_rankings or study_rankings
