"""Chinese text: word segmentation and numerals."""

import math
import re
from collections.abc import Iterable, Mapping

from mwp_harness.problems.quantities import Segmenter

_CHINESE = re.compile(r"[\u3400-\u9fff]+")
_CHARACTER = re.compile(r"[A-Za-z]+|\S")
_MAX_WORD_LENGTH = 8
_UNITS = {"十": 10, "百": 100, "千": 1000}
_NUMERAL = re.compile(
    "(?:(?:[一二两三四五六七八九](?:[十百万]|千(?![米克瓦]))|十)万?零?)+[一二两三四五六七八九]?|[一二两三四五六七八九]"
)


def split_characters(text: str) -> list[str]:
    """Return each character as a token, and each run of Latin letters as one token."""
    return _CHARACTER.findall(text)


def select_segmenter(texts: Iterable[str]) -> Segmenter:
    """Return a segmenter that splits at spaces if `texts` are segmented, else by character."""
    run_count = space_count = 0
    for text in texts:
        run_count += len(_CHINESE.findall(text))
        space_count += len(re.findall(r"[\u3400-\u9fff] +(?=[\u3400-\u9fff])", text))
    return str.split if space_count * 3 > run_count else split_characters


def convert_numerals(text: str) -> str:
    """Convert numerals such as 三百二十 to 320, as in CM17K's segmented text."""

    def convert_numeral(numeral: re.Match[str]) -> str:
        total = group = digit = 0
        for character in numeral[0]:
            if character == "万":
                total, group, digit = (total + group + digit) * 10_000, 0, 0
            elif character in _UNITS:
                group, digit = group + (digit or 1) * _UNITS[character], 0
            else:
                digit = "零一二三四五六七八九".index(character.replace("两", "二"))
        return f" {total + group + digit} "

    return _NUMERAL.sub(convert_numeral, text)


class UnigramSegmenter:
    """A unigram segmenter: it finds the most probable sequence of the training set's words."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        total = sum(counts.values()) + 1
        self._cost = {word: math.log(total / count) for word, count in counts.items()}
        self._unseen_cost = math.log(total) + 1
        # Map punctuation to its most frequent variant in training: "?" to "？", "。" to "．".
        self._punctuation = {
            ord(symbol): max(variants, key=lambda variant: counts.get(variant, 0))
            for variants in ("，,", "。．.", "？?", "！!", "；;")
            for symbol in variants
        }

    def __call__(self, text: str) -> list[str]:
        chunks = text.translate(self._punctuation).split()
        return [
            word for chunk in chunks for word in self._segment_characters(split_characters(chunk))
        ]

    def _segment_characters(self, characters: list[str]) -> list[str]:
        best = [(0.0, 0)]  # for each prefix: its cost, and the start index of its last word
        for end in range(1, len(characters) + 1):
            options = []
            for start in range(max(0, end - _MAX_WORD_LENGTH), end):
                unseen = self._unseen_cost if start == end - 1 else math.inf
                cost = self._cost.get("".join(characters[start:end]), unseen)
                options.append((best[start][0] + cost, start))
            best.append(min(options))
        words, end = [], len(characters)
        while end:
            words.append("".join(characters[best[end][1] : end]))
            end = best[end][1]
        return words[::-1]
