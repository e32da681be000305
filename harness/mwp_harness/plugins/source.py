"""The identity of a method's code: a declared version, or a hash of its source.

`make generated` rewrites the lock file after a refactor of a built-in method.
"""

import ast
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from mwp_harness.plugins.registry import Plugin, list_plugins

LOCK_PATH = Path(__file__).with_name("methods.lock.json")


class CodeIdentity(NamedTuple):
    """The fields of a run's record that identify its code."""

    code: str
    code_aliases: list[str]
    source: str | None


@lru_cache(maxsize=64)
def identify_code(plugin: Plugin, method_class: object) -> CodeIdentity:
    """Return the version that the lock file has for the source of `plugin`, or else its hash.

    The result is cached per `method_class`, which is the code that runs if the file is edited.
    """
    source_hash = hash_source(plugin)
    entry = read_lock().get(plugin.name) if plugin.is_built_in else None
    if entry and entry["hash"] == source_hash:
        return CodeIdentity(f"v{entry['version']}", [], None)
    modules = _parse_modules(plugin)
    source = None if plugin.is_built_in else _hash_texts(map(ast.unparse, modules))
    return CodeIdentity(source_hash, [_hash_texts(map(_dump_node, modules))], source)


def hash_source(plugin: Plugin) -> str:
    """Return a hash that ignores comments, docstrings, layout and the version of Python."""
    return _hash_texts(_dump_node(_strip_docstrings(module)) for module in _parse_modules(plugin))


def read_lock() -> dict[str, dict[str, Any]]:
    """Return the `hash` and `version` of each built-in method, by name."""
    lock: dict[str, dict[str, Any]] = json.loads(LOCK_PATH.read_bytes())
    return lock


def compute_lock() -> dict[str, dict[str, Any]]:
    """Return the lock for the present source of the built-in methods that declare a `VERSION`."""
    return {
        plugin.name: {"hash": hash_source(plugin), "version": version}
        for plugin in list_plugins()
        if plugin.is_built_in and (version := plugin.read_constant("VERSION"))
    }


def _parse_modules(plugin: Plugin) -> list[ast.Module]:
    """Parse the method's file, and the modules of its package or directory that it imports.

    A built-in method excludes its package's `__init__`, and with it the shared subpackages. Their
    behaviour is covered by the pinned losses.
    """
    name_parts = plugin.module.split(".") if plugin.module else [plugin.name]
    root = plugin.path.parents[len(name_parts) - 1]
    modules: dict[Path, ast.Module] = {}
    pending_paths = [plugin.path]
    while pending_paths:
        path = pending_paths.pop()
        if path in modules:
            continue
        modules[path] = ast.parse(path.read_bytes())
        for name in _list_imports(modules[path], ".".join(path.parent.relative_to(root).parts)):
            package, stem = name.partition(".")[0], root.joinpath(*name.split("."))
            if plugin.module:
                is_local = package == name_parts[0]
            else:
                is_local = package not in sys.stdlib_module_names
            if is_local and name:
                candidates = [stem.with_suffix(".py")]
                if not plugin.is_built_in:
                    candidates.append(stem / "__init__.py")
                pending_paths += filter(Path.is_file, candidates)
    return list(modules.values())


def _list_imports(module: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside any package
                name = resolve_name("." * node.level + (node.module or ""), package)
                yield from (name, *(f"{name}.{alias.name}" for alias in node.names))


def _strip_docstrings(module: ast.Module) -> ast.Module:
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [
                statement
                for statement in node.body
                if not (
                    isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                )
            ]
    return module


def _dump_node(node: Any) -> str:
    """Like `ast.dump`, without the empty fields and strings that versions of Python add."""
    if isinstance(node, ast.JoinedStr):
        parts = [part for part in node.values if getattr(part, "value", None) != ""]
        return _dump_node(parts) + "f"
    if isinstance(node, ast.AST):
        fields = (
            f"{name}={_dump_node(value)}"
            for name, value in ast.iter_fields(node)
            if value not in (None, [])
        )
        return f"{type(node).__name__}({','.join(fields)})"
    return f"[{','.join(map(_dump_node, node))}]" if isinstance(node, list) else ascii(node)


def _hash_texts(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(sorted(texts)).encode()).hexdigest()[:8]
