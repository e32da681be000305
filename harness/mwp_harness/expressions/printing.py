"""Formatting trees as infix, as prefix tokens, and as diagrams."""

import re
from collections.abc import Collection, Sequence
from fractions import Fraction

from mwp_harness.expressions.numerals import format_decimal
from mwp_harness.expressions.tree import (
    PRECEDENCE,
    Leaf,
    Number,
    Operation,
    Slot,
    Tree,
    Unknown,
    preorder,
)


def to_prefix(tree: Tree, spellings: Sequence[str] = ()) -> list[str]:
    """Return the prefix tokens of `tree`. With `spellings`, slots are written as in the text."""
    return [
        node if isinstance(node, str) else _format_leaf(node, spellings) for node in preorder(tree)
    ]


def to_infix(
    tree: Tree, fractions: Collection[Fraction] = (), spellings: Sequence[str] = ()
) -> str:
    """Return infix that parses back to `tree`, given the same `fractions`.

    With `spellings`, slots are written as in the problem's text.
    """

    def format_node(node: Tree, min_precedence: int) -> str:
        if not isinstance(node, Operation):
            text = _format_leaf(node, spellings)
            if text[0] == "-":
                return f"({text})"
            # A fraction that the text lacks would read as a division; a mixed number never does.
            return f"0{text}" if text[0] == "(" and not is_text_fraction(text[1:-1]) else text
        precedence, is_right_associative = PRECEDENCE[node.operator], node.operator == "^"
        left = format_node(node.left, precedence + is_right_associative)
        right = format_node(node.right, precedence + (not is_right_associative))
        text = f"{left}{node.operator}{right}"
        if precedence >= min_precedence:
            return text
        return f"({left}.0/{right})" if is_text_fraction(text) else f"({text})"

    def is_text_fraction(text: str) -> bool:
        return bool(re.fullmatch(r"\d+/0*[1-9]\d*", text)) and Fraction(text) in fractions

    return format_node(tree, 0)


def draw_tree(tree: Tree, spellings: Sequence[str] = ()) -> str:
    """Return a diagram with one node per line, and children indented under their operator."""

    def format_lines(node: Tree) -> list[str]:
        if not isinstance(node, Operation):
            return [_format_leaf(node, spellings)]
        left, right = format_lines(node.left), format_lines(node.right)
        return [
            node.operator,
            f"├─ {left[0]}",
            *(f"│  {line}" for line in left[1:]),
            f"└─ {right[0]}",
            *(f"   {line}" for line in right[1:]),
        ]

    return "\n".join(format_lines(tree))


def format_value(value: Fraction) -> str:
    """Return `70` or `1/8`, or decimals if the denominator is very long, as that of a root is."""
    if value.denominator < 10**20 or abs(value) > 10**20:
        return str(value)
    return f"{float(value):.12g}"


def _format_leaf(leaf: Leaf, spellings: Sequence[str] = ()) -> str:
    if isinstance(leaf, Slot):
        return spellings[leaf.index] if leaf.index < len(spellings) else f"n{leaf.index}"
    if isinstance(leaf, Unknown):
        return leaf.name
    if leaf.value < 0:
        return f"-{_format_leaf(Number(-leaf.value))}"
    integer_part, fractional_part = divmod(leaf.value, 1)
    return format_decimal(leaf.value) or f"{integer_part or ''}({fractional_part})"
