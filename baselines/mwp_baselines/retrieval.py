"""The template of the most similar training problem, by TF-IDF of character n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass

from mwp_baselines._retriever import TfidfRetriever
from mwp_harness import Context, Example, Prediction, Problem, Solver
from mwp_harness.toolkit import require

TITLE = "Retrieval"
VERSION = 1


@dataclass(frozen=True)
class Retrieval:
    longest_ngram: int = 3

    def __post_init__(self) -> None:
        require(self, "longest_ngram", least=1)

    def fit(self, train: Sequence[Example], valid: Sequence[Example], context: Context) -> Solver:
        retriever = TfidfRetriever(train, self.longest_ngram)

        def solve(problems: Sequence[Problem]) -> list[Prediction]:
            return [
                matches[0].template if matches else None for matches in retriever.find(problems, 1)
            ]

        return solve
