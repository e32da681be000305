"""Retrieval of similar training problems, by TF-IDF of character n-grams."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack
from sklearn.feature_extraction.text import TfidfTransformer

from mwp_harness import Example, Problem

_CODE_POINT_COUNT = 0x110000


class TfidfRetriever:
    """A TF-IDF index of the training examples that have an equation.

    If `answers_suffice` is true, examples that have only an answer are indexed too.
    """

    def __init__(
        self, train: Sequence[Example], longest_ngram: int = 3, answers_suffice: bool = False
    ) -> None:
        self.train = [
            e for e in train if e.tree is not None or (answers_suffice and not e.equation)
        ]
        problems = [example.problem for example in self.train]
        self._quantity_counts = np.array([len(problem.quantities) for problem in problems])
        self._counter, self._tfidf = NgramCounter(longest_ngram), TfidfTransformer()
        counts = self._counter.count_ngrams([mask_quantities(problem) for problem in problems])
        self._vectors = self._tfidf.fit(counts).transform(counts, copy=False)
        self._inverted_indexes: dict[int, tuple[NDArray[np.intp], Any]] = {}

    def find(
        self, problems: Sequence[Problem], limit: int, others_only: bool = False
    ) -> Iterator[list[Example]]:
        """Yield up to `limit` examples for each problem, by descending cosine similarity.

        Examples with the problem's quantity count precede all others. If `others_only` is true,
        the problem itself is excluded, since some training splits repeat it.
        """
        if not problems:
            return
        counts = self._counter.count_ngrams([mask_quantities(problem) for problem in problems])
        for problem, query in zip(problems, self._tfidf.transform(counts), strict=True):
            ranked = (self.train[row] for row in self._rank_rows(query, len(problem.quantities)))
            allowed = (e for e in ranked if not (others_only and e.problem.key == problem.key))
            yield list(islice(allowed, limit))

    def _rank_rows(self, query: Any, quantity_count: int) -> Iterator[int]:
        """Yield training rows lazily: those with another quantity count are seldom scored."""
        if quantity_count not in self._inverted_indexes:
            rows = np.flatnonzero(self._quantity_counts == quantity_count)
            self._inverted_indexes[quantity_count] = rows, self._vectors[rows].tocsc()
        rows, inverted_index = self._inverted_indexes[quantity_count]
        yield from _sort_lazily(rows, inverted_index[:, query.indices] @ query.data)
        other_rows = np.flatnonzero(self._quantity_counts != quantity_count)
        yield from _sort_lazily(other_rows, (self._vectors @ query.toarray()[0])[other_rows])


class NgramCounter:
    """Counts character n-grams as sklearn's `CountVectorizer` does, but with array operations.

    The first call of `count_ngrams` sets the vocabulary.
    """

    def __init__(self, max_length: int) -> None:
        self._max_length = max_length
        self._vocabularies: list[NDArray[np.int64]] = []  # the sorted keys of each n-gram length

    def count_ngrams(self, texts: Sequence[str]) -> Any:
        """Return a sparse matrix with a row per text and a column per known n-gram."""
        texts = [re.sub(r"\s\s+", " ", text.lower()) for text in texts]
        characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
        text_ends = np.cumsum([len(text) for text in texts])
        rows = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(text_ends, prepend=0))
        starts, columns = np.arange(len(characters)), np.zeros(len(characters), np.int64)
        blocks = []
        for offset in range(self._max_length):
            fits = starts + offset < text_ends[rows]
            starts, rows, columns = starts[fits], rows[fits], columns[fits]
            # An n-gram's key combines the column of its prefix with its last character.
            keys = columns * _CODE_POINT_COUNT + characters[starts + offset]
            if offset == len(self._vocabularies):
                vocabulary, columns = np.unique(keys, return_inverse=True)
                self._vocabularies.append(vocabulary)
            else:
                vocabulary = self._vocabularies[offset]
                is_known = np.isin(keys, vocabulary)
                starts, rows = starts[is_known], rows[is_known]
                columns = np.searchsorted(vocabulary, keys[is_known])
            shape = len(texts), len(vocabulary)
            blocks.append(csr_matrix((np.ones(len(rows)), (rows, columns)), shape))
        return hstack(blocks, format="csr")


def _sort_lazily(rows: NDArray[np.intp], cosines: NDArray[np.float64]) -> Iterator[int]:
    """Yield `rows` by descending cosine, rounded so that ties break alike on every machine."""
    scores = cosines.round(9)
    for _ in range(len(rows)):
        best = scores.argmax()
        yield int(rows[best])
        scores[best] = -1


def mask_quantities(problem: Problem) -> str:
    """Return the text with `%` for a percentage, `/` for a fraction and `#` for other numbers."""
    tokens = list(problem.tokens)
    for spelling, _, position in problem.quantities:
        tokens[position] = "%" if "%" in spelling else "/" if "/" in spelling else "#"
    return " ".join(tokens) if problem.prose else "".join(tokens)
