"""The files of a run: run.json, and a file of graded predictions for each solver."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mwp_harness._base.errors import NewerFormatError, UserError, check_name
from mwp_harness._base.files import write_json_lines
from mwp_harness.runs.store.prediction_rows import (
    read_graded_predictions,
    read_verdicts,
    serialize_graded_prediction,
)
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.redaction import redact_displayed_fields
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.signature import Signature

RECORD_FILE = "run.json"
BACKUP_FILE = "backup.json"
PENDING_FILE = "pending.json"
LOCAL_FILE = "local.json"
WORDS_FILE = "words.json"
MODEL_DIR = "model"
"""The subdirectory of a run that contains its model."""
CHECKPOINT_DIR = "checkpoints"
PARTIAL_PREDICTIONS = "unfinished.jsonl"
DEFAULT_SOLVER = "main"
_RowReader = Callable[[Path], list[GradedPrediction]]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run, and one of its solvers."""

    folder: Path
    record: RunRecord
    solver: str

    @property
    def name(self) -> str:
        name = self.record.name or self.record.method
        return f"{name}:{self.solver}" if len(self.record.solvers) > 1 else name

    def split_by_solver(self) -> list["Run"]:
        """Return this run once for each of its solvers."""
        return [replace(self, solver=solver) for solver in self.record.solvers]

    @cached_property
    def score(self) -> Score:
        """The stored predictions and verdicts. Reading them needs no data set."""
        return self._read_score(read_graded_predictions)

    @cached_property
    def verdicts(self) -> Score:
        """`score` without predictions and confidences, to aggregate many runs in little memory."""
        return self._read_score(read_verdicts)

    def read_probe(self, name: str, read_rows: _RowReader = read_graded_predictions) -> Score:
        """Return the stored score of the probe `name`. Raises `UserError` if it is corrupt."""
        signature = self.record.probes[name]
        path = _get_probe_path(self.folder, self.solver, signature)
        return self._read_file(path, signature, read_rows)

    def _read_score(self, read_rows: _RowReader) -> Score:
        path = _get_predictions_path(self.folder, self.record, self.solver)
        probes = {name: self.read_probe(name, read_rows) for name in self.record.probes}
        return replace(self._read_file(path, self.record.signature, read_rows), probes=probes)

    def _read_file(self, path: Path, signature: str, read_rows: _RowReader) -> Score:
        record, path = self.record, resolve_compressed_path(path)
        with add_repair_hint(self.folder):
            rows = read_rows(path)
            if not Signature.parse(signature).n == len(rows) == len({row.id for row in rows}):
                raise UserError(
                    f"{path}: its {len(rows)} lines are not the problems of {signature}."
                )
        return Score(signature, rows, record.top_templates, record.headings, record.extractor)


def is_run(reference: str | Path) -> bool:
    """Return True if `reference`, with or without a `:solver`, names a directory."""
    return _split_reference(reference)[0].is_dir()


def read_run(reference: str | Path) -> Run:
    """Return a finished run. `DIRECTORY` means its first solver, `DIRECTORY:name` that solver."""
    run_directory, solver = _split_reference(reference)
    record = _read_finished_record(run_directory)
    if record is None:
        raise UserError(f"{run_directory} is unfinished. Continue it with `mwp resume`.")
    solver = solver or record.solvers[0]
    check_name("solver", solver, record.solvers)
    return Run(run_directory, record, solver)


def read_system(reference: str | Path) -> list[Run]:
    """Return the run at `reference`, or the folds or seeds in its subdirectories."""
    directory, solver = _split_reference(reference)
    run_directories = list_run_directories(directory)
    if not run_directories or directory in run_directories:
        return [read_run(reference)]
    return [read_run(f"{path}:{solver}" if solver else path) for path in run_directories]


def list_run_directories(directory: Path) -> list[Path]:
    """Return the directories in or below `directory` that have a record, finished or not."""
    names = (RECORD_FILE, BACKUP_FILE, PENDING_FILE)
    return sorted({path.parent for name in names for path in directory.rglob(name)})


def find_runs(directory: Path, strict: bool = False) -> list[Run]:
    """Return the finished runs in or below `directory`.

    A run that has lost its record raises `UserError` if `strict`, and otherwise logs a warning.
    """
    candidates = {path.parent for path in directory.rglob("predictions*.jsonl*")}
    if strict:
        candidates |= {path for path in directory.glob("*/") if not any(path.iterdir())}
    for candidate in sorted(candidates):
        if not (candidate / RECORD_FILE).exists() and not (candidate / PENDING_FILE).exists():
            message = f"{candidate / RECORD_FILE} is missing. {_get_repair_hint(candidate)}"
            if strict:
                raise UserError(message)
            if _has_run_files(candidate):
                _log.warning("Left out: %s", message)
    return [
        Run(path.parent, record, record.solvers[0])
        for path in sorted(directory.rglob(RECORD_FILE))
        if (record := _read_finished_record(path.parent))
    ]


