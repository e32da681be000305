"""The tree type, which represents an expression, an equation or a system of equations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from mwp_harness.expressions.limits import ExpressionError

PRECEDENCE = {";": 0, "=": 1, "+": 2, "-": 2, "*": 3, "/": 3, "^": 4}


@dataclass(frozen=True, slots=True)
class Number:
    """A literal. -a is the tree 0 - a, unless the text has -a as a quantity."""

    value: Fraction


@dataclass(frozen=True, slots=True)
class Slot:
    """The text's quantity `n{index}`."""

    index: int


@dataclass(frozen=True, slots=True)
class Unknown:
    """An unknown of an equation, such as x."""

    name: str


@dataclass(frozen=True, slots=True)
class Operation:
    """An `operator` with its `left` and `right` subtrees."""

    operator: str
    left: "Tree"
    right: "Tree"


Leaf = Number | Slot | Unknown
"""A `Number`, a `Slot` or an `Unknown`."""
Tree = Leaf | Operation
"""An expression, an equation or a system: a `Leaf` or an `Operation`."""


def preorder(tree: Tree) -> list[Leaf | str]:
    """Return the leaves and operator symbols of `tree`, in prefix order."""
    nodes: list[Leaf | str] = []
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, Operation):
            nodes.append(node.operator)
            stack += (node.right, node.left)
        else:
            nodes.append(node)
    return nodes


def from_preorder(nodes: Sequence[Tree | str]) -> Tree:
    """Return the tree whose `preorder` is `nodes`. Raise `ExpressionError` if there is none."""
    stack: list[Tree] = []
    for node in reversed(nodes):
        if not isinstance(node, str):
            stack.append(node)
        elif len(stack) < 2:
            raise ExpressionError("unparsable", f"{node!r} lacks an operand")
        else:
            stack.append(Operation(node, stack.pop(), stack.pop()))
    if len(stack) != 1:
        raise ExpressionError("unparsable", "leftover tokens" if stack else "no tokens")
    return stack[0]


def size(tree: Tree) -> int:
    """Return the number of nodes in `tree`."""
    return len(preorder(tree))


def unknowns(tree: Tree) -> list[str]:
    """Return the sorted names of the unknowns in `tree`."""
    return sorted({node.name for node in preorder(tree) if isinstance(node, Unknown)})


def is_equation(tree: Tree) -> bool:
    """Return whether `tree` is an equation or a system of equations."""
    return isinstance(tree, Operation) and tree.operator in ";="


def equations(tree: Tree) -> list[Operation]:
    """Return the equations of a system. A plain expression e stands for x = e."""
    if not isinstance(tree, Operation) or not is_equation(tree):
        return [Operation("=", Unknown("x"), tree)]
    if tree.operator == "=":
        return [tree]
    return equations(tree.left) + equations(tree.right)


def map_leaves(tree: Tree, transform: Callable[[Leaf], Tree]) -> Tree:
    """Return `tree` with `transform` applied to each leaf."""
    if isinstance(tree, Operation):
        return Operation(
            tree.operator, map_leaves(tree.left, transform), map_leaves(tree.right, transform)
        )
    return transform(tree)


def fill_slots(tree: Tree, values: Sequence[Fraction]) -> Tree:
    """Replace each slot by its item of `values`. Raise `ExpressionError` if that is absent."""

    def fill_leaf(leaf: Leaf) -> Tree:
        if not isinstance(leaf, Slot):
            return leaf
        if leaf.index >= len(values):
            raise ExpressionError(
                "unknown_slot", f"n{leaf.index}, but the text has {len(values)} quantities"
            )
        return Number(values[leaf.index])

    filled = map_leaves(tree, fill_leaf)
    negative_values = [value for value in values if value.numerator < 0]
    return _merge_negations(filled, negative_values) if negative_values else filled


def _merge_negations(tree: Tree, negative_values: Sequence[Fraction]) -> Tree:
    match tree:
        case Operation("-", Number(0), Number(value)) if -value in negative_values:
            return Number(-value)
        case Operation(operator, left, right):
            return Operation(
                operator,
                _merge_negations(left, negative_values),
                _merge_negations(right, negative_values),
            )
    return tree


def tie_to_slots(tree: Tree, values: Sequence[Fraction]) -> Tree:
    """Replace each number that occurs in `values` by the first slot with that value."""

    def tie_leaf(leaf: Leaf) -> Tree:
        if isinstance(leaf, Number) and leaf.value in values:
            return Slot(values.index(leaf.value))
        return leaf

    return map_leaves(tree, tie_leaf)
