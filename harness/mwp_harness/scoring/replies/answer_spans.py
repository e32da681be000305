"""The spans of a reply that may contain its answer, from the highest priority to the lowest."""

import re
from collections import deque
from collections.abc import Iterator

from mwp_harness.scoring.numbers.formulas import Formula
from mwp_harness.scoring.predictions import Stated
from mwp_harness.scoring.replies.candidates import Passage
from mwp_harness.scoring.replies.preprocessing import ANSWER_MARKER, find_json_answer, remove_asides
from mwp_harness.scoring.replies.programs import run_program
from mwp_harness.scoring.replies.qualifiers import is_adjunct
from mwp_harness.scoring.replies.questions import Question

AnswerSpans = Iterator[tuple[str, Passage | Stated]]
"""Each span with the name of its rule. A `Stated` is final, and needs no selection."""

WINDOW_LENGTH = 3_000
"""The number of characters that are parsed after a marker, or at the end of a reply."""
UNMARKED_RULES = ("unmarked", "aside", "retraction")
_MAX_MARKER_COUNT = 20
_MAX_CORRECTION_OFFSET = 32
_NUMBER = r"(\d+(?:\.\d+)?)"
_PLAIN_NUMBER = re.compile(rf"\{{{_NUMBER}\}}(?!\\?%)|[ :：]*\$?{_NUMBER}[.。]? *(?:\n\n|\n?$)")
_BOX_CONTENT = re.compile(
    r"\s*(?:\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\}|[^\s{]+)(\\?%)?"
)
_ADJACENT_BOXES = re.compile(
    r"(?is)\\boxed(?:\}[\s$]+(?=\\boxed|$)|(?!\n\n|\. |[。不]|所以|\b(?:no|not|but|so)\b).)*+$"
)
_ALTERNATIVE = r"[\s$*,.，。(（]{0,6}(?:[Oo]r\b|[Mm]aybe|[Pp]erhaps|或|也可能)"
_BOX_ALTERNATIVE = re.compile(
    rf"(?:\\[)\]])?{_ALTERNATIVE}[^\d\n.。]{{0,20}}[\d./]+[^\n.。]{{0,12}}"
)
_STATEMENT = re.compile(  # the paragraph under a heading, or the rest of the sentence
    r"[ :：*]*\n\s*(?:.+\n?)+"
    r"|[\s:：*]*(?:=\s*\n\s*|.)*?"
    rf"(?:(?:[。?！？]|(?<!\\)!|．(?!\d)|\.(?=\s))(?!{_ALTERNATIVE})|\n|</answer>|$)"
)
_DERIVATION = re.compile(r"(?s)[ :：*]*\n(?:.*=.*[-+*/×÷x]|[^=]*[-+*/×÷x] ?\d.*=)")
_RETRACTION = re.compile(
    r"[Ww]ait[,:!.…]|Correction|[Tt]hat(?:'s| is) (?:wrong|incorrect|not r)"
    r"|(?:[Mm]y|made an?) (?:mistake|error)|不对|等等[，！]|等一下|更正|算错"
)
_WEAK_RETRACTION = re.compile(r"No,|Actually|Oops|[Ss]orry|I mean|抱歉|对不起")
_CONFIRMATION = re.compile(r"(?i)(?:\byes|\bcorrect|\bright|checks out|没错|正确|是对的)\W*$")
_HYPOTHETICAL = re.compile(r"(?i)(?:\bif\b|\bnote\b|wrong|incorrect|如果|若|错误)[^.。\n]{0,150}$")
_DENIED_MARKER = re.compile(r"(?i)(?:not|n['’]t) (?:think|believe) (?:that )?the (?:\w+ )?$")
_BOLD_NUMBER = re.compile(r"\*\*[^*\d]*\d[^*]*\*\*")


