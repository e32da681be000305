"""A data set under one protocol, and the breakdowns that it declares."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from random import Random
from typing import Self

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.problems.example import Example

SPLITS = ("train", "valid", "test")


class Trained:
    """Statistics of a training split, for breakdowns by whether a problem is new."""

    def __init__(self, train: Sequence[Example], valid: Sequence[Example] = ()) -> None:
        self._train, self._valid = train, valid

    @classmethod
    def before(cls, dataset: "Dataset", split: str) -> Self:
        """Return the statistics of the examples that a solver saw before `split`."""
        return cls(dataset.train, dataset.valid if split == "test" else ())

    @cached_property
    def templates(self) -> Counter[str]:
        return Counter(example.template for example in self._train if example.equation)

    @cached_property
    def top_templates(self) -> list[str]:
        return [template for template, _ in self.templates.most_common(10)]

    @cached_property
    def wordings(self) -> dict[str, set[tuple[Fraction, ...]]]:
        """The quantities with which each `Problem.wording` occurs in train or valid."""
        quantities: dict[str, set[tuple[Fraction, ...]]] = {}
        for example in (*self._train, *self._valid):
            quantities.setdefault(example.problem.wording, set()).add(tuple(example.problem.values))
        return quantities

    @cached_property
    def masked_texts(self) -> set[str]:
        """Each `Problem.wording` of train."""
        return {example.problem.wording for example in self._train}


@dataclass(frozen=True)
class Breakdown:
    """A partition of a score: `label` returns each example's group."""

    name: str
    title: str
    label: Callable[[Example, Trained], str | None]
    """It returns None to exclude the problem from this breakdown."""
    order: Sequence[str] = ()
    """The display order of the labels. Other labels follow, sorted."""


@dataclass(frozen=True, repr=False)
class Dataset:
    """A data set under one protocol."""

    name: str
    protocol: str
    train: list[Example]
    valid: list[Example]
    test: list[Example]
    fold: int | None = None
    folds: int | None = None
    language: str = "zh"
    breakdowns: Sequence[Breakdown] = ()
    """Added to the default breakdowns. One with the same name overrides the default."""
    lenient: bool = False
    """Whether it also gets the lenient score."""
    probe: str | None = None
    """The name and version of the probe that was applied to the graded split."""

    def split(self, name: str) -> list[Example]:
        """Return the examples of the split `name`. Raise UserError if it is empty."""
        check_name("split", name, SPLITS)
        examples: list[Example] = getattr(self, name)
        if not examples:
            raise UserError(f"{self.name} has no {name} split under the protocol {self.protocol}.")
        return examples

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={len(getattr(self, name))}" for name in SPLITS)
        return f"Dataset({self.name!r}, {self.protocol!r}, {sizes})"

    def share(self, share: float, seed: int) -> Self:
        """Return a copy with a seeded fraction of train. A larger one contains a smaller one."""
        return self.shares([(share, seed)])

    def shares(self, samples: Iterable[tuple[float, int]]) -> Self:
        """Return a copy with the union of the (fraction, seed) `samples` of train, in order."""
        indices: set[int] = set()
        for fraction, seed in samples:
            if fraction == 1:
                return self
            random = Random(seed)
            shuffled = sorted(range(len(self.train)), key=lambda _: random.random())
            indices.update(shuffled[: max(1, round(len(self.train) * fraction))])
        return replace(self, train=[self.train[index] for index in sorted(indices)])

    def limit_examples(self, limit: int | None) -> Self:
        """Return a copy with the first `limit` examples of each split."""
        return replace(
            self, train=self.train[:limit], valid=self.valid[:limit], test=self.test[:limit]
        )
