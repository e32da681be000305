"""The version and the JSON Schema of each stored format.

A later version of most formats only allows more, so an older value is read as it is. Run records
do need migrations, which are in runs/store/migrations.py.
"""

import json
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import NewerFormatError, UserError
from mwp_harness._base.text import read_text, read_utf8

Json = dict[str, Any]

FORMAT_VERSIONS = {
    "run": 3,
    # 2 adds a reply's stated answer; 3 a truncated reply and a failed program; 4 a program that
    # was not run, an unmarked answer, and the index of one of several replies.
    "prediction": 4,
    "pending": 2,  # only read: version 3 of a run record has a status instead
    "words": 1,
    "local": 2,  # 2 adds the path of a custom data set
    "example": 1,
    "plan": 1,
    "published": 2,  # 2 lets a score name the method that should reach it
    # The last two have no schema: a safetensors file's metadata, and a cached reply.
    "tensors": 2,  # 2 lets a checkpoint name the hardware that it was trained on
    "reply": 3,  # 2 adds the problem's id, the thinking and the refusals; 3 the token limit
}


def get_format_version(kind: str) -> int:
    return FORMAT_VERSIONS[kind]


def versioned(kind: str, value: Mapping[str, Any]) -> Json:
    """Return `value` with the current version of the format `kind`, ready to be stored."""
    return {"version": FORMAT_VERSIONS[kind], **value}


def migrate(kind: str, value: Json, location: object) -> Json:
    """Return a stored `value` without its version. Raises `NewerFormatError` for a later one."""
    get_stored_version(kind, value, location)
    return {key: item for key, item in value.items() if key != "version"}


def check(kind: str, value: Any, location: object) -> None:
    """Raise `UserError`, naming `location`, if `value` violates the schema of its version."""
    from jsonschema.exceptions import best_match  # scoring a file needs no schema

    validator = _load_validator(kind, get_stored_version(kind, value, location))
    if error := best_match(validator.iter_errors(value)):
        key_path = "".join(f"{key}: " for key in error.absolute_path)
        raise UserError(f"{location}: not a valid {kind}: {key_path}{error.message[:200]}.")


def parse_file(path: Path) -> Any:
    """Return the content of a JSON file that we wrote, or of a user's TOML file."""
    try:
        if path.suffix == ".json":
            return json.loads(read_utf8(path))
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}.") from error


def read_checked(kind: str, path: Path) -> Json:
    """Return the validated content of `path`, a file of the format `kind`."""
    value = parse_file(path)
    check(kind, value, path)
    return migrate(kind, value, path)


def get_stored_version(kind: str, value: Any, location: object) -> int:
    """Return the version of `value`. Raises `NewerFormatError` if this release cannot read it."""
    version = value.get("version") if isinstance(value, dict) else None
    if not isinstance(version, int) or version < 1:
        return 1  # validation against this version reports the error
    if version > FORMAT_VERSIONS[kind]:
        raise NewerFormatError(
            f"{location}: format version {version} is from a newer release. Upgrade."
        )
    return version


@cache
def _load_validator(kind: str, version: int) -> Any:
    from importlib.resources import files

    from jsonschema import Draft202012Validator

    source = files("mwp_harness") / "schemas" / f"{kind}.v{version}.json"
    return Draft202012Validator(json.loads(source.read_bytes()))
