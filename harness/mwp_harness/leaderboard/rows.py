"""A leaderboard row: the seeds of one system, under one key and one title."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mean
from typing import Any

from mwp_harness.leaderboard.titles import build_run_title
from mwp_harness.plugins.profiles import NO_PROFILE
from mwp_harness.plugins.protocols import EARLIER_HARDWARE
from mwp_harness.plugins.settings import format_setting
from mwp_harness.runs.store.identity import compare_systems
from mwp_harness.runs.store.record import RunRecord, compute_short_hash
from mwp_harness.runs.store.run_files import Run
from mwp_harness.runs.store.systems import SeedResult
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.seeds import Seeds, select_cell


@dataclass(frozen=True)
class RowKey:
    """Identifies a row within a ranking. Its string form is the name that commands accept."""

    name: str
    """The method's or the submitted name, with `:solver` if the run has several solvers."""
    qualifiers: tuple[str, ...]
    profile: str | None

    @property
    def system(self) -> str:
        """The key without its profile, for tables that have a column for the profile."""
        return qualify_name(self.name, self.qualifiers)

    def __str__(self) -> str:
        return qualify_name(self.name, self.qualifiers, self.profile)


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    key: RowKey
    title: str
    """The display name, such as the method's name in its paper. It excludes the profile."""
    trials: list[SeedResult]
    """One per seed, in the order of the seeds."""
    omitted_options: tuple[str, ...] = ()
    """Changed settings that `title` does not show."""

    @property
    def run(self) -> Run:
        return self.trials[0].runs[0]

    @property
    def runs(self) -> list[Run]:
        return [run for trial in self.trials for run in trial.runs]

    @property
    def score(self) -> Score:
        """The first seed's verdicts, without its predictions."""
        return self.trials[0].verdicts

    @property
    def profile(self) -> str:
        return self.run.record.profile or "-"

    @cached_property
    def accuracy(self) -> float:
        return mean(trial.verdicts.accuracy for trial in self.trials)

    @property
    def parameter_count(self) -> int | None:
        """From the first run that recorded it."""
        return next((run.record.parameters for run in self.runs if run.record.parameters), None)

    @property
    def encoder(self) -> str | None:
        return (self.run.record.encoder or {}).get("name")

    @cached_property
    def seconds(self) -> float | None:
        """One seed's training and decoding time, over the runs measured like the first run."""
        conditions = _get_timing_conditions(self.run.record)
        timings = [
            run.record.seconds
            for run in self.runs
            if _get_timing_conditions(run.record) == conditions
        ]
        durations = [value for timing in timings for value in (timing.train, timing.decode)]
        if None in durations:
            return None
        return sum(filter(None, durations)) / len(timings) * len(self.trials[0].runs)

    def get_seeds(self, breakdown: str | None = None, label: str = "") -> Seeds:
        """Return each seed's verdicts: all, or those in the group `label` of `breakdown`."""
        scores = [trial.verdicts for trial in self.trials]
        return (
            select_cell(scores, breakdown, label) if breakdown else [score.rows for score in scores]
        )


def qualify_name(name: str, qualifiers: Sequence[str] = (), profile: str | None = None) -> str:
    """Return `name (qualifiers) [profile]`, without the parts that are empty."""
    if qualifiers:
        name += f" ({', '.join(qualifiers)})"
    return f"{name} [{profile}]" if profile else name


def format_title(row: LeaderboardRow) -> str:
    """Return `row`'s title and profile, for text that has no column for the profile."""
    return qualify_name(row.title, profile=row.key.profile)


def describe_training_data(record: RunRecord) -> list[str]:
    """Return the qualifiers of a run that was not trained on its data set's full train split."""
    qualifiers = []
    if record.trained_on:
        qualifiers.append(f"trained on {record.trained_on}")
    if record.train_share != 1:
        qualifiers.append(f"{100 * record.train_share:g}% of train")
    return qualifiers


