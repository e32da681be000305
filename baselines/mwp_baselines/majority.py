"""The most frequent training template among problems with as many quantities."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mwp_harness import Context, Example, Prediction, Problem, Solver

TITLE = "Majority"
VERSION = 1


@dataclass(frozen=True)
class Majority:
    def fit(self, train: Sequence[Example], valid: Sequence[Example], context: Context) -> Solver:
        by_count: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for example in train:
            if example.equation:
                by_count[len(example.problem.quantities)][example.template] += 1
        modes = {count: templates.most_common(1)[0][0] for count, templates in by_count.items()}

        def solve(problems: Sequence[Problem]) -> list[Prediction]:
            # For a count that training lacks, a template of fewer quantities still fits.
            usable_counts = ([n for n in modes if n <= len(p.quantities)] for p in problems)
            return [modes[max(counts)] if counts else None for counts in usable_counts]

        return solve
