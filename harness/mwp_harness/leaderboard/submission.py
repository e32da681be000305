"""Submitting runs and prediction files to the leaderboards."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import resolve_dataset
from mwp_harness.leaderboard.generate import check_eligible, regenerate_pages
from mwp_harness.leaderboard.storage import (
    RUNS_DIRECTORY,
    RunContents,
    check_replaceable,
    lock_leaderboards,
    store_runs,
)
from mwp_harness.runs.derived.sources import find_file
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.runs.store.identity import CODE_FIELDS, compare_systems, partition_by_system
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.redaction import redact_for_submission
from mwp_harness.runs.store.run_files import DEFAULT_SOLVER, RECORD_FILE, Run, add_scores, read_run
from mwp_harness.scoring.prediction_files import ReadOptions, score_files
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.seeds import are_samples

MAX_NAME_CHARACTERS = 80


class Submission(NamedTuple):
    record: RunRecord
    scores: dict[str, Score]
    """By solver."""
    is_entire_row: bool = False
    """True for a file without `--seed`: it is its row's only result, so no stored seed may stay."""


class SubmissionResult(NamedTuple):
    stored_runs: list[Path]
    removed_runs: list[Path]
    changed_pages: list[Path]


def build_run_submission(
    run: Run, record_fields: Mapping[str, Any], name: str | None = None
) -> Submission:
    """Return `run` as a submission. `record_fields` are those that the submitter sets."""
    check_eligible(run)
    record = replace(run.record, **record_fields)
    if name is not None and (name := _validate_name(name, run.folder)) != record.method:
        record = replace(record, name=name)
    scores = {solver.solver: solver.score for solver in run.split_by_solver()}
    return Submission(redact_for_submission(record), scores)


def build_file_submissions(
    path: str,
    name: str | None,
    target: Target,
    data_cache: DatasetCache,
    record_fields: Mapping[str, Any],
    reading: ReadOptions,
) -> list[Submission]:
    """Grade the file `path`. Return a submission for each fold and each reply to a problem."""
    name, file = _validate_name(name or "", path), find_file(path)
    folds = data_cache.load_for_target(target, path)
    is_custom_data = resolve_dataset(target.dataset or "", target.protocol).spec is None
    submissions = []
    for dataset, score in zip(folds, score_files(file, folds, "test", reading), strict=True):
        has_samples = len(score.averaged_scores) > 1
        if has_samples and "seed" in record_fields:
            raise UserError(
                f"{path} has several replies to each problem, so it cannot be one seed. Leave out "
                "--seed, or add --vote."
            )
        options = {"vote_of": len(score.samples)} if score.samples and reading.vote else {}
        record = RunRecord(
            method=name,
            settings=options,
            options=options,
            dataset=dataset.name,
            own_data=is_custom_data,
            language=dataset.language,
            protocol=dataset.protocol,
            fold=dataset.fold,
            folds=dataset.folds,
            may_have_seen_test=score.extractor is not None,
        )
        for index, sample in enumerate(score.averaged_scores):
            fields = {"seed": index if has_samples else None, **record_fields}
            submissions.append(
                Submission(
                    replace(record, **fields), {DEFAULT_SOLVER: sample}, "seed" not in record_fields
                )
            )
    return submissions


def submit_all(
    submissions: Sequence[Submission], root: Path, force: bool, pool: bool = False
) -> SubmissionResult:
    """Store all of `submissions` or none, then regenerate the pages in `root`.

    Raise `UserError` if a stored run would be replaced or removed and `force` is False.
    """
    runs_directory = root / RUNS_DIRECTORY
    directories = [
        runs_directory / submission.record.build_directory_name() for submission in submissions
    ]
    with lock_leaderboards(root):
        for directory in directories:
            check_replaceable(directory)
        # A record that `force` replaces may be corrupt, so it is not read.
        overwritten = set(directories) if force else set()
        stored = {
            path.parent: RunRecord.read(path)
            for path in sorted(runs_directory.glob(f"*/{RECORD_FILE}"))
            if path.parent not in overwritten
        }
        new_runs, removed = _plan_changes(submissions, directories, stored, pool)
        for directory in [*new_runs, *removed]:
            check_replaceable(directory)
            is_lost = directory not in new_runs or (
                directory in stored and not _is_already_stored(directory, new_runs[directory])
            )
            if is_lost and not force:
                raise UserError(
                    f"{directory} is on the leaderboards already. --force replaces it; --name "
                    "gives this result a row of its own, and for a file --seed makes it another "
                    "seed."
                )
        store_runs(root, new_runs, removed)
        try:
            return SubmissionResult(list(new_runs), removed, regenerate_pages(root))
        except UserError as error:
            raise UserError(
                f"Stored {', '.join(map(str, new_runs))}, but wrote no page. {error} Once that is "
                "fixed, run `mwp leaderboard`."
            ) from error


