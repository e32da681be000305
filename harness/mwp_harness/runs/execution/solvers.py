"""Enforcing the plug-in contract on a method's data, on its `fit`, and on its solvers."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.protocols import Context, Solver
from mwp_harness.plugins.registry import Plugin
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.runs.store.record import SOLVER_NAME_PATTERN
from mwp_harness.runs.store.run_files import DEFAULT_SOLVER
from mwp_harness.scoring.numbers.values import normalize_prediction
from mwp_harness.scoring.predictions import Prediction

PROBLEMS_PER_CALL = 250


def check_data(method: Any, plugin: Plugin, dataset: Dataset) -> None:
    """Raise `UserError` if `method` cannot train on `dataset`."""
    train = dataset.train
    if getattr(method, "needs_training", True):
        if not train:
            raise UserError(
                f"{plugin.name} trains, but {dataset.name} has no train split under the protocol "
                f"{dataset.protocol}. `mwp score`, `mwp submit` and zero-shot `llm` need none."
            )
        if getattr(method, "needs_equations", True) and not any(
            example.equation for example in train
        ):
            raise UserError(
                f"{plugin.name} learns from equations, and {dataset.name} has answers only. "
                "A method that needs none sets `needs_equations = False`, as `llm` does."
            )
    if hasattr(method, "check_data"):
        with plugin.wrap_errors("in check_data"):
            method.check_data(train)


def augment_dataset(method: Any, plugin: Plugin, dataset: Dataset, context: Context) -> Dataset:
    """Return `dataset` with the training problems that `method.augment` adds, if it exists."""
    if not hasattr(method, "augment"):
        return dataset
    with plugin.wrap_errors("in augment"):
        added = list(method.augment(list(dataset.train), context))
    if invalid := [item for item in added if not isinstance(item, Example)]:
        raise UserError(
            f"{_find_line(method.augment)}: `augment` must give Examples, not {invalid[0]!r:.60}."
        )
    return replace(dataset, train=dataset.train + added)


def name_solvers(fitted: object, method: Any) -> dict[str, Solver]:
    """Return the result `fitted` of `fit` as solvers by name. Raises `UserError` if invalid."""
    solvers = dict(fitted) if isinstance(fitted, Mapping) else {DEFAULT_SOLVER: fitted}
    if not solvers or not all(map(callable, solvers.values())):
        raise UserError(
            f"{_find_line(method.fit)}: `fit` must return a solver (a function from problems to "
            f"predictions) or a dict of them, not {fitted!r:.60}."
        )
    for name in solvers:
        if not isinstance(name, str) or not SOLVER_NAME_PATTERN.fullmatch(name):
            raise UserError(f"{_find_line(method.fit)}: name a solver with a word, not {name!r}.")
    return solvers  # type: ignore[return-value]


def generate_predictions(
    solver: Solver, problems: Sequence[Problem], plugin: Plugin
) -> Iterator[Prediction]:
    """Yield a serializable prediction for each of `problems`, up to the first that fails."""
    for start in range(0, len(problems), PROBLEMS_PER_CALL):
        batch = problems[start : start + PROBLEMS_PER_CALL]
        try:
            yield from _call_solver(solver, batch)
        except UserError:
            raise
        except Exception:  # noqa: BLE001 (find the problem that fails, and report it)
            for problem in batch:
                with plugin.wrap_errors(f"on problem {problem.id}"):
                    predictions = _call_solver(solver, [problem])
                yield from predictions


def _call_solver(solver: Solver, problems: Sequence[Problem]) -> list[Prediction]:
    returned: object = solver(problems)
    if isinstance(returned, str | Mapping) or not isinstance(returned, Iterable):
        raise UserError(
            f"{_find_line(solver)}: the solver must return a list with one prediction for each "
            f"problem, not {returned!r:.60}."
        )
    predictions = list(returned)
    if len(predictions) != len(problems):
        raise UserError(
            f"{_find_line(solver)}: the solver returned {len(predictions)} predictions for "
            f"{len(problems)} problems. Return None for a problem that it cannot solve."
        )
    return [
        _validate_prediction(p, problem, solver)
        for p, problem in zip(predictions, problems, strict=True)
    ]


def _validate_prediction(prediction: object, problem: Problem, solver: Solver) -> Prediction:
    try:
        return normalize_prediction(prediction, problem.text)
    except TypeError as error:
        raise UserError(
            f"{_find_line(solver)}: the prediction for problem {problem.id} is "
            f"{prediction!r:.60}. It must be an infix string, a list of prefix tokens, a number "
            "or None."
        ) from error


def _find_line(function: object) -> str:
    target = function if inspect.isroutine(function) else type(function).__call__
    code = getattr(target, "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else repr(function)
