"""Tables: CSV with any of the usual delimiters, and workbooks."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from mwp_harness._base.cells import Exact, InvalidCell, NumberFormat
from mwp_harness._base.errors import UserError
from mwp_harness._base.records import (
    InputRecord,
    RequiredFields,
    build_fields,
    format_names,
    format_synonyms,
    normalize_name,
)
from mwp_harness._base.text import build_record_size_error

_DELIMITERS = ",\t;|"
_HEADER_SEARCH_LINES = 20
_TOTAL_LABEL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt|average|mean|合 *计|总 *计|总和|平均值?)\s*[:：]?"
)
_MARKDOWN_RULE = re.compile(r":?-{2,}:?")
_UNEVALUATED_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_log = logging.getLogger(__name__)


class Header(NamedTuple):
    names: list[str]
    delimiter: str | None
    """None for a workbook."""
    data_start: int
    """The index of the first line after the header."""


def find_header(lines: Sequence[str], required: RequiredFields) -> Header | None:
    """Return the first of the opening `lines` that has the `required` fields, or None."""
    for line_number, line in enumerate(lines[:_HEADER_SEARCH_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = _split_line(line, delimiter)
            if _is_header(cells, required):
                return Header(cells, delimiter, line_number)
    return None


def split_lines(path: Path, text: str, record_limit: int) -> list[str]:
    """Return the lines of `text`. Raise `UserError` for one of over `record_limit` characters."""
    lines = io.StringIO(text, newline="").readlines()
    for line_number, line in enumerate(lines, 1):
        if len(line) > record_limit:
            raise build_record_size_error(f"{path}, line {line_number}", record_limit)
    csv.field_size_limit(max(record_limit, csv.field_size_limit()))
    return lines


def read_csv(
    path: Path, lines: list[str], required: RequiredFields, default_names: Sequence[str]
) -> Iterator[InputRecord]:
    """Yield the rows of a CSV file. `default_names` are the columns of a file without a header."""
    header = find_header(lines, required)
    for line_number, line in enumerate(lines[: header.data_start if header else None], 1):
        if line.lstrip().startswith(("```", "~~~")):
            raise UserError(
                f"{path}, line {line_number}: a markdown fence that is not closed, or has text "
                "outside it. Keep only the lines inside the fence."
            )
    header = header or _infer_header(path, lines, required, default_names)
    reader = csv.reader(
        lines[header.data_start :],
        delimiter=header.delimiter or ",",
        skipinitialspace=True,
        strict=True,
    )
    rows = {}
    while True:
        location = f"{path}, line {header.data_start + reader.line_num + 1}"
        try:
            rows[location] = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return _build_records(rows, header, required)
        except csv.Error as error:
            raise UserError(f"{location}: not valid CSV ({error}). Check its quotes.") from error


def read_workbook(path: Path, required: RequiredFields, record_limit: int) -> Iterator[InputRecord]:
    """Yield the rows of the one sheet that has the `required` fields."""
    sheets = _load_sheets(path)
    header_indices = {
        name: index
        for name, cells in sheets.items()
        for index, row in reversed(list(enumerate(cells[:_HEADER_SEARCH_LINES])))
        if _is_header(row, required)
    }
    if len(header_indices) > 1:
        names = format_names(list(header_indices))
        raise UserError(f"{path}: the sheets {names} all have records. Keep one.")
    if not header_indices:
        first_row = next((row for cells in sheets.values() for row in cells if any(row)), [])
        raise _build_header_error(f"{path}: no sheet", required, first_row)
    ((name, index),) = header_indices.items()
    header = Header(sheets[name][index], None, index + 1)
    rows = {
        f"{path}, sheet {name}, line {line_number}": row
        for line_number, row in enumerate(sheets[name][index + 1 :], index + 2)
    }
    for location, row in rows.items():
        if sum(map(len, row)) > record_limit:
            raise build_record_size_error(location, record_limit)
    return _build_records(rows, header, required)


def _load_sheets(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        with path.open("rb") as file:  # the format is detected from the content, not the suffix
            workbook = CalamineWorkbook.from_filelike(file)
        for sheet_number, name in enumerate(workbook.sheet_names, 1):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[name] = [list(map(_convert_cell, row)) for row in rows]
            _invalidate_unevaluated_formulas(sheets[name], path, sheet_number)
    except CalamineError as error:
        raise UserError(
            f"{path}: a workbook or an archive that cannot be read ({error})."
        ) from error
    return sheets


def _convert_cell(cell: Any) -> str:
    if isinstance(cell, str | bool):
        return str(cell).strip()
    if isinstance(cell, int | float):
        return Exact(int(cell) if abs(cell) < 1e16 and cell == int(cell) else cell)
    kind = "a date or a time" if isinstance(cell, date | time | timedelta) else "an error value"
    return InvalidCell(
        str(cell), f"is {kind}, {cell}. Format the column as text and enter the cell again"
    )


def _invalidate_unevaluated_formulas(rows: list[list[str]], path: Path, sheet_number: int) -> None:
    """calamine returns an empty cell for a formula that a library wrote without its value."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        member = f"xl/worksheets/sheet{sheet_number}.xml"
        content = archive.read(member) if member in archive.namelist() else b""
    for letters, digits in _UNEVALUATED_FORMULA.findall(content):
        row_index = int(digits) - 1
        column = sum((code - 64) * 26**power for power, code in enumerate(letters[::-1])) - 1
        if row_index < len(rows) and column < len(rows[row_index]):
            rows[row_index][column] = InvalidCell(
                "=",
                f"is a formula with no stored value (cell {letters.decode()}{row_index + 1}). "
                "Save the workbook in a spreadsheet program, or store the cell as text",
            )


