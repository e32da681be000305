"""Rewriting of a program's syntax tree, for the Python features that pydantic-monty lacks.

The helpers that the rewritten code calls are in `modules/_compatibility.py`.
"""

import ast
import re
from collections.abc import Iterator

_REWRITE_CUE = re.compile(r"\b(?:import|del|yield|exit|quit)\b")
_ORDERING_FUNCTIONS = ("min", "max", "sorted", "sort")
_FLOAT_FUNCTIONS = ("sqrt", "log", "log2", "log10", "exp", "pow", "isclose", "fabs", "format")
_ORDERING_OPERATORS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def rewrite_program(source: str, tree: ast.Module) -> str:
    """Return code that Monty can run, from `source` and its `tree`, which is modified in place."""
    ends_in_expression = bool(tree.body) and isinstance(tree.body[-1], ast.Expr)
    if not (ends_in_expression or _REWRITE_CUE.search(source)):
        return source
    nodes = list(ast.walk(tree))
    used_names = {node.id for node in nodes if isinstance(node, ast.Name)}
    _SyntaxRewriter(used_names).visit(tree)
    if "Fraction" in used_names or any(_is_fractions_import(node) for node in nodes):
        _FractionRewriter().visit(tree)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        # The sandbox returns the last expression, as a notebook does. Only text leaves it.
        template = ast.parse("None if (_value := 0) is None else str(_value)", mode="eval").body
        next(n for n in ast.walk(template) if isinstance(n, ast.NamedExpr)).value = last.value
        last.value = template
    code = ast.unparse(ast.fix_missing_locations(tree))
    return f"import _compatibility\n{code}" if "_compatibility." in code else code


def _is_fractions_import(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.module == "fractions"
    return isinstance(node, ast.alias) and node.name == "fractions"


def _build_call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.parse(function, mode="eval").body, list(arguments), [])


def _walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the descendants of `node` that are not inside a nested function."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from _walk_scope(child)


class _SyntaxRewriter(ast.NodeTransformer):
    """Removes unused imports, and replaces `del`, `yield` and `exit`."""

    def __init__(self, used_names: set[str]) -> None:
        self._used_names = used_names | {"*"}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        node.names = [
            alias
            for alias in node.names
            if (alias.asname or alias.name.partition(".")[0]) in self._used_names
        ]
        return node if node.names else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        if node.module == "sys":
            node.names = [alias for alias in node.names if alias.name != "exit"]
        return self.visit_Import(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        function = node.func
        if isinstance(function, ast.Attribute) and isinstance(function.value, ast.Name):
            is_exit = (function.value.id, function.attr) == ("sys", "exit")
        else:
            is_exit = isinstance(function, ast.Name) and function.id in ("exit", "quit")
        return _build_call("_compatibility.exit_program", *node.args) if is_exit else node

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for target in node.targets:
            if not isinstance(target, ast.Subscript):
                statements.append(ast.Assign([target], ast.Constant(None)))
            elif isinstance(target.slice, ast.Slice):
                statements.append(ast.Assign([target], ast.List([])))
            else:
                pop = ast.Call(ast.Attribute(target.value, "pop"), [target.slice], [])
                statements += (ast.Expr(pop), ast.Pass())
        return statements

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A generator's body becomes a nested function that passes each item to a callback."""
        is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in _walk_scope(node))
        self.generic_visit(node)
        if not is_generator:
            return node
        names = ", ".join(n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg))
        producer, result = ast.parse(
            f"def _produce(_emit, {names}): pass\n"
            f"return _compatibility.Generator(_produce, [{names}])"
        ).body
        assert isinstance(producer, ast.FunctionDef)
        producer.body, node.body = node.body, [producer, result]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Yield):
            node.value = _build_call("_emit", ast.List([node.value.value or ast.Constant(None)]))
        elif isinstance(node.value, ast.YieldFrom):
            node.value = _build_call("_emit", node.value.value)
        return node


class _FractionRewriter(ast.NodeTransformer):
    """Converts a `Fraction` to a float where Monty does not call a class's special method.

    Those are ordering, truth tests, format specifications and the `math` functions.
    """

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare() if all(isinstance(op, _ORDERING_OPERATORS) for op in node.ops):
                node.left = _wrap_as_real(node.left)
                node.comparators = list(map(_wrap_as_real, node.comparators))
            case ast.If() | ast.While() | ast.IfExp() | ast.Assert():
                node.test = _wrap_as_real(node.test)
            case ast.comprehension():
                node.ifs = list(map(_wrap_as_real, node.ifs))
            case ast.UnaryOp(op=ast.Not()):
                node.operand = _wrap_as_real(node.operand)
            case ast.BoolOp():
                node.values = [_build_call("_compatibility.to_falsy", v) for v in node.values]
            case ast.FormattedValue() if node.format_spec:
                node.value = _wrap_as_real(node.value)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                self._rewrite_call(node, name)
        return node

    def _rewrite_call(self, node: ast.Call, name: str) -> None:
        if name in _ORDERING_FUNCTIONS:
            keys = [keyword.value for keyword in node.keywords if keyword.arg == "key"]
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "key"]
            node.keywords.append(ast.keyword("key", _build_call("_compatibility.build_key", *keys)))
        elif name == "bool" or (name in _FLOAT_FUNCTIONS and ast.unparse(node.func) != "pow"):
            node.args = [a if isinstance(a, ast.Starred) else _wrap_as_real(a) for a in node.args]


def _wrap_as_real(expression: ast.expr) -> ast.expr:
    return _build_call("_compatibility.to_real", expression)
