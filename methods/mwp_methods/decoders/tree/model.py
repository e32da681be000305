"""An encoder with the tree decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from mwp_harness.toolkit import require
from mwp_methods.decoders.base import EncoderDecoder, Item
from mwp_methods.decoders.symbols import Symbols
from mwp_methods.decoders.tree.beam import beam_search
from mwp_methods.decoders.tree.decoder import Memory, TreeDecoder
from mwp_methods.decoders.tree.teacher_forcing import (
    Forced,
    Level,
    build_levels,
    run_teacher_forcing,
)
from mwp_methods.encoders.base import Encoder, Padded
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.layers import full_precision, padded, send
from mwp_methods.training.model import Found


@dataclass(frozen=True, kw_only=True)
class TreeSettings(EncoderSettings):
    operator_size: int = 128

    def __post_init__(self) -> None:
        require(self, "operator_size", least=1)


class Batch(NamedTuple):
    """The input tensors of a `Seq2Tree` batch, which several forward passes can share."""

    items: Sequence[Item]
    texts: Padded
    positions: Tensor
    canonical_ids: Tensor
    levels: list[Level]


class Seq2Tree(EncoderDecoder):
    """An encoder with GTS's tree decoder. Its forward pass returns a `Forced`."""

    def __init__(self, encoder: Encoder, symbols: Symbols, settings: TreeSettings) -> None:
        super().__init__(encoder, symbols, settings)
        sizes = settings.hidden_size, settings.operator_size
        self.decoder = TreeDecoder(symbols, *sizes, settings.dropout)

    def prepare(self, items: Sequence[Item], with_gold: bool = True) -> Batch:
        positions, canonical_ids = send(
            self.device,
            padded([item.text.positions for item in items], 0),
            padded([item.canonical_ids for item in items], -1),
        )
        trees = [item.target for item in items]
        levels = build_levels(self.symbols, trees, self.device) if with_gold else []
        return Batch(
            items, self.encoder.pad([item.text for item in items]), positions, canonical_ids, levels
        )

    def build_memory(self, items: Sequence[Item] | Batch) -> Memory:
        batch = self._ensure_batch(items, with_gold=False)
        encoding = self.encode(batch.items, batch.texts)
        with full_precision(self.device):
            return self.decoder.build_memory(encoding, batch.positions, batch.canonical_ids)

    def forward(self, items: Sequence[Item] | Batch) -> Forced:
        batch = self._ensure_batch(items, with_gold=True)
        memory = self.build_memory(batch)
        with full_precision(self.device):
            return run_teacher_forcing(self.decoder, memory, batch.levels)

    def loss(self, items: Sequence[Item]) -> Tensor:
        forced: Forced = self(items)
        return forced.summed_nll()

    def decode(self, items: Sequence[Item], beam: int, every_candidate: bool) -> list[list[Found]]:
        beams = beam_search(self.decoder, self.build_memory(items), beam, every_candidate)
        return [
            [
                Found(self.symbols.tree(hypothesis.symbols), hypothesis.score)
                for hypothesis in hypotheses
            ]
            for hypotheses in beams
        ]

    def _ensure_batch(self, items: Any, with_gold: bool) -> Batch:
        # `Any`, because mypy cannot tell a named tuple from a sequence of items.
        return items if isinstance(items, Batch) else self.prepare(items, with_gold)
