"""Beam search over all problems and hypotheses of a batch at once.

A score is the sum of log-probabilities. Finished hypotheses keep competing, and a problem is done
when its best one is finished. Leaves of equal value are one choice, with their summed probability.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import torch
from torch import Tensor

from mwp_methods.decoders.scoring import best_symbols
from mwp_methods.decoders.symbols import Place
from mwp_methods.decoders.tree.decoder import (
    Memory,
    NodeIndex,
    TreeDecoder,
    number_nodes_per_problem,
)
from mwp_methods.nn.layers import indices, send

_SCORE_TOLERANCE = 1e-3


class _OpenOperator(NamedTuple):
    """An operator with an unfinished subtree, linked to its open ancestors."""

    operator: int
    node_type: Place  # of its children
    right_seed: Tensor
    left: Tensor | None  # t_left, once that side is finished
    parent_operator: "_OpenOperator | None"


@dataclass(slots=True)
class Hypothesis:
    problem: int
    score: float
    symbols: tuple[int, ...]
    min_size: int
    """The minimum size of any completion."""
    seed: Tensor
    open: _OpenOperator | None = None

    @property
    def finished(self) -> bool:
        return len(self.symbols) == self.min_size

    @property
    def node_type(self) -> Place:
        return Place.ROOT if self.open is None else self.open.node_type


def beam_search(
    decoder: TreeDecoder, memory: Memory, width: int, every_candidate: bool = False
) -> list[list[Hypothesis]]:
    """Return each problem's best finished hypothesis, or with `every_candidate` all, best first."""
    problems = range(len(memory.root))
    no_thresholds = dict.fromkeys(problems, -inf)
    results = _search_above_thresholds(
        decoder, memory, no_thresholds, width if every_candidate else 1, every_candidate
    )
    if width > 1 and not every_candidate:
        # An exact shortcut. A greedy tree with probability above 1/2 is optimal. For the other
        # problems, hypotheses below the greedy score cannot displace those above it, and are
        # pruned. If none remains, the greedy tree left the beam, so search without a threshold.
        greedy = {problem: results[problem][0].score - _SCORE_TOLERANCE for problem in problems}
        results |= _search_above_thresholds(
            decoder, memory, {p: s for p, s in greedy.items() if s < log(0.5)}, width
        )
        results |= _search_above_thresholds(
            decoder, memory, {p: -inf for p in problems if not results[p]}, width
        )
    return [results[problem] for problem in problems]


def _search_above_thresholds(
    decoder: TreeDecoder,
    memory: Memory,
    thresholds: Mapping[int, float],
    width: int,
    every_candidate: bool = False,
) -> dict[int, list[Hypothesis]]:
    """Search the problems in `thresholds`, pruning hypotheses at or below their threshold."""
    active = [Hypothesis(problem, 0.0, (), 1, memory.root[problem]) for problem in thresholds]
    finished: dict[int, list[Hypothesis]] = {hypothesis.problem: [] for hypothesis in active}
    while active:
        active.sort(
            key=lambda hypothesis: hypothesis.open is not None and hypothesis.open.left is not None
        )
        goals, contexts, choices = _score_hypotheses(decoder, memory, active, width)
        # (score, row of the parent or -1 for one that was finished before, symbol, growth)
        candidates: dict[int, list[tuple[float, int, int, int]]] = {}
        for row, (parent, parent_choices) in enumerate(zip(active, choices, strict=True)):
            candidates.setdefault(parent.problem, []).extend(
                (parent.score + log_prob, row, symbol, growth)
                for log_prob, symbol, growth in parent_choices
            )
        children, rows = [], []
        for problem, problem_candidates in candidates.items():
            previously_finished, finished[problem] = finished[problem], []
            problem_candidates += (
                (hypothesis.score, -1, rank, 0)
                for rank, hypothesis in enumerate(previously_finished)
            )
            for score, row, symbol, growth in sorted(problem_candidates, key=lambda o: -o[0])[
                :width
            ]:
                if score <= thresholds[problem]:
                    break
                child = (
                    previously_finished[symbol]
                    if row < 0
                    else _extend_hypothesis(active[row], symbol, score, growth)
                )
                if child.finished:
                    finished[problem].append(child)
                    if not every_candidate:
                        break  # scores only decrease, so no lower candidate can win
                else:
                    children.append(child)
                    rows.append(row)
        _advance_hypotheses(decoder, memory, children, rows, goals, contexts)
        active = children
    return finished


