"""Runs as data frames, for notebooks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mwp_harness._base.errors import UserError
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.run_files import Run, find_runs
from mwp_harness.scoring.graded import count_metrics
from mwp_harness.scoring.predictions import evaluate_prediction

if TYPE_CHECKING:
    import pandas as pd


_RUN_KEYS = ("method", "profile", "seed", "dataset", "protocol", "fold", "split", "train_share")
_PREDICTION_KEYS = (
    *("id", "prediction", "verdict", "correct"),
    *("exact", "equivalent", "mistake", "confidence"),
)


def read_runs(
    folder: str | Path = "leaderboards/runs", *, problems: bool = False
) -> "pd.DataFrame":
    """Return the runs under a directory: a row per solver, or with `problems` per prediction."""
    import pandas as pd

    if not Path(folder).is_dir():
        raise UserError(f"{folder}: no such directory.")
    rows, data_cache = [], DatasetCache()
    for stored_run in find_runs(Path(folder)):
        for run in stored_run.split_by_solver():
            identity = {"run": run.folder.name, "solver": run.solver}
            identity |= {key: getattr(run.record, key) for key in _RUN_KEYS}
            if problems:
                rows += [identity | row for row in _describe_predictions(run, data_cache)]
            else:
                rows.append(identity | _describe_run(run))
    return pd.DataFrame(rows)


def _describe_run(run: Run) -> dict[str, Any]:
    seconds = {f"{key}_seconds": value for key, value in asdict(run.record.seconds).items()}
    metadata = {key: getattr(run.record, key) for key in ("options", "study", "signature")}
    return {"accuracy": run.score.accuracy} | count_metrics(run.score.rows) | seconds | metadata


def _describe_predictions(run: Run, data_cache: DatasetCache) -> Iterator[dict[str, Any]]:
    """The columns `value` and `answer` are None if the data is unavailable."""
    dataset = data_cache.load_for_run(run)
    split = dataset.split(run.record.split) if dataset else []
    examples = {example.problem.id: example for example in split}
    for row in run.score.rows:
        columns = {key: getattr(row, key) for key in _PREDICTION_KEYS}
        columns |= {"value": None, "answer": None}
        if example := examples.get(row.id):
            columns["answer"] = _convert_to_floats(example.answers)
            with suppress(ExpressionError):
                values = evaluate_prediction(row.prediction, example.problem)
                columns["value"] = _convert_to_floats(values)
        yield columns | row.labels


def _convert_to_floats(values: Sequence[Fraction]) -> float | tuple[float, ...] | None:
    """Return one float, a tuple of several, or None if there is no value or it overflows."""
    try:
        return float(values[0]) if len(values) == 1 else tuple(map(float, values)) or None
    except OverflowError:
        return None
