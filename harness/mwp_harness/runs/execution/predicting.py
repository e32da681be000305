"""Calling a solver on a split, in one process or several, and scoring its predictions."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.files import write_json_lines
from mwp_harness._base.progress import show_progress
from mwp_harness.plugins.protocols import Solver, SupportsConfidence, SupportsGather
from mwp_harness.plugins.registry import Plugin
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.runs.execution.solvers import PROBLEMS_PER_CALL, generate_predictions
from mwp_harness.scoring.predictions import Prediction, prediction_from_json, prediction_to_json
from mwp_harness.scoring.score import Score, score_split


def processes() -> tuple[int, int]:
    """Return the rank and the world size, as `torchrun` and `accelerate launch` set them."""
    world_size = int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1
    return int(os.environ["RANK"]) if world_size > 1 else 0, world_size


def is_main_process() -> bool:
    return processes()[0] == 0


def predict_split(
    solver: Solver,
    plugin: Plugin,
    problems: Sequence[Problem],
    partial_path: Path | None = None,
    distributed: bool = False,
) -> dict[str, Prediction]:
    """Return the predictions for `problems` by id. After an error, write those to `partial_path`.

    With `distributed`, the run's other processes, if it has any, are in `predict_as_worker`.
    """
    if distributed and _is_distributed(solver):
        return _predict_distributed(solver, plugin, problems)
    predictions: dict[str, Prediction] = {}
    try:
        with show_progress("predicting", len(problems)) as advance:
            generated = generate_predictions(solver, problems, plugin)
            for problem, prediction in zip(problems, generated, strict=True):
                predictions[problem.id] = prediction
                advance(len(predictions), "")
    except UserError as error:
        if not predictions or partial_path is None:
            raise
        lines = (
            {"id": problem_id, "prediction": prediction_to_json(prediction)}
            for problem_id, prediction in predictions.items()
        )
        write_json_lines(partial_path, lines)
        raise UserError(
            f"{error}\nThe {len(predictions)} predictions so far are in {partial_path}."
        ) from error
    return predictions


def predict_as_worker(
    solvers: Mapping[str, Solver], plugin: Plugin, splits: Iterable[Sequence[Example]]
) -> None:
    """Predict this process's shard of `splits`, in the order in which rank 0 predicts."""
    for examples in splits:
        for solver in filter(_is_distributed, solvers.values()):
            _predict_distributed(solver, plugin, [example.problem for example in examples])


def score_solver(
    solver: Solver, predictions: Mapping[str, Prediction], dataset: Dataset, split: str
) -> Score:
    """Return the score of `predictions`, with the valid confidences that `solver` has kept."""
    score = score_split(predictions, dataset, split)
    if not (confidences := get_confidences(solver)):
        return score
    rows = [replace(row, confidence=confidences.get(row.id)) for row in score.rows]
    return replace(score, rows=rows)


def get_confidences(solver: Solver) -> dict[str, float]:
    """Return the probabilities that `solver` has kept, by problem id, rounded and validated."""
    confidences = solver.confidences if isinstance(solver, SupportsConfidence) else None
    if not isinstance(confidences, Mapping):
        return {}
    return {
        problem_id: round(confidence, 4)
        for problem_id, confidence in confidences.items()
        if isinstance(confidence, float) and 0 <= confidence <= 1
    }


def _is_distributed(solver: Solver) -> bool:
    return isinstance(solver, SupportsGather) and processes()[1] > 1


def _predict_distributed(
    solver: Any, plugin: Plugin, problems: Sequence[Problem]
) -> dict[str, Prediction]:
    """A shard consists of entire calls, so each call is the same as in a single process."""
    rank, world_size = processes()
    shard = [
        problem
        for index, problem in enumerate(problems)
        if index // PROBLEMS_PER_CALL % world_size == rank
    ]
    generated = zip(shard, generate_predictions(solver, shard, plugin), strict=True)
    serialized = {problem.id: prediction_to_json(prediction) for problem, prediction in generated}
    confidences = getattr(solver, "confidences", {})
    message = json.dumps([serialized, {key: confidences.get(key) for key in serialized}])
    predictions: dict[str, Prediction] = {}
    for text in solver.gather(message):
        shard_predictions, shard_confidences = json.loads(text)
        predictions |= {key: prediction_from_json(item) for key, item in shard_predictions.items()}
        confidences.update(shard_confidences)
    return predictions
