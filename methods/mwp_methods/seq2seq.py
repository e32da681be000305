"""Seq2Seq: an LSTM with Luong attention that writes prefix tokens (Patel et al., NAACL 2021).

Shapes: B problems, K hypotheses or steps for each, S tokens, V words, H hidden size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from mwp_harness import Problem
from mwp_methods import (
    FORBIDDEN,
    IMPOSSIBLE,
    Dropout,
    Encoder,
    EncoderDecoder,
    Encoding,
    Found,
    Item,
    NeuralMethod,
    Place,
    Symbols,
    best_symbols,
    full_precision,
    indices,
    padded,
    send,
)

TITLE = "Seq2Seq"
VERSION = 1
CITATION = """@inproceedings{luong2015effective,
  author = {Luong, Minh-Thang and Pham, Hieu and Manning, Christopher D.},
  title = {Effective Approaches to Attention-based Neural Machine Translation},
  booktitle = {EMNLP},
  year = {2015},
}"""

State = tuple[Tensor, Tensor]


class _Hypothesis(NamedTuple):
    score: float
    symbols: tuple[int, ...]
    pending: tuple[Place, ...]
    """The grammatical contexts of the pending subtrees, the next one last."""
    min_size: int


class Seq2SeqModel(EncoderDecoder):
    NUMBER_TOKENS = 20
    growth: Tensor

    def __init__(self, encoder: Encoder, symbols: Symbols, settings: NeuralMethod) -> None:
        super().__init__(encoder, symbols, settings)
        size = settings.hidden_size
        self.vocabulary_size = (
            len(symbols.fixed) + self.NUMBER_TOKENS
        )  # the next id starts a sequence
        self.D = Dropout(settings.dropout)
        self.embedding = nn.Embedding(self.vocabulary_size + 1, settings.embedding_size)
        self.lstm = nn.LSTM(settings.embedding_size, size, batch_first=True)
        self.W_a = nn.Linear(size, size, bias=False)
        self.W_c = nn.Linear(2 * size, size)
        self.W_s = nn.Linear(size, self.vocabulary_size)
        table = [[*row, *row[-1:] * (self.NUMBER_TOKENS - 1)] for row in symbols.growth_table]
        self.register_buffer("growth", torch.tensor(table), persistent=False)

    def number_tokens(self, problem: Problem) -> list[int]:
        """Return one token per slot, so that the input and the output share them."""
        return [min(slot, self.NUMBER_TOKENS - 1) for slot in range(len(problem.quantities))]

    def complete(self, item: Item, problem: Problem) -> Item:
        """Store each gold symbol's grammatical context in `extra`."""
        canonical_ids = [
            symbol if symbol < self.vocabulary_size else -1
            for symbol in item.canonical_ids[: self.vocabulary_size]
        ]
        target = item.target if max(item.target, default=0) < self.vocabulary_size else []
        node_types = []
        pending: tuple[Place, ...] = (Place.ROOT,)
        for symbol in target:
            node_types.append(pending[-1])
            pending = self._update_pending(symbol, pending)
        return Item(
            item.text,
            canonical_ids + [-1] * (self.vocabulary_size - len(canonical_ids)),
            target,
            node_types,
        )

    def compute_log_probs(
        self, outputs: Tensor, encoding: Encoding, canonical_ids: Tensor, node_types: Tensor
    ) -> Tensor:
        """Luong's general attention, from the LSTM's [B, K, H] to [B, K, V]."""
        # Unscaled, the softmax saturates within an epoch at the `cpu` rates, and stops learning.
        scores = self.W_a(outputs) @ encoding.states.transpose(1, 2) / sqrt(outputs.shape[-1])
        context = (
            scores.masked_fill(~encoding.mask.unsqueeze(1), -inf).softmax(-1) @ encoding.states
        )
        logits: Tensor = self.W_s(self.D(self.W_c(torch.cat([outputs, context], -1)).tanh()))
        is_masked = (canonical_ids < 0).unsqueeze(1) | (self.growth[node_types] == FORBIDDEN)
        return logits.masked_fill(is_masked, IMPOSSIBLE).log_softmax(-1)

    def loss(self, items: Sequence[Item]) -> Tensor:
        encoding = self.encode(items)
        gold, inputs, node_types, canonical_ids = send(
            self.device,
            padded([item.target for item in items], -2),
            padded([[self.vocabulary_size, *item.target[:-1]] for item in items], 0),
            padded([item.extra for item in items], 0),
            [item.canonical_ids for item in items],
        )
        with full_precision(self.device):
            outputs, _ = self.lstm(
                self.D(self.embedding(inputs)), self.build_initial_state(encoding.root)
            )
            log_probs = self.compute_log_probs(outputs, encoding, canonical_ids, node_types)
        # Several symbols may have the gold's value.
        is_gold = canonical_ids.unsqueeze(1) == gold.unsqueeze(2)
        gold_log_probs = log_probs.masked_fill(~is_gold, IMPOSSIBLE).logsumexp(-1)
        return -gold_log_probs.masked_fill(gold < 0, 0).sum()

    def build_initial_state(self, root: Tensor) -> State:
        return root.unsqueeze(0).contiguous(), torch.zeros_like(root).unsqueeze(0)

    def decode(self, items: Sequence[Item], beam: int, every_candidate: bool) -> list[list[Found]]:
        """Finished hypotheses keep competing; a problem is done when its best one is finished."""
        encoding, canonical_ids = (
            self.encode(items),
            indices([i.canonical_ids for i in items], self.device),
        )
        empty = _Hypothesis(-inf, (), (), 0)
        beams = [[_Hypothesis(0.0, (), (Place.ROOT,), 1), *[empty] * (beam - 1)] for _ in items]
        state = self.build_initial_state(encoding.root.repeat_interleave(beam, 0))
        while any(
            h.pending for hypotheses in beams for h in hypotheses[: beam if every_candidate else 1]
        ):
            state, candidates = self._decode_step(beams, state, encoding, canonical_ids)
            parents = []
            for row, hypotheses in enumerate(beams):
                children = [(h, k) for k, h in enumerate(hypotheses) if not h.pending]
                for k, parent in enumerate(hypotheses):
                    for log_prob, symbol, growth in (
                        candidates[row * beam + k] if parent.pending else ()
                    ):
                        if log_prob > -inf:
                            symbols, size = (*parent.symbols, symbol), parent.min_size + growth
                            pending = self._update_pending(symbol, parent.pending)
                            children.append(
                                (_Hypothesis(parent.score + log_prob, symbols, pending, size), k)
                            )
                best = sorted([*children, *[(empty, 0)] * beam], key=lambda c: -c[0].score)[:beam]
                beams[row] = [child for child, _ in best]
                parents += [row * beam + k for _, k in best]
            chosen = indices(parents, self.device)
            state = state[0][:, chosen], state[1][:, chosen]
        return [
            [
                Found(self.symbols.tree(h.symbols), h.score)
                for h in hypotheses
                if h.symbols and not h.pending
            ]
            for hypotheses in beams
        ]

    def _decode_step(
        self,
        beams: list[list[_Hypothesis]],
        state: State,
        encoding: Encoding,
        canonical_ids: Tensor,
    ) -> tuple[State, list[list[tuple[float, int, int]]]]:
        """Return the next LSTM state, and the `best_symbols` of each hypothesis."""
        step_inputs = [
            [
                ((self.vocabulary_size, *h.symbols)[-1], (0, *h.pending)[-1], h.min_size)
                for h in hypotheses
            ]
            for hypotheses in beams
        ]
        last, node_types, sizes = indices(step_inputs, self.device).unbind(-1)
        outputs, state = self.lstm(self.embedding(last.reshape(-1, 1)), state)
        probs = self.compute_log_probs(
            outputs.view(*last.shape, -1), encoding, canonical_ids, node_types
        ).exp()
        tables = probs, canonical_ids.unsqueeze(1).expand_as(probs), self.growth[node_types]
        flat_probs, flat_ids, growth = (table.flatten(0, 1) for table in tables)
        remaining_size = self.symbols.max_size - sizes.flatten()
        return state, best_symbols(flat_probs, flat_ids, growth, remaining_size, len(beams[0]))

    def _update_pending(self, symbol: int, pending: tuple[Place, ...]) -> tuple[Place, ...]:
        if symbol >= len(self.symbols.operators):
            return pending[:-1]
        return pending[:-1] + (self.symbols.place_under(symbol, pending[-1]),) * 2


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(NeuralMethod):
    MODEL: ClassVar[type[EncoderDecoder]] = Seq2SeqModel

    hidden_size: int = 256
    dropout: float = 0.1
    epochs: int = 50
    batch_size: int = 8
    encoder_lr: float = 5e-4
    decoder_lr: float = 5e-4
    schedule: str = "flat"
