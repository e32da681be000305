"""Error analysis of an expression that has the wrong value."""

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.tree import Operation, Tree, fill_slots
from mwp_harness.problems.example import Example
from mwp_harness.scoring.predictions import Prediction, is_bare_number, parse_prediction

# What each category ignores when comparing trees: order, operators, leaves. The first match wins.
_CATEGORIES = {
    "operands_swapped": (True, False, False),
    "wrong_quantity": (False, False, True),
    "wrong_operator": (True, True, False),
}


def classify_mistake(prediction: Prediction, example: Example) -> str | None:
    """Return the error category; None for a bare number, or if the gold tree is absent or equal."""
    if example.tree is None or is_bare_number(prediction):
        return None
    try:
        tree = fill_slots(parse_prediction(prediction, example.problem), example.problem.values)
    except ExpressionError:
        return None
    gold = example.tree
    if _serialize_tree(tree, False, False, False) == _serialize_tree(gold, False, False, False):
        return None
    for category, ignored in _CATEGORIES.items():
        if _serialize_tree(tree, *ignored) == _serialize_tree(gold, *ignored):
            return category
    return "wrong_shape"


def _serialize_tree(
    tree: Tree, ignore_order: bool, ignore_operators: bool, ignore_leaves: bool
) -> str:
    if not isinstance(tree, Operation):
        return "." if ignore_leaves else repr(tree)
    operands = [
        _serialize_tree(operand, ignore_order, ignore_operators, ignore_leaves)
        for operand in (tree.left, tree.right)
    ]
    if ignore_order or tree.operator in "+*=;":
        operands.sort()
    return f"({'' if ignore_operators else tree.operator} {' '.join(operands)})"
