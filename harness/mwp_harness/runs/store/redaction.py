"""Redaction: removing secrets, URLs and private paths from what is displayed or submitted."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mwp_harness.runs.store.record import RunRecord, compute_short_hash

_URL = re.compile(r"\b[a-z][\w+.-]*://[^\s'\"]*", re.IGNORECASE)
_URL_USER_INFO = re.compile(r"(?<=://)[^/]*@")
_PATH_IN_TEXT = re.compile(r"(?<![^\s'\"=])(?:~|\.\.|[A-Z]:)?[/\\][\w.][^\s'\"]*")
_HASHED_SECRET = re.compile(r"secret-[0-9a-f]{8}")
_CREDENTIAL_NAME = re.compile(
    r"(?i)(api|access)_?key|password|secret|(^|api_|auth_|access_|hf_)token$"
)
"""A submission is public, so it also omits a credential that its method did not declare."""


def redact_value(value: Any) -> Any:
    """Return `value` with `URL` for a URL, and only the name of a path outside the working tree."""
    if isinstance(value, list):
        return list(map(redact_value, value))
    if not isinstance(value, str):
        return value
    if _URL.search(value):
        return _URL.sub("URL", value)
    path = Path(value)
    if not (path.is_absolute() or ".." in path.parts or value.startswith("~/")) or not path.name:
        return value
    is_inside = path.is_relative_to(Path.cwd()) and ".." not in path.parts
    return path.relative_to(Path.cwd()).as_posix() if is_inside else path.name


def hash_value(value: Any) -> str:
    """Return a hash of `value` without a URL's password, which could be guessed from a hash."""
    return compute_short_hash(_URL_USER_INFO.sub("", str(value)))


def hash_secrets(settings: Mapping[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    """Return `settings` with a hash for each non-empty value that `secrets` names. Idempotent."""
    return {
        name: f"secret-{hash_value(value)}"
        if name in secrets and value and not is_hashed_secret(value)
        else value
        for name, value in settings.items()
    }


def is_hashed_secret(value: Any) -> bool:
    return bool(_HASHED_SECRET.fullmatch(str(value)))


def strip_url_credentials(value: Any) -> Any:
    """If `value` is a URL, return it without its user, password, query and fragment."""
    if isinstance(value, list):
        return list(map(strip_url_credentials, value))
    if not isinstance(value, str) or not _URL.match(value):
        return value
    scheme, host, path, *_ = urlsplit(_URL_USER_INFO.sub("", value))
    return f"{scheme}://{host}{path}"


def redact_command(command: str, secrets: Collection[str] = ()) -> str:
    """Return a shell `command` with each argument redacted, and hashes for `secrets`."""

    def redact_argument(argument: str) -> str:
        if match := re.fullmatch(r"(\w+)=(.*)", argument, re.DOTALL):
            settings = hash_secrets({match[1]: match[2]}, secrets)
            return f"{match[1]}={_redact_nested(settings)[match[1]]}"
        return str(redact_value(argument))

    try:
        return shlex.join(map(redact_argument, shlex.split(command)))
    except ValueError:  # a method's note may have unbalanced quotes
        return str(_redact_nested(command))


def redact_displayed_fields(record: RunRecord) -> RunRecord:
    """Return `record` with hashed secrets in `options` and `command`, as format 2 lacked them."""
    if not record.secrets:
        return record
    return replace(
        record,
        options=hash_secrets(record.options, record.secrets),
        command=record.command and redact_command(record.command, record.secrets),
    )


def redact_for_submission(record: RunRecord) -> RunRecord:
    """Return `record` as it is submitted: without secrets, URLs and private paths."""
    settings = hash_secrets(record.settings, record.secrets)
    options = hash_secrets(record.options, record.secrets)
    hashes = {
        name: hash_value(value)
        for name, value in settings.items()
        if redact_value(value) != value and name not in record.incidental
    }
    return replace(
        record,
        settings={name: _redact_setting(name, value) for name, value in settings.items()},
        options={name: _redact_setting(name, value) for name, value in options.items()},
        contents=hashes | record.contents,
        command=record.command and redact_command(record.command, record.secrets),
        encoder=_redact_nested(record.encoder),
        hardware=_redact_nested(record.hardware),
        notes={
            name: redact_command(str(note), record.secrets)
            if note and name.endswith("_command")
            else _redact_nested(note)
            for name, note in record.notes.items()
        },
    )


def _redact_setting(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return _redact_nested(value)
    is_credential = value and isinstance(value, str) and _CREDENTIAL_NAME.search(name)
    return "KEY" if is_credential and not is_hashed_secret(value) else redact_value(value)


def _redact_nested(value: Any) -> Any:
    """Apply `redact_value` inside containers, and to each path inside a longer text."""
    if isinstance(value, Mapping):
        return {key: _redact_nested(_redact_setting(key, item)) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redact_nested, value))
    if isinstance(value, str):
        return _PATH_IN_TEXT.sub(lambda match: str(redact_value(match[0])), redact_value(value))
    return value
