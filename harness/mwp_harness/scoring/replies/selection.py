"""Step 3: selecting the answer among a passage's candidates, by a table of priorities."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import groupby, pairwise

from mwp_harness.scoring.numbers.formulas import Formula
from mwp_harness.scoring.numbers.notation import BOLD, BOX
from mwp_harness.scoring.replies.candidates import Passage
from mwp_harness.scoring.replies.qualifiers import is_adjunct, is_subordinate

Candidates = list[Formula]
_NO_WORDS = re.compile(r"(?i)(?:[\W\d]|about|approximately|大?约)*")
_CONCLUSION_CUE = re.compile(
    r"所以|因此|综上|总之|故|(?i:\b(?:therefore|thus|hence|in (?:conclusion|summary))\b)"
    r"|\bSo\b|, so (?!that|far)"
    r"|\bround(?:s|ed|ing)? (?:up|down|to)|取整|四舍五入"
)
_CLAUSE_END = re.compile(r"[,;](?! +(?:or|which|that is|[即也]))| (?:and|but|while) ")
_LIST_SEPARATOR = re.compile(r"[,;]?\s*(?:and|和)? *")


def _prefer_box(passage: Passage, candidates: Candidates) -> Candidates:
    boxes = passage.find_spans(BOX) if passage.is_marked else []
    return boxes[-1] if boxes else []


def _prefer_adjacent_to_marker(passage: Passage, candidates: Candidates) -> Candidates:
    """Prefer the number after the marker, unless it starts a sentence or a derivation."""
    first, *rest = candidates
    if not passage.is_marked or not _NO_WORDS.fullmatch(passage.text, 0, first.start):
        return []
    may_be_subject = not first.unit.isascii() or any(map(passage.has_target_unit, rest))
    is_subject = first.unit and may_be_subject and passage.is_input(first)
    starts_derivation = first.equation and any(candidate.equation for candidate in rest)
    return [] if is_subject or starts_derivation else [first]


def _prefer_bold(passage: Passage, candidates: Candidates) -> Candidates:
    """Prefer the last bold span, unless it is given or a later calculation uses it."""
    spans = passage.find_spans(BOLD)
    span = [c for c in spans[-1] if c in candidates and not passage.is_input(c)] if spans else []
    if not span:
        return []
    later = " ".join(f.equation or "" for f in passage.formulas if f.start > span[-1].end)
    return [c for c in span if c.sides[-1] not in re.findall(r"[\d.]+", later)]


def _prefer_outside_enumeration(passage: Passage, candidates: Candidates) -> Candidates:
    """Drop a list of three or more numbers, which enumerates what the answer counts."""
    if passage.question.may_have_several_answers:
        return []
    runs = [candidates[:1]]
    for candidate in candidates[1:]:
        if not _LIST_SEPARATOR.fullmatch(passage.text, runs[-1][-1].end, candidate.start):
            runs.append([])
        runs[-1].append(candidate)
    return [candidate for run in runs if len(run) < 3 for candidate in run]


def _prefer_conclusion(passage: Passage, candidates: Candidates) -> Candidates:
    """Prefer the last sentence that has a word such as "so", or that echoes the question.

    It overrides an earlier calculation, even with a number that the problem also has.
    """
    results = list(filter(passage.is_result, candidates))
    sentences = [(span, list(group)) for span, group in groupby(candidates, passage.find_sentence)]
    echo: Candidates = []
    for (start, end), group in reversed(sentences):
        sentence = passage.text[start:end]
        cues = list(_CONCLUSION_CUE.finditer(passage.text, start, end))
        if not (answers := _remove_restatements(passage, group, sentence)):
            continue
        if cues:
            answers = [c for c in answers if c.start > cues[-1].start()] or answers
            if not echo:
                return answers
            # After a conclusion that confirms the calculation, other numbers only explain it.
            opens_with_cue = not passage.text[start : cues[0].start()].strip()
            is_confirmed = opens_with_cue and results[-1].value in [a.value for a in answers]
            return answers if is_confirmed and passage.question.is_echoed_by(sentence) else echo
        has_other_unit = all(
            answer.unit and not passage.has_target_unit(answer) for answer in answers
        ) and any(map(passage.has_target_unit, candidates))
        if not echo and not has_other_unit and passage.question.is_echoed_by(sentence):
            echo = answers
        if not results or any(c.equation or passage.is_result(c) for c in group):
            break
    return echo


def _remove_restatements(passage: Passage, candidates: Candidates, sentence: str) -> Candidates:
    """Return the `candidates` of `sentence` that do not merely repeat the problem's facts."""
    question = passage.question

    def is_restatement(candidate: Formula) -> bool:
        if not passage.is_input(candidate):
            return _repeats_operand(passage, candidate)
        if is_adjunct(passage.text, candidate.start) or question.contains_sentence(sentence):
            return True
        if not passage.is_input_with_unit(candidate):
            return False
        is_explicit = _CONCLUSION_CUE.search(sentence) or question.is_echoed_by(sentence, 2 / 3)
        return not (is_explicit and passage.has_target_unit(candidate))

    answers = [candidate for candidate in candidates if not is_restatement(candidate)]
    if len(answers) == 1:
        return answers
    return [c for c in answers if not is_subordinate(passage.text, c.start)] or answers


