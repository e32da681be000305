"""Parsing a file of predictions or replies into entries, whatever its format."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from mwp_harness._base.cells import Exact, parse_list_cell
from mwp_harness._base.errors import UserError
from mwp_harness._base.records import InputRecord, normalize_name
from mwp_harness._base.text import MAX_RECORD_CHARACTERS, build_record_size_error
from mwp_harness.expressions.parsing import is_parsable
from mwp_harness.scoring.numbers.values import parse_values
from mwp_harness.scoring.predictions import is_stated_json, prediction_from_json
from mwp_harness.scoring.replies.formats._completions import (
    Completion,
    join_text_parts,
    parse_completions,
)
from mwp_harness.scoring.roles import FIELD_ADVICE, RoleResolver, RoleValues

PROSE = re.compile(
    r"(?i)\\[a-z]{3}|####|答|answer\W|\bdef |print\(|[\u3400-\u9fff]{4}"
    r"|[a-z]{3,} [a-z]{2,} [a-z]{2,}|[a-z]{2} (?:is|are|has) "
)
"""Matches a sentence, LaTeX or a program."""
_QUESTION_KEYS = ("question", "problem", "text", "doc")
_TOKEN_TYPES = {str, Exact, int, float}
_USER_ROLES = ("user", "human")
_ACCOUNTING_NEGATIVE = re.compile(r"[$£€]?\([$£€]?\d[\d.,]*\)")
_DECISIVE_LEAD = 100
"""A column is classified as soon as prose or expressions lead by this many cells."""


class Entry(NamedTuple):
    """What one record says: which problem it is for, and the system's output."""

    location: str
    id: object
    outputs: Sequence[object]
    """One prediction, or at least one `Completion`."""
    question: str | None = None
    prompt: str | None = None
    """A longer text, which may contain the question."""
    output_fields: Sequence[str] = ()
    """See `RoleValues`."""


def read_entries(path: Path, fields: Mapping[str, str], in_order: bool = False) -> Iterator[Entry]:
    """Yield an entry for each record of `path`. Raise `UserError` for an invalid file.

    `fields` maps roles to field names or JMESPaths; an empty one hides that role. With
    `in_order`, a record needs no id or question, and may be a plain line.
    """
    records = RoleResolver(fields, in_order).read_file(path)
    buffered, has_replies = _classify_outputs(records)
    for roles in chain(buffered, records):
        record, question = roles.record, _extract_question(roles.question)
        is_reply = has_replies or roles.output_role == "declared_reply"
        size = (
            len(str(roles.id)) + len(question or "") + (0 if is_reply else len(str(roles.output)))
        )
        if size >= MAX_RECORD_CHARACTERS:
            raise build_record_size_error(record.location, MAX_RECORD_CHARACTERS)
        output = _unpack_output(roles)
        outputs: Sequence[object]
        if is_reply:
            outputs = parse_replies(output, record.location, roles.finish_reason)
        else:
            outputs = [_parse_prediction(output, record)]
        prompt = roles.prompts and "\n".join(filter(None, map(_extract_prompt, roles.prompts)))
        yield Entry(
            record.location, roles.id, outputs, question, prompt or None, roles.output_fields
        )


def parse_replies(value: object, location: str, finish_reason: object = None) -> list[Completion]:
    """Return the replies in `value`. `finish_reason` is one reason, or a list with one for each."""
    reasons = (finish_reason and parse_list_cell(finish_reason)) or None
    try:
        if isinstance(reasons, list) and isinstance(value, list) and len(value) == len(reasons):
            return list(chain.from_iterable(map(parse_completions, value, reasons)))
        return parse_completions(value, finish_reason)
    except ValueError as error:
        raise UserError(f"{location}: {error}.{FIELD_ADVICE}") from error


def _classify_outputs(records: Iterator[RoleValues]) -> tuple[list[RoleValues], bool]:
    """Return the records that were consumed, and whether the output column holds replies.

    The content decides where it is prose, or has notation that only a solver writes. Otherwise
    the field's name decides.
    """
    consumed: list[RoleValues] = []
    kinds: Counter[str] = Counter()
    for roles in records:
        consumed.append(roles)
        if roles.output_role == "declared_reply":
            return consumed, True
        kinds[_classify_cell(_unpack_output(roles))] += 1
        if abs(kinds["prose"] - kinds["infix"] - kinds["symbolic"]) >= _DECISIVE_LEAD:
            break
    if kinds["prose"] > kinds["infix"] + kinds["symbolic"]:
        return consumed, True
    is_named_reply = any(roles.output_role == "reply" for roles in consumed)
    return consumed, is_named_reply and kinds["symbolic"] <= kinds["prose"] + kinds["value"]


def _classify_cell(cell: object) -> str:
    """Return "value", "infix", "symbolic" (prefix, or with slots), "prose" or "unknown"."""
    if isinstance(cell, list) and cell:
        if all(isinstance(token, str) for token in cell) and len(cell) > 1 and is_parsable(cell):
            return "symbolic"
        cell = cell[0]
    if not isinstance(cell, str) or not cell:
        return "unknown"
    if isinstance(cell, Exact) or cell.isdecimal():
        return "value"
    starts_with_operator = re.match(r"[-+*/^=;] \S+ ", cell)
    if not starts_with_operator and parse_values(cell):
        return "value"
    if is_parsable(cell):
        return "symbolic" if starts_with_operator or re.search(r"(?i)n\d|number", cell) else "infix"
    has_number = re.search(r"\d", cell)
    return "prose" if has_number and not starts_with_operator and PROSE.search(cell) else "unknown"


def _unpack_output(roles: RoleValues) -> Any:
    """A table has no nested values, so a list is stored in its cell as text."""
    return parse_list_cell(roles.output) if roles.record.number_format else roles.output


def _parse_prediction(value: Any, record: InputRecord) -> object:
    value = parse_list_cell(value.strip()) if isinstance(value, str) else value
    if isinstance(value, str):
        if record.number_format and _ACCOUNTING_NEGATIVE.fullmatch(value):
            raise UserError(
                f"{record.location}: {value!r} may be a negative number. Put a minus sign before "
                "it, or remove the parentheses."
            )
        return normalize_expression(value, record)
    if isinstance(value, list) and _TOKEN_TYPES.issuperset(map(type, value)):
        return value
    if value is None or is_stated_json(value):
        return prediction_from_json(value)
    return repr(value)[:100]  # graded as unparsable


def normalize_expression(cell: str, record: InputRecord) -> str:
    """Apply the table's decimal separator to `cell`, unless its commas separate equations."""
    if "," in cell and record.number_format and is_parsable(cell):
        return cell
    return record.normalize_cell(cell)


def _extract_question(value: object) -> str | None:
    if isinstance(value, dict):
        texts = {normalize_name(key): text for key, text in value.items() if isinstance(text, str)}
        question = next((texts[key] for key in _QUESTION_KEYS if key in texts), None)
        return question and f"{texts.get('body', '')} {question}".strip()
    return value if isinstance(value, str) and value.strip() else None


def _extract_prompt(value: Any) -> str | None:
    """Of a conversation, return the user's last turn, since the earlier ones are examples."""
    turns = parse_list_cell(value)
    if isinstance(turns, list):
        user_turns = [
            turn.get("content") or turn.get("prompt") or turn.get("parts")
            for turn in turns
            if isinstance(turn, dict) and str(turn.get("role") or "user").lower() in _USER_ROLES
        ]
        value = (user_turns or turns or [None])[-1]
    if isinstance(value, list):
        return join_text_parts(value)
    return value if isinstance(value, str) else None
