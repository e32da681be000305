"""Profiles: the tables of the TOML file beside a method, over those of its parent class."""

import sys
import tomllib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.text import read_text
from mwp_harness.plugins.registry import Plugin, find_plugin

NO_PROFILE = "default"
_Table = dict[str, Any]


def list_profile_names(method_class: type[Any]) -> list[str]:
    """Return the profile names of `method_class` and its bases."""
    names = [name for base in reversed(method_class.__mro__) for name in _read_class_tables(base)]
    return list(dict.fromkeys(names)) or [NO_PROFILE]


def list_plugin_profiles(plugin: Plugin) -> list[str]:
    """Return the profile names of `plugin`, importing it only if it may inherit them."""
    names = list(_read_tables(plugin.path.with_suffix(".toml")))
    if names or not plugin.may_inherit:
        return names or [NO_PROFILE]
    try:
        return list_profile_names(plugin.load())
    except UserError:
        return ["(it does not load)"]


def read_profile(method_class: type[Any], name: str, scopes: Sequence[str]) -> _Table:
    """Return the settings of the profile `name`, with those of its sub-tables for `scopes`.

    A scope is a language, a protocol or a data set; a later one overrides an earlier one.
    """
    known = {field.name for field in fields(method_class)}
    values: _Table = {}
    for base in reversed(method_class.__mro__):
        table = _read_class_tables(base).get(name, {})
        if "like" in table:
            other = read_profile(find_plugin(table.pop("like")).load(), name, scopes)
            values |= {key: value for key, value in other.items() if key in known}
        values |= {key: value for key, value in table.items() if not isinstance(value, dict)}
        for scope in scopes:
            if isinstance(table.get(scope), dict):
                values |= table[scope]
    return values


def _read_class_tables(method_class: type[Any]) -> dict[str, _Table]:
    file = getattr(sys.modules.get(method_class.__module__), "__file__", None)
    return (
        _read_tables(Path(file).with_suffix(".toml"))
        if file and hasattr(method_class, "fit")
        else {}
    )


def _read_tables(path: Path) -> dict[str, _Table]:
    try:
        tables = tomllib.loads(read_text(path)) if path.exists() else {}
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from error
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UserError(f"{path}: {name} must be under a profile's heading, such as [cpu].")
    return tables
