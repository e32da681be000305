"""Teacher forcing of the tree decoder, level by level, without padded nodes.

Subtree vectors depend only on gold tokens, so they are computed bottom-up first, then all goals
top-down, then all logits in one pass. This equals a recursive traversal of each tree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mwp_methods.decoders.symbols import Place, Symbols
from mwp_methods.decoders.tree.decoder import (
    Memory,
    NodeIndex,
    TreeDecoder,
    number_nodes_per_problem,
)
from mwp_methods.encoders.base import Encoding
from mwp_methods.nn.layers import IMPOSSIBLE, send


class Forced(NamedTuple):
    """The output of teacher forcing, with the `encoding` for an auxiliary loss."""

    log_probs: Tensor  # [nodes, symbols]
    is_gold: Tensor  # the same shape; several leaves may have the gold's value
    encoding: Encoding

    def summed_nll(self) -> Tensor:
        return -self.log_probs.masked_fill(~self.is_gold, IMPOSSIBLE).logsumexp(-1).sum()


def symmetric_kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    """Return (KL(p‖q) + KL(q‖p)) / 2 of two passes' `log_probs`, summed over the nodes."""
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum() / 2


class Level(NamedTuple):
    """The nodes of one depth: all left children of the level above, then all right children."""

    problems: Tensor
    symbols: Tensor
    node_types: Tensor
    parents: Tensor  # the rows that are operators
    merged: Tensor  # those among the parents whose subtree vector a later goal reads
    node_index: NodeIndex


def run_teacher_forcing(decoder: TreeDecoder, memory: Memory, levels: Sequence[Level]) -> Forced:
    problems, symbols, node_types = map(
        torch.cat, zip(*(level[:3] for level in levels), strict=True)
    )

    leaf = (symbols - len(decoder.symbols.operators)).clamp(min=0)
    rows = problems * memory.leaves.shape[1] + leaf
    leaf_vectors = memory.leaves.flatten(0, 1).index_select(0, rows)
    subtrees = list(leaf_vectors.split([len(level.symbols) for level in levels]))
    for depth in reversed(range(1, len(levels) - 1)):
        level = levels[depth]
        left, right = (half.index_select(0, level.merged) for half in subtrees[depth + 1].chunk(2))
        rows = level.parents[level.merged]
        merged = decoder.merge_subtrees(level.symbols[rows], left, right)
        subtrees[depth] = subtrees[depth].index_copy(0, rows, merged)

    goals, contexts = [decoder.compute_goal(memory.root)], []
    for depth, level in enumerate(levels):
        contexts.append(
            decoder.compute_context(goals[depth], level.problems, level.node_index, memory)
        )
        if len(level.parents):
            parent_inputs = (level.symbols, goals[depth], contexts[depth])
            left, right = decoder.compute_child_seeds(
                *(x.index_select(0, level.parents) for x in parent_inputs)
            )
            siblings = subtrees[depth + 1][: len(left)]
            goals.append(
                torch.cat([decoder.compute_goal(left), decoder.compute_goal(right, siblings)])
            )

    log_probs = decoder.compute_log_probs(
        torch.cat(goals), torch.cat(contexts), problems, node_types, memory
    )
    is_gold = memory.canonical_ids[problems] == symbols.unsqueeze(1)
    return Forced(log_probs, is_gold, Encoding(memory.states, memory.mask, memory.root))


class _Node(NamedTuple):
    problem: int
    position: int
    node_type: Place
    is_in_left_subtree: bool


def build_levels(
    symbols: Symbols, trees: Sequence[Sequence[int]], device: torch.device
) -> list[Level]:
    operator_count = len(symbols.operators)
    ends = [_find_subtree_ends(tree, operator_count) for tree in trees]
    nodes = [_Node(problem, 0, Place.ROOT, False) for problem in range(len(trees))]
    columns: list[list[int]] = []
    while nodes:
        node_symbols = [trees[node.problem][node.position] for node in nodes]
        parents = [row for row, symbol in enumerate(node_symbols) if symbol < operator_count]
        merged = [rank for rank, row in enumerate(parents) if nodes[row].is_in_left_subtree]
        problems, node_types = (
            [node.problem for node in nodes],
            [int(node.node_type) for node in nodes],
        )
        columns += (
            problems,
            node_symbols,
            node_types,
            parents,
            merged,
            number_nodes_per_problem(problems),
        )
        lefts, rights = [], []
        for row in parents:
            problem, position, node_type, is_in_left_subtree = nodes[row]
            child_type = symbols.place_under(node_symbols[row], node_type)
            lefts.append(_Node(problem, position + 1, child_type, True))
            rights.append(
                _Node(problem, ends[problem][position + 1], child_type, is_in_left_subtree)
            )
        nodes = lefts + rights
    tensors = send(device, *columns)
    return [
        Level._make(
            [
                *tensors[offset : offset + 5],
                NodeIndex(tensors[offset + 5], max(columns[offset + 5]) + 1),
            ]
        )
        for offset in range(0, len(tensors), 6)
    ]


def _find_subtree_ends(tree: Sequence[int], operator_count: int) -> list[int]:
    """Return the exclusive end of the subtree at each position of the prefix sequence `tree`."""
    ends = list(range(1, len(tree) + 1))
    for position in reversed(range(len(tree))):
        if tree[position] < operator_count:
            ends[position] = ends[ends[position + 1]]
    return ends
