"""Comparison of two systems: the significance of their difference, and its breakdown."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.tree import tie_to_slots
from mwp_harness.problems.example import Example
from mwp_harness.scoring.predictions import Prediction, Stated, parse_prediction, prediction_to_json
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.seeds import Seeds, compare_seeds, select_cell
from mwp_harness.scoring.signature import check_comparable


class ScoredSystem(NamedTuple):
    score: Score
    examples: list[Example] | None
    """None if the data set is not available."""


def compare_scores(
    first: Sequence[ScoredSystem], second: Sequence[ScoredSystem], minimum_deviation: float = 0.0
) -> dict[str, Any]:
    """Return the object that `mwp compare --json` prints. Each side is one system's seeds."""
    check_comparable(first[0].score.signature, second[0].score.signature)
    first_seeds, second_seeds = ([seed.score.rows for seed in side] for side in (first, second))
    examples = {
        example.problem.id: example for example in first[0].examples or second[0].examples or ()
    }
    second_examples = examples | {
        example.problem.id: example for example in second[0].examples or ()
    }
    return {
        "signature": first[0].score.signature,
        **compare_seeds(first_seeds, second_seeds, minimum_deviation),
        "seeds": [len(first), len(second)],
        "breakdowns": {
            name: {
                label: compare_seeds(rows, second_seeds, minimum_deviation)
                for label in cells
                if (rows := select_cell([seed.score for seed in first], name, label))[0]
            }
            for name, cells in first[0].score.breakdowns.items()
        },
        "problems": [
            problem | _get_excerpts(problem["id"], first=first[0].score, second=second[0].score)
            for problem in _find_disagreements(first_seeds, second_seeds, examples, second_examples)
        ],
    }


def describe_problems(scored: ScoredSystem, count: int) -> list[dict[str, Any]]:
    """Describe `count` problems: wrong, then correct, then missing. Of samples, use the first."""
    score = (scored.score.samples or [scored.score])[0]
    examples = {example.problem.id: example for example in scored.examples or ()}
    rows = sorted(score.rows, key=lambda row: (row.verdict == "missing", row.correct))
    problems = []
    for row in rows[:count]:
        example, excerpt = examples.get(row.id), score.excerpts.get(row.id)
        problems.append(
            {
                "id": row.id,
                "text": example and example.problem.text,
                "answer": example and list(example.listed_answers),
                "prediction": format_prediction(row.prediction, example),
                "verdict": row.verdict,
                "rule": excerpt and excerpt.rule,
                "reply": excerpt and excerpt.end,
            }
        )
    return problems


def _get_excerpts(problem_id: str, **sides: Score) -> dict[str, Any]:
    excerpts = {
        side: score.excerpts[problem_id].end
        for side, score in sides.items()
        if problem_id in score.excerpts
    }
    return {"replies": excerpts} if excerpts else {}


def format_prediction(prediction: Prediction, example: Example | None) -> str:
    """Format `prediction` as infix, with the problem's numbers instead of slots."""
    if example and not isinstance(prediction, Stated):
        with suppress(ExpressionError):
            problem = example.problem
            tree = tie_to_slots(parse_prediction(prediction, problem), problem.values)
            return to_infix(tree, problem.fractions, problem.spellings)
    return " ".join(prediction) if isinstance(prediction, list) else str(prediction or "-")


def _find_disagreements(
    first_seeds: Seeds,
    second_seeds: Seeds,
    examples: Mapping[str, Example],
    second_examples: Mapping[str, Example],
) -> Iterator[dict[str, Any]]:
    """Yield the problems that every seed of one side solves, and no seed of the other."""
    by_id = [
        [{row.id: row for row in rows} for rows in side] for side in (first_seeds, second_seeds)
    ]
    for problem_id in by_id[0][0]:
        sides = [[rows[problem_id] for rows in side] for side in by_id]
        first, second = ({row.correct for row in side} for side in sides)
        if not first & second:
            example = examples.get(problem_id)
            predictions = [min((row.prediction for row in side), key=str) for side in sides]
            expressions = example.equation if example else None, *predictions
            formatted = map(
                format_prediction, expressions, (example, example, second_examples.get(problem_id))
            )
            yield {
                "id": problem_id,
                "solved_by": "first" if True in first else "second",
                "text": example and example.problem.text,
                "gold": example and example.equation,
                "answer": example and list(example.listed_answers),
                "first": prediction_to_json(predictions[0]),
                "second": prediction_to_json(predictions[1]),
                "in_numbers": dict(zip(("gold", "first", "second"), formatted, strict=True)),
            }