@contextmanager
def add_repair_hint(run_directory: Path) -> Iterator[None]:
    """Append the way to regenerate a run's file to a `UserError` that the block raises."""
    try:
        yield
    except NewerFormatError:
        raise
    except UserError as error:
        raise UserError(f"{error} {_get_repair_hint(run_directory)}") from error


def write_run(
    run_directory: Path, record: RunRecord, scores: Mapping[str, Score], compressed: bool = False
) -> Run:
    """Write the predictions of `scores`, by solver, and then the finished record."""
    record = add_scores(record, scores)
    for solver, score in scores.items():
        _write_rows(_get_predictions_path(run_directory, record, solver), score, compressed)
        for probe in score.probes.values():
            _write_rows(_get_probe_path(run_directory, solver, probe.signature), probe, compressed)
    write_record(run_directory, record)
    return Run(run_directory, record, record.solvers[0])


def write_record(run_directory: Path, record: RunRecord) -> None:
    """Write run.json and, if the run was trained in `run_directory`, its backup."""
    if record.status == "training" or (run_directory / BACKUP_FILE).exists():
        record.write(run_directory / BACKUP_FILE)
    record.write(run_directory / RECORD_FILE)


def add_scores(record: RunRecord, scores: Mapping[str, Score]) -> RunRecord:
    """Return `record` as finished with `scores`, by solver."""
    first = next(iter(scores.values()))
    return replace(
        record,
        status="finished",
        signature=first.signature,
        solvers=list(scores),
        top_templates=list(first.top_templates),
        headings=dict(first.headings),
        extractor=first.extractor or record.extractor,
        probes={name: probe.signature for name, probe in first.probes.items()},
    )


def list_prediction_files(run_directory: Path, record: RunRecord) -> list[Path]:
    """Return the paths of the predictions that `record` accounts for. Some may not exist."""
    paths = []
    for solver in record.solvers:
        paths.append(_get_predictions_path(run_directory, record, solver))
        paths.append(get_valid_path(Run(run_directory, record, solver)))
        paths += (_get_probe_path(run_directory, solver, text) for text in record.probes.values())
    return list(map(resolve_compressed_path, paths))


def get_valid_path(run: Run) -> Path:
    """Return the file in which a run that was graded on test stores its predictions on valid."""
    return _get_predictions_path(run.folder, run.record, run.solver, stem="on_valid")


def resolve_compressed_path(path: Path) -> Path:
    """Return `path`, or its gzipped form if only that exists, as on the leaderboards."""
    compressed_path = Path(f"{path}.gz")
    return compressed_path if compressed_path.exists() and not path.exists() else path


def _read_finished_record(run_directory: Path) -> RunRecord | None:
    if not (run_directory / RECORD_FILE).is_file():
        if (run_directory / PENDING_FILE).exists():
            return None
        if not _has_run_files(run_directory):
            raise UserError(f"{run_directory} is not a run's directory: it has no {RECORD_FILE}.")
    with add_repair_hint(run_directory):
        record = RunRecord.read(run_directory / RECORD_FILE)
    return redact_displayed_fields(record) if record.status == "finished" else None


def _has_run_files(directory: Path) -> bool:
    paths = (directory / name for name in (BACKUP_FILE, WORDS_FILE, "predictions.jsonl"))
    return any(resolve_compressed_path(path).exists() for path in paths)


def _get_repair_hint(run_directory: Path) -> str:
    has_model = (run_directory / MODEL_DIR).exists()
    if (run_directory / BACKUP_FILE).exists() or (
        has_model and (run_directory / RECORD_FILE).exists()
    ):
        return "Repeat the run's command, without --force: it predicts again from what is left."
    if has_model:
        return "Restore it from a copy."
    return "Restore it from a copy or from git, or submit the run again with --force."


def _write_rows(path: Path, score: Score, compressed: bool) -> None:
    # The uncompressed file takes precedence when reading, so it must never be left stale.
    path = Path(f"{path}.gz") if compressed and not path.exists() else path
    write_json_lines(path, map(serialize_graded_prediction, score.rows))


def _split_reference(reference: str | Path) -> tuple[Path, str]:
    path = Path(reference)
    if path.name == RECORD_FILE:
        return path.parent, ""
    directory, colon, solver = str(reference).rpartition(":")
    return (Path(directory), solver) if directory and colon and not path.exists() else (path, "")


def _get_predictions_path(
    run_directory: Path, record: RunRecord, solver: str, stem: str = "predictions"
) -> Path:
    is_first = solver == record.solvers[0]
    return run_directory / (f"{stem}.jsonl" if is_first else f"{stem}.{solver}.jsonl")


def _get_probe_path(run_directory: Path, solver: str, signature: str) -> Path:
    return run_directory / f"probe.{Signature.parse(signature).probe}.{solver}.jsonl"
