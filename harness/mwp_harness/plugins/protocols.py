"""The plug-in contract. `fit` never gets the test split, and a solver's problems have no gold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from mwp_harness._base.errors import UserError
from mwp_harness._base.progress import Advance, hide_progress
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.predictions import Prediction

Solver = Callable[[Sequence[Problem]], Iterable[Prediction]]
"""One prediction for each problem, in order."""

INCIDENTAL = {"incidental": True}
"""Metadata for a field that does not affect predictions, such as a worker count. Runs that
differ only in such fields share a row, and an unfinished run resumes after they change."""

SERVED_NAME = {"path": False}
"""Metadata for a field that is a server's name for a model. It counts as text, never as a file."""

FINISHED_RUN = {"incidental": True, "run": True}
"""Metadata for a field that names a run, such as a teacher, which the method would otherwise train
itself. That run's directory may move; runs share a row only if its settings are the same."""

PATH: dict[str, Any] = {"path": True}
"""Metadata for a field that names a file or directory, or a list of them. The content identifies
the run, not the name. A value that is not on disk, such as a Hub model's name, counts as text."""

SECRET = {"secret": True}
"""Metadata for a field that may contain a credential. It is stored and displayed as a hash."""

EARLIER_HARDWARE = "earlier_hardware"
"""A key of `Report.notes`: other hardware on which part of `earlier_seconds` was spent."""


@dataclass
class Report:
    """What a method adds to its run's record."""

    curve: list[dict[str, Any]] = field(default_factory=list)
    """For each epoch: stage, epoch, loss, valid (an accuracy or None), seconds."""
    encoder: dict[str, Any] | None = None
    hardware: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    earlier_seconds: float = 0.0
    """Training time from before an interruption, or a teacher's."""
    may_have_seen_test: bool = False
    parameters: int | None = None
    """The parameter count of the model that predicts, frozen ones included."""
    inputs: str | None = None
    """What it read from a file that a setting names. Seeds share a row only if it is the same."""
    tokens: dict[str, int] = field(default_factory=dict)
    """A language model's `input` and `output`."""
    extractor: int | None = None
    """`EXTRACTOR_VERSION`, where the predictions come from replies."""


@dataclass(frozen=True)
class TrainingPlan:
    """What a method's `plan_training(train, context)` returns: a description of its `fit`."""

    device: str
    encoder: str | None
    stages: dict[str, int]
    """The step count of each stage, by name, in order."""


@dataclass(frozen=True)
class Context:
    """The arguments of `fit` other than the data: the seed, the device and the directories."""

    seed: int
    device: str
    """`auto`, `cpu`, `cuda` or `mps`."""
    model_dir: Path
    """The directory for what `load` needs. It is kept with the run."""
    checkpoint_dir: Path
    """The directory for what resuming needs. It is deleted when the run finishes."""
    progress: Callable[[str, int, int], AbstractContextManager[Advance]] = hide_progress
    """`with context.progress(title, total, done) as advance: advance(done, remark)`."""
    report: Report = field(default_factory=Report)
    language: str = "zh"
    """The language of the data: `zh` or `en`."""
    plan: TrainingPlan | None = None
    """What the method's `plan_training` returned for this run, if it has one."""


class Method(Protocol):
    """A frozen dataclass of hyper-parameters, each with a default.

    Data without a training split, or without equations, is refused before `fit` unless the method
    has `needs_training` or `needs_equations` set to False. Its `check_data(train)`, if it has
    one, may refuse more. With `predicts_valid = False` a run keeps no predictions on valid.
    What its `augment(train, context)`, if it has one, returns is added to the training problems.
    """

    def fit(
        self, train: Sequence[Example], valid: Sequence[Example], context: Context
    ) -> Solver | Mapping[str, Solver]:
        """Train, and return one solver, or several by name; the first is the run's default."""


@runtime_checkable
class SupportsLoad(Protocol):
    """A method that restores its solvers from `context.model_dir`. Others are fitted again."""

    def load(self, context: Context) -> Solver | Mapping[str, Solver]: ...


@runtime_checkable
class SupportsCandidates(Protocol):
    """A solver that can list its predictions with their log-probabilities, best first."""

    def candidates(self, problem: Problem) -> Sequence[tuple[Prediction, float]]: ...


@runtime_checkable
class SupportsConfidence(Protocol):
    """A solver that keeps, by problem id, its probability of each prediction that it has made."""

    confidences: Mapping[str, float]


@runtime_checkable
class SupportsGather(Protocol):
    """A solver of a run with several processes, which then share the problems to predict."""

    def gather(self, text: str) -> Sequence[str]:
        """All-gather: return the `text` of every process, by rank."""


@runtime_checkable
class SupportsSteps(Protocol):
    """A solver that can list its intermediate steps, each as an expression."""

    def steps(self, problem: Problem) -> Sequence[Prediction]: ...


@runtime_checkable
class SupportsEmbed(Protocol):
    """A solver that has a vector for each problem."""

    def embed(self, problems: Sequence[Problem]) -> Sequence[Sequence[float]]: ...


def require(method: object, names: str, *, least: float, below: float = inf) -> None:
    """Raise `UserError` if a setting in the space-separated `names` is outside [least, below)."""
    for name in names.split():
        value = getattr(method, name)
        if not least <= value < below:
            bound = "" if below == inf else f" and below {below}"
            raise UserError(f"{name} must be at least {least}{bound}, not {value}.")
