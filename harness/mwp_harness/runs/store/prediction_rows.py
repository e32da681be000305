"""Serialization of the graded predictions that a run stores as JSON Lines."""

import json
import marshal
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.formats import check, migrate, versioned
from mwp_harness._base.text import read_utf8
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.predictions import prediction_from_json, prediction_to_json

_FIELDS = [field.name for field in fields(GradedPrediction)]
_OPTIONAL_FIELDS = ("lenient", "mistake", "confidence", "sample")
_COMMON_LINE = re.compile(
    r'\{"version":(\d+),"id":"([^"\\]*)","prediction":(?:"[^"\\]*"|null),'
    r'("verdict":[^{]*\{[^}]*\}(?:,"(?:lenient|mistake|sample)":[^,}]*)*)'
    r'(?:,"confidence":\d\.\d+)?\}'
)
"""Captures the version, the id and the outcome of a line in the usual layout."""
_MARSHAL_VERSION = 2  # the last one whose output does not depend on reference counts

_valid_shapes: set[bytes] = set()
_rows_by_outcome: dict[tuple[str, str], tuple[dict[str, Any], dict[str, GradedPrediction]]] = {}
"""For a version and an outcome's text: the outcome's fields, and its rows by id."""


def serialize_graded_prediction(row: GradedPrediction) -> dict[str, Any]:
    """Return the stored form of `row`, without the optional fields that are None."""
    line = {
        name: value
        for name in _FIELDS
        if (value := getattr(row, name)) is not None or name not in _OPTIONAL_FIELDS
    }
    return versioned("prediction", line | {"prediction": prediction_to_json(row.prediction)})


def read_graded_predictions(path: Path) -> list[GradedPrediction]:
    """Return the rows stored in `path`. Raise `UserError`, naming the line, if one is invalid."""
    rows = []
    for line_number, text in _read_lines(path):
        line = _parse_line(text, path, line_number)
        line["prediction"] = prediction_from_json(line["prediction"])
        rows.append(GradedPrediction(**line))
    return rows


def read_verdicts(path: Path) -> list[GradedPrediction]:
    """Like `read_graded_predictions`, but every row's `prediction` and `confidence` is None.

    Each distinct outcome is parsed once, and equal rows are one object across all files. So a
    further run costs a pointer per problem.
    """
    rows = []
    for line_number, text in _read_lines(path):
        if not (match := _COMMON_LINE.fullmatch(text)):
            rows.append(GradedPrediction(**_parse_verdict(text, path, line_number)))
            continue
        version, problem_id, outcome = match.groups()
        if (entry := _rows_by_outcome.get((version, outcome))) is None:
            outcome_fields = _parse_verdict(text, path, line_number)
            del outcome_fields["id"]
            entry = _rows_by_outcome[version, outcome] = outcome_fields, {}
        outcome_fields, rows_by_id = entry
        if (row := rows_by_id.get(problem_id)) is None:
            row = rows_by_id[problem_id] = GradedPrediction(problem_id, **outcome_fields)
        rows.append(row)
    return rows


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_utf8(path).split("\n")), 1)
    return ((line_number, text) for line_number, text in lines if text)


def _parse_verdict(text: str, path: Path, line_number: int) -> dict[str, Any]:
    return _parse_line(text, path, line_number) | {"prediction": None, "confidence": None}


def _parse_line(text: str, path: Path, line_number: int) -> dict[str, Any]:
    """Return the fields of a valid line, in the current format."""
    try:
        line = json.loads(text)
        # The schema is slow, so it checks one line of each shape. marshal tells 1 from true.
        shape = marshal.dumps(_get_shape(line), _MARSHAL_VERSION)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise UserError(f"{path}, line {line_number}: not valid JSON: {cause}.") from error
    if shape not in _valid_shapes:
        check("prediction", line, f"{path}, line {line_number}")
        _valid_shapes.add(shape)
    return migrate("prediction", line, path)


def _get_shape(line: Any) -> Any:
    """Return `line` without the values that the schema constrains only by their type."""
    if not isinstance(line, dict):
        return line
    free_fields = ("id", "prediction", "labels", "confidence")
    return line | {name: _erase_values(line[name]) for name in free_fields if name in line}


def _erase_values(value: Any) -> Any:
    match value:
        case str() | int() | float():
            return type(value)()
        case list() if all(isinstance(item, str) for item in value):
            return []
        case dict():
            return {
                key: item if key == "failure" else _erase_values(item)
                for key, item in value.items()
            }
    return value
