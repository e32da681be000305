"""A linear reranker that scores how plausible a tree's intermediate and final values are.

The decoder does not evaluate its output. Word problems tend to have round results and exact
divisions, and to use all quantities. The reranker learns such features by separating each gold tree
from the negatives in its beam.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mwp_harness import Example, Problem
from mwp_harness.toolkit import (
    ExpressionError,
    Number,
    Operation,
    Tree,
    fill_slots,
    is_equation,
    preorder,
    values_of,
)
from mwp_methods.nn.layers import IMPOSSIBLE
from mwp_methods.training.serialization import load_model_tensors, save_tensors

AnswerValues = tuple[Fraction, ...]
_Step = tuple[str, Fraction, Fraction, Fraction]

_CLAUSE_DELIMITERS = frozenset("，,．.。；;？?！!")
_MAX_QUESTION_WORDS = 8
_MIN_FEATURE_COUNT = 5
_L2_PENALTY = 3.0
_ITERATIONS = 60


def clauses_to_go(problem: Problem) -> list[int]:
    """Return, for each token, the number of later clauses. It is usually 0 in the question."""
    is_delimiter = [token in _CLAUSE_DELIMITERS for token in problem.tokens[:-1]]
    return [sum(is_delimiter[position:]) for position in range(len(problem.tokens))]


def kind_of(spelling: str, value: Fraction) -> int:
    """Return a quantity's type: 0 for a percentage, 1 a fraction, 2 a decimal, 3 an integer."""
    if spelling.endswith(("%", "％")):
        return 0
    return 1 if "/" in spelling else 2 if value.denominator > 1 else 3


class Judge:
    """A reranker: a linear model of how plausible a tree's numbers are."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights

    def __call__(self, trees: Sequence[Tree], problem: Problem) -> list[tuple[AnswerValues, float]]:
        """Return each tree's values and log-odds. The values are empty if evaluation fails."""
        return [
            (values, sum(self.weights.get(feature, 0.0) for feature in features))
            for values, features in _extract_features(trees, problem)
        ]

    @classmethod
    def learn(cls, train: Sequence[Example], negatives: Sequence[Sequence[Tree]]) -> Self:
        """Fit a softmax over each problem's distinct candidate values, labeled by the gold."""
        feature_ids: defaultdict[str, int] = defaultdict(count().__next__)
        width = 1 + max(map(len, negatives), default=0)
        features, candidate_indices = array("i"), array("i")
        initial_scores = torch.full((len(train), width), IMPOSSIBLE)
        for row, (example, negative_trees) in enumerate(zip(train, negatives, strict=True)):
            for column, candidate_features in enumerate(
                _get_candidate_features(example, negative_trees)
            ):
                initial_scores[row, column] = 0
                features.extend(feature_ids[feature] for feature in candidate_features)
                candidate_indices.extend([row * width + column] * len(candidate_features))
        weights = (
            _fit_weights(initial_scores, np.array(features), np.array(candidate_indices))
            if features
            else []
        )
        return cls({t: round(w, 5) for t, w in zip(feature_ids, weights, strict=True) if w})

    def save(self, path: Path) -> None:
        save_tensors(path, {}, self.weights)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(load_model_tensors(path)[1])


def _get_candidate_features(example: Example, negatives: Sequence[Tree]) -> list[list[str]]:
    """Return the features of the gold, then of one negative per distinct value."""
    if example.tree is None:
        return []
    by_value: dict[AnswerValues, list[str]] = {}
    for values, features in _extract_features([example.tree, *negatives], example.problem):
        if values:
            by_value.setdefault(values, features)
        elif not by_value:
            return []
    return list(by_value.values())


