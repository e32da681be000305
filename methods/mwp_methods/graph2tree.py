"""Graph2Tree: GTS with a block of quantity graphs on the encoder (Zhang et al., ACL 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mwp_harness import Problem, UserError
from mwp_harness.toolkit import require
from mwp_methods import Dropout, Encoder, EncoderDecoder, Encoding, Item, Seq2Tree, Symbols, Text
from mwp_methods.gts import GTS

TITLE = "Graph2Tree"
VERSION = 1
CITATION = """@inproceedings{zhang2020graph,
  author = {Zhang, Jipeng and Wang, Lei and Lee, Roy Ka-Wei and Bin, Yi and Wang, Yan and Shao,
    Jie and Lim, Ee-Peng},
  title = {Graph-to-Tree Learning for Solving Math Word Problems},
  booktitle = {ACL},
  year = {2020},
}"""

_HEAD_COUNT, _CELL_RADIUS = 4, 3


def build_graph_edges(text: Text, values: Sequence[Fraction]) -> NDArray[np.int16]:
    """Return (graph, source, target) rows for the comparison graph (0) and the cell graph (1)."""
    positions, end, words = text.positions, len(text.ids) - text.closing, text.words or text.ids
    edges = [
        (0, i, j)
        for i, a in zip(positions, values, strict=True)
        for j, b in zip(positions, values, strict=True)
        if a >= b
    ]
    # Patel et al.'s cell words, which need no parser: beside a quantity, or before the last token.
    neighbors = {
        *(i + side for i in positions for side in (-1, 1)),
        *range(end - 1 - _CELL_RADIUS, end - 1),
    }
    cells = [j for j in neighbors if 0 <= j < end and j not in positions]
    for j in cells:
        edges += (
            edge for i in positions if abs(i - j) <= _CELL_RADIUS for edge in ((1, i, j), (1, j, i))
        )
        edges += ((1, j, k) for k in cells if words[j] == words[k])
    return np.array(edges, np.int16).reshape(-1, 3)


class GraphBlock(nn.Module):
    """Heads A · D(ReLU(A X W1 + b1)) W2 + b2, two for each graph, then a feed-forward layer."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.D = Dropout(dropout)
        self.W1 = nn.ModuleList(nn.Linear(size, 2 * size) for _ in range(2))  # a graph's two heads
        self.W2 = nn.ModuleList(
            nn.Linear(size, size // _HEAD_COUNT, bias=False) for _ in range(_HEAD_COUNT)
        )
        self.b2 = nn.Parameter(torch.zeros(size))
        self.norm = nn.LayerNorm(size)
        self.feed_forward = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), self.D, nn.Linear(size, size)
        )

    def forward(self, X: Tensor, graphs: Tensor) -> Tensor:
        """`X` is [problems, tokens, size], and `graphs` is [2, problems, tokens, tokens]."""
        heads = []
        for k, A in enumerate(graphs):
            first, second = self.D(self.W1[k](A @ X).relu_()).chunk(2, -1)
            heads.append(A @ torch.cat([self.W2[2 * k](first), self.W2[2 * k + 1](second)], -1))
        Y = self.norm(torch.cat(heads, -1) + self.b2) + X
        output: Tensor = Y + self.feed_forward(Y)
        return output


class GraphModel(Seq2Tree):
    def __init__(self, encoder: Encoder, symbols: Symbols, settings: "Graph2Tree") -> None:
        super().__init__(encoder, symbols, settings)
        self.graph_block = GraphBlock(settings.hidden_size, settings.graph_dropout)

    def complete(self, item: Item, problem: Problem) -> Item:
        return item._replace(extra=build_graph_edges(item.text, problem.values))

    def project(self, encoding: Encoding, items: Sequence[Item]) -> Encoding:
        X, mask, root = super().project(encoding, items)
        graphs = np.tile(np.eye(X.shape[1], dtype=bool), (2, len(items), 1, 1))
        for row, item in enumerate(items):
            graph, source, target = item.extra.T
            graphs[graph, row, source, target] = True
        return Encoding(self.graph_block(X, torch.from_numpy(graphs).to(X)), mask, root)


@dataclass(frozen=True, kw_only=True)
class Graph2Tree(GTS):
    MODEL: ClassVar[type[EncoderDecoder]] = GraphModel

    graph_dropout: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "graph_dropout", least=0, below=1)
        if self.hidden_size % _HEAD_COUNT:
            raise UserError(
                f"hidden_size must be a multiple of {_HEAD_COUNT}, not {self.hidden_size}."
            )