def _prefer_last_calculation(passage: Passage, candidates: Candidates) -> Candidates:
    """Prefer its result, unless the text continues to a new number by rounding or converting."""
    if not (results := list(filter(passage.is_result, candidates))):
        return []
    result = results[-1]
    later = candidates[candidates.index(result) + 1 :]
    repeats = [c for c in later if c.value == result.value]
    new = [
        c
        for c in later
        if c.value != result.value and not passage.is_input(c) and not _repeats_operand(passage, c)
    ]
    last_mention = repeats[-1] if repeats else result
    if any(map(passage.has_target_unit, new)) and not any(map(passage.has_target_unit, repeats)):
        return new
    if new and (
        not repeats or passage.find_sentence(last_mention) != passage.find_sentence(new[-1])
    ):
        return [c for c in new if c.start > last_mention.start]
    return [last_mention]


def _repeats_operand(passage: Passage, candidate: Formula) -> bool:
    """Recognize an input when there is no question: the 3 of `5*3 = 15 hours in 3 weeks`."""
    if passage.question.text or passage.is_result(candidate):
        return False
    if not is_adjunct(passage.text, candidate.start):
        return False
    operands = " ".join(side for formula in passage.formulas for side in formula.sides[:-1])
    return candidate.sides[-1] in re.findall(r"[\d.]+", operands)


def _prefer_question_wording(passage: Passage, candidates: Candidates) -> Candidates:
    """Within one sentence, prefer the clause that shares the most words with the question."""
    start, end = passage.find_sentence(candidates[-1])
    if candidates[0].start < start:
        return []
    offsets = [start, *(m.end() for m in _CLAUSE_END.finditer(passage.text, start, end)), end]
    clauses = [passage.text[left:right] for left, right in pairwise(offsets)]
    overlaps = list(map(passage.question.count_shared_words, clauses))
    scores = [overlaps[bisect_right(offsets, candidate.start) - 1] for candidate in candidates]
    best_score = max(scores)
    return [c for c, score in zip(candidates, scores, strict=True) if score == best_score]


def _prefer_calculated(passage: Passage, candidates: Candidates) -> Candidates:
    """Prefer a number that repeats the last result."""
    results = list(filter(passage.is_result, passage.candidates))
    return [c for c in candidates if c.value == results[-1].value] if results else []


def _prefer_non_input(passage: Passage, candidates: Candidates) -> Candidates:
    return [candidate for candidate in candidates if not passage.is_input(candidate)]


def _prefer_target_unit(passage: Passage, candidates: Candidates) -> Candidates:
    return list(filter(passage.has_target_unit, candidates))


def _prefer_main_clause(passage: Passage, candidates: Candidates) -> Candidates:
    last_start, _ = passage.find_sentence(candidates[-1])
    return [
        c for c in candidates if c.start >= last_start and not is_adjunct(passage.text, c.start)
    ]


PRIORITIES: dict[str, Callable[[Passage, Candidates], Candidates]] = {
    "box": _prefer_box,
    "right after the mark": _prefer_adjacent_to_marker,
    "bold": _prefer_bold,
    "not enumerated": _prefer_outside_enumeration,
    "conclusion": _prefer_conclusion,
    "last calculation": _prefer_last_calculation,
    "not given": _prefer_non_input,
    "asked unit": _prefer_target_unit,
    "question's wording": _prefer_question_wording,
    "calculated": _prefer_calculated,
    "main clause": _prefer_main_clause,
    "last": lambda passage, candidates: candidates[-1:],
}
"""From highest to lowest. Each filters the candidates, unless it would leave none."""


def select_answer(passage: Passage) -> tuple[Formula, list[str]]:
    """Return the answer, and the names of the priorities that narrowed the candidates."""
    candidates, applied = passage.candidates, []
    for name, prefer in PRIORITIES.items():
        if len(candidates) == 1:
            break
        if 0 < len(preferred := prefer(passage, candidates)) < len(candidates):
            candidates = preferred
            applied.append(name)
    return candidates[0], applied
