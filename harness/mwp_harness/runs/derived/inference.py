"""A finished run as a solver of new problems."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, overload

from mwp_harness._base.errors import UserError
from mwp_harness._base.formats import read_checked
from mwp_harness.datasets.catalog import find_spec
from mwp_harness.datasets.layouts import MAX_TEXT_CHARACTERS
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.printing import draw_tree, format_value, to_infix
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import fill_slots
from mwp_harness.plugins.protocols import (
    Context,
    Solver,
    SupportsCandidates,
    SupportsLoad,
    SupportsSteps,
)
from mwp_harness.plugins.registry import Plugin
from mwp_harness.plugins.settings import select_settings
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import fingerprint
from mwp_harness.problems.languages import LANGUAGES, detect_text_language
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.quantities import Segmenter, build_problem
from mwp_harness.runs.execution.compatibility import check_code
from mwp_harness.runs.execution.contents import hash_paths
from mwp_harness.runs.execution.loading import find_run_plugin, read_settings
from mwp_harness.runs.execution.predicting import get_confidences, predict_split, score_solver
from mwp_harness.runs.execution.solvers import augment_dataset, generate_predictions, name_solvers
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.redaction import hash_value
from mwp_harness.runs.store.run_files import (
    BACKUP_FILE,
    CHECKPOINT_DIR,
    LOCAL_FILE,
    MODEL_DIR,
    WORDS_FILE,
    Run,
    add_repair_hint,
    read_run,
)
from mwp_harness.scoring.predictions import (
    Prediction,
    Stated,
    evaluate_prediction,
    parse_prediction,
)
from mwp_harness.scoring.score import Score

_NO_QUANTITIES = "the text has no quantities. Write Chinese numerals as digits: 三 as 3."
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Solution:
    quantities: list[str]
    expression: str | None
    answer: list[str]
    """The value; for equations, those of all unknowns over all solutions."""
    tree: str | None = None
    failure: str | None = None
    log_probability: float | None = None
    steps: tuple[str, ...] = ()
    """For a solver that works step by step: each step, such as `24*5 = 120`."""
    confidence: float | None = None
    """The solver's probability of its prediction, if it has one."""


class TrainedSolver:
    """Call it on problems for their predictions, or give `solve` raw text."""

    def __init__(
        self,
        run: Run,
        plugin: Plugin,
        solver: Solver,
        segmenter: Segmenter,
        augment: Callable[[Dataset], Dataset],
    ) -> None:
        self._augment, self._has_warned = augment, False
        self._record, self._plugin, self._segmenter = run.record, plugin, segmenter
        self.solver = solver
        """The method's own solver."""

    def __call__(self, problems: Sequence[Problem]) -> list[Prediction]:
        return list(generate_predictions(self.solver, problems, self._plugin))

    def read(self, text: str) -> Problem:
        """Return `text` as a problem, segmented as the run's training text was."""
        if not text.strip() or len(text) > MAX_TEXT_CHARACTERS:
            raise UserError(
                f"text has {len(text.strip())} characters; expected 1 to {MAX_TEXT_CHARACTERS}."
            )
        record, language = self._record, LANGUAGES[self._record.language]
        is_foreign = re.search(r"[^\W\d]{2}", text) and detect_text_language([text]) is not language
        if is_foreign and not self._has_warned:
            self._has_warned = True
            _log.warning("This run learned from %s problems.", language.name)
        spec = None if record.own_data else find_spec(record.dataset)
        plain = spec.prepare_text(text) if spec else text
        return replace(language.read("typed", plain, self._segmenter), text=text)

    def _resegment_problem(self, problem: Problem) -> Problem:
        """Return another data set's `problem` in this run's words, with the same quantities."""
        pieces = [""] * (2 * len(problem.quantities) + 1)
        pieces[::2], pieces[1::2] = problem.between_quantities, problem.spellings
        return replace(
            build_problem(problem.id, problem.text, pieces, self._segmenter), prose=problem.prose
        )

    def score(self, dataset: Dataset, split: str, resegment: bool = False) -> Score:
        """Return the score on `split`. Problems that the method's `augment` adds count as seen."""
        problems = [example.problem for example in dataset.split(split)]
        if resegment:
            problems = list(map(self._resegment_problem, problems))
        predictions = predict_split(self.solver, self._plugin, problems)
        return score_solver(self.solver, predictions, self._augment(dataset), split)

    @overload
    def solve(self, text: str) -> Solution: ...  # type: ignore[overload-overlap]

    @overload
    def solve(self, text: Sequence[str]) -> list[Solution]: ...

    def solve(self, text: str | Sequence[str]) -> Solution | list[Solution]:
        """Return the solution of a raw `text`, or those of a list of texts, solved in batches.

        One text without quantities raises `UserError`. In a list its solution has a `failure`,
        and no solution has `steps`.
        """
        if isinstance(text, str):
            problem = self._read_solvable(text)
            return replace(self._solve_problems([problem])[0], steps=self._list_steps(problem))
        problems = [replace(self.read(item), id=f"typed-{k}") for k, item in enumerate(text)]
        solutions = iter(self._solve_problems([p for p in problems if p.quantities]))
        refusal = Solution([], None, [], failure=f"no_quantities: {_NO_QUANTITIES}")
        return [next(solutions) if problem.quantities else refusal for problem in problems]

    def _read_solvable(self, text: str) -> Problem:
        problem = self.read(text)
        if not problem.quantities:
            raise UserError(f"{text!r:.60}: {_NO_QUANTITIES}")
        return problem

    def _solve_problems(self, problems: Sequence[Problem]) -> list[Solution]:
        predictions = self(problems)
        confidences = get_confidences(self.solver)
        return [
            replace(build_solution(prediction, problem), confidence=confidences.get(problem.id))
            for prediction, problem in zip(predictions, problems, strict=True)
        ]

    def _list_steps(self, problem: Problem) -> tuple[str, ...]:
        steps: Sequence[Prediction] = (
            self.solver.steps(problem) if isinstance(self.solver, SupportsSteps) else ()
        )
        solutions = (build_solution(step, problem) for step in steps)
        return tuple(f"{s.expression} = {', '.join(s.answer) or 'undefined'}" for s in solutions)

    def candidates(self, text: str) -> list[Solution]:
        """Return the beam's finished candidates for `text`, best first."""
        if not isinstance(self.solver, SupportsCandidates):
            return [self.solve(text)]
        problem = self._read_solvable(text)
        best, *others = [
            replace(
                build_solution(prediction, problem),
                log_probability=score,
                confidence=round(math.exp(score), 4) if score <= 0 else None,
            )
            for prediction, score in self.solver.candidates(problem)
        ] or [build_solution(None, problem)]
        return [replace(best, steps=self._list_steps(problem)), *others]


