"""Checks that a low score is not caused by the file. Each raises `UserError` with the cause."""

import re
from collections.abc import Mapping
from itertools import islice

from mwp_harness._base.errors import UserError
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.problems.example import Example
from mwp_harness.scoring.entries import PROSE
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.grading import answer_is_correct
from mwp_harness.scoring.matching import shift_id
from mwp_harness.scoring.predictions import Prediction, evaluate_prediction
from mwp_harness.scoring.score import Score

_SAMPLE_SIZE = 300
_MISDECODED_OPERATOR = re.compile(r"(?![×÷²³])[\xa1-\xff]{2}|[\d)][℅‾⊙∫]|[ㄗ\ue4e3]")
"""A double-byte character decoded as Windows-1252, or ×, ÷ or （ with GBK and Big5 confused."""
_SLOT = re.compile(r"(?i)(?<![a-z])n(?:umber)?(\d{1,9})")
_PROSE_CAUSE = (
    "It is prose, LaTeX or a program. To grade a language model's replies, name the field "
    "`reply`, or pass replies=True."
)
_CAUSES = {
    r"(?i)temp_|num_?\d|\bn_\d|\[num|<num|#\d|\b[a-w]\b": (
        "Quantities are named n0, n1, ... or number0, number1, ..."
    ),
    r"\S \S+ [-+*/^]$": "It is in postfix order. Write infix or prefix.",
    r"\d,\d": "Its decimal separator may be a comma. Write a point.",
    r"[\x80-\u052f]": "The file may be in another encoding. Save it as UTF-8.",
    r"": (
        "A prediction is a number, an infix expression, or prefix tokens. To grade the field as "
        "replies, add --field reply=prediction."
    ),
}


def check_encoding(expression: str, location: str) -> None:
    """Detect an operator, such as ×, that was decoded wrongly in an unparsable `expression`."""
    if _MISDECODED_OPERATOR.search(expression):
        raise UserError(
            f"{location}: not UTF-8, and its encoding may be GBK, Big5 or Windows-1252: "
            f"{expression[:60]!r}. Save the file as UTF-8."
        )


def check_parsable(
    score: Score, locations: Mapping[str, str], examples: Mapping[str, Example]
) -> None:
    """A few unparsable predictions are wrong answers. A majority indicates another notation."""
    answered = [row for row in score.rows if row.verdict != "missing"]
    unparsed = [row for row in answered if row.verdict in ("unparsable", "underdetermined")]
    for row in unparsed:
        check_encoding(_join_tokens(row.prediction), locations[row.id])
    if 2 * len(unparsed) <= len(answered):
        return
    first, text = unparsed[0], _join_tokens(unparsed[0].prediction)
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, text[-200:]))
    is_prose = PROSE.search(text[-200:])
    minimum_count = 5 if 2 * len(answered) > len(score.rows) else 20
    if is_prose or len(unparsed) >= minimum_count:
        try:
            evaluate_prediction(first.prediction, examples[first.id].problem)
        except ExpressionError as error:
            raise UserError(
                f"{locations[first.id]}: {text[:60]!r} cannot be parsed ({error}), like "
                f"{len(unparsed)} of the {len(answered)} predictions. "
                f"{_PROSE_CAUSE if is_prose else next(causes)}"
            ) from error


def check_slot_base(score: Score, source: str, examples: Mapping[str, Example]) -> None:
    """Detect slots that count from n1: none is n0, and more are correct if each is 1 lower."""
    rows: list[GradedPrediction] = []
    for row in score.rows:
        indices = list(map(int, _SLOT.findall(_join_tokens(row.prediction))))
        if 0 in indices:
            return
        if indices and len(rows) < _SAMPLE_SIZE:
            rows.append(row)
    correct_count = sum(row.correct for row in rows)
    shifted_count = sum(
        answer_is_correct(
            _SLOT.sub(lambda slot: f"n{int(slot[1]) - 1}", _join_tokens(row.prediction)),
            examples[row.id],
        )
        for row in rows
    )
    minimum_gain = 1 if any(row.verdict == "unknown_slot" for row in rows) else 3
    if shifted_count >= correct_count + minimum_gain:
        raise UserError(
            f"{source}: the slots appear to start at n1, but the first quantity is n0. Of "
            f"{len(rows)} predictions {correct_count} are correct, and {shifted_count} would be "
            "if each slot were 1 lower."
        )


def check_id_offset(score: Score, source: str, examples: Mapping[str, Example]) -> None:
    """Detect ids that are off by one, which name existing problems but the wrong ones."""
    rows = list(islice((row for row in score.rows if row.verdict != "missing"), _SAMPLE_SIZE))
    correct_count = sum(row.correct for row in rows)
    if 2 * correct_count >= len(rows):
        return
    for offset in (-1, 1):
        shifted = {shift_id(row.id, offset): row.prediction for row in rows}
        shifted_count = sum(
            answer_is_correct(prediction, examples[identifier])
            for identifier, prediction in shifted.items()
            if identifier in examples
        )
        is_gain = shifted_count >= 3 * correct_count + 3 and 10 * shifted_count >= len(rows)
        if is_gain and (shifted_count >= 8 or 2 * shifted_count > len(rows)):
            raise UserError(
                f"{source}: the ids look shifted by one. Of {len(rows)} answers {correct_count} "
                f"are correct, and {shifted_count} would be if each id were 1 "
                f"{'lower' if offset < 0 else 'higher'}. Correct the ids, or give each record its "
                "`question`."
            )


def _join_tokens(prediction: Prediction) -> str:
    return " ".join(prediction) if isinstance(prediction, list) else str(prediction)
