"""Matching entries to problems. An entry's text takes precedence over its id."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

from mwp_harness._base.cells import HALF_WIDTH, parse_id
from mwp_harness._base.errors import UserError
from mwp_harness.problems.example import Example
from mwp_harness.scoring.entries import Entry

_PREFIX_LENGTH = 8
"""The number of leading characters by which a problem is looked up within a prompt."""
_MIN_NGRAM_OVERLAP = 0.7
_BATCH_PREFIX = re.compile(
    r"(?i)^(?:request|req|task|problem|question|sample|item|id|q)[-_]?(?=\d)"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_log = logging.getLogger(__name__)


class TextMismatchError(UserError):
    """Entries state problems that are not in the split. `texts` is a sample of them."""

    def __init__(self, finding: str, texts: Sequence[str] = (), advice: str = "") -> None:
        super().__init__(f"{finding} {advice}".strip())
        self.finding, self.texts = finding, texts


class TextIndex:
    """Finds problems by their text, ignoring letter case, spaces and punctuation."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        self.find_ids = lru_cache(maxsize=4096)(self._find_ids)

    def _find_ids(self, text: str) -> Sequence[str]:
        """Return the ids of the problems that equal `text`, else of the last one it contains."""
        normalized = _normalize_text(text)
        if normalized in self._ids_by_text:
            return self._ids_by_text[normalized]
        occurrences = (
            (offset + len(candidate), len(candidate), candidate)
            for offset in range(len(normalized))
            for candidate in self._texts_by_prefix.get(
                normalized[offset : offset + _PREFIX_LENGTH], ()
            )
            if normalized.startswith(candidate, offset) and _has_leading_number(text, candidate)
        )
        return self._ids_by_text.get(max(occurrences, default=(0, 0, ""))[2], ())

    @cached_property
    def _ids_by_text(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for example in self._examples:
            if normalized := _normalize_text(example.problem.text):
                ids[normalized].append(example.problem.id)
        return dict(ids)

    @cached_property
    def _texts_by_prefix(self) -> dict[str, list[str]]:
        texts = defaultdict(list)
        for text in self._ids_by_text:
            texts[text[:_PREFIX_LENGTH]].append(text)
        return texts


class Matcher:
    """Matches the entries of one system to `examples`. `split_label` names those in messages."""

    def __init__(self, examples: Sequence[Example], split_label: str) -> None:
        self.examples = {example.problem.id: example for example in examples}
        self.is_by_id_only = True
        self._index, self._split_label = TextIndex(examples), split_label
        self._entry_count = 0
        self._match_counts: Counter[str] = Counter()
        self._overruled_locations: list[str] = []
        # Each list has the entries, without their outputs, that `check_matches` may report.
        self._unknown: list[Entry] = []
        self._contradicted: list[Entry] = []
        self._approximate: list[Entry] = []

    def match_entry(self, entry: Entry) -> Example | None:
        """Return the entry's problem, or None. `check_matches` reports what did not match."""
        self._entry_count += 1
        texts = list(filter(None, (entry.question, entry.prompt)))
        identifier = "" if texts and entry.id in (None, "") else self._parse_id(entry)
        if text_ids := next(filter(None, map(self._index.find_ids, texts)), ()):
            self.is_by_id_only = False
            if identifier not in text_ids:
                if identifier in self.examples:
                    self._overruled_locations.append(entry.location)
                # Problems that have the same text are assigned in rotation.
                identifier = min(text_ids, key=self._match_counts.__getitem__)
        elif identifier not in self.examples:
            self._unknown.append(entry._replace(id=identifier, outputs=()))
            return None
        elif texts:
            self._compare_texts(entry._replace(id=identifier, outputs=()), texts[0])
        self._match_counts[identifier] += 1
        return self.examples[identifier]

    def check_matches(self) -> None:
        """Raise `UserError` if an entry is for another problem, and log overruled ids."""
        contradicted = self._contradicted
        prompts = {entry.question or entry.prompt for entry in contradicted}
        if len(prompts) == 1 and len({entry.id for entry in contradicted}) > 1:
            contradicted = []  # an instruction that the entries share
        # Editions of a data set differ in a few problems. A probe changes all of them.
        if len(self._approximate) > max(2, self._entry_count // 2):
            contradicted = self._approximate + contradicted
        if self._unknown:
            raise self._build_unknown_error()
        if contradicted:
            first = contradicted[0]
            role = "question" if first.question else "prompt"
            raise TextMismatchError(
                f"{first.location}: the {role} {_abbreviate_text(first)!r}, which is not that of "
                f"the id {first.id!r:.60}, is not in {self._split_label}"
                f"{self._format_count(contradicted)}.",
                _sample_texts(contradicted),
                "For a probe's problems, add --probe NAME. To match by the ids alone, add "
                f"--field {role}=",
            )
        if self._overruled_locations:
            _log.warning(
                "%s: the id is of another problem than the question, in %d of %d records. "
                "They are matched by the question.",
                self._overruled_locations[0],
                len(self._overruled_locations),
                self._entry_count,
            )

    def _build_unknown_error(self) -> UserError:
        first = self._unknown[0]
        subject = f"id {first.id!r:.60}" if first.id else f"question {_abbreviate_text(first)!r}"
        advice = ""
        is_single_id = first.id and all(entry.id == first.id for entry in self._unknown)
        if len(self._unknown) > max(1, self._entry_count // 10) and not is_single_id:
            advice = "The file looks like another split, protocol, probe or data set."
        elif any(shift_id(str(first.id), offset) in self.examples for offset in (-1, 1)):
            advice = "The ids may be shifted by one; `mwp export` lists the expected ids."
        return TextMismatchError(
            f"{first.location}: the {subject} is not in {self._split_label}"
            f"{self._format_count(self._unknown)}.",
            _sample_texts(self._unknown),
            advice,
        )

    def _format_count(self, entries: Sequence[Entry]) -> str:
        return f" ({len(entries)} such records of {self._entry_count})" if len(entries) > 1 else ""

    def _parse_id(self, entry: Entry) -> str:
        identifier = parse_id(entry.id, entry.location)
        bare_id = _BATCH_PREFIX.sub("", identifier)  # a batch's request-35
        is_prefixed = identifier not in self.examples and bare_id in self.examples
        return bare_id if is_prefixed else identifier

    def _compare_texts(self, entry: Entry, text: str) -> None:
        """Classify an entry whose id is known, and whose `text` contains none of the problems."""
        problem = self.examples[str(entry.id)].problem
        actual = _normalize_text(text)
        spellings = [_normalize_text(problem.text), _normalize_text(" ".join(problem.tokens))]
        if any(
            spelling in actual and _has_leading_number(text, spelling) for spelling in spellings
        ):
            return
        if any(_is_variant(actual, spelling, bool(entry.question)) for spelling in spellings):
            self._approximate.append(entry)
        elif entry.question or (len(actual) > _PREFIX_LENGTH and re.search(r"[\d?？]", text)):
            self._contradicted.append(entry)


def shift_id(identifier: str, offset: int) -> str:
    """Return `identifier` with `offset` added to its trailing number."""
    return re.sub(r"\d{1,18}$", lambda number: str(int(number[0]) + offset), identifier)


def _normalize_text(text: str) -> str:
    """Remove letter case, spaces and punctuation, except for operators between digits."""
    compact = "".join(text.translate(HALF_WIDTH).casefold().split())
    return re.sub(r"[^\w+×÷](?!(?<=\d[-./*])\d)", "", compact)


def _has_leading_number(text: str, problem_text: str) -> bool:
    """False if `problem_text` starts with 3, and occurs in `text` only as the end of 13."""
    digits = re.match(r"\d{0,3}", problem_text)
    if not (digits and digits[0]):
        return True
    return bool(re.search(r"(?<!\d)" + r"\W*".join(digits[0]), text.translate(HALF_WIDTH)))


def _is_variant(text: str, problem_text: str, is_question: bool) -> bool:
    """Whether `text` has the numbers of `problem_text`, in order, and most of its wording."""
    text = text[-len(problem_text) - 1000 :]
    numbers, expected_numbers = (
        list(map(float, _NUMBER.findall(source))) for source in (text, problem_text)
    )
    remaining = iter(numbers)
    if not all(number in remaining for number in expected_numbers):
        return False
    ngrams, expected_ngrams = (
        {source[offset : offset + 3] for offset in range(len(source) - 2)}
        for source in (text, problem_text)
    )
    if is_question and numbers != expected_numbers:
        return False
    total = max(len(expected_ngrams), len(ngrams) if is_question else 0)
    return len(ngrams & expected_ngrams) > _MIN_NGRAM_OVERLAP * total


def _abbreviate_text(entry: Entry) -> str:
    return entry.question[:60] if entry.question else (entry.prompt or "")[-100:]


def _sample_texts(entries: Sequence[Entry]) -> list[str]:
    return [text for entry in entries[:50] if (text := entry.question or entry.prompt)]
