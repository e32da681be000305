"""A gold tree from the calculator notes of a worked solution, such as <<16-3-4=9>>."""

import re
from fractions import Fraction

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse_infix
from mwp_harness.expressions.tree import Leaf, Number, Tree, map_leaves
from mwp_harness.expressions.values import evaluate
from mwp_harness.problems.example import Example

_CONSTANTS = {1, 2, 7, 12, 24, 60, 100}


def build_tree_from_notes(example: Example) -> Tree | None:
    """Return the tree, or None if the notes miss the answer or a number's origin is ambiguous."""
    quantity_values = example.problem.values
    results: dict[Fraction, Tree | None] = {}

    def resolve_leaf(leaf: Leaf) -> Tree:
        value = leaf.value if isinstance(leaf, Number) else None
        if value in results and value not in quantity_values and (subtree := results[value]):
            return subtree
        if value in results or not (value in quantity_values or value in _CONSTANTS):
            raise ExpressionError("unparsable", "a number of ambiguous origin")
        return leaf

    tree = None
    try:
        for note in re.findall(r"<<([^<>=]+)=", example.solution)[:20]:
            if isinstance(expression := parse_infix(note), Number):
                continue
            value = evaluate(tree := map_leaves(expression, resolve_leaf))
            results[value] = None if value in results else tree
    except ExpressionError:
        return None
    return tree if tree and (evaluate(tree),) == example.answers else None
