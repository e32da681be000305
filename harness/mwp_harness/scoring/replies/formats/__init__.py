"""Other tools' output formats. Each public module of this package declares one `FORMAT`."""

import importlib
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

from mwp_harness._base.discovery import list_modules
from mwp_harness._base.records import InputRecord

ROLES = ("id", "question", "prompt", "reply", "prediction", "finish_reason")
FieldPath = str | Callable[[InputRecord], Any]
"""A JMESPath, or a function of the record. An empty string means that the role is absent."""
_LEADING_DOTTED_PATH = re.compile(r"[a-z_]+(\.[a-z_]+)*(?=$| \|\| (?!.*[^|]\|[^|]))")


class ReplyFormat(NamedTuple):
    """The shape of a tool's records, and the path of each role in them."""

    keys: set[str]
    """The top-level fields that every record has."""
    shape: str
    """A JMESPath that is true for its records, and false for others with the same `keys`."""
    paths: Mapping[str, FieldPath]
    """By role; other roles are looked up by name. A reply is any input of `parse_completions`."""
    is_duplicate: Callable[[InputRecord, dict[Any, Any]], bool] | None = None
    """Whether to skip a record. The dict is state that persists for the duration of one file."""


def find_format(record: InputRecord) -> ReplyFormat | None:
    """Return the format that `record` matches, preferring the one with the most keys."""
    if record.number_format is None:  # a table has no nested fields
        for candidate in _list_candidates(tuple(record.raw_fields)):
            if compile_path(candidate.shape)(record.raw_fields):
                return candidate
    return None


@cache
def compile_path(path: str) -> Callable[[Any], Any]:
    """Return the search function of the JMESPath `path`. Raise ValueError if it is invalid."""
    import jmespath

    search = jmespath.compile(path).search
    if not (leading_path := _LEADING_DOTTED_PATH.match(path)):
        return search
    keys = leading_path[0].split(".")

    def search_leading_path(record: Any) -> Any:
        """Skip the interpreter where the path, or its first alternative, is just `a.b.c`."""
        value = record
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if value or leading_path[0] == path else search(record)

    return search_leading_path


@lru_cache(maxsize=256)
def _list_candidates(keys: tuple[str, ...]) -> list[ReplyFormat]:
    return [candidate for candidate in _load_formats() if candidate.keys.issubset(keys)]


@cache
def _load_formats() -> list[ReplyFormat]:
    formats = [importlib.import_module(name).FORMAT for name in sorted(list_modules(__name__))]
    return sorted(formats, key=lambda candidate: -len(candidate.keys))
