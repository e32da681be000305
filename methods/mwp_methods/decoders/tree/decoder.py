"""The goal-driven tree decoder (Xie and Sun, 2019): its equations, for many nodes at once.

`D` is dropout. Shapes: N nodes, B problems, S tokens, L leaves, H hidden size.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mwp_methods.decoders.symbols import FORBIDDEN, Symbols
from mwp_methods.encoders.base import Encoding
from mwp_methods.nn.layers import IMPOSSIBLE, Dropout, Gate
from mwp_methods.nn.matmul import linear

_MAX_STORED_ELEMENTS = 3_000_000
"""Larger attention tensors use activation checkpointing, to limit the peak memory."""


class Memory(NamedTuple):
    """The encoder outputs and attention keys, computed once per problem."""

    root: Tensor  # [B, H]
    states: Tensor  # [B, S, H]
    token_keys: Tensor  # [B, S, H]
    mask: Tensor  # [B, S]
    leaves: Tensor  # e(y): [B, L, H]
    leaf_keys: Tensor  # [B, L, H]
    canonical_ids: Tensor  # [B, operators + L], -1 at padding; see Symbols.read


class NodeIndex(NamedTuple):
    """Each node's index among the nodes of its problem, and the maximum count per problem."""

    numbers: Tensor
    max_count: int


def number_nodes_per_problem(problems: Iterable[int]) -> list[int]:
    """Return each node's index within its problem. Computed on the host to avoid a device sync."""
    counters: defaultdict[int, Iterator[int]] = defaultdict(count)
    return [next(counters[problem]) for problem in problems]


class AdditiveScore(nn.Module):
    """v · tanh(Lin [query; item]), with Lin split into a part per query and a part per item."""

    def __init__(self, query_size: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, size)
        self.key = nn.Linear(size, size, bias=False)
        self.v = nn.Linear(size, 1, bias=False)

    def project_keys(self, items: Tensor) -> Tensor:
        return linear(items, 2 * self.key.weight)

    def forward(self, queries: Tensor, keys: Tensor, problems: Tensor) -> Tensor:
        """Map `queries` [N, query size] and `keys` [B, items, H] to scores [N, items]."""
        parts = 2 * self.query(queries), keys, problems, self.v.weight[0]
        if len(problems) * keys[0].numel() <= _MAX_STORED_ELEMENTS or not torch.is_grad_enabled():
            return _additive_score(*parts)
        scores: Tensor = checkpoint(_additive_score, *parts, use_reentrant=False)
        return scores


def _additive_score(queries: Tensor, keys: Tensor, problems: Tensor, v: Tensor) -> Tensor:
    # Both inputs are doubled: tanh(x) = 2 sigmoid(2x) - 1, and the CPU's sigmoid is far faster.
    doubled = keys.index_select(0, problems).add_(queries.unsqueeze(1))
    return doubled.sigmoid_() @ (2 * v) - v.sum()


class TreeDecoder(nn.Module):
    growth: Tensor

    def __init__(self, symbols: Symbols, hidden: int, operator_size: int, dropout: float) -> None:
        super().__init__()
        operators = len(symbols.operators)
        self.symbols = symbols
        self.D = Dropout(dropout)
        self.fixed_leaves = nn.Parameter(0.3 * torch.randn(len(symbols.fixed) - operators, hidden))
        self.Emb = nn.Embedding(operators, operator_size)
        self.Gate_L = Gate(hidden, hidden)
        self.Gate_R = Gate(2 * hidden, hidden)
        self.attention = AdditiveScore(hidden, hidden)
        self.operator_score = nn.Linear(2 * hidden, operators)
        self.leaf_score = AdditiveScore(2 * hidden, hidden)
        self.Gate_G = Gate(2 * hidden + operator_size, 2 * hidden)  # Gate_GL, Gate_GR
        self.Gate_M = Gate(2 * hidden + operator_size, hidden)
        self.register_buffer("growth", torch.tensor(symbols.growth_table), persistent=False)

    def build_memory(self, encoding: Encoding, positions: Tensor, canonical_ids: Tensor) -> Memory:
        states = encoding.states
        rows = torch.arange(len(states), device=states.device).unsqueeze(1)
        fixed = self.fixed_leaves.expand(len(states), -1, -1)
        leaves = torch.cat([fixed, states[rows, positions]], 1)
        leaf_keys = self.leaf_score.project_keys(self.D(leaves))
        # The gold does not distinguish equal-valued leaves, so each gets their mean vector.
        leaf_ids = canonical_ids[:, self.Emb.num_embeddings :]
        equal = (leaf_ids.unsqueeze(1) == leaf_ids.unsqueeze(2)).to(leaves.dtype)
        leaves = (equal / equal.sum(2, keepdim=True)) @ leaves
        token_keys = self.attention.project_keys(states)
        return Memory(
            encoding.root, states, token_keys, encoding.mask, leaves, leaf_keys, canonical_ids
        )

    def compute_goal(self, seed: Tensor, left_sibling: Tensor | None = None) -> Tensor:
        """q: from the seed alone for the root and left children, else also from t_left."""
        if left_sibling is None:
            goal: Tensor = self.Gate_L(self.D(seed))
        else:
            goal = self.Gate_R(self.D(left_sibling), self.D(seed))
        return goal

    def compute_context(
        self, goal: Tensor, problems: Tensor, node_index: NodeIndex, memory: Memory
    ) -> Tensor:
        """c = Σ a_s h_s."""
        scores: Tensor = self.attention(self.D(goal), memory.token_keys, problems)
        weights = scores.masked_fill(~memory.mask[problems], -torch.inf).softmax(-1)
        # Scattering the weights by problem moves far less data than gathering the states.
        grouped = weights.new_zeros(len(memory.states), node_index.max_count, weights.shape[1])
        node_indices = problems, node_index.numbers
        return (grouped.index_put(node_indices, weights) @ memory.states)[node_indices]

    def compute_log_probs(
        self, goal: Tensor, context: Tensor, problems: Tensor, node_types: Tensor, memory: Memory
    ) -> Tensor:
        """One softmax over operators, constants, unknowns and quantities: [N, operators + L]."""
        z = self.D(torch.cat([goal, context], -1))
        leaves = self.leaf_score(z, memory.leaf_keys, problems)
        logits = torch.cat([self.operator_score(z), leaves], -1)
        growth = self.get_growth(node_types, logits.shape[1])
        is_masked = (memory.canonical_ids[problems] < 0) | (growth == FORBIDDEN)
        return logits.masked_fill(is_masked, IMPOSSIBLE).log_softmax(-1)

    def compute_child_seeds(
        self, operator: Tensor, goal: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        """u_left and u_right."""
        g = self.D(torch.cat([goal, context, self.Emb(operator)], -1))
        left, right = self.Gate_G(g).chunk(2, -1)
        return left, right

    def merge_subtrees(self, operator: Tensor, left: Tensor, right: Tensor) -> Tensor:
        """t of an operator. That of a leaf is e(y)."""
        merged: Tensor = self.Gate_M(self.D(torch.cat([self.Emb(operator), left, right], -1)))
        return merged

    def get_growth(self, node_types: Tensor, width: int) -> Tensor:
        """`Symbols.growth` for each node and symbol. All quantities share the last column."""
        columns = torch.arange(width, device=node_types.device).clamp(max=self.growth.shape[1] - 1)
        return self.growth[:, columns][node_types]
