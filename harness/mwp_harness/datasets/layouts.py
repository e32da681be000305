"""Converting one record of a data set, in any of the common layouts, to an `Example`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mwp_harness._base.cells import parse_list_cell, split_worked_solution
from mwp_harness._base.errors import UserError
from mwp_harness._base.records import InputRecord
from mwp_harness.datasets.raw import join_fractions
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.problems.english import from_placeholders, has_placeholders
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE, ENGLISH, Language
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.quantities import Segmenter, from_segmented
from mwp_harness.scoring.entries import normalize_expression
from mwp_harness.scoring.gold import parse_gold
from mwp_harness.scoring.grading import is_gold_correct

MAX_TEXT_CHARACTERS = 2_000
TEXT_FIELDS = (
    *("text", "question", "problem"),
    *("segmented_text", "original_text", "squestion", "input"),
)
ANSWER_FIELDS = (
    *("answer", "ans", "answers", "lsolutions"),
    *("golden", "gold", "target", "answer_number"),
)
_EQUATION_FIELDS = ("equation", "expression", "equations", "lequations")
_BODY_FIELDS = ("body", "context", "passage")
_QUESTION_FIELDS = ("question", "ques", "ques_statement")
_KNOWN_FIELDS = {
    *(*TEXT_FIELDS, *ANSWER_FIELDS, *_EQUATION_FIELDS, *_BODY_FIELDS, *_QUESTION_FIELDS),
    *("id", "numbers", "type", "grade", "solution"),
    *("raw_text", "group_nums", "variation type"),  # redundant fields of published files
    *("version", "tokens", "quantities", "prefix", "template", "tree_size", "flags"),  # an export
}
_MASKED_NUMBER = re.compile(r"temp_[a-z](?![a-z])")
"""How Graph2Tree's processed records replace a quantity."""


def build_example(
    record: InputRecord, identifier: str, language: Language, segmenter: Segmenter
) -> Example:
    """Return the example of `record`. Raise `UserError` if its text or its answer is invalid."""
    problem = _build_problem(record, identifier, language, segmenter)
    kind, grade = (str(record.get_field([name]) or "").strip() for name in ("type", "grade"))
    with_answers = partial(
        Example,
        problem,
        _extract_equation(record),
        kind=kind or None,
        template_by_value=True,
        tags=(("grade", grade),) if grade else (),
        solution=_extract_solution(record),
    )
    gold = record.get_field(ANSWER_FIELDS)
    if gold == [] and "flags" in record.fields:  # an export of a published record with no answer
        return with_answers(())
    try:
        return with_answers(parse_gold(gold, problem.text, record.normalize_cell))
    except ValueError as error:
        # `100-15` is a difference, not a range, if the record's equation has that value.
        with suppress(ValueError):
            answers = parse_gold(gold, problem.text, record.normalize_cell, is_expression=True)
            if is_gold_correct(example := with_answers(answers)):
                return example
        raise UserError(f"{record.location}: {error}") from error


def extract_text(record: InputRecord) -> str:
    """Return the problem's full text: the body, then the question unless it includes the body."""
    text = _get_string(record, [_find_text_field(record)])
    if not text:
        raise UserError(f"{record.location}: the text is empty.")
    body, question = _get_string(record, _BODY_FIELDS), _get_string(record, _QUESTION_FIELDS)
    # A table that has the full text repeats its parts with small differences.
    if not (body and record.fields.keys() & _QUESTION_FIELDS[1:]):
        if not _contains_text(text, body):
            text = f"{body} {text}"
        if not _contains_text(text, question):
            text = question if _contains_text(question, text) else f"{text} {question}"
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UserError(
            f"{record.location}: a text past the limit of {MAX_TEXT_CHARACTERS} characters."
        )
    return text


def list_unread_fields(record: InputRecord) -> list[str]:
    """Return the names of the non-empty fields that `build_example` ignores."""
    fields = record.fields
    unread = [name for name, value in fields.items() if name not in _KNOWN_FIELDS and value]
    for synonyms in (TEXT_FIELDS[:3], _BODY_FIELDS):
        for name in [name for name in synonyms if fields.get(name)][1:]:
            if not _contains_text(extract_text(record), str(fields[name])):
                unread.append(name)
    if fields.get("input") and not fields.keys().isdisjoint(TEXT_FIELDS[:-1]):
        unread.append("input")
    for names in (ANSWER_FIELDS, _EQUATION_FIELDS):
        unread += [name for name in names if name in fields][1:]
    if fields.get("numbers") and not has_placeholders(extract_text(record)):
        unread.append("numbers")
    return unread


