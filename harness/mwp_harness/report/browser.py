"""The data of a page's problem browsers. Each problem and expression is serialized once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.printing import to_infix, to_prefix
from mwp_harness.expressions.tree import tie_to_slots
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow, format_title
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.predictions import Prediction, parse_prediction
from mwp_harness.scoring.seeds import are_samples

_MATH23K_FRACTION = re.compile(r"\(\((\d+)\)/\((\d+)\)\)")
_MAX_UNPARSED_CHARACTERS = 200


class BrowserData:
    def __init__(self) -> None:
        self._problems_by_signature: dict[str, list[list[Any]]] = {}
        self._expressions: list[list[str]] = []
        self._expression_indices: dict[tuple[object, ...], int] = {}

    def to_json(self) -> dict[str, Any]:
        """Return the data that the page's browsers share."""
        return {"problems": self._problems_by_signature, "expressions": self._expressions}

    def add_ranking(self, ranking: Ranking, examples: Mapping[str, Example]) -> dict[str, Any]:
        """Return the data of `ranking`'s browser. Its lists are in the order of `examples`."""
        signature, score = ranking.benchmark.signature, ranking.rows[0].score
        if signature not in self._problems_by_signature:
            self._problems_by_signature[signature] = list(
                map(self._serialize_example, examples.values())
            )
        labels_by_id = {graded.id: graded.labels for graded in score.rows}
        filters = [
            _build_filter(
                score.heading(name).title,
                [score.format_label(labels_by_id[key].get(name, "")) for key in examples],
                map(score.format_label, groups),
            )
            for name, groups in score.breakdowns.items()
            if len(groups) > 1
        ]
        return {
            "signature": signature,
            "language": ranking.rows[0].run.record.language,
            "filters": filters,
            "systems": [self._build_system(row, examples) for row in ranking.rows],
        }

    def _serialize_example(self, example: Example) -> list[Any]:
        problem = example.problem
        return [
            problem.id,
            problem.text,
            list(map(_format_fraction, problem.spellings)),
            ", ".join(map(_format_fraction, example.listed_answers)),
            self._index_expression(_get_gold_prediction(example), problem),
        ]

    def _build_system(self, row: LeaderboardRow, examples: Mapping[str, Example]) -> dict[str, Any]:
        graded_by_id = {graded.id: graded for graded in row.trials[0].score.rows}
        verdicts = [graded_by_id[key].verdict for key in examples]
        expressions = [
            self._index_expression(graded_by_id[key].prediction, example.problem)
            for key, example in examples.items()
        ]
        verdict_filter = _build_filter(format_seed_title(row), verdicts, ["correct"])
        return verdict_filter | {"expressions": expressions}

    def _index_expression(self, prediction: Prediction, problem: Problem) -> int:
        """Only a problem's fractions affect parsing. The page fills in the slots."""
        key = repr(prediction), tuple(problem.fractions)
        index = self._expression_indices.setdefault(key, len(self._expressions))
        if index == len(self._expressions):
            self._expressions.append(_format_expression(prediction, problem))
        return index


def format_seed_title(row: LeaderboardRow) -> str:
    """Return `row`'s title, with the seed whose predictions are shown if it has several."""
    if len(row.trials) == 1:
        return format_title(row)
    noun = "reply" if are_samples(row.get_seeds()) else "seed"
    return f"{format_title(row)}, {noun} {row.run.record.seed or 0}"


def _build_filter(title: str, values: Sequence[str], leading: Iterable[str]) -> dict[str, Any]:
    """Return a filter's options, `leading` first, and each problem's index in them, or -1."""
    names = dict.fromkeys(filter(None, (*leading, *values)))
    indices = {name: index for index, name in enumerate(names)}
    return {"title": title, "names": list(names), "values": [indices.get(v, -1) for v in values]}


def _format_fraction(text: str) -> str:
    """Return `((2)/(3))` as `(2/3)`."""
    return _MATH23K_FRACTION.sub(r"(\1/\2)", text)


def _get_gold_prediction(example: Example) -> Prediction:
    """In slots, like a solver's, so that both show numbers as the text writes them."""
    if example.tree is None:
        return example.equation
    return to_prefix(tie_to_slots(example.tree, example.problem.values))


def _format_expression(prediction: Prediction, problem: Problem) -> list[str]:
    """Return the infix form, and the prefix tokens from which the page draws the tree."""
    try:
        tree = parse_prediction(prediction, problem)
    except ExpressionError:
        return ["" if prediction is None else str(prediction)[:_MAX_UNPARSED_CHARACTERS], ""]
    return [to_infix(tree, problem.fractions), " ".join(to_prefix(tree))]