@torch.enable_grad()  # type: ignore[no-untyped-call, untyped-decorator, unused-ignore]
def _fit_weights(
    initial_scores: Tensor, features: np.ndarray, candidate_indices: np.ndarray
) -> list[float]:
    counts = np.bincount(features)
    is_frequent = counts[features] >= _MIN_FEATURE_COUNT
    feature_ids, targets = (
        torch.from_numpy(features[is_frequent]),
        torch.from_numpy(candidate_indices[is_frequent]),
    )
    weights = torch.zeros(len(counts), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        scores = (
            initial_scores.flatten()
            .index_add(0, targets, weights.index_select(0, feature_ids))
            .view_as(initial_scores)
        )
        total = _L2_PENALTY * weights.square().sum() - scores.log_softmax(1)[:, 0].sum()
        mean = total / len(initial_scores)
        mean.backward()
        return mean

    optimizer.step(compute_loss)
    return weights.tolist()


def _extract_features(
    trees: Sequence[Tree], problem: Problem
) -> Iterator[tuple[AnswerValues, list[str]]]:
    """Yield each tree's values and features. The feature strings are keys in saved rerankers."""
    quantity_values, words = problem.values, problem.words
    question_words = [
        w for w, remaining in zip(words, clauses_to_go(problem), strict=True) if not remaining
    ]
    question_words = list(dict.fromkeys(question_words[-_MAX_QUESTION_WORDS:]))
    kinds = [kind_of(quantity.spelling, quantity.value) for quantity in problem.quantities]
    quantity_kinds = "".join(map(str, sorted(set(kinds))))
    for tree in trees:
        filled, steps = fill_slots(tree, quantity_values), list[_Step]()
        try:
            values = (
                values_of(filled) if is_equation(filled) else [_evaluate_with_steps(filled, steps)]
            )
        except ExpressionError:
            yield (), []
            continue
        features = [
            feature
            for v in values
            for feature in _extract_answer_features(
                v, quantity_values, quantity_kinds, question_words
            )
        ]
        features += (
            f"between {_classify_number(step[-1])} {quantity_kinds}" for step in steps[:-1]
        )
        features += (
            " ".join(["step", sign, *map(_classify_number, numbers)]) for sign, *numbers in steps
        )
        uses = Counter(node.value for node in preorder(filled) if isinstance(node, Number))
        for (_, value, position), kind in zip(problem.quantities, kinds, strict=True):
            unit, repeated = (
                words[min(position + 1, len(words) - 1)],
                quantity_values.count(value) > 1,
            )
            features.append(f"uses {min(uses[value], 3)} {kind} {repeated:d}{value == 1:d}")
            features.append(f"used {value in uses:d} {unit}")
        yield tuple(sorted(values)), features


def _evaluate_with_steps(tree: Tree, steps: list[_Step]) -> Fraction:
    if not isinstance(tree, Operation):
        return values_of(tree)[0]
    left, right = _evaluate_with_steps(tree.left, steps), _evaluate_with_steps(tree.right, steps)
    (result,) = values_of(Operation(tree.operator, Number(left), Number(right)))
    steps.append((tree.operator, left, right, result))
    return result


def _extract_answer_features(
    value: Fraction, quantity_values: list[Fraction], quantity_kinds: str, question_words: list[str]
) -> list[str]:
    shape = _classify_number(value)
    zeros = (value % 10 == 0) + (value % 100 == 0) if shape == "whole" else 0
    above, below = (
        any(value > quantity for quantity in quantity_values),
        any(value < quantity for quantity in quantity_values),
    )
    relative_order = f"{above:d}{below:d}{value in quantity_values:d}"
    size = max(-3, min(14, value.numerator.bit_length() - value.denominator.bit_length())) // 2
    features = [
        f"shape {shape} {zeros}",
        f"shape {shape} {zeros} {quantity_kinds}",
        f"place {relative_order} {quantity_kinds}",
    ]
    features += (f"size {size}", f"size {size} {shape}")
    for word in question_words:
        features += (f"ask shape {shape} {word}", f"ask place {relative_order} {word}")
        features.append(f"ask size {size} {word}")
    return features


def _classify_number(value: Fraction) -> str:
    numerator, denominator = value.numerator, value.denominator
    if numerator <= 0:
        return "negative" if numerator else "zero"
    if denominator == 1:
        return "whole" if numerator > 1 else "one"
    side = "<" if numerator < denominator else ">"
    for decimal_count in (1, 2, 4):
        if 10**decimal_count % denominator == 0:
            return f"{side}{decimal_count}places"
    return side + (
        "simple" if denominator <= 12 else "fraction" if denominator <= 60 else "awkward"
    )
