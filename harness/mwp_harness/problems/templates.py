"""A problem's template, as the MathSolver paper defines it."""

from collections.abc import Sequence
from typing import Any

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse_leaf, tokenize_infix, try_parse_prefix
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.tree import Number, Unknown
from mwp_harness.problems.problem import Problem


def compute_template(equation: str, problem: Problem, by_value: bool) -> str:
    """Return the infix tokens of `equation` without a leading `x=`. Prefix is converted first.

    A number becomes a slot when exactly one quantity has its spelling (or its value).
    """
    try:
        if tree := try_parse_prefix(equation):
            equation = to_infix(tree, problem.fractions)
        tokens = tokenize_infix(equation, problem.fractions)
        if tokens[:2] == ["x", "="] and not any(map(_is_unknown, tokens[2:])):
            del tokens[:2]
        quantity_keys: Sequence[Any]
        keys: Sequence[Any]
        if by_value:
            quantity_keys, keys = list(map(Number, problem.values)), list(map(parse_leaf, tokens))
        else:
            quantity_keys, keys = _get_spellings(problem), tokens
    except ExpressionError:
        return equation[:100]
    tokens = [token.replace("number", "n") for token in tokens]
    return "".join(
        [
            f"n{quantity_keys.index(key)}" if quantity_keys.count(key) == 1 else token
            for token, key in zip(tokens, keys, strict=True)
        ]
    )


def _get_spellings(problem: Problem) -> list[str]:
    """Treat a misprint such as `(1/5)5` as one number, to reproduce the paper's counts."""
    tokens, spellings = problem.tokens, []
    for spelling, _, position in problem.quantities:
        next_index = position + 1
        has_trailing_digits = (
            next_index < len(tokens)
            and tokens[next_index].isdecimal()
            and all(quantity.position != next_index for quantity in problem.quantities)
        )
        spellings.append(spelling + tokens[next_index] if has_trailing_digits else spelling)
    return spellings


def _is_unknown(token: str) -> bool:
    return token.isalpha() and isinstance(parse_leaf(token), Unknown)
