"""A method's settings: their declared metadata, and conversion from text or TOML to their types."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, get_args, get_type_hints

from mwp_harness._base.errors import UserError, check_name

_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number"}


def get_defaults(method_class: type[Any]) -> dict[str, Any]:
    """Return the default of each setting of `method_class`."""
    method = method_class()
    return {field.name: getattr(method, field.name) for field in fields(method)}


def get_metadata(method_class: type[Any], name: str) -> Mapping[str, Any]:
    """Return the metadata of the setting `name`. A subclass that changes a default inherits it."""
    for base in method_class.__mro__:
        field = getattr(base, "__dataclass_fields__", {}).get(name)
        if field and field.metadata:
            return dict(field.metadata)
    return {}


def select_settings(method_class: type[Any], flag: str) -> list[str]:
    """Return the settings whose metadata sets `flag`, as `INCIDENTAL` sets `incidental`."""
    names = (field.name for field in fields(method_class))
    return [name for name in names if get_metadata(method_class, name).get(flag)]


def convert_settings(method_class: type[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` as their declared types. Raises `UserError` for an invalid name or value."""
    defaults = get_defaults(method_class)
    try:
        hints = get_type_hints(method_class)
    except NameError:  # a type that is imported only for the type checker
        hints = {}
    for name in values:
        check_name("setting", name, defaults)
    return {
        name: _convert_value(name, format_setting(value), hints.get(name, Any), defaults[name])
        for name, value in values.items()
    }


def format_setting(value: Any) -> str:
    """Return a setting's `value` as it is written after `--set NAME=`."""
    return value if isinstance(value, str) else json.dumps(value)


def _convert_value(name: str, text: str, hint: Any, default: Any) -> Any:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        TypeAdapter(hint).validate_python(default, strict=True)
    except (ValidationError, PydanticUserError):  # `rate: float = None`, `rate: int = 0.5`
        hint = hint | None if default is None and hint in (*_TYPE_DESCRIPTIONS, str) else Any
    if hint is Any and default is not None:
        hint = type(default) if isinstance(default, int | float | str | tuple) else Any
    if hint is str:
        return text
    adapter = TypeAdapter(hint)
    with suppress(ValidationError):
        return adapter.validate_json("null" if text == "None" else text, strict=True)
    try:
        return adapter.validate_python(text)
    except ValidationError as error:
        union_members = get_args(hint) if default is None else ()
        expected_type = next(iter(union_members), hint)
        expected = _TYPE_DESCRIPTIONS.get(expected_type, f"a value of the type {hint}")
        raise UserError(f"The setting {name} takes {expected}, not {text!r}.") from error
