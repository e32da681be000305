"""Grading one reply against one gold answer, without a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.gold import parse_gold
from mwp_harness.scoring.grading import Outcome, grade_answer
from mwp_harness.scoring.predictions import Prediction
from mwp_harness.scoring.replies.extraction import extract_from_completion
from mwp_harness.scoring.replies.formats._completions import parse_completions

Gold = str | int | float | Fraction | Decimal


@dataclass(frozen=True, slots=True)
class ReplyVerdict:
    """The result of `grade_reply`. Its truth value is `correct`."""

    reason: Outcome
    """`correct`, or the reason for the failure, such as `wrong_value`."""
    prediction: Prediction
    """The answer that was extracted from the reply."""

    @property
    def correct(self) -> bool:
        return self.reason == "correct"

    def __bool__(self) -> bool:
        return self.correct


def grade_reply(
    reply: str | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None,
    gold: Gold | Sequence[Gold],
    question: str | None = None,
) -> ReplyVerdict:
    """Grade `reply` against `gold`, as `mwp score` does.

    `reply` is a text, a chat message, a conversation or a server's response. `gold` is a number,
    a text such as `$1,250`, a worked solution that ends in `#### 1250`, or a list of answers.
    `question`, the problem's text, distinguishes the answer from numbers that the reply repeats.

    Raises UserError if `gold` cannot be parsed, or if `reply` is not exactly one reply.
    """
    if not isinstance(question, str | None):
        raise UserError(f"question must be a string or None, not {question!r:.60}.")
    question = question or ""
    try:
        answers = parse_gold(gold, question)
    except ValueError as error:
        raise UserError(f"gold: {error}") from None
    try:
        completions = parse_completions(_select_final_turn(reply))
    except ValueError as error:
        raise UserError(f"reply: {error}.") from None
    if len(completions) > 1:
        raise UserError(f"reply contains {len(completions)} replies. Grade each with its own call.")
    problem = Problem("", question, tokens=(), quantities=())  # Most replies need no tokens.
    prediction, _ = extract_from_completion(completions[0], problem, equations=False)
    return ReplyVerdict(grade_answer(prediction, Example(problem, "", answers)), prediction)


def _select_final_turn(reply: object) -> object:
    """Return the last message of a conversation, which may have tool turns and no user turn."""
    if hasattr(reply, "model_dump"):  # an object of a provider's SDK
        return reply.model_dump()
    messages = reply if isinstance(reply, list | tuple) else ()
    if messages and all(isinstance(message, Mapping) and "role" in message for message in messages):
        return messages[-1] if messages[-1]["role"] in ("assistant", "model") else None
    return reply