def list_optional_parts(record: InputRecord) -> set[str]:
    """Return which of "body" and "equation" the record has."""
    parts = {"body": _BODY_FIELDS, "equation": _EQUATION_FIELDS}
    return {part for part, names in parts.items() if any(map(record.fields.get, names))}


def _find_text_field(record: InputRecord) -> str:
    """Return the name of the first text field whose numbers are not masked."""
    for name in TEXT_FIELDS:
        if name in record.fields and not _MASKED_NUMBER.search(str(record.fields[name])):
            return name
    raise UserError(
        f"{record.location}: the text has placeholders such as temp_a instead of numbers. Add "
        "`original_text`, or write number0, number1, ... with their values under `numbers`."
    )


def _build_problem(
    record: InputRecord, identifier: str, language: Language, segmenter: Segmenter
) -> Problem:
    text, numbers = _extract_text_and_numbers(record, language)
    if numbers is not None:
        try:
            problem = from_placeholders(identifier, text, numbers)
        except (ValueError, ExpressionError) as error:
            raise UserError(f"{record.location}: {error}.") from error
        return problem if language is ENGLISH else replace(problem, prose=())
    original_text = _get_string(record, ["original_text"])
    if language is CHINESE and original_text and text == _get_string(record, ["segmented_text"]):
        return from_segmented(identifier, original_text, join_fractions(text))  # Math23K's layout
    return language.read(identifier, text, segmenter)


def _extract_text_and_numbers(
    record: InputRecord, language: Language
) -> tuple[str, list[str] | None]:
    text, numbers = extract_text(record), record.get_field(["numbers"])
    is_tokenized = language is ENGLISH and record.fields.get("tokens") == text.split()
    if "quantities" in record.fields and (
        is_tokenized or has_placeholders(_extract_equation(record))
    ):
        return _extract_exported_quantities(record)
    if not has_placeholders(text):
        return text, None
    if numbers is None:
        raise UserError(
            f"{record.location}: the text has number0, but the record has no 'numbers'."
        )
    if isinstance(numbers, list):
        return text, list(map(str, numbers))
    cells = re.split(r",?\s+|;", str(numbers).strip("[] "))
    return text, [record.normalize_cell(cell) for cell in cells if cell]


def _extract_exported_quantities(record: InputRecord) -> tuple[str, list[str]]:
    """An export's equation indexes its listed quantities, which its text alone may not yield."""
    try:
        tokens, quantities = list(record.fields["tokens"]), record.fields["quantities"]
        for index, quantity in enumerate(quantities):
            tokens[int(quantity["position"])] = f"number{index}"
        return " ".join(tokens), [str(quantity["spelling"]) for quantity in quantities]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(
            f"{record.location}: 'tokens' and 'quantities' are not in the format of `mwp export`."
        ) from error


def _extract_equation(record: InputRecord) -> str:
    value = parse_list_cell(record.get_field(_EQUATION_FIELDS))
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        is_system = all("=" in part and part != "=" for part in value)
        return (";" if is_system else " ").join(value)
    return normalize_expression(_get_string(record, _EQUATION_FIELDS), record)


def _extract_solution(record: InputRecord) -> str:
    """Return the steps of the worked solution, which may be in the answer's field."""
    value = record.get_field(["solution", *ANSWER_FIELDS])
    if not isinstance(value, str):
        return ""
    steps, remainder = split_worked_solution(value)
    is_unmarked = "solution" in record.fields and remainder == value.strip()
    return remainder if is_unmarked else steps


def _contains_text(text: str, part: str) -> bool:
    return "".join(part.casefold().split()) in "".join(text.casefold().split())


def _get_string(record: InputRecord, names: Sequence[str]) -> str:
    value = record.get_field(names)
    if value is not None and not isinstance(value, str):
        raise UserError(f"{record.location}: a text must be a string, not {value!r:.40}.")
    return (value or "").strip()
