"""Removal of credentials from error messages, log records and stored replies."""

import base64
import json
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, unquote_plus

_PLACEHOLDER = "[redacted]"
_CREDENTIAL_NAME = re.compile(
    r"(?i)key|secret|auth|passw|credential|signature|bearer|cookie|jwt|token(?!s|_?id|iz)"
)
_OPAQUE_TOKEN = re.compile(r"[!-~]{16,}")
_MIN_LENGTH_IN_REPLY = 8
"""A shorter credential, such as the dummy key `1`, could be part of a reply's answer."""


class Redactor(logging.Filter):
    """Replaces credentials, in any URL or JSON encoding, with a placeholder."""

    def __init__(self, api_key: str, base_url: str, extra_body: Mapping[str, Any]) -> None:
        super().__init__()
        credentials = {api_key, *_find_in_url(base_url), *_find_in_json(extra_body)} - {""}
        # Longest first, because one credential may contain another.
        self._patterns = {
            credential: _compile_encodings(credential)
            for credential in sorted(credentials, key=len, reverse=True)
        }

    def redact_message(self, message: str) -> str:
        return self._replace_credentials(message, min_length=1)

    def redact_reply(self, text: str) -> str:
        return self._replace_credentials(text, _MIN_LENGTH_IN_REPLY)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.redact_message(record.getMessage()), ()
        return True

    def _replace_credentials(self, text: str, min_length: int) -> str:
        for credential, pattern in self._patterns.items():
            if len(credential) >= min_length:
                text = pattern.sub(_PLACEHOLDER, text)
        return text


def _find_in_url(url: str) -> Iterator[str]:
    """Yield the user information, each query value, and each opaque path segment."""
    address, _, query = url.partition("?")
    user_info, _, location = address.split("//", 1)[-1].rpartition("@")
    if user_info:
        user, _, password = map(unquote, user_info.partition(":"))
        yield from (user, password, base64.b64encode(f"{user}:{password}".encode()).decode())
    yield from filter(_OPAQUE_TOKEN.fullmatch, map(unquote, location.split("/")[1:]))
    for parameter in query.split("&"):
        yield unquote_plus(parameter.split("=", 1)[-1])


def _find_in_json(value: object, is_credential: bool = False) -> Iterator[str]:
    """Yield each value under a name such as `api_key`, and each opaque token."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _find_in_json(item, is_credential or bool(_CREDENTIAL_NAME.search(name)))
    elif isinstance(value, list):
        for item in value:
            yield from _find_in_json(item, is_credential)
    elif isinstance(value, str) and (is_credential or _OPAQUE_TOKEN.fullmatch(value)):
        yield value
        yield value.removeprefix("Bearer ")


def _compile_encodings(credential: str) -> re.Pattern[str]:
    """Match each character literally, JSON-escaped, or percent-encoded once or twice."""
    parts = []
    for character in credential:
        percent_encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
        json_escaped = re.escape(json.dumps(character)[1:-1])
        literal = r"(?:[ +]|%2b)" if character == " " else rf"\\?{re.escape(character)}"
        parts.append(f"(?>{percent_encoded}|{json_escaped}|{literal})")
    # A short credential is replaced only as an entire word, so that `1` leaves `401` intact.
    boundary = (r"(?<!\w)", r"(?!\w)") if len(credential) < _MIN_LENGTH_IN_REPLY else ("", "")
    return re.compile("".join(parts).join(boundary), re.IGNORECASE)
