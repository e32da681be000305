"""The language-specific steps from raw text to a problem."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from mwp_harness.problems.chinese import UnigramSegmenter, select_segmenter
from mwp_harness.problems.english import read_english, split_words
from mwp_harness.problems.problem import NUMBER_TOKEN, Problem
from mwp_harness.problems.quantities import Segmenter, parse_raw_chinese


@dataclass(frozen=True)
class Language:
    """The functions that convert raw text of one language to a problem."""

    code: str
    name: str
    read: Callable[[str, str, Segmenter], Problem]
    """Builds a problem from an id, raw text and a segmenter."""
    segmenter_for: Callable[[Iterable[str]], Segmenter]
    """Builds a data set's segmenter from its training texts."""
    segmenter_like: Callable[[Mapping[str, int]], Segmenter]
    """Builds a segmenter for new problems from `count_words` of a run's training problems."""


CHINESE = Language("zh", "Chinese", parse_raw_chinese, select_segmenter, UnigramSegmenter)
"""The `Language` of Chinese data."""
ENGLISH = Language("en", "English", read_english, lambda _: split_words, lambda _: split_words)
"""The `Language` of English data."""
LANGUAGES = {language.code: language for language in (CHINESE, ENGLISH)}


def detect_text_language(texts: Iterable[str]) -> Language:
    """Return English if `texts` have more Latin words than Chinese characters, else Chinese."""
    joined = " ".join(texts)
    latin_count = len(re.findall("[A-Za-z]{2,}", joined))
    chinese_count = len(re.findall("[\u3400-\u9fff]", joined))
    return ENGLISH if latin_count > chinese_count else CHINESE


def count_words(problems: Iterable[Problem]) -> dict[str, int]:
    counts = Counter(word for problem in problems for word in problem.words)
    counts.pop(NUMBER_TOKEN, None)
    return dict(counts)
