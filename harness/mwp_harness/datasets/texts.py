"""A user's file of problems that have no answers."""

from pathlib import Path

from mwp_harness._base.cells import parse_id
from mwp_harness._base.errors import UserError
from mwp_harness._base.readers import read_input_records
from mwp_harness.datasets.layouts import TEXT_FIELDS, extract_text
from mwp_harness.problems.english import has_placeholders


def read_problem_texts(path: Path) -> list[tuple[str, str]]:
    """Return the id and text of each problem in `path`. The default id is its position, from 1.

    Raises `UserError` if the file has no problem, or a record has no text with its numbers.
    """
    problems: list[tuple[str, str]] = []
    for record in read_input_records(path, [TEXT_FIELDS], default_names=("text",)):
        if all(value == "" for value in record.fields.values()):
            continue
        record.require_fields([TEXT_FIELDS])
        text, identifier = extract_text(record), record.get_field(["id"])
        if has_placeholders(text):
            raise UserError(f"{record.location}: the text has number0; expected the number itself.")
        identifier = len(problems) + 1 if identifier in (None, "") else identifier
        problems.append((parse_id(identifier, record.location), text))
    if not problems:
        raise UserError(f"{path} contains no problems.")
    return problems
