"""Parsing infix strings and prefix tokens into trees."""

import re
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import lru_cache

from mwp_harness._base.cells import HALF_WIDTH
from mwp_harness.expressions.limits import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_NODES,
    ExpressionError,
    build_limit_error,
)
from mwp_harness.expressions.numerals import DECIMAL, FRACTION, MIXED, NUMERAL, parse_numeral
from mwp_harness.expressions.tree import (
    PRECEDENCE,
    Leaf,
    Number,
    Operation,
    Slot,
    Tree,
    Unknown,
    from_preorder,
    is_equation,
    unknowns,
)

_SIGNS = {
    **dict.fromkeys("×·⋅∗", "*"),
    **dict.fromkeys("÷:：∶∕", "/"),
    **dict.fromkeys("−–﹣", "-"),
    **dict.fromkeys("[［{｛【", "("),
    **dict.fromkeys("]］}｝】", ")"),
    "²": "^2",
    "³": "^3",
}
_NORMALIZED_SIGNS = HALF_WIDTH | str.maketrans(_SIGNS)
_TOKEN = re.compile(rf"{MIXED}|{FRACTION}|{DECIMAL}%?|n(?:umber)?\d+|[xyz]|[a-z]+|\S")
_SLOT = re.compile(r"n(?:umber)?(\d{1,9})")
_SYSTEM_OPERATORS = ("sep", "<brg>")
"""What NS-Solver and MWPToolkit write for `;`."""
_EQUATION_SEPARATOR = re.compile(rf"(?i)[,，;；\n]|{'|'.join(_SYSTEM_OPERATORS)}")
_PI = Number(Fraction("3.14"))
"""As the data sets round it."""
_ZERO, _HUNDRED = Number(Fraction(0)), Number(Fraction(100))


def parse(source: str | Sequence[str], fractions: Collection[Fraction] = ()) -> Tree:
    """Parse an infix or prefix string, or a list of tokens or equations, into a tree.

    A string is prefix if it is complete as that. `fractions` are the values that the problem's text
    writes as fractions: in infix, `(3/4)` is one leaf only if it is among them. A leading `x =`
    before a plain expression is dropped. Raises `ExpressionError` if `source` is invalid.
    """
    if isinstance(source, str):
        _check_length(len(source))
        source = source.strip().rstrip(";；")
    parts = _split_equations(source)
    if isinstance(source, str) and not parts:
        return try_parse_prefix(source) or parse_infix(source, fractions)
    if not parts:
        return parse_prefix(source)
    if all(part.startswith("= ") for part in parts):
        return parse_prefix([";"] * (len(parts) - 1) + " ".join(parts).split())
    return parse_infix(";".join(parts), fractions)


def is_parsable(source: str | Sequence[str]) -> bool:
    """Return whether `parse` accepts `source`."""
    try:
        parse(source)
    except ExpressionError:
        return False
    return True


def _split_equations(source: str | Sequence[str]) -> list[str]:
    """Return the equations that `source` lists, or [] unless each item is one whole equation."""
    if isinstance(source, str):
        source = _EQUATION_SEPARATOR.split(source) if source.count("=") > 1 else ()
    parts = []
    for item in filter(None, map(str.strip, source)):
        if item.count("=") != 1 or item == "=":
            return []
        parts.append(item)
    return parts


def try_parse_prefix(text: str) -> Tree | None:
    """Return the tree of `text` if its space-separated tokens are complete prefix, else None."""
    _check_length(len(text))
    tokens = text.split()
    if len(tokens) > 2 and _normalize_signs(tokens[0]) in (*PRECEDENCE, *_SYSTEM_OPERATORS):
        try:
            return parse_prefix(tokens)
        except ExpressionError as error:
            if error.reason != "unparsable":
                raise
    return None


def parse_prefix(tokens: Sequence[str]) -> Tree:
    """Return the tree of prefix `tokens`, or raise `ExpressionError`."""
    if len(tokens) > MAX_NODES:
        raise build_limit_error("nodes")
    _check_length(sum(map(len, tokens)))
    return _validate_tree(from_preorder([_parse_prefix_token(token) for token in tokens]))


def parse_infix(text: str, fractions: Collection[Fraction] = ()) -> Tree:
    """Return the tree of infix `text`, or raise `ExpressionError`. `fractions` is as in `parse`."""
    parser = _InfixParser(tokenize_infix(text, fractions))
    tree = parser.parse_expression(0, depth=0)
    if parser.tokens:
        raise _build_token_error(parser.tokens[-1])
    return _validate_tree(tree)


