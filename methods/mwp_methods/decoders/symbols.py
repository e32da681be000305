"""The decoder's output vocabulary and grammar.

Symbol ids are ordered: operators, constants, unknowns, then the problem's quantities.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

from mwp_harness import Example, Problem
from mwp_harness.toolkit import Leaf, Number, Slot, Tree, Unknown, from_preorder, preorder

MIN_CONSTANT_COUNT = 5
FORBIDDEN = 10**6
"""The growth of a symbol that the grammar forbids."""


class Place(IntEnum):
    """The grammatical context of a tree node."""

    ROOT = 0
    EQUATION = 1  # under ;
    TERM = 2  # under =, so unknowns may occur
    ARITHMETIC = 3


@dataclass(frozen=True)
class Symbols:
    """The output vocabulary and its grammar."""

    operators: tuple[str, ...]
    constants: tuple[Fraction, ...]
    unknowns: tuple[str, ...]
    max_size: int
    """The size of the largest training tree."""

    @classmethod
    def of(cls, train: Sequence[Example], most_constants: int | None = None) -> Self:
        """Build the vocabulary of `train`, with at most `most_constants` constants."""
        operators, unknowns, max_size = {"+"}, set(), 1
        constants: Counter[Fraction] = Counter()
        for example in train:
            nodes = [] if example.tree is None else preorder(example.tree)
            max_size = max(max_size, len(nodes))
            values = example.problem.values
            for node in nodes:
                if isinstance(node, str):
                    operators.add(node)
                elif isinstance(node, Unknown):
                    unknowns.add(node.name)
                elif isinstance(node, Number) and node.value not in values:
                    constants[node.value] += 1
        frequent = sorted(
            v for v, n in constants.most_common(most_constants) if n >= MIN_CONSTANT_COUNT
        )
        # Without any constant, the decoder would have no leaf for a text without quantities.
        usable = tuple(frequent or [Fraction(1)])
        return cls(tuple(sorted(operators)), usable, tuple(sorted(unknowns)), max_size)

    def to_json(self) -> dict[str, Any]:
        return {
            "operators": list(self.operators),
            "constants": [str(constant) for constant in self.constants],
            "unknowns": list(self.unknowns),
            "max_size": self.max_size,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        constants = tuple(map(Fraction, saved["constants"]))
        return cls(
            tuple(saved["operators"]), constants, tuple(saved["unknowns"]), saved["max_size"]
        )

    @cached_property
    def fixed(self) -> list[Leaf | str]:
        """The symbols that are independent of the problem."""
        return [*self.operators, *map(Number, self.constants), *map(Unknown, self.unknowns)]

    @cached_property
    def _symbol_ids(self) -> dict[Leaf | str, int]:
        return {symbol: symbol_id for symbol_id, symbol in enumerate(self.fixed)}

    def read(self, problem: Problem, tree: Tree | None) -> tuple[list[int], list[int] | None]:
        """Return the canonical id of each symbol, and `tree` as such ids in prefix order.

        Symbols of equal value share a canonical id. The second result is None if `tree` is None or
        not expressible.
        """
        canonical_ids = list(range(len(self.fixed)))
        quantity_ids: dict[Leaf | str, int] = {}
        for index, value in enumerate(problem.values):
            leaf = Number(value)
            canonical_ids.append(quantity_ids.setdefault(leaf, len(self.fixed) + index))
            if (constant := self._symbol_ids.get(leaf)) is not None:
                canonical_ids[constant] = canonical_ids[-1]
        if tree is None:
            return canonical_ids, None
        nodes = [
            quantity_ids.get(node) or self._symbol_ids.get(node, -1) for node in preorder(tree)
        ]
        return canonical_ids, None if -1 in nodes else nodes

    def tree(self, nodes: Sequence[int]) -> Tree:
        fixed_count = len(self.fixed)
        return from_preorder(
            [self.fixed[n] if n < fixed_count else Slot(n - fixed_count) for n in nodes]
        )

    def place_under(self, operator: int, place: Place) -> Place:
        """Return the context of the children of `operator`, whose own context is `place`."""
        symbol = self.operators[operator]
        if symbol in ";=":
            return Place.EQUATION if symbol == ";" else Place.TERM
        return Place.ARITHMETIC if place == Place.ROOT else place

    def growth(self, symbol: Leaf | str, place: Place) -> int | None:
        """Return the increase in minimum tree size from `symbol`, or None if it is forbidden."""
        if symbol in (";", "="):
            min_size = 7 if symbol == ";" else 3
            return {Place.ROOT: min_size - 1, Place.EQUATION: min_size - 3}.get(place)
        if place == Place.EQUATION or (isinstance(symbol, Unknown) and place != Place.TERM):
            return None
        return 2 if isinstance(symbol, str) else 0

    @cached_property
    def growth_table(self) -> list[list[int]]:
        """`growth` by context and symbol. All quantities share the last column."""
        table = [[self.growth(s, place) for s in (*self.fixed, Slot(0))] for place in Place]
        return [[FORBIDDEN if cell is None else cell for cell in row] for row in table]
