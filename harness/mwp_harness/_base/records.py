"""One record of a user's file, independent of the file's format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from mwp_harness._base.cells import HALF_WIDTH, InvalidCell, NumberFormat
from mwp_harness._base.errors import UserError

RequiredFields = Sequence[Sequence[str]]
"""Groups of synonymous field names. A record needs one name of each group."""
_MAX_LISTED_NAMES, _MAX_SYNONYMS = 30, 8


class InputRecord(NamedTuple):
    location: str
    """The file and line, for messages."""
    fields: dict[str, Any]
    """By normalized name."""
    raw_fields: Mapping[str, Any]
    """By the name as it is written."""
    number_format: NumberFormat | None = None
    """None unless the record is a row of a table."""

    def get_field(self, names: Sequence[str]) -> Any:
        """Return the value of the first of `names` that the record has, or None."""
        for name in names:
            if name in self.fields:
                return self.check_value(name, self.fields[name])
        return None

    def check_value(self, name: str, value: Any) -> Any:
        """Return `value`, of the field `name`. Raise `UserError` if it is an `InvalidCell`."""
        if isinstance(value, InvalidCell):
            raise UserError(f"{self.location}: {name!r} {value.cause}.")
        return value

    def require_fields(self, required: RequiredFields, advice: str = "") -> None:
        """Raise `UserError`, ending in `advice`, unless the record has the `required` fields."""
        for names in required:
            if self.fields.keys().isdisjoint(names):
                raise self.build_missing_field_error(names, advice)

    def build_missing_field_error(self, names: Sequence[str], advice: str = "") -> UserError:
        """Return an error that names the expected field and lists the record's fields."""
        paths = format_names(list(_iter_paths(self.raw_fields, depth=4)))
        return UserError(
            f"{self.location}: the record has no {names[0]!r}{format_synonyms(names)}. "
            f"Its fields are {paths}.{advice}"
        )

    def normalize_cell(self, cell: str) -> str:
        """Apply the table's decimal separator to `cell`. JSON and Parquet cells are unchanged."""
        if self.number_format is None:
            return cell
        return self.number_format.normalize_cell(cell, self.location)


def build_record(location: str, raw_fields: Mapping[str, Any]) -> InputRecord:
    """Return the record of a JSON object."""
    pairs = [(normalize_name(name), value) for name, value in raw_fields.items()]
    return InputRecord(location, build_fields(pairs), raw_fields)


def build_fields(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, in which the value of a repeated name is an `InvalidCell`."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = {}
        for name, value in pairs:
            fields[name] = InvalidCell("?", "appears twice") if name in fields else value
    return fields


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return a field's `name` in lower case and half-width characters."""
    return name.translate(HALF_WIDTH).strip().lower()


def format_synonyms(names: Sequence[str]) -> str:
    """Return all but the first of `names`, as a parenthesis for a message."""
    synonyms = [*names[1:_MAX_SYNONYMS], "..."] if len(names) > _MAX_SYNONYMS else names[1:]
    return f" (or {', '.join(synonyms)})" if synonyms else ""


def format_names(names: Sequence[str]) -> str:
    """Return `names` as an escaped list of bounded length, for a message."""
    listing = ", ".join(repr(name[:60])[1:-1] for name in names[:_MAX_LISTED_NAMES])
    return f"{listing}, ..." if len(names) > _MAX_LISTED_NAMES else listing or "none"


def _iter_paths(value: Any, depth: int, path: str = "") -> Iterator[str]:
    if depth and isinstance(value, Mapping) and value:
        for name, child in value.items():
            yield from _iter_paths(child, depth - 1, f"{path}.{name}" if path else name)
    elif depth and isinstance(value, list) and value and isinstance(value[0], Mapping):
        yield from _iter_paths(value[0], depth, f"{path}[0]")
    elif path:
        yield path