def _build_records(
    rows: dict[str, list[str]], header: Header, required: RequiredFields
) -> Iterator[InputRecord]:
    header_cells = list(header.names)
    while not header_cells[-1] and header.delimiter:
        header_cells.pop()
    names = list(map(normalize_name, header_cells))
    number_format = NumberFormat(
        header.delimiter,
        (
            cell
            for cells in rows.values()
            for name, cell in zip(names, cells, strict=False)
            if name != "id" and not isinstance(cell, Exact)
        ),
    )
    last_row = next((cells for cells in reversed(rows.values()) if any(cells)), None)
    for location, cells in rows.items():
        if any(cells[len(names) :]):
            raise UserError(
                f"{location}: {len(cells)} cells under {len(names)} headings. "
                f"Put a cell that contains {header.delimiter!r} in double quotes."
            )
        first_cell = next(filter(None, cells), "")
        # In a table of one column, an empty row is an empty value, whose position matters.
        if (not first_cell and len(names) > 1) or cells[: len(names)] == header_cells:
            continue
        if header.delimiter == "|" and _MARKDOWN_RULE.fullmatch(first_cell):
            continue
        padding = [""] * (len(names) - len(cells))
        fields = build_fields(list(zip(names, cells + padding, strict=False)))
        if cells is last_row and _is_totals_row(fields, required[0]):
            _log.warning("%s: a row of totals, which is skipped.", location)
        else:
            yield InputRecord(location, fields, fields, number_format)


def _is_totals_row(fields: dict[str, str], key_names: Sequence[str]) -> bool:
    """Whether a cell is a label such as `Total`, and no key column identifies a problem."""
    labels = set(filter(_TOTAL_LABEL.fullmatch, fields.values()))
    return bool(labels) and {fields.get(name, "") for name in key_names} <= {"", *labels}


def _infer_header(
    path: Path, lines: list[str], required: RequiredFields, default_names: Sequence[str]
) -> Header:
    first_line = next((line for line in lines if line.strip()), None)
    if first_line is None:
        raise UserError(f"{path}: the file is empty.")
    for delimiter in "\t;,|":
        cells = _split_line(first_line, delimiter)
        # A header would have no digit in its last cell.
        is_data = len(cells[0]) > len(cells[-1]) and re.search(r"\d", cells[-1])
        if is_data and len(cells) == len(default_names):
            return Header(list(default_names), delimiter, 0)
    cells = max((_split_line(first_line, delimiter) for delimiter in _DELIMITERS), key=len)
    raise _build_header_error(f"{path}, line 1: neither JSON nor a table", required, cells)


def _split_line(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_header(cells: Sequence[str], required: RequiredFields) -> bool:
    return all(any(normalize_name(cell) in names for cell in cells) for names in required)


class MissingHeaderError(UserError):
    """No row of a table has the required fields."""


def _build_header_error(
    subject: str, required: RequiredFields, first_row: Sequence[str]
) -> UserError:
    expected = ", ".join(names[0] + format_synonyms(names) for names in required)
    return MissingHeaderError(
        f"{subject} with the headings {expected}. The first row has {format_names(first_row)}."
    )