def _validate_name(name: str, source: object) -> str:
    if not (name := name.strip()) or len(name) > MAX_NAME_CHARACTERS or not name.isprintable():
        raise UserError(
            f"Name the system that made {source} with --name, in at most {MAX_NAME_CHARACTERS} "
            "printable characters."
        )
    return name


def _plan_changes(
    submissions: Sequence[Submission],
    directories: Sequence[Path],
    stored: Mapping[Path, RunRecord],
    pool: bool,
) -> tuple[dict[Path, RunContents], list[Path]]:
    """Return the runs to write, by directory, and the stored runs that they supersede."""
    records_by_code: defaultdict[tuple[str, str | None], dict[Path, RunRecord]] = defaultdict(dict)
    for directory, record in stored.items():
        records_by_code[record.method, record.code or record.source][directory] = record
    new_runs: dict[Path, RunContents] = {}
    for directory, (record, scores, _) in zip(directories, submissions, strict=True):
        record = _reconcile_code(add_scores(record, scores), records_by_code, pool)
        records_by_code[record.method, record.code or record.source][directory] = record
        if new_runs.setdefault(directory, RunContents(record, scores)) != (record, scores):
            raise UserError(
                f"Two of these runs would both be stored as {directory}. Give each a --name."
            )
    superseded = {*_find_same_seeds(new_runs, stored), *_find_outdated_seeds(submissions, stored)}
    return new_runs, sorted(superseded - new_runs.keys())


def _find_same_seeds(
    new_runs: Mapping[Path, RunContents], stored: Mapping[Path, RunRecord]
) -> Iterator[Path]:
    """Yield the runs with the system, seed and problems of a new run. No seed counts as seed 0."""
    records = {**stored, **{directory: run.record for directory, run in new_runs.items()}}
    directories = list(records)
    duplicates = defaultdict(list)
    for system_index, indices in enumerate(partition_by_system(list(records.values()))):
        for directory in (directories[index] for index in indices):
            record = records[directory]
            duplicates[system_index, record.seed or 0, record.signature].append(directory)
    for group in duplicates.values():
        if submitted := [directory for directory in group if directory in new_runs]:
            if len(submitted) > 1:
                raise UserError(
                    f"Two of these runs are the same system and seed: {submitted[0].name} and "
                    f"{submitted[1].name}."
                )
            yield from group


def _find_outdated_seeds(
    submissions: Sequence[Submission], stored: Mapping[Path, RunRecord]
) -> Iterator[Path]:
    """Yield the runs of earlier files that cannot share a row with a new file of the same name."""
    is_entire_row = {
        _get_row_name(submission.record): submission.is_entire_row
        for submission in submissions
        if submission.record.origin == "outside"
    }
    for directory, record in stored.items():
        name = _get_row_name(record)
        if (
            record.origin == "outside"
            and name in is_entire_row
            and (is_entire_row[name] or are_samples([read_run(directory).verdicts.rows]))
        ):
            yield directory


def _get_row_name(record: RunRecord) -> str:
    return replace(record, seed=None).build_directory_name()


def _reconcile_code(
    record: RunRecord,
    records_by_code: Mapping[tuple[str, str | None], Mapping[Path, RunRecord]],
    pool: bool,
) -> RunRecord:
    """Handle a `record` that differs from a submitted row only in the method's code.

    Only the author knows whether an edit changed behaviour. With `pool` the record takes the row's
    code. Without it a built-in method is refused, and a user's method gets a row of its own.
    """
    if record.source and not pool:
        return record
    edited = {
        directory: other
        for (method, code), records in records_by_code.items()
        if method == record.method and code != (record.code or record.source)
        for directory, other in records.items()
        if (differences := compare_systems(other, record))
        and all(difference.field in CODE_FIELDS for difference in differences)
    }
    if not edited:
        return record
    directory, other = next(iter(edited.items()))
    if not pool:
        raise UserError(
            f"The code of {record.method} has changed since {directory} was made. Give this run a "
            "row of its own with --name NAME, or add --pool if the edit changed nothing."
        )
    if len(partition_by_system(list(edited.values()))) > 1:
        raise UserError(f"--pool cannot choose: {record.method} has several rows with other code.")
    return replace(
        record,
        code=other.code,
        source=other.source,
        code_aliases=other.code_aliases,
        notes=record.notes | {"own_code": record.code or record.source},
    )


def _is_already_stored(directory: Path, contents: RunContents) -> bool:
    """Return True if `contents` equals the run in `directory`, apart from additional probes."""
    run = read_run(directory)
    stored_record = redact_for_submission(run.record)
    scores = {
        solver: replace(
            score,
            probes={
                name: probed for name, probed in score.probes.items() if name in run.record.probes
            },
        )
        for solver, score in contents.scores.items()
    }
    record = replace(contents.record, headings=stored_record.headings, probes=stored_record.probes)
    stored_scores = {solver.solver: solver.score for solver in run.split_by_solver()}
    return (record, scores) == (stored_record, stored_scores)
