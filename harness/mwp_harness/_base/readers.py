"""Reading the records of a user's file: JSON, a table, Parquet, or an archive of JSON."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from mwp_harness._base.cells import Exact, InvalidCell, NumberFormat
from mwp_harness._base.errors import UserError
from mwp_harness._base.records import InputRecord, RequiredFields, build_fields, build_record
from mwp_harness._base.tables import find_header, read_csv, read_workbook, split_lines
from mwp_harness._base.text import (
    MAX_FILE_BYTES,
    MAX_RECORD_CHARACTERS,
    build_file_size_error,
    build_record_size_error,
    iter_json_values,
    read_text,
    stream_json_lines,
)

MAX_STREAMED_BYTES = 16 << 30
"""The size limit of UTF-8 JSON Lines and of inspect_ai's archives, which are streamed."""
DATA_SUFFIXES = (
    *(".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt"),
    *(".parquet", ".xlsx", ".xlsm", ".xls", ".ods"),
)
_FENCED_BLOCK = re.compile(r"(\s*)(```|~~~)[^\n]*(\n.*\n)\s*\2\s*", re.DOTALL)
_RECORD_LIST_KEYS = ("samples", "data", "results", "records", "examples", "predictions", "rows")
_DECODER_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("parse_int", "parse_float", "parse_constant"), Exact),
    "object_pairs_hook": build_fields,
}
_TIMESTAMP = InvalidCell("?", "is a date or a time")


def read_input_records(
    path: Path,
    required: RequiredFields,
    record_limit: int = MAX_RECORD_CHARACTERS,
    default_names: Sequence[str] = (),
) -> Iterator[InputRecord]:
    """Yield the records of `path`. Raise `UserError`, with the location, for invalid content.

    A table's header is the row that has the `required` fields. `default_names` are the fields of
    a file without a header; with one name, each line or each element of a JSON array is a record.
    """
    try:
        with path.open("rb") as file:
            magic, size = file.read(4), path.stat().st_size
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    size_limit = MAX_STREAMED_BYTES if magic[:1] in b"{P" else MAX_FILE_BYTES
    if size > size_limit:
        raise build_file_size_error(path, size_limit)
    if magic == b"PAR1":
        return _build_records(_read_parquet(path, record_limit))
    if magic == b"PK\x03\x04":
        return _read_archive(path, required, record_limit)
    if magic == b"\xd0\xcf\x11\xe0":
        return read_workbook(path, required, record_limit)
    if size > MAX_FILE_BYTES:
        values = stream_json_lines(path, record_limit, **_DECODER_OPTIONS)
        return _build_records((f"{path}, line {line}", value) for line, value in values)
    text = read_text(path)
    if block := _FENCED_BLOCK.fullmatch(text):
        text = block[1] + block[3]  # preserves the line numbers
    if re.match(r"[\s\ufeff]*(\[\s*)?\{", text):
        return _build_records(_read_json(path, text, record_limit))
    if len(default_names) != 1 and re.match(r'[\s\ufeff]*\[\s*[\["\]\d]', text):
        return _build_records(_read_json(path, text, record_limit))
    lines = split_lines(path, text, record_limit)
    if len(default_names) == 1 and not find_header(lines, required):
        return _read_bare_values(path, lines, default_names[0])
    return read_csv(path, lines, required, default_names)


def _build_records(values: Iterable[tuple[str, Any]]) -> Iterator[InputRecord]:
    for location, value in values:
        if not isinstance(value, dict):
            raise UserError(f"{location}: expected a JSON object, found {value!r:.40}.")
        yield build_record(location, value)


def _read_bare_values(path: Path, lines: list[str], name: str) -> Iterator[InputRecord]:
    """Yield a record with the one field `name` per element of a JSON array, or else per line."""
    elements = None
    with suppress(ValueError, RecursionError):
        elements = json.loads("".join(lines), **_DECODER_OPTIONS)
    if isinstance(elements, list):
        for number, element in enumerate(elements, 1):
            yield build_record(f"{path}, record {number}", {name: element})
        return
    cells = [line.strip() for line in lines]
    number_format = NumberFormat(None, cells)
    for number, cell in enumerate(cells, 1):
        fields = {name: cell}
        if cell.startswith('"'):  # a JSON string, in which line breaks are escaped
            with suppress(ValueError):
                fields[name] = json.loads(cell)
        yield InputRecord(f"{path}, line {number}", fields, fields, number_format)