def load_solver(
    run: str | Path,
    *,
    method: str | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
) -> TrainedSolver:
    """Load `DIRECTORY` or `DIRECTORY:solver`. `method` is the .py file, for a run made from one."""
    stored = read_run(run)
    directory, record = stored.folder, stored.record
    check_has_model(stored)
    plugin = find_run_plugin(directory, record, method)
    method_class = plugin.load()
    check_code(directory, record, plugin, method_class)
    context = Context(
        seed=record.seed or 0,
        device=device,
        model_dir=directory / MODEL_DIR,
        checkpoint_dir=directory / CHECKPOINT_DIR,
        language=record.language,
    )
    with add_repair_hint(directory):
        counts = read_checked("words", directory / WORDS_FILE)["counts"]
    settings = read_settings(directory, record, method_class)
    with plugin.wrap_errors("while loading its run"):
        instance = method_class(**settings)
        augment = partial(augment_dataset, instance, plugin, context=context)
        if isinstance(instance, SupportsLoad):
            fitted: object = instance.load(context)
        else:
            _check_files(stored, method_class, settings)
            fitted = _fit_again(instance, stored, context, DatasetCache(data_dir), augment)
    segmenter = LANGUAGES[record.language].segmenter_like(counts)
    solver = name_solvers(fitted, instance)[stored.solver]
    return TrainedSolver(stored, plugin, solver, segmenter, augment)


def check_has_model(run: Run) -> None:
    """Raise `UserError` if `run` was not trained in its directory, as a leaderboard's copy."""
    if not any((run.folder / name).exists() for name in (WORDS_FILE, MODEL_DIR, BACKUP_FILE)):
        raise UserError(
            f"{run.folder} contains predictions only. Pass the output directory of `mwp run`."
        )


def build_solution(prediction: Prediction, problem: Problem) -> Solution:
    """Return `prediction` with its expression, tree and answer for `problem`, or its failure."""
    solution = Solution([str(value) for value in problem.values], None, [])
    try:
        if isinstance(prediction, Stated):
            answer = list(map(format_value, evaluate_prediction(prediction, problem)))
            return replace(solution, expression=prediction.equation, answer=answer)
        tree = parse_prediction(prediction, problem)
        expression = to_infix(tree, problem.fractions, problem.spellings)
        solution = replace(solution, expression=expression, tree=draw_tree(tree, problem.spellings))
        values = values_of(fill_slots(tree, problem.values))
    except ExpressionError as error:
        return replace(solution, failure=f"{error.reason}: {error}")
    return replace(solution, answer=[format_value(value) for value in values])


def _check_files(run: Run, method_class: type[Any], settings: dict[str, Any]) -> None:
    """Raise `UserError` if a file that one of `settings` names has changed since the run."""
    hashes = hash_paths(method_class, settings)
    for name in select_settings(method_class, "path"):
        if name in run.record.contents and run.record.contents[name] not in (
            hashes.get(name),
            hash_value(settings[name]),  # a URL, or a path that never existed
        ):
            raise UserError(
                f"{settings[name]}, the {name} of {run.folder}, has changed or is gone. "
                f"If it has moved, write its new path in {run.folder / LOCAL_FILE}."
            )


def _fit_again(
    method: Any,
    run: Run,
    context: Context,
    data_cache: DatasetCache,
    augment: Callable[[Dataset], Dataset],
) -> object:
    record = run.record
    _log.info("%s stores no model, so it is fitted again.", record.method)
    dataset = data_cache.load_for_run(run, download=True)
    if dataset is None:
        raise UserError(f"The data set {record.dataset} is neither here nor in --data-dir.")
    if fingerprint(dataset.train) != record.train_hash:
        raise UserError(f"The training data has changed since {run.folder} was made.")
    with TemporaryDirectory() as temporary_directory:
        return method.fit(
            augment(dataset).train,
            dataset.valid,
            replace(context, checkpoint_dir=Path(temporary_directory)),
        )
