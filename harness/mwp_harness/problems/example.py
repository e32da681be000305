"""A problem with its gold answer: the record type of every data set."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.formats import versioned
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.numerals import parse_numeral
from mwp_harness.expressions.parsing import parse, parse_infix
from mwp_harness.expressions.printing import to_prefix
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import Tree, fill_slots, is_equation, size, tie_to_slots
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.templates import compute_template

_TRAILING_UNIT = re.compile(r"[\u4e00-\u9fff][\u4e00-\u9fff/]{0,9}$")
_DECIMAL = re.compile(r"[0-9]+(\.[0-9]+)?")


class PublishedAnswers(tuple[str, ...]):
    """The answers of a published record. If they cannot be parsed, the example is flagged."""


@dataclass(frozen=True)
class Example:
    """A problem with its gold. Derived fields are lazy.

    Raises UserError if `listed_answers` cannot be parsed.
    """

    problem: Problem
    equation: str
    """Infix or prefix. Empty where the data has answers only."""
    listed_answers: tuple[str, ...]
    kind: str | None = None
    """The problem's type, where the data has one."""
    template_by_value: bool = False
    oddities: tuple[str, ...] = ()
    """The anomalies that the reader found in the raw record."""
    tags: tuple[tuple[str, str], ...] = ()
    """Metadata for breakdowns, such as ("grade", "3")."""
    solution: str = ""
    """A worked solution in words, where the data has one."""

    def __post_init__(self) -> None:
        listed = self.listed_answers
        if isinstance(listed, PublishedAnswers):
            return
        if not isinstance(listed, tuple | list) or not all(isinstance(a, str) for a in listed):
            raise UserError(f"listed_answers must be a tuple of strings, not {listed!r:.60}.")
        if not all(map(_DECIMAL.fullmatch, listed)) and not self.answers:
            raise UserError(
                f"Problem {self.problem.id!r}: listed_answers={listed!r:.60} cannot be parsed. "
                "Expected plain numerals such as '1250', '3/4' or '25%'. grade_reply also "
                "accepts a gold such as '$1,250'."
            )

    @cached_property
    def template(self) -> str:
        return compute_template(self._equation_without_unit, self.problem, self.template_by_value)

    @property
    def tree(self) -> Tree | None:
        """The gold equation with numbers at its leaves, or None if it cannot be parsed."""
        return None if isinstance(self._tree_or_error, str) else self._tree_or_error

    @property
    def tree_size(self) -> int | None:
        return None if self.tree is None else size(self.tree)

    @cached_property
    def answers(self) -> tuple[Fraction, ...]:
        """The gold values. Empty for unparsable `PublishedAnswers`: no prediction is correct."""
        try:
            if all(_DECIMAL.fullmatch(answer) for answer in self.listed_answers):  # a fast path
                return tuple(map(parse_numeral, self.listed_answers))
            trees = [fill_slots(parse_infix(answer), ()) for answer in self.listed_answers]
            if any(map(is_equation, trees)):
                return ()
            return tuple(value for tree in trees for value in values_of(tree))
        except ExpressionError:
            return ()

    @cached_property
    def gold_values(self) -> tuple[Fraction, ...]:
        """The values of the gold equation."""
        try:
            return () if self.tree is None else tuple(values_of(self.tree))
        except ExpressionError:
            return ()

    @property
    def flags(self) -> list[str]:
        flags = list(self.oddities)
        if self.equation and isinstance(self._tree_or_error, str):
            flags.append(f"unreadable equation: {self._tree_or_error}")
        elif self._equation_without_unit != self.equation:
            flags.append("the unit after the equation is ignored")
        if not self.answers:
            flags.append("unreadable answer")
        return flags

    @property
    def _equation_without_unit(self) -> str:
        return _TRAILING_UNIT.sub("", self.equation)

    @cached_property
    def _tree_or_error(self) -> Tree | str:
        try:
            tree = parse(self._equation_without_unit, self.problem.fractions)
            return fill_slots(tree, self.problem.values)
        except ExpressionError as error:
            return str(error)

    def to_json(self) -> dict[str, Any]:
        """Return the record of `mwp export`; see schemas/example.v1.json."""
        problem, tree = self.problem, self.tree
        record = {
            "id": problem.id,
            "text": problem.text,
            "tokens": list(problem.tokens),
            "quantities": [q._asdict() | {"value": str(q.value)} for q in problem.quantities],
            "equation": self.equation,
            "prefix": None if tree is None else to_prefix(tie_to_slots(tree, problem.values)),
            "template": self.template,
            "tree_size": self.tree_size,
            "answer": [str(answer) for answer in self.answers],
            "type": self.kind,
            "flags": self.flags,
        }
        return versioned("example", record | ({"solution": self.solution} if self.solution else {}))


def fingerprint(examples: Iterable[Example]) -> str:
    """Return a hash of all fields of `examples` that can affect a score."""
    digest = hashlib.sha256()
    for example in examples:
        problem = example.problem
        words = " ".join(problem.tokens)
        fields = (problem.id, words, problem.spellings, example.equation, example.listed_answers)
        digest.update(json.dumps(fields).encode())
    return digest.hexdigest()[:12]
