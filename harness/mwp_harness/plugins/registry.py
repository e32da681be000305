"""The registry of methods. Listing them imports nothing; only a requested one is loaded."""

import ast
import dataclasses
import importlib
import importlib.util
import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from mwp_harness._base.discovery import list_entry_point_modules
from mwp_harness._base.errors import UserError, build_missing_extra_error, check_name

GROUP = "mwp_harness.methods"
BUILT_IN_PACKAGES = ("mwp_harness", "mwp_methods", "mwp_baselines")


@dataclasses.dataclass(frozen=True)
class Plugin:
    path: Path
    module: str | None
    """None for a file outside any package."""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def is_built_in(self) -> bool:
        return (self.module or "").partition(".")[0] in BUILT_IN_PACKAGES

    @property
    def summary(self) -> str:
        try:
            return (ast.get_docstring(ast.parse(self.path.read_bytes())) or "").partition("\n")[0]
        except SyntaxError as error:
            return f"(line {error.lineno}: {error.msg})"

    def read_text_constant(self, name: str) -> str:
        """Return the text constant `name` of the method's file, such as TITLE; empty if absent."""
        value = self.read_constant(name)
        return value if isinstance(value, str) else ""

    def read_constant(self, name: str) -> object:
        """Return the literal that the file assigns to `name`, or None, without importing it."""
        for node in ast.parse(self.path.read_bytes()).body:
            match node:
                case ast.Assign(targets=[ast.Name(id=target)], value=ast.Constant(value)):
                    if target == name:
                        return value
        return None

    @property
    def may_inherit(self) -> bool:
        """Whether its class has a base class, determined without importing it."""
        return bool(re.search(rb"^class \w+\((?!NamedTuple)", self.path.read_bytes(), re.MULTILINE))

    def load(self) -> type[Any]:
        """Import the file and return its method class. Raises `UserError` if there is not one."""
        with self.wrap_errors("while importing it"):
            module = importlib.import_module(self.module) if self.module else self._import_file()
        classes = [
            member
            for member in vars(module).values()
            if isinstance(member, type)
            and member.__module__ == module.__name__
            and hasattr(member, "fit")
        ]
        if len(classes) > 1:  # a method may train private ones as its parts
            classes = [member for member in classes if not member.__name__.startswith("_")]
        if len(classes) != 1 or not dataclasses.is_dataclass(classes[0]):
            raise UserError(
                f"{self.path}: expected one @dataclass with a `fit(self, train, valid, context)`."
            )
        return classes[0]

    @contextmanager
    def wrap_errors(self, when: str) -> Iterator[None]:
        """Convert an exception in the block to a `UserError` with the method's file and line."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and (
                hint := build_missing_extra_error(self.name, error)
            ):
                raise hint from error
            frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
            cause = str(error)
            if isinstance(error, SyntaxError):
                frames.append((error.filename or "", error.lineno))
                cause = error.msg
            plugin_frames = [frame for frame in frames if Path(frame[0]) == self.path]
            if not plugin_frames and self.module is None:
                raise UserError(f"{self.path}: {type(error).__name__} {when}: {cause}") from error
            file, line = (plugin_frames or frames)[-1]
            raise UserError(
                f"{file}, line {line}: {type(error).__name__} {when}: {cause}\n"
                f"    {linecache.getline(file, line or 0).strip()}"
            ) from error

    def _import_file(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location(f"mwp_plugin_{self.name}", self.path)
        assert spec is not None and spec.loader is not None  # the suffix is .py
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def list_plugins() -> list[Plugin]:
    """Return the installed methods, sorted by name."""
    plugins = (Plugin(path, module) for module, path in list_entry_point_modules(GROUP).items())
    return sorted(plugins, key=lambda plugin: (plugin.name, plugin.path))


def find_plugin(name: str) -> Plugin:
    """Return the method with this `name` or file path. Raises `UserError` if there is none."""
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise UserError(f"{name}: no such file.")
        return Plugin(Path(name).resolve(), None)
    plugins = list_plugins()
    check_name("method", name, [plugin.name for plugin in plugins])
    first, *others = (plugin for plugin in plugins if plugin.name == name)
    if others:
        raise UserError(f"Two methods are named {name}: {first.path} and {others[0].path}.")
    return first
