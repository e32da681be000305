"""Shuffles the words. Each quantity keeps its position."""

from random import Random

from mwp_harness.probes._editing import EditableProblem, make_placeholder
from mwp_harness.probes._registry import Probe
from mwp_harness.problems.example import Example


def change(example: Example, random: Random, language: str) -> Example | None:
    problem = example.problem
    placeholders = {
        quantity.position: make_placeholder(index)
        for index, quantity in enumerate(problem.quantities)
    }
    words = [token for position, token in enumerate(problem.tokens) if position not in placeholders]
    shuffled = sorted(words, key=lambda _: random.random())
    if shuffled == words:
        return None
    tokens = (
        placeholders.get(position) or shuffled.pop(0) for position in range(len(problem.tokens))
    )
    return EditableProblem.from_problem(problem)._replace(text=" ".join(tokens)).to_example(example)


PROBE = Probe(name="shuffled", version=1, change=change, needs="two different words")