def _read_json(path: Path, text: str, record_limit: int) -> Iterator[tuple[str, Any]]:
    values = iter_json_values(
        path, text, limit=record_limit, is_container=_get_nested_records, **_DECODER_OPTIONS
    )
    for line, value in values:
        if records := _get_nested_records(value):
            for number, record in enumerate(records, 1):
                yield f"{path}, record {number}", record
        else:
            yield f"{path}, line {line}", value


def _get_nested_records(value: Any) -> list[Any] | None:
    """Return the records of an object that lists them, or keys them by number; else None."""
    if not isinstance(value, dict):
        return None
    if "".join(value).isdecimal() and all(isinstance(record, dict) for record in value.values()):
        return [{"key": key} | value[key] for key in sorted(value, key=lambda key: (len(key), key))]
    if "id" in value or "question" in value or "text" in value:
        return None
    for key in filter(value.__contains__, _RECORD_LIST_KEYS):
        if isinstance(items := value[key], list) and items and isinstance(items[0], dict):
            return items
    return None


def _read_parquet(path: Path, record_limit: int) -> Iterator[tuple[str, Any]]:
    from pyarrow import ArrowException, parquet

    try:
        row_count = byte_count = 0
        for batch in parquet.ParquetFile(path).iter_batches(batch_size=256):
            byte_count += batch.nbytes
            if byte_count > MAX_STREAMED_BYTES:
                raise build_file_size_error(path, MAX_STREAMED_BYTES)
            for values in zip(*map(_convert_column, batch.columns), strict=True):
                row_count += 1
                location = f"{path}, row {row_count}"
                if batch.nbytes > record_limit and len(str(values)) > record_limit:
                    raise build_record_size_error(location, record_limit)
                yield location, dict(zip(batch.schema.names, values, strict=True))
    except (ArrowException, OSError) as error:
        raise UserError(f"{path}: not a complete Parquet file ({error}).") from error


def _convert_column(column: Any) -> list[Any]:
    """Return the values of an Arrow array as JSON would hold them."""
    import pyarrow as pa

    # Through decimal digits, since widening the float32 70000.1 gives 70000.1015625.
    if column.type == pa.float32():
        column = column.cast(pa.string()).cast(pa.float64())
    elif getattr(column.type, "value_type", None) == pa.float32():
        column = column.cast(pa.list_(pa.string())).cast(pa.list_(pa.float64()))
    try:
        return list(map(_convert_value, column.to_pylist()))
    except (OverflowError, ValueError):  # a timestamp outside the range of `datetime`
        return [_TIMESTAMP] * len(column)


def _convert_value(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _convert_value(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_convert_value, value))
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return Exact(value) if value == value else None  # NaN is a data frame's empty cell
    return _TIMESTAMP if isinstance(value, date | time | timedelta) else value


def _read_archive(path: Path, required: RequiredFields, record_limit: int) -> Iterator[InputRecord]:
    """Read an inspect_ai log, which is compressed with Zstandard, or else a workbook."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    from zlib import error as ZlibError

    try:
        with zipfile.ZipFile(path) as archive:
            # A retried sample is appended under the same name, and replaces the first.
            members = {member.filename: member for member in archive.infolist()}
            samples = [member for name, member in members.items() if name.startswith("samples/")]
            size_limit = MAX_STREAMED_BYTES if samples else 2 * MAX_FILE_BYTES
            if sum(member.file_size for member in members.values()) > size_limit:
                raise build_file_size_error(path, size_limit)
            if path.suffix == ".eval" and not samples:
                raise UserError(f"{path}: the log has no samples.")
            for member in samples:
                location = f"{path}, {member.filename}"
                if member.file_size > 4 * record_limit:
                    raise build_record_size_error(location, record_limit)
                value = json.loads(archive.read(member), **_DECODER_OPTIONS)
                yield from _build_records([(location, value)])
    except (
        zipfile.BadZipFile,
        ZlibError,
        ZstdError,
        ValueError,
        RecursionError,
        RuntimeError,
        EOFError,
    ) as error:
        raise UserError(f"{path}: a workbook or an archive that is corrupt ({error}).") from error
    if not samples:
        yield from read_workbook(path, required, record_limit)
