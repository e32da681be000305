"""`mwp vote`: the majority value of several runs for each problem, as a new run."""

import shlex
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.profiles import NO_PROFILE
from mwp_harness.runs.derived.outputs import (
    check_problems_unchanged,
    choose_directories,
    write_derived_run,
)
from mwp_harness.runs.derived.sources import read_trial
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.identity import hash_system
from mwp_harness.runs.store.prediction_rows import read_graded_predictions
from mwp_harness.runs.store.record import DataChoice, RunRecord, Seconds, compute_short_hash
from mwp_harness.runs.store.redaction import redact_value
from mwp_harness.runs.store.run_files import DEFAULT_SOLVER, Run, add_repair_hint, get_valid_path
from mwp_harness.runs.store.systems import SeedResult
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.score import score_split
from mwp_harness.scoring.signature import check_comparable
from mwp_harness.scoring.voting import vote


def vote_runs(
    sources: Sequence[str],
    split: str | None,
    data_cache: DatasetCache,
    output_directory: Path | None,
    force: bool,
) -> list[Run]:
    """Store and return a run for each fold. A tie goes to the earliest of `sources`."""
    if len(sources) < 2:
        raise UserError(f"A vote needs two runs or more; got {len(sources)}.")
    members = [read_trial(source).runs for source in sources]
    for member in members[1:]:
        check_comparable(SeedResult(members[0]).score.signature, SeedResult(member).score.signature)
    split = split or members[0][0].record.split
    arguments = ["mwp", "vote", *map(redact_value, sources)]
    if split != "test":
        arguments += ("--split", split)
    records, scores = [], []
    for runs in zip(*members, strict=True):
        record = replace(_build_record(runs), split=split, command=shlex.join(arguments))
        dataset = data_cache.require_for_record(runs[0], record)
        check_problems_unchanged(runs[0], dataset)
        ballots = [{row.id: row.prediction for row in _read_rows(run, split)} for run in runs]
        predictions = {
            problem.id: vote([ballot.get(problem.id) for ballot in ballots], problem)
            for problem in (example.problem for example in dataset.split(split))
        }
        records.append(record)
        scores.append({DEFAULT_SOLVER: score_split(predictions, dataset, split)})
    voters = [run for runs in members for run in runs]
    directories = choose_directories(records, output_directory, force, voters)
    return [
        write_derived_run(directory, record, score, force)
        for directory, record, score in zip(directories, records, scores, strict=True)
    ]


def _read_rows(run: Run, split: str) -> Sequence[GradedPrediction]:
    if split == run.record.split:
        return run.score.rows
    if split != "valid" or not get_valid_path(run).exists():
        raise UserError(f"{run.folder} has no predictions on {split}. `mwp evaluate` makes them.")
    with add_repair_hint(run.folder):
        return read_graded_predictions(get_valid_path(run))


def _build_record(runs: Sequence[Run]) -> RunRecord:
    records = [run.record for run in runs]
    first = records[0]
    profiles = sorted({record.profile or NO_PROFILE for record in records} - {NO_PROFILE})
    members = list(map(_format_member, runs))
    samples = [
        sample
        for record in records
        for sample in record.shares or [(record.train_share, record.seed or 0)]
    ]
    extra_data = sorted({record.extra_data for record in records if record.extra_data})
    return RunRecord(
        origin="harness" if all(record.origin == "harness" for record in records) else "outside",
        method="vote",
        profile="+".join(profiles) or NO_PROFILE,
        options={"of": "+".join(run.name for run in runs)},
        settings={"members": members, "recipes": [record.recipe for record in records]},
        contents={"members": compute_short_hash(list(map(hash_system, records)))},
        members=members,
        train_share=max(fraction for fraction, _ in samples),
        shares=samples,
        data_hash=compute_short_hash([record.data_hash or record.train_hash for record in records]),
        **{field.name: getattr(first, field.name) for field in fields(DataChoice)},
        folds=first.folds,
        trained_on=next((record.trained_on for record in records if record.trained_on), None),
        extra_data="; ".join(extra_data) or None,
        may_have_seen_test=any(record.may_have_seen_test for record in records),
        hardware=first.hardware,
        seconds=Seconds(
            train=_sum_seconds([record.seconds.train for record in records]),
            decode=_sum_seconds([record.seconds.decode for record in records]),
        ),
    )


def _sum_seconds(values: Sequence[float | None]) -> float | None:
    return None if None in values else round(sum(value or 0 for value in values), 1)


def _format_member(run: Run) -> str:
    record, parts = run.record, [run.name]
    if record.seed is not None:
        parts.append(f"seed {record.seed}")
    if record.train_share != 1:
        parts.append(f"on {100 * record.train_share:g}% of train")
    if record.trained_on:
        parts.append(f"from {record.trained_on}")
    return " ".join(parts)