def tokenize_infix(text: str, fractions: Collection[Fraction] = ()) -> list[str]:
    """Tokenize any string, with operators and brackets normalized to ASCII."""
    _check_length(len(text))
    tokens: list[str] = []
    for token in _TOKEN.findall(_normalize_signs(text)):
        if token[-1] == ")" and len(token) > 1:
            token = "".join(token.split())
            if token[0] == "(" and not _is_text_fraction(token, fractions):
                tokens += ("(", *token[1:-1].partition("/"), ")")
                continue
        tokens.append(token)
    return tokens


@lru_cache(maxsize=1 << 16)
def parse_leaf(token: str) -> Leaf | None:
    """Return the number, slot or unknown that `token` denotes, or None."""
    if NUMERAL.fullmatch(token):
        return Number(parse_numeral(token))
    if token in ("pi", "π"):
        return _PI
    if slot := _SLOT.fullmatch(token):
        return Slot(int(slot[1]))
    return Unknown(token) if len(token) == 1 and "a" <= token <= "z" else None


class _InfixParser:
    """Precedence climbing."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def parse_expression(self, min_precedence: int, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise build_limit_error("depth")
        tree = self._parse_operand(min_precedence, depth)
        while self.tokens:
            is_explicit = self.tokens[-1] in PRECEDENCE
            if not is_explicit and not isinstance(parse_leaf(self.tokens[-1]), Unknown):
                break
            operator = self.tokens[-1] if is_explicit else "*"
            if PRECEDENCE[operator] < min_precedence:
                break
            if is_explicit:
                self.tokens.pop()
            right_precedence = PRECEDENCE[operator] + (operator != "^")  # ^ is right-associative
            tree = Operation(operator, tree, self.parse_expression(right_precedence, depth + 1))
        return tree

    def _parse_operand(self, min_precedence: int, depth: int) -> Tree:
        token = self._pop_token()
        if token in ("+", "-"):
            signed = self.parse_expression(max(min_precedence, PRECEDENCE["*"]), depth + 1)
            return signed if token == "+" else Operation("-", _ZERO, signed)
        tree = self.parse_expression(0, depth + 1) if token == "(" else parse_leaf(token)
        if tree is None or (token == "(" and (token := self._pop_token()) != ")"):
            raise _build_token_error(token)
        if self.tokens and self.tokens[-1] == "%":
            self.tokens.pop()
            if isinstance(tree, Number) and token[-1].isdigit():  # "25 %"
                return Number(tree.value / 100)
            return Operation("/", tree, _HUNDRED)
        return tree

    def _pop_token(self) -> str:
        if not self.tokens:
            raise ExpressionError("unparsable", "the expression is unfinished")
        return self.tokens.pop()


@lru_cache(maxsize=1 << 16)
def _parse_prefix_token(token: str) -> Tree | str:
    token = _normalize_signs(token).strip()
    if token in PRECEDENCE:
        return token
    if token in _SYSTEM_OPERATORS:
        return ";"
    leaf = parse_leaf(token.removeprefix("-"))
    if leaf is None or (token[0] == "-" and not isinstance(leaf, Number)):
        raise _build_token_error(token)
    return Operation("-", _ZERO, leaf) if token[0] == "-" else leaf


def _validate_tree(tree: Tree) -> Tree:
    """Enforce the size limits and the grammar of `;` and `=`, and drop a leading `x =`."""
    level, node_count = [tree], 0
    for _ in range(MAX_DEPTH):
        node_count += len(level)
        children: list[Tree] = []
        for node in level:
            if isinstance(node, Operation):
                is_system = node.operator == ";"
                if is_equation(node.left) != is_system or is_equation(node.right) != is_system:
                    raise ExpressionError("unparsable", "misplaced '=' or ';'")
                children += (node.left, node.right)
        if not children:
            break
        level = children
    else:
        raise build_limit_error("depth")
    if node_count > MAX_NODES:
        raise build_limit_error("nodes")
    if (
        isinstance(tree, Operation)
        and tree.operator == "="
        and isinstance(tree.left, Unknown)
        and not unknowns(tree.right)
    ):
        return tree.right
    return tree


def _normalize_signs(text: str) -> str:
    return text.translate(_NORMALIZED_SIGNS).lower().replace("**", "^")


def _is_text_fraction(fraction: str, fractions: Collection[Fraction]) -> bool:
    try:
        return bool(fractions) and parse_numeral(fraction) in fractions
    except ExpressionError:
        return False


def _check_length(character_count: int) -> None:
    if character_count > MAX_CHARACTERS:
        raise build_limit_error("characters")


def _build_token_error(token: str) -> ExpressionError:
    return ExpressionError("unparsable", f"unexpected {token[:20]!r}")
