"""A file's text, and the JSON values in it."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError

MAX_FILE_BYTES = 256 * 2**20
MAX_RECORD_CHARACTERS = 100_000
# Decoder options that keep numbers as strings, so that 0.1 is exact and an id is text.
NUMBERS_AS_TEXT: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "gb18030",
    "big5hkscs",
    "cp1252",
]
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_WHITESPACE = re.compile(r"[\s\ufeff]*")


def read_text(path: Path) -> str:
    """Return the text of a user's file, in any of the usual encodings, or raise `UserError`."""
    from chardet import detect

    content = _read_bytes(path)
    encoding = detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding:
        return _decode_content(path, content, encoding)
    if control := _CONTROL_CHARACTER.search(content):
        line = content.count(b"\n", 0, control.start()) + 1
        raise UserError(
            f"{path}, line {line}: the control character U+{control[0][0]:04X}. Remove the "
            "control characters, or pass a text file."
        )
    raise UserError(f"{path}: not UTF-8, UTF-16, GBK, Big5 or Windows-1252 text. Save it as UTF-8.")


def read_utf8(path: Path) -> str:
    """Return the text of a file that the harness wrote or downloaded, or raise `UserError`."""
    return _decode_content(path, _read_bytes(path), "utf-8-sig")


def _decode_content(path: Path, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not {error.encoding.upper()} text.") from error


def iter_json_values(
    path: Path,
    text: str,
    *,
    limit: int = MAX_RECORD_CHARACTERS,
    skip_broken_lines: bool = False,
    is_container: Callable[[Any], object] = lambda value: False,
    **decoder_options: Any,
) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for a JSON array's elements, or for concatenated JSON values.

    With `skip_broken_lines`, each line is one value, which is None if the line is invalid. A value
    may have `limit` characters, unless `is_container` returns a true result for it.
    """
    decode = json.JSONDecoder(**decoder_options).raw_decode
    position = _skip_whitespace(text, 0)
    in_array = text.startswith("[", position)
    position = _skip_whitespace(text, position + in_array)
    line, counted_offset = 1, 0
    while position < len(text) and not (in_array and text[position] == "]"):
        line, counted_offset = line + text.count("\n", counted_offset, position), position
        try:
            if skip_broken_lines:
                end = text.find("\n", position) % (len(text) + 1)
                value = decode(text[position:end])[0]
            else:
                value, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            if not skip_broken_lines:
                raise _build_json_error(path, line, error) from error
            value = None
        if end - position > limit and not is_container(value):
            raise build_record_size_error(f"{path}, line {line}", limit)
        yield line, value
        position = _skip_whitespace(text, end)
        if text.startswith(",", position):
            position = _skip_whitespace(text, position + 1)
    if in_array and text[position:].strip() != "]":
        raise UserError(f"{path}, line {line}: the JSON array does not end properly.")


def stream_json_lines(path: Path, limit: int, **decoder_options: Any) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) for a JSON Lines file that is too large to load at once."""
    decode = json.JSONDecoder(**decoder_options).decode
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(4 * limit + 1), b""), 1):
            try:
                if len(text := line.decode("utf-8-sig")) > limit:
                    raise build_record_size_error(f"{path}, line {number}", limit)
                if text.strip():
                    yield number, decode(text)
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{path}, line {number}: not a line of JSON in UTF-8 ({error}), as a file of "
                    f"over {MAX_FILE_BYTES >> 20} MiB requires."
                ) from error


def build_file_size_error(path: Path, limit: int) -> UserError:
    return UserError(f"{path}: larger than the limit of {limit >> 20:,} MiB.")


def build_record_size_error(location: str, limit: int) -> UserError:
    return UserError(f"{location}: a record past the limit of {limit:,} characters.")


def _build_json_error(path: Path, line: int, error: Exception) -> UserError:
    if isinstance(error, json.JSONDecodeError):
        # An unclosed record is noticed only on the line after it.
        error_line = line if error.colno == 1 else error.lineno
        return UserError(f"{path}, line {error_line}: not valid JSON ({error.msg}).")
    cause = "the JSON is nested too deeply" if isinstance(error, RecursionError) else error
    return UserError(f"{path}, line {line}: {cause}.")


def _read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            is_large = path.stat().st_size > MAX_FILE_BYTES
            content = b"" if is_large else file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: not a complete gzip file ({error}).") from error
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    if is_large or len(content) > MAX_FILE_BYTES:
        raise build_file_size_error(path, MAX_FILE_BYTES)
    return content


def _skip_whitespace(text: str, position: int) -> int:
    space = _WHITESPACE.match(text, position)
    return space.end() if space else position