def build_rows(systems: Iterable[list[SeedResult]]) -> list[LeaderboardRow]:
    """Return a row for each system of one table. No two rows have the same key."""
    systems_by_key: defaultdict[RowKey, list[list[SeedResult]]] = defaultdict(list)
    for trials in systems:
        systems_by_key[_build_key(trials[0].runs[0])].append(trials)
    rows: list[tuple[LeaderboardRow, str]] = []
    for colliding in systems_by_key.values():
        records = [trials[0].runs[0].record for trials in colliding]
        rows += map(_build_row, colliding, _disambiguate_records(records))
    title_counts = Counter(format_title(row) for row, _ in rows)
    return [
        replace(row, title=long_title, omitted_options=())
        if title_counts[format_title(row)] > 1
        else row
        for row, long_title in rows
    ]


def _build_key(run: Run, distinctions: Sequence[str] = ()) -> RowKey:
    record = run.record
    qualifiers = (*_format_options(record.options), *distinctions, *describe_training_data(record))
    return RowKey(run.name, qualifiers, None if record.profile == NO_PROFILE else record.profile)


def _build_row(trials: list[SeedResult], distinctions: Sequence[str]) -> tuple[LeaderboardRow, str]:
    """Return the row, and the title with every option, for use if the row's title is not unique."""
    run = trials[0].runs[0]
    record, key = run.record, _build_key(run, distinctions)
    name, covered_settings = build_run_title(run)
    options = _format_options(
        {key: value for key, value in record.options.items() if key not in covered_settings}
    )
    qualifiers = [*distinctions, *describe_training_data(record)]
    long_title = qualify_name(name, key.qualifiers if record.members else [*options, *qualifiers])
    if covered_settings:  # a model's name is title enough, and the options go into a note
        row = LeaderboardRow(key, qualify_name(name, qualifiers), trials, tuple(options))
    else:
        row = LeaderboardRow(key, qualify_name(name, [*options, *qualifiers]), trials)
    return row, long_title


def _disambiguate_records(records: Sequence[RunRecord]) -> list[list[str]]:
    """Return, for systems that would share a key, qualifiers that name what differs."""
    # A record may leave a part unknown, so the first one is not reference enough.
    differing_parts = {
        (difference.field, difference.key or "")
        for index, record in enumerate(records[1:], 1)
        for reference in (records[0], records[index - 1])
        for difference in compare_systems(record, reference)
    }
    distinctions, counts = [], Counter[tuple[str, ...]]()
    for record in records:
        descriptions = (
            _describe_part(record, *part) for part in sorted(differing_parts, key=_get_part_order)
        )
        qualifiers = tuple(dict.fromkeys(filter(None, descriptions)))
        counts[qualifiers] += 1
        ordinal = [f"no. {counts[qualifiers]}"] if counts[qualifiers] > 1 else []
        distinctions.append([*qualifiers, *ordinal])
    return distinctions


def _get_part_order(part: tuple[str, str]) -> tuple[object, ...]:
    return part[0] != "settings", part


def _format_options(options: Mapping[str, Any]) -> list[str]:
    return [f"{key}={format_setting(value)}" for key, value in options.items()]


def _describe_part(record: RunRecord, field: str, key: str) -> str | None:
    """Return a qualifier with `record`'s value of a `RunIdentity` field or setting `key`."""
    if field == "settings":
        return f"{key}={format_setting(record.settings.get(key))}"
    if field == "contents":
        return f"{key} {record.contents.get(key, 'unknown')}"
    code = f"source {record.code or record.source or 'unknown'}"
    data = f"data {(record.data_hash or record.train_hash or 'unknown')[:8]}"
    return {
        "code": code,
        "source": code,
        "train_hash": data,
        "data_hash": data,
        "inputs": f"inputs {compute_short_hash(record.inputs)}",
        "extractor": f"extractor {record.extractor}",
        "origin": "outside" if record.origin == "outside" else None,
        "method": record.name and record.method,
        "extra_data": record.extra_data and f"with {record.extra_data}",
        "may_have_seen_test": "may have seen test" if record.may_have_seen_test else None,
        "encoder_revision": f"revision {((record.encoder or {}).get('revision') or '')[:8]}",
    }.get(field)


def _get_timing_conditions(record: RunRecord) -> list[Any]:
    hardware = [record.hardware.get(key) for key in ("device", "processes", "threads")]
    return [*hardware, record.notes.get(EARLIER_HARDWARE), record.clock]
