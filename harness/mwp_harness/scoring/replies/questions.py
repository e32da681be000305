"""What a problem's text says about its answer: the unit, and which numbers are only repeated."""

import re
from fractions import Fraction
from functools import cached_property

from mwp_harness.problems.languages import detect_text_language
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.numbers.spellings import normalize_numbers

_TARGET_UNIT = re.compile(
    r"(?i)(?:多少|几)个?(?=[小月])(\w+)|(?:多少|几)([^\W\d]+)"
    r"|how many (?:more |fewer )?(\w+(?: \w+)?)(?:[^?]*( left))?"
)
_ASKS_PROPORTION = re.compile(r"(?i)分之几|percent|fraction|probab")
_INTERROGATIVE = re.compile(r"(?i)多少|几(?!分之)|how m|what\b|=\s?[?？．]")
_ASKS_LIST = re.compile(
    "各|分别|respectively|[、和与](?![^，,．。]*[共比相和差积])[^，,．。]*多少[^，,]*$"
)
_CLAUSE_END = re.compile(r"[.?!,] |[。？．，]")
_NUMERAL_WITH_UNIT = re.compile(r"(\d+(?:\.\d+)?)\)?[ -]?([^\W\d]*)")
_WORD = re.compile("[a-z]{2,}")
_QUANTITY_SLOT = re.compile(r"多少|几|\s*\d[\d.]*")
_BIGRAM = re.compile(r"(?=([\u3400-\u9fff][\u3400-\u9fff#]))")
_NON_WORD = re.compile(r"\W+")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "how many much what the and are was were did doe will would ha have had there for with "
        "that thi she her hi they their them from he it is in of on to at do be an by so i a",
    )
)


def _find_content_words(text: str) -> set[str]:
    """Return the stems of the English content words of `text`, and its Chinese bigrams."""
    stems = {word.removesuffix("s") for word in _WORD.findall(text.lower())}
    if not text.isascii():
        stems.update(_BIGRAM.findall(_QUANTITY_SLOT.sub("#", text)))
    return stems - _STOP_WORDS


class Question:
    """Lazily computed features of a problem. Without a problem, they are empty."""

    def __init__(self, problem: Problem | None) -> None:
        self._problem = problem
        self.text = problem.text if problem else ""

    @cached_property
    def values(self) -> set[Fraction]:
        """The problem's quantities. They are parsed here if the problem has only its text."""
        if self._problem and self._problem.tokens:
            return set(self._problem.values)
        return set(detect_text_language([self.text]).read("", self.text, str.split).values)

    @cached_property
    def numerals(self) -> set[str]:
        """Each run of digits, including the numerator and denominator of a fraction."""
        return {numeral for numeral, _ in _NUMERAL_WITH_UNIT.findall(self.text)}

    @cached_property
    def target_unit(self) -> str:
        """The unit of the answer: `%` for a proportion, and `$` for money or if there is none."""
        units = ["".join(groups).lower() for groups in _TARGET_UNIT.findall(self.text)]
        if _ASKS_PROPORTION.search(self.text[-80:]) and (not units or units[-1][:2] == "分之"):
            return "%"
        return "$" if not units or units[-1].startswith(("钱", "dollar")) else units[-1]

    @cached_property
    def asks_list(self) -> bool:
        return bool(_ASKS_LIST.search(self.text))

    @cached_property
    def may_have_several_answers(self) -> bool:
        return len(_INTERROGATIVE.findall(self.text)) != 1 or self.asks_list

    def count_shared_words(self, text: str) -> int:
        """Return the number of content words that `text` shares with the asking clause."""
        return len(self._content_words & _find_content_words(text))

    def is_echoed_by(self, sentence: str, fraction: float = 1 / 3) -> bool:
        """Return True if `sentence` has this `fraction` of the asking clause's content words."""
        return self.count_shared_words(sentence) >= max(1, fraction * len(self._content_words))

    def contains_sentence(self, sentence: str) -> bool:
        """Return True if `sentence` is a quotation of the problem."""
        characters = _NON_WORD.sub("", sentence)
        return len(characters) > 8 and characters in self._normalized_characters

    def has_quantity(self, numeral: str, unit: str) -> bool:
        """Return True if the text has `numeral` followed by `unit`."""
        stem = unit[:4].rstrip("s")
        return any(
            number == numeral and following.startswith(stem)
            for number, following in _NUMERAL_WITH_UNIT.findall(self.text)
        )

    @cached_property
    def _content_words(self) -> set[str]:
        clauses = [part for part in _CLAUSE_END.split(self.text[-300:]) if re.search(r"\w", part)]
        asking_clauses = list(filter(_INTERROGATIVE.search, clauses)) or clauses
        return _find_content_words(asking_clauses[-1]) if asking_clauses else set()

    @cached_property
    def _normalized_characters(self) -> str:
        return _NON_WORD.sub("", normalize_numbers(self.text))