def find_answer_spans(text: str, program: str | None, question: Question) -> AnswerSpans:
    """Yield the spans lazily, so that a program runs only if no marker has an answer."""
    if (answer := find_json_answer(text)) is not None:
        yield "JSON", Stated((answer,)) if answer.isdecimal() else Passage(answer, question, True)
        return
    markers = deque(ANSWER_MARKER.finditer(text), _MAX_MARKER_COUNT)
    for marker in reversed(markers):
        before = text[max(0, marker.start() - 200) : marker.start()]
        if marker is markers[0] or marker["box"] or not _HYPOTHETICAL.search(before):
            yield from _find_marker_spans(marker, before, question)
    if program:
        output = run_program(program)
        yield "program", output if isinstance(output, Stated) else Passage(output, question, False)
        yield "program", Stated((), failure="program_failed")
    yield "unmarked", Passage(_get_closing_lines(text), question, False)
    yield "aside", Passage(text[-WINDOW_LENGTH:], question, False)


def _find_marker_spans(marker: re.Match[str], before: str, question: Question) -> AnswerSpans:
    after = marker.string[marker.end() : marker.end() + WINDOW_LENGTH]
    if correction := _find_correction(marker, after, question):
        yield "retraction", correction
    if marker["box"]:
        yield from _find_box_spans(marker, before, after, question)
    elif _DENIED_MARKER.search(before[-40:]):
        return
    elif number := _PLAIN_NUMBER.match(after):  # a fast path for the commonest case
        yield "mark", Stated((number[1] or number[2],))
    elif statement := _STATEMENT.match(after):
        passage = Passage(remove_asides(statement[0]), question, True)
        restates_problem = (
            re.match(r"\W*[^\W\d]", after)
            and all(map(passage.is_input, passage.candidates))
            and (passage.candidates or not passage.rejected)
        )
        # The marker is only a heading if a derivation or the given numbers follow, and then more.
        is_heading = restates_problem or _DERIVATION.match(statement[0])
        if not (is_heading and re.search(r"\d", remove_asides(after[statement.end() :]))):
            yield "mark", passage
            if passage.rejected:  # Only what follows a denial can replace it.
                yield "unmarked", Passage(_get_closing_lines(after), question, False)
                yield "mark", Stated(())


def _find_box_spans(
    marker: re.Match[str], before: str, after: str, question: Question
) -> AnswerSpans:
    if not (box := _BOX_CONTENT.match(after)):
        return
    previous_boxes = _ADJACENT_BOXES.search(before) if "boxed" in before else None
    alternative = _BOX_ALTERNATIVE.match(after, box.end())
    if not (previous_boxes or alternative) and (number := _PLAIN_NUMBER.match(after)):
        yield "box", Stated((number[1] or number[2],))
    parts = (previous_boxes, marker, box, alternative)
    passage = Passage("".join(part[0] for part in parts if part), question, True)
    yield "box", passage
    if re.search(r"\d", passage.text):  # The box has a bound or a formula, and no value.
        yield "box", Stated(())


def _find_correction(marker: re.Match[str], after: str, question: Question) -> Passage | None:
    """Return the text after a retraction of the marked answer, if it states a new answer."""
    strong_cue = _RETRACTION.search(after)
    if not (cue := strong_cue or _WEAK_RETRACTION.search(after)):
        return None
    rest = marker.string[marker.end() + cue.end() :]
    passage = Passage(_get_closing_lines(rest), question, False)
    if strong_cue:
        return None if _CONFIRMATION.search(rest[-30:]) else passage
    # An apology or a clarification retracts nothing by itself: a new answer must follow it.
    marked_words = re.findall(r"[^\W\d]+", after[: cue.start()])[:2]
    has_calculation = any(map(passage.is_result, passage.candidates))

    def is_new_answer(candidate: Formula) -> bool:
        if is_adjunct(passage.text, candidate.start) or passage.is_input_with_unit(candidate):
            return False
        if candidate.start > _MAX_CORRECTION_OFFSET and not has_calculation:
            return False
        unit = candidate.unit
        return not unit or unit in marked_words or passage.has_target_unit(candidate)

    passage.candidates = list(filter(is_new_answer, passage.candidates))
    return passage


def _get_closing_lines(text: str) -> str:
    """Return `text` from its last two calculations or its last bold number, without asides."""
    lines = remove_asides(text[-WINDOW_LENGTH:]).split("\n")
    calculation_indices = [i for i, line in enumerate(lines) if "=" in line]
    bold_indices = [i for i, line in enumerate(lines) if "**" in line and _BOLD_NUMBER.search(line)]
    start = min((calculation_indices[-2:] or [len(lines) - 8]) + bold_indices[-1:])
    return "\n".join(lines[max(0, start) :])
