"""A solver's input: a problem without its gold answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

NUMBER_TOKEN = "<num>"

_SPACE_BESIDE_NON_LATIN = re.compile(r"(?<![A-Za-z]) | (?![A-Za-z])")

# A quantity is \0 here. Arithmetic operators are not punctuation: `3+4` is not `3-4`.
_IGNORED_CHARACTERS = re.compile(r"[^\w\0+×÷=^*/-]|[*/-](?![(（]*\0)|(?<![\0)）])[*/-]")


class Quantity(NamedTuple):
    spelling: str
    value: Fraction
    position: int
    """Its index among the problem's tokens."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A solver's input. Quantity i is the slot `n{i}` of a prediction."""

    id: str
    text: str
    tokens: tuple[str, ...]
    quantities: tuple[Quantity, ...]
    prose: tuple[str, ...] = ()
    """In a language with spaces, the text before, between and after the quantities."""

    @property
    def values(self) -> list[Fraction]:
        return [quantity.value for quantity in self.quantities]

    @property
    def spellings(self) -> list[str]:
        return [quantity.spelling for quantity in self.quantities]

    @property
    def fractions(self) -> list[Fraction]:
        """The values that the text writes as fractions."""
        return [quantity.value for quantity in self.quantities if "/" in quantity.spelling]

    @property
    def masked_tokens(self) -> list[str]:
        """The tokens, each quantity replaced by `<num>`."""
        tokens = list(self.tokens)
        for quantity in self.quantities:
            tokens[quantity.position] = NUMBER_TOKEN
        return tokens

    @property
    def masked_text(self) -> str:
        return "".join(self.masked_tokens)

    @property
    def wording(self) -> str:
        """The masked text without letter case, spaces and punctuation."""
        return _IGNORED_CHARACTERS.sub("", self.masked_text.replace(NUMBER_TOKEN, "\0")).casefold()

    @property
    def key(self) -> tuple[str, tuple[Fraction, ...]]:
        """Equal for two texts that are the same problem. Every check for overlap uses it."""
        return self.wording, tuple(self.values)

    @property
    def words(self) -> list[str]:
        """The masked tokens as vocabulary entries: in lower case, in a language with spaces."""
        return [word.lower() for word in self.masked_tokens] if self.prose else self.masked_tokens

    @property
    def between_quantities(self) -> Sequence[str]:
        """The text segments around the quantities, as input to a subword tokenizer."""
        boundaries = [-1, *(quantity.position for quantity in self.quantities), len(self.tokens)]
        return self.prose or [
            _SPACE_BESIDE_NON_LATIN.sub("", " ".join(self.tokens[start + 1 : end]))
            for start, end in pairwise(boundaries)
        ]
