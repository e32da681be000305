"""A problem as editable text, with a private-use character as each quantity's placeholder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from mwp_harness.expressions.printing import to_infix
from mwp_harness.problems.english import split_words
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.quantities import build_problem

_FIRST_PLACEHOLDER = 0xF0000
PLACEHOLDER_PATTERN = re.compile("([\U000f0000-\U000f0fff])")
_CHINESE_QUESTION = re.compile(r"多少|几|[?？]|=\s*[．。]?\s*$|求|\(\s*\)")
_CHARACTER_SEGMENTED_QUESTION = re.compile(f"多 少|{_CHINESE_QUESTION.pattern}")
_CLAUSE_ENDS = re.compile(r"[，,．。；;？?！!]\s*(?=[^\s，,．。；;？?！!])")
_SENTENCE_ENDS = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\b[A-Za-z])[.!?]\s+(?=\S)")
_ENGLISH_QUESTION = re.compile(r"(?i)\b(?:how|what|which|find|calculate)\b")


class EditableProblem(NamedTuple):
    text: str
    """English as prose; Chinese with spaces between its words."""
    spellings: Sequence[str]
    written: Sequence[str]
    """Each quantity's form in the raw text, such as `twelve` or `1,250`."""
    is_prose: bool
    is_character_segmented: bool = False

    @classmethod
    def from_problem(cls, problem: Problem, is_character_segmented: bool = False) -> Self:
        if problem.prose:
            first, *others = problem.prose
            text = first + "".join(make_placeholder(k) + piece for k, piece in enumerate(others))
            raw = re.fullmatch("(.{1,60}?)".join(map(re.escape, problem.prose)), problem.text)
            return cls(text, problem.spellings, raw.groups() if raw else problem.spellings, True)
        tokens = list(problem.tokens)
        for index, quantity in enumerate(problem.quantities):
            tokens[quantity.position] = make_placeholder(index)
        return cls(
            " ".join(tokens), problem.spellings, problem.spellings, False, is_character_segmented
        )

    @property
    def _question_pattern(self) -> re.Pattern[str]:
        if self.is_prose:
            return _ENGLISH_QUESTION
        return _CHARACTER_SEGMENTED_QUESTION if self.is_character_segmented else _CHINESE_QUESTION

    def find_last_sentence(self) -> int:
        """Return the offset of the last sentence or, in Chinese, of the last clause."""
        ends = (_SENTENCE_ENDS if self.is_prose else _CLAUSE_ENDS).finditer(self.text)
        return max((end.end() for end in ends), default=0)

    def find_question(self) -> int | None:
        """Return the offset of the question, or None if the text does not end with one."""
        start = self.find_last_sentence()
        match = self._question_pattern.search(self.text, start)
        if match is None:
            return None
        return match.start() if self.is_prose else start

    def contains_question(self) -> bool:
        return "?" in self.text if self.is_prose else bool(self._question_pattern.search(self.text))

    def to_problem(self, identifier: str) -> Problem:
        pieces = PLACEHOLDER_PATTERN.split(self.text.strip())
        order = [ord(placeholder) - _FIRST_PLACEHOLDER for placeholder in pieces[1::2]]
        pieces[1::2] = [self.written[index] for index in order]
        text = "".join(pieces)
        pieces[1::2] = [self.spellings[index] for index in order]
        if self.is_prose:
            return replace(
                build_problem(identifier, text, pieces, split_words), prose=tuple(pieces[::2])
            )
        text = re.sub(r" (?!(?<=[A-Za-z\d] )[A-Za-z\d])", "", text)
        return build_problem(identifier, text, pieces, str.split)

    def to_example(self, original: Example) -> Example:
        """Return `original` with this text. The gold is in numbers, since slots may have moved."""
        problem = self.to_problem(original.problem.id)
        equation = "" if original.tree is None else to_infix(original.tree, problem.fractions)
        return replace(original, problem=problem, equation=equation, solution="", oddities=())


def make_placeholder(index: int) -> str:
    return chr(_FIRST_PLACEHOLDER + index)