def _extend_hypothesis(parent: Hypothesis, symbol: int, score: float, growth: int) -> Hypothesis:
    symbols, min_size = (*parent.symbols, symbol), parent.min_size + growth
    return Hypothesis(parent.problem, score, symbols, min_size, parent.seed, parent.open)


def _score_hypotheses(
    decoder: TreeDecoder, memory: Memory, active: list[Hypothesis], width: int
) -> tuple[Tensor, Tensor, list[list[tuple[float, int, int]]]]:
    """Return goals, contexts and best next symbols. `active` must list right children last."""
    device = memory.root.device
    seeds = torch.stack([hypothesis.seed for hypothesis in active])
    siblings = [
        hypothesis.open.left
        for hypothesis in active
        if hypothesis.open and hypothesis.open.left is not None
    ]
    left_count = len(active) - len(siblings)
    goals = decoder.compute_goal(seeds[:left_count])
    if siblings:
        goals = torch.cat([goals, decoder.compute_goal(seeds[left_count:], torch.stack(siblings))])
    columns = list(zip(*((e.problem, e.node_type, e.min_size) for e in active), strict=True))
    numbers = number_nodes_per_problem(columns[0])
    problems, node_types, sizes, node_index = send(device, *columns, numbers)
    contexts = decoder.compute_context(
        goals, problems, NodeIndex(node_index, max(numbers) + 1), memory
    )
    probs = decoder.compute_log_probs(goals, contexts, problems, node_types, memory).exp()

    growth, remaining_size = (
        decoder.get_growth(node_types, probs.shape[1]),
        decoder.symbols.max_size - sizes,
    )
    return (
        goals,
        contexts,
        best_symbols(probs, memory.canonical_ids[problems], growth, remaining_size, width),
    )


def _advance_hypotheses(
    decoder: TreeDecoder,
    memory: Memory,
    children: list[Hypothesis],
    rows: list[int],
    goals: Tensor,
    contexts: Tensor,
) -> None:
    """Set the seed and the open operators of each unfinished child's next node."""
    device, operators = goals.device, len(decoder.symbols.operators)
    opening = [(c, row) for c, row in zip(children, rows, strict=True) if c.symbols[-1] < operators]
    if opening:
        symbols, parents = indices([(c.symbols[-1], row) for c, row in opening], device).unbind(1)
        seeds = decoder.compute_child_seeds(symbols, goals[parents], contexts[parents])
        for (child, _), left, right in zip(opening, *seeds, strict=True):
            node_type = decoder.symbols.place_under(child.symbols[-1], child.node_type)
            child.seed, child.open = (
                left,
                _OpenOperator(child.symbols[-1], node_type, right, None, child.open),
            )

    closing = [
        (child, memory.leaves[child.problem, child.symbols[-1] - operators])
        for child in children
        if child.symbols[-1] >= operators
    ]
    while closing:
        merging, merges = [], []
        for child, subtree in closing:
            assert child.open is not None  # or the child would be finished
            if child.open.left is None:
                child.seed, child.open = child.open.right_seed, child.open._replace(left=subtree)
            else:
                merging.append(child)
                merges.append((child.open.operator, child.open.left, subtree))
                child.open = child.open.parent_operator
        if not merging:
            break
        operator_ids, left_subtrees, right_subtrees = zip(*merges, strict=True)
        merged = decoder.merge_subtrees(
            indices(operator_ids, device), torch.stack(left_subtrees), torch.stack(right_subtrees)
        )
        closing = list(zip(merging, merged, strict=True))
