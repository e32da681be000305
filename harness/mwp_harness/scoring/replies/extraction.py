"""The answer extractor: preprocessing, candidates, selection. It never sees the gold."""

from dataclasses import replace

from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.numbers.formulas import Formula
from mwp_harness.scoring.numbers.locales import normalize_separators
from mwp_harness.scoring.numbers.notation import normalize_notation
from mwp_harness.scoring.predictions import Prediction, Stated
from mwp_harness.scoring.replies.answer_spans import (
    UNMARKED_RULES,
    WINDOW_LENGTH,
    find_answer_spans,
)
from mwp_harness.scoring.replies.candidates import Passage
from mwp_harness.scoring.replies.equations import attach_equation, find_unsolved_equation
from mwp_harness.scoring.replies.formats._completions import Completion
from mwp_harness.scoring.replies.lists import build_stated_answer
from mwp_harness.scoring.replies.preprocessing import extract_answer_section, starts_new_question
from mwp_harness.scoring.replies.programs import split_program
from mwp_harness.scoring.replies.questions import Question
from mwp_harness.scoring.replies.selection import select_answer

EXTRACTOR_VERSION = 3
"""The version of `extract_answer`. Any change that can alter its result increments it."""


def extract_answer(
    reply: str, problem: Problem | None = None, equations: bool = True
) -> Prediction:
    """Return the final answer that `reply` states, or the result of the program it ends in.

    `problem` distinguishes the answer from quantities that the reply repeats. With `equations`,
    the reply's equation is attached to an answer that it agrees with.
    """
    return extract_with_rules(reply, problem, equations)[0]


def extract_from_completion(
    completion: Completion, problem: Problem, *, equations: bool, grade_truncated: bool = False
) -> tuple[Prediction, str]:
    """Return `extract_with_rules` of the completion, or the failure `cut` if truncated."""
    text = completion.text or ""
    # A base model that continues with a new question had finished its answer before truncation.
    if completion.is_truncated and not (grade_truncated or starts_new_question(text, problem.text)):
        return Stated((), failure="cut"), "finish_reason"
    return extract_with_rules(text, problem, equations)


def extract_with_rules(
    reply: str, problem: Problem | None, equations: bool
) -> tuple[Prediction, str]:
    """Return `extract_answer`, and the names of the rules that selected the answer."""
    if not reply.strip():
        return None, "empty"
    question = Question(problem)
    text, program = split_program(extract_answer_section(reply, question.text))
    text = normalize_separators(text, question.text)
    for rule, span in find_answer_spans(text, program, question):
        priorities: list[str] = []
        if isinstance(span, Stated):
            stated = span
        elif rule == "unmarked" and (equation := find_unsolved_equation(span)):
            return equation, "equation"
        elif span.candidates:
            answer, priorities = select_answer(span)
            stated = (
                Stated(()) if _is_withdrawn(span, answer) else build_stated_answer(span, answer)
            )
        else:
            continue
        if rule in UNMARKED_RULES:
            stated = replace(stated, unmarked=True)
        if equations:
            stated = attach_equation(stated, normalize_notation(text[-WINDOW_LENGTH:]))
        return stated, ", ".join(dict.fromkeys([rule, *priorities]))
    return Stated((), unmarked=True), "no number"


def _is_withdrawn(passage: Passage, answer: Formula) -> bool:
    """Return True if the passage ends by denying the value of `answer`, or making it a bound."""
    if not passage.rejected:
        return False
    last = passage.rejected[-1]
    return last.start > passage.candidates[-1].start and last.value == answer.value
